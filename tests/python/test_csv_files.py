"""rankctl orders random CSV files as DuckDB, Polars and GNU sort do."""

import csv
import subprocess

import pytest

ROWS = 12_000
TYPES = {
    "row": "bigint",
    "small": "bigint",
    "big": "bigint",
    "price": "decimal(18, 2)",
    "real": "double",
    "day": "date",
    "word": "varchar",
    "url": "varchar",
    "nothing": "varchar",
}


def write_table(path, random, count, letters, **dialect):
    def texts(prefix):
        return [
            prefix + "".join(random.choice(letters, n)) + "z" for n in random.integers(0, 4, 300)
        ]

    pools = [
        random.integers(-3, 4, 9),
        2**62 + random.integers(-300, 300, 300),
        [f"{cents / 100:.2f}" for cents in random.integers(-9999, 9999, 300)],
        random.normal(size=300) * 10.0 ** random.integers(-30, 30, 300),
        [f"20{n // 9:02}-0{n % 9 + 1}-11" for n in range(99)],
        texts(""),
        texts("https://example.org/" + "long/" * 20),
        [""],
    ]
    columns = [random.choice([*map(str, pool), "", ""], count) for pool in pools]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, **dialect).writerows([TYPES, *zip(range(count), *columns, strict=True)])


def random_order(random):
    names = random.choice(list(TYPES)[1:], random.integers(1, 4), replace=False).tolist()
    return [(name, bool(random.integers(2)), bool(random.integers(2))) for name in names]


def as_sql(order):
    return ", ".join(
        f"{name} {'desc' if down else 'asc'} nulls {'last' if last else 'first'}"
        for name, down, last in order
    )


@pytest.mark.parametrize(
    ("count", "separator", "ending", "memory"),
    [
        (ROWS, ",", "\n", "1G"),
        (ROWS, ";", "\r\n", "1M"),
        (ROWS, "\t", "\n", "4M"),
        (1, ",", "\n", "1G"),
        (0, ",", "\n", "1G"),
    ],
)
def test_rows_are_ordered_as_by_duckdb_and_polars(
    daemon, rankctl, random, tmp_path, count, separator, ending, memory
):
    duck, pl = pytest.importorskip("duckdb").connect(), pytest.importorskip("polars")
    source, result = tmp_path / "in.csv", tmp_path / "out.csv"
    write_table(
        source, random, count, list('aB é,;\t"\n'), delimiter=separator, lineterminator=ending
    )
    duck.read_csv(source, header=True, sep=separator, dtype=TYPES, quotechar='"').create("t")
    frame = pl.read_csv(source, separator=separator, infer_schema_length=None)

    def ranked(*arguments):
        common = ["--address", daemon.address, "--memory", memory, source, "-o", result]
        rows = list(map(int, rankctl(*arguments, *common, "--indices", "-").split()))
        assert pl.read_csv(result, separator=separator, schema=frame.schema).equals(frame[rows])
        return rows

    def selected(query):
        return [row for (row,) in duck.sql(query).fetchall()]

    for _ in range(6):
        order = random_order(random)
        (names, down, last), by = map(list, zip(*order, strict=True)), as_sql(order)
        expected = selected(f"select row from t order by {by}, row")
        in_polars = frame.sort(names, descending=down, nulls_last=last, maintain_order=True)
        assert ranked("sort", "--by", by) == expected == in_polars["row"].to_list(), by
        assert ranked("topk", "--by", by, "-k", "50") == expected[:50], by
        firsts = selected(f"select min(row) from t group by {', '.join(names)} order by {by}")
        assert ranked("sort", "--by", by, "--unique") == firsts, by


@pytest.mark.parametrize(
    ("by", "keys"),
    [("", ""), ("url", "-k8,8"), ("word desc, big", "-k7,7r -k3,3n"), ("-price", "-k4,4nr")],
)
def test_the_bytes_are_those_of_gnu_sort(daemon, rankctl, random, tmp_path, by, keys):
    source = tmp_path / "in.csv"
    write_table(source, random, ROWS, list("aB é"), lineterminator="\n")
    header, *rows = source.read_text().splitlines(keepends=True)
    body = "".join(row for row in rows if ",," not in row)  # GNU sort has no nulls
    source.write_text(header + body)
    command = ["sort", "-s", "-t,", *keys.split()]
    expected = header + subprocess.check_output(command, input=body, text=True, env={"LC_ALL": "C"})
    flags = ["--by", by] if by else []
    assert rankctl("sort", source, *flags, "--address", daemon.address) == expected

"""Tables and columns are ranked and grouped as a plain model, DuckDB, Polars and pandas do it."""

import datetime
import decimal
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import rankd

pa = pytest.importorskip("pyarrow")
pd = pytest.importorskip("pandas")

from random_tables import (  # noqa: E402
    KINDS,
    RARE_KINDS,
    contents,
    model_order,
    random_order,
    random_table,
)

B = 2**53
ENDS = ("last", "first")
LARGE = 150_000  # several runs of ties are each long enough for the whole team


@pytest.fixture(params=["daemon", "local", "staged"])
def either(request, r):
    if request.param == "staged":
        return request.getfixturevalue("start_staging")()[1]
    return r if request.param == "daemon" else rankd.local(threads=3)


def ask_duckdb(table, query):
    connection = pytest.importorskip("duckdb").connect(config={"threads": 1})
    return pa.table(connection.register("t", table).sql(query))


def sql_order(order, nulls="last"):
    return ", ".join(f'"{name}" {direction} nulls {nulls}' for name, direction in order)


@pytest.mark.parametrize("kind", KINDS | RARE_KINDS)
def test_every_type_is_a_key_and_is_moved(r, random, kind):
    for rows in 0, 1, 2, 30, 30, 700, 700, 700:
        table = random_table(random, rows, [kind])
        order, nulls = random_order(random, [kind]), ENDS[random.integers(2)]
        expected, found = model_order(table, order, nulls), r.sort(table, order=order, nulls=nulls)
        found.validate(full=True)
        assert found.schema == table.schema
        given = contents(table)
        assert contents(found) == {name: [given[name][i] for i in expected] for name in given}


def test_several_keys_follow_the_model(either, random):
    kinds = list(KINDS | RARE_KINDS)
    for most in 2, 3, 3, 4, 4, 6, len(kinds), len(kinds):
        table = random_table(random, int(random.integers(300)), kinds)
        order, nulls = random_order(random, kinds, most), ENDS[random.integers(2)]
        expected, k = model_order(table, order, nulls), int(random.integers(40))
        equal(either.argsort(table, order=order, nulls=nulls), expected)
        rows, indices = either.topk(table, k, False, order=order, nulls=nulls)
        assert rows["row"].to_pylist() == indices.tolist() == expected[:k]


def test_large_tables_sort_as_in_duckdb(either, random):
    table = random_table(random, LARGE, KINDS)
    for _ in range(8):
        order, nulls = random_order(random, KINDS), ENDS[random.integers(2)]
        query = f"select row from t order by {sql_order(order, nulls)}, row"
        expected = ask_duckdb(table, query)["row"].to_numpy()
        equal(either.argsort(table, order=order, nulls=nulls), expected, str(order))
        k = int(random.choice([1, 100, LARGE // 3, LARGE - 1]))
        equal(either.topk(table, k, False, order=order, nulls=nulls)[1], expected[:k], str(order))
    found = either.sort(table, order=order, nulls=nulls)
    plain = [name for name in KINDS if name not in ("f32", "f64")]  # NaN is not equal to itself
    assert found.select(plain).equals(table.select(plain).take(expected))


def test_polars_frames_sort_as_in_polars(r, random):
    pl, testing = pytest.importorskip("polars"), pytest.importorskip("polars.testing")
    frame = pl.DataFrame(random_table(random, 2000, KINDS)).with_columns(
        size=pl.Series(random.choice(["S", "M", "L"], 2000), dtype=pl.Enum(["S", "M", "L"])),
        nested=pl.concat_list("row", "i8"),
    )
    for name in [*KINDS, "size"]:
        order, nulls = [(name, "desc"), ("i32", "asc")], ENDS[random.integers(2)]
        expected = frame.sort(
            name, "i32", descending=[True, False], nulls_last=nulls == "last", maintain_order=True
        )
        testing.assert_frame_equal(r.sort(frame, order=order, nulls=nulls), expected)
    testing.assert_series_equal(r.sort(frame["string"]), frame["string"].sort(nulls_last=True))
    found = r.group_by(frame, "size", {"i32": ["sum", "max"], "string": "min"})
    totals = pl.when(pl.col("i32").count() > 0).then(pl.col("i32").cast(pl.Int64).sum())
    expected = frame.group_by("size").agg(
        i32_sum=totals, i32_max=pl.col("i32").max(), string_min=pl.col("string").min()
    )
    testing.assert_frame_equal(found, expected.sort("size"))


def test_pandas_frames_sort_as_in_pandas_and_keep_their_index(r, random):
    digits = pd.Series(random.integers(0, 9, 500), random.integers(0, 99, 500))
    columns = {
        "float": digits * 0.5,
        "Int64": digits.astype("Int64") + B,
        "arrow": digits.astype("int16[pyarrow]"),
        "string": digits.astype(str),
        "object": digits.astype(str).astype(object),
        "zoned": pd.to_datetime(digits, unit="h", utc=True).dt.tz_convert("Europe/Berlin"),
        "period": pd.to_datetime(digits, unit="D").dt.to_period("D"),
        "ordered": digits.astype(pd.CategoricalDtype([3, 1, 4, 5, 0, 2, 6, 8, 7], ordered=True)),
        ("a", "pair"): digits,
    }
    frame = pd.DataFrame({"anything": [{1}] * 500}, digits.index)
    for name, column in columns.items():
        frame[name] = column.sample(frac=1, random_state=random).mask(digits.values == 0).array
    for name in columns:
        other, nulls = "string" if name == "float" else "float", ENDS[random.integers(2)]
        expected = frame.sort_values([name, other], ascending=[False, True], na_position=nulls)
        found = r.sort(frame, order=[(name, "desc"), other], nulls=nulls)
        pd.testing.assert_frame_equal(found, expected)
        pd.testing.assert_series_equal(r.sort(frame[name]), frame[name].sort_values(kind="stable"))


def test_results_are_of_the_callers_kind(r):
    class Speaker:
        def __init__(self, x):
            self._x = x

        def __arrow_c_stream__(self, requested_schema=None):
            return self._x.__arrow_c_stream__(requested_schema)

    column, ordered = pa.array(["b", None, "a"]), pa.array(["a", "b", None])
    batch = pa.record_batch({"x": column}, metadata={"note": "kept"})
    assert r.sort(column).equals(ordered)
    assert r.sort(batch).equals(pa.record_batch([ordered], batch.schema), check_metadata=True)
    for x in Speaker(pa.table(batch)), pa.table(batch).to_reader():
        assert r.sort(x).equals(pa.table({"x": ordered}))
    assert r.sort(Speaker(pa.chunked_array([column]))).equals(pa.chunked_array([ordered]))
    assert r.sort(pd.Index([2, 1])).equals(pd.Index([1, 2]))
    assert r.sort(pd.Categorical(["L", "S"], ["S", "L"], ordered=True)).tolist() == ["S", "L"]
    assert r.sort(pd.Categorical(["S", "L"], ["S", "L"])).tolist() == ["L", "S"]


def test_what_pandas_calls_missing_never_wins(r):
    for column in pd.Series([5, None, 9], dtype="Int64"), pd.Series([5, np.nan, 9]):
        assert r.topk(column, 1)[0].to_dict() == {2: 9}
        assert r.topk(column, 1, largest=False)[0].to_dict() == {0: 5}


@pytest.mark.parametrize("dtype", [object, "category"])
@pytest.mark.parametrize(
    "values",
    [
        [datetime.date(2020, 1, 1), *(datetime.datetime(2020, 1, 1, hour) for hour in (5, 2))],
        [
            datetime.datetime(2020, 1, 1),
            datetime.datetime(2020, 1, 2, tzinfo=datetime.timezone.utc),
        ],
        [pd.Timestamp(2), pd.Timestamp(1)],
        [pd.Timedelta(2), pd.Timedelta(1)],
        ["a", b"a"],
    ],
)
def test_objects_that_arrow_would_change_are_refused(r, values, dtype):
    objects = pd.Index(values, dtype=object)
    column = objects if dtype is object else pd.Categorical.from_codes(range(len(values)), objects)
    with pytest.raises(rankd.Error, match="would become"):
        r.argsort(column)


def test_objects_that_arrow_holds_exactly_are_keys(r):
    for least, greatest in [
        (datetime.date(2019, 1, 1), datetime.date(2020, 1, 1)),
        (decimal.Decimal("1.5"), decimal.Decimal("1.75")),
        (1, 1.5),
    ]:
        equal(r.argsort(pd.Series([greatest, None, least], dtype=object)), [2, 0, 1])


def test_columns_that_are_not_keys_may_have_any_type(r):
    columns = {
        "list": pa.array([[1], None, [2, 3]]),
        "struct": pa.array([{"a": "x"}, {"a": None}, None]),
        "map": pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int8())),
        "runs": pa.RunEndEncodedArray.from_arrays([2, 3], ["p", "q"]),
        "interval": pa.array([(1, 2, 3), None, (0, 0, 1)], pa.month_day_nano_interval()),
    }
    table = pa.concat_tables([pa.table(columns | {"key": [2, 3, 1]})] * 9)
    rows = table.to_pylist()
    assert r.sort(table, order="key").to_pylist() == sorted(rows, key=lambda row: row["key"])
    assert r.topk(table, 2, order="key")[0].to_pylist() == [rows[1], rows[4]]
    assert r.topk(table, 0, order="key")[0].schema == table.schema


def test_each_chunk_may_have_its_own_dictionary(r, refused):
    def chunks(ordered):
        lists = ([0, 1, None], ["b", "c"]), ([2, 1, 0], ["b", None, "a"])
        return pa.chunked_array(
            [pa.DictionaryArray.from_arrays(*x, ordered=ordered) for x in lists]
        )

    equal(r.argsort(chunks(False)), [3, 0, 5, 1, 2, 4])
    with refused("ordered categories that differ between its chunks"):
        r.argsort(chunks(True))


def test_long_strings_that_are_prefixes_of_each_other(r, random):
    lengths = random.permutation(3000)
    lengths[lengths % 500 == 0] += 70_000
    texts = pa.array(["x" * n for n in lengths])
    equal(r.argsort(texts), np.argsort(lengths))


def test_strings_past_32_bit_offsets_come_back_in_chunks(r, random, monkeypatch):
    monkeypatch.setattr("rankd._buffers.MOST_BINARY_BYTES", 500)
    column = pa.array([None if i % 7 == 0 else str(i) for i in random.permutation(1000)])
    found = r.sort(pa.chunked_array([column[:400], column[400:]]))
    assert found.num_chunks > 4 and found.equals(pa.chunked_array([column.sort()]))


def test_a_client_without_the_kernels_moves_rows_by_pyarrow(python):
    program = """
import pyarrow as pa, rankd
rankd._local._KERNELS = b"/nowhere"
print(rankd.connect().sort(pa.array(["b", "a"])).to_pylist())
"""
    assert python("-c", program) == "['a', 'b']\n"


@pytest.mark.parametrize("rows", [0, 500, LARGE])
def test_groups_are_duckdbs(either, random, rows):
    table = random_table(random, rows, KINDS)
    table = table.append_column("amount", pa.array(random.integers(-9, 99, rows) / 4))
    exact = ["min", "max", "count"]
    wanted = {
        **dict.fromkeys(["i64", "u64", "f32", "date", "zoned", "string", "bool"], exact),
        **dict.fromkeys(["i8", "u16", "i32", "amount"], ("sum", "mean", *exact)),
    }
    results = [f'{name}("{at}") as {at}_{name}' for at, names in wanted.items() for name in names]
    for _ in range(3):
        keys = [name for name, _ in random_order(random, list(KINDS), 2)]
        listed = ", ".join(f'"{name}"' for name in keys)
        query = f"select {listed}, {', '.join(results)}, count(*) as count from t group by all"
        expected = ask_duckdb(table, f"{query} order by {sql_order((key, 'asc') for key in keys)}")
        found = either.group_by(table, keys, wanted | {"*": "count"})
        assert found.column_names == expected.column_names
        step = max(len(found) // 500, 1)
        assert len(found) == len(expected)
        picks = np.arange(0, len(found), step)
        assert contents(found.take(picks)) == contents(expected.take(picks)), keys


@pytest.mark.parametrize("rows", [0, 500, LARGE])
def test_the_best_of_each_group_and_the_distinct_rows_are_duckdbs(r, random, rows):
    table = random_table(random, rows, ["i8", "string", "f64", "date"])
    window = "partition by i8, string order by f64 desc nulls last, date nulls last, row"
    query = f"select row from t qualify row_number() over ({window}) <= 3"
    expected = ask_duckdb(table, f"{query} order by i8, string, f64 desc, date, row")
    found, indices = r.topk(table, 3, order=["f64", ("date", "desc")], group_by=["i8", "string"])
    assert found["row"].to_pylist() == indices.tolist() == expected["row"].to_pylist()
    distinct, counts = r.unique(table.select(["string", "i8"]), return_counts=True)
    expected = ask_duckdb(table, "select string, i8, count(*) n from t group by all order by 1, 2")
    assert contents(distinct.append_column("n", pa.array(counts))) == contents(expected)


def test_groups_may_have_more_keys_than_a_job(r, random):
    cells = random.random((400, 30)) < 0.04
    table = pa.table({f"c{i}": cells[:, i] for i in range(30)})
    distinct, counts = r.unique(table, return_counts=True)
    equal(np.array(distinct.columns).T, np.unique(cells, axis=0))
    equal(counts, np.unique(cells, axis=0, return_counts=True)[1])
    order = np.lexsort(cells.T[::-1])
    for shared in 1, 2, 14:
        firsts = np.unique(cells[order, :shared], axis=0, return_index=True)[1]
        equal(r.topk(table, 1, False, group_by=table.column_names[:shared])[1], order[firsts])


def test_float_sums_have_the_bits_of_reduce_on_any_number_of_threads(r, random):
    lengths = [1, 7, 2**14, 3, 2**14 + 1, 100_003, 2**15 - 1]
    keys = random.permutation(np.repeat(np.arange(len(lengths)), lengths))
    values, nulls = random.normal(0, 1, len(keys)) ** 9, random.random(len(keys)) < 0.1
    nulls[keys == 0] = False
    table = pa.table({"key": keys, "x": pa.array(values, mask=nulls)})
    expected = [r.reduce(np.where(nulls, 0, values)[keys == key]) for key in range(len(lengths))]
    for way in r, rankd.local(threads=1), rankd.local(threads=3):
        equal(way.group_by(table, "key", {"x": "sum"})["x_sum"], expected)


def test_sums_are_exact_or_refused(r, refused):
    def total(values, kind, name="sum"):
        table = pa.table({"key": [0] * len(values), "x": pa.array(values, kind)})
        return r.group_by(table, "key", {"x": name})[f"x_{name}"][0].as_py()

    assert total([2**63 - 1, 2**63 - 1, -(2**63)], pa.int64()) == 2**63 - 2
    assert total([2**63, 2**63 - 1], pa.uint64()) == 2**64 - 1
    assert total([2**63 - 1] * 2, pa.int64(), "mean") == 2.0**63
    assert total([True, None, True, False], pa.bool_()) == 2
    assert total([None], pa.int8()) is total([None], pa.null()) is None
    assert total([1, 2], pa.duration("s")).seconds == 3
    cents, most = [decimal.Decimal("0.10"), decimal.Decimal("-0.35")], 10**38 - 1
    assert total(cents, pa.decimal32(3, 2)) == total(cents, pa.decimal128(9, 2)) == sum(cents)
    assert total(cents, pa.decimal128(9, 2), "mean") == -0.125
    assert total([most, most, -most], pa.decimal128(38)) == most
    for values, kind in (
        ([2**63 - 1, 1], pa.int64()),
        ([2**63, 2**63], pa.uint64()),
        ([most, 1], pa.decimal128(38)),
        ([most] * 4, pa.decimal128(38)),
    ):
        with refused("group 0 does not fit"):
            total(values, kind)


def test_pandas_groups_keep_their_types(r):
    frame = pd.DataFrame(
        {
            "key": pd.Categorical(["b", "a", "b", None]),
            "big": pd.array([B + 1, None, B + 2, 1], "Int64"),
            "price": [1.5, np.nan, np.nan, 2.0],
            "when": pd.to_datetime([1, None, 3, 4], unit="s", utc=True),
        }
    )
    found = r.group_by(frame, "key", {"big": ["sum", "count"], "price": "mean", "when": "max"})
    groups = frame.groupby("key", dropna=False, observed=True)
    expected = {
        "big_sum": groups["big"].sum(min_count=1),
        "big_count": groups["big"].count().astype("int64"),
        "price_mean": groups["price"].mean(),
        "when_max": groups["when"].max(),
    }
    pd.testing.assert_frame_equal(found, pd.DataFrame(expected).reset_index())


TABLE = pa.table({"a": [2, 1], "a_sum": [0, 0], "text": ["x", "y"], "tags": [[1], []]})
MISTAKES = {
    "the column 'tags' holds list<item: int64>, which cannot be a key": lambda r: r.sort(TABLE),
    "order has 'b', which names 0 of the columns 'a', ": lambda r: r.sort(TABLE, order="b"),
    "names 2 of the columns": lambda r: r.sort(TABLE.select([0, 0]), order="a"),
    "order is empty": lambda r: r.sort(TABLE, order=[]),
    "the direction of 'a' is 'down'": lambda r: r.sort(TABLE, order=[("a", "down")]),
    "nulls is 'top'": lambda r: r.sort(TABLE, order="a", nulls="top"),
    "ranked without offsets": lambda r: r.sort(TABLE, offsets=[0, 2]),
    "ranked without axis": lambda r: r.argsort(TABLE, axis=1),
    "ranked without a k for each row": lambda r: r.topk(TABLE, [1], order="a"),
    "k is -1": lambda r: r.topk(TABLE, -1, order="a"),
    "x is one column": lambda r: r.sort(TABLE["a"], order="a"),
    "no columns": lambda r: r.sort(pa.table({})),
    "nulls and group_by are for a table": lambda r: r.sort(np.arange(2), nulls="first"),
    "the column 'x' has no Arrow type": lambda r: r.sort(pd.DataFrame({"x": [1, "a"]})),
    "x has no Arrow type": lambda r: r.sort(pd.Series([B + 1, 0.5], dtype=object)),
    "table is a ndarray": lambda r: r.group_by(np.arange(2), "a", {}),
    "aggregates is 'sum'": lambda r: r.group_by(TABLE, "a", "sum"),
    "the aggregate of 'a' is 'avg'": lambda r: r.group_by(TABLE, "text", {"a": "avg"}),
    "'text' holds string, which has no sum": lambda r: r.group_by(TABLE, "a", {"text": "sum"}),
    "two columns named 'a_sum'": lambda r: r.group_by(TABLE, "a_sum", {"a": "sum"}),
    "a standing request takes arrays": lambda r: r.standing(r.sort, TABLE, order="a"),
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named(r, refused, cause):
    with refused(cause):
        MISTAKES[cause](r)


def test_offsets_that_fall_are_refused(either, refused):
    offsets = pa.py_buffer(np.array([0, 3, 1, 4], np.int32))
    broken = pa.Array.from_buffers(pa.string(), 3, [None, offsets, pa.py_buffer(b"abcd")])
    with refused(r"offsets of row 1 of keys\[0\].column are out of place"):
        either.argsort(broken)
    with refused("offsets of row 1 of the column are out of place"):
        either.sort(pa.table({"key": [3, 2, 1], "text": broken}), order="key")


def test_either_engine_sorts_a_table(r, engine):
    for order in "a", "text":
        assert r.sort(TABLE, order=order, engine=engine) == TABLE.sort_by(order)
        assert r.last_report.engine == engine


def test_a_long_pandas_frame_is_moved_as_pandas_would(either, random):
    count = rankd._frames.MANY_ROWS + 1
    numbers = random.integers(0, 1000, count)
    columns = {
        "key": numbers,
        "half": numbers.astype("f2"),
        "flag": numbers > 500,
        "time": numbers.astype("M8[s]"),
        "zoned": pd.to_datetime(numbers, unit="s", utc=True),
        "text": pd.array(numbers.astype(str), "str"),
        "objects": pd.Series(numbers.astype(str), dtype=object),
        "nullable": pd.array(np.where(numbers % 3, numbers, None), "Int64"),
        "arrow": pd.arrays.ArrowExtensionArray(pa.array(numbers, mask=numbers % 2 == 0)),
        "category": pd.Categorical(numbers % 5),
        "complex": numbers * 1j,
    }
    frame = pd.DataFrame(columns).rename_axis(columns="fields").rename(columns={"half": "flag"})
    frame.index, frame.attrs = pd.Index(numbers[::-1], name="label"), {"source": "a test"}
    found, expected = either.sort(frame, order="key"), frame.sort_values("key", kind="stable")
    pd.testing.assert_frame_equal(found, expected)
    assert found.attrs == frame.attrs
    found.iloc[0, 0] = -1
    pd.testing.assert_series_equal(either.sort(frame["key"]), expected["key"])


def test_a_missing_pyarrow_is_named(r, refused, monkeypatch):
    column = pd.Series([1])
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.delitem(sys.modules, "rankd._tables", raising=False)
    with refused(r"pip install 'rankd\[tables\]'", rankd.Status.UNSUPPORTED):
        r.sort(column)

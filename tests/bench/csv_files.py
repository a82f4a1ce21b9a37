"""Times rankctl sort on CSV files, beside DuckDB and GNU sort, with each on all cores.

A time is from a file in the page cache to another file, and is the median of the runs. rankctl's
includes starting it and syncing its output to the disk, which the peers do not do, so the floor is
a synced copy of the file. rankctl's output is compared byte for byte with a stable sort by DuckDB.
RANKD_BIN names the folder that holds the programs.
"""

import argparse
import contextlib
import filecmp
import functools
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import duckdb

CORES = len(os.sched_getaffinity(0))
ORDERS = """
    i as id,
    hash(i, 1) % 1000000 as customer,
    date '2014-01-01' + (hash(i, 2) % 4000)::int as day,
    ((hash(i, 3) % 1000000)::decimal(9) * 0.01) as price,
    hash(i, 4) % 100000 as cents,
    chr(97 + (hash(i, 5) % 26)::int) || left(md5(i::varchar), (9 + hash(i, 6) % 22)::int) as name"""


class Case(NamedTuple):
    columns: str  # in SQL, of the row number i
    by: str  # for rankctl and for DuckDB
    gnu_keys: str


CASES = {
    "decimals": Case("(hash(i) % 1000000000000)::decimal(12) * 0.000001 as x", "x", "-n"),
    "doubles": Case("1 + hash(i) / 2^64 * 1000 as x", "x", "-n"),
    "six": Case(ORDERS, "customer, price desc", "-t, -k2,2n -k4,4nr"),
    "six-by-name": Case(ORDERS, "name", "-t, -k6,6"),
}


@contextlib.contextmanager
def own_daemon(program: Path, address: str) -> Iterator[None]:
    command = [str(program), "--listen", address]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
        try:
            if "rankd: ready\n" not in (daemon.stderr or ()):
                raise SystemExit("rankd did not start")
            yield
        finally:
            daemon.terminate()


def run_sql(statement: str) -> None:
    with duckdb.connect(config={"threads": CORES}) as duck:
        duck.execute("set enable_progress_bar = false").execute(statement)


def run_program(*command: str | Path) -> None:
    subprocess.run(command, check=True, env=os.environ | {"LC_ALL": "C"})


def copy_and_sync(source: Path, result: Path) -> None:
    shutil.copyfile(source, result)
    with result.open("rb") as file:
        os.fsync(file.fileno())


def measure(case: Case, folder: Path, rankctl: list[str], options: argparse.Namespace) -> str:
    source, expected, result = (folder / f"{name}.csv" for name in ("in", "expected", "out"))
    rows = f"select {case.columns} from range({options.rows}) numbers(i)"
    run_sql(f"copy ({rows}) to '{source}'")
    run_sql(f"copy ({rows} order by {case.by}, i) to '{expected}'")
    os.sync()

    ways: dict[str, Callable[[], None]] = {
        engine: functools.partial(
            run_program, *rankctl, source, "--by", case.by, "-o", result, "--engine", engine
        )
        for engine in options.engines
    }
    gnu = ["sort", "-s", f"--parallel={CORES}", "-S", "40%", *case.gnu_keys.split()]
    peers = {
        "duckdb": lambda: run_sql(f"copy (from '{source}' order by {case.by}) to '{result}'"),
        "gnu": lambda: run_program(*gnu, source, "-o", result),
        "copy": lambda: copy_and_sync(source, result),
    }
    ways |= {peer: peers[peer] for peer in options.peers}
    seconds: dict[str, list[float]] = {name: [] for name in ways}
    for _ in range(options.runs):
        for name, way in ways.items():
            start = time.perf_counter()
            way()
            seconds[name].append(time.perf_counter() - start)
            if name in options.engines and not filecmp.cmp(result, expected, shallow=False):
                raise SystemExit(f"rankctl's result on the {name} engine differs from DuckDB's")
            result.unlink()
    times = (f"{statistics.median(each):.3g}" for each in seconds.values())
    return " | ".join([f"{source.stat().st_size / 1e6:,.0f}", *times])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=30_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--engines", nargs="+", choices=["auto", "cuda", "cpu"], default=["auto"])
    peers = ["duckdb", "gnu", "copy"]
    parser.add_argument("--peers", nargs="*", choices=peers, default=peers)
    parser.add_argument("--memory", help="rankctl's --memory")
    parser.add_argument("--folder", help="where the files go; by default the temporary folder")
    options = parser.parse_args()
    programs, subjects = Path(os.environ["RANKD_BIN"]), options.engines + options.peers
    print(f"{options.rows:,} rows, {CORES} cores, DuckDB {duckdb.__version__}; seconds\n")
    print("| Case | MB |", *(f"{name} |" for name in subjects))
    print("|---" * (2 + len(subjects)) + "|")
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        address = f"unix:{folder}/rankd.sock"
        rankctl = [str(programs / "rankctl"), "sort", "--address", address]
        rankctl += ["--memory", options.memory] if options.memory else []
        with own_daemon(programs / "rankd", address):
            for name in options.cases:
                line = measure(CASES[name], Path(folder), rankctl, options)
                print(f"| {name} | {line} |", flush=True)


if __name__ == "__main__":
    main()

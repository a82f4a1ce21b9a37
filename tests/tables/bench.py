"""Times rankd beside DuckDB on a table of orders, with both on all cores.

rankd is timed from an Arrow table in ordinary memory to another. DuckDB is timed in that way too,
and also from a table of its own to another, which leaves out its conversions. Each figure is the
median of the runs, which take turns. Every result is compared with DuckDB's first.
"""

import argparse
import functools
import os
import statistics
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

import rankd

CUSTOMERS = 1_000_000


class Case(NamedTuple):
    call: Callable[[Any, pa.Table, str], pa.Table]  # with an engine
    query: str
    compared: list[str]  # the columns that do not depend on how DuckDB breaks ties


CASES = {
    "sort by two numbers": Case(
        lambda r, table, engine: r.sort(table, order=["day", ("price", "desc")], engine=engine),
        "select * from {} order by day, price desc",
        ["day", "price"],
    ),
    "sort by a string": Case(
        lambda r, table, engine: r.sort(table, order="name", engine=engine),
        "select * from {} order by name",
        ["name"],
    ),
    "sum by a million keys": Case(
        lambda r, table, engine: r.group_by(table, "customer", {"cents": "sum"}, engine=engine),
        "select customer, sum(cents)::bigint as cents_sum from {} group by 1 order by 1",
        ["customer", "cents_sum"],
    ),
    "top 100": Case(
        lambda r, table, engine: r.topk(table, 100, order=["price", "day"], engine=engine)[0],
        "select * from {} order by price desc, day desc limit 100",
        ["price", "day"],
    ),
}


def make_orders(rows: int) -> pa.Table:
    """In chunks of a million rows, as a Parquet file gives them. Names have 10 to 31 letters."""
    random, batches = np.random.default_rng(1), []
    for first in range(0, rows, 1 << 20):
        count = min(1 << 20, rows - first)
        offsets = np.append(0, random.integers(10, 32, count).cumsum()).astype(np.int32)
        letters = random.integers(ord("a"), ord("z") + 1, offsets[-1], np.uint8)
        columns = {
            "id": np.arange(first, first + count),
            "customer": random.integers(0, CUSTOMERS, count),
            "day": pa.array(random.integers(16_000, 20_000, count, np.int32), pa.date32()),
            "price": random.lognormal(3, 1, count).round(2),
            "cents": random.integers(0, 100_000, count),
            "name": pa.StringArray.from_buffers(count, *map(pa.py_buffer, (offsets, letters))),
        }
        batches.append(pa.record_batch(columns))
    return pa.Table.from_batches(batches)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    result = work()
    elapsed = time.perf_counter() - start
    del result  # nobody is timed for freeing it
    return elapsed


def measure(case: Case, table: pa.Table, client: rankd.Client, duck: Any, runs: int) -> list[float]:
    """The times on the GPU, if there is one, on the CPU engine, in process, and in DuckDB."""

    def through_arrow() -> pa.Table:
        return duck.sql(case.query.format("arrow")).to_arrow_table()

    ours: list[Callable[[], Any]] = [
        *(functools.partial(case.call, client, table, engine) for engine in engines_of(client)),
        functools.partial(case.call, rankd.local(), table, "auto"),
    ]
    expected = through_arrow().select(case.compared)
    for way in ours:
        if not way().select(case.compared).equals(expected):
            raise SystemExit("rankd's result differs from DuckDB's")
    del expected
    ways = [
        *ours,
        through_arrow,
        lambda: duck.execute("create table result as " + case.query.format("own")),
    ]
    rounds = []
    for _ in range(runs):
        rounds.append([seconds(way) for way in ways])
        duck.execute("drop table result")
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def engines_of(client: rankd.Client) -> list[str]:
    return list(dict.fromkeys(device.engine for device in client.info().devices))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", default="", help="run the cases whose names have this text")
    options = parser.parse_args()
    table, cores = make_orders(options.rows), len(os.sched_getaffinity(0))
    duck = duckdb.connect(config={"threads": cores})
    duck.register("arrow", table).execute("create table own as select * from arrow")
    print(f"{options.rows:,} rows, {cores} cores, DuckDB {duckdb.__version__}; seconds\n")
    with rankd.start() as client:
        ways = [*engines_of(client), "local()", "DuckDB, Arrow to Arrow", "DuckDB, its own tables"]
        print(f"| Case | {' | '.join(ways)} |\n" + "|---" * (1 + len(ways)) + "|")
        for name, case in CASES.items():
            if options.only in name:
                times = measure(case, table, client, duck, options.runs)
                print(f"| {name} |", *(f"{time:.3g} |" for time in times), flush=True)


if __name__ == "__main__":
    main()

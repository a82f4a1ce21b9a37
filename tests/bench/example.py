#!/usr/bin/env python3
"""Times client/examples/top_totals.py against NumPy, pandas and CuPy, and compares the answers.

Every way starts from the same pageable NumPy arrays and ends with the answer on the host, so its
time includes allocating and uploading. A GPU's is the median after a warm-up, and a CPU's one run.
CuPy keeps its memory pool between runs, while rankd allocates its resident arrays in each.
"""

import argparse
import contextlib
import functools
import importlib.util
import json
import runpy
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import rankd

ROOT = Path(__file__).parents[2]
EXAMPLE = runpy.run_path(str(ROOT / "client/examples/top_totals.py"))
DAEMON = runpy.run_path(str(ROOT / "tests/python/daemons.py"))["Daemon"]
K = 100

Answer = tuple[Any, Any]  # the best keys, and their totals
Way = Callable[[Any, Any, Any, int], Answer]  # takes its library, the keys, the amounts and k


def best_on_host(distinct: Any, totals: Any, k: int) -> Answer:
    """Only those that reach the k-th total are sorted."""
    kth = max(len(totals) - k, 0)
    near = np.flatnonzero(totals >= np.partition(totals, kth)[kth])
    best = near[np.lexsort((distinct[near], -totals[near]))[:k]]
    return distinct[best], totals[best]


def pack(xp: Any, keys: Any, amounts: Any) -> Any:
    """Each event as one word, with the key on top. So there is no argsort and no gather."""
    halves = xp.empty((len(keys), 2), np.uint32)
    halves[:, 0], halves[:, 1] = amounts.view(np.uint32), keys
    return halves.view(np.uint64).reshape(-1)


def numpy_packed(_: Any, keys: Any, amounts: Any, k: int) -> Answer:
    events = pack(np, keys, amounts)
    events.sort()
    keys, amounts = events.view(np.uint32)[1::2], events.view(np.int32)[::2]
    starts = np.append(0, np.flatnonzero(keys[1:] != keys[:-1]) + 1)
    return best_on_host(keys[starts], np.add.reduceat(amounts, starts, dtype=np.int32), k)


def pandas_groupby(pandas: Any, keys: Any, amounts: Any, k: int) -> Answer:
    totals = pandas.Series(amounts, copy=False).groupby(keys, sort=False).sum()
    return best_on_host(totals.index.to_numpy(), totals.to_numpy(), k)


def best_on_gpu(cupy: Any, keys: Any, amounts: Any, k: int) -> Answer:
    """Of sorted events. A total is a difference of running sums, exact though they wrap."""
    is_last = cupy.ones(len(keys), bool)
    cupy.not_equal(keys[1:], keys[:-1], out=is_last[:-1])
    ends = cupy.flatnonzero(is_last)
    sums = cupy.cumsum(amounts, dtype=np.int32)[ends]
    totals = sums.copy()
    totals[1:] -= sums[:-1]
    best = cupy.argsort(-totals)[:k]  # which is stable
    return keys[ends[best]].get(), totals[best].get()


def cupy_packed(cupy: Any, keys: Any, amounts: Any, k: int) -> Answer:
    events = pack(cupy, cupy.asarray(keys), cupy.asarray(amounts))
    events.sort()
    return best_on_gpu(cupy, events.view(np.uint32)[1::2], events.view(np.int32)[::2], k)


def cupy_argsort(cupy: Any, keys: Any, amounts: Any, k: int) -> Answer:
    keys, amounts = cupy.asarray(keys), cupy.asarray(amounts)
    order = cupy.argsort(keys)
    return best_on_gpu(cupy, keys[order], amounts[order], k)


PEERS: dict[str, dict[str, Way]] = {
    "cupy": {"packed sort": cupy_packed, "argsort": cupy_argsort},
    "numpy": {"packed sort": numpy_packed},
    "pandas": {"groupby": pandas_groupby},
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="few events, and one run of each")
    quick = parser.parse_known_args()[0].quick
    exponent, repeats = (14, 1) if quick else (28, 5)
    keys, amounts = EXAMPLE["make_events"](1 << exponent)

    def measure(subject: str, version: str, run: Callable[[], Any], is_slow: bool = False) -> Any:
        seconds = []
        for _ in range(1 if is_slow else 1 + repeats):
            start = time.perf_counter()
            answer = run()
            seconds.append(time.perf_counter() - start)
        case = {"table": "example", "shape": f"2^{exponent} events", "data": "uniform"}
        us = 1e6 * statistics.median(seconds[-repeats:])
        print(json.dumps(case | {"subject": subject, "route": version, "us": us}), flush=True)
        return answer

    with contextlib.closing(DAEMON()) as daemon, rankd.connect(daemon.address) as r:
        expected = measure(
            "rankd", "", functools.partial(EXAMPLE["top_totals"], r, keys, amounts, K)
        )
        measure("uploads", "", lambda: (len(r.upload(keys)), len(r.upload(amounts))))
    for peer, ways in PEERS.items():
        if not importlib.util.find_spec(peer):
            print(f"skipped {peer}: it is not installed", file=sys.stderr)
            continue
        library = importlib.import_module(peer)
        for name, way in ways.items():
            run = functools.partial(way, library, keys, amounts, K)
            answer = measure(f"{peer} {name}", library.__version__, run, is_slow=peer != "cupy")
            if not all(map(np.array_equal, answer, expected)):
                sys.exit(f"{peer}'s {name} gives another answer")


if __name__ == "__main__":
    main()

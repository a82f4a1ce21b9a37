#!/usr/bin/env python3
"""Times client/examples/top_totals.py against NumPy, pandas and CuPy, and compares the answers.

Every way starts from the same pageable NumPy arrays and ends with the answer on the host, so its
time includes allocating and uploading. A GPU's is the median after a warm-up, and a CPU's one run.
CuPy keeps its memory pool between runs, while rankd allocates its resident arrays in each.
It uses the daemon at $RANKD_ADDRESS, or with --daemon starts one.
"""

import argparse
import contextlib
import functools
import importlib
import json
import runpy
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

import rankd

EXAMPLE = runpy.run_path(str(Path(__file__).parents[2] / "client/examples/top_totals.py"))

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
    "numpy": {"packed sort": numpy_packed},
    "pandas": {"groupby": pandas_groupby},
    "cupy": {"packed sort": cupy_packed, "argsort": cupy_argsort},
}


def measure(run: Callable[[], Answer], repeats: int | None) -> tuple[Answer, list[float]]:
    """Without `repeats`, one run and no warm-up."""
    if repeats:
        run()
    seconds = []
    for _ in range(repeats or 1):
        start = time.perf_counter()
        answer = run()
        seconds.append(time.perf_counter() - start)
    return answer, seconds


@contextlib.contextmanager
def connect(program: str | None) -> Iterator[rankd.Client]:
    with contextlib.ExitStack() as stack:
        address = None
        if program:
            address = f"unix:{stack.enter_context(tempfile.TemporaryDirectory())}/rankd.sock"
            command = [program, "--listen", address]
            daemon = stack.enter_context(subprocess.Popen(command, stderr=subprocess.PIPE))
            stack.callback(daemon.terminate)
            if not any(b"rankd: ready" in line for line in daemon.stderr or ()):
                sys.exit(f"{program} did not start")
        yield stack.enter_context(rankd.connect(address))


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=1 << 28)
    parser.add_argument("-k", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=5)
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--daemon", metavar="PROGRAM", help="such as build/bin/rankd")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write the results here")
    args = parser.parse_args()
    if min(args.events, args.k, args.repeats) < 1:
        parser.error("--events, -k and --repeats must be at least 1")
    return args


def main() -> None:
    args = parse_arguments()
    keys, amounts = EXAMPLE["make_events"](args.events)
    rows: list[dict[str, Any]] = []

    def add(library: str, version: str, way: str, seconds: list[float], agrees: bool) -> None:
        median = statistics.median(seconds)
        ratio = median / rows[0]["median_s"] if rows else 1
        row = {"library": library, "version": version, "way": way, "agrees": agrees}
        rows.append(row | {"median_s": median, "runs_s": seconds})
        verdict = "" if agrees else "  ANOTHER ANSWER"
        name = f"{library} {version}"
        print(
            f"{name:16}{way:14}{1e3 * median:10.1f}{len(seconds):6}{ratio:9.2f}{verdict}",
            flush=True,
        )

    with connect(args.daemon) as r:
        ours = functools.partial(EXAMPLE["top_totals"], r, keys, amounts, args.k)
        expected, seconds = measure(ours, args.repeats)
        upload_seconds = measure(lambda: (r.upload(keys), r.upload(amounts)), 1)[1][0]
        info, report = r.info(), r.last_report
    assert report
    device = info.devices[report.device].name
    print(f"The best {args.k} of {args.events:,} events, with rankd on {device}")
    print(f"{'library':16}{'way':14}{'ms':>10}{'runs':>6}{'/ rankd':>9}")
    add("rankd", info.version, "chain", seconds, True)

    for peer in args.peers:
        try:
            library = importlib.import_module(peer)
        except ImportError as problem:
            print(f"{peer:16}left out: {problem}")
            continue
        for name, way in PEERS[peer].items():
            theirs = functools.partial(way, library, keys, amounts, args.k)
            answer, seconds = measure(theirs, args.repeats if peer == "cupy" else None)
            add(
                peer, library.__version__, name, seconds, all(map(np.array_equal, answer, expected))
            )
    print(f"rankd's uploads alone take {1e3 * upload_seconds:.1f} ms")

    if args.json:
        results = {"events": args.events, "k": args.k, "device": device, "upload_s": upload_seconds}
        args.json.write_text(json.dumps(results | {"ways": rows}, indent=2) + "\n")
    if not all(row["agrees"] for row in rows):
        sys.exit("the answers differ")


if __name__ == "__main__":
    main()

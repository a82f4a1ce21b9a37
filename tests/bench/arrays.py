"""Times a sort of an ordinary NumPy array, from and to ordinary memory, beside CuPy's.

Each is timed from a process that is ready: rankd has its client, and CuPy has sorted a few keys.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import cupy
import numpy as np

import rankd


def milliseconds(sort: Callable[[], Any], expected: Any = None) -> tuple[float, Any]:
    start = time.perf_counter()
    result = sort()
    elapsed = time.perf_counter() - start
    if expected is not None and not np.array_equal(result, expected):
        raise SystemExit("the results differ")
    return elapsed * 1e3, result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=1 << 28)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    keys = np.random.default_rng(1).integers(0, 2**32, options.keys, np.uint32)
    cupy.sort(cupy.asarray(keys[:100_000])).get()
    print(f"{options.keys:,} u32, in ms\n\n| | First call | Later calls |\n|---|---|---|")
    with rankd.start() as r:
        ways = {"CuPy": lambda: cupy.sort(cupy.asarray(keys)).get(), "rankd": lambda: r.sort(keys)}
        expected = None
        for name, sort in ways.items():
            first, expected = milliseconds(sort, expected)
            later = statistics.median(milliseconds(sort)[0] for _ in range(options.runs))
            print(f"| {name} | {first:.0f} | {later:.0f} |", flush=True)


if __name__ == "__main__":
    main()

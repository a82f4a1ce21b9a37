"""Times NumPy on the shapes of bench_cpu_kernels, and prints the same JSON records.

For top-k, "numpy" is argpartition alone, which neither sorts the winners nor gathers their keys.
The "floor" reads the keys once (max) for top-k, and copies them once for a sort.

NumPy's AVX-512 sort and partition are several times slower than its AVX2 ones on some processors,
so those two are timed both ways. The faster is recorded, with the route "no avx512" if need be.
"""

import argparse
import json
import multiprocessing
import os
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[Any]

MIN_SAMPLES, MAX_SAMPLES, BUDGET_S = 3, 2001, 0.06
QUICK_MAX_KEYS = 1 << 20
DTYPES = {"f16": "float16", "f32": "float32", "f64": "float64", "u32": "uint32"}
# (type, rows, length, k)
TOPK_SHAPES = [
    ("f32", 1, 128256, 50),
    ("f32", 64, 128256, 50),
    ("f16", 1, 128256, 50),
    ("f32", 1, 128256, 1024),
    ("f32", 16384, 256, 8),
    ("f32", 1, 1 << 24, 100),
]
# (type, rows, length, with the permutation)
SORT_SHAPES = [
    ("f32", 1, 1 << 24, True),
    ("f32", 1, 1 << 20, True),
    ("u32", 1, 1 << 24, False),
    ("f64", 1, 1 << 20, True),
    ("f32", 256, 4096, True),
    ("f32", 4096, 256, True),
    ("f32", 65536, 16, True),
]


def median_us(call: Callable[[], object]) -> float:
    samples: list[float] = []
    while len(samples) < MIN_SAMPLES or (len(samples) < MAX_SAMPLES and sum(samples) < BUDGET_S):
        start = time.perf_counter()
        call()
        samples.append(time.perf_counter() - start)
    return statistics.median(samples) * 1e6


def fastest_dispatch_us(call: Callable[[], object]) -> tuple[float, str]:
    # NumPy reads this when it is imported, so it binds the new process and not this one.
    os.environ["NPY_DISABLE_CPU_FEATURES"] = "X86_V4 AVX512_ICL AVX512_SPR"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as other:
        without_avx512 = other.submit(median_us, call).result()
    return min((median_us(call), ""), (without_avx512, "no avx512"))


def record(table: str, shape: str, data: str, subject: str, us: float, route: str = "") -> None:
    fields = {"table": table, "shape": shape, "data": data, "subject": subject, "route": route}
    print(json.dumps({**fields, "us": round(us, 3)}), flush=True)


def normal_keys(dtype: str, rows: int, length: int) -> Keys:
    random = np.random.default_rng(1)
    if dtype == "u32":
        return random.integers(1 << 32, size=(rows, length), dtype=np.uint32)
    return random.normal(scale=3, size=(rows, length)).astype(DTYPES[dtype])


def time_topk(dtype: str, keys: Keys, k: int, data: str) -> None:
    shape = f"{dtype} {keys.shape[0]} x {keys.shape[1]}, k {k}"
    record(
        "cpu topk", shape, data, "numpy", *fastest_dispatch_us(partial(np.argpartition, keys, -k))
    )
    if dtype != "f16":  # NumPy's max of halves is scalar code, so it is no floor
        record("cpu topk", shape, data, "floor", median_us(keys.max))


def time_sort(dtype: str, keys: Keys, permutation: bool, data: str) -> None:
    detail = "with permutation" if permutation else "keys only"
    shape = f"{dtype} {keys.shape[0]} x {keys.shape[1]}, {detail}"
    copy = keys.copy()
    if permutation:
        record("cpu sort", shape, data, "numpy", median_us(lambda: np.argsort(keys, kind="stable")))
    else:
        record("cpu sort", shape, data, "numpy", *fastest_dispatch_us(partial(np.sort, keys)))
    record("cpu sort", shape, data, "floor", median_us(lambda: np.copyto(copy, keys)))


def time_logits(logits: Keys) -> None:
    for data, keys in ("real logits", logits), ("normal", normal_keys("f32", *logits.shape)):
        time_topk("f32", keys[:1], 50, data)
        time_topk("f32", keys, 50, data)
        time_sort("f32", keys, True, data)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logits", type=Path, help="raw f32 rows")
    parser.add_argument("--vocabulary", type=int, help="the length of those rows")
    parser.add_argument("--quick", action="store_true", help="leave out the large shapes")
    options = parser.parse_args()
    if bool(options.logits) != bool(options.vocabulary):
        parser.error("give --logits and --vocabulary together")

    for dtype, rows, length, k in TOPK_SHAPES:
        if not options.quick or rows * length <= QUICK_MAX_KEYS:
            time_topk(dtype, normal_keys(dtype, rows, length), k, "normal")
    for dtype, rows, length, permutation in SORT_SHAPES:
        if not options.quick or rows * length <= QUICK_MAX_KEYS:
            time_sort(dtype, normal_keys(dtype, rows, length), permutation, "normal")
    if options.logits:
        time_logits(np.fromfile(options.logits, np.float32).reshape(-1, options.vocabulary))


if __name__ == "__main__":
    main()

"""Times transformers on the main shapes of bench_cpu_sampler, and prints the same JSON records.

Each step is what its generate() does: the logits processors, then softmax and multinomial, or
argmax for a greedy step. PyTorch is timed on one thread and on all, and the faster is recorded.
"""

import argparse
import json
import statistics
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import torch
from transformers import (
    LogitsProcessorList,
    TemperatureLogitsWarper,
    TopKLogitsWarper,
    TopPLogitsWarper,
)

VOCABULARY, BATCH = 128256, 64
MIN_SAMPLES, BUDGET_S = 3, 0.1
THREAD_COUNTS = {1, torch.get_num_threads()}
WARM = TemperatureLogitsWarper(0.8)
SETTINGS = {
    "k 50, p 0.9": [WARM, TopKLogitsWarper(50), TopPLogitsWarper(0.9)],
    "p 0.9": [WARM, TopPLogitsWarper(0.9)],
    "no filter": [WARM],
    "greedy": [],
}


def step(processors: LogitsProcessorList, logits: torch.Tensor) -> torch.Tensor:
    if not processors:
        return torch.argmax(logits, dim=-1)
    return torch.multinomial(torch.softmax(processors(None, logits), dim=-1), 1)


def median_us(call: Callable[[], object], threads: int) -> float:
    torch.set_num_threads(threads)
    samples: list[float] = []
    while len(samples) < MIN_SAMPLES or sum(samples) < BUDGET_S:
        samples.append(timeit.timeit(call, number=1))
    return statistics.median(samples) * 1e6


def time_settings(logits: torch.Tensor, data: str) -> None:
    for name, processors in SETTINGS.items():
        call = partial(step, LogitsProcessorList(processors), logits)
        record = {
            "table": "cpu sample",
            "shape": f"f32 {logits.shape[0]} x {logits.shape[1]}, {name}",
            "data": data,
            "subject": "transformers",
            "route": "",
            "us": round(min(median_us(call, threads) for threads in THREAD_COUNTS), 3),
        }
        print(json.dumps(record), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logits", type=Path, help="raw f32 rows")
    parser.add_argument("--vocabulary", type=int, help="the length of those rows")
    parser.add_argument("--quick", action="store_true", help="leave out the large shapes")
    options = parser.parse_args()
    if bool(options.logits) != bool(options.vocabulary):
        parser.error("give --logits and --vocabulary together")

    torch.manual_seed(1)
    for rows in [1] if options.quick else [1, BATCH]:
        time_settings(3 * torch.randn(rows, VOCABULARY), "normal")
    if options.logits:
        real = np.fromfile(options.logits, np.float32).reshape(-1, options.vocabulary)
        for rows in 1, BATCH:
            time_settings(torch.from_numpy(real[:rows]), "real logits")


if __name__ == "__main__":
    main()

"""Time PyTorch as bench_cuda_kernels times rankd, and print the same JSON records."""

import argparse
import json
import statistics
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

FLUSH_BYTES = 256 << 20
FEWEST_SETS, MOST_SETS, WARM_UPS, REPLAYS = 4, 32, 2, 15
LLM_BATCHES, LLM_VOCABULARY, LLM_K = (1, 8, 64, 256, 1024), 128256, 50
SAMPLE_BATCHES = (1, 8, 64, 256)
FILTERS = ((0.8, LLM_K, 0.9), (0.8, 0, 0.9), (0.8, 0, 0.0), (0.0, 0, 0.0))  # T, k, p; 0 is off
DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}
OTHER_SHAPES = (
    ("bf16", 1, 128256, 50),
    ("bf16", 64, 128256, 50),
    ("bf16", 1024, 128256, 50),
    ("f32", 1, 262144, 50),
    ("f32", 64, 262144, 50),
    ("f32", 4096, 4096, 32),
    ("f32", 16384, 256, 8),
    ("f32", 1, 1 << 20, 100),
    ("f32", 1, 1 << 24, 100),
    ("f32", 1, 128256, 1024),
    ("f32", 64, 128256, 1024),
    ("f32", 64, 131072, 2048),
    ("f32", 4096, 8192, 2048),
)


def sample(logits: torch.Tensor, temperature: float, k: int, p: float) -> torch.Tensor:
    """Sorts only what the filters need, and draws by an exponential race."""
    if not temperature:
        return logits.argmax(-1)
    ids = None
    if k:
        logits, ids = logits.topk(k)
    elif p:
        logits, ids = logits.sort(descending=True)
    chances = (logits / temperature).softmax(-1)
    if p:
        chances = chances.masked_fill(chances.cumsum(-1) - chances >= p, 0)
    places = (chances / torch.empty_like(chances).exponential_()).argmax(-1, keepdim=True)
    return places if ids is None else ids.gather(-1, places)


def time_us(inputs: torch.Tensor, work: Callable[[torch.Tensor], object]) -> float:
    """One call's share of the median replay of a graph that makes it on each of the inputs."""
    flush = torch.ones(FLUSH_BYTES // 4, device="cuda")
    work(inputs[0])
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for keys in inputs:
            work(keys)
    start, stop = (torch.Event("cuda", enable_timing=True) for _ in range(2))
    samples: list[float] = []
    for _ in range(WARM_UPS + REPLAYS):
        flush.sum()
        start.record()
        graph.replay()
        stop.record()
        stop.synchronize()
        samples.append(start.elapsed_time(stop) * 1e3 / len(inputs))
    return statistics.median(samples[WARM_UPS:])


def measure(
    table: str,
    options: str,
    work: Callable[[torch.Tensor], object],
    dtype: str,
    rows: int,
    length: int,
    logits: torch.Tensor | None,
) -> None:
    input_bytes = rows * length * DTYPES[dtype].itemsize
    sets = min(max(FLUSH_BYTES // input_bytes, FEWEST_SETS), MOST_SETS)
    if logits is None:
        inputs = 3 * torch.randn(sets * rows, length, dtype=DTYPES[dtype], device="cuda")
    else:
        inputs = logits[torch.arange(sets * rows, device="cuda") % len(logits)]
    record = {
        "table": table,
        "shape": f"{dtype} {rows} x {length}, {options}",
        "data": "normal" if logits is None else "real logits",
        "subject": "torch",
        "route": "",
        "us": round(time_us(inputs.view(sets, rows, length), work), 3),
    }
    print(json.dumps(record), flush=True)


def measure_topk(
    dtype: str, rows: int, length: int, k: int, logits: torch.Tensor | None = None
) -> None:
    measure("topk kernel", f"k {k}", partial(torch.topk, k=k), dtype, rows, length, logits)


def measure_sampling(length: int, logits: torch.Tensor | None = None) -> None:
    for temperature, k, p in FILTERS:
        options = f"T {temperature:g}" + (f", k {k}" if k else "") + (f", p {p}" if p else "")
        work = partial(sample, temperature=temperature, k=k, p=p)
        for rows in SAMPLE_BATCHES:
            measure("sample kernel", options, work, "f32", rows, length, logits)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logits", type=Path, metavar="FILE", help="raw f32 rows of N logits")
    parser.add_argument("--vocabulary", type=int, metavar="N")
    parser.add_argument("--quick", action="store_true", help="only LLM batches")
    parser.add_argument("--sampling", action="store_true", help="only sampling")
    args = parser.parse_args()
    if bool(args.logits) != bool(args.vocabulary):
        parser.error("give --logits and --vocabulary together")

    logits = None
    if args.logits:
        flat = torch.frombuffer(bytearray(args.logits.read_bytes()), dtype=torch.float32)
        logits = flat.view(-1, args.vocabulary).cuda()

    measure_sampling(LLM_VOCABULARY)
    if logits is not None:
        measure_sampling(args.vocabulary, logits)
    if args.sampling:
        return
    for rows in LLM_BATCHES:
        measure_topk("f32", rows, LLM_VOCABULARY, LLM_K)
        if logits is not None:
            measure_topk("f32", rows, args.vocabulary, LLM_K, logits)
            measure_topk("f32", rows, args.vocabulary, LLM_K)
    if not args.quick:
        for shape in OTHER_SHAPES:
            measure_topk(*shape)


if __name__ == "__main__":
    main()

"""Time torch.topk as bench_cuda_kernels times rankd, and print the same JSON records."""

import argparse
import json
import statistics
from pathlib import Path

import torch

FLUSH_BYTES = 256 << 20
FEWEST_SETS, MOST_SETS, WARM_UPS, REPLAYS = 4, 32, 2, 15
LLM_BATCHES, LLM_VOCABULARY, LLM_K = (1, 8, 64, 256, 1024), 128256, 50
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


def time_us(inputs: torch.Tensor, k: int) -> float:
    """One top-k's share of the median replay of a graph that runs it on each of the inputs."""
    flush = torch.ones(FLUSH_BYTES // 4, device="cuda")
    torch.topk(inputs[0], k)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for keys in inputs:
            torch.topk(keys, k)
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


def measure(dtype: str, rows: int, length: int, k: int, logits: torch.Tensor | None = None) -> None:
    input_bytes = rows * length * DTYPES[dtype].itemsize
    sets = min(max(FLUSH_BYTES // input_bytes, FEWEST_SETS), MOST_SETS)
    if logits is None:
        inputs = 3 * torch.randn(sets * rows, length, dtype=DTYPES[dtype], device="cuda")
    else:
        inputs = logits[torch.arange(sets * rows, device="cuda") % len(logits)]
    record = {
        "table": "topk kernel",
        "shape": f"{dtype} {rows} x {length}, k {k}",
        "data": "normal" if logits is None else "real logits",
        "subject": "torch",
        "route": "",
        "us": round(time_us(inputs.view(sets, rows, length), k), 3),
    }
    print(json.dumps(record), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logits", type=Path, metavar="FILE", help="raw f32 rows of N logits")
    parser.add_argument("--vocabulary", type=int, metavar="N")
    parser.add_argument("--quick", action="store_true", help="only the top-k of LLM batches")
    args = parser.parse_args()
    if bool(args.logits) != bool(args.vocabulary):
        parser.error("give --logits and --vocabulary together")

    for rows in LLM_BATCHES:
        measure("f32", rows, LLM_VOCABULARY, LLM_K)
    if args.logits:
        flat = torch.frombuffer(bytearray(args.logits.read_bytes()), dtype=torch.float32)
        logits = flat.view(-1, args.vocabulary).cuda()
        for rows in LLM_BATCHES:
            measure("f32", rows, args.vocabulary, LLM_K, logits)
            measure("f32", rows, args.vocabulary, LLM_K)
    if not args.quick:
        for shape in OTHER_SHAPES:
            measure(*shape)


if __name__ == "__main__":
    main()

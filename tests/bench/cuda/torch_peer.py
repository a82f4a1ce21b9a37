"""Times PyTorch on the cases and keys of bench_cuda_kernels, whose options it takes."""

import argparse
import ctypes
import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import torch

# As in timing.c.
FLUSH_BYTES, SLOW_US, FEWEST_REPLAYS, MOST_REPLAYS, BUDGET_US = 256 << 20, 2000, 3, 15, 20000

# Past this, making the keys takes a second, and PyTorch's sort is CUB's with 64-bit indices added.
LONGEST_HARD_SORT = 1 << 24

# PyTorch gets wide unsigned keys as signed ones, for which all its operations exist.
DTYPES = {
    "f32": torch.float32,
    "bf16": torch.bfloat16,
    "u8": torch.uint8,
    "u32": torch.int32,
    "u64": torch.int64,
}

Work = Callable[[torch.Tensor], object]


@dataclass(frozen=True)
class Case:
    """A line of bench_cuda_kernels --list."""

    table: str
    shape: str
    data: str
    dtype: str
    dtype_code: int
    kind: int
    rows: int
    length: int
    shortest: int
    giant: int
    sets: int
    pool_rows: int
    values: int
    k: int
    sorted: int
    unsorted: int


@cache
def generator() -> ctypes.CDLL:
    library = ctypes.CDLL(str(Path(os.environ["RANKD_BIN"]).parent / "lib/libbench_keys.so"))
    address, size, code = ctypes.c_void_p, ctypes.c_uint64, ctypes.c_int
    library.lay_out_rows.argtypes = [address, size, size, size, size]
    library.fill_rows.argtypes = [address, code, code, address, size]
    return library


@cache
def pinned(size_bytes: int) -> torch.Tensor:
    """Pinning takes longer than sorting, so each size is kept."""
    return torch.empty(size_bytes, dtype=torch.uint8, pin_memory=True)


def pool_offsets(case: Case) -> torch.Tensor:
    offsets = torch.empty(case.pool_rows + 1, dtype=torch.int64)
    shortest = case.shortest or case.length
    generator().lay_out_rows(offsets.data_ptr(), case.pool_rows, shortest, case.length, case.giant)
    return offsets


def make_inputs(case: Case, offsets: torch.Tensor, logits: Path | None) -> torch.Tensor:
    """For each set, its rows; or its keys, if the rows are ragged."""
    count = int(offsets[-1])
    if logits and case.data == "real logits":
        pool = torch.from_file(str(logits), size=count, dtype=torch.float32)
    else:
        dtype = DTYPES[case.dtype]
        pool = pinned(1 << (count * dtype.itemsize - 1).bit_length()).view(dtype)[:count]
        generator().fill_rows(
            pool.data_ptr(), case.dtype_code, case.kind, offsets.data_ptr(), case.pool_rows
        )
    copies = -(-case.sets * case.rows // case.pool_rows)
    keys = pool.cuda().expand(copies, count).contiguous()
    if case.shortest:
        return keys
    return keys.view(-1, case.length)[: case.sets * case.rows].view(case.sets, case.rows, -1)


def sort_pairs(keys: torch.Tensor, values: torch.Tensor) -> object:
    keys, order = keys.sort(stable=True)
    return keys, values.gather(-1, order)


def sort_ragged(keys: torch.Tensor, rows: torch.Tensor, starts: torch.Tensor) -> object:
    keys, order = keys.sort(stable=True)
    regrouping = rows[order].sort(stable=True).indices
    return keys[regrouping], order[regrouping] - starts


def padded(inputs: torch.Tensor, lengths: torch.Tensor) -> torch.Tensor:
    """Ragged rows as topk needs them. The padding is not timed."""
    held = torch.arange(int(lengths.max()), device="cuda") < lengths[:, None]
    matrix = inputs.new_full(held.shape, -torch.inf).masked_scatter(held, inputs[0])
    return matrix.expand(len(inputs), -1, -1).contiguous()


def sorting(case: Case, offsets: torch.Tensor) -> Work:
    if case.shortest:
        offsets = offsets.cuda()
        rows = torch.repeat_interleave(offsets.diff())
        return partial(sort_ragged, rows=rows.int(), starts=offsets[rows])
    if case.values:
        values = torch.arange(case.length, dtype=torch.int32, device="cuda")
        return partial(sort_pairs, values=values.expand(case.rows, -1))
    return partial(torch.sort, stable=True)


def contests(case: Case, logits: Path | None) -> Iterator[tuple[str, Work, torch.Tensor]]:
    """Each subject, with its work and its inputs."""
    is_hard = case.data not in ("normal", "uniform", "real logits")
    if case.table not in ("sort kernel", "topk kernel", "sample kernel"):
        return
    if case.table == "sample kernel" and not (
        case.shape.endswith("greedy") and case.data == "normal"
    ):
        return
    is_column = is_hard and case.values  # for which PyTorch calls CUB, and then gathers
    if case.table == "sort kernel" and (is_column or (is_hard and case.length > LONGEST_HARD_SORT)):
        return
    offsets = pool_offsets(case)
    inputs = make_inputs(case, offsets, logits)
    if case.table == "sort kernel":
        yield "torch", sorting(case, offsets), inputs
    elif case.table == "sample kernel":
        yield "torch", partial(torch.argmax, dim=-1), inputs
    else:
        if case.shortest:
            inputs = padded(inputs, offsets.diff().cuda())
        if case.sorted:
            yield "torch", partial(torch.topk, k=case.k), inputs
        if case.unsorted:
            yield "torch unsorted", partial(torch.topk, k=case.k, sorted=False), inputs


@cache
def flush_buffer() -> torch.Tensor:
    return torch.ones(FLUSH_BYTES // 4, device="cuda")


def once_us(call: Callable[[], object]) -> float:
    start, stop = (torch.Event("cuda", enable_timing=True) for _ in range(2))
    flush_buffer().sum()
    start.record()
    call()
    stop.record()
    stop.synchronize()
    return float(start.elapsed_time(stop)) * 1e3


def time_us(work: Work, inputs: torch.Tensor) -> float:
    """One call's share of the median replay of a graph that makes it on each of the inputs."""
    if all(once_us(partial(work, inputs[0])) > SLOW_US for _ in range(2)):
        inputs = inputs[:1]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for keys in inputs:
            work(keys)
    warm_up_us = once_us(graph.replay)
    samples: list[float] = []
    while len(samples) < FEWEST_REPLAYS or (
        len(samples) < MOST_REPLAYS and warm_up_us + sum(samples) < BUDGET_US
    ):
        samples.append(once_us(graph.replay))
    return statistics.median_low(samples) / len(inputs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--logits", type=Path)
    logits = parser.parse_known_args()[0].logits
    lister = [str(Path(os.environ["RANKD_BIN"]) / "bench_cuda_kernels"), "--list", *sys.argv[1:]]
    for line in subprocess.check_output(lister, text=True).splitlines():
        case = Case(**json.loads(line))
        for subject, work, inputs in contests(case, logits):
            record = {"table": case.table, "shape": case.shape, "data": case.data}
            timing = {"route": torch.__version__, "us": round(time_us(work, inputs), 3)}
            print(json.dumps(record | {"subject": subject} | timing), flush=True)


if __name__ == "__main__":
    main()

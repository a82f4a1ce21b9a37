#!/usr/bin/env python3
"""Prints how a run's times stand against the project's targets.

A lead is the fastest peer's time over rankd's, so more is better. MISS is below what a shape must
reach, ok is at or above that, and GOAL is at or above its goal.
"""

import argparse
import math
import re
import statistics
from collections.abc import Container, Iterator
from pathlib import Path

import attention
import sampling
from records import (
    PEERS,
    SMALL_K,
    Record,
    Row,
    fastest_peer,
    is_hard,
    k_of,
    lead,
    load,
    rows_of,
    split_columns,
)

SEGMENTED = r"f32 (64 x 128256|4096 x 4096|65536 x 256), with indices"
SORT_TARGETS = {  # the lead that each must have, and its goal
    r"u64 1 x 2\^28": (1.5, 2.5),
    r"u32 1 x 2\^28": (1.15, 2),
    r"u32 1 x 2\^28, with values|f32 1 x 2\^28": (0.95, 1.5),
    r"u(32|64) 1 x 2\^(16|20)(, with values)?": (1.3, 3),
    SEGMENTED: (1.5, math.inf),
}
SEGMENTED_MEAN, HARD_SORT, CPU_SORT = (1.5, 4), (0.95, 1.2), (1, 2)
COLUMN_EACH, COLUMN_MEAN = (1, 2), (1.3, 2)
SMALL_K_EACH, SMALL_K_MEAN = (1, math.inf), (1.5, math.inf)
UNSORTED, SORTED = (1.2, 2), (1.5, 3)
HARD_TOPK, HARD_TOPK_AGAINST_TORCH = (0.5, 1), (1, math.inf)
FLOOR_FACTOR, FLOOR_SLACK_US = 1.25, 3  # the goal for a small k
HOST_SORT_MS = (43, 40)
COMPANION, FLOAT_SUM, RECORD_SORT = ((1 / slower, math.inf) for slower in (1.1, 1.6, 1.5))
EXAMPLE = {("numpy", "pandas"): (10, math.inf), ("cupy",): (1, math.inf)}
TAIL_FACTOR, WORST_MS, LATE_MS = (5, 2), (50, 10), (1200, 100)  # for these, less is better

Rows = dict[tuple[str, str], Row]
Target = tuple[float, float]


def line(what: str, value: float, target: Target | None, detail: str = "") -> str:
    mark = bar = ""
    if target:
        mark = "GOAL" if value >= target[1] else "ok" if value >= target[0] else "MISS"
        bar = f"must {target[0]:.3g}" + (f", goal {target[1]:g}" if target[1] < math.inf else "")
    return f"{mark:4} {value:5.2f}x  {bar:19}  {what}{detail}"


def ceiling_line(what: str, value: float, unit: str, target: Target) -> str:
    mark = "GOAL" if value <= target[1] else "ok" if value <= target[0] else "MISS"
    return f"{mark:4} {value:7.1f}{unit:3} {f'must {target[0]}, goal {target[1]}':19}  {what}"


def row_line(what: str, row: Row, target: Target | None, peers: Container[str] = PEERS) -> str:
    peer, ours = fastest_peer(row, peers), row["rankd"]["us"]
    if not peer:
        return f"{'no peer':34}{what}: {ours:,.1f}"
    detail = f": {ours:,.1f} against {peer['us']:,.1f} ({peer['subject']})"
    return line(what, peer["us"] / ours, target, detail)


def mean_lines(what: str, rows: list[Row], target: Target) -> Iterator[str]:
    if leads := [found for row in rows if (found := lead(row))]:
        mean = statistics.geometric_mean(leads)
        yield line(f"geometric mean of {len(leads)} {what}", mean, target)


def worst_lines(rows: Rows, target: Target, peers: Container[str] = PEERS) -> Iterator[str]:
    """For each shape, the hard distribution with the least lead."""
    leads = {k: found for k, row in rows.items() if is_hard(k[1]) and (found := lead(row, peers))}
    worst = {shape: data for shape, data in sorted(leads, key=lambda key: -leads[key])}
    for shape, data in sorted(worst.items(), key=leads.__getitem__):
        yield row_line(f"{shape}; {data}", rows[shape, data], target, peers)


def ours(records: list[Record], table: str) -> Rows:
    return {key: row for key, row in rows_of(records, table).items() if "rankd" in row}


def sort_lines(rows: Rows) -> Iterator[str]:
    ordinary = {shape: row for (shape, data), row in rows.items() if not is_hard(data)}
    for shape, row in ordinary.items():
        targets = (goal for pattern, goal in SORT_TARGETS.items() if re.fullmatch(pattern, shape))
        yield row_line(shape, row, next(targets, None))
    segmented = [row for shape, row in ordinary.items() if re.fullmatch(SEGMENTED, shape)]
    yield from mean_lines("segmented shapes", segmented, SEGMENTED_MEAN)


def column_lines(rows: Rows) -> Iterator[str]:
    yield from (row_line("; ".join(key), row, COLUMN_EACH) for key, row in rows.items())
    yield from mean_lines("columns", list(rows.values()), COLUMN_MEAN)


def other_sort_lines(records: list[Record]) -> Iterator[str]:
    if row := ours(records, "sort call").get(("u32 2^28, later calls", "normal")):
        ms, (most, goal) = row["rankd"]["us"] / 1e3, HOST_SORT_MS
        mark = "GOAL" if ms <= goal else "ok" if ms <= most else "MISS"
        yield f"{mark:4} {ms:.1f} ms {f'must {most}, goal {goal}':19}  2^28 u32, region to region"
    if row := ours(records, "cpu sort").get(("u32 1 x 16777216, keys only", "normal")):
        yield row_line("2^24 u32 on the CPU", row, CPU_SORT)


def small_k_lines(rows: Rows) -> Iterator[str]:
    """The shapes of real logits are left out, so that the mean is the same with or without them."""
    real = {shape for shape, data in rows if data == "real logits" and " x 128256," not in shape}
    shapes = {
        shape: row
        for (shape, data), row in rows.items()
        if data == "normal" and k_of(shape) <= SMALL_K and shape not in real
    }
    for shape, row in shapes.items():
        goal_us = FLOOR_FACTOR * row["floor"]["us"] + FLOOR_SLACK_US if "floor" in row else 0
        met = "meets" if row["rankd"]["us"] <= goal_us else "misses"
        yield f"{row_line(shape, row, SMALL_K_EACH)}; {met} the goal of {goal_us:,.1f}"
    yield from mean_lines("shapes", list(shapes.values()), SMALL_K_MEAN)


def large_k_lines(rows: Rows) -> Iterator[str]:
    for (shape, _), row in rows.items():
        if k_of(shape) > SMALL_K:
            yield row_line(shape, row, UNSORTED if shape.endswith("unsorted") else SORTED)


def attention_lines(records: list[Record]) -> Iterator[str]:
    for mode, target in attention.TARGETS.items():
        rows = attention.rows_in(ours(records, "attention kernel"), mode)
        yield from (row_line(f"{shape}, {mode}", row, target) for (shape, _), row in rows.items())
        if mode == "indices":
            yield from mean_lines("shapes", list(rows.values()), attention.INDICES_MEAN)
    for (shape, _), row in rows_of(records, "fresh topk").items():
        factor, what = attention.slowest_factor(row), f"the slowest input of {shape}"
        yield ceiling_line(what, factor, "x", attention.SLOWEST_FACTOR)
    for (shape, _), row in ours(records, "random topk").items():
        if (share := attention.share_of_bound(row, "must")) > 1:
            yield line(f"{shape}, against its bound from the floor", 1 / share, (1, math.inf))


def companion_lines(records: list[Record]) -> Iterator[str]:
    for (shape, _), row in ours(records, "companions").items():
        yield row_line(shape, row, FLOAT_SUM if "sum of f" in shape else COMPANION)
    for (shape, _), row in ours(records, "records").items():
        yield line(f"{shape}, against u64", row["u64"]["us"] / row["rankd"]["us"], RECORD_SORT)
    for (shape, _), row in ours(records, "example").items():
        yield from (row_line(shape, row, target, peers) for peers, target in EXAMPLE.items())


def fairness_lines(records: list[Record]) -> Iterator[str]:
    """A 99th percentile is held against the median alone. The targets are for one row."""
    rows = rows_of(records, "fairness")
    for record in records:
        table, shape, us = record["table"], record["shape"], record["us"]
        engine, _, figure = record["subject"].partition(" ")
        what = f"{record['subject']}, {table}: {shape}"
        if table.startswith("waits"):
            yield ceiling_line(what, us / 1e3, " ms", LATE_MS)
        elif shape.endswith("rows"):
            continue
        elif (table, figure) == ("fairness", "p99"):
            alone = rows["Nothing" + "".join(shape.partition(", for ")[1:]), "normal"]
            yield ceiling_line(what, us / alone[f"{engine} median"]["us"], "x", TAIL_FACTOR)
        elif (table, figure) == ("fairness on 2 cores", "worst"):
            yield ceiling_line(what, us / 1e3, " ms", WORST_MS)


def lines(records: list[Record]) -> Iterator[str]:
    sorts, columns = split_columns(ours(records, "sort kernel"))
    topks = ours(records, "topk kernel")
    sections = {
        "Sort": [*sort_lines(sorts), *other_sort_lines(records)],
        "Sort of real columns": column_lines(columns),
        "Sort, each shape's worst hard distribution": worst_lines(sorts, HARD_SORT),
        "Top-k with a small k, stable and sorted against any mode": small_k_lines(topks),
        "Top-k with a large k, each mode against its like": large_k_lines(topks),
        "Top-k, each shape's worst hard distribution": worst_lines(topks, HARD_TOPK),
        "The same, against PyTorch alone": worst_lines(topks, HARD_TOPK_AGAINST_TORCH, ["torch"]),
        "Top-k for attention, and on random shapes": attention_lines(records),
        "Sampling": sampling.verdict_lines(records),
        "Companions, as steps of a chain": companion_lines(records),
        "Fairness, where less is better": fairness_lines(records),
    }
    for title, section in sections.items():
        if found := list(section):
            yield from (title, *found, "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="+", type=Path, help="JSON files that run.py wrote")
    records = [record for path in parser.parse_args().runs for record in load(path)["records"]]
    print(*lines(records), sep="\n")


if __name__ == "__main__":
    main()

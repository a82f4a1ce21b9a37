"""The tables and targets of top-k as attention has it, and of top-k on random shapes and inputs."""

import math
from collections.abc import Iterator

from records import Row, is_hard, lead
from tables import TIMES, Rows, duration, label, markdown

# The lead that each shape must have, and its goal; and the same for their geometric mean.
TARGETS = {"indices": (0.95, 1.5), "ragged": (0.95, 1.5), "sorted": (1.3, 2)}
INDICES_MEAN = (1.1, 1.5)
SLOWEST_FACTOR = (1.5, 1.1)  # over the median, so less is better
FLOOR_BOUNDS = {"must": (4, 15), "goal": (2, 5)}  # a factor, and then microseconds


def mode_of(shape: str) -> str:
    return "ragged" if "ragged" in shape else "indices" if "unsorted" in shape else "sorted"


def rows_in(rows: Rows, mode: str) -> Rows:
    """The ordinary data, under names without the mode."""
    return {
        (shape.partition(", unsorted")[0], data): row
        for (shape, data), row in rows.items()
        if mode_of(shape) == mode and not is_hard(data) and lead(row)
    }


def share_of_bound(row: Row, bound: str) -> float:
    factor, slack_us = FLOOR_BOUNDS[bound]
    return row["rankd"]["us"] / (factor * row["floor"]["us"] + slack_us)


def slowest_factor(row: Row) -> float:
    return row["slowest"]["us"] / row["median"]["us"]


def random_table(rows: Rows) -> str:
    """How many shapes keep within each bound, and the one that is furthest from it."""

    def lines() -> Iterator[list[str]]:
        for bound, (factor, slack_us) in FLOOR_BOUNDS.items():
            shares = {key: share_of_bound(row, bound) for key, row in rows.items()}
            worst = max(shares, key=shares.__getitem__)
            yield [
                f"{factor} {TIMES} the floor + {slack_us}",
                f"{sum(share <= 1 for share in shares.values())} of {len(rows)}",
                label(*worst),
                *(duration(rows[worst][subject]) for subject in ("floor", "rankd")),
            ]

    return markdown(["Bound", "Shapes within it", "The worst shape", "Floor", "rankd"], lines())


def fresh_table(rows: Rows) -> str:
    lines = (
        [
            label(shape.partition(", unsorted")[0]),
            *(duration(row[subject]) for subject in ("median", "slowest")),
            f"{math.ceil(100 * slowest_factor(row)) / 100:.2f}{TIMES}",
        ]
        for (shape, _), row in rows.items()
    )
    return markdown(["Shape", "Median", "Slowest", "Ratio"], lines)

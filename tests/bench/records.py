"""The benchmarks' records, and the JSON file that holds those of one run or of several."""

import json
import re
from collections.abc import Container, Iterable
from pathlib import Path
from typing import TypedDict

# The first word of a peer's subject, and its name in print.
PEERS = {
    "cub": "CUB",
    "flashinfer": "FlashInfer",
    "sglang": "SGLang",
    "gvr": "GVR V2",
    "deepselect": "DeepSelect",
    "torch": "PyTorch",
    "numpy": "NumPy",
    "pandas": "pandas",
    "cupy": "CuPy",
    "transformers": "transformers",
}
SMALL_K = 100  # as in cuda/cases.h


class Record(TypedDict):
    table: str
    shape: str
    data: str
    subject: str
    route: str
    us: float


class Machine(TypedDict):
    cpu: str
    gpu: str | None
    partial: bool  # whether the run left out some of the table's shapes or peers


class Results(TypedDict):
    machines: dict[str, Machine]  # by table
    records: list[Record]


Row = dict[str, Record]  # by subject


def rows_of(records: Iterable[Record], table: str) -> dict[tuple[str, str], Row]:
    """A table's rows, by shape and data."""
    rows: dict[tuple[str, str], Row] = {}
    for record in records:
        if record["table"] == table:
            rows.setdefault((record["shape"], record["data"]), {})[record["subject"]] = record
    return rows


def load(path: Path) -> Results:
    results: Results = json.loads(path.read_text())
    return results


def save(results: Results, path: Path) -> None:
    """With a line for each record, so that a diff shows which changed."""
    machines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in results["machines"].items())
    first, second = (",\n".join(lines) for lines in (machines, map(json.dumps, results["records"])))
    path.write_text(f'{{"machines": {{\n{first}\n}}, "records": [\n{second}\n]}}\n')


def merge(kept: Results, run: Results) -> None:
    """A run replaces the tables that it has, or only its own rows of those that it has in part."""
    for table, machine in run["machines"].items():
        rows = rows_of(kept["records"], table) if machine["partial"] else {}
        if rows and kept["machines"][table]["gpu"] != machine["gpu"]:
            raise ValueError(f'"{table}" is from another GPU, so only a whole run can replace it')
        if not rows:
            kept["machines"][table] = machine
        rows |= rows_of(run["records"], table)
        others = [record for record in kept["records"] if record["table"] != table]
        kept["records"] = others + [record for row in rows.values() for record in row.values()]
    kept["records"].sort(key=lambda record: record["table"])


COLUMNS = (
    "measurements",
    "prices",
    "timestamps",
    "dates",
    "popular ids",
    "hashed ids",
    "nearly sorted",
)


def split_columns(rows: dict[tuple[str, str], Row]) -> list[dict[tuple[str, str], Row]]:
    """The sort's rows for generated keys, and those for columns as tables have them."""
    return [
        {k: row for k, row in rows.items() if (k[1] in COLUMNS) == wanted}
        for wanted in (False, True)
    ]


def is_hard(data: str) -> bool:
    return data not in ("normal", "uniform", "flat", "real logits")


def k_of(shape: str) -> int:
    found = re.search(r", k (\d+)", shape)
    return int(found[1]) if found else 0


def fastest_peer(row: Row, libraries: Container[str] = PEERS) -> Record | None:
    peers = [record for subject, record in row.items() if subject.split()[0] in libraries]
    return min(peers, key=lambda record: record["us"], default=None)


def lead(row: Row, libraries: Container[str] = PEERS) -> float | None:
    """The fastest peer's time over rankd's."""
    peer = fastest_peer(row, libraries)
    return peer["us"] / row["rankd"]["us"] if peer and "rankd" in row else None

"""The benchmarks' records, and the JSON file that holds those of one run or of several."""

import json
from collections.abc import Iterable
from pathlib import Path
from typing import TypedDict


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

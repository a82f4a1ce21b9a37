"""Prints rows of records as Markdown tables."""

import re
from collections.abc import Iterable, Sequence

from records import PEERS, Record, Row, fastest_peer, is_hard, lead

Rows = dict[tuple[str, str], Row]
TIMES = "\u00d7"
OUR_TITLES = {"floor": "Floor", "rankd": "rankd"}


def label(shape: str, data: str = "normal") -> str:
    words = re.sub(r"\d{5,}", lambda number: f"{int(number[0]):,}", shape).replace(
        " x ", f" {TIMES} "
    )
    return words if data in ("normal", "uniform") else f"{words}; {data}"


def duration(record: Record | None) -> str:
    if not record:
        return ""
    us = record["us"]
    value, unit = (us / 1e3, " ms") if us >= 1e4 else (us, "")
    return f"{value:,.{int(value < 100)}f}{unit}"


def lead_cell(row: Row) -> str:
    """A loss is bold."""
    ratio = lead(row)
    if not ratio:
        return ""
    figure = f"{ratio:,.{2 if ratio < 10 else 0}f}{TIMES}"
    return figure if ratio >= 1 else f"**{figure}**"


def peer_title(subject: str) -> str:
    library, _, mode = subject.partition(" ")
    return PEERS[library] + (f", {mode}" if mode else "")


def peer_cell(row: Row) -> str:
    peer = fastest_peer(row)
    return f"{duration(peer)}, {PEERS[peer['subject'].split()[0]]}" if peer else ""


def markdown(titles: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    first, *rest = (f"| {' | '.join(cells)} |" for cells in (titles, *lines))
    return "\n".join([first, "|---" * len(titles) + "|", *rest])


def times_table(rows: Rows, titles: dict[str, str] = OUR_TITLES) -> str:
    """The ordinary data, with a column for each of `titles` and for each peer."""
    rows = {key: row for key, row in rows.items() if not is_hard(key[1])}
    subjects = {subject for row in rows.values() for subject in row}
    peers = {s: peer_title(s) for s in sorted(subjects) if s.split()[0] in PEERS}
    columns = {subject: title for subject, title in titles.items() if subject in subjects} | peers
    lines = [
        [label(*key), *(duration(row.get(s)) for s in columns), *[lead_cell(row)] * bool(peers)]
        for key, row in rows.items()
    ]
    return markdown(["Shape", *columns.values(), *["Lead"] * bool(peers)], lines)


def columns_table(rows: Rows) -> str:
    """A line for each column, with rankd's time and its lead at each length."""
    lines: dict[str, dict[str, str]] = {}
    for (shape, data), row in rows.items():
        dtype, _, _, length = shape.partition(",")[0].split()
        cell = f"{duration(row['rankd'])}; {lead_cell(row)}"
        lines.setdefault(f"{data.capitalize()}, {dtype}", {})[f"{int(length) // 10**6} million"] = (
            cell
        )
    lengths = list(next(iter(lines.values()), ()))
    return markdown(
        ["Column", *lengths], ([name, *cells.values()] for name, cells in lines.items())
    )


def hard_rows(rows: Rows) -> dict[str, dict[str, Row]]:
    """By shape, and then by data."""
    shapes: dict[str, dict[str, Row]] = {}
    for (shape, data), row in rows.items():
        if is_hard(data) and "rankd" in row:
            shapes.setdefault(shape, {})[data] = row
    return shapes


def least_lead(kinds: dict[str, Row]) -> str | None:
    leads = {data: ratio for data, row in kinds.items() if (ratio := lead(row))}
    return min(leads, key=leads.__getitem__, default=None)


def hard_table(rows: Rows) -> str:
    """For each shape, the distribution where rankd is slowest, and that where it leads least."""
    lines = []
    for shape, kinds in hard_rows(rows).items():
        usual = rows.get((shape, "normal")) or rows.get((shape, "uniform")) or {}
        _, slowest = max((row["rankd"]["us"], data) for data, row in kinds.items())
        cells = [label(shape), duration(usual.get("rankd"))]
        cells.append(f"{duration(kinds[slowest]['rankd'])}, {slowest}")
        if data := least_lead(kinds):
            row = kinds[data]
            cells.append(
                f"{lead_cell(row)}, {data}: {duration(row['rankd'])} against {peer_cell(row)}"
            )
        lines.append(cells)
    titles = ["Shape", "rankd, ordinary data", "rankd at its slowest", "The least lead"]
    return markdown(titles[: max(map(len, lines), default=len(titles))], lines)


def fairness_table(rows: Rows, figures: dict[str, str], first_title: str) -> str:
    """A column for each of `figures` on each engine that was measured."""
    subjects = {subject for row in rows.values() for subject in row}
    columns = {
        f"{engine} {figure}": f"{name}{title}"
        for engine, name in (("cuda", "GPU"), ("cpu", "CPU"))
        for figure, title in figures.items()
        if f"{engine} {figure}" in subjects
    }
    lines = [[label(*key), *(duration(row.get(s)) for s in columns)] for key, row in rows.items()]
    return markdown([first_title, *columns.values()], lines) if lines else "Not measured yet."

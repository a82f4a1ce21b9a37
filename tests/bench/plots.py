"""Draws rows of records as an SVG: a dot for rankd, the floor and each peer, on a log scale."""

import math
from collections.abc import Iterator
from html import escape

from records import PEERS, Row, lead

WIDTH, LEFT, RIGHT, TOP, LINE = 880, 320, 790, 62, 20
COLOURS = {
    "floor": "#57606a",
    "rankd": "#0b5cd5",
    "cub": "#1a9e77",
    "flashinfer": "#e08a00",
    "sglang": "#8c510a",
    "gvr": "#6f7d00",
    "deepselect": "#00a0c6",
    "torch": "#b75aa8",
}
INK, FAINT, LOSS = "#1f2328", "#d8dee4", "#cf222e"
UNITS = ("µs", "ms", "s")


def text(x: float, y: float, words: str, style: str = "", colour: str = INK) -> str:
    return f'<text x="{x:.0f}" y="{y + 4:.0f}" fill="{colour}" {style}>{escape(words)}</text>'


def stroke(x1: float, y1: float, x2: float, y2: float, colour: str, width: int = 1) -> str:
    path = f"M{x1:.1f} {y1:.1f}L{x2:.1f} {y2:.1f}"
    return f'<path d="{path}" stroke="{colour}" stroke-width="{width}"/>'


def mark(subject: str, x: float, y: float) -> str:
    """Each library has a shape as well as a colour. A hollow one is its unsorted mode."""
    library = subject.split()[0]
    colour = COLOURS[library]
    if library == "floor":
        return stroke(x, y - 6, x, y + 6, colour, 2)
    outlines = {
        "rankd": "m-4.5 0a4.5 4.5 0 1 0 9 0a4.5 4.5 0 1 0 -9 0",
        "cub": "m-3.5 -3.5h7v7h-7",
        "flashinfer": "m0 -4.5l4.5 8h-9",
        "sglang": "m0 4.5l4.5 -8h-9",
        "gvr": "m-4.5 0l8 4.5v-9",
        "deepselect": "m4.5 0l-8 4.5v-9",
        "torch": "m0 -4.5l4.5 4.5l-4.5 4.5l-4.5 -4.5",
    }
    fill = "none" if subject.endswith("unsorted") else colour
    paint = f'fill="{fill}" stroke="{colour}" stroke-width="1.5"'
    return f'<path d="M{x:.1f} {y:.1f}{outlines[library]}z" {paint}/>'


def legend(subjects: set[str]) -> Iterator[str]:
    x, libraries = 16, {subject.split()[0] for subject in subjects}
    for library in (library for library in COLOURS if library in libraries):
        name = PEERS.get(library, library)
        yield mark(library, x, 16) + text(x + 10, 16, name)
        x += 36 + 7 * len(name)
    if any(subject.endswith("unsorted") for subject in subjects):
        yield text(x, 16, "Hollow: a peer's unsorted mode", colour=COLOURS["floor"])


def plot(title: str, groups: dict[str, dict[str, Row]]) -> str:
    """Each group is a heading and its rows by label."""
    records = [r for rows in groups.values() for row in rows.values() for r in row.values()]
    logs = [math.log10(record["us"]) for record in records] or [0]
    low, high = max(math.floor(min(logs)), 0), math.floor(max(logs)) + 1
    height = TOP + LINE * sum(len(rows) + 1 for rows in groups.values())

    def x_of(us: float) -> float:
        return LEFT + (RIGHT - LEFT) * (math.log10(us) - low) / (high - low)

    parts = [*legend({record["subject"] for record in records})]
    parts.append(text(WIDTH - 12, TOP - LINE, "Lead", 'text-anchor="end" font-weight="bold"'))
    for power in range(low, high + 1):
        x, label = x_of(10**power), f"{10 ** (power % 3)} {UNITS[power // 3]}"
        parts.append(text(x, TOP - LINE, label, 'text-anchor="middle"'))
        parts.append(stroke(x, TOP - LINE / 2, x, height - LINE / 2, FAINT))
    y = TOP
    for heading, rows in groups.items():
        parts.append(text(12, y, heading, 'font-weight="bold"'))
        for label, row in rows.items():
            y += LINE
            xs = {subject: x_of(record["us"]) for subject, record in row.items()}
            parts += [
                text(12, y, label),
                stroke(min(xs.values()), y, max(xs.values()), y, FAINT, 2),
            ]
            parts += [mark(subject, xs[subject], y) for subject in reversed(xs)]
            if ratio := lead(row):
                colour = LOSS if ratio < 1 else INK
                parts.append(text(WIDTH - 12, y, f"{ratio:.2f}\u00d7", 'text-anchor="end"', colour))
        y += LINE
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" '
            f'viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="12">',
            f'<title>{escape(title)}</title><rect width="100%" height="100%" fill="white"/>',
            *parts,
            "</svg>\n",
        ]
    )

"""The GPU sampler's records, which are too many to list: their targets and their summaries."""

import re
from collections.abc import Iterable, Iterator

from records import PEERS, Record, Row, is_hard, lead, rows_of
from tables import Rows, duration, hard_table, label, lead_cell, markdown, peer_cell

TABLE = "sample kernel"
BATCHES = (1, 32, 64, 256)
VOCABULARIES = (128256, 151936, 262144)
INPUTS = [
    (dtype, vocabulary, data)
    for dtype in ("f32", "bf16")
    for vocabulary in VOCABULARIES
    for data in ("normal", "flat", "real logits")
]
SHOWN = ("bf16", 151936, "real logits")
HARD_BATCH = "f32 64 x 128256"

# The settings that the page shows, by their names in cuda/sample/cases.c.
MAIN = {
    "greedy": "Greedy",
    "gumbel": "No filter",
    "gumbel, k 50, p 0.9": "k 50, p 0.9",
    "gumbel, p 0.95": "p 0.95",
    "gumbel, p 0.5": "p 0.5",
    "gumbel, 3 drafts": "`verify`, 3 drafts",
}
OTHERS = {
    "gumbel, p 0.9": "p 0.9",
    "greedy, top 5": "Greedy, 5 log-probabilities",
    "gumbel, top 5": "No filter, 5 log-probabilities",
    "gumbel, k 50, p 0.9, top 5": "k 50, p 0.9, 5 log-probabilities",
    "gumbel, k 50, p 0.9, counts": "k 50, p 0.9, dense counts",
    "mixed": "Ten settings mixed by row",
    "cdf": "Default draw, no filter",
    "cdf, k 50, p 0.9": "Default draw, k 50, p 0.9",
    "cdf, k 50, p 0.9, history": "The same, with a history of 2,000 tokens",
    "cdf, k 50, p 0.9, mask": "The same, with a mask",
    "cdf, p 0.9": "Default draw, p 0.9",
    "cdf, min p 0.05": "Default draw, min p 0.05",
    "cdf, k 1024": "Default draw, k 1,024",
}

# What each setting must take at most, and its goal: so many floors, and so many microseconds more.
TARGETS = {
    r"gumbel": ((1.6, 4), (1.15, 3)),
    r"\w+, k (50|64), p [\d.]+": ((1.5, 7), (1.15, 5)),
    r"gumbel, p 0\.95": ((2.5, 8), (1.5, 5)),
    r"gumbel, p 0\.[579]": ((4, 8), (2, 5)),
}
GREEDY_MUST, LOGPROBS_ADD, VERIFY_LEADS = (1.15, 2), ((0.75, 6), (0, 3)), (2.5, 5)


def key_of(setting: str, batch: int, given: tuple[str, int, str] = SHOWN) -> tuple[str, str]:
    dtype, vocabulary, data = given
    return f"{dtype} {batch} x {vocabulary}, {setting}", data


def rows_with_peers(records: list[Record]) -> Rows:
    """The peers have one draw, so their times stand beside both of ours."""
    rows = rows_of(records, TABLE)
    for (shape, data), row in rows.items():
        twin = rows.get((shape.replace(", cdf", ", gumbel"), data), {})
        row |= {subject: r for subject, r in twin.items() if subject.split()[0] in PEERS}
    return rows


def is_shown(record: Record) -> bool:
    """Whether a record is behind the page, and so worth keeping. Those of other tables all are."""
    size, _, setting = record["shape"].partition(", ")
    if record["table"] != TABLE:
        return True
    if record["subject"].split()[0] not in ("rankd", "floor", *PEERS):
        return False
    if size == HARD_BATCH:
        return True
    dtype, _, _, vocabulary = size.split()
    given = (dtype, int(vocabulary), record["data"])
    has_peers = setting in MAIN or re.fullmatch(r"(gumbel|cdf)(, (k|p|min p) [\d.]+)*", setting)
    if has_peers:
        return given in INPUTS and setting in MAIN | OTHERS
    return given == SHOWN and setting in OTHERS


def lead_range(rows: Rows, setting: str, batches: tuple[int, ...]) -> str:
    keys = (key_of(setting, batch, given) for batch in batches for given in INPUTS)
    ranked = sorted((rows[k] for k in keys if lead(rows.get(k, {}))), key=lambda r: lead(r) or 0)
    return f"{lead_cell(ranked[0])} to {lead_cell(ranked[-1])}" if ranked else ""


def main_table(rows: Rows) -> str:
    lines = []
    for setting, title in MAIN.items():
        for batch in BATCHES:
            row = rows.get(key_of(setting, batch), {})
            times = [duration(row.get("floor")), duration(row.get("rankd")), peer_cell(row)]
            leads = [lead_cell(row), lead_range(rows, setting, (batch,))]
            lines.append([title * (batch == BATCHES[0]), str(batch), *times, *leads])
    titles = ["Setting", "Rows", "Floor", "rankd", "Fastest peer", "Lead", "Lead on all inputs"]
    return markdown(titles, lines)


def others_table(rows: Rows) -> str:
    lines = [
        [
            title,
            *(duration(rows.get(key_of(setting, batch), {}).get("rankd")) for batch in BATCHES),
            lead_range(rows, setting, BATCHES),
        ]
        for setting, title in OTHERS.items()
    ]
    return markdown(["Setting", "1 row", *map(str, BATCHES[1:]), "Lead on all inputs"], lines)


def hard_summary(rows: Rows) -> str:
    prefix = f"{HARD_BATCH}, "
    return hard_table(
        {(s.removeprefix(prefix), data): r for (s, data), r in rows.items() if s.startswith(prefix)}
    )


def plotted(rows: Rows, settings: Iterable[str], batches: tuple[int, ...]) -> dict[str, Row]:
    dtype, vocabulary, _ = SHOWN
    return {
        label(f"{dtype} {batch} x {vocabulary}, {setting}"): rows[key]
        for setting in settings
        for batch in batches
        if (key := key_of(setting, batch)) in rows
    }


def bars_us(rows: Rows, shape: str, data: str) -> tuple[float, float] | None:
    """The most that a case may take, and its goal. A goal that needs a missing peer is 0."""
    row, setting = rows[shape, data], shape.partition(", ")[2]

    def bar(target: tuple[float, float]) -> float:
        return target[0] * row["floor"]["us"] + target[1]

    if setting == "greedy":
        return bar(GREEDY_MUST), (lead(row) or 0) * row["rankd"]["us"]
    if peer := row.get("flashinfer alone"):
        return peer["us"] / VERIFY_LEADS[0], peer["us"] / VERIFY_LEADS[1]
    if setting.endswith(", top 5") and (plain := rows.get((shape.removesuffix(", top 5"), data))):
        plain_us = plain["rankd"]["us"]
        return plain_us + bar(LOGPROBS_ADD[0]), plain_us + bar(LOGPROBS_ADD[1])
    found = (pair for pattern, pair in TARGETS.items() if re.fullmatch(pattern, setting))
    return next(((bar(must), bar(goal)) for must, goal in found), None)


def verdict_lines(records: list[Record]) -> Iterator[str]:
    """For each setting with a target, how many cases reach it, and the one that is furthest off."""
    rows = {
        key: row for key, row in rows_of(records, TABLE).items() if {"rankd", "floor"} <= {*row}
    }
    settings: dict[str, list[tuple[float, bool, str]]] = {}
    for (shape, data), row in rows.items():
        size, _, setting = shape.partition(", ")
        has_target = not is_hard(data) and int(size.split()[-1]) in VOCABULARIES
        if has_target and (bars := bars_us(rows, shape, data)):
            us = row["rankd"]["us"]
            case = f"{size}; {data}: {us:,.1f} against {bars[0]:,.1f}"
            settings.setdefault(setting, []).append((us / bars[0], us <= bars[1], case))
    for setting, cases in settings.items():
        passed, goals = sum(case[0] <= 1 for case in cases), sum(case[1] for case in cases)
        mark = "MISS" if passed < len(cases) else "ok" if goals < len(cases) else "GOAL"
        counts = f"of {len(cases)}, {passed} meet the must and {goals} the goal"
        yield f"{mark:4} {setting}: {counts}. The worst is {max(cases)[2]}"

#!/usr/bin/env python3
"""Merges runs into docs/performance/results.json, and from that rewrites the plots and whatever
lies between the marks in the manual and the README."""

import argparse
import re
from pathlib import Path

import attention
import sampling
from plots import plot
from records import (
    PEERS,
    SMALL_K,
    Results,
    Row,
    is_hard,
    k_of,
    load,
    merge,
    rows_of,
    save,
    split_columns,
)
from tables import (
    Rows,
    columns_table,
    duration,
    fairness_table,
    hard_rows,
    hard_table,
    label,
    least_lead,
    markdown,
    times_table,
)

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "docs/performance"
KEPT = FOLDER / "results.json"
PAGES = (ROOT / "docs/performance.md", ROOT / "docs/llm-serving.md", ROOT / "README.md")
BLOCK = re.compile(r"(<!-- generated: (.*?) -->\n).*?(<!-- end -->)", re.S)

OPERATIONS = ("sort", "topk", "sample")
HEADLINE = {
    "Sort": (
        "sort kernel",
        [
            "u32 1 x 2^20",
            "u32 1 x 2^28",
            "u32 1 x 2^28, with values",
            "u64 1 x 2^28",
            "f32 4096 x 4096, with indices",
        ],
    ),
    "Top-k, stable and sorted": (
        "topk kernel",
        [
            "f32 1 x 128256, k 50",
            "f32 1024 x 128256, k 50",
            "f32 16384 x 256, k 8",
            "f32 1 x 2^28, k 100",
            "f32 64 x 131072, k 2048",
        ],
    ),
    "Top-k for attention: indices alone": (
        "attention kernel",
        [
            "f32 4096 x 8192, k 2048, unsorted",
            "f32 1 x 131072, k 2048, unsorted",
            "f32 64 x 131072, k 2048, unsorted",
            "bf16 256 x 131072, k 512, unsorted",
        ],
    ),
}
HEADLINE_COLUMNS = (
    ("f64 1 x 10000000, with values", "prices"),
    ("i64 1 x 10000000, with values", "timestamps"),
    ("u32 1 x 10000000, with values", "hashed ids"),
)
HEADLINE_SAMPLES = (("gumbel, k 50, p 0.9", "gumbel, p 0.95"), (1, 256))
HEADLINE_CALLS = {
    "A token, from logits in GPU memory": ("sample call", "1 IPC row"),
    "The same as a standing request": ("sample call", "1 IPC row, standing"),
    "Sort 2^28 u32, from shared memory to shared memory": ("sort call", "u32 2^28, later calls"),
}
CALL_TITLES = {
    "floor": "Floor",
    "rankd": "GPU",
    "cpu": "CPU",
    "auto": "`auto`",
    "no polling": "GPU, polling off",
    "cpu, no polling": "CPU, polling off",
}
COMPANION_TITLES = {"kernels": "Kernels", "call": "A call", "rankd": "A step"}
RECORD_TITLES = {"first call": "First call", "rankd": "Later calls", "u64": "The u64 sort"}
EXAMPLE_TITLES = {"uploads": "Uploads alone", "rankd": "rankd"}
TAIL_TITLES = {"median": ", median", "p99": ", 99%", "worst": ", worst"}
STEP_WAYS = {
    "GPU engine, standing request": "GPU engine, standing request",
    "GPU engine, fence": "GPU engine, fence",
    "GPU engine, synchronise": "GPU engine, synchronise and call",
    "CPU engine, copy, standing request": "Copy to the CPU engine, standing request",
    "CPU engine, copy, fence": "Copy to the CPU engine, fence",
    "CPU engine, copy, synchronise": "Copy to the CPU engine, synchronise and call",
    "a whole call while the GPU is busy": "Another client's whole call, while the model runs",
}
FILE_TITLES = {"floor": "Copying it", "rankd sort": "`sort`", "rankd topk": "`topk -k 100`"}


def ordinary(rows: Rows) -> dict[str, Row]:
    return {label(*key): row for key, row in rows.items() if not is_hard(key[1])}


def worst(rows: Rows) -> dict[str, Row]:
    found = ((shape, least_lead(kinds)) for shape, kinds in hard_rows(rows).items())
    return {label(shape, data): rows[shape, data] for shape, data in found if data}


def by_library(rows: Rows) -> Rows:
    """For rows in which each peer has one mode."""
    return {key: {s.split()[0]: record for s, record in row.items()} for key, row in rows.items()}


def machines_table(results: Results) -> str:
    tables: dict[str, list[str]] = {}
    for table, machine in sorted(results["machines"].items()):
        gpu = machine["gpu"] and machine["gpu"].replace(", ", ", driver ")
        tables.setdefault(label(machine["cpu"]) + (f"; {gpu}" if gpu else ""), []).append(table)
    return markdown(["Machine", "Tables"], ([name, ", ".join(t)] for name, t in tables.items()))


def steps_table(*runs: Rows) -> str:
    lines = (
        [title, *(duration(rows.get((way, "normal"), {}).get("rankd")) for rows in runs)]
        for way, title in STEP_WAYS.items()
    )
    return markdown(["Way", "Without MPS", "Under MPS"], lines)


def versions_sentence(results: Results) -> str:
    """A GPU peer's route begins with its version."""
    versions: dict[str, set[str]] = {}
    for record in results["records"]:
        library = record["subject"].split()[0]
        if record["table"].endswith("kernel") and library in PEERS:
            versions.setdefault(PEERS[library], set()).add(re.split(r"[ +]", record["route"])[0])
    names = (f"{name} {', '.join(sorted(found))}" for name, found in sorted(versions.items()))
    return f"The figures are from {'; '.join(names)}."


def generate(results: Results) -> dict[Path, str]:
    """What each generated file should hold."""

    def table(name: str) -> Rows:
        return rows_of(results["records"], name)

    def pick(name: str, shapes: list[str]) -> dict[str, Row]:
        rows = ordinary(table(name))
        return {shape: rows[shape] for shape in map(label, shapes) if shape in rows}

    sorts, columns = split_columns(table("sort kernel"))
    topks, attentions = table("topk kernel"), table("attention kernel")
    samples = sampling.rows_with_peers(results["records"])
    small_k = {key: row for key, row in topks.items() if k_of(key[0]) <= SMALL_K}
    large_k = {key: row for key, row in topks.items() if key not in small_k}
    calls = {
        words: row
        for words, (name, shape) in HEADLINE_CALLS.items()
        for row in pick(name, [shape]).values()
    }
    blocks = {
        "machines": machines_table(results),
        "versions": versions_sentence(results),
        "sort": times_table(sorts),
        "columns": columns_table(columns),
        "hard sort": hard_table(sorts),
        "small k": times_table(small_k),
        "large k": times_table(by_library(large_k)),
        "hard topk": hard_table(topks),
        **{
            f"attention, {mode}": times_table(attention.rows_in(attentions, mode))
            for mode in attention.TARGETS
        },
        "hard attention": hard_table(attentions),
        "random topk": attention.random_table(table("random topk")),
        "fresh topk": attention.fresh_table(table("fresh topk")),
        "sample": sampling.main_table(samples),
        "other samples": sampling.others_table(samples),
        "hard sample": sampling.hard_summary(samples),
        "steps": steps_table(*(table(f"added to a step, {way}") for way in ("time-sliced", "MPS"))),
        **{f"{op} call": times_table(table(f"{op} call"), CALL_TITLES) for op in OPERATIONS},
        **{f"cpu {op}": times_table(table(f"cpu {op}")) for op in OPERATIONS},
        "companions": times_table(table("companions"), COMPANION_TITLES),
        "records": times_table(table("records"), RECORD_TITLES),
        "example": times_table(table("example"), EXAMPLE_TITLES),
        "files": times_table(table("files"), FILE_TITLES),
        **{
            name: fairness_table(table(name), TAIL_TITLES, "Beside")
            for name in ("fairness", "fairness on 2 cores")
        },
        "waits": fairness_table(table("waits"), {"late": ""}, "Wait"),
        "headline calls": markdown(
            ["Through the daemon, in µs unless marked", "rankd", "Floor"],
            (
                [w, duration(row.get("rankd")), duration(row.get("floor"))]
                for w, row in calls.items()
            ),
        ),
    }
    hard = "The hard distribution with the least lead"
    headline = {heading: pick(*chosen) for heading, chosen in HEADLINE.items()}
    headline["Sort"] |= {label(*key): columns[key] for key in HEADLINE_COLUMNS if key in columns}
    plots = {
        "headline": headline
        | {"Sampling real logits": sampling.plotted(samples, *HEADLINE_SAMPLES)},
        "sort": {"Ordinary data": ordinary(sorts), hard: worst(sorts)},
        "topk": {"Small k": ordinary(small_k), "Large k": ordinary(large_k), hard: worst(topks)},
        "sample": {"Real logits": sampling.plotted(samples, sampling.MAIN, (1, 64, 256))},
    }
    title = "Times of rankd's GPU kernels, their peers and the floor"
    files = {FOLDER / f"{name}.svg": plot(title, groups) for name, groups in plots.items()}
    for page in PAGES:
        files[page] = BLOCK.sub(lambda m: f"{m[1]}\n{blocks[m[2]]}\n\n{m[3]}", page.read_text())
    return files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", nargs="*", type=Path, help="JSON files that run.py wrote")
    results = load(KEPT)
    for path in parser.parse_args().runs:
        try:
            merge(results, load(path))
        except (OSError, ValueError) as error:
            parser.error(f"{path}: {error}")
    results["records"] = list(filter(sampling.is_shown, results["records"]))
    files = generate(results)
    save(results, KEPT)
    for path, content in files.items():
        path.write_text(content)


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Runs the benchmarks with their floors and peers, prints tables and writes the records as JSON.

Every program checks its results before it times them, and prints one JSON record for each time.
"""

import argparse
import importlib.util
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import verdict
from records import Machine, Record, Results, rows_of, save

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Program:
    group: str
    name: str  # of a program in the build's bin folder, or of a script beside this one
    needs_gpu: bool = False
    needs_module: str | None = None
    under_mps: bool = False
    is_peer: bool = False
    cores: int | None = None  # the most that it may run on


KERNELS = Program("cuda", "bench_cuda_kernels", needs_gpu=True)
PROGRAMS = [
    KERNELS,
    Program("cuda", "cuda/torch_peer.py", needs_gpu=True, needs_module="torch", is_peer=True),
    Program("cpu", "bench_cpu_kernels"),
    Program("cpu", "cpu/peers.py", needs_module="numpy", is_peer=True),
    Program("cpu", "bench_cpu_sampler"),
    Program("cpu", "cpu/sampler_peers.py", needs_module="transformers", is_peer=True),
    Program("service", "bench_service"),
    Program("fairness", "bench_fairness"),
    Program("fairness", "bench_fairness", cores=2),
    Program("companions", "bench_companions", needs_gpu=True),
    Program("companions", "example.py", needs_gpu=True, needs_module="numpy"),
    Program("files", "files.py", needs_module="numpy"),
    Program("step", "bench_step", needs_gpu=True),
    Program("step", "bench_step", needs_gpu=True, under_mps=True),
]
MPS_CONTROL = "nvidia-cuda-mps-control"


@contextmanager
def private_mps() -> Iterator[dict[str, str]]:
    """Yields the environment of an MPS server that no other program can see."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | {
            "CUDA_MPS_PIPE_DIRECTORY": folder,
            "CUDA_MPS_LOG_DIRECTORY": folder,
        }
        subprocess.run([MPS_CONTROL, "-d"], env=environment, check=True)
        try:
            yield environment
        finally:
            subprocess.run([MPS_CONTROL], env=environment, input="quit\n", text=True)


def gpu_name() -> str | None:
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader"]
    result = subprocess.run(query, capture_output=True, text=True)
    return result.stdout.strip() if result.returncode == 0 else None


def cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return f"{len(names)} x {names[0]}" if names else "unknown"


def command_of(program: Program, bin_folder: Path, options: argparse.Namespace) -> list[str]:
    if program.name.endswith(".py"):
        command = [sys.executable, str(HERE / program.name)]
    else:
        command = [str(bin_folder / program.name)]
    if program.group == "cuda":
        command += [f"--table={table}" for table in options.table]
        command += [f"--match={pattern}" for pattern in options.match]
    if program.cores:
        cores = sorted(os.sched_getaffinity(0))[: program.cores]
        command = ["taskset", "--cpu-list", ",".join(map(str, cores)), *command]
    if program.group == "fairness":
        return [*command, *[f"--python={sys.executable}"] * bool(importlib.util.find_spec("numpy"))]
    if options.quick:
        command.append("--quick")
    if options.logits:
        command += ["--logits", options.logits, "--vocabulary", options.vocabulary]
    return command


def run(
    program: Program, bin_folder: Path, options: argparse.Namespace, extra: Sequence[str] = ()
) -> tuple[list[Record], bool]:
    """Its records, and whether it got to the end."""
    command, start = [*command_of(program, bin_folder, options), *extra], time.monotonic()
    with private_mps() if program.under_mps else nullcontext(dict(os.environ)) as environment:
        environment["RANKD_BIN"] = str(bin_folder.resolve())
        environment["RANKD_LIBRARY"] = str(bin_folder.resolve().parent / "lib/librankd.so.0")
        paths = [str(HERE.parents[1] / "client/python"), environment.get("PYTHONPATH")]
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, paths))
        result = subprocess.run(command, stdout=subprocess.PIPE, text=True, env=environment)
    outcome = f"failed with status {result.returncode} after" if result.returncode else "took"
    print(f"{program.name} {outcome} {time.monotonic() - start:.1f} s", file=sys.stderr, flush=True)
    return [json.loads(line) for line in result.stdout.splitlines()], not result.returncode


def peer_options(folder: Path) -> list[str]:
    libraries = sorted(folder.glob("*.so"))
    if not libraries:
        print("skipped the compiled peers: run tests/bench/cuda/peers/build.sh", file=sys.stderr)
    return [f"--peer={library.resolve()}" for library in libraries]


def format_table(name: str, records: list[Record]) -> str:
    subjects = list(dict.fromkeys(record["subject"] for record in records))
    rows = rows_of(records, name)
    lines = [[f"{name} (us)", "data", *subjects, "route"]]
    for (shape, data), row in rows.items():
        times = [f"{row[subject]['us']:,.1f}" if subject in row else "" for subject in subjects]
        lines.append([shape, data, *times, row["rankd"]["route"] if "rankd" in row else ""])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    aligns = ["<", "<", *(">" for _ in subjects), "<"]
    return "\n".join(
        "  ".join(f"{c:{a}{w}}" for c, a, w in zip(line, aligns, widths, strict=True)).rstrip()
        for line in lines
    )


def add_case_choices(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--table",
        action="append",
        default=[],
        choices=("sort", "topk", "sample", "attention", "random", "fresh"),
        help="only this table of the cuda group; may be repeated",
    )
    parser.add_argument(
        "--match",
        action="append",
        default=[],
        metavar="PATTERN",
        help='only cases of the cuda group with this in "SHAPE; DATA", where * is any text; '
        "may be repeated",
    )
    parser.add_argument("--logits", help="raw f32 rows, as save_logits.py writes them")
    parser.add_argument("--vocabulary", default="49152", help="the length of those rows")
    parser.add_argument("--quick", action="store_true", help="leave out the large shapes")


def add_choices(parser: argparse.ArgumentParser) -> None:
    groups = list(dict.fromkeys(program.group for program in PROGRAMS))
    parser.add_argument("--only", action="append", choices=groups, help="may be repeated")
    add_case_choices(parser)


def choose_programs(
    parser: argparse.ArgumentParser, options: argparse.Namespace, bin_folder: Path
) -> list[Program]:
    """Those that were asked for and can run. It says why the others cannot."""
    if not any(bin_folder.glob("bench_*")):
        parser.error(f"{bin_folder} has no benchmarks; build them with tests/run.sh")
    groups = options.only or (["cuda"] if options.table or options.match else None)
    chosen, has_gpu = [], gpu_name() and (bin_folder / KERNELS.name).exists()
    for program in PROGRAMS:
        if groups and program.group not in groups:
            continue
        if program.cores and program.cores >= len(os.sched_getaffinity(0)):
            continue  # the run without a limit is the same
        if program.needs_gpu and not has_gpu:
            print(f"skipped {program.name}: it needs a GPU and a CUDA build", file=sys.stderr)
        elif not program.name.endswith(".py") and not (bin_folder / program.name).exists():
            print(f"skipped {program.name}: build the target of that name", file=sys.stderr)
        elif program.needs_module and not importlib.util.find_spec(program.needs_module):
            print(f"skipped {program.name}: it needs {program.needs_module}", file=sys.stderr)
        elif program.under_mps and not shutil.which(MPS_CONTROL):
            print(f"skipped {program.name} under MPS: it needs {MPS_CONTROL}", file=sys.stderr)
        else:
            chosen.append(program)
    return chosen


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bin", type=Path, default=HERE.parents[1] / "build/bin")
    parser.add_argument("--json", type=Path, help="default: bench.json beside the bin folder")
    parser.add_argument(
        "--peers",
        default="all",
        choices=("all", "compiled", "none"),
        help="compiled leaves out those in Python, which are slow to start",
    )
    add_choices(parser)
    options = parser.parse_args()
    path = options.json or options.bin.parent / "bench.json"
    results = Results(machines={}, records=[])
    is_partial, failed = bool(options.match or options.quick or options.peers != "all"), False
    for program in choose_programs(parser, options, options.bin):
        if program.is_peer and options.peers != "all":
            continue
        has_peers = program == KERNELS and options.peers != "none"
        extra = peer_options(options.bin.parent / "peers") if has_peers else []
        records, finished = run(program, options.bin, options, extra)
        failed |= not finished
        gpu = gpu_name() if program.group not in ("cpu", "files") else None
        machine = Machine(cpu=cpu_name(), gpu=gpu, partial=is_partial or not finished)
        for table in {record["table"] for record in records}:
            if table not in results["machines"] or not finished:
                results["machines"][table] = machine
        results["records"] += records
        save(results, path)

    for table in dict.fromkeys(record["table"] for record in results["records"]):
        print(
            format_table(table, [r for r in results["records"] if r["table"] == table]), end="\n\n"
        )
    if results["records"]:
        print(*verdict.lines(results["records"]), sep="\n")
        print(f"wrote {path}", file=sys.stderr)
    sys.exit(failed)


if __name__ == "__main__":
    main()

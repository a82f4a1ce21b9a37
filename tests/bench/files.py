"""Times rankctl on files of 10 to 160 times its --memory, as microseconds for 2^20 keys.

The floor is a copy of the file, which unlike rankctl does not sync its output.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

MEMORY_MIB, REPEATS = 16, 3


def record(times: int, subject: str, work: Callable[[], object]) -> None:
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    us = statistics.median(seconds) * 1e6 / (times * MEMORY_MIB / 8)
    shape = f"u64, {times} x {MEMORY_MIB} MiB, for 2^20 keys"
    line = {"table": "files", "shape": shape, "data": "normal", "subject": subject}
    print(json.dumps(line | {"route": "", "us": us}), flush=True)


def time_size(rankctl: list[str], folder: Path, times: int) -> None:
    source, result = folder / "keys.bin", folder / "result.bin"
    keys = np.random.default_rng(1).integers(0, 2**64, times * MEMORY_MIB << 17, np.uint64)
    keys.tofile(source)
    keys.sort()
    common = [str(source), "-o", str(result), "--dtype", "u64", "--memory", f"{MEMORY_MIB}M"]
    for name, flags, expected in (("sort", [], keys), ("topk", ["-k", "100"], keys[:-101:-1])):
        command = [*rankctl, name, *common, *flags]
        subprocess.run(command, check=True)
        if not np.array_equal(np.memmap(result, np.uint64, "r"), expected):
            raise SystemExit(f"rankctl {name} gave a wrong result")
        record(times, f"rankd {name}", lambda: subprocess.run(command, check=True))  # noqa: B023
    record(times, "floor", lambda: shutil.copyfile(source, result))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    quick = parser.parse_known_args()[0].quick
    programs = Path(os.environ["RANKD_BIN"])
    with tempfile.TemporaryDirectory() as folder:
        address = f"unix:{folder}/rankd.sock"
        command = [str(programs / "rankd"), "--listen", address]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as daemon:
            try:
                if "rankd: ready\n" not in (daemon.stderr or ()):
                    raise SystemExit("rankd did not start")
                for times in (10,) if quick else (10, 40, 160):
                    time_size(
                        [str(programs / "rankctl"), "--address", address], Path(folder), times
                    )
            finally:
                daemon.terminate()


if __name__ == "__main__":
    main()

#!/usr/bin/env python3
"""Fails if a GPU kernel spills registers, unless allowed_spills.txt lets it.

spills.py OBJECT...   judges the reports of ptxas, which the build keeps beside the objects
"""

import fnmatch
import re
import subprocess
import sys
from pathlib import Path

ARCHITECTURE = "sm_90"  # the one that the kernels are tuned for
ALLOWED = Path(__file__).with_name("allowed_spills.txt")
SKIPPED = 77


def parse(report: str) -> dict[str, int]:
    """The bytes of spill stores in each function that was compiled for the architecture."""
    stores: dict[str, int] = {}
    architecture = None
    pattern = r"' for '(sm_\d+)|Function properties for (.*)\n.* (\d+) bytes spill stores"
    for target, name, spilled in re.findall(pattern, report):
        architecture = target or architecture
        if name and architecture == ARCHITECTURE:
            stores[name] = max(int(spilled), stores.get(name, 0))
    return stores


def allowance(name: str, allowed: str) -> int:
    rules = (line.split(maxsplit=1) for line in allowed.splitlines() if line[:1].isdigit())
    return max((int(most) for most, part in rules if fnmatch.fnmatch(name, f"*{part}*")), default=0)


def check(objects: list[str]) -> int:
    reports = "".join(Path(f"{path}.ptxas").read_text() for path in objects if ".cu." in path)
    if f"for '{ARCHITECTURE}" not in reports:
        print(f"skipped: the kernels were not compiled for {ARCHITECTURE}")
        return SKIPPED
    stores = parse(subprocess.check_output("c++filt", input=reports, text=True))
    allowed, failures = ALLOWED.read_text(), 0
    for name, spilled in stores.items():
        most = allowance(name, allowed)
        failures += spilled > most
        if spilled:
            verdict = "TOO MUCH" if spilled > most else "allowed"
            print(f"{verdict}: {spilled} bytes, of at most {most}: {name}")
    print(f"{failures} of {len(stores)} functions spill more than {ALLOWED.name} allows")
    return int(failures > 0 or not stores)


if __name__ == "__main__":
    sys.exit(check(sys.argv[1:]) if sys.argv[1:] else __doc__)

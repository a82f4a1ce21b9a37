#!/usr/bin/env python3
"""Shows which GPU kernels' machine code differs between two commits, and fails if any does.

It needs nvcc, cuobjdump and nvdisasm, and no GPU. Each commit's build is kept in build-sass.
"""

import argparse
import difflib
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLS = ("nvcc", "cuobjdump", "nvdisasm", "c++filt")

Kernels = dict[str, list[str]]


def output_of(*command: str | Path, given: str | None = None) -> str:
    done = subprocess.run(command, cwd=ROOT, input=given, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def build(revision: str | None, architecture: str) -> Path:
    """The kernels' library, of a commit or else of the working tree."""
    folder, source = ROOT / "build-sass/working-tree", ROOT
    if revision:
        commit = output_of("git", "rev-parse", "--verify", f"{revision}^{{commit}}").strip()
        folder = ROOT / "build-sass" / commit
        source = folder / "source"
        source.mkdir(parents=True, exist_ok=True)
        output_of("git", "archive", "-o", folder / "source.tar", commit)
        output_of("tar", "-xf", folder / "source.tar", "-C", source)
    print(f"building {revision or 'the working tree'}", file=sys.stderr)
    folder /= architecture
    options = ["-DRANKD_CUDA=ON", f"-DCMAKE_CUDA_ARCHITECTURES={architecture}-real"]
    output_of("cmake", "-G", "Ninja", "-S", source, "-B", folder, *options)
    output_of("cmake", "--build", folder, "--target", "rk_cuda_kernels")
    return folder / "lib/librk_cuda_kernels.a"


def parse(listing: str) -> Kernels:
    """Each kernel's instructions, without their addresses and encodings."""
    kernels = {}
    for name, body in re.findall(r"Function : (.*)\n((?s:.*?))(?=Function : |\Z)", listing):
        kernels[name] = re.findall(r"^\s*/\*[0-9a-f]{4,}\*/\s+(.*?)\s*;", body, flags=re.M)
    return kernels


def differences(old: Kernels, new: Kernels) -> Iterator[tuple[str, str]]:
    """What happened to each kernel that is not as it was, and its name."""
    gone = {name: code for name, code in old.items() if name not in new}
    for name, code in sorted(new.items()):
        if name in old:
            if code != old[name]:
                yield f"changed, {len(old[name])} to {len(code)} instructions", name
        elif twin := next((other for other in gone if gone[other] == code), None):
            del gone[twin]
            yield "renamed", name
        else:
            yield "added", name
    for name in sorted(gone):
        yield "removed", name


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("old", help="a commit")
    parser.add_argument("new", nargs="?", help="default: the working tree")
    parser.add_argument("--architecture", default="90")
    parser.add_argument("--show", metavar="TEXT", help="print the diff of kernels with this name")
    options = parser.parse_args()
    if missing := [tool for tool in TOOLS if not shutil.which(tool)]:
        parser.error(f"PATH lacks {', '.join(missing)}; see docs/testing.md")

    libraries = [build(revision, options.architecture) for revision in (options.old, options.new)]
    listings = [output_of("cuobjdump", "-sass", library) for library in libraries]
    old, new = (parse(output_of("c++filt", given=listing)) for listing in listings)
    found = list(differences(old, new))
    for change, name in found:
        print(f"{change}: {name}")
        if options.show and options.show in name:
            lines = difflib.unified_diff(old.get(name, []), new.get(name, []), lineterm="")
            print(*list(lines)[2:], sep="\n")
    print(f"{len(old)} kernels before and {len(new)} after; {len(found)} are listed above")
    sys.exit(any(change != "renamed" for change, _ in found))


if __name__ == "__main__":
    main()

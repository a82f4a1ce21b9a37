"""Installs the Python package in each way that pip can, and runs jobs outside the checkout.

Each way compiles rankd without CUDA, and downloads what pip needs. So they run only if
RANKD_TEST_INSTALL names them, as in "wheel sdist git".
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
CMAKE_OPTIONS = "-DRANKD_CUDA=OFF -DCMAKE_BUILD_TYPE=None"  # optimising would double the time
JOB = """
import os, re, subprocess, sys, rankd
from importlib import metadata

assert rankd.local().sort([2, 1]).tolist() == [1, 2]
with rankd.start() as r:
    assert r.topk([4, 9, 4, 4, 1], 3)[1].tolist() == [1, 0, 2]
    assert r.info().version == metadata.version("rankd")
    ours = {line.split()[-1] for line in open("/proc/self/maps") if "librankd" in line}
    for path in (rankd.__file__, os.readlink(f"/proc/{r.daemon.pid}/exe"), *ours):
        assert path.startswith(sys.prefix), path

    search = re.search("LD_LIBRARY_PATH=([^\\0:]*)", open(f"/proc/{r.daemon.pid}/environ").read())
    assert "libnvrtc.so.13" in os.listdir(search[1])

    sort = ["venv/bin/rankctl", "sort", "-", "--address", r.daemon.address]
    assert subprocess.check_output(sort, input=b"3\\n1\\n2\\n").split() == [b"1", b"2", b"3"]
    table = subprocess.check_output([*sort, "--by", "n"], input=b"n,s\\n2,b\\n1,a\\n")
    assert table.split() == [b"n,s", b"1,a", b"2,b"]
"""
MANYLINUX = re.compile(r"(ld-linux.*|libc|libm|libgcc_s|libz|linux-vdso)\.so")


@pytest.fixture
def outside(tmp_path):
    """Runs a command outside the checkout, and with none of the tests' variables."""
    kept = {k: v for k, v in os.environ.items() if not k.startswith(("RANKD_", "PYTHON", "LD_"))}

    def run(*command, **variables):
        env = {**kept, "CMAKE_ARGS": CMAKE_OPTIONS, **variables}
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def make_wheel(outside, folder):
    """The script builds it from the sdist, so this covers that too."""
    outside(ROOT / "deploy/wheel.sh", RANKD_BUILD_DIR=str(folder / "build"))
    (wheel,) = folder.glob("build-wheel/dist/rankd-*manylinux_2_34_*.whl")
    return wheel


def make_sdist(outside, folder):
    outside("venv/bin/pip", "install", "build")
    outside("venv/bin/python", "-m", "build", "--sdist", "--outdir", folder, ROOT)
    (sdist,) = folder.glob("rankd-*.tar.gz")
    return sdist


def name_last_commit(outside, folder):
    return f"git+{ROOT.as_uri()}"


WAYS = {"wheel": make_wheel, "sdist": make_sdist, "git": name_last_commit}


@pytest.mark.parametrize("way", WAYS)
def test_it_installs_and_runs_jobs(outside, tmp_path, way):
    if way not in os.environ.get("RANKD_TEST_INSTALL", "").split():
        pytest.skip(f"RANKD_TEST_INSTALL does not name {way}")
    # With the system's packages, pip hides those that nanopb's generator needs from the build.
    outside(sys.executable, "-m", "venv", "--system-site-packages", "venv")
    outside("venv/bin/pip", "install", "--no-compile", WAYS[way](outside, tmp_path))
    outside("venv/bin/python", "-c", JOB)
    assert outside("venv/bin/rankd", "--version").startswith("rankd ")

    (site,) = tmp_path.glob("venv/lib/python*/site-packages")
    (notices,) = site.glob("rankd-*.dist-info/licenses/third-party/THIRD_PARTY_NOTICES")
    assert "==== libnanopb-dev ====" in notices.read_text()

    shutil.copy(ROOT / "client/examples/topk.c", tmp_path)
    outside("cc", "topk.c", f"-I{site}/rankd/include", site / "rankd/librankd.so.0")

    if way == "wheel":
        for program in (*site.glob("_rankd_programs/rank*"), *site.glob("rankd/*.so*")):
            for line in outside("ldd", program).splitlines():
                assert f"=> {site}/" in line or MANYLINUX.search(line), line
        for library in site.glob("rankd.libs/*"):
            name = library.name.partition("-")[0].replace("_", "-").replace("crypto", "ssl")
            assert f"==== {name}" in notices.read_text()

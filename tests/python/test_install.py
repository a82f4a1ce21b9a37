"""The package as pip installs it. This compiles librankd and downloads what pip needs."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(
    not os.environ.get("RANKD_TEST_INSTALL"), reason="RANKD_TEST_INSTALL is not set"
)
ROOT = Path(__file__).resolve().parents[2]
JOB = """
import rankd, sys
with rankd.connect() as r:
    print(r.topk([4, 9, 4, 4, 1], 3)[1], r.stats().connections > 0)
libraries = {line.split()[-1] for line in open("/proc/self/maps") if "librankd" in line}
print([path.startswith(sys.prefix) for path in (rankd.__file__, *libraries)])
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_it_installs_and_runs_outside_the_checkout(daemon, tmp_path, source):
    def run(*command):
        hidden = ("PYTHONPATH", "RANKD_LIBRARY", "LD_PRELOAD")
        env = {k: v for k, v in os.environ.items() if k not in hidden}
        env["RANKD_ADDRESS"] = daemon.address
        done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    run(sys.executable, "-m", "venv", "venv")
    if source == "wheel":
        run("venv/bin/pip", "wheel", "--no-deps", ROOT / "client/python")
        (requirement,) = tmp_path.glob("rankd-*.whl")
    else:  # what is committed
        requirement = f"git+{ROOT.as_uri()}#subdirectory=client/python"
    run("venv/bin/pip", "install", requirement)
    assert run("venv/bin/python", "-c", JOB) == "[1 0 2] True\n[True, True]\n"

"""What the tests of the package share: daemons, clients and other processes."""

import contextlib
import os
import subprocess
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
from daemons import BIN, Daemon, program_environment
from model import KINDS
from rig import Rig

import rankd

SEED = int(os.environ.get("RANKD_TEST_SEED", "1"), 0)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.write_line(f"RANKD_TEST_SEED={SEED}")


@pytest.fixture(scope="session")
def daemon():
    with contextlib.closing(Daemon()) as shared:
        yield shared


@pytest.fixture
def start_cpu_daemon():
    """For a test that needs options, or harms its daemon."""
    with contextlib.ExitStack() as stack:
        yield lambda *options: stack.enter_context(
            contextlib.closing(Daemon("--engine", "cpu", *options))
        )


@pytest.fixture
def r(daemon):
    with rankd.connect(daemon.address) as client:
        yield client


@pytest.fixture(params=["cpu", "cuda"])
def engine(request, gpu_note):
    if request.param == "cuda" and gpu_note:
        pytest.skip(gpu_note)
    return request.param


@pytest.fixture(scope="session")
def gpu_note(daemon):
    """Why the daemon has no GPU, or None."""
    with rankd.connect(daemon.address) as client:
        info = client.info()
    has_gpu = any(device.engine == "cuda" for device in info.devices)
    return None if has_gpu else f"the daemon has no GPU: {info.note}"


@pytest.fixture(params=KINDS, ids=lambda kind: kind.name)
def kind(request):
    return request.param


@pytest.fixture
def rig(request, engine, daemon, r):
    """Each test draws cases of its own, and the same on either engine at the same scale."""
    name = request.node.name.replace(engine, "")
    return Rig(daemon, r, engine, np.random.default_rng([SEED, zlib.crc32(name.encode())]))


@pytest.fixture
def start_rankctl():
    with contextlib.ExitStack() as stack:

        def start(*arguments, **popen):
            streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE) | popen
            command, env = [BIN / "rankctl", *arguments], program_environment()
            process = stack.enter_context(subprocess.Popen(command, text=True, env=env, **streams))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def rankctl(start_rankctl):
    """Returns stdout, or stderr if it is to fail."""

    def run(*arguments, stdin="", status=0):
        process = start_rankctl(*arguments)
        out, errors = process.communicate(stdin, timeout=60)
        assert process.returncode == status and "Sanitizer" not in errors, errors
        return errors if status else out

    return run


@pytest.fixture
def random():
    return np.random.default_rng(SEED)


@pytest.fixture
def refused():
    @contextlib.contextmanager
    def expect(cause, status=rankd.Status.INVALID_ARGUMENT):
        with pytest.raises(rankd.Error, match=cause) as caught:
            yield caught
        assert caught.value.status == status

    return expect


@pytest.fixture
def regions():
    """Lists the inodes of the shared memory that this process has mapped."""

    def mapped():
        lines = Path("/proc/self/maps").read_text().splitlines()
        return {line.split()[4] for line in lines if "memfd:rankd" in line}

    return mapped


@pytest.fixture
def python(daemon):
    """Runs a fresh interpreter that finds the package and the daemon, and returns its output."""

    def run(*arguments, timeout=60, **variables):
        env = {**os.environ, "PYTHONPATH": str(Path(rankd.__file__).parents[1])}
        env.update(RANKD_ADDRESS=daemon.address, **variables)
        command = [sys.executable, *arguments]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=timeout)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run

"""What the tests of the package share: daemons, clients and other processes."""

import contextlib
import gc
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from daemons import BIN, Daemon, program_environment
from repeating import Repeating

import rankd

pytest_plugins = ["daemon_fixtures"]

# A shell starts its background jobs with SIGINT ignored, which would hang the tests of Ctrl-C.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_generate_tests(metafunc):
    """A module that sets EVERY_WAY has its ranking and sampling done in this process too."""
    if getattr(metafunc.module, "EVERY_WAY", False) and "r" in metafunc.fixturenames:
        metafunc.parametrize("way_to_repeat", ["daemon", "local"], indirect=True)


@pytest.fixture
def way_to_repeat(request):
    return getattr(request, "param", None)


@pytest.fixture
def r(r, way_to_repeat):
    return Repeating(rankd.local() if way_to_repeat == "local" else r, r) if way_to_repeat else r


@pytest.fixture(params=["ndarray", "cuda"])
def put(request):
    """Makes an array of a given kind from an ndarray."""
    if request.param == "ndarray":
        return np.asarray
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("no GPU")
    return lambda x: torch.from_numpy(np.asarray(x)).cuda()


@pytest.fixture
def start_cpu_daemon():
    """For a test that needs options, or harms its daemon."""
    with contextlib.ExitStack() as stack:
        yield lambda *options: stack.enter_context(
            contextlib.closing(Daemon("--engine", "cpu", *options))
        )


@pytest.fixture
def start_staging(gpu_note, monkeypatch):
    """A daemon with a real or simulated GPU, and a client to which 64 KiB is a large array."""
    program = BIN / ("rankd_simulated" if gpu_note else "rankd")
    if not program.exists():
        pytest.skip(gpu_note)
    monkeypatch.setattr(rankd._host_call, "LARGE_BYTES", 64 << 10)
    monkeypatch.setattr(rankd._copying, "PIECE_BYTES", 128 << 10)
    with contextlib.ExitStack() as stack:

        def start(*options):
            daemon = stack.enter_context(contextlib.closing(Daemon(*options, program=program)))
            return daemon, stack.enter_context(rankd.connect(daemon.address))

        yield start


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
def refused():
    @contextlib.contextmanager
    def expect(cause, status=rankd.Status.INVALID_ARGUMENT):
        with pytest.raises(rankd.Error, match=cause) as caught:
            yield caught
        assert caught.value.status == status

    return expect


@pytest.fixture
def interruptible():
    """Makes SIGALRM act as Ctrl-C, and keeps other tests and libraries from swallowing either.

    Python drops an interrupt that falls in a finalizer, or in a callback of the garbage collector
    such as JAX's.
    """
    gc.collect()
    callbacks, gc.callbacks[:] = gc.callbacks[:], []
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)
    gc.callbacks[:0] = callbacks


@pytest.fixture
def ctrl_c_after(interruptible):
    @contextlib.contextmanager
    def expect(seconds):
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, seconds)
            yield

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
        env.update({"RANKD_ADDRESS": daemon.address, **variables})
        command = [sys.executable, *arguments]
        done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=timeout)
        assert done.returncode == 0, done.stderr
        return done.stdout

    return run

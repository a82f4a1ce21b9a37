"""A client's life: errors, threads, interrupts, closing and forking."""

import os
import pickle
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import rankd
from rankd import Status, _library

X = np.array([3, 1, 2])


def test_the_tables_are_the_librarys():
    def names(kind, codes):
        return [_library.native.names_of(code)[kind] or "" for code in codes]

    for table, function in (Status, "status"), (rankd.RowStatus, "row_status"):
        ours = [status.name for status in table if status >= 0]
        *theirs, past_the_end, unknown = names(function, [*range(len(ours) + 1), 999])
        assert (theirs, past_the_end) == (ours, unknown)
    assert names("engine", range(4)) == [*_library.ENGINES, ""]


def test_info_and_the_report_describe_the_daemon(start_cpu_daemon, refused):
    with rankd.connect(start_cpu_daemon("--max-frame", "1M").address, poll_us=0) as r:
        assert r.last_report is None
        r.sort(X, engine="cpu", timeout=30)
        report, info = r.last_report, r.info()
        assert (report.engine, report.device) == ("cpu", 0) and report.route
        assert [(d.engine, d.uuid, d.jobs, d.mps) for d in info.devices] == [("cpu", "", 1, False)]
        assert info.version and info.limits["max-frame"] == 1 << 20
        with refused("cuda", Status.UNSUPPORTED):
            r.sort(X, engine="cuda")


def test_an_error_has_a_status_and_a_cause(tmp_path, refused):
    with refused("cannot connect to unix:", Status.UNAVAILABLE) as caught:
        rankd.connect(f"unix:{tmp_path}/x")
    error = pickle.loads(pickle.dumps(caught.value))
    assert error.retryable and str(error) == f"{error.cause} (UNAVAILABLE)"
    with refused("give a string"):
        rankd.connect(tmp_path)


def test_the_environment_names_the_daemon_and_torch_is_not_imported(python):
    program = "import rankd, sys; print(rankd.connect().sort([2, 1]), 'torch' in sys.modules)"
    assert python("-c", program) == "[1 2] False\n"


def test_a_missing_library_is_named(python, tmp_path):
    program = "try: import rankd\nexcept ImportError as error: print(error)"
    assert f"{tmp_path}; install" in python("-c", program, RANKD_LIBRARY=f"{tmp_path}/absent.so")


def test_threads_share_a_client(r):
    def work(seed):
        random = np.random.default_rng(seed)
        for length in random.integers(1, 30_000, 25):
            x = random.permutation(length)
            equal(r.sort(x), np.arange(length))

    r.sort(X)
    with ThreadPoolExecutor(1) as fresh:
        assert fresh.submit(lambda: r.last_report).result() is None
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(8)))


@pytest.mark.parametrize("length", [3, 100_000])
def test_ctrl_c_abandons_the_call_and_spares_the_client(start_cpu_daemon, interruptible, length):
    daemon = start_cpu_daemon()
    x, out = np.arange(length)[::-1], np.full(length, -1)
    with rankd.connect(daemon.address) as r:
        r.sort(x)
        with daemon.frozen(), pytest.raises(KeyboardInterrupt):
            # A timer's thread runs only if the waiting call has released the GIL.
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            r.sort(x, out=out)
        for _ in range(3):
            equal(r.sort(x + 5), np.arange(length) + 5)
    assert (out == -1).all()


def test_a_timeout_holds_even_if_the_daemon_is_stuck(start_cpu_daemon, refused):
    daemon = start_cpu_daemon()
    with rankd.connect(daemon.address) as r:
        with daemon.frozen(), refused("timeout of 0.01 s", Status.DEADLINE_EXCEEDED):
            r.sort(X, timeout=0.01)
        equal(r.sort(X), [1, 2, 3])


def test_closing_ends_another_threads_call(start_cpu_daemon, refused):
    daemon = start_cpu_daemon()
    r = rankd.connect(daemon.address)
    inside = threading.Event()

    class Offsets:  # converted once the call has begun
        def __array__(self, *_, **__):
            inside.set()
            return np.array([0, 3])

    with ThreadPoolExecutor(1) as pool, daemon.frozen():
        call = pool.submit(r.sort, X, offsets=Offsets())
        inside.wait()
        r.close()
        with refused("closed during the call", Status.CANCELLED):
            call.result()


def test_a_closed_client_says_so_and_holds_no_descriptor(daemon, refused):
    before = len(os.listdir("/proc/self/fd"))
    r = rankd.connect(daemon.address)
    r.sort(np.arange(100_000))
    r.close()
    r.close()
    rankd.connect(daemon.address).sort(X)  # closed by its last reference
    assert len(os.listdir("/proc/self/fd")) <= before
    for use in r.info, r.empty_cache, lambda: r.sort(X), lambda: r.empty(1):
        with refused("the client is closed", Status.UNAVAILABLE):
            use()


def test_a_dead_daemon_is_an_error(start_cpu_daemon, refused):
    daemon = start_cpu_daemon()
    with rankd.connect(daemon.address) as r:
        daemon.kill()
        for x in X, np.arange(100_000):
            with refused("connection to the daemon is lost", Status.UNAVAILABLE):
                r.sort(x)


def test_a_forked_child_is_refused_and_leaves_its_parent_alone(python):
    program = """
import os, rankd
r = rankd.connect()
x = r.empty(3)
x[:] = 3, 1, 2
if not os.fork():
    try:
        r.sort(x)
    except rankd.Error as error:
        print(error.cause, rankd.connect().sort(x))
    del x
    r.close()
    raise SystemExit
assert os.wait()[1] == 0
print(r.sort(x))
"""
    refusal = "a client does not survive fork(); connect again"
    assert python("-c", program) == f"{refusal} [1. 2. 3.]\n[1. 2. 3.]\n"

"""Ctrl-C ends every wait and leaks nothing, and close() frees everything."""

import _thread
import contextlib
import functools
import gc
import itertools
import os
import random
import signal
import sys
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import rankd

X = np.arange(1000)[::-1]
LARGE = np.zeros(3 << 20)  # a transfer of this is several pieces


def wait_until_nothing_is_held(observer, connections):
    deadline = time.monotonic() + 30
    while True:
        stats = observer.stats()
        held = stats.regions, stats.resident_bytes, stats.connections
        if held == (0, 0, connections) or time.monotonic() > deadline:
            assert held == (0, 0, connections)
            return
        time.sleep(0.01)


def free(r, resident):
    resident.pop().free()
    while True:  # Python raises the interrupt at some later line
        time.sleep(0.01)


def write_large(r, resident):
    resident[0][:] = LARGE


def sort_in_a_chain(r, resident):
    with r.chain():
        r.sort(resident[0], out=resident[0])


WAITS = {
    "connect": lambda r, _: rankd.connect(r.address, timeout=3600),
    "info": lambda r, _: r.info(),
    "stats": lambda r, _: r.stats(),
    "empty": lambda r, _: r.empty(10),
    "staging": lambda r, _: r.sort(LARGE),
    "upload": lambda r, _: r.upload(X),
    "free": free,
    "write": write_large,
    "download": lambda r, resident: resident[0].download(),
    "chain": sort_in_a_chain,
}


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait_for_a_stopped_daemon(start_cpu_daemon, ctrl_c_after, wait):
    daemon = start_cpu_daemon()
    with rankd.connect(daemon.address, timeout=3600) as r:
        r.address, resident = daemon.address, [r.upload(LARGE)]
        r.empty_cache()
        with daemon.frozen(), ctrl_c_after(0.3):
            WAITS[wait](r, resident)
        r.reconnect()
        assert r.sort(X)[0] == 0


def test_ctrl_c_ends_a_wait_for_the_next_daemon(start_cpu_daemon, ctrl_c_after):
    daemon = start_cpu_daemon()
    with rankd.connect(daemon.address, timeout=3600) as r:
        daemon.kill()
        with ctrl_c_after(0.05):
            r.reconnect()
        daemon.start("--engine", "cpu")
        r.reconnect()
        assert r.sort(X)[0] == 0


def use_everything(r):
    shared, resident = r.empty(10, np.int64), r.upload(X)
    with r.chain():
        r.sort(r.sort(resident))
    r.sort(shared, out=shared)
    r.sort(LARGE[:5000])


def interrupt_thousands_of_times(work):
    moments = random.Random(1)
    for _ in range(2000):
        try:
            signal.setitimer(signal.ITIMER_REAL, moments.uniform(1e-5, 1e-3))
            for _ in range(10_000):
                work()
            pytest.fail("an interrupt was lost")
        except KeyboardInterrupt:
            pass


def test_thousands_of_interrupts_leak_nothing(start_cpu_daemon, interruptible):
    daemon = start_cpu_daemon()
    with rankd.connect(daemon.address) as observer:
        r = rankd.connect(daemon.address)
        interrupt_thousands_of_times(lambda: use_everything(r))
        gc.collect()
        use_everything(r)
        r.empty_cache()
        wait_until_nothing_is_held(observer, connections=2)
        assert len([rankd._chain.Chain(r._connection) for _ in range(256)]) == 256  # the limit
        r.close()
        wait_until_nothing_is_held(observer, connections=1)


def test_another_thread_can_close_after_thousands_of_interrupts(start_cpu_daemon, interruptible):
    daemon = start_cpu_daemon()
    with rankd.connect(daemon.address) as observer, ThreadPoolExecutor(1) as pool:
        r = rankd.connect(daemon.address)
        interrupt_thousands_of_times(lambda: use_everything(r))
        gc.collect()
        pool.submit(r.close).result()
        wait_until_nothing_is_held(observer, connections=1)


def drop_with_ctrl_c(holder, calls_before):
    """Empties a list, and interrupts a Python function that this calls. Says whether it did."""
    calls = itertools.count()

    def strike(*_):
        if next(calls) == calls_before:
            raise KeyboardInterrupt

    sys.settrace(strike)
    holder.clear()
    sys.settrace(None)
    return next(calls) > calls_before


@pytest.mark.parametrize("kind", ["client", "standing"])
def test_dropping_closes_wherever_ctrl_c_falls(start_cpu_daemon, interruptible, monkeypatch, kind):
    monkeypatch.setattr(sys, "unraisablehook", id)
    daemon = start_cpu_daemon()
    with rankd.connect(daemon.address) as observer:
        for calls_before in itertools.count():
            if kind == "client":
                holder = [rankd.connect(daemon.address)]
                _resident = holder[0].upload(X)  # which refers to the connection
            else:
                holder = [observer.standing(observer.topk, X, 3)]
            if not drop_with_ctrl_c(holder, calls_before):
                break
            wait_until_nothing_is_held(observer, connections=1)
    assert calls_before > 2


@pytest.mark.parametrize("move", ["sort", "upload"])
def test_interrupts_leave_no_thread_that_moves_pieces(
    start_cpu_daemon, interruptible, monkeypatch, move
):
    monkeypatch.setattr(rankd._copying, "PIECE_BYTES", 16 << 10)
    daemon, x = start_cpu_daemon(), np.arange(8192)[::-1].copy()
    threads = _thread._count()
    with rankd.connect(daemon.address) as r:
        interrupt_thousands_of_times(lambda: getattr(r, move)(x))
        assert (r.sort(r.upload(x)).download() == np.arange(8192)).all()
    deadline = time.monotonic() + 30
    while _thread._count() > threads and time.monotonic() < deadline:
        time.sleep(0.01)
    assert _thread._count() <= threads


def test_an_interrupted_upload_lets_go_of_its_array(start_cpu_daemon, interruptible, request):
    daemon, x = start_cpu_daemon(), LARGE.copy()
    with rankd.connect(daemon.address) as r:
        resident, array = r.upload(x), weakref.ref(x)
        request.addfinalizer(gc.enable)
        gc.disable()
        # From Python 3.12 on, `ctrl_c_after` would leave the interrupt in a reference cycle.
        with daemon.frozen(), contextlib.suppress(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.3)
            resident[:] = x
            pytest.fail("the interrupt was lost")
        del x
        deadline = time.monotonic() + 10
        while array() is not None and time.monotonic() < deadline:
            r.empty_cache()  # which settles the pieces that were in flight
        assert array() is None


def test_close_is_safe_beside_other_threads_and_the_collector(start_cpu_daemon, request):
    def work_until_closed(r):
        with pytest.raises(rankd.Error, match="closed"):
            while True:
                use_everything(r)

    request.addfinalizer(functools.partial(gc.set_threshold, *gc.get_threshold()))
    daemon = start_cpu_daemon()
    with rankd.connect(daemon.address) as observer, ThreadPoolExecutor(4) as pool:
        for allocations in list(range(1, 40)) * 4:  # before the collector frees a buffer
            gc.set_threshold(0)
            r = rankd.connect(daemon.address)
            workers = [pool.submit(work_until_closed, r) for _ in range(4)]
            garbage = [r.upload(X) for _ in range(8)]
            garbage.append(garbage)
            del garbage
            gc.set_threshold(gc.get_count()[0] + allocations)
            r.close()
            for worker in workers:
                worker.result()
        wait_until_nothing_is_held(observer, connections=1)


def test_close_frees_everything_while_a_forked_child_lives_on(start_cpu_daemon):
    daemon = start_cpu_daemon()
    with rankd.connect(daemon.address) as observer:
        r = rankd.connect(daemon.address)
        arrays = [r.empty(10), r.upload(X)]
        ready, done = os.pipe()
        if not (child := os.fork()):
            arrays.clear()  # which must not free them for the parent
            os.write(done, b"!")
            signal.pause()
            os._exit(0)
        try:
            os.read(ready, 1)
            assert r.sort(arrays[1]).download()[0] == 0
            r.close()
            wait_until_nothing_is_held(observer, connections=1)
        finally:
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
            os.close(ready)
            os.close(done)

"""A client that outlives its daemon."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
from numpy.testing import assert_array_equal as equal

import rankd
from rankd import Status


def test_shared_arrays_stay_shared(start_cpu_daemon, random, refused):
    daemon = start_cpu_daemon()
    with rankd.connect(daemon.address) as r:
        x = r.empty(100_000)
        x[:] = plain = random.normal(size=len(x)).astype(np.float32)
        r.sort(plain)  # which leaves a staging buffer
        r.reconnect()
        daemon.kill()
        with refused("is lost", Status.UNAVAILABLE):
            r.topk(x, 1)
        daemon.start("--engine", "cpu", "--max-frame", "64K")
        r.reconnect()
        assert r.stats().regions == 2
        equal(r.sort(x, out=x), np.sort(plain))
        equal(r.argsort(plain[:4000]), np.argsort(plain[:4000], kind="stable"))
    with refused("closed", Status.UNAVAILABLE):
        r.reconnect()


def test_threads_wait_for_the_next_daemon(start_cpu_daemon, random):
    def sort(x):
        while True:
            try:
                return r.sort(x)
            except rankd.Error as error:
                if not error.retryable:
                    raise
                r.reconnect()

    daemon, rows = start_cpu_daemon(), random.normal(size=(12, 20_000))
    with rankd.connect(daemon.address, timeout=60) as r, ThreadPoolExecutor(4) as pool:
        daemon.kill()
        results = pool.map(sort, rows)
        daemon.start("--engine", "cpu")
        equal(list(results), np.sort(rows))


def test_without_a_daemon_it_gives_up(start_cpu_daemon, refused):
    daemon = start_cpu_daemon()
    with rankd.connect(daemon.address, timeout=0.5) as r:
        daemon.kill()
        with refused("cannot connect to unix:", Status.UNAVAILABLE):
            r.reconnect()

"""Chains: calls that do not wait, lengths that come later, and failures."""

import json
import os
import runpy
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import rankd
from rankd import Status

ROOT = Path(__file__).resolve().parents[2]
EXAMPLE = ROOT / "client/examples/top_totals.py"


def copies(r):
    return sum(row.count for row in r.stats().requests if row.operation == "copy")


def job(r, keys, values, table, bound):
    """Every operation, on arrays whose lengths only the data decide."""
    keys, values, places = r.select(keys, ("<", bound), values=values, return_indices=True)
    order, records = r.argsort(keys), r.gather(table, places)
    keys, values = r.sort_by_key(keys, values, out=(keys, values))
    distinct, sums, counts = r.group(keys, values, return_counts=True)
    low, high = r.partition(distinct, ("<", 20))
    return [
        *r.merge(keys, distinct, values, sums),
        r.merge(high, low),
        *r.searchsorted(keys, distinct, "both"),
        *r.topk(sums, 30),
        r.gather(values, order),
        r.scan(values, keys=keys),
        r.reduce(counts),
        r.histogram(keys, 5, (0, 50)),
        r.sort(records, descending=True),
        *r.topk(records, 30),
        r.unique(values),
    ]


@pytest.mark.parametrize("bound", [0, 7, 40])
def test_lengths_pass_from_step_to_step_without_being_fetched(r, engine, random, bound):
    keys, values = random.integers(0, 50, 20_000), random.normal(size=20_000).astype(np.float32)
    inputs = keys, values, np.rec.fromarrays([keys % 3, values]).view(np.ndarray)
    resident = [r.upload(x, engine=engine) for x in inputs]
    before = copies(r)
    with r.chain():
        results = job(r, *resident, bound)
    assert copies(r) == before and "at most (40000,)" in repr(results[0])
    for found, expected in zip(results, job(r, *inputs, bound), strict=True):
        assert found.shape == expected.shape
        equal(found.download(), expected)


def test_a_length_that_is_needed_at_once_is_waited_for(r, engine):
    x = r.upload(np.arange(10), engine=engine)
    with r.chain():
        small, large = r.partition(x, ("<", 5))
        equal(r.group(small, large)[1].download(), [5, 6, 7, 8, 9])
        equal(r.reduce(r.select(x, (">", 6)), offsets=[0, 1, 3]).download(), [7, 17])
        assert len(r.select(x, ("!=", 3))) == 9
        equal(r.sort(r.select(x, ("<", 3)), True, out=x[7:]).download(), [2, 1, 0])
        later = r.select(x, ("<", 2))
    with r.chain():
        equal(r.scan(later).download(), [0, 1, 2, 2])


def test_calls_do_not_wait_and_keep_what_they_were_given(start_cpu_daemon):
    daemon = start_cpu_daemon()
    with rankd.connect(daemon.address) as r:
        x, out, indices = r.upload([3, 1, 2]), r.resident_zeros(2, int), np.array([2, 0])
        with r.chain(), daemon.frozen():
            r.sort(x, out=x)
            with r.chain():  # which is the same chain
                r.gather(x, indices, out=out)
            indices[:] = 1
            x.free()
        equal(out.download(), [3, 1])
        assert r.stats().resident_bytes == out.nbytes


def test_a_chain_may_be_longer_than_the_daemon_takes_at_once(start_cpu_daemon):
    with rankd.connect(start_cpu_daemon("--max-requests", "4").address) as r:
        x = r.upload([1, 0])
        with r.chain():
            for _ in range(100):
                x = r.scan(x)
        equal(x.download(), [1, 100])


def test_writes_and_reads_take_their_turn(r, engine):
    x = r.upload(np.arange(300_000)[::-1], engine=engine)
    with r.chain():
        r.sort(x, out=x)
        x[:2] = [7, 8]
        x[2:4] = x[-2:]
        equal(x[:5].download(), [7, 8, 299_998, 299_999, 4])


def test_the_first_failure_is_raised_and_later_steps_touch_nothing(r, engine, refused):
    x, cause = r.upload([3, 1, 2], engine=engine), r"keys\[1\] sorts before"
    with refused(cause), r.chain():
        earlier = r.select(x, (">", 1))
        r.merge(x, x)
        r.sort(x, out=x)
        r.gather(x, [9])
    equal(x.download(), [3, 1, 2])
    with refused(cause):
        len(earlier)
    with refused(cause), r.chain():  # also before one that is refused at once
        r.merge(x, x)
        r.scan(x, out=x)
    with refused("overlaps"), r.chain():
        with refused("overlaps"):
            r.scan(x, out=x)
        r.sort(x, out=x)
    equal(x.download(), [3, 1, 2])


def test_steps_before_an_exception_are_carried_out(r):
    x = r.upload([3, 1, 2])
    with pytest.raises(ZeroDivisionError), r.chain():
        r.sort(x, out=x)
        raise ZeroDivisionError
    equal(x.download(), [1, 2, 3])


def test_ctrl_c_cancels_the_steps_and_the_client_goes_on(start_cpu_daemon, refused):
    daemon = start_cpu_daemon()

    def interrupt():
        os.kill(os.getpid(), signal.SIGINT)
        threading.Timer(0.2, daemon.process.send_signal, [signal.SIGCONT]).start()

    with rankd.connect(daemon.address) as r:
        x = r.upload([3, 1, 2])
        with pytest.raises(KeyboardInterrupt), r.chain():
            chosen = r.select(x, (">", 1))
            daemon.process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, daemon.process.pid, os.WSTOPPED)
            r.sort(x, out=x)
            threading.Timer(0.05, interrupt).start()
        with refused("the chain was interrupted", Status.CANCELLED):
            len(chosen)
        equal(r.sort(r.upload([2, 1])).download(), [1, 2])


def test_a_lost_daemon_fails_the_chain(start_cpu_daemon, refused):
    daemon = start_cpu_daemon()
    with rankd.connect(daemon.address) as r:
        x = r.upload([3, 1, 2])
        with refused("is lost", Status.UNAVAILABLE), r.chain(), daemon.frozen():
            r.sort(x, out=x)
            r.sort(x, out=x)
            daemon.kill()


def test_another_thread_cannot_wait_for_a_chain(r, refused):
    x = r.upload([3, 1, 2])
    with r.chain(), ThreadPoolExecutor() as pool, refused("another thread's chain"):
        pool.submit(len, r.select(x, (">", 1))).result()


def test_the_example_finds_the_greatest_totals(python):
    keys, amounts = runpy.run_path(str(EXAMPLE))["make_events"](50_000)
    distinct, places = np.unique(keys, return_inverse=True)
    totals = np.bincount(places, amounts).astype(int)
    best = np.argsort(-totals, kind="stable")[:100]
    *lines, summary = python(EXAMPLE, "--events", "50000").splitlines()
    equal([list(map(int, line.split())) for line in lines], np.stack([distinct, totals], 1)[best])
    assert summary.startswith("50,000 events in")


def test_its_benchmark_agrees_with_numpy(python):
    records = map(json.loads, python(ROOT / "tests/bench/example.py", "--quick").splitlines())
    assert {"rankd", "numpy packed sort"} <= {record["subject"] for record in records}

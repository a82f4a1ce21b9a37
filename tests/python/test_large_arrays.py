"""Large host arrays reach a GPU in pieces, or shared memory if it is full, with the same results.

Here a few KiB count as large. Where there is no GPU, the daemon with simulated ones stands in.
"""

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal

import rankd
from rankd import Status
from rankd._memory import HOST

LENGTH = 300_007
# The second has no room for a resident array, and the third for a whole job.
LIMITS = [(), ("--resident-memory", "2M"), ("--memory-limit", "3M")]


@pytest.fixture(params=LIMITS, ids=["room", "no resident room", "no working room"])
def r(request, start_staging):
    return start_staging(*request.param)[1]


def test_a_sort_pins_no_whole_array_and_leaves_nothing_on_the_gpu(start_staging, random):
    _, r = start_staging()
    keys = random.integers(0, 2**32, 10 * LENGTH, np.uint32)
    before, given = r.stats(), keys.copy()
    for _ in range(2):  # the second could be a replay
        equal(r.sort(keys), np.sort(given))
    assert r.last_report.engine == "cuda"
    equal(keys, given)
    assert all(buffer.region.size < keys.nbytes for buffer in r._connection.memory._idle)
    assert r.stats().resident_bytes == before.resident_bytes


def test_only_staging_that_a_gpu_may_use_is_pinned(start_staging, random):
    _, r = start_staging()
    keys = random.integers(0, 2**32, 10 * LENGTH, np.uint32)
    equal(r.sort(keys, engine="cpu"), np.sort(keys))
    assert all(buffer.region.for_cpu for buffer in r._connection.memory._idle)
    assert r.stats().pinned_bytes == 0
    assert not r._connection.memory.take(keys.nbytes, HOST).region.for_cpu


def test_rankings_are_numpys(r, random):
    keys = random.integers(-50_000, 50_000, LENGTH)
    order = np.argsort(keys, kind="stable")
    equal(r.argsort(keys), order)
    equal(r.topk(keys, 20_000, largest=False)[1], order[:20_000])
    equal(r.sort(keys[::2]), np.sort(keys[::2]))
    equal(r.sort(keys.view("M8[s]")), np.sort(keys.view("M8[s]")))
    grid = keys[:300_000].reshape(1000, 300)
    equal(r.sort(grid, axis=0), np.sort(grid, axis=0))
    expected = np.concatenate([keys[:7], np.sort(keys[7:-9]), keys[-9:]])
    equal(r.sort(keys, offsets=[7, LENGTH - 9]), expected)


def test_a_sort_in_place_moves_keys_and_values_together(r, random):
    keys, values = random.integers(0, 1000, LENGTH, np.int32), np.arange(LENGTH)
    order = np.argsort(keys, kind="stable")
    expected = keys[order]
    r.sort_by_key(keys, values, out=(keys, values))
    equal(keys, expected)
    equal(values, order)
    r.sort(values, out=values)
    equal(values, np.arange(LENGTH))


def test_results_of_unknown_length_are_cut(r, random):
    keys = random.integers(0, 100_000, LENGTH)
    for found, expected in zip(
        r.unique(keys, return_counts=True), np.unique(keys, return_counts=True), strict=True
    ):
        equal(found, expected)
    equal(r.select(keys, ("<", 10)), keys[keys < 10])
    equal(r.select(keys, ("<", 0)), [])


def test_tensors_stay_tensors(r):
    torch = pytest.importorskip("torch")
    keys = torch.randn(LENGTH, generator=torch.Generator().manual_seed(1)).bfloat16()
    assert r.sort(keys).equal(keys.sort().values)


def test_a_stopped_daemon_costs_a_sort_in_place_only_its_timeout(start_staging, refused, random):
    daemon, r = start_staging()
    keys = random.random(LENGTH)
    given = keys.copy()
    with daemon.frozen(), refused("timeout of 100000 us", Status.DEADLINE_EXCEEDED):
        r.sort(keys, out=keys, timeout=0.1)
    equal(keys, given)
    equal(r.sort(keys, out=keys), np.sort(given))


def test_a_failed_download_leaves_a_sort_in_place_undone(start_staging, refused, monkeypatch):
    def fail(connection, engine, address, target, deadline):
        target[: len(target) // 2] = 0
        raise rankd.Error(Status.UNAVAILABLE, "the daemon has gone")

    _, r = start_staging()
    monkeypatch.setattr(rankd._transfer, "read", fail)
    keys = np.arange(LENGTH)[::-1].copy()
    with refused("has gone", Status.UNAVAILABLE):
        r.sort(keys, out=keys)
    equal(keys, np.arange(LENGTH)[::-1])


def test_a_table_is_the_same_wherever_it_fits(r, random):
    pytest.importorskip("pyarrow")
    from random_tables import random_table

    table = random_table(random, 100_000, ["i32", "string", "bool", "decimal", "category"])
    order, totals = ["bool", ("string", "desc"), "category"], {"i32": ["sum", "max"], "*": "count"}
    for call in (
        lambda way: way.sort(table, order=order),
        lambda way: way.topk(table, 60_000, order=order)[0],
        lambda way: way.topk(table, 2, order="i32", group_by="string")[0],
        lambda way: way.group_by(table, "row", totals),
    ):
        assert call(r).equals(call(rankd.local()))

"""Arrays in shared memory, and the staging of all others."""

import gc

import numpy as np
from numpy.testing import assert_array_equal as equal

import rankd


def test_shared_arrays_are_used_without_staging(r, random, regions):
    x, out = r.empty((4, 50_000)), r.empty((4, 50_000), np.int64)
    x[...] = random.permutation(x.size).reshape(x.shape)
    before = regions()
    equal(r.topk(x[1:, 5:], 1)[1][:, 0], x[1:, 5:].argmax(-1))
    equal(r.argsort(x, out=out), np.argsort(x))
    r.sort(x, out=x)
    assert (np.diff(x) > 0).all()
    assert regions() == before


def test_shared_memory_lives_exactly_as_long_as_its_views(daemon, regions):
    before = regions()
    with rankd.connect(daemon.address) as r:
        view = r.empty(1 << 16, np.int32)[10:].reshape(2, -1).T
        view[...] = 7
    del r
    gc.collect()
    assert len(regions() - before) == 1
    assert (view == 7).all()
    del view
    assert not regions() - before


def test_one_clients_shared_array_is_an_ordinary_one_to_another(r, daemon, random):
    x = r.empty(50_000)
    x[...] = random.standard_normal(x.shape)
    with rankd.connect(daemon.address) as other:
        equal(other.sort(x), np.sort(x))


def test_empty_checks_its_arguments(r, refused):
    assert r.empty((0, 3), "i2").shape == (0, 3)
    assert r.empty(()).shape == ()
    with refused("is -1"):
        r.empty((2, -1))
    with refused("Python objects"):
        r.empty(3, object)
    with refused("takes", rankd.Status.TOO_LARGE):
        r.empty((2**40, 2**40))


def test_staging_is_reused_and_results_never_alias_it(r, random, regions):
    before = regions()
    inputs = random.standard_normal((4, 100_000))
    results = [r.sort(inputs[0])]
    staging = regions() - before
    results += [r.sort(x) for x in inputs[1:]]
    assert staging and regions() - before == staging
    r.empty_cache()
    assert not regions() - before
    equal(results, np.sort(inputs))


def test_idle_staging_stays_within_its_limit(daemon, random, regions):
    before = regions()
    with rankd.connect(daemon.address, staging_bytes=5 << 20) as r:
        for size in 1 << 20, 3 << 20, 6 << 20:
            x = random.integers(0, 255, size, np.uint8)
            assert r.topk(x, 1)[1] == x.argmax()
            assert len(regions() - before) == 1
    assert not regions() - before


def test_arrays_past_max_frame_work(start_cpu_daemon, random):
    with rankd.connect(start_cpu_daemon("--max-frame", "64K").address) as r:
        for length in 250, 4000, 300_000:
            x = random.standard_normal(length)
            equal(r.sort_by_key(x, x), (np.sort(x), np.sort(x)))
            assert r.topk(x, 1, offsets=np.arange(length + 1))[0].tobytes() == x.tobytes()

"""What is particular to rankd.local() on the CPU. Modules that set EVERY_WAY test it too."""

import math
import mmap
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal
from repeating import bits_of

import rankd
from rankd import Status


def test_it_needs_no_daemon_and_no_pytorch(python):
    program = "import rankd, sys; print(rankd.local().sort([2, 1]), 'torch' in sys.modules)"
    assert python("-c", program, RANKD_ADDRESS="") == "[1 2] False\n"


@pytest.mark.parametrize("threads", [1, 3])
def test_it_gives_the_daemons_bits(r, random, threads):
    logits = random.standard_normal((16, 50_000), np.float32)
    options = {"top_p": 0.9, "seed": np.arange(16), "position": 3, "logprobs": 4}
    with rankd.local(threads=threads) as local:
        assert local is rankd.local(threads=threads)
        assert bits_of(local.sample(logits, **options)) == bits_of(r.sample(logits, **options))
        assert bits_of(local.argsort(logits.ravel())) == bits_of(r.argsort(logits.ravel()))


def test_fresh_seeds_differ_from_call_to_call():
    logits = np.zeros((4, 10), np.float32)
    assert len({int(x) for _ in range(5) for x in rankd.local().sample(logits).seeds}) == 20


def test_what_needs_a_daemon_is_refused(r, refused):
    local, x = rankd.local(), np.array([2.0, 1.0], np.float32)
    with refused("runs where the arrays are", Status.UNSUPPORTED):
        local.sort(x, engine="cuda")
    with refused("lies in the daemon"):
        local.sort_by_key(x, r.upload(x))
    with refused("on the host"):
        local.sample(x, fence=True)
    for threads, cause in (0, "at least 1"), (10**6, "may be up to"), (1.5, "not an integer"):
        with refused(cause):
            rankd.local(threads=threads).sort(x)


def test_threads_share_it():
    def work(seed):
        for length in np.random.default_rng(seed).choice([5, 3000, 200_000], 12):
            equal(rankd.local(threads=3).sort(np.arange(length, 0, -1)), np.arange(length) + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_it_works_in_a_forked_child():
    inherited, x = rankd.Local(3), np.arange(1 << 20, 0, -1)
    inherited.sort(x)
    if not (child := os.fork()):
        firsts = [inherited.sort(x)[0], rankd.local().sort(x)[0]]
        del inherited
        os._exit(firsts != [1, 1])
    assert os.waitpid(child, 0)[1] == 0


@pytest.fixture
def endless():
    """Rows whose sampling would take minutes, in little memory."""
    shape = 1 << 16, 1 << 18
    zeros = mmap.mmap(-1, 2 * math.prod(shape), mmap.MAP_PRIVATE, mmap.PROT_READ)
    logits = np.ndarray(shape, np.float16, zeros)
    return lambda **options: rankd.local().sample(logits, top_p=0.5, **options)


def test_ctrl_c_and_a_timeout_stop_a_long_job(endless, refused, ctrl_c_after):
    with refused("timeout of 0.01 s", Status.DEADLINE_EXCEEDED):
        endless(timeout=0.01)
    with ctrl_c_after(0.05):
        endless()


@pytest.mark.parametrize("timeout", [1e-6, 0.01, 0.05])
def test_a_sort_in_place_that_is_stopped_is_as_it_was_or_sorted(random, timeout):
    original = random.permutation(1 << 21)
    keys, values = original.copy(), -original
    try:
        rankd.local().sort_by_key(keys, values, out=(keys, values), timeout=timeout)
        equal(keys, np.arange(len(keys)))
    except rankd.Error as error:
        assert error.status == Status.DEADLINE_EXCEEDED
        equal(keys, original)
    equal(values, -keys)

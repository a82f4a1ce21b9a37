"""A call like an earlier one is replayed in C, and no check or conversion is lost by that."""

import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal as equal
from repeating import bits_of

import rankd
from rankd import Status, _replay
from rankd._call import Call

LOGITS = np.random.default_rng(0).standard_normal((4, 300), np.float32)


@pytest.fixture(params=["daemon", "local"])
def way(request, r):
    return r if request.param == "daemon" else rankd.Local(2)


@pytest.fixture
def handled(monkeypatch):
    """Grows with each call that Python handles."""
    calls, run = [], Call.run
    monkeypatch.setattr(Call, "run", lambda *given: (calls.append(None), run(*given)))
    return calls


def afresh(name, *arguments, **keywords):
    return bits_of(getattr(rankd.Local(1), name)(*arguments, **keywords))


def test_a_loop_is_handled_once_and_gets_each_steps_own_results(way, handled, random):
    def step(number):
        arguments = random.standard_normal((4, 300), np.float32), 0.5 + number / 8, 2 + number
        keywords = {
            "top_p": random.random(4, np.float32),
            "seed": 2**63 + number,
            "position": 2 + number,
            "logprobs": 3,
            "bias": rankd.Bias(
                np.arange(5), random.integers(300, size=4, dtype="i4"), random.random(4, "f4")
            ),
        }
        return arguments, keywords, way.sample(*arguments, **keywords)

    steps = [step(number) for number in (1, 2, 3, 5, 6)]
    assert len(handled) == 1
    for arguments, keywords, out in steps:
        assert bits_of(out) == afresh("sample", *arguments, **keywords)


def test_an_engines_call_of_verify_is_replayed(way, handled, random):
    def draw_arguments():
        arguments = random.standard_normal((2, 3, 50), "f4"), random.integers(50, size=(2, 2))
        return arguments, {
            "slots": random.integers(4, size=2, dtype="i4"),
            "top_k": random.integers(1, 9, size=(4, 2), dtype="i4")[:, 0],
            "history": rankd.DenseHistory(random.integers(3, size=(4, 50), dtype="i4")),
            "frequency_penalty": random.random() + 2,
            "seed": random.integers(99, size=4),
            "position": random.integers(99, size=2, dtype="i4"),
            "draw": "gumbel",
            "kept": 0,
        }

    calls = [draw_arguments() for _ in range(3)]
    if isinstance(way, rankd.Client):  # which sends no array with gaps
        for _, keywords in calls:
            keywords["top_k"] = keywords["top_k"].copy()
    results = [bits_of(way.verify(*arguments, **keywords)) for arguments, keywords in calls]
    assert len(handled) == 1
    assert results == [afresh("verify", *arguments, **keywords) for arguments, keywords in calls]


@pytest.mark.parametrize("name", ["sort", "argsort", "sort_by_key", "topk"])
def test_ranking_is_replayed_too(way, handled, random, name):
    calls = [
        (x, *{"topk": [5], "sort_by_key": [-x]}.get(name, [])) for x in random.random((3, 2, 50))
    ]
    results = [bits_of(getattr(way, name)(*call)) for call in calls]
    assert len(handled) == 1
    assert results == [afresh(name, *call) for call in calls]


def test_calls_that_differ_in_one_respect_are_told_apart(way):
    wide = np.tile(LOGITS, 2)
    misaligned = np.frombuffer(b"x" + LOGITS.tobytes(), np.float32, offset=1).reshape(4, 300)
    for x in [
        LOGITS,
        LOGITS.view(np.int32),
        LOGITS.view(np.uint32),
        LOGITS.astype(">f4"),
        LOGITS.reshape(300, 4),
        LOGITS[::-1],
        np.asfortranarray(LOGITS),
        wide[:, :300],
        wide[:, ::2],
        misaligned,
    ] * 2:
        for k, largest in (2, True), (3, True), (3, False):
            assert bits_of(way.topk(x, k, largest)) == afresh("topk", x, k, largest)


@pytest.mark.parametrize("name", ["temperature", "top_k", "top_p", "min_p", "seed", "position"])
def test_every_class_of_number_gets_what_python_would_give_it(way, name):
    def outcome(by, value):
        try:
            return bits_of(by.sample(LOGITS, **{"seed": 9, "logprobs": 0, name: value}))
        except rankd.Error as error:
            return error.cause

    integers = [0, 1, 2, 7, -1, -5, -(2**63), -(2**63) - 1, 2**63, 2**64 - 1, 2**64, True]
    for value in [*integers, 0.0, -0.0, 1.0, 0.5, 0.25, -2.0, 1e300, float("nan")] * 2:
        assert outcome(way, value) == outcome(rankd.Local(1), value), value


def test_what_python_reads_in_an_array_is_read_at_every_call(way, refused):
    x = np.array([5, 3, 4, 1, 2])
    for _ in range(2):
        assert way.topk(x, np.array(1))[0].tolist() == [5]
        assert way.topk(x, np.array(2))[0].tolist() == [5, 4]
        assert way.sort(x, offsets=np.array([0, 5])).tolist() == [1, 2, 3, 4, 5]
        assert way.sort(x, offsets=np.array([1, 4])).tolist() == [5, 1, 3, 4, 2]
        assert way.topk(x[None], np.array([1]))[0].tolist() == [[5]]
        assert way.topk(x[None], np.array([2]))[0].tolist() == [[5, 4]]
        way.sample(LOGITS, position=np.arange(4))
        with refused("position has -1"):
            way.sample(LOGITS, position=np.arange(4) - 1)


def test_a_check_of_values_does_not_prevent_a_replay(way, handled):
    for step in range(3):
        way.sample(LOGITS, position=np.arange(4) + step)
    assert len(handled) == 1


def test_one_array_in_two_places_is_not_mistaken_later(way):
    a, b = np.arange(4, dtype=np.uint64), np.arange(4, 8, dtype=np.uint64)
    for seed, position in (a, a), (a, b), (b, a), (b, b):
        out = way.sample(LOGITS, seed=seed, position=position)
        assert bits_of(out) == afresh("sample", LOGITS, seed=seed, position=position)


def test_out_is_checked_at_every_call(way, handled, refused):
    x, outs = np.array([3, 1, 2, 0]), np.zeros((3, 4), np.int64)
    for out in outs[:2]:
        assert way.sort(x, out=out) is out
    assert len(handled) == 1
    equal(outs[:2], [[0, 1, 2, 3]] * 2)
    locked = outs[2]
    locked.flags.writeable = False
    with refused("read-only"):
        way.sort(x, out=locked)
    with refused("overlaps"):
        way.sort(outs[0], out=outs.reshape(-1)[1:5])
    assert way.sort(x, out=x).tolist() == [0, 1, 2, 3]


def test_tensors_are_replayed_unless_they_only_look_alike(way, handled, refused):
    torch = pytest.importorskip("torch", "2.10")
    pairs = torch.tensor([1j, 3j, 2j])
    plain, negated = pairs[::3].imag, pairs[::3].conj().imag
    for _ in range(3):
        assert way.topk(plain, 1)[0].tolist() == [1]
    assert len(handled) == 1
    assert way.topk(negated, 1)[0].tolist() == [-1]
    with refused("meta"):
        way.topk(plain.to("meta"), 1)
    assert not way.topk(plain.clone().requires_grad_(), 1)[0].requires_grad

    x, out = torch.tensor([2.0, 1.0]), torch.zeros(2)
    versions = [way.sort(x, out=out)._version for _ in range(3)]
    assert versions == [1, 2, 3]
    with refused("requires grad"):
        way.sort(x, out=out.requires_grad_())


def test_only_a_shared_array_is_sent_in_place(start_cpu_daemon, handled):
    with rankd.connect(start_cpu_daemon("--max-frame", "1M").address) as r:
        shared, own = r.empty(1 << 20), np.zeros(1 << 20, np.float32)
        shared[7] = own[9] = 1
        assert [r.topk(x, 1)[1].item() for x in (shared, shared, own, shared)] == [7, 7, 9, 7]
        assert len(handled) == 2 and r.last_report.engine == "cpu"


def test_the_recipes_are_bounded(monkeypatch):
    monkeypatch.setattr(_replay, "_MOST_RECIPES", 8)
    local = rankd.Local(1)
    for length in range(1, 50):
        assert local.sort(np.arange(length)[::-1].copy())[0] == 0
    assert 0 < len(local._recipes) <= 8


def test_a_replayed_call_ends_as_any_other(start_cpu_daemon, handled, refused, ctrl_c_after):
    daemon = start_cpu_daemon()
    with rankd.connect(daemon.address) as r, ThreadPoolExecutor(1) as pool:

        def sort(**options):
            assert r.sort(np.array([2, 1]), **options).tolist() == [1, 2]

        def resume():
            while r._connection.unsettled:
                sort()
            handled.clear()

        sort(), sort(timeout=0.5), resume()
        with daemon.frozen(), ctrl_c_after(0.01):
            sort()
        assert r._connection.unsettled and not handled
        resume()
        with daemon.frozen(), refused("timeout of 0.5 s", Status.DEADLINE_EXCEEDED):
            sort(timeout=0.5)
        resume()
        if not (child := os.fork()):
            try:
                sort()
            except rankd.Error as error:
                os._exit("fork" not in error.cause)
            os._exit(1)
        assert os.waitpid(child, 0)[1] == 0
        with daemon.frozen(), pytest.raises(rankd.Error, match="closed"):
            waiting = pool.submit(sort)
            time.sleep(0.2)
            r.close()
            waiting.result()
        with refused("closed", Status.UNAVAILABLE):
            sort()


def test_a_lost_daemon_is_reported_and_replaced(start_cpu_daemon, refused):
    daemon = start_cpu_daemon()
    with rankd.connect(daemon.address) as r:
        expected = bits_of(r.topk(LOGITS, 2))
        daemon.kill()
        for _ in range(2):
            with refused(None, Status.UNAVAILABLE):
                r.topk(LOGITS, 2)
        daemon.start("--engine", "cpu")
        r.reconnect()
        assert [bits_of(r.topk(LOGITS, 2)) for _ in range(2)] == [expected] * 2

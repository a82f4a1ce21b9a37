"""Standing requests on host arrays: each step gives what the same call would give then."""

import gc
import os
import signal
import threading

import numpy as np
import pytest

import rankd
from rankd import Status


@pytest.fixture(params=["shared", "ordinary", "strided"])
def make(request, r):
    def array(shape, dtype):
        if request.param == "strided":
            return np.zeros((*shape, 2), dtype)[..., 0]
        return r.empty(shape, dtype) if request.param == "shared" else np.zeros(shape, dtype)

    return array


def test_steps_follow_the_logits_the_parameters_and_the_rows(r, make, engine, random):
    logits, top_p = make((4, 300), np.float32), make((4,), np.float32)
    position = make((4,), np.int64)
    given = dict(top_p=top_p, position=position, seed=[1, 2, 3, 4], bias={7: 2.0}, logprobs=2)
    with r.standing(r.sample, logits, 0.8, engine=engine, **given) as sampler:
        for step in range(20):
            logits[:], top_p[:] = random.normal(size=logits.shape), random.uniform(0.1, 1, 4)
            position += 1
            rows = 4 - step // 4
            out, right = sampler.step(rows), r.sample(logits, 0.8, **given)
            assert out is sampler.result
            for name in "tokens", "logprobs", "top_tokens":
                assert (getattr(out, name)[:rows] == getattr(right, name)[:rows]).all()


def test_ranking_can_stand(r, make, engine, random):
    x, out = make((3, 50), np.int32), make((3, 50), np.int32)
    top = r.standing(r.topk, x, 5, engine=engine)
    down = r.standing(r.argsort, x, axis=0, engine=engine)
    ordered = r.standing(r.sort, x, out=out, engine=engine)
    for _ in range(4):
        x[:] = random.integers(0, 99, x.shape)
        assert (top.step()[0] == np.sort(x)[:, :-6:-1]).all()
        assert (down.step() == np.argsort(x, axis=0, kind="stable")).all()
        assert ordered.step() is out and (out == np.sort(x)).all()


def test_verify_follows_its_drafts_and_its_history(r, make, engine, random):
    logits, drafts = make((2, 3, 40), np.float32), make((2, 2), np.int64)
    position, history = make((2,), np.int64), r.history(2, 40)
    given = dict(temperature=0.3, seed=3, position=position, history=history, presence_penalty=9.0)
    with r.standing(r.verify, logits, drafts, engine=engine, **given) as verifier:
        for _ in range(6):
            logits[:] = random.normal(size=logits.shape)
            drafts[:] = logits[:, :2].argmax(-1)
            position += 3
            out = verifier.step()
            assert (out.tokens == r.verify(logits, drafts, engine="cpu", **given).tokens).all()
            history.append(out.tokens)


def test_constant_keys_survive_a_sort_of_their_copy(r):
    values, out = np.zeros(3, np.int64), (np.zeros(3, np.int64), np.zeros(3, np.int64))
    with r.standing(r.sort_by_key, [3, 1, 2], values, out=out) as sorter:
        for first in 0, 10:
            values[:] = first, first + 1, first + 2
            assert sorter.step()[1].tolist() == [first + 1, first + 2, first]


def test_an_array_that_steps_would_not_see_change_is_refused(r, refused, regions):
    gc.collect()
    logits, before = np.zeros((2, 40), np.float32), regions()
    with refused("temperature would have to be converted"):
        r.standing(r.sample, logits, np.ones(2, np.float64))
    with refused("mask would have to be converted"):
        r.standing(r.sample, logits, mask=np.ones(40, bool))
    with refused("k would have to be converted"):
        r.standing(r.topk, logits, np.array(2))
    with refused("no offsets"):
        r.standing(r.sort, logits[0], offsets=[1, 5])
    with refused("takes numbers"):
        r.standing(r.sort, np.zeros(3, "M8[s]"))
    with refused("cannot stand"):
        r.standing(r.unique, logits)
    gc.collect()
    assert regions() == before


def test_a_failed_step_ends_the_request_until_it_is_restarted(r, refused):
    x, k = r.empty((2, 9)), r.empty(2, np.int64)
    x[:], k[:] = np.arange(9), 2
    with r.standing(r.topk, x, k) as top:
        with refused("at most 2"):
            top.step(3)
        k[0] = -1
        for _ in range(2):
            with refused("k"):
                top.step()
        k[0] = 1
        top.restart()
        assert top.step()[1].tolist() == [[8, -1], [8, 7]]
    with refused("closed", Status.CANCELLED):
        top.step()


def test_it_stands_again_after_the_daemon_is_replaced(start_cpu_daemon, refused):
    first = start_cpu_daemon()
    with rankd.connect(first.address) as r, r.standing(r.sample, np.eye(3, dtype="f"), 0.0) as s:
        first.kill()
        with refused("lost", Status.UNAVAILABLE):
            s.step()
        with refused("lost", Status.UNAVAILABLE):
            s.result.check()
        first.start("--engine", "cpu")
        r.reconnect()
        s.restart()
        assert s.step().check().tokens.tolist() == [0, 1, 2]


def test_ctrl_c_ends_the_wait_for_a_step(start_cpu_daemon, interruptible):
    daemon = start_cpu_daemon()
    with rankd.connect(daemon.address) as r, r.standing(r.sample, np.eye(3, dtype="f"), 0.0) as s:
        with daemon.frozen(), pytest.raises(KeyboardInterrupt):
            threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
            s.step()
        assert s.step().tokens.tolist() == [0, 1, 2]


def test_dropping_it_ends_the_request(start_cpu_daemon):
    with rankd.connect(start_cpu_daemon().address) as r:
        sampler = r.standing(r.sample, np.eye(3, dtype="f"))
        assert r.stats().requests_in_flight == 1
        del sampler
        gc.collect()
        assert r.stats().requests_in_flight == 0

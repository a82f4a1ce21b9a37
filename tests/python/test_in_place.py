"""However a sort in place is interrupted, its keys and values are as they were, or sorted."""

import os
import signal
import threading

import numpy as np
import pytest

import rankd
from rankd import Status
from rankd._daemon_call import DaemonCall

SHAPE = (2000, 1000)


def make_pairs(r, keys_shared, values_shared):
    keys = (r.empty if keys_shared else np.empty)(SHAPE, np.int32)
    values = (r.empty if values_shared else np.empty)(SHAPE, np.int32)
    keys[:] = np.random.default_rng(1).integers(0, 1 << 30, SHAPE)
    values[:] = -keys
    return keys, values


def test_ctrl_c_after_the_first_write_waits_for_the_sort(start_cpu_daemon, interruptible):
    with rankd.connect(start_cpu_daemon().address) as r:
        keys, values = make_pairs(r, True, True)
        first_row, expected = keys[0].copy(), np.sort(keys)

        def interrupt():
            while (keys[0] == first_row).all():
                pass
            os.kill(os.getpid(), signal.SIGINT)

        thread = threading.Thread(target=interrupt)
        with pytest.raises(KeyboardInterrupt):
            thread.start()
            r.sort_by_key(keys, values, out=(keys, values))
            thread.join()
        assert (keys == expected).all() and (values == -expected).all()


@pytest.mark.parametrize("shared", [(True, True), (True, False), (False, False)])
def test_every_timeout_leaves_the_pairs_whole(start_cpu_daemon, shared):
    with rankd.connect(start_cpu_daemon().address) as r:
        keys, values = make_pairs(r, *shared)
        original, timeout = keys.copy(), 1e-6
        while True:
            try:
                r.sort_by_key(keys, values, out=(keys, values), timeout=timeout)
                break
            except rankd.Error as error:
                assert error.status == Status.DEADLINE_EXCEEDED
            assert (keys == original).all() and (values == -original).all()
            timeout *= 8
        assert (keys == np.sort(original)).all() and (values == -keys).all()


@pytest.mark.parametrize(("shared", "status"), [(True, "DATA_LOSS"), (False, "UNAVAILABLE")])
def test_losing_the_daemon_is_data_loss_only_for_the_callers_own_memory(
    start_cpu_daemon, shared, status
):
    daemon = start_cpu_daemon()
    with rankd.connect(daemon.address) as r:
        keys, _ = make_pairs(r, shared, False)
        r.sort(keys)  # so that the staging memory is there
        daemon.process.send_signal(signal.SIGSTOP)
        killer = threading.Timer(0.5, daemon.process.kill)
        submit = DaemonCall._submit
        with pytest.MonkeyPatch.context() as patch, pytest.raises(rankd.Error) as raised:
            patch.setattr(DaemonCall, "_submit", lambda *a: (submit(*a), killer.start()))
            r.sort(keys, out=keys)
        assert (raised.value.status.name, raised.value.retryable) == (status, not shared)
    daemon.process.wait()

"""A worker's dealings with its daemon: limits, restarts, threads and forks."""

import multiprocessing
import subprocess
import sys

import dask
import dask.array as da
import pandas as pd
import pytest
from expected import check_sorts, check_topk, skewed

import rankd
import rankd.dask


@pytest.fixture(autouse=True)
def threads():
    with dask.config.set(scheduler="threads", num_workers=4):
        yield


def refusals(daemon):
    with rankd.connect(daemon.address) as r:
        return sum(r.stats().refusals.values())


def check_every_operation(random, shape, chunks):
    keys = skewed(random, shape)
    x = da.from_array(keys, chunks)
    check_sorts(x, keys, descending=True)
    for k in (5, shape[-1] // 2):
        check_topk(x, keys, k, largest=False)
        check_topk(x, keys, k, prefer_larger=True)


@pytest.mark.parametrize("shape", [(100_001,), (2, 70_000)], ids=str)
def test_a_block_past_the_memory_limit_goes_in_parts(use_daemon, random, shape):
    daemon = use_daemon("--memory-limit", "1M", "--cpu-threads", "1")
    check_every_operation(random, shape, -1)
    assert refusals(daemon)


def test_a_partition_past_the_memory_limit_goes_in_parts(use_daemon, random):
    daemon = use_daemon("--memory-limit", "1M", "--cpu-threads", "1")
    frame = pd.DataFrame({"key": skewed(random, 200_000)})
    found = rankd.dask.sort_partition(frame, "key")
    pd.testing.assert_frame_equal(found, frame.sort_values("key", kind="stable"))
    assert refusals(daemon)


def test_a_block_past_the_frame_limit_goes_in_parts(use_daemon, random, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    certify = (
        "openssl req -x509 -newkey ed25519 -noenc -subj /CN=rankd -keyout key.pem -out own.pem"
    )
    subprocess.run([*certify.split(), "-addext", "subjectAltName=IP:127.0.0.1"], check=True)
    tls = "--listen tls://127.0.0.1:0 --tls-cert own.pem --tls-key key.pem --tls-allow-anyone"
    daemon = use_daemon(*tls.split(), "--max-frame", "64K")
    log = daemon.log.read_text()
    monkeypatch.setenv("RANKD_ADDRESS", next(w for w in log.split() if w.startswith("tls://")))
    monkeypatch.setenv("RANKD_TLS_CA", "own.pem")
    check_every_operation(random, (20_000,), -1)
    check_every_operation(random, (5, 3, 2000), -1)
    daemon.kill()  # it would wait for the idle connection


def test_threads_share_one_connection_across_a_restart(use_daemon, random):
    daemon = use_daemon()
    keys = skewed(random, (16, 5000))
    check_sorts(da.from_array(keys, (1, -1)), keys)
    daemon.kill()
    daemon.start("--engine", "cpu")
    check_sorts(da.from_array(keys, (1, -1)), keys)
    with rankd.connect() as r:
        assert r.stats().connections == 2


def test_a_forked_worker_connects_for_itself(use_daemon, random):
    use_daemon()
    keys = skewed(random, 9000)
    with dask.config.set(scheduler="sync"):
        check_sorts(da.from_array(keys), keys)
        child = multiprocessing.get_context("fork").Process(
            target=check_sorts, args=(da.from_array(keys), keys)
        )
        child.start()
        child.join()
        assert child.exitcode == 0
        check_sorts(da.from_array(keys), keys)


def test_the_daemon_hears_of_the_engine(use_daemon):
    use_daemon()
    x = da.arange(4)
    for job in (rankd.dask.sort(x, engine="cuda"), rankd.dask.topk(x, 1, engine="cuda")[0]):
        with pytest.raises(rankd.Error, match=r"(?i)cuda"):
            job.compute()


def test_a_missing_daemon_fails_the_task_and_not_the_graph(monkeypatch, tmp_path):
    monkeypatch.setenv("RANKD_ADDRESS", f"unix:{tmp_path}/absent.sock")
    job = rankd.dask.argsort(da.arange(4))
    with pytest.raises(rankd.Error, match=r"absent\.sock") as caught:
        job.compute()
    assert caught.value.retryable


def test_the_package_alone_does_not_import_dask():
    program = "import rankd, sys; assert not {'dask', 'pandas'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)

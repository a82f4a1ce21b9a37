"""/metrics, /healthz and /readyz."""

import contextlib
import http.client
import re
import shutil
import socket
import subprocess

import numpy as np
import pytest

import rankd


@pytest.fixture
def watched(start_cpu_daemon):
    daemon = start_cpu_daemon("--metrics=127.0.0.1:0", "--client-memory-limit=1M")
    daemon.port = int(re.search(r"http://127.0.0.1:(\d+)", daemon.log.read_text())[1])
    return daemon


def get(daemon, path, method="GET"):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", daemon.port)) as connection:
        connection.request(method, path)
        response = connection.getresponse()
        return response.status, response.read().decode()


def scrape(daemon):
    lines = get(daemon, "/metrics")[1].splitlines()
    return {name: float(value) for name, value in (x.split() for x in lines if x[0] != "#")}


def work(daemon):
    with rankd.connect(daemon.address) as r:
        for _ in range(3):
            r.topk(np.arange(100.0), 2)
        with pytest.raises(rankd.Error, match="client-memory-limit of 1048576"):
            r.argsort(np.arange(1e6))
        return scrape(daemon)


def test_requests_times_memory_and_refusals_are_counted(watched):
    seen = work(watched)
    topk = 'operation="topk",engine="cpu"'
    assert seen[f'rankd_requests_total{{{topk},route="rows",status="OK"}}'] == 3
    assert seen['rankd_requests_total{operation="sort",engine="cpu",route="",status="TOO_LARGE"}']
    for phase in ("queue", "copy", "kernel"):
        assert seen[f"rankd_{phase}_seconds_count{{{topk}}}"] == 3
        assert seen[f'rankd_{phase}_seconds_bucket{{{topk},le="+Inf"}}'] == 3
    assert seen[f"rankd_kernel_seconds_sum{{{topk}}}"] > 0
    assert seen['rankd_refusals_total{limit="client-memory-limit"}'] == 1
    assert seen['rankd_refusals_total{limit="max-frame"}'] == 0
    assert seen["rankd_connections"] == 1 and seen["rankd_regions"] > 0
    assert seen['rankd_working_memory_limit_bytes{device="0",engine="cpu"}'] > 0


@pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is not on PATH")
def test_promtool_accepts_the_metrics(watched):
    work(watched)
    page = get(watched, "/metrics")[1]
    command = [shutil.which("promtool"), "check", "metrics"]
    result = subprocess.run(command, input=page, capture_output=True, text=True, env={})
    assert (result.returncode, result.stderr) == (0, "")


def test_a_draining_daemon_is_healthy_but_not_ready(watched):
    assert get(watched, "/healthz") == get(watched, "/readyz?verbose") == (200, "ok\n")
    with socket.socket(socket.AF_UNIX) as unfinished:
        unfinished.connect(watched.address.removeprefix("unix:"))
        unfinished.sendall(b"RKD1\x40\0\0\0\1\0\0\0\1\0\0\0")
        while not scrape(watched)["rankd_requests_in_flight"]:
            pass
        watched.process.terminate()
        while get(watched, "/readyz")[0] == 200:
            pass
        assert get(watched, "/readyz") == (503, "draining\n")
        assert get(watched, "/healthz") == (200, "ok\n")
    assert watched.process.wait(60) == 0


def test_other_requests_get_an_http_error(watched):
    assert get(watched, "/" + "x" * 5000)[0] == 404
    assert get(watched, "/metrics", "DELETE")[0] == 405
    assert get(watched, "/metrics", "HEAD") == (200, "")
    with socket.create_connection(("127.0.0.1", watched.port)) as peer:
        peer.sendall(b"RKD1\0\0\0\0")
        assert peer.recv(100).startswith(b"HTTP/1.1 400")


def test_idle_connections_do_not_keep_a_probe_out(watched):
    with contextlib.ExitStack() as stack:
        for _ in range(200):
            stack.enter_context(socket.create_connection(("127.0.0.1", watched.port)))
        assert get(watched, "/healthz")[0] == 200
        watched.process.terminate()
        assert watched.process.wait(60) == 0

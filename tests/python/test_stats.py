"""The daemon's statistics, through the package and through rankctl."""

import dataclasses
import json
import os
import pty
import re
import socket
import struct
import tempfile
import threading

import numpy as np
import pytest

import rankd
from rankd import Status

HEADER = struct.Struct("<4sIIHBB")
ODD_TEXT = b'\x1b[2J"\\\n\xc2\x9b\xff\xc3\xa9\xf0\x9f\x98\x80\xed\xa0\x80'
ODD_TEXT_SHOWN = '\\x1b[2J"\\\\x0a\\xc2\\x9b\\xff\xe9\U0001f600\\xed\\xa0\\x80'


@pytest.fixture
def busy(start_cpu_daemon, refused):
    """A daemon that has sorted three times, and has met a limit."""
    daemon = start_cpu_daemon("--max-regions", "1")
    with rankd.connect(daemon.address) as r:
        x = r.empty(100_000)
        for _ in range(3):
            r.sort(x, out=x)
        with refused("max-regions", Status.TOO_LARGE):
            r.empty(1)
        yield daemon, r


def sorts(report):
    return sum(row["count"] for row in report["requests"] if row["operation"] == "sort")


def test_the_package_counts_requests_and_refusals(busy):
    _, r = busy
    stats = r.stats()
    rows = {(row.operation, row.status): row for row in stats.requests}
    sort, refusal = rows["sort", Status.OK], rows["register", Status.TOO_LARGE]
    assert (sort.engine, sort.route, sort.count) == ("cpu", r.last_report.route, 3)
    assert 0 < sort.kernel_ns < stats.uptime_ns
    assert (refusal.engine, refusal.route, refusal.count, refusal.kernel_ns) == ("", "", 1, 0)
    assert (stats.connections, stats.requests_in_flight, stats.regions) == (1, 0, 1)
    assert {name: count for name, count in stats.refusals.items() if count} == {"max-regions": 1}


def test_rankctl_shows_the_same(busy, rankctl):
    daemon, r = busy
    sort = next(row for row in r.stats().requests if row.operation == "sort")
    report = json.loads(rankctl("--address", daemon.address, "stats", "--json"))
    assert dataclasses.asdict(sort) | {"status": "OK"} in report["requests"]
    assert report["refusals"] == r.stats().refusals and report["connections"] == 2
    assert report["devices"][0]["memory_limit_bytes"] == r.info().devices[0].memory_limit_bytes

    shown = rankctl("--address", daemon.address, "stats")
    amount, unit = re.search(rf"sort +cpu +{sort.route} +OK +3 .* (\S+) (\w+)\n", shown).groups()
    mean = sort.kernel_ns / 3 / {"us": 1e3, "ms": 1e6, "s": 1e9}[unit]
    assert float(amount) == pytest.approx(mean, abs=0.051)
    assert re.search(r"register +- +- +TOO_LARGE +1\n", shown)
    assert re.search(r"0  cpu +[\d.]+ \w+ of [\d.]+ [MGT]iB", shown)
    assert re.search(r"Limits that were met:\n +max-regions +1\n$", shown)
    assert "needs --watch" in rankctl("stats", "--interval", "1", status=2)


def test_watching_gives_rates_and_survives_a_restart(busy, start_rankctl):
    daemon, r = busy
    line = f"--address {daemon.address} stats --watch --json --interval 10ms"
    reports = map(json.loads, start_rankctl(*line.split()).stdout)
    assert sorts(next(reports)["recent"]) == 3
    assert sorts(next(reports)["recent"]) == 0
    r.sort(np.arange(5))
    report = next(report for report in reports if sorts(report) == 4)
    assert sorts(report["recent"]) == 1 and not any(report["recent"]["refusals"].values())
    rates = [row["per_second"] for row in report["recent"]["requests"] if row["count"] == 1]
    assert rates[0] == pytest.approx(1e9 / report["recent"]["interval_ns"], rel=1e-4)

    daemon.kill()
    assert next(report for report in reports if "error" in report)["status"] == "UNAVAILABLE"
    daemon.start("--engine", "cpu")
    report = next(report for report in reports if "error" not in report)
    assert sorts(report) == 0 and report["recent"]["interval_ns"] == report["uptime_ns"]


@pytest.mark.parametrize("is_terminal", [False, True])
def test_watching_redraws_a_terminal_alone(daemon, start_rankctl, monkeypatch, is_terminal):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty() if is_terminal else os.pipe()
    start_rankctl(
        *f"--address {daemon.address} stats --watch --interval 10ms".split(), stdout=theirs
    )
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as screen:
        while b"Requests in the last" not in shown:
            more = screen.read(100)
            assert more
            shown += more
    assert b"a second" in shown and shown.count(b"\x1b[H") == (2 if is_terminal else 0)


@pytest.fixture
def odd_daemon():
    """Puts ODD_TEXT wherever it can. Without `stats`, it answers that request with an error."""

    def field(number, data):
        return bytes([number << 3 | 2, len(data)]) + data

    def serve(stats):
        name = field(1, ODD_TEXT)
        info = name + field(2, ODD_TEXT) + field(3, field(2, ODD_TEXT)) + field(4, name)
        counted = field(7, name + field(3, ODD_TEXT) + b"\x28\x01") + field(8, name + b"\x10\x01")
        replies = {1: (0, info), 5: (0, counted) if stats else (13, field(2, ODD_TEXT))}
        with listener.accept()[0] as connection:
            while request := connection.recv(HEADER.size, socket.MSG_WAITALL):
                magic, _, number, method, *_ = HEADER.unpack(request)
                status, body = replies[method]
                connection.sendall(HEADER.pack(magic, len(body), number, method, 0, status) + body)

    def start(stats=True):
        threading.Thread(target=serve, args=[stats], daemon=True).start()
        return "--address", f"unix:{folder}/odd"

    with (
        tempfile.TemporaryDirectory(dir="/tmp") as folder,
        socket.socket(socket.AF_UNIX) as listener,
    ):
        listener.bind(f"{folder}/odd")
        listener.listen()
        yield start


def test_the_daemons_text_stays_text(odd_daemon, rankctl):
    assert rankctl(*odd_daemon(), "stats").count(ODD_TEXT_SHOWN) == 5
    assert rankctl(*odd_daemon(), "info").count(ODD_TEXT_SHOWN) == 4
    assert "\x1b" not in rankctl(*odd_daemon(stats=False), "stats", status=1)
    line = rankctl(*odd_daemon(), "stats", "--json")
    report, text = json.loads(line), ODD_TEXT.decode(errors="replace")
    assert line.isascii() and line.count("\n") == 1
    assert report["requests"][0]["route"] == text and report["refusals"] == {text: 1}

"""Peers that wait, stall or crowd in, and what happens to the others meanwhile."""

import contextlib
import os
import re
import select
import time
from pathlib import Path

import numpy as np
from conftest import PATIENCE_S, frame, pb, random_keys, sort_frame, wait_for

RECORD_START = b"\x17\x03\x03\x01\x00"
HELLO_START = b"\x16\x03\x01\x01\x00\x01"


def is_closed(peer):
    with contextlib.suppress(ConnectionResetError):
        return peer.recv(1) == b""
    return True


def large_reply_frame(number=1):
    """A request of 64 KiB for 2 MiB of padded indices."""
    request = pb.TopKRequest(
        shape={"length": 1 << 14},
        dtype=pb.DTYPE_U32,
        keys={"data": bytes(1 << 16)},
        k=1,
        width=1 << 18,
        out_indices={},
    )
    return frame(pb.METHOD_TOPK, request.SerializeToString(), number)


def test_max_connections_refuses_the_next_until_one_leaves(start, connect):
    daemon = start("--max-connections", "2")
    first, second = daemon.unix(), daemon.tls()
    assert first.sorts() and second.sorts()
    third = connect(daemon)
    third.send(sort_frame(random_keys(1 << 20)))
    assert "max-connections limit of 2" in third.last_words(pb.STATUS_BUSY)
    second.socket.close()
    wait_for(lambda: first.stats().connections == 1)
    assert connect(daemon).sorts()
    assert first.refusals() == {"max-connections": 1}


def test_waiting_handshakes_keep_no_client_out(start):
    daemon = start("--max-handshakes", "4", "--max-connections", "1", "--handshake-timeout", "600")
    waiting = [daemon.tcp() for _ in range(10)]
    client = daemon.tls()
    assert client.sorts()
    assert client.refusals() == {"max-handshakes": 7}
    assert all(is_closed(peer) for peer in waiting[:7])
    assert not select.select(waiting[7:], [], [], 0)[0]


def test_a_burst_of_handshakes_all_finish(start):
    daemon = start()
    clients = [daemon.tls(do_handshake_on_connect=False) for _ in range(20)]
    for client in clients:
        timeout = client.socket.gettimeout()
        client.socket.setblocking(False)
        with contextlib.suppress(OSError):
            client.socket.do_handshake()
        client.socket.settimeout(timeout)
    assert all(client.sorts() for client in clients)


def test_a_handshake_times_out_even_if_it_trickles(start):
    daemon = start("--handshake-timeout", "1")
    client, silent, slow = daemon.tls(), daemon.tcp(), daemon.tcp()
    slow.sendall(HELLO_START)
    while not select.select([slow], [], [], 0.3)[0]:
        slow.sendall(b"\0")
    assert is_closed(silent) and is_closed(slow)
    assert client.refusals() == {"handshake-timeout": 2}


def test_draining_ends_handshakes_and_answers_what_it_accepted(start):
    daemon = start("--handshake-timeout", "600", "--drain-timeout", "600")
    waiting, client, watcher = daemon.tcp(), daemon.tls(), daemon.unix()
    keys = random_keys(1 << 20)
    request = sort_frame(keys)
    client.send(request[:-1])
    wait_for(lambda: watcher.stats().host_bytes > keys.nbytes)
    daemon.process.terminate()
    assert is_closed(waiting)
    assert client.call(request[-1:], pb.SortResponse).keys == np.sort(keys).tobytes()
    assert client.socket.recv(1) == b""
    assert daemon.process.wait(PATIENCE_S) == 0  # though the client never closes


def test_stalled_clients_are_closed_and_idle_ones_are_not(start):
    daemon = start("--stall-timeout", "1")
    idle = [daemon.unix(), daemon.tls()]
    assert all(client.sorts() for client in idle)
    request, unfinished = sort_frame(random_keys(100)), []
    for connect in (daemon.unix, daemon.tls):
        for size in (3, len(request) - 1):
            unfinished.append(connect())
            unfinished[-1].send(request[:size])
        connect().send(b"".join(large_reply_frame() for _ in range(8)))
    for part in (RECORD_START[:2], RECORD_START):
        unfinished.append(daemon.tls())
        os.write(unfinished[-1].socket.fileno(), part)

    for client in unfinished:
        assert "stall-timeout limit of 1 s" in client.last_words(pb.STATUS_DEADLINE_EXCEEDED)
    wait_for(lambda: idle[0].stats().connections == len(idle))
    assert idle[1].refusals() == {"stall-timeout": len(unfinished) + 2}
    assert idle[1].stats().host_bytes < 1 << 16


def test_slow_progress_is_no_stall(start):
    daemon = start("--stall-timeout", "2")
    request = sort_frame(random_keys(100))
    writers, readers = [daemon.unix(), daemon.tls()], [daemon.unix(), daemon.tls()]
    for reader in readers:
        reader.send(b"".join(large_reply_frame() for _ in range(8)))
    for byte in request[:15]:
        for writer, reader in zip(writers, readers, strict=True):
            writer.send(bytes([byte]))
            reader.read(1 << 17)
        time.sleep(0.18)
    for writer in writers:
        writer.call(request[15:], pb.SortResponse)
        assert writer.refusals() == {}


def test_an_idle_daemon_sleeps(start):
    def activity():
        process = Path(f"/proc/{daemon.process.pid}")
        switches = re.findall(r"ctxt_switches:.*", (process / "status").read_text())
        return switches, (process / "stat").read_text().split()[13:15]

    def sleeps():
        before = activity()
        time.sleep(0.4)  # three of the periods at which it would look for stalls
        return activity() == before

    daemon = start("--stall-timeout", "1")
    assert daemon.unix().sorts(1 << 16) and daemon.tls().sorts(1 << 16)
    wait_for(sleeps)


def test_a_client_that_stops_reading_is_held_back_and_loses_nothing(start, connect):
    daemon = start()
    deaf, other, keys = connect(daemon), connect(daemon), random_keys(1000)
    request, sent = sort_frame(keys, out_indices={}), 0
    # A request this small goes whole into a socket that is ready for it.
    while select.select([], [deaf.socket], [], 0.3)[1]:
        deaf.send(request)
        sent += 1
        assert sent < 50000, "the daemon never stopped reading"
        # Only replies may pile up. Work that waits for an engine has a limit of its own.
        while other.stats().requests_in_flight:
            pass
    assert other.sorts()
    assert other.stats().host_bytes < 4 << 20
    expected = np.argsort(keys, kind="stable").tobytes()
    for _ in range(sent):
        assert pb.SortResponse.FromString(deaf.reply()[2]).indices == expected
    assert deaf.sorts()

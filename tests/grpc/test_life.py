"""Starting from an inherited socket, draining, and coming back from a fault."""

import socket
import subprocess

import grpc
import h2.connection
import h2.events
import pytest
from conftest import (
    Daemon,
    HealthStub,
    RankdStub,
    failure,
    health,
    holds_sorted,
    prefixed,
    sort_request,
    sorts,
)

from tests.access.conftest import BIN, PATIENCE_S, random_keys

HEALTH = health.HealthCheckResponse
KEYS_THAT_HANG = 66100  # in the daemon that tests/recovery builds
INHERIT_STDIN = ["sh", "-c", 'LISTEN_PID=$$ LISTEN_FDS=1 LISTEN_FDNAMES=grpc exec "$@" 3<&0', "sh"]


@pytest.fixture
def graceful(monkeypatch):
    """h2 takes any GOAWAY for the end of the connection, where HTTP/2 lets streams finish."""
    machine, state = (
        h2.connection.H2ConnectionStateMachine,
        h2.connection.ConnectionState.CLIENT_OPEN,
    )
    event = (state, h2.connection.ConnectionInputs.RECV_GOAWAY)
    monkeypatch.setitem(machine._transitions, event, (None, state))
    monkeypatch.setattr(h2.connection.H2Connection, "clear_outbound_data_buffer", lambda _: None)


def test_an_inherited_socket_named_grpc_serves_it(stack, security):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = security or ["--grpc-plaintext"]
        daemon = Daemon(stack, options, launcher=INHERIT_STDIN, stdin=listener)
        assert daemon.port == listener.getsockname()[1] and sorts(daemon.stub())


def test_an_inherited_socket_is_not_served_in_plain_text_unasked():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [*INHERIT_STDIN, BIN / "rankd", "--check-config"]
        done = subprocess.run(command, stdin=listener, capture_output=True, text=True)
    assert done.returncode == 2 and "tls-cert" in done.stderr


def test_draining_warns_and_then_serves_the_calls_that_were_on_their_way(start, graceful):
    daemon, keys = start(), random_keys(1000)
    wire, message = daemon.wire(), prefixed(sort_request(keys))
    begun = wire.open()
    wire.send(begun, message[:100], end=False)
    wire.sync()
    crossing, check = wire.open(), wire.open("/grpc.health.v1.Health/Check")
    wire.send(crossing, message)
    wire.send(check, prefixed(b""))

    daemon.process.terminate()
    wire.socket.recv(1, socket.MSG_PEEK)  # the warning has left, and the two calls have not
    assert wire.wait(h2.events.ConnectionTerminated).last_stream_id == 2**31 - 1
    assert wire.wait(h2.events.ConnectionTerminated).last_stream_id == check
    assert holds_sorted(wire.reply(crossing), keys)
    assert wire.reply(check).data == prefixed(HEALTH(status=HEALTH.NOT_SERVING))
    wire.send(begun, message[100:])
    assert holds_sorted(wire.reply(begun), keys)
    assert wire.socket.recv(1) == b""


def test_a_watcher_learns_of_draining_and_does_not_hold_it_up(start, security):
    daemon = start("--drain-timeout", "600", *security)
    with daemon.channel() as channel:
        watch = HealthStub(channel).Watch(health.HealthCheckRequest(), timeout=PATIENCE_S)
        assert next(watch).status == HEALTH.SERVING
        daemon.process.terminate()
        assert next(watch).status == HEALTH.NOT_SERVING
        assert watch.code() == grpc.StatusCode.UNAVAILABLE
    assert daemon.process.wait(PATIENCE_S) == 0


def test_peers_that_never_answer_do_not_hold_draining_up(start):
    daemon = start("--drain-timeout", "600", "--handshake-timeout", "600")
    silent, deaf = daemon.tcp(), daemon.wire()
    deaf.sync()
    daemon.process.terminate()
    assert silent.recv(1) == b""
    with deaf.socket, deaf.socket.makefile("rb") as rest:
        assert rest.read().endswith(b"the daemon is shutting down")
    assert daemon.process.wait(PATIENCE_S) == 0


def test_a_fault_fails_the_calls_and_the_same_port_serves_again(start):
    daemon = start("--hang-timeout", "1", program=BIN / "faulty/rankd")
    channel = daemon.channel()
    stub = RankdStub(channel)
    watch = HealthStub(channel).Watch(health.HealthCheckRequest(), timeout=PATIENCE_S)
    assert next(watch).status == HEALTH.SERVING
    code, status, message = failure(stub.Sort, sort_request(random_keys(KEYS_THAT_HANG)))
    assert (code, status) == ("UNAVAILABLE", "DEVICE_FAULT") and "has hung" in message
    assert next(watch).status == HEALTH.NOT_SERVING
    assert sorts(stub, wait_for_ready=True)
    assert daemon.log().count(f"listening on grpc://127.0.0.1:{daemon.port}") == 2

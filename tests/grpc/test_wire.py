"""What only a bare HTTP/2 client can send: odd framing, bad framing, deadlines and resets."""

import contextlib

import h2.events
import pytest
from conftest import holds_sorted, prefixed, sort_request

from tests.access.conftest import frame, pb, random_keys, wait_for

KEYS = random_keys(100)
MESSAGE = prefixed(sort_request(KEYS))


def test_a_message_may_be_cut_into_frames_in_any_way(start, security):
    wire = start(*security).wire()
    assert wire.sorts(frame_bytes=1)
    assert wire.sorts(300_000, frame_bytes=100_003)
    assert wire.sorts(300_000, frame_bytes=200_000, pad_length=255)


def test_large_messages_may_be_interleaved(start):
    wire = start().wire()
    inputs = {wire.open(): random_keys(200_000, seed) for seed in range(3)}
    messages = {stream: prefixed(sort_request(keys)) for stream, keys in inputs.items()}
    for at in range(0, 900_000, 150_000):
        for stream, message in messages.items():
            wire.send(stream, message[at : at + 150_000], end=at == 750_000)
    assert all(holds_sorted(wire.reply(stream), keys) for stream, keys in inputs.items())


def test_bad_framing_ends_only_its_own_call(start):
    daemon = start()
    wire = daemon.wire()
    for data, headers, status, cause in [
        (b"", {}, "UNSUPPORTED", "got none"),
        (MESSAGE * 2, {}, "UNSUPPORTED", "got a second"),
        (MESSAGE[:3], {}, "MALFORMED", "in the middle of a message"),
        (MESSAGE[:-1], {}, "MALFORMED", "in the middle of a message"),
        (prefixed(b"", flag=2), {}, "MALFORMED", "begins with 2"),
        (MESSAGE, {"grpc-timeout": "5"}, "MALFORMED", 'grpc-timeout is "5"'),
        (MESSAGE, {"grpc-timeout": "-1S"}, "MALFORMED", 'grpc-timeout is "-1S"'),
        (MESSAGE, {"padding": "x" * 20000}, "TOO_LARGE", "bytes of metadata"),
    ]:
        reply = wire.call(data, headers=headers)
        assert reply.status == status and cause in reply.message and not reply.data
        assert wire.sorts()
    assert (daemon.stats().requests_in_flight, daemon.stats().host_bytes) == (0, 0)


def test_headers_that_unpack_to_megabytes_reset_their_stream(start):
    wire = start().wire()
    start_of_call = [(":method", "POST"), (":scheme", "http"), (":authority", "a"), (":path", "/")]
    wire.http2.send_headers(1, start_of_call + [("again", "x" * 2000)] * 2000)
    wire.wait(h2.events.StreamReset, 1)
    assert wire.sorts()


def test_what_is_not_grpc_gets_an_http_error(start):
    wire = start().wire()
    for headers, status in [
        ({"content-type": "application/json"}, "415"),
        ({"content-type": "application/grpc-web"}, "415"),
        ({":method": "GET"}, "405"),
    ]:
        assert wire.call(MESSAGE, headers=headers).headers[":status"] == status
    assert wire.sorts(headers={"content-type": "application/grpc+proto"})


@pytest.mark.parametrize("words", [b"GET / HTTP/1.1\r\n\r\n", frame(pb.METHOD_INFO)])
def test_another_protocol_is_closed(start, words):
    daemon = start()
    peer = daemon.tcp()
    peer.sendall(words)
    with contextlib.suppress(ConnectionResetError):
        while peer.recv(4096):
            pass
    assert daemon.stats().connections == 1 and daemon.wire().sorts()


def test_the_daemon_itself_keeps_a_deadline(start):
    wire = start().wire()
    reply = wire.call(MESSAGE, headers={"grpc-timeout": "1n"})
    assert reply.headers["grpc-status"] == "4" and "waited for an engine" in reply.message

    stream = wire.open(headers={"grpc-timeout": "1u"})
    wire.sync()
    wire.send(stream, MESSAGE)
    assert "before the request had arrived" in wire.reply(stream).message

    for timeout in ("60000000u", "60000m", "60S", "1M", "99999999H"):
        assert wire.sorts(headers={"grpc-timeout": timeout})


def test_a_reset_cancels_a_call_wherever_it_is(start):
    daemon = start()
    wire, large = daemon.wire(), prefixed(sort_request(random_keys(1 << 20)))
    for data, is_whole in [(b"", False), (large[:100_000], False), (MESSAGE, True)]:
        stream = wire.open()
        wire.send(stream, data, end=is_whole)
        wire.http2.reset_stream(stream)
        wire.sync()
    assert daemon.endings()["sort", "CANCELLED"] == 3

    for until in (h2.events.PingAckReceived, h2.events.DataReceived):  # running, and being sent
        stream = wire.open()
        wire.send(stream, large)
        wire.http2.ping(bytes(8))
        wire.wait(until)
        wire.http2.reset_stream(stream)
    assert wire.sorts()
    wait_for(lambda: (daemon.stats().requests_in_flight, daemon.stats().host_bytes) == (0, 0))


def test_a_disconnect_frees_every_call(start):
    daemon = start()
    wire = daemon.wire({h2.settings.SettingCodes.INITIAL_WINDOW_SIZE: 0})
    wire.send(wire.open(), MESSAGE)
    wire.send(wire.open(), MESSAGE[:50], end=False)
    wire.send(wire.open("/grpc.health.v1.Health/Watch"), prefixed(b""))
    wire.sync()
    assert daemon.stats().host_bytes
    wire.socket.close()
    wait_for(lambda: (daemon.stats().connections, daemon.stats().host_bytes) == (1, 0))

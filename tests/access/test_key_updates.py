"""A client that changes its keys all the time. Python's ssl cannot, so this calls OpenSSL."""

import ctypes
import select

import numpy as np
import pytest
from conftest import Client, pb, random_keys, sort_frame

libssl = ctypes.CDLL("libssl.so.3")
for constructor in (libssl.TLS_client_method, libssl.SSL_CTX_new, libssl.SSL_new):
    constructor.restype = type("Handle", (ctypes.c_void_p,), {})  # a subclass stays a pointer
PEM, UPDATE_REQUESTED = 1, 1


class RekeyingStream:
    def __init__(self, connected):
        connected.setblocking(True)
        context = libssl.SSL_CTX_new(libssl.TLS_client_method())
        libssl.SSL_CTX_use_certificate_file(context, b"client.pem", PEM)
        libssl.SSL_CTX_use_PrivateKey_file(context, b"client.key", PEM)
        self.tls = libssl.SSL_new(context)
        libssl.SSL_set_fd(self.tls, connected.fileno())
        assert libssl.SSL_connect(self.tls) == 1

    def sendall(self, data):
        assert libssl.SSL_key_update(self.tls, UPDATE_REQUESTED) == 1
        assert libssl.SSL_write(self.tls, data, len(data)) == len(data)

    def recv(self, size):
        room = ctypes.create_string_buffer(size)
        received = libssl.SSL_read(self.tls, room, size)
        return room.raw[: max(received, 0)]


@pytest.mark.parametrize("count", [1000, 5000])
def test_keys_may_change_while_replies_wait_for_room(start, count):
    connected, keys = start("--max-requests", "100000").tcp(), random_keys(count)
    client, request, sent = Client(RekeyingStream(connected)), sort_frame(keys, out_indices={}), 0
    while select.select([], [connected], [], 0.2)[1]:
        client.send(request)
        sent += 1
    expected = np.argsort(keys, kind="stable").tobytes()
    for _ in range(sent):
        assert pb.SortResponse.FromString(client.reply()[2]).indices == expected

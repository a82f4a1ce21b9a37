"""Resident buffers and chains over TLS, where they are the way past the frame limit."""

import json

import numpy as np
from conftest import frame, pb, random_keys, wait_for

PIECE_BYTES = 60000


def allocate(client, size_bytes):
    request = pb.RegisterRequest(kind=pb.REGION_KIND_RESIDENT, size_bytes=size_bytes)
    encoded = frame(pb.METHOD_REGISTER, request.SerializeToString())
    return client.call(encoded, pb.RegisterResponse).region


def read_request(region, start, size):
    items = {"region": region, "offset": start, "length": size}
    return pb.CopyRequest(shape={"length": size}, items=items, out_items={})


def test_one_chain_sorts_more_than_fits_a_frame(start):
    client, keys = start("--max-frame", "64K").tls(), random_keys(20 * PIECE_BYTES // 4)
    data, region = keys.tobytes(), allocate(client, keys.nbytes)
    starts, steps = range(0, len(data), PIECE_BYTES), []
    for at in starts:
        write = pb.CopyRequest(
            shape={"length": PIECE_BYTES},
            items={"data": data[at : at + PIECE_BYTES]},
            out_items={"region": region, "offset": at, "length": PIECE_BYTES},
        )
        steps.append((pb.METHOD_COPY, write))
    whole = {"region": region, "length": len(data)}
    shape = {"length": len(keys)}
    sort = pb.SortRequest(shape=shape, dtype=pb.DTYPE_U32, keys=whole, out_keys=whole)
    steps.append((pb.METHOD_SORT, sort))
    steps += [(pb.METHOD_COPY, read_request(region, at, PIECE_BYTES)) for at in starts]

    for after, (method, request) in enumerate(steps):
        request.options.chain, request.options.after = 1, after
        client.send(frame(method, request.SerializeToString(), after + 1))
    replies = [client.reply() for _ in steps]
    assert [reply[:2] for reply in replies] == [(i + 1, pb.STATUS_OK) for i in range(len(steps))]
    pieces = [pb.CopyResponse.FromString(body).items for _, _, body in replies[-len(starts) :]]
    assert b"".join(pieces) == np.sort(keys).tobytes()


def test_a_buffer_is_its_connections_alone_and_ends_with_it(start):
    daemon = start()
    owner, other = daemon.tls(), daemon.tls()
    request = frame(pb.METHOD_COPY, read_request(allocate(owner, 8), 0, 8).SerializeToString())
    assert owner.call(request, pb.CopyResponse).items == bytes(8)
    other.send(request)
    assert other.reply()[1] == pb.STATUS_NOT_FOUND
    assert other.stats().resident_bytes == 8
    owner.socket.close()
    wait_for(lambda: other.stats().resident_bytes == 0)


def test_rankctl_shows_the_resident_bytes(start):
    daemon = start()
    allocate(daemon.tls(), 3 << 20)
    stats = ["stats", "--address", f"unix:{daemon.path}"]
    assert json.loads(daemon.rankctl(*stats, "--json").stdout)["resident_bytes"] == 3 << 20
    assert "resident 3" in daemon.rankctl(*stats).stdout

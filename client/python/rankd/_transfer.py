"""Moving bytes between host arrays and a resident buffer, in pieces.

Pinning much memory is slow, and PCIe is faster than one thread's memcpy. So each piece is a call
of its own, staged through a small pooled buffer. Some threads fill theirs while others' are sent.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arrays as arrays
from . import _copying as copying
from ._args import CopyArgs
from ._arrays import Array
from ._call import Call
from ._connection import Connection
from ._daemon_call import DaemonCall
from ._library import ENGINES, Options
from ._waiting import NEVER, Deadline, share_out

_MAX_REMOTE_THREADS = 2  # one connection, which a second piece keeps busy
_CANCEL_S = 1.1  # for the pieces in flight to be cancelled, or given up on

Place = Callable[[Call, CopyArgs, slice], None]  # gives a call the arrays of one piece


def write(connection: Connection, engine: str, address: int, source: Array) -> None:
    flat = flatten(source)

    def place(call: Call, args: CopyArgs, piece: slice) -> None:
        args.items, args.out_items = call.read(flat[piece]), address + piece.start * flat.itemsize

    _in_pieces(connection, engine, len(flat), flat.itemsize, place, _is_shared(connection, flat))


def write_parts(
    connection: Connection, engine: str, address: int, parts: copying.Parts, deadline: Deadline
) -> None:
    def place(call: Call, args: CopyArgs, piece: slice) -> None:
        staged, args.items = call.reserve(piece.stop - piece.start, parts.dtype)
        parts.copy_piece(staged, piece.start)
        args.out_items = address + piece.start * parts.dtype.itemsize

    _in_pieces(connection, engine, len(parts), parts.dtype.itemsize, place, False, deadline)


def read(
    connection: Connection, engine: str, address: int, target: Array, deadline: Deadline = NEVER
) -> None:
    """`target` is packed."""
    flat = flatten(target)

    def place(call: Call, args: CopyArgs, piece: slice) -> None:
        part = flat[piece]
        args.items, args.out_items = (
            address + piece.start,
            call.write(part.shape, part.dtype, part)[1],
        )

    _in_pieces(connection, engine, len(flat), 1, place, _is_shared(connection, flat), deadline)


def flatten(x: Array) -> NDArray[Any]:
    """`x` with one axis: as bytes if it is packed, or else strided, for staging to pack."""
    if not isinstance(x, np.ndarray):
        packed = x.detach().cpu().contiguous().as_strided((x.numel(),), (1,))
        x = packed.view(sys.modules["torch"].uint8).numpy()
    flat: NDArray[Any] = x.reshape(-1)
    return flat.view(np.uint8) if flat.flags.c_contiguous and flat.nbytes else flat


def _is_shared(connection: Connection, flat: NDArray[Any]) -> bool:
    is_plain = flat.flags.c_contiguous and not connection.is_remote
    return is_plain and connection.handle.is_shared(arrays.address_of(flat))


def _in_pieces(
    connection: Connection,
    engine: str,
    length: int,
    item_bytes: int,
    place: Place,
    is_one_piece: bool,
    deadline: Deadline = NEVER,
) -> None:
    if not length * item_bytes:
        return
    piece_bytes, threads = copying.PIECE_BYTES, copying.count_threads()
    if connection.is_remote:
        piece_bytes = min(piece_bytes, connection.limits["max-frame"] // 2)
        threads = _MAX_REMOTE_THREADS
    step = length if is_one_piece else max(1, piece_bytes // item_bytes)
    options = Options(ENGINES.index(engine))

    def move(start: int, interrupted: threading.Event | None = None) -> None:
        end = min(start + step, length)
        with DaemonCall(connection, np.empty(0), options) as call:
            call.interrupted = interrupted
            args = CopyArgs(length=(end - start) * item_bytes)
            place(call, args, slice(start, end))
            call.run(args)

    if length <= step and deadline is NEVER:
        report = connection.this_thread.report  # a transfer must not replace last_report
        move(0)
        connection.this_thread.report = report
        return
    # A thread that is still making its staging buffer after the grace will send nothing.
    threads = min(threads, connection.limits["max-requests"])
    share_out(move, range(0, length, step), threads, deadline, _CANCEL_S)

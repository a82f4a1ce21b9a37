"""Moves the rows of an Arrow column: on the GPU if it or their order is there, or else here."""

from __future__ import annotations

import functools
import itertools
from typing import Any

import numpy as np
import pyarrow as pa

from . import _buffers as buffers
from ._args import GatherColumnArgs
from ._arrays import address_of, dtype_code
from ._call import Call
from ._errors import Error, Status
from ._frames import Rows
from ._local import Local

_FEW = 8  # a selection of under one row in so many is not worth moving the whole column for


def gather(ordering: Call, local: Local, column: pa.ChunkedArray, rows: Rows) -> pa.ChunkedArray:
    """`rows` are from the call `ordering`, and name no row twice."""
    is_few = _FEW * len(rows) < len(column)
    is_worth_sending = (
        buffers.layout_of(column.type) and not is_few and ordering.lies_on_gpu(address_of(rows))
    )
    if len(rows) and (is_worth_sending or buffers.lies_on_gpu(ordering, column)):
        with ordering.part():
            return pa.chunked_array(_gather_flat(ordering, column, rows))
    if column.num_chunks > 1 and len(rows) and is_few:
        column, rows = _pick_from_chunks(column, rows)
    if not len(rows) or not buffers.layout_of(column.type) or not _has_kernels(local):
        return pa.chunked_array(_take(column, rows))
    with local._call(rows, "rows", "auto", None) as call:
        return pa.chunked_array(_gather_flat(call, column, rows))


@functools.cache
def _has_kernels(local: Local) -> bool:
    """A build of the client alone has none."""
    try:
        return local._cpu is not None
    except Error as error:
        if error.status != Status.NOT_FOUND:
            raise
        return False


def _take(x: Any, rows: Rows) -> Any:
    try:
        return x.take(rows)
    except pa.ArrowNotImplementedError:  # slow, but any type can be sliced
        slices = pa.chunked_array([x] if isinstance(x, pa.Array) else x)
        parts = [chunk for row in rows for chunk in slices.slice(row, 1).chunks if len(chunk)]
        joined = pa.concat_arrays(parts) if parts else pa.chunked_array([], x.type).combine_chunks()
        return joined if isinstance(x, pa.Array) else pa.chunked_array([joined])


def _pick_from_chunks(column: pa.ChunkedArray, rows: Rows) -> tuple[pa.ChunkedArray, Rows]:
    """A column of only those rows, and where in it each of them lies."""
    starts = np.cumsum([0, *map(len, column.chunks)])
    owners = np.searchsorted(starts, rows, "right") - 1
    order = np.argsort(owners.astype(np.min_scalar_type(column.num_chunks)), kind="stable")
    shares = np.split(rows[order], np.cumsum(np.bincount(owners))[:-1])
    picked = [
        _take(column.chunk(at), share - starts[at]) for at, share in enumerate(shares) if len(share)
    ]
    places = np.empty_like(rows)
    places[order] = np.arange(len(rows))
    return pa.chunked_array(picked), places


def _gather_flat(call: Call, column: pa.ChunkedArray, rows: Rows) -> list[pa.Array]:
    source, length = buffers.place(call, column), len(rows)
    args = GatherColumnArgs(length=length, other_length=len(column), **source.fields())
    args.index_type, args.indices = dtype_code(rows.dtype), call.read(rows)
    size, offsets, validity = length * source.item_bytes or -(-length // 8), None, None
    if source.offsets:
        offsets, args.out_offsets = call.reserve(length + 1, buffers.offset_dtype(source))
        size = source.values_bytes
        if length < len(column):  # the offsets alone say how much less is needed
            call.run(args)
            size = int(call.fetch(offsets[-1:])[0])
        args.out_values_bytes = size
    if source.validity:
        validity, args.out_validity = call.reserve(-(-length // 8), buffers.BYTE)
    values, args.out_values = call.reserve(size, buffers.BYTE)
    call.run(args)
    validity, offsets, values = (
        x if x is None else call.fetch(x) for x in (validity, offsets, values)
    )
    if offsets is not None and source.type != getattr(buffers.layout_of(column.type), "type", 0):
        return _narrow(column.type, validity, offsets, values)
    return [_array(column.type, length, validity, *[offsets] * (offsets is not None), values)]


def _array(kind: pa.DataType, length: int, *parts: Any) -> pa.Array:
    shared = [None if part is None else pa.py_buffer(part) for part in parts]
    return pa.Array.from_buffers(kind, length, shared)


def _narrow(kind: pa.DataType, validity: Any, offsets: Rows, values: Any) -> list[pa.Array]:
    """Cuts values that have 64-bit offsets into chunks that 32 bits can span."""
    length, cuts = len(offsets) - 1, [0]
    while cuts[-1] < length:
        bound = offsets[cuts[-1]] + buffers.MOST_BINARY_BYTES
        cuts.append(int(np.searchsorted(offsets, bound, "right")) - 1)
    chunks = []
    for first, end in itertools.pairwise(cuts):
        bits = None
        if validity is not None:
            flags = np.unpackbits(validity, count=end, bitorder="little")[first:]
            bits = np.packbits(flags, bitorder="little")
        own = (offsets[first : end + 1] - offsets[first]).astype(np.int32)
        chunks.append(_array(kind, end - first, bits, own, values[offsets[first] : offsets[end]]))
    return chunks

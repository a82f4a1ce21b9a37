"""Puts the buffers of an Arrow column where a kernel can read them, with its chunks joined."""

from __future__ import annotations

from typing import Any, NamedTuple, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ._args import COLUMN_TYPES, DTYPES
from ._call import Call
from ._copying import Parts
from ._library import MAX_ITEM_BYTES

NUMBER, BOOLEAN, DECIMAL, FIXED_BINARY, BINARY, LARGE_BINARY = map(
    COLUMN_TYPES.index, ("number", "boolean", "decimal", "fixed_binary", "binary", "large_binary")
)
BYTE = np.dtype(np.uint8)
MOST_BINARY_BYTES = 2**31 - 1  # of values with 32-bit offsets


class Column(NamedTuple):
    """As rankd_column."""

    type: int
    dtype: int = 0
    item_bytes: int = 0
    first_bit: int = 0
    values_bytes: int = 0
    values: int | None = None
    offsets: int | None = None
    validity: int | None = None

    def fields(self) -> dict[str, int | None]:
        """For an operation that has one column."""
        return {f"column_{name}": value for name, value in self._asdict().items()}


def layout_of(kind: pa.DataType) -> Column | None:
    """How the kernels read a type, with no buffers yet. None if they cannot."""
    types = pa.types
    if types.is_boolean(kind):
        return Column(BOOLEAN)
    if types.is_string(kind) or types.is_binary(kind):
        return Column(BINARY)
    if types.is_large_string(kind) or types.is_large_binary(kind):
        return Column(LARGE_BINARY)
    if types.is_decimal(kind) and kind.byte_width > 8:
        return Column(DECIMAL, item_bytes=kind.byte_width)
    if types.is_fixed_size_binary(kind):
        fits = 0 < kind.byte_width <= MAX_ITEM_BYTES
        return Column(FIXED_BINARY, item_bytes=kind.byte_width) if fits else None
    is_time = types.is_temporal(kind) and not types.is_interval(kind)
    if types.is_floating(kind):
        family = "float"
    elif types.is_unsigned_integer(kind):
        family = "uint"
    elif types.is_integer(kind) or types.is_decimal(kind) or is_time:
        family = "int"
    else:
        return None
    return Column(NUMBER, DTYPES.index(f"{family}{kind.bit_width}"), kind.byte_width)


def offset_dtype(column: Column) -> np.dtype[Any]:
    return np.dtype(np.int32 if column.type == BINARY else np.int64)


def place_key(call: Call, column: pa.ChunkedArray) -> Column:
    """As `place`, but only once in a call, since a key is often gathered or reduced afterwards."""
    if id(column) not in call.columns:
        call.columns[id(column)] = column, place(call, column)
    return place(call, column)


def lies_on_gpu(call: Call, column: pa.ChunkedArray) -> bool:
    return id(column) in call.columns and call.lies_on_gpu(place(call, column).values or 0)


def place(call: Call, column: pa.ChunkedArray) -> Column:
    """For a type that has a layout. Binary values of 2 GiB or more become large ones."""
    if id(column) in call.columns:
        return cast(Column, call.columns[id(column)][1])
    layout = layout_of(column.type)
    assert layout
    chunks = [chunk for chunk in column.chunks if len(chunk)]
    if column.null_count:
        layout = layout._replace(validity=_place_bits(call, chunks, 0))
    if layout.type == BOOLEAN:
        return layout._replace(values=_place_bits(call, chunks, 1))
    if width := layout.item_bytes:
        parts = [
            _view(chunk, 1, BYTE, chunk.offset * width, len(chunk) * width) for chunk in chunks
        ]
        return layout._replace(values=call.read_parts(Parts(parts, BYTE)))
    return _place_binary(call, chunks, layout)


def _view(chunk: pa.Array, buffer: int, dtype: Any, first: int, count: int) -> NDArray[Any]:
    return np.frombuffer(chunk.buffers()[buffer] or b"", dtype, count, first * dtype.itemsize)


def _place_bits(call: Call, chunks: list[pa.Array], buffer: int) -> int:
    """The validity (buffer 0) or the booleans. Joining them also makes them begin at bit 0."""
    parts = [
        pa.Array.from_buffers(pa.bool_(), len(chunk), [None, bits], 0, chunk.offset)
        if (bits := chunk.buffers()[buffer])
        else pa.repeat(True, len(chunk))
        for chunk in chunks
    ]
    joined = pa.concat_arrays([pa.array([], pa.bool_()), *parts])
    return call.read(_view(joined, 1, BYTE, 0, -(-len(joined) // 8)))


def _place_binary(call: Call, chunks: list[pa.Array], layout: Column) -> Column:
    offsets: list[NDArray[Any]] = []
    shifts, values, total = [], [], 0
    for chunk in chunks:
        own = _view(chunk, 1, offset_dtype(layout), chunk.offset, len(chunk) + 1)
        start, end = int(own[0]), int(own[-1])
        values.append(_view(chunk, 2, BYTE, start, end - start))
        offsets.append(own[1:] if offsets else own)
        shifts.append(total - start)
        total += end - start
    if total > MOST_BINARY_BYTES:
        layout = layout._replace(type=LARGE_BINARY)
    return layout._replace(
        values_bytes=total,
        values=call.read_parts(Parts(values, BYTE)),
        offsets=call.read_parts(Parts(offsets, offset_dtype(layout), shifts)) if chunks else None,
    )

"""The sum, minimum, maximum, mean and count of an Arrow column in each group of rows."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from . import _buffers as buffers
from . import _row_order as row_order
from ._args import DTYPES, LAYOUT_SEGMENTS, ReduceColumnArgs
from ._call import Call
from ._errors import invalid
from ._row_order import Groups

NAMES = ("sum", "min", "max", "mean", "count")

_INT128 = np.dtype([("low", np.uint64), ("high", np.int64)])
_DECIMAL_DIGITS = 38  # the most that 128 bits are declared to hold


def compares(kind: pa.DataType) -> bool:
    """Whether `reduce` finds this type's minimum and maximum. If not, a sort must."""
    layout = buffers.layout_of(kind)
    return layout is not None and layout.type == buffers.NUMBER


def check(kind: pa.DataType, name: str, label: str) -> None:
    types = pa.types
    adds = any(test(kind) for test in (types.is_integer, types.is_floating, types.is_boolean))
    adds |= types.is_null(kind) or (types.is_decimal(kind) and kind.byte_width <= 16)
    if name in ("sum", "mean") and not adds and not (name == "sum" and types.is_duration(kind)):
        raise invalid(f"{label} holds {kind}, which has no {name}; convert it to numbers")


def reduce(
    call: Call, groups: Groups, column: pa.ChunkedArray, names: list[str], label: str
) -> dict[str, pa.Array]:
    """Each result is null for a group that has no values, except for the count."""
    kind, count = column.type, len(groups.offsets) - 1
    if set(names) == {"count"}:
        valid = column.is_valid()
        flags = [
            pa.Array.from_buffers(c.type, len(c), [c.buffers()[1]] * 2, -1, c.offset)
            for c in valid.chunks
        ]
        column = pa.chunked_array(flags, pa.bool_())
    elif pa.types.is_boolean(kind) or pa.types.is_null(kind):
        column = column.cast(pa.int8())
    source = buffers.place(call, column)
    args = ReduceColumnArgs(layout=LAYOUT_SEGMENTS, rows=count, **source.fields())
    args.length = args.other_length = len(column)
    args.offsets, args.indices = call.read(groups.offsets), call.read(groups.rows)
    args.index_type = row_order.INDEX_CODE
    counts, args.out_counts = call.reserve(count, np.dtype(np.int64))
    found = {"count": counts}
    if "sum" in names or "mean" in names:
        dtype = np.dtype(np.float64) if pa.types.is_floating(kind) else _INT128
        found["sum"], args.out_sums = call.reserve(count, dtype)
    if "min" in names:
        found["min"], args.out_mins = call.reserve(count, np.dtype(DTYPES[source.dtype]))
    if "max" in names:
        found["max"], args.out_maxes = call.reserve(count, np.dtype(DTYPES[source.dtype]))
    call.run(args)
    found = {name: call.fetch(result) for name, result in found.items()}
    counts = found["count"]

    results = {}
    for name in names:
        if name == "count":
            results[name] = pa.array(counts)
        elif name == "sum":
            results[name] = _sums(found["sum"], counts, kind, label)
        elif name == "mean":
            means = (
                _rounded(found["sum"]) / np.maximum(counts, 1) / 10.0 ** getattr(kind, "scale", 0)
            )
            results[name] = _array(pa.float64(), means, counts)
        else:
            results[name] = _array(kind, found[name], counts)
    return results


def _array(kind: pa.DataType, values: NDArray[Any], counts: NDArray[Any]) -> pa.Array:
    validity = None if counts.all() else pa.py_buffer(np.packbits(counts > 0, bitorder="little"))
    return pa.Array.from_buffers(
        kind, len(values), [validity, pa.py_buffer(np.ascontiguousarray(values))]
    )


def _fit_int64(sums: NDArray[Any]) -> Any:
    return sums["high"] == sums["low"].view(np.int64) >> 63


def _rounded(sums: NDArray[Any]) -> NDArray[Any]:
    if sums.dtype != _INT128:
        return sums
    return np.where(
        _fit_int64(sums), sums["low"].view(np.int64), sums["high"] * 2.0**64 + sums["low"]
    )


def _sums(sums: NDArray[Any], counts: NDArray[Any], kind: pa.DataType, label: str) -> pa.Array:
    if pa.types.is_floating(kind):
        return _array(pa.float64(), sums, counts)
    if pa.types.is_decimal(kind):
        result, values, fits = (
            pa.decimal128(_DECIMAL_DIGITS, kind.scale),
            sums,
            np.ones(len(sums), bool),
        )
        for at in np.flatnonzero(~_fit_int64(sums)):
            low, high = sums[at].item()
            fits[at] = abs((high << 64) + low) < 10**_DECIMAL_DIGITS
    elif pa.types.is_unsigned_integer(kind):
        result, values, fits = pa.uint64(), sums["low"], sums["high"] == 0
    else:
        result = kind if pa.types.is_duration(kind) else pa.int64()
        values, fits = sums["low"], _fit_int64(sums)
    if not fits.all():
        raise invalid(
            f"the sum of {label} in group {fits.argmin()} does not fit {result}; "
            "convert the column to float64 for a rounded result"
        )
    return _array(result, values, counts)

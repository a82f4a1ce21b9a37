"""Sort and top-k: Python's arguments into librankd's."""

from __future__ import annotations

import math
from ctypes import sizeof
from typing import Any

import numpy as np

from . import _arrays as arrays
from . import _numbers as numbers
from ._arrays import Array, Shape
from ._call import Call
from ._errors import invalid
from ._library import LAYOUT_ROWS, LAYOUT_SEGMENTS, SortArgs, TopkArgs


def _describe(call: Call, args: SortArgs | TopkArgs, offsets: Any) -> Array | None:
    """Fills in the keys' shape and type. Returns the offsets, on the host."""
    keys = call.keys
    args.size = sizeof(args)
    args.dtype = arrays.dtype_code(keys.dtype)
    args.length = keys.shape[-1]
    if offsets is None:
        args.layout, args.rows = LAYOUT_ROWS, math.prod(keys.shape[:-1])
        return None
    if keys.ndim != 1:
        raise invalid(f"offsets divide one axis, but the keys have shape {tuple(keys.shape)}")
    offsets = numbers.vector(arrays.to_numpy(offsets, "offsets"), "offsets", "int64")
    if not len(offsets):
        raise invalid("offsets is empty; n segments take n + 1 offsets")
    args.layout, args.rows, args.offsets = LAYOUT_SEGMENTS, len(offsets) - 1, call.read(offsets)
    return offsets


def _pair(out: Any) -> tuple[Any, Any]:
    if out is None:
        return None, None
    if not isinstance(out, tuple | list) or len(out) != 2:
        raise invalid("there are two results, so out must be a pair of arrays")
    return out[0], out[1]


def _margins(offsets: Array | None, length: int) -> list[slice]:
    """What lies outside every segment, which the daemon does not write."""
    if offsets is None:
        return []
    spans = ((0, int(offsets[0])), (int(offsets[-1]), length))
    return [slice(start, end) for start, end in spans if start < end]


def _run_sort(
    call: Call, args: SortArgs, offsets: Array | None, moves: list[tuple[Array, Array]]
) -> None:
    """`moves` pairs each result with its input, which may be the same memory."""
    margins = _margins(offsets, args.length)
    kept = [(result, at, arrays.clone(x[at])) for result, x in moves for at in margins]
    call.run(call.connection.library.rankd_sort_submit, args)
    for result, at, original in kept:
        result[at] = original


def sort(call: Call, descending: bool, offsets: Any, out: Any) -> Array:
    keys, args = call.keys, SortArgs(descending=descending)
    offsets = _describe(call, args, offsets)
    args.keys = call.read(keys)
    result, args.out_keys = call.write(keys.shape, keys.dtype, out, over=args.keys)
    _run_sort(call, args, offsets, [(result, keys)])
    return result


def argsort(call: Call, descending: bool, offsets: Any, out: Any) -> Array:
    keys, args = call.keys, SortArgs(descending=descending)
    offsets = _describe(call, args, offsets)
    index_dtype = numbers.index_dtype(keys, out)
    args.index_type = arrays.dtype_code(index_dtype)
    args.keys = call.read(keys)
    indices, args.out_indices = call.write(keys.shape, index_dtype, out)
    call.run(call.connection.library.rankd_sort_submit, args)
    for at in _margins(offsets, args.length):
        indices[at] = -1
    return indices


def check_values(keys: Array, values: Array) -> None:
    if values.shape != keys.shape:
        raise invalid(
            f"the keys have shape {tuple(keys.shape)}, but the values have {tuple(values.shape)}"
        )
    if values.itemsize not in (1, 2, 4, 8, 16) or getattr(values.dtype, "hasobject", False):
        raise invalid(f"the values are {values.dtype}, not plain data of 1, 2, 4, 8 or 16 bytes")


def sort_by_key(
    call: Call, values: Any, descending: bool, offsets: Any, out: Any
) -> tuple[Array, Array]:
    keys, values = call.keys, arrays.operand(values, "values")
    ours, theirs = arrays.device_name(keys), arrays.device_name(values)
    if ours != theirs:
        raise invalid(f"the keys are {ours}, but the values are {theirs}")
    check_values(keys, values)
    args = SortArgs(descending=descending, value_bytes=values.itemsize)
    offsets = _describe(call, args, offsets)
    args.keys, args.values = call.read(keys), call.read(values)
    out_keys, out_values = _pair(out)
    out_keys, args.out_keys = call.write(keys.shape, keys.dtype, out_keys, over=args.keys)
    out_values, args.out_values = call.write(keys.shape, values.dtype, out_values, over=args.values)
    _run_sort(call, args, offsets, [(out_keys, keys), (out_values, values)])
    return out_keys, out_values


def _set_k(call: Call, args: TopkArgs, k: Any, rows: Shape, longest: int) -> None:
    if not isinstance(k, int) and (k := arrays.to_numpy(k, "k")).ndim:
        numbers.row_step(k.shape, "k", rows)
        row_k = numbers.cast(k, "k", "int64")
        args.row_k = call.read(row_k)
        args.width = min(int(row_k.max(initial=0)), longest)
    else:
        args.k = args.width = min(numbers.count(k, "k"), longest)


def topk(call: Call, args: TopkArgs, k: Any, offsets: Any, out: Any) -> tuple[Array, Array]:
    """`args` holds the direction and the requirements."""
    keys = call.keys
    offsets = _describe(call, args, offsets)
    rows: Shape
    if offsets is None:
        rows, longest = keys.shape[:-1], args.length
        args.keys, args.stride = call.read_rows(keys)
    else:  # the daemon judges the offsets; until then they only have to give a sane width
        rows, longest = (args.rows,), min(int(np.diff(offsets).max(initial=0)), args.length)
        args.keys = call.read(keys)
    _set_k(call, args, k, rows, longest)
    shape = (*rows, args.width)
    values, indices = _pair(out)
    index_dtype = numbers.index_dtype(keys, indices)
    args.index_type = arrays.dtype_code(index_dtype)
    values, args.out_keys = call.write(shape, keys.dtype, values)
    indices, args.out_indices = call.write(shape, index_dtype, indices)
    call.run(call.connection.library.rankd_topk_submit, args)
    return values, indices

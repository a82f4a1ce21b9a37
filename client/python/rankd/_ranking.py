"""Turns the arguments of sort and top-k into librankd's structs, and runs them."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import _arrays as arrays
from . import _axes as axes
from . import _convert as convert
from . import _numbers as numbers
from . import _operands as operands
from . import _outputs as outputs
from . import _padding as padding
from . import _records as records
from . import _times as times
from ._args import SortArgs, SortRecordsArgs, TopkArgs, TopkRecordsArgs
from ._arrays import Array, Shape
from ._call import Call
from ._errors import invalid
from ._operands import Args
from ._records import Order
from ._times import Negation


def _on_host(offsets: Any) -> Array | None:
    """Offsets are read here, since they decide a sort's margins and a top-k's width."""
    if offsets is None:
        return None
    return numbers.vector(convert.to_numpy(offsets, "offsets"), "offsets", "int64")


def _sort_args(call: Call, descending: bool, order: Order | None) -> tuple[Args, Negation | None]:
    """Also what must be done to the keys on their way to the daemon and back."""
    keys = call.keys
    if records.are_records(keys.dtype, order):
        args = SortRecordsArgs()
        return args, records.set_order(call, args, order, descending)
    code = arrays.key_code(keys.dtype)
    negation = None if descending else times.for_ascending(call, keys)
    return SortArgs(descending=descending or bool(negation), dtype=code), negation


def _margins(offsets: Array | None, length: int) -> list[slice]:
    """What lies outside every segment, which the daemon does not write."""
    if offsets is None:
        return []
    spans = ((0, int(offsets[0])), (int(offsets[-1]), length))
    return [slice(start, end) for start, end in spans if start < end]


def _run_sort(
    call: Call, args: Args, offsets: Array | None, moves: list[tuple[Array, Array]]
) -> None:
    """`moves` pairs each result with its input, which may be the same memory."""
    margins = _margins(offsets, args.length)
    kept = [(result, at, arrays.clone(x[at])) for result, x in moves for at in margins]
    call.run(args)
    for result, at, original in kept:
        if call.is_resident:
            result[at] = original
        else:
            outputs.deliver(result[at], original)


def sort(
    call: Call, descending: bool, offsets: Any, axis: Any, order: Order | None, out: Any
) -> Array:
    axis, offsets = axes.move_keys(call, axis), _on_host(offsets)
    keys, (args, negation) = call.keys, _sort_args(call, descending, order)
    shape = operands.describe_rows(call, args, offsets, out)
    args.keys = call.read(negation.of(keys) if negation else keys)
    over = args.keys if type(args) is SortArgs else 0  # records are not sorted in place
    finish = negation.in_place if negation else None
    result, args.out_keys = axes.write(call, axis, shape, keys.dtype, out, over, finish)
    if args.out_keys == over:
        call.overwrite(over)
    _run_sort(call, args, offsets, [(result, keys)])
    return call.cut(result, args.length_from)


def argsort(
    call: Call, descending: bool, offsets: Any, axis: Any, order: Order | None, out: Any
) -> Array:
    axis, offsets = axes.move_keys(call, axis), _on_host(offsets)
    keys, (args, negation) = call.keys, _sort_args(call, descending, order)
    shape = operands.describe_rows(call, args, offsets, out)
    index_dtype = numbers.index_dtype(keys, out)
    args.index_type = arrays.dtype_code(index_dtype)
    args.keys = call.read(negation.of(keys) if negation else keys)
    indices, args.out_indices = axes.write(call, axis, shape, index_dtype, out)
    call.run(args)
    for at in _margins(offsets, args.length):
        indices[at] = -1
    return call.cut(indices, args.length_from)


def sort_with_indices(call: Call, descending: bool, axis: Any) -> tuple[Array, Array]:
    """Of a tensor, in one job."""
    axis, keys = axes.move_keys(call, axis), call.keys
    args, _ = _sort_args(call, descending, None)
    shape = operands.describe_rows(call, args, None)
    args.keys = call.read(keys)
    values, args.out_keys = axes.write(call, axis, shape, keys.dtype, None)
    indices, args.out_indices = axes.write(call, axis, shape, numbers.index_dtype(keys, None), None)
    call.run(args)
    return values, indices


def _unchanged(_: Array) -> None:
    """As a `finish`, this only has the result staged."""


def sort_by_key(
    call: Call, values: Any, descending: bool, offsets: Any, axis: Any, out: Any
) -> tuple[Array, Array]:
    axis, offsets = axes.move_keys(call, axis), _on_host(offsets)
    keys, values = call.keys, axes.move_alike(call, axis, call.operand(values, "values"), "values")
    out_keys, out_values = operands.pair(out)
    arrays.key_code(keys.dtype)  # refuses records, which carry no values
    args, negation = _sort_args(call, descending, None)
    shape = operands.describe_rows(call, args, offsets, values, out_keys, out_values)
    operands.check_values(keys, values, args.length_from)
    args.keys = call.read(negation.of(keys) if negation else keys)
    args.values, args.value_bytes = call.read(values), values.itemsize

    # A call that is stopped must leave both outputs sorted or neither. So unless the daemon writes
    # both itself, both are staged, and delivered together.
    stage = None
    if out_keys is not None and out_values is not None:
        is_direct = not negation and axis is None and call.is_direct(out_keys)
        stage = None if is_direct and call.is_direct(out_values) else _unchanged
    finish = negation.in_place if negation else stage
    out_keys, args.out_keys = axes.write(call, axis, shape, keys.dtype, out_keys, args.keys, finish)
    out_values, args.out_values = axes.write(
        call, axis, shape, values.dtype, out_values, args.values, stage
    )
    for source, target in (args.keys, args.out_keys), (args.values, args.out_values):
        if source == target:
            call.overwrite(source)
    _run_sort(call, args, offsets, [(out_keys, keys), (out_values, values)])
    return call.cut(out_keys, args.length_from), call.cut(out_values, args.length_from)


def _set_k(call: Call, args: Args, k: Any, rows: Shape, longest: int) -> int:
    """Returns the results' width."""
    if isinstance(k, int) or not (k := convert.to_numpy(k, "k")).ndim:
        args.k = width = min(numbers.count(k, "k"), longest)
        return width
    if type(args) is TopkRecordsArgs:
        raise invalid("a top-k of records takes one k for all rows")
    numbers.row_step(k.shape, "k", rows)
    row_k = numbers.cast(k, "k", "int64")
    args.row_k = call.read(row_k)
    args.width = width = min(int(row_k.max(initial=0)), longest)
    return width


def _topk_args(call: Call, asked: TopkArgs, order: Order | None) -> tuple[Args, Negation | None]:
    """Also what must be done to the keys on their way to the daemon and back."""
    keys = call.keys
    if not records.are_records(keys.dtype, order):
        asked.dtype = arrays.key_code(keys.dtype)
        if negation := times.for_ascending(call, keys) if asked.smallest else None:
            asked.smallest = False
        return asked, negation
    if asked.determinism or asked.tie_break:
        raise invalid("a top-k of records takes no determinism or tie_break; earlier records win")
    args = TopkRecordsArgs(smallest=True)  # the first in an order that puts the best first
    return args, records.set_order(call, args, order, reverse=not asked.smallest)


def topk(
    call: Call,
    asked: TopkArgs,
    k: Any,
    offsets: Any,
    axis: Any,
    order: Order | None,
    out: Any,
    **by_row: Any,
) -> tuple[Array, Array]:
    """`asked` holds the direction and the requirements, and `by_row` the lengths and starts."""
    axis, offsets = axes.move_keys(call, axis), _on_host(offsets)
    args, negation = _topk_args(call, asked, order)
    keys = negation.of(call.keys) if negation else call.keys
    rows = operands.describe_rows(call, args, offsets, out)[:-1]
    if offsets is None:
        longest = args.length
        args.keys, args.stride = call.read_rows(keys)
    else:  # the daemon validates the offsets, so here they need only give a bounded width
        rows, longest = (args.rows,), min(int(np.diff(offsets).max(initial=0)), args.length)
        args.keys = call.read(keys)
    shape = (*rows, _set_k(call, args, k, rows, longest))
    padding.set_rows(call, args, rows, **by_row)
    values, indices = operands.pair(out)
    index_dtype = numbers.index_dtype(keys, indices)
    args.index_type = arrays.dtype_code(index_dtype)
    finish = negation.in_place if negation else None
    values, args.out_keys = axes.write(call, axis, shape, keys.dtype, values, 0, finish)
    indices, args.out_indices = axes.write(call, axis, shape, index_dtype, indices)
    if not args.length_from:
        call.run(args)
        return values, indices
    args.out_counts = call.write_count()  # there may turn out to be fewer than k
    call.run(args)
    return call.cut(values, args.out_counts), call.cut(indices, args.out_counts)


def argtopk(
    call: Call, asked: TopkArgs, k: Any, pages: tuple[Any, Any, Any], out: Any, **by_row: Any
) -> Array:
    """`pages` are the table, the size of a page and each row's row of the table."""
    arrays.key_code(call.keys.dtype)  # refuses records
    args, negation = _topk_args(call, asked, None)
    axes.move_keys(call, -1)  # refuses keys without an axis
    keys = negation.of(call.keys) if negation else call.keys
    rows = operands.describe_rows(call, args, None, out)[:-1]
    args.keys, args.stride = call.read_rows(keys)
    args.k = numbers.count(k, "k")
    padding.set_rows(call, args, rows, **by_row)
    padding.set_pages(call, args, rows, *pages)
    is_wide = arrays.dtype_name(getattr(out, "dtype", None)) == "int64"
    index_dtype = arrays.sibling_dtype(keys.dtype, "int64" if is_wide else "int32")
    args.index_type = arrays.dtype_code(index_dtype)
    indices, args.out_indices = call.write((*rows, args.k), index_dtype, out)
    call.run(args)
    return indices

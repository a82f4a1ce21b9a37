"""The arguments of a top-k over padded rows: which keys count, and what the indices become."""

from __future__ import annotations

import math
from typing import Any

from . import _numbers as numbers
from ._args import TopkArgs
from ._arrays import Shape
from ._call import Call
from ._errors import invalid
from ._operands import Args


def _one_for_each_row(call: Call, given: Any, name: str, rows: Shape) -> int:
    x = numbers.cast(call.parameter(given, name), name, "int32")
    if tuple(x.shape) not in (tuple(rows), (math.prod(rows),)):
        raise invalid(f"{name} has shape {tuple(x.shape)}; give one for each of {tuple(rows)} rows")
    return call.read(x)


def set_rows(call: Call, args: Args, rows: Shape, **by_field: Any) -> None:
    """Sets each of `lengths`, `starts` and `shifts` that is not None."""
    for name, given in by_field.items():
        if given is None:
            continue
        if type(args) is not TopkArgs:
            raise invalid(f"a top-k of records takes no {name}")
        setattr(args, name, _one_for_each_row(call, given, name, rows))


def set_pages(call: Call, args: Args, rows: Shape, table: Any, size: Any, table_rows: Any) -> None:
    size = numbers.count(size, "page_size")
    if table is None:
        if size != 1 or table_rows is not None:
            raise invalid("page_size or page_rows is given, but there is no page_table")
        return
    if size.bit_count() != 1 or size > 2**30:
        raise invalid(f"page_size is {size}; give a power of two up to 2**30")
    table = numbers.cast(call.parameter(table, "page_table"), "page_table", "int32")
    if not table.ndim or (table_rows is not None and table.ndim != 2):
        raise invalid(f"page_table has shape {tuple(table.shape)}; give it rows of pages")
    if table_rows is None:
        step = numbers.row_step(tuple(table.shape[:-1]), "page_table", rows)
    else:
        step, args.pages_count = 1, table.shape[0]
        args.pages_rows = _one_for_each_row(call, table_rows, "page_rows", rows)
    args.pages, stride = call.read_rows(table)
    args.pages_width, args.pages_stride, args.pages_size = table.shape[-1], step * stride, size

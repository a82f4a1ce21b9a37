"""Sort, top-k, unique and group_by on a caller's table or column."""

from __future__ import annotations

import functools
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from . import _aggregates as aggregates
from . import _numbers as numbers
from . import _row_order as row_order
from ._call import Call
from ._errors import invalid
from ._frames import Rows, frame_of
from ._local import Local
from ._row_gather import gather
from ._row_order import Groups, Key


class Table:
    """One call on a table. `call` orders its rows, and moves them unless `local` is faster."""

    def __init__(self, call: Call, local: Local, x: Any, library: str) -> None:
        self._call = call
        self._frame = frame_of(x, library, functools.partial(gather, call, local))

    def sort(self, order: Any, descending: bool, nulls: str) -> Any:
        return self._frame.take(row_order.sort(self._call, self._keys(order, descending, nulls)))

    def argsort(self, order: Any, descending: bool, nulls: str) -> Any:
        return row_order.sort(self._call, self._keys(order, descending, nulls)).astype(np.int64)

    def topk(
        self, k: Any, order: Any, largest: bool, nulls: str, group_by: Any
    ) -> tuple[Any, Rows]:
        k, keys = numbers.count(k, "k"), self._keys(order, largest, nulls)
        if group_by is None:
            rows = row_order.sort(self._call, keys, k)
        else:
            shared = [self._key(at) for at in self._find_all(group_by, "group_by")]
            rows = _first_of_each(row_order.group(self._call, shared + keys, len(shared)), k)
        return self._frame.take(rows), rows.astype(np.int64)

    def unique(self, return_counts: bool) -> Any:
        keys = self._keys(None, False, "last")
        groups = row_order.group(self._call, keys, len(keys))
        distinct = self._frame.take(groups.first_rows())
        return (distinct, groups.sizes()) if return_counts else distinct

    def group_by(self, by: Any, wanted: Any) -> Any:
        frame, shared = self._frame, self._find_all(by, "keys")
        asked = self._parse_aggregates(wanted)
        titles = [frame.names[at] for at in shared]
        titles += [self._title(at, name) for at, names in asked for name in names]
        if repeated := [title for title in titles if titles.count(title) > 1]:
            raise invalid(f"the result would have two columns named {repeated[0]!r}")
        columns = {at: frame.column(at) for at, _ in asked if at is not None}
        for at, names in asked:
            if at is not None:
                for name in names:
                    aggregates.check(columns[at].type, name, frame.label(at))

        keys = [self._key(at) for at in shared]
        groups = row_order.group(self._call, keys, len(keys))
        first_rows = groups.first_rows()
        results = [frame.take_column(at, first_rows) for at in shared]
        for at, names in asked:
            if at is None:
                results.append(frame.adopt(pa.array(groups.sizes()), None))
            else:
                results += self._aggregate(keys, groups, at, columns[at], names)
        return frame.assemble(dict(zip(titles, results, strict=True)))

    def _aggregate(
        self, keys: list[Key], groups: Groups, at: int, column: pa.ChunkedArray, names: list[str]
    ) -> list[Any]:
        frame, found = self._frame, {}
        for name in names:
            if name in ("min", "max") and not aggregates.compares(column.type):
                by_value = [*keys, self._key(at, descending=name == "max")]
                best = row_order.group(self._call, by_value, len(keys)).first_rows()
                found[name] = frame.take_column(at, best)
        if others := [name for name in names if name not in found]:
            reduced = aggregates.reduce(self._call, groups, column, others, frame.label(at))
            for name, result in reduced.items():
                found[name] = frame.adopt(result, None if name == "count" else at)
        return [found[name] for name in names]

    def _parse_aggregates(self, wanted: Any) -> list[tuple[int | None, list[str]]]:
        """Each column and what is wanted of it. None stands for the rows themselves."""
        if not isinstance(wanted, Mapping):
            raise invalid(f"aggregates is {wanted!r}; give a dict such as {{'cents': 'sum'}}")
        asked: list[tuple[int | None, list[str]]] = []
        for column, given in wanted.items():
            names = list(given) if isinstance(given, list | tuple) else [given]
            counts_rows = column == "*" and column not in self._frame.names
            for name in names:
                choices = ("count",) if counts_rows else aggregates.NAMES
                numbers.choice(name, f"the aggregate of {column!r}", choices)
            if names:
                at = None if counts_rows else self._frame.find(column, "aggregates")
                asked.append((at, names))
        return asked

    def _title(self, at: int | None, name: str) -> Hashable:
        return name if at is None else f"{self._frame.names[at]}_{name}"

    def _find_all(self, names: Any, argument: str) -> list[int]:
        return [self._frame.find(name, argument) for name in self._listed(names, argument)]

    def _listed(self, given: Any, argument: str) -> list[Any]:
        """A tuple is a list too, unless it is a column's name, as it can be in pandas."""
        is_one = not isinstance(given, list | tuple) or given in self._frame.names
        if not (listed := [given] if is_one else list(given)):
            raise invalid(f"{argument} is empty; name at least one column")
        return listed

    def _key(self, at: int, descending: bool = False, nulls_first: bool = False) -> Key:
        column = row_order.comparable(self._call, self._frame.column(at), self._frame.label(at))
        return Key(column, descending, nulls_first)

    def _keys(self, order: Any, reverse: bool, nulls: str) -> list[Key]:
        frame, nulls_first = self._frame, bool(numbers.choice(nulls, "nulls", ("last", "first")))
        if not frame.names:
            raise invalid("the table has no columns to rank its rows by")
        if order is None:
            return [self._key(at, reverse, nulls_first) for at in range(len(frame.names))]
        keys = []
        for term in self._listed(order, "order"):
            is_pair = isinstance(term, list | tuple) and len(term) == 2 and term not in frame.names
            name, direction = term if is_pair else (term, "asc")
            at = frame.find(name, "order")
            descends = numbers.choice(direction, f"the direction of {name!r}", ("asc", "desc"))
            keys.append(self._key(at, bool(descends) != reverse, nulls_first))
        return keys


def _first_of_each(groups: Groups, k: int) -> Rows:
    sizes = groups.sizes()
    kept = np.minimum(sizes, min(k, len(groups.rows)))
    skipped = np.cumsum(sizes - kept) - (sizes - kept)
    rows: Rows = groups.call.fetch(groups.rows)[np.arange(kept.sum()) + np.repeat(skipped, kept)]
    return rows

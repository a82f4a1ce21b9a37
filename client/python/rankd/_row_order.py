"""Orders the rows of Arrow columns, and finds their groups."""

from __future__ import annotations

from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa

from . import _buffers as buffers
from ._args import GatherArgs, SortArgs, SortColumnsArgs, TopkArgs
from ._arrays import dtype_code
from ._call import Call
from ._errors import invalid
from ._frames import Rows
from ._library import MAX_SORT_KEYS

INDEX = np.dtype(np.int32)  # enough for the most rows that a job takes
INDEX_CODE = dtype_code(INDEX)

_WIDER = {"string_view": pa.large_string(), "binary_view": pa.large_binary(), "null": pa.int8()}
_ORDERED_AS_STORED = ("pandas.period", "arrow.uuid", "arrow.json")  # extension types


class Key(NamedTuple):
    column: pa.ChunkedArray  # from `comparable`
    descending: bool = False
    nulls_first: bool = False


class Groups(NamedTuple):
    """These arrays are the call's, which must `fetch` them before they are read."""

    call: Call
    rows: Rows  # in sorted order
    offsets: Rows  # where each group begins among those, and then their end

    def sizes(self) -> Rows:
        return np.diff(cast(Rows, self.call.fetch(self.offsets)))

    def first_rows(self) -> Rows:
        args = GatherArgs(length=len(self.offsets) - 1, other_length=len(self.rows))
        args.indices, args.items = self.call.read(self.offsets), self.call.read(self.rows)
        args.item_bytes = INDEX.itemsize
        rows, args.out_items = self.call.reserve(args.length, INDEX)
        self.call.run(args)
        return cast(Rows, self.call.fetch(rows))


def comparable(call: Call, column: pa.ChunkedArray, label: str) -> pa.ChunkedArray:
    """A column with the same order and the same nulls, of a type that the kernels read."""
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _rank_dictionary(call, column, label)
    if getattr(kind, "extension_name", None) in _ORDERED_AS_STORED:
        storage = pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
        return comparable(call, storage, label)
    if str(kind) in _WIDER:
        return column.cast(_WIDER[str(kind)])
    if not buffers.layout_of(kind):
        raise invalid(
            f"{label} holds {kind}, which cannot be a key; keys are numbers, booleans, times, "
            "decimals, strings, bytes and categories"
        )
    return column


def _rank_dictionary(call: Call, column: pa.ChunkedArray, label: str) -> pa.ChunkedArray:
    """Each row's rank among the values, which every chunk may list for itself."""
    dictionaries: list[pa.Array] = []
    parts, start = [], 0
    for chunk in filter(len, column.chunks):
        if not dictionaries or not chunk.dictionary.equals(dictionaries[-1]):
            start += len(dictionaries[-1]) if dictionaries else 0
            dictionaries.append(chunk.dictionary)
        parts.append((start, len(chunk.dictionary), chunk.indices))
    values = pa.chunked_array(dictionaries, column.type.value_type)
    if not column.type.ordered:
        ranks = _dense_ranks(call, [Key(comparable(call, values, label))])
    elif len(dictionaries) > 1:
        raise invalid(
            f"{label} has ordered categories that differ between its chunks; give them one list"
        )
    else:
        ranks = np.arange(len(values), dtype=INDEX)
    table = pa.array(ranks, mask=np.asarray(values.is_null(), bool))
    return pa.chunked_array([table.slice(*span).take(codes) for *span, codes in parts], pa.int32())


def _dense_ranks(call: Call, keys: list[Key]) -> Rows:
    groups = group(call, keys, len(keys))
    ranks, sizes = np.empty(len(groups.rows), INDEX), groups.sizes()
    ranks[call.fetch(groups.rows)] = np.repeat(np.arange(len(sizes), dtype=INDEX), sizes)
    return ranks


def _describe(call: Call, keys: list[Key], group_keys: int) -> SortColumnsArgs:
    """Past a job's limit of keys, some neighbouring ones are replaced by their joint ranks."""
    while len(keys) > MAX_SORT_KEYS:
        first = 1 if group_keys == 1 else 0
        count = min(group_keys, MAX_SORT_KEYS) if group_keys > 1 else MAX_SORT_KEYS
        joint = Key(pa.chunked_array([_dense_ranks(call, keys[first : first + count])]))
        keys = [*keys[:first], joint, *keys[first + count :]]
        group_keys -= count - 1 if group_keys > 1 else 0
    return SortColumnsArgs(
        length=len(keys[0].column),
        index_type=INDEX_CODE,
        keys=[(*buffers.place_key(call, column), *options) for column, *options in keys],
        group_keys=group_keys,
    )


def _describe_plain(call: Call, key: Key, limit: int) -> SortArgs | TopkArgs:
    """Numbers with no nulls need only an ordinary sort or top-k, which can run in pieces."""
    column = buffers.place_key(call, key.column)
    alike = {"length": len(key.column), "dtype": column.dtype, "keys": column.values}
    if limit:
        return TopkArgs(**alike, index_type=INDEX_CODE, k=limit, smallest=not key.descending)
    return SortArgs(**alike, index_type=INDEX_CODE, descending=key.descending)


def sort(call: Call, keys: list[Key], most: int | None = None) -> Rows:
    """The first `most` rows in sorted order, or all."""
    column = keys[0].column
    count = len(column) if most is None else min(most, len(column))
    if not count:
        return np.empty(0, INDEX)
    limit, layout = count % len(column), buffers.layout_of(column.type)
    args: SortArgs | TopkArgs | SortColumnsArgs
    if len(keys) == 1 and layout and layout.type == buffers.NUMBER and not column.null_count:
        args = _describe_plain(call, keys[0], limit)
    else:
        args = _describe(call, keys, 0)
        args.limit = limit
    rows, args.out_indices = call.reserve(count, INDEX)
    call.run(args)
    return cast(Rows, call.fetch(rows))


def group(call: Call, keys: list[Key], group_keys: int) -> Groups:
    """Sorts by all the keys. A group's rows are equal in the first `group_keys`."""
    args = _describe(call, keys, group_keys)
    rows, args.out_indices = call.reserve(args.length, INDEX)
    offsets, args.out_offsets = call.reserve(args.length + 1, np.dtype(np.int64))
    count, args.out_count = call.reserve(1, np.dtype(np.int64))
    call.run(args)
    return Groups(call, rows, offsets[: call.fetch(count)[0] + 1])

"""What a worker runs: calls to its own daemon, in parts where the daemon refuses the whole."""

from __future__ import annotations

import contextlib
import functools
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._client import Client, connect
from .._errors import Error, Status
from .._operations import Engine, Nulls, TieBreak
from ._runs import Block, Columns, Cut, Runs, join, piece

_PARTS = 4  # into which a refused block is divided
_MIN_DIVIDED_KEYS = 1024  # if the daemon refuses fewer than this, its error is raised


@functools.lru_cache(maxsize=1)
def _connect(pid: int, address: str | None) -> Client:
    """Cached, since staging memory is slow to make. `pid` gives a forked process its own client."""
    return connect(address)


def _client() -> Client:
    client = _connect(os.getpid(), os.environ.get("RANKD_ADDRESS"))
    client.reconnect()  # does nothing unless the daemon has gone since the last task
    return client


@contextlib.contextmanager
def _unless_too_large(keys: Block) -> Iterator[None]:
    """Swallows the daemon's refusal of too many keys, so that the caller can send them in parts."""
    try:
        yield
    except Error as error:
        if error.status != Status.TOO_LARGE or keys.size < _MIN_DIVIDED_KEYS:
            raise


def _by_rows(operation: Callable[..., Columns], *columns: Block) -> Columns:
    """Applies `operation` to some of the rows at a time."""
    *rows, length = columns[0].shape
    groups = (np.array_split(column.reshape(-1, length), _PARTS) for column in columns)
    results = join([operation(*group) for group in zip(*groups, strict=True)], axis=0)
    return tuple(result.reshape(*rows, result.shape[-1]) for result in results)


def _divide(keys: Block) -> Runs:
    whole, extra = divmod(keys.shape[-1], _PARTS)
    return Runs(tuple(whole + (part < extra) for part in range(_PARTS)))


def _slice(columns: Columns, span: slice) -> Columns:
    return tuple(column[..., span] for column in columns)


def argsort_table(keys: Any, order: Any, nulls: Nulls, engine: Engine) -> Block | None:
    """In one job. None if that is too large, or if the daemon's build has no such job."""
    try:
        rows: Block = _client().argsort(keys, order=order, nulls=nulls, engine=engine)
    except Error as error:
        if error.status not in (Status.TOO_LARGE, Status.UNSUPPORTED):
            raise
        return None
    return rows


@dataclass(frozen=True)
class Sorter:
    descending: bool
    engine: Engine

    def sort(self, keys: Block, *values: Block) -> Columns:
        with _unless_too_large(keys):
            if values:
                return _client().sort_by_key(keys, values[0], self.descending, engine=self.engine)
            return (_client().sort(keys, self.descending, engine=self.engine),)
        if keys.size > keys.shape[-1]:
            return _by_rows(self.sort, keys, *values)
        layout = _divide(keys)
        runs = [self.sort(*_slice((keys, *values), slice(*span))) for span in layout.spans()]
        cuts = self.cut(layout, [layout.heads(run) for run in runs])
        parts = range(_PARTS)
        return join(
            [self.merge([piece(runs[i], cuts, i, j) for i in parts], cuts, j) for j in parts]
        )

    def argsort(self, keys: Block) -> Block:
        with _unless_too_large(keys):
            order: Block = _client().argsort(keys, self.descending, engine=self.engine)
            return order
        return self.sort_with_indices(keys)[1]

    def sort_with_indices(self, keys: Block, start: int = 0) -> Columns:
        """The indices are into a row of which `keys` begins at `start`."""
        indices = np.arange(start, start + keys.shape[-1], dtype=np.int64)
        return self.sort(keys, np.broadcast_to(indices, keys.shape))

    def cut(self, layout: Runs, heads: list[Block]) -> list[Cut]:
        return layout.cuts(self.argsort(np.concatenate(heads)))

    def merge(self, pieces: list[Columns], cuts: list[Cut], target: int) -> Columns:
        return _slice(self.sort(*join(pieces)), cuts[target].keep)


@dataclass(frozen=True)
class Selector:
    """Equal winners stay in input order at every step, so each breaks ties as one call would."""

    k: int
    largest: bool
    tie_break: TieBreak
    engine: Engine

    def select(self, keys: Block, start: int = 0) -> Columns:
        """The best keys, and their indices in a row of which `keys` begins at `start`."""
        best, indices = self._topk(keys)
        return best, indices + start

    def merge(self, winners: list[Columns]) -> Columns:
        keys, indices = join(winners)
        best, places = self._topk(keys)
        return best, np.take_along_axis(indices, places, -1)

    def _topk(self, keys: Block) -> Columns:
        with _unless_too_large(keys):
            return _client().topk(
                keys, self.k, self.largest, None, "gpu_to_gpu", self.tie_break, engine=self.engine
            )
        length = keys.shape[-1]
        if keys.size > length:
            return _by_rows(self._topk, keys)
        if 2 * _PARTS * self.k > length:  # the parts' winners would be nearly as many as the keys
            return self._by_sorting(keys)
        return self.merge([self.select(keys[..., a:b], a) for a, b in _divide(keys).spans()])

    def _by_sorting(self, keys: Block) -> Columns:
        sorter = Sorter(self.largest, self.engine)
        indices = np.broadcast_to(np.arange(keys.shape[-1]), keys.shape)
        if self.tie_break == "prefer_larger_index":  # choose from the back, then put in order
            winners = _slice(sorter.sort(keys[..., ::-1], indices[..., ::-1]), slice(self.k))
            return sorter.sort(*_slice(winners, slice(None, None, -1)))
        return _slice(sorter.sort(keys, indices), slice(self.k))

"""Ranking and sampling as users call them, through the daemon or in this process."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, cast

import numpy as np
from numpy.typing import ArrayLike

from . import _columns as columns
from . import _convert as convert
from . import _numbers as numbers
from . import _ranking as ranking
from . import _sampling as sampling
from ._args import DETERMINISMS, ORDERINGS, TIE_BREAKS, TopkArgs
from ._arrays import Array, ArrayT, Shape
from ._call import Call
from ._errors import Error, Status, invalid
from ._history import DenseHistory
from ._library import ENGINES, Options, native
from ._records import Order
from ._replay import replayed, replayed_like
from ._resident import KeysT, ResidentArray
from ._samples import Sample, Verified
from ._sampling import Drafts, Draw
from ._tokens import Bias, History

if TYPE_CHECKING:
    from ._local import Local
    from ._tables import Table

Engine = Literal["auto", "cuda", "cpu"]
Determinism = Literal["gpu_to_gpu", "run_to_run", "not_guaranteed"]
TieBreak = Literal["prefer_smaller_index", "prefer_larger_index", "unspecified"]
Ordering = Literal["stable_sorted", "sorted", "unsorted"]
Nulls = Literal["last", "first"]
Names = Hashable | Sequence[Hashable]
Aggregate = Literal["sum", "min", "max", "mean", "count"]
Tokens = ArrayLike | Collection[int] | Sequence[Collection[int] | None]

_DEFAULT_OPTIONS = Options()


def options_of(engine: str, timeout: Any) -> Options:
    if timeout is None and isinstance(engine, str) and engine == "auto":
        return _DEFAULT_OPTIONS
    code = numbers.choice(engine, "engine", ENGINES)
    return Options(code, numbers.duration(timeout, "timeout", 10**6))


def _table_library(
    x: Any, axis: Any, nulls: str, k: Any = 0, group_by: Any = None, **for_arrays: object
) -> str | None:
    """As `table_library`, but a column with an option that only arrays have counts as an array."""
    library = None if type(x) is np.ndarray else columns.table_library(x)
    if library:
        for_arrays["axis"] = None if numbers.integer(axis, "axis") in (0, -1) else axis
        is_one = isinstance(k, int) or not convert.to_numpy(k, "k").ndim
        for_arrays["a k for each row"] = None if is_one else k
        if not (given := [name for name, value in for_arrays.items() if value is not None]):
            return library
        if hasattr(type(x), "columns"):
            raise invalid(f"x is a table, whose rows are ranked without {given[0]}; leave it out")
    if group_by is not None or not isinstance(nulls, str) or nulls != "last":
        raise invalid(
            "nulls and group_by are for a table or a column of pandas, Polars or Arrow, "
            "with no offsets or out"
        )
    return None


class Operations:
    """What `Client` and `Local` have in common.

    Operations run along `axis`, or on the segments of a 1-D array that `offsets` gives.
    Results are of the input's kind and on its device. Each operation also takes `engine`, `timeout`
    (in seconds) and, unless the data decide its results' length, `out` (where to put them).

    A structured array is ranked by the fields in `order`: each a name, or a name and "desc".
    So is a table of pandas, Polars or Arrow by its columns, with `nulls` last or first in either
    direction. The indices of a table's rows, or of one column's, are a NumPy array.
    """

    _recipes: dict[bytes, native.Recipe]

    def _call(
        self, x: Any, name: str, engine: str, timeout: Any, *others: object, fence: bool = False
    ) -> Call:
        """Begins a call on `x`. `others` are those of its arrays that may be resident."""
        raise NotImplementedError

    def _row_mover(self) -> Local:
        """The kernels that move a table's rows, unless a GPU does."""
        raise invalid("a standing request takes arrays, and no table or column; use .to_numpy()")

    @contextlib.contextmanager
    def _table(self, x: Any, library: str, engine: str, timeout: Any) -> Iterator[Table]:
        """Begins a call on a table or a column."""
        mover = self._row_mover()
        try:
            from ._tables import Table
        except ModuleNotFoundError as missing:
            if missing.name != "pyarrow":
                raise
            cause = "tables and columns need pyarrow; pip install 'rankd[tables]'"
            raise Error(Status.UNSUPPORTED, cause) from None
        with self._call(np.empty(0), "x", engine, timeout) as call:
            yield Table(call, mover, x, library)

    @replayed
    def topk(
        self,
        x: KeysT,
        k: ArrayLike,
        largest: bool = True,
        offsets: ArrayLike | None = None,
        determinism: Determinism | None = None,
        tie_break: TieBreak | None = None,
        ordering: Ordering = "stable_sorted",
        *,
        lengths: ArrayLike | None = None,
        starts: ArrayLike | None = None,
        axis: int = -1,
        order: Order | None = None,
        nulls: Nulls = "last",
        group_by: Names | None = None,
        out: tuple[KeysT, KeysT] | None = None,
        engine: Engine = "auto",
        timeout: float | None = None,
    ) -> tuple[KeysT, KeysT]:
        """The values and indices of each row's best k. `k` may differ from row to row.

        They are as wide as the smaller of the largest k and the longest row. A row with fewer
        results is padded with value 0 and index -1. Of a table, the best k rows are returned, or
        with `group_by` the best k of each group.

        Of a padded row, only `lengths` keys from `starts` on are ranked, and indices count from
        there. Each has a number for each row, which is clamped to the row.
        """
        args = TopkArgs()
        args.smallest = not numbers.direction(largest, "largest")
        args.determinism = numbers.choice(determinism, "determinism", DETERMINISMS)
        args.tie_break = numbers.choice(tie_break, "tie_break", TIE_BREAKS)
        args.ordering = numbers.choice(ordering, "ordering", ORDERINGS)
        for_arrays = {"offsets": offsets, "out": out, "lengths": lengths, "starts": starts}
        later = tie_break if tie_break == "prefer_larger_index" else None
        if library := _table_library(x, axis, nulls, k, group_by, tie_break=later, **for_arrays):
            with self._table(x, library, engine, timeout) as table:
                best: tuple[Any, Any] = table.topk(k, order, not args.smallest, nulls, group_by)
                return best
        with self._call(x, "x", engine, timeout) as call:
            return ranking.topk(
                call, args, k, offsets, axis, order, out, lengths=lengths, starts=starts
            )

    @replayed
    def argtopk(
        self,
        x: KeysT,
        k: int,
        largest: bool = True,
        *,
        lengths: ArrayLike | None = None,
        starts: ArrayLike | None = None,
        shifts: ArrayLike | None = None,
        page_table: ArrayLike | None = None,
        page_size: int = 1,
        page_rows: ArrayLike | None = None,
        ordering: Ordering = "stable_sorted",
        out: KeysT | None = None,
        engine: Engine = "auto",
        timeout: float | None = None,
    ) -> KeysT:
        """The indices alone of `topk` along the last axis, as sparse attention takes them.

        Each row has k of them, padded with -1, as int32 unless `out` is int64. A row's number in
        `shifts` is added to each. An index i then becomes `page_table[row, i // page_size] *
        page_size + i % page_size`, or -1 if there is no such page or it is negative. `page_rows`
        gives each row another row of the table than its own.
        """
        args = TopkArgs()
        args.smallest = not numbers.direction(largest, "largest")
        args.ordering = numbers.choice(ordering, "ordering", ORDERINGS)
        pages = page_table, page_size, page_rows
        with self._call(x, "x", engine, timeout) as call:
            indices: KeysT = ranking.argtopk(
                call, args, k, pages, out, lengths=lengths, starts=starts, shifts=shifts
            )
            return indices

    @replayed
    def sort(
        self,
        x: KeysT,
        descending: bool = False,
        offsets: ArrayLike | None = None,
        *,
        axis: int = -1,
        order: Order | None = None,
        nulls: Nulls = "last",
        out: KeysT | None = None,
        engine: Engine = "auto",
        timeout: float | None = None,
    ) -> KeysT:
        """Sorts stably. What lies outside every segment is copied. `out` may be `x`."""
        descending = numbers.direction(descending, "descending")
        if library := _table_library(x, axis, nulls, offsets=offsets, out=out):
            with self._table(x, library, engine, timeout) as table:
                return cast(KeysT, table.sort(order, descending, nulls))
        with self._call(x, "x", engine, timeout) as call:
            result: KeysT = ranking.sort(call, descending, offsets, axis, order, out)
            return result

    @replayed
    def argsort(
        self,
        x: KeysT,
        descending: bool = False,
        offsets: ArrayLike | None = None,
        *,
        axis: int = -1,
        order: Order | None = None,
        nulls: Nulls = "last",
        out: KeysT | None = None,
        engine: Engine = "auto",
        timeout: float | None = None,
    ) -> KeysT:
        """Where in its row or segment each sorted key came from; -1 outside every segment."""
        descending = numbers.direction(descending, "descending")
        if library := _table_library(x, axis, nulls, offsets=offsets, out=out):
            with self._table(x, library, engine, timeout) as table:
                return cast(KeysT, table.argsort(order, descending, nulls))
        with self._call(x, "x", engine, timeout) as call:
            indices: KeysT = ranking.argsort(call, descending, offsets, axis, order, out)
            return indices

    def group_by(
        self,
        table: Any,
        keys: Names,
        aggregates: Mapping[Any, Aggregate | Sequence[Aggregate]],
        *,
        engine: Engine = "auto",
        timeout: float | None = None,
    ) -> Any:
        """A table with one row for each distinct `keys`, in their order, and then the aggregates.

        `{"cents": ["sum", "max"]}` gives the columns `cents_sum` and `cents_max`, which skip nulls.
        `{"*": "count"}` gives each group's number of rows, as the column `count`.
        """
        if not (library := columns.table_library(table)):
            raise invalid(
                f"table is a {type(table).__name__}; give a table of pandas, Polars or Arrow"
            )
        with self._table(table, library, engine, timeout) as opened:
            return opened.group_by(keys, aggregates)

    @replayed
    def sort_by_key(
        self,
        keys: KeysT,
        values: KeysT,
        descending: bool = False,
        offsets: ArrayLike | None = None,
        *,
        axis: int = -1,
        out: tuple[KeysT, KeysT] | None = None,
        engine: Engine = "auto",
        timeout: float | None = None,
    ) -> tuple[KeysT, KeysT]:
        """The sorted keys, and the values in the same order. `out` may be the two inputs."""
        descending = numbers.direction(descending, "descending")
        with self._call(keys, "keys", engine, timeout, values) as call:
            return ranking.sort_by_key(call, values, descending, offsets, axis, out)

    @replayed
    def sample(
        self,
        logits: ArrayT,
        temperature: ArrayLike = 1.0,
        top_k: ArrayLike = 0,
        top_p: ArrayLike = 1.0,
        min_p: ArrayLike = 0.0,
        seed: ArrayLike | Sequence[int | None] | None = None,
        position: ArrayLike = 0,
        mask: ArrayLike | None = None,
        logprobs: int | None = None,
        *,
        draw: Draw | Sequence[Draw] = "cdf",
        slots: ArrayLike | None = None,
        allowed_tokens: Tokens | None = None,
        bias: Bias | Mapping[int, float] | Sequence[Mapping[int, float] | None] | None = None,
        history: DenseHistory | History | Tokens | None = None,
        prompt: Tokens | None = None,
        repetition_penalty: ArrayLike = 1.0,
        frequency_penalty: ArrayLike = 0.0,
        presence_penalty: ArrayLike = 0.0,
        keep_ties: ArrayLike = False,
        min_p_last: ArrayLike = False,
        top_p_whole: ArrayLike = False,
        temperature_last: ArrayLike = False,
        final_logprobs: ArrayLike = False,
        tempered_logprobs: ArrayLike = False,
        rank_ties: ArrayLike = False,
        logprobs_of: ArrayLike | Sequence[Sequence[int] | None] | None = None,
        kept: int | None = None,
        filtered_logits: bool = False,
        probabilities: bool = False,
        fence: bool = False,
        out: ArrayT | None = None,
        engine: Engine = "auto",
        timeout: float | None = None,
    ) -> Sample[ArrayT]:
        """Draws a token from each row. A parameter is one value for all rows, or one for each.

        A row that fails gets token -1 and a status, and raises nothing: see `Sample.check`.
        With `draw="gumbel"`, a seed's token seldom changes when the logits do slightly.
        `history` is the tokens generated so far. With `slots`, row r takes item `slots[r]` of a
        `DenseHistory` and of each parameter but `position`.

        `logprobs=n` adds the drawn token's log-probability and rank, and the n best tokens.
        `logprobs_of` adds those of given tokens. `kept=n` adds how many tokens the filters kept,
        and the first n of them. `filtered_logits` and `probabilities` add a number for every token.

        `out` takes the tokens. With `fence`, a call on CUDA tensors returns at once and the current
        stream waits for the results.
        """
        result: Sample[ArrayT] = self._draw(locals(), None)
        return result

    @replayed_like(sample)
    def verify(
        self,
        logits: ArrayT,
        drafts: ArrayLike | Sequence[Sequence[int]],
        *,
        parents: ArrayLike | Sequence[Sequence[int]] | None = None,
        starts: ArrayLike | None = None,
        **options: Any,
    ) -> Verified[ArrayT]:
        """Draws each request's tokens as `sample` would, for as long as they equal its drafts.

        `logits` is [requests, n + 1, vocabulary], and `drafts` is [requests, n], padded with -1.
        Row 0 comes before any draft, and row j + 1 after draft j. `parents` makes the drafts a
        tree, by naming the earlier draft that each follows, or -1. With `starts`, the logits are
        [rows, vocabulary], and request q has those from `starts[q]` up to `starts[q + 1]`.

        The options are those of `sample`, for each request. Only a mask is for each row of logits.
        """
        if unknown := options.keys() - _sampling_defaults().keys():
            raise TypeError(f"verify() got an unexpected keyword argument {min(unknown)!r}")
        options = {**_sampling_defaults(), **options, "logits": logits}
        result: Verified[ArrayT] = self._draw(options, Drafts(drafts, parents, starts))
        return result

    def history(self, slots: int, vocabulary: int, *, device: Any = None) -> DenseHistory:
        """An empty history of `slots` sequences, which costs the same to add to at any length.

        It takes 4 bytes for each slot and token. Give the `device` that the logits are on.
        """
        slots, vocabulary = numbers.count(slots, "slots"), numbers.count(vocabulary, "vocabulary")
        shapes = (slots, vocabulary), (slots, -(-vocabulary // 32))
        if device is None or str(device) == "cpu":
            return DenseHistory(*map(self._host_table, shapes))
        import torch

        return DenseHistory(*(torch.zeros(s, dtype=torch.int32, device=device) for s in shapes))

    def _host_table(self, shape: Shape) -> Array:
        """Zeros of int32, where the kernels can read them without a copy."""
        return np.zeros(shape, np.int32)

    def _draw(self, options: Mapping[str, Any], drafts: Drafts | None) -> Any:
        logits = options["logits"]
        if isinstance(logits, ResidentArray):
            raise invalid("the logits are resident; give a NumPy array or a tensor")
        if isinstance(logits, list | tuple):
            logits = convert.to_dtype(logits, np.dtype(np.float32), "logits")
        engine, timeout = options["engine"], options["timeout"]
        fence = numbers.flag(options["fence"], "fence")
        with self._call(logits, "logits", engine, timeout, fence=fence) as call:
            return sampling.run(call, options, drafts)


@functools.cache
def _sampling_defaults() -> dict[str, Any]:
    parameters = inspect.signature(Operations.sample).parameters.values()
    return {each.name: each.default for each in parameters if each.default is not each.empty}

"""Sorting DataFrames: each column becomes keys that the daemon puts in pandas' order."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, Literal

import dask.dataframe as dd
import numpy as np
import pandas as pd
from dask.utils import get_default_shuffle_method

from .. import _numbers as numbers
from .._companions import Engine
from .._errors import Error, Status, invalid
from .._library import ENGINES
from ._runs import Block
from ._tasks import Sorter

NaPosition = Literal["first", "last"]

_GUIDE = "__rankd_guide__"  # the column that Dask's shuffle goes by
_GUIDE_LIMIT = 1e300  # Dask interpolates between guides, which must not overflow


def sort_partition(
    frame: pd.DataFrame,
    by: Hashable | list[Hashable],
    ascending: bool | Sequence[bool] = True,
    na_position: NaPosition = "last",
    ignore_index: bool = False,
    *,
    engine: Engine = "auto",
) -> pd.DataFrame:
    """pandas' stable `frame.sort_values`, to give to Dask's as its `sort_function`."""
    order = None
    for name, rising in reversed(_criteria(frame, by, ascending, na_position, engine)):
        column = frame[name].array if order is None else frame[name].array.take(order)
        refined = _argsort(pd.Series(column, copy=False), Sorter(not rising, engine), na_position)
        order = refined if order is None else order[refined]
    result = frame.take(order)
    return result.reset_index(drop=True) if ignore_index else result


def sort_values(
    frame: dd.DataFrame,
    by: Hashable | list[Hashable],
    ascending: bool | Sequence[bool] = True,
    na_position: NaPosition = "last",
    ignore_index: bool = False,
    *,
    engine: Engine = "auto",
) -> dd.DataFrame:
    """Sorts a Dask DataFrame as pandas' stable `sort_values` would sort the whole of it.

    Dask's own shuffle sends missing values, infinities and categories to the wrong partitions, so
    here it goes by a column that has none of them.
    """
    if not isinstance(frame, dd.DataFrame):
        raise invalid(f"frame is a {type(frame).__name__}, not a Dask DataFrame")
    (first, rising), *_ = criteria = _criteria(frame, by, ascending, na_position, engine)
    for name, _ in criteria:
        if frame[name].dtype == "category" and not frame[name].cat.known:
            raise invalid(f"the categories of {name!r} are unknown; call categorize() first")
    missing_low = rising == (na_position == "first")
    guide = frame[first].map_partitions(
        _guide, missing_low, meta=_guide(frame[first]._meta, missing_low)
    )
    method = get_default_shuffle_method()
    shuffled = frame.assign(**{_GUIDE: guide}).sort_values(
        _GUIDE,
        ascending=rising,
        sort_function=_unsorted,
        shuffle_method="tasks" if method == "disk" else method,  # which loses the input order
    )
    # A step of its own, or Dask would answer head() and tail() from the guide alone.
    return shuffled.map_partitions(
        _finish,
        by=by,
        ascending=ascending,
        na_position=na_position,
        ignore_index=ignore_index,
        engine=engine,
        meta=frame._meta.reset_index(drop=True) if ignore_index else frame._meta,
        clear_divisions=True,
    )


def _unsorted(partition: pd.DataFrame, **_: object) -> pd.DataFrame:
    return partition


def _finish(partition: pd.DataFrame, **arguments: Any) -> pd.DataFrame:
    return sort_partition(partition.drop(columns=_GUIDE), **arguments)


def _criteria(
    frame: Any, by: Any, ascending: Any, na_position: str, engine: str
) -> list[tuple[Hashable, bool]]:
    """Checks the arguments, and pairs each column of `by` with whether it is to rise."""
    numbers.choice(na_position, "na_position", ("first", "last"))
    numbers.choice(engine, "engine", ENGINES)
    names = by if isinstance(by, list) else [by]
    directions = list(ascending) if np.ndim(ascending) else [ascending] * len(names)
    if not names:
        raise invalid("by is empty; name at least one column")
    if len(directions) != len(names) or any(rising not in (True, False) for rising in directions):
        raise invalid(f"ascending is {ascending!r}; give one bool, or one for each of {names}")
    for name in names:
        if (count := list(frame.columns).count(name)) != 1:
            raise invalid(f"by names {name!r}, and the frame has {count} columns of that name")
    return [(name, bool(rising)) for name, rising in zip(names, directions, strict=True)]


def _argsort(column: pd.Series, sorter: Sorter, na_position: NaPosition) -> Block:
    """Missing values go to one end in either direction, unlike the daemon's NaNs."""
    missing = column.isna().to_numpy()
    if not missing.any():
        return sorter.argsort(_keys(column))
    present = np.flatnonzero(~missing)
    ends = [present[sorter.argsort(_keys(column[~missing]))], np.flatnonzero(missing)]
    return np.concatenate(ends if na_position == "last" else ends[::-1])


def _keys(column: pd.Series) -> Block:
    """For a column with nothing missing. pandas ranks the distinct values of what is no number."""
    keys = _numbers(column)
    if keys is None:
        keys = column.factorize(sort=True)[0]
    return keys


def _numbers(column: pd.Series) -> Block | None:
    """The numbers that a column with nothing missing is stored as, if they have its order."""
    dtype, stored = column.dtype, None
    if isinstance(dtype, pd.CategoricalDtype):
        stored = column.cat.codes.to_numpy()
    elif isinstance(dtype, pd.DatetimeTZDtype):
        stored = column.to_numpy(dtype.base)
    elif dtype.kind in "biufmM":
        stored = column.to_numpy(getattr(dtype, "numpy_dtype", None))
    if stored is None:
        return None
    keys: Block = stored.view(
        {"b": "u1", "m": "i8", "M": "i8"}.get(stored.dtype.kind, stored.dtype)
    )
    return keys


def _guide(column: pd.Series, missing_low: bool) -> pd.Series:
    """Never falls where `column` rises, and is equal where that is. Nothing in it is missing."""
    missing = column.isna().to_numpy()
    if (keys := _numbers(column[~missing])) is not None:
        guide = np.full(len(column), -_GUIDE_LIMIT if missing_low else _GUIDE_LIMIT)
        guide[~missing] = keys.astype(np.float64).clip(-_GUIDE_LIMIT, _GUIDE_LIMIT)
        return pd.Series(guide, column.index, copy=False)
    if column.dtype != object and pd.api.types.is_string_dtype(column.dtype):
        return ("1" + column).fillna("0" if missing_low else "2")
    raise Error(
        Status.UNSUPPORTED,
        f"the first column of by, {column.name!r}, is {column.dtype}; "
        "it must hold numbers, booleans, times, categories or strings",
    )

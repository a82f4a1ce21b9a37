"""The tables and columns of pyarrow, pandas and Polars: reading them, and building their like."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ._errors import invalid

Rows = NDArray[Any]  # of integers
Gather = Callable[[pa.ChunkedArray, Rows], pa.ChunkedArray]

MANY_ROWS = 50_000


class Frame:
    """A caller's table, or a column as a table of one. Columns go by their positions."""

    def __init__(self, x: Any, names: list[Hashable] | None) -> None:
        self.x, self.is_column = x, names is None
        self.names: list[Hashable] = [None] if names is None else names
        self._columns: dict[int, pa.ChunkedArray] = {}

    def label(self, at: int) -> str:
        return "x" if self.is_column else f"the column {self.names[at]!r}"

    def find(self, name: Any, argument: str) -> int:
        if self.is_column:
            raise invalid(f"{argument} names a column, but x is one column and not a table")
        if (count := self.names.count(name)) != 1:
            known = ", ".join(map(repr, self.names))
            raise invalid(f"{argument} has {name!r}, which names {count} of the columns {known}")
        return self.names.index(name)

    def column(self, at: int) -> pa.ChunkedArray:
        """The same object each time, by which a call knows a column that it has placed."""
        if at not in self._columns:
            try:
                column = self._to_arrow(at)
            except (pa.ArrowException, TypeError, ValueError, OverflowError) as problem:
                raise invalid(f"{self.label(at)} has no Arrow type to rank by: {problem}") from None
            is_chunked = isinstance(column, pa.ChunkedArray)
            self._columns[at] = column if is_chunked else pa.chunked_array([column])
        return self._columns[at]

    def take(self, rows: Rows) -> Any:
        """Those rows, of the caller's kind."""
        raise NotImplementedError

    def take_column(self, at: int, rows: Rows) -> Any:
        """This and `adopt` give columns for `assemble`."""
        raise NotImplementedError

    def adopt(self, result: pa.Array, source: int | None) -> Any:
        """`source` is the column that the result was computed from, unless it is a count."""
        raise NotImplementedError

    def assemble(self, columns: dict[Hashable, Any]) -> Any:
        raise NotImplementedError

    def _to_arrow(self, at: int) -> Any:
        raise NotImplementedError


class _Arrow(Frame):
    def __init__(self, x: Any, gather: Gather) -> None:
        is_table = isinstance(x, pa.Table | pa.RecordBatch)
        super().__init__(x, list(x.schema.names) if is_table else None)
        self._gather = gather

    def take(self, rows: Rows) -> Any:
        columns = [self.take_column(at, rows) for at in range(len(self.names))]
        return columns[0] if self.is_column else self.x.from_arrays(columns, schema=self.x.schema)

    def take_column(self, at: int, rows: Rows) -> Any:
        taken = self._gather(self.column(at), rows)
        if isinstance(self.x, pa.Table | pa.ChunkedArray):
            return taken
        return taken.chunk(0) if taken.num_chunks == 1 else taken.combine_chunks()

    def adopt(self, result: pa.Array, source: int | None) -> Any:
        return result

    def assemble(self, columns: dict[Hashable, Any]) -> Any:
        return self.x.from_pydict(columns)

    def _to_arrow(self, at: int) -> Any:
        return self.x if self.is_column else self.x.column(at)


class _Pandas(Frame):
    def __init__(self, x: Any, gather: Gather) -> None:
        self._pd, self._gather = sys.modules["pandas"], gather
        super().__init__(x, list(x.columns) if isinstance(x, self._pd.DataFrame) else None)

    def take(self, rows: Rows) -> Any:
        """pandas moves rows on one thread, which is quicker only if there are few."""
        x, pd = self.x, self._pd
        if len(rows) < MANY_ROWS or type(x) not in (pd.DataFrame, pd.Series):
            return x.take(rows)
        if self.is_column:
            taken = self.take_column(0, rows)
        else:
            taken = self.assemble({at: self.take_column(at, rows) for at in range(len(self.names))})
            taken.columns = x.columns
        taken.index = x.index.take(rows)
        return taken.__finalize__(x, method="take")

    def take_column(self, at: int, rows: Rows) -> Any:
        column = self.x if self.is_column else self.x.iloc[:, at]
        dtype = column.dtype
        if isinstance(column.array, self._pd.arrays.ArrowExtensionArray):
            values = dtype.__from_arrow__(self._gather(column.array.__arrow_array__(), rows))
        elif isinstance(dtype, np.dtype) and dtype.kind in "biufmM" and dtype.itemsize <= 8:
            bits = pa.chunked_array([column.to_numpy().view(f"u{dtype.itemsize}")])
            moved = self._gather(bits, rows).chunk(0)
            values = np.require(np.frombuffer(moved.buffers()[1], dtype, len(rows)), None, "W")
        else:
            values = column.array.take(rows)
        return self._pd.Series(values, dtype=dtype, copy=False)

    def adopt(self, result: pa.Array, source: int | None) -> Any:
        """A nullable or Arrow-backed source gives its like, so no integer becomes a float."""
        pd, dtype = self._pd, None if source is None else self.x.dtypes.iloc[source]
        if isinstance(dtype, pd.ArrowDtype):
            return pd.Series(pd.arrays.ArrowExtensionArray(result))
        nullable = {}
        if getattr(dtype, "na_value", None) is pd.NA:
            nullable[result.type] = pd.array(np.empty(0, result.type.to_pandas_dtype())).dtype
        return result.to_pandas(types_mapper=nullable.get, integer_object_nulls=True)

    def assemble(self, columns: dict[Hashable, Any]) -> Any:
        return self._pd.DataFrame(columns, copy=False)

    def _to_arrow(self, at: int) -> Any:
        column = self.x if self.is_column else self.x.iloc[:, at]
        if isinstance(column.dtype, self._pd.SparseDtype):
            column = getattr(column, "array", column).to_dense()
        if isinstance(column.dtype, self._pd.CategoricalDtype) and not column.dtype.ordered:
            self._convert_exactly(column.dtype.categories)
        return self._convert_exactly(column)

    def _convert_exactly(self, column: Any) -> Any:
        """pyarrow cuts Python objects to fit the type that it infers, such as times to dates."""
        converted = pa.array(column, from_pandas=True)
        if column.dtype != object or pa.types.is_nested(converted.type):
            return converted
        if self._pd.api.types.infer_dtype(column) not in ("string", "bytes", "boolean", "integer"):
            for given, found in zip(column, converted.to_pylist(), strict=True):
                if found is not None and found != given:
                    raise ValueError(f"{given!r} would become {found!r}; give the column a dtype")
        return converted


class _Polars(Frame):
    def __init__(self, x: Any) -> None:
        self._pl = sys.modules["polars"]
        super().__init__(x, x.columns if isinstance(x, self._pl.DataFrame) else None)

    def take(self, rows: Rows) -> Any:
        return self.x[rows]

    def take_column(self, at: int, rows: Rows) -> Any:
        return self.x.to_series(at).gather(rows)

    def adopt(self, result: pa.Array, source: int | None) -> Any:
        return self._pl.Series(result)

    def assemble(self, columns: dict[Hashable, Any]) -> Any:
        return self._pl.DataFrame(columns)

    def _to_arrow(self, at: int) -> Any:
        column = self.x if self.is_column else self.x.to_series(at)
        if column.dtype == self._pl.Object:  # which would come as its pointers
            raise TypeError("it holds Python objects")
        return pa.chunked_array(column)


def frame_of(x: Any, library: str, gather: Gather) -> Frame:
    """`library` is from `_columns.table_library`. A library other than these three gets pyarrow's
    kinds back, since the capsule protocol has no way to build one of its own.
    """
    if library == "pandas":
        return _Pandas(x, gather)
    if library == "polars":
        return _Polars(x)
    if isinstance(x, pa.RecordBatchReader):
        x = x.read_all()
    elif not isinstance(x, pa.Table | pa.RecordBatch | pa.Array | pa.ChunkedArray):
        x = pa.chunked_array(x if hasattr(x, "__arrow_c_stream__") else [pa.array(x)])
        if pa.types.is_struct(x.type):  # which is how the protocol passes a table
            x = pa.Table.from_arrays(x.flatten(), [field.name for field in x.type])
    return _Arrow(x, gather)

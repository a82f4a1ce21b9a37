"""Checking and converting the numbers, and the arrays of numbers, that steer an operation."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from . import _arrays as arrays
from ._arrays import Array, DType, Shape
from ._errors import Error, Status, invalid


def choice(value: object, name: str, choices: tuple[str | None, ...]) -> int:
    if value not in choices:
        raise invalid(f"{name} is {value!r}; choose from {', '.join(filter(None, choices))}")
    return choices.index(value)


def count(value: Any, name: str) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise invalid(f"{name} is {value!r}, not an integer") from None
    if number < 0:
        raise invalid(f"{name} is {number}; it must not be negative")
    return number


def shape_and_dtype(shape: Any, dtype: Any) -> tuple[Shape, DType]:
    """Of an array that the daemon is to share or hold."""
    sizes = shape if isinstance(shape, Sequence) else (shape,)
    shape = tuple(count(size, "a size in shape") for size in sizes)
    if not arrays.is_torch_dtype(dtype):
        dtype = np.dtype(dtype)
        if dtype.hasobject:
            raise invalid("the daemon's memory cannot hold Python objects")
    if (size := math.prod(shape) * dtype.itemsize) >= 2**63:
        raise Error(Status.TOO_LARGE, f"an array of shape {shape} takes {size} bytes")
    return shape, dtype


def duration(seconds: Any, name: str, per_second: int) -> int:
    """In librankd's units, where 0 is the default."""
    if seconds is None:
        return 0
    if not isinstance(seconds, int | float | np.number) or not seconds > 0:
        raise invalid(f"{name} is {seconds!r}; give a number of seconds above 0")
    return math.ceil(min(float(seconds), 1e9) * per_second)


def cast(x: Array, name: str, target: str) -> Array:
    """`x` with the dtype called `target`. Integers keep their low 64 bits, or saturate at 32."""
    found = arrays.dtype_name(x.dtype)
    if found == target:
        return x
    real = target == "float32"
    kinds = ("int", "uint", "float", "bfloat") if real else ("int", "uint")
    if not found.startswith(kinds) and x.nbytes:
        raise invalid(f"{name} holds {found}, not {'numbers' if real else 'integers'}")
    if not isinstance(x, np.ndarray) and not arrays.is_tensor(x):
        raise invalid(f"{name} holds {found}; a resident one must hold {target}")
    if target == "int32":
        x = cast(x, name, "int64").clip(-(2**31), 2**31 - 1)
    if not isinstance(x, np.ndarray):
        return x.to(arrays.sibling_dtype(x.dtype, target))
    with np.errstate(over="ignore"):
        return x.astype(target)


def vector(x: Array, name: str, target: str) -> Array:
    if x.ndim != 1:
        raise invalid(f"{name} has shape {tuple(x.shape)}; it must have one axis")
    return cast(x, name, target)


def row_step(shape: Shape, name: str, rows: Shape) -> int:
    """1 if `shape` has one item for each row, and 0 if it has one for all."""
    if not shape:
        return 0
    if shape != rows and shape != (math.prod(rows),):
        raise invalid(
            f"{name} is given for shape {tuple(shape)}; "
            f"give one for all rows, or one for each of {tuple(rows)}"
        )
    return 1


def index_dtype(keys: Array, out: Any) -> Any:
    """int64, unless the caller's own output is int32."""
    narrow = out is not None and arrays.dtype_name(getattr(out, "dtype", None)) == "int32"
    return arrays.sibling_dtype(keys.dtype, "int32" if narrow else "int64")

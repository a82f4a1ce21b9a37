"""What the operations do alike with their arrays: shapes, values, and numbers given as keys."""

from __future__ import annotations

import math
from ctypes import sizeof
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arrays as arrays
from . import _numbers as numbers
from ._args import LAYOUT_ROWS, LAYOUT_SEGMENTS
from ._arrays import Array, DType, Shape
from ._call import Call
from ._errors import invalid

Args = Any  # any operation's struct


def describe_array(call: Call, args: Args, x: Array, name: str, *alike: object) -> int:
    """Fills in the shape of one array, and returns its length. `alike` is as for `measure`."""
    if x.ndim != 1:
        raise invalid(f"{name} has shape {tuple(x.shape)}; it must have one axis")
    args.size = sizeof(args)
    (args.length,), args.length_from = call.measure(x, *alike)
    return int(args.length)


def describe_rows(call: Call, args: Args, offsets: Array | None, *alike: object) -> Shape:
    """Fills in how the call's keys divide into rows, and returns their shape."""
    shape, args.length_from = call.measure(call.keys, offsets, *alike)
    args.size, args.length = sizeof(args), shape[-1]
    if offsets is None:
        args.layout, args.rows = LAYOUT_ROWS, math.prod(shape[:-1])
    elif len(shape) != 1:
        raise invalid(f"offsets divide one axis, but the keys have shape {tuple(shape)}")
    elif not len(offsets):
        raise invalid("offsets is empty; n segments take n + 1 offsets")
    else:
        args.layout, args.rows, args.offsets = LAYOUT_SEGMENTS, len(offsets) - 1, call.read(offsets)
    return shape


def pair(out: Any) -> tuple[Any, Any]:
    if out is None:
        return None, None
    if not isinstance(out, tuple | list) or len(out) != 2:
        raise invalid("there are two results, so out must be a pair of arrays")
    return out[0], out[1]


def reserve(call: Call, struct: Args, length: int, dtypes: dict[str, DType]) -> list[Array]:
    """Results that share the struct's `out_count`, for its fields that `dtypes` names."""
    struct.out_count = call.write_count()
    reserved = []
    for field, dtype in dtypes.items():
        result, address = call.reserve(length, dtype)
        setattr(struct, field, address)
        reserved.append(result)
    return reserved


def results(call: Call, written: list[Array], count: int | None) -> Any:
    """One by itself, or several in a tuple, each cut to the count."""
    cut = tuple(call.cut(result, count) for result in written)
    return cut if len(cut) > 1 else cut[0]


def check_shape(keys: Array, other: Array, name: str, length_from: int | None = None) -> None:
    """With `length_from`, `measure` has found them alike already."""
    if not length_from and other.shape != keys.shape:
        raise invalid(
            f"the keys have shape {tuple(keys.shape)}, but the {name} have {tuple(other.shape)}"
        )


def check_values(keys: Array, values: Array, length_from: int | None = None) -> None:
    check_shape(keys, values, "values", length_from)
    if values.itemsize not in (1, 2, 4, 8, 16) or getattr(values.dtype, "hasobject", False):
        raise invalid(f"the values are {values.dtype}, not plain data of 1, 2, 4, 8 or 16 bytes")


def check_dtype(x: Array, name: str, other: Array, other_name: str) -> None:
    if arrays.dtype_name(x.dtype) != arrays.dtype_name(other.dtype):
        raise invalid(f"the {name} are {x.dtype}, but the {other_name} are {other.dtype}")


def indices(call: Call, x: Any, name: str) -> Array:
    x = call.parameter(x, name)
    return x if arrays.dtype_name(x.dtype) == "int32" else numbers.cast(x, name, "int64")


def as_keys(call: Call, given: Any, name: str) -> Array:
    """Numbers with the bits of the call's keys' type.

    As in NumPy, Python's own numbers are rounded to a float type. Nothing else may change.
    """
    target = arrays.dtype_name(call.keys.dtype)
    x = call.parameter(given, name)
    found = arrays.dtype_name(x.dtype)
    if found == target:
        return x
    if not isinstance(x, np.ndarray) or x.dtype.kind not in "biuf":
        raise invalid(f"{name} holds {found}, but the keys are {target}")
    inexact = f"{name} holds a number that {target}, the keys' type, cannot hold exactly"
    is_python = not hasattr(given, "dtype")
    with np.errstate(all="ignore"):
        if is_python and "int" in target:
            x = np.array(given, object)  # NumPy reads [1, 2**63] as floats
            limits = np.iinfo(target)
            if not np.all((x >= limits.min) & (x <= limits.max)):
                raise invalid(inexact)
        keys = _round_to_bfloat16(x) if target == "bfloat16" else x.astype(target)
        if not (is_python and "float" in target) and not _is_exact(keys, x):
            raise invalid(inexact)
    return np.asarray(keys.view(np.uint32) >> 16, np.uint16) if target == "bfloat16" else keys


def _is_exact(converted: NDArray[Any], x: NDArray[Any]) -> bool:
    """Either comparison alone can be fooled: the first by rounding, the second by wrapping."""
    both_nan = (converted != converted) & (x != x)
    return bool(np.all((converted == x) & (converted.astype(x.dtype) == x) | both_nan))


def _round_to_bfloat16(x: NDArray[Any]) -> NDArray[np.float32]:
    """To the nearest, and ties to even. NumPy has no such type."""
    bits = np.where(x != x, np.nan, x).astype(np.float32).reshape(-1).view(np.uint32)
    rounded: NDArray[Any] = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16 << 16
    return rounded.view(np.float32).reshape(x.shape)

"""The few things that the package does to an array, for NumPy's and PyTorch's alike.

Whoever holds a tensor has imported PyTorch, so it is looked up here and never imported.
"""

from __future__ import annotations

import functools
import sys
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from . import _copying as copying
from ._args import DTYPES
from ._errors import invalid
from ._library import native

if TYPE_CHECKING:
    import torch

Array = Any  # an ndarray or a tensor, and in a call a resident array too
DType = Any  # NumPy's or PyTorch's
Shape = tuple[int, ...]
ArrayT = TypeVar("ArrayT", NDArray[Any], "torch.Tensor")


def is_tensor(x: object) -> bool:
    return "torch" in sys.modules and isinstance(x, sys.modules["torch"].Tensor)


def is_torch_dtype(dtype: object) -> bool:
    return "torch" in sys.modules and isinstance(dtype, sys.modules["torch"].dtype)


@functools.cache
def dtype_name(dtype: DType) -> str:
    return str(dtype).removeprefix("torch.")


@functools.cache
def dtype_code(dtype: DType) -> int:
    name = dtype_name(dtype)
    if name not in DTYPES:
        raise invalid(f"the dtype is {name}; keys are {', '.join(filter(None, DTYPES))}")
    return DTYPES.index(name)


@functools.cache
def key_code(dtype: DType) -> int:
    """Like `dtype_code`, but booleans count as bytes, and times as int64: see `_times`."""
    name = dtype_name(dtype)
    if name == "bool":
        return DTYPES.index("uint8")
    if name.startswith(("datetime64", "timedelta64")):
        return DTYPES.index("int64")
    if name not in DTYPES:
        numbers = ", ".join(filter(None, DTYPES))
        raise invalid(f"the dtype is {name}; keys are {numbers}, bool, datetime64 or timedelta64")
    return DTYPES.index(name)


@functools.cache
def sibling_dtype(dtype: DType, name: str) -> DType:
    """The dtype called `name` in the library that `dtype` comes from."""
    return np.dtype(name) if isinstance(dtype, np.dtype) else getattr(sys.modules["torch"], name)


def device_name(x: Array) -> str:
    return "NumPy" if isinstance(x, np.ndarray) else f"PyTorch on {x.device}"


def empty(shape: Shape, dtype: DType, like: Array) -> Array:
    """A PyTorch dtype gives a tensor, on the device of `like` if that is a tensor."""
    if isinstance(dtype, np.dtype):
        return np.empty(shape, dtype)
    if is_tensor(like):
        return like.new_empty(shape, dtype=dtype)
    return sys.modules["torch"].empty(shape, dtype=dtype, device="cpu")


def clone(x: Array) -> Array:
    return x.clone() if is_tensor(x) else x.copy()


def copy(target: Array, source: Array) -> None:
    """With a GPU at either end, this is only queued on the current stream."""
    if not isinstance(target, np.ndarray):
        target.copy_(source, non_blocking=True)
    elif target.nbytes > copying.PIECE_BYTES and not np.may_share_memory(target, source):
        copying.copy(target, source)
    else:
        target[...] = source


def is_packed(x: Array) -> bool:
    return x.flags.c_contiguous if isinstance(x, np.ndarray) else bool(x.is_contiguous())


def address_of(x: Array) -> int:
    return native.address_of(x) if isinstance(x, np.ndarray) else int(x.data_ptr())


def row_stride(x: Array) -> int | None:
    """The elements from row to row, or None unless rows are packed, evenly spaced and disjoint."""
    unit = x.itemsize if isinstance(x, np.ndarray) else 1
    *steps, last_step = x.strides if isinstance(x, np.ndarray) else x.stride()
    length = x.shape[-1]
    axes = [(size, step) for size, step in zip(x.shape[:-1], steps, strict=True) if size > 1]
    if (length > 1 and last_step != unit) or not axes:
        return None
    stride = expected = axes[-1][1]
    for size, step in reversed(axes):
        if step != expected:
            return None
        expected *= size
    return int(stride // unit) if stride % unit == 0 and stride >= length * unit else None

"""Holds rankd.dask to NumPy's and pandas' stable sorts, bit for bit."""

from typing import Any

import dask
import numpy as np
import pandas as pd
from numpy.typing import NDArray

import rankd.dask

Array = NDArray[Any]


def skewed(random: np.random.Generator, shape: int | tuple[int, ...]) -> Array:
    """Floats of which most are equal, with both zeros, infinities, and NaNs of many payloads."""
    keys = random.zipf(2, shape).astype(np.float32)
    kind = random.integers(0, 40, shape)
    for code, value in enumerate((0.0, -0.0, np.inf, -np.inf)):
        keys[kind == code] = value
    nans = random.integers(0, 2**32, shape, np.uint32) | np.uint32(0x7F800001)
    keys.view(np.uint32)[kind == 4] = nans[kind == 4]
    return keys


def stable_order(keys: Array, descending: bool) -> Array:
    if not descending:
        return np.argsort(keys, kind="stable")
    return np.arange(keys.shape[-1])[::-1][np.argsort(keys[..., ::-1], kind="stable")][..., ::-1]


def winners(keys: Array, k: int, largest: bool, prefer_larger: bool) -> Array:
    if not prefer_larger:
        return stable_order(keys, largest)[..., :k]
    chosen = np.sort(stable_order(keys, not largest)[..., ::-1][..., :k])
    return np.take_along_axis(chosen, stable_order(take(keys, chosen), largest), -1)


def take(keys: Array, indices: Array) -> Array:
    return np.take_along_axis(keys, indices, -1)


def stable(
    frame: pd.DataFrame,
    by: Any,
    ascending: Any = True,
    na_position: str = "last",
    ignore_index: bool = False,
) -> pd.DataFrame:
    """A column at a time: given several, pandas 3.1 ties an infinity with NaNs that go first."""
    for name, rising in reversed(list(np.broadcast(by, ascending))):
        frame = frame.sort_values(name, ascending=rising, na_position=na_position, kind="stable")
    return frame.reset_index(drop=True) if ignore_index else frame


def check_arrays(*pairs: tuple[Any, Array]) -> None:
    """Each Dask array must hold these bits, in blocks of the shapes that it declares."""
    for (lazy, expected), blocks in zip(
        pairs, dask.compute(*(list(lazy.to_delayed().flat) for lazy, _ in pairs)), strict=True
    ):
        assert (lazy.shape, lazy.dtype) == (expected.shape, expected.dtype)
        for at, block in zip(dask.array.core.slices_from_chunks(lazy.chunks), blocks, strict=True):
            assert (block.shape, block.dtype) == (expected[at].shape, expected.dtype)
            same = block.tobytes() == expected[at].tobytes()
            assert same, f"at {at}, found {block} in place of {expected[at]}"


def check_sorts(x: Any, keys: Array, descending: bool = False) -> None:
    order = stable_order(keys, descending)
    check_arrays(
        (rankd.dask.sort(x, descending), take(keys, order)),
        (rankd.dask.argsort(x, descending), order),
    )


def check_topk(
    x: Any, keys: Array, k: int, largest: bool = True, prefer_larger: bool = False
) -> None:
    requirements: dict[str, Any] = {}
    if prefer_larger:
        requirements = {"determinism": "gpu_to_gpu", "tie_break": "prefer_larger_index"}
    values, indices = rankd.dask.topk(x, k, largest, **requirements)
    best = winners(keys, k, largest, prefer_larger)
    check_arrays((values, take(keys, best)), (indices, best))


def check_frame(lazy: Any, expected: pd.DataFrame) -> None:
    """By partition, since compute() would have Dask join them before it sorts."""
    found = pd.concat(dask.compute(*lazy.to_delayed()))
    pd.testing.assert_frame_equal(found, expected, check_exact=True)

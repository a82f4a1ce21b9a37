"""Copying large host arrays on several threads, which NumPy does without the GIL.

One thread copies at about a tenth of the memory's speed, and less where the pages are new.
"""

from __future__ import annotations

import bisect
import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._waiting import share_out

PIECE_BYTES = 8 << 20  # large enough that the threads seldom contend for the GIL
_MOST_THREADS = 12  # on 16 cores, more are slower


def count_threads() -> int:
    return min(len(os.sched_getaffinity(0)), _MOST_THREADS)


def _in_threads(work: Callable[[int], None], starts: range) -> None:
    """Even after Ctrl-C, no thread is at work once this returns."""
    if len(starts) < 2:
        return work(0)
    share_out(lambda start, _: work(start), starts, count_threads())


def copy(target: NDArray[Any], source: NDArray[Any]) -> None:
    """For arrays of one shape that do not overlap. Each thread takes slices of the longest axis."""
    axis = int(np.argmax(target.shape))
    if target.shape[0] * PIECE_BYTES >= target.nbytes:  # whole rows are small enough, and packed
        axis = 0
    step = max(target.shape[axis] * PIECE_BYTES // target.nbytes, 1)

    def copy_piece(start: int) -> None:
        piece = (*[slice(None)] * axis, slice(start, start + step))
        target[piece] = source[piece]

    _in_threads(copy_piece, range(0, target.shape[axis], step))


class Parts:
    """Arrays with one axis that make one of `dtype` end to end, each with its shift added."""

    def __init__(
        self, arrays: Sequence[NDArray[Any]], dtype: Any, shifts: Sequence[int] = ()
    ) -> None:
        self.arrays, self.dtype = arrays, np.dtype(dtype)
        self.shifts = shifts or [0] * len(arrays)
        self._starts = [0, *itertools.accumulate(map(len, arrays))]

    def __len__(self) -> int:
        return self._starts[-1]

    def copy_piece(self, target: NDArray[Any], start: int) -> None:
        """Fills `target` with the elements from `start` on."""
        at, done = bisect.bisect(self._starts, start) - 1, 0
        while done < len(target):
            first = start + done - self._starts[at]
            source = self.arrays[at][first : first + len(target) - done]
            if shift := self.shifts[at]:
                np.add(source, shift, out=target[done : done + len(source)], dtype=self.dtype)
            else:
                target[done : done + len(source)] = source
            at, done = at + 1, done + len(source)

    def copy_to(self, target: NDArray[Any]) -> None:
        step = PIECE_BYTES // self.dtype.itemsize
        _in_threads(
            lambda start: self.copy_piece(target[start : start + step], start),
            range(0, len(self), step),
        )

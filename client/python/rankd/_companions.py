"""The client's methods for merge, search, group and the other companions of sort and top-k."""

from __future__ import annotations

import functools
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from . import _convert as convert
from . import _folding as folding
from . import _foreign as foreign
from . import _moving as moving
from ._call import Call
from ._connection import Connection
from ._daemon_call import DaemonCall
from ._errors import Error, Status, invalid
from ._host_call import HostCall
from ._local import Local, local
from ._operations import Engine, Operations, options_of
from ._resident import KeysT, ResidentArray, ResidentCall

Test = ArrayLike | tuple[Literal["<", "<=", "==", "!=", ">=", ">"], ArrayLike]


class Companions(Operations):
    """The part of `Client` that docs/companions.md defines.

    If any array of a call is resident, so are its results. Optional results follow the keys in a
    tuple, as in `numpy.unique`: first the values, and then the counts or indices.
    """

    _connection: Connection

    @foreign.accepted
    def merge(
        self,
        keys: KeysT,
        other_keys: KeysT,
        values: KeysT | None = None,
        other_values: KeysT | None = None,
        *,
        descending: bool = False,
        out: KeysT | tuple[KeysT, KeysT] | None = None,
        engine: Engine = "auto",
        timeout: float | None = None,
    ) -> Any:
        """Two sorted arrays as one, with their values. Of equal keys, the first's come first."""
        with self._call(keys, "keys", engine, timeout, other_keys, values, other_values) as call:
            return moving.merge(call, other_keys, values, other_values, descending, out)

    @foreign.accepted
    def searchsorted(
        self,
        keys: KeysT,
        needles: ArrayLike,
        side: Literal["left", "right", "both"] = "left",
        *,
        descending: bool = False,
        out: KeysT | tuple[KeysT, KeysT] | None = None,
        engine: Engine = "auto",
        timeout: float | None = None,
    ) -> Any:
        """Where each needle belongs among sorted keys. "both" gives the left and the right."""
        with self._call(keys, "keys", engine, timeout, needles) as call:
            return moving.search(call, needles, side, descending, out)

    @foreign.accepted
    def select(
        self,
        keys: KeysT,
        test: Test,
        *,
        values: KeysT | None = None,
        return_indices: bool = False,
        engine: Engine = "auto",
        timeout: float | None = None,
    ) -> Any:
        """The keys that pass a test, which is a flag for each, or a comparison such as ("<", 5)."""
        with self._call(keys, "keys", engine, timeout, values, moving.array_of(test)) as call:
            return moving.select(call, [test], values, return_indices, keeps_rest=False)[0]

    @foreign.accepted
    def partition(
        self,
        keys: KeysT,
        test: Test,
        second_test: Test | None = None,
        *,
        values: KeysT | None = None,
        return_indices: bool = False,
        engine: Engine = "auto",
        timeout: float | None = None,
    ) -> tuple[Any, ...]:
        """What passes `test`, then what passes `second_test` if there is one, and the rest.

        Each part is as `select` returns it, in input order.
        """
        tests = [test] if second_test is None else [test, second_test]
        with self._call(
            keys, "keys", engine, timeout, values, *map(moving.array_of, tests)
        ) as call:
            return moving.select(call, tests, values, return_indices, keeps_rest=True)

    @foreign.accepted
    def gather(
        self,
        items: KeysT,
        indices: ArrayLike,
        *,
        out: KeysT | None = None,
        engine: Engine = "auto",
        timeout: float | None = None,
    ) -> KeysT:
        """`items[indices]`, for items of any plain dtype and indices that are not negative."""
        with self._call(items, "items", engine, timeout, indices) as call:
            result: KeysT = moving.gather(call, indices, out)
            return result

    @foreign.accepted
    def group(
        self,
        keys: KeysT,
        values: KeysT | None = None,
        op: Literal["sum", "min", "max", "first"] = "sum",
        *,
        return_counts: bool = False,
        engine: Engine = "auto",
        timeout: float | None = None,
    ) -> Any:
        """For each run of equal neighbouring keys: the key, `op` of its values, and its length."""
        with self._call(keys, "keys", engine, timeout, values) as call:
            return folding.group(call, values, op, return_counts)

    @foreign.accepted
    def reduce(
        self,
        x: KeysT,
        op: Literal["sum", "min", "max"] = "sum",
        offsets: ArrayLike | None = None,
        *,
        axis: int = -1,
        out: KeysT | None = None,
        engine: Engine = "auto",
        timeout: float | None = None,
    ) -> KeysT:
        """One result for each row. Offsets cover all of `x`.

        Integers and booleans are summed to 64 bits, or to the type of `out`. A sum that does not
        fit is an error.
        """
        with self._call(x, "x", engine, timeout, offsets) as call:
            result: KeysT = folding.reduce(call, op, offsets, axis, out)
            return result

    @foreign.accepted
    def scan(
        self,
        x: KeysT,
        op: Literal["sum", "min", "max", "difference"] = "sum",
        offsets: ArrayLike | None = None,
        *,
        axis: int = -1,
        keys: KeysT | None = None,
        exclusive: bool = False,
        out: KeysT | None = None,
        engine: Engine = "auto",
        timeout: float | None = None,
    ) -> KeysT:
        """The running result in each row, or in each run of equal `keys`.

        `exclusive` leaves each value out of its own result. A difference is each value less the one
        before it, and the first value itself.
        """
        with self._call(x, "x", engine, timeout, offsets, keys) as call:
            result: KeysT = folding.scan(call, op, offsets, axis, keys, exclusive, out)
            return result

    @foreign.accepted
    def histogram(
        self,
        x: KeysT,
        bins: ArrayLike,
        range: tuple[float, float] | None = None,
        *,
        out: KeysT | None = None,
        engine: Engine = "auto",
        timeout: float | None = None,
    ) -> KeysT:
        """The count in each of `bins` even bins over `range`, or between the edges in `bins`."""
        with self._call(x, "x", engine, timeout, bins) as call:
            counts: KeysT = folding.histogram(call, bins, range, out)
            return counts

    def _row_mover(self) -> Local:
        return local()

    def _call(
        self, x: Any, name: str, engine: str, timeout: Any, *others: object, fence: bool = False
    ) -> Call:
        """Begins a call on `x`: a resident one if any array is resident, or else by its device."""
        options = options_of(engine, timeout)
        if isinstance(x, ResidentArray) or ResidentArray in map(type, others):
            residents = [y for y in (x, *others) if isinstance(y, ResidentArray)]
            call = ResidentCall(self._connection, x, options, residents)
            call.keys = call.operand(x, name)
            return call
        x = convert.operand(x, name)
        if isinstance(x, np.ndarray) or not x.is_cuda:
            if fence:
                raise invalid(f"a fence orders a CUDA stream, but the {name} are on the host")
            return HostCall(self._connection, x, options)
        if fence and self._connection.is_remote:
            raise Error(Status.UNSUPPORTED, "a fence needs a unix: address, and not TLS")
        return _cuda_call_type(fence)(self._connection, x, options)


@functools.cache
def _cuda_call_type(fence: bool) -> type[DaemonCall]:
    """Imported late, since both need PyTorch."""
    from ._cuda import CudaCall
    from ._fence import FencedCall

    return FencedCall if fence else CudaCall

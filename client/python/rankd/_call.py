"""One call: putting each array where the kernel can reach it, and delivering the results."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from . import _arrays as arrays
from . import _convert as convert
from . import _outputs as outputs
from ._arrays import Array, DType, Shape
from ._copying import Parts
from ._errors import invalid
from ._library import native

Runner = native.Remote | native.CpuRunner | native.Launch

_nothing = np.zeros(1, np.uint64)
EMPTY_ARRAY = arrays.address_of(_nothing)  # NULL would mean that there is no array


class _Watching(threading.local):
    runs: list[tuple[Call, native.Args]] | None = None  # what has run, if `_replay` is to learn it


watching = _Watching()


class Call:
    """Holds every array whose address it has given out, until the kernel is done with it.

    The operations handle their arguments through this class alone, and its subclasses decide where
    the kernel runs. Inside `with call`, `read` the inputs, `write` the outputs and then `run`.

    A length that only the kernel knows is called a count. `measure` and `write_count` return the
    address of one, and `cut` takes that address to shorten a result.
    """

    is_resident = False

    def __init__(self, keys: Array) -> None:
        self.keys = keys
        self.held: list[object] = []
        self.checks: list[
            tuple[Callable[[Array], object], int]
        ] = []  # with their arrays' addresses
        self.columns: dict[int, Any] = {}  # `_buffers` notes here where a table's keys lie
        self._input_copies: dict[int, Array] = {}  # by address
        self._deliveries: list[tuple[Array, Array]] = []  # a result, and what stands in for it
        self._finishes: list[tuple[Callable[[Array], None], Array]] = []  # each with its stand-in
        self._counts: dict[int, Any] = {}  # by address
        self._overwrites_copy = False  # the kernel sorts one of `_input_copies` in place
        self._overwrites_input = False  # it sorts the caller's own array in place

    def __enter__(self) -> Call:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def measure(self, x: Array, *alike: object) -> tuple[Shape, int | None]:
        """The shape of `x` and None, or an upper bound on it and the count that holds its length.

        Only a chain gives a count, and only if every array in `alike` has the same one.
        """
        return x.shape, None

    def read(self, x: Array) -> int:
        """The address of `x`, or of a packed copy if the kernel cannot use `x` where it lies."""
        if not x.nbytes:
            return EMPTY_ARRAY
        address = arrays.is_packed(x) and self._in_place(x, packed=True)
        if not address:
            copy, address = self._temporary(x.shape, x.dtype, x.nbytes)
            self._fill(copy, address, x)
            self._input_copies[address] = copy
            self.held.append(x)
        return address

    def read_parts(self, parts: Parts) -> int:
        """The address of the one array that they make."""
        if not parts:
            return EMPTY_ARRAY
        is_whole = len(parts.arrays) == 1 and not parts.shifts[0]
        if is_whole and parts.arrays[0].dtype == parts.dtype:
            return self.read(parts.arrays[0])
        joined, address = self.reserve(len(parts), parts.dtype)
        self._fill(joined, address, parts)
        return address

    def read_rows(self, x: Array) -> tuple[int, int]:
        """Like `read`, but there may be gaps between rows. Also returns their stride."""
        if not arrays.is_packed(x) and x.nbytes:
            stride = arrays.row_stride(x)
            if stride and (address := self._in_place(x, packed=False)):
                return address, stride
        return self.read(x), x.shape[-1]

    def write(
        self, shape: Shape, dtype: DType, out: Array | None = None, over: int = 0
    ) -> tuple[Array, int]:
        """A result that `run` fills, and the address to give the kernel for it.

        The kernel may overwrite the input at `over` with it, if that is only our copy.
        """
        if out is None:
            out = arrays.empty(shape, dtype, self.keys)
        else:
            outputs.claim(out, shape, dtype, self.keys)
            if outputs.has_gaps(dtype):
                return out, self._stand_in(out, over)
        if not out.nbytes:
            return out, EMPTY_ARRAY
        address = arrays.is_packed(out) and self._in_place(out, packed=True)
        return out, address or self._stand_in(out, over)

    def write_staged(
        self,
        shape: Shape,
        dtype: DType,
        out: Array | None,
        over: int = 0,
        finish: Callable[[Array], None] | None = None,
    ) -> tuple[Array, int]:
        """Like `write`, but the kernel writes a copy, which `finish` may change before delivery."""
        if out is None:
            out = arrays.empty(shape, dtype, self.keys)
        else:
            outputs.claim(out, shape, dtype, self.keys)
        return out, self._stand_in(out, over, finish)

    def is_direct(self, out: Array) -> bool:
        """Whether `write` would have the kernel itself write the memory of `out`."""
        outputs.check_writable(out)
        if arrays.device_name(out) != arrays.device_name(self.keys):
            return False
        if not arrays.is_packed(out) or outputs.has_gaps(out.dtype):
            return False
        return bool(out.nbytes and self._in_place(out, packed=False))

    def least_int64(self, x: Array) -> int:
        """The least of 0 and the elements of an array of times, each read as an int64."""
        return int(x.view(np.int64).min(initial=0))

    def overwrite(self, address: int) -> None:
        """Notes that the kernel is to write a result over the input at `address`."""
        if address in self._input_copies:
            self._overwrites_copy = True
        elif address != EMPTY_ARRAY:
            self._overwrites_input = True

    def write_count(self) -> int:
        count, address = Call.write(self, (), np.dtype(np.int64), np.zeros((), np.int64))
        self._counts[address] = count
        return address

    def reserve(self, length: int, dtype: DType) -> tuple[Array, int]:
        """Like `write`, for a result that only `cut`, `fetch` or a later job reads."""
        if not length:
            return arrays.empty((0,), dtype, self.keys), EMPTY_ARRAY
        return self._temporary((length,), dtype, length * dtype.itemsize)

    def cut(self, result: Array, count: int | None) -> Array:
        """After `run`, shortens a result to the count, if there is one."""
        if count is None:
            return result
        length = int(self._counts[count])
        part = arrays.empty((length,), result.dtype, self.keys)
        self._copy_out(part, result[:length])
        return part

    def fetch(self, x: Array) -> Array:
        """After `run`, a part of a reserved result as an array that outlives the call."""
        return x

    def lies_on_gpu(self, address: int) -> bool:
        """Whether a host array that a job has used is still on the daemon's GPU, for later ones."""
        return False

    def part(self) -> contextlib.AbstractContextManager[None]:
        """A block whose temporaries may be freed at its end, before the call's."""
        return contextlib.nullcontext()

    def operand(self, x: Any, name: str) -> Array:
        """Converts `x`, which must be of the same library and device as the keys."""
        x = convert.operand(x, name)
        ours, theirs = arrays.device_name(self.keys), arrays.device_name(x)
        if ours != theirs:
            raise invalid(f"the keys are {ours}, but the {name} are {theirs}")
        return x

    def parameter(self, x: Any, name: str) -> Array:
        """`x` as an array that `read` accepts."""
        return convert.to_numpy(x, name)

    def has_feature(self, name: str) -> bool:
        """Only an older daemon can lack one."""
        return True

    def check(self, x: Array, test: Callable[[Array], object]) -> None:
        """Calls a function that raises for bad values, now and at each replay of this call.

        The function may then be given a tensor for an ndarray. It must not refer to the call.
        """
        test(x)
        self.checks.append((test, arrays.address_of(x)))

    def run(self, args: native.Args) -> None:
        self._run(args)
        if watching.runs is not None:
            watching.runs.append((self, args))

    def runner(self) -> tuple[Runner, int] | None:
        """After `run`: what can run the same job on other arrays, and its bytes of scratch."""
        return None

    def on_failure(self, *fills: tuple[Array, int]) -> Callable[[], None] | None:
        """Has results filled with a value if the request fails after `run` has returned.

        Returns a function that waits and raises that failure, if there can be one.
        """
        return None

    def _stand_in(
        self, out: Array, over: int, finish: Callable[[Array], None] | None = None
    ) -> int:
        """The address of an array that `run` delivers to `out`."""
        if not out.nbytes:
            return EMPTY_ARRAY
        if over in self._input_copies:
            stand_in, address = self._input_copies[over], over
        else:
            stand_in, address = self._temporary(tuple(out.shape), out.dtype, out.nbytes)
        if finish:
            self._finishes.append((finish, stand_in))
        self._deliveries.append((out, stand_in))
        return address

    def _in_place(self, x: Array, packed: bool) -> int:
        """The address of `x` if the kernel is to use it where it lies, or else 0."""
        address = arrays.address_of(x)
        if address % min(x.itemsize & -x.itemsize, 8) or not self._reaches(x, address, packed):
            return 0
        self.held.append(x)
        return address

    def _reaches(self, x: Array, address: int, packed: bool) -> bool:
        return True

    def _temporary(self, shape: Shape, dtype: DType, size: int) -> tuple[Array, int]:
        array = arrays.empty(shape, dtype, self.keys)
        self.held.append(array)
        return array, arrays.address_of(array)

    def _fill(self, temporary: Array, address: int, x: Array | Parts) -> None:
        if isinstance(x, Parts):
            x.copy_to(temporary)
        else:
            arrays.copy(temporary, x)

    def _copy_out(self, target: Array, part: Array) -> None:
        """`part` is of a temporary."""
        arrays.copy(target, part)

    def _run(self, args: native.Args) -> None:
        """Runs the job, and calls `_deliver`."""
        raise NotImplementedError

    def _deliver(self) -> None:
        self._deliver_each(self._deliveries)

    def _deliver_each(self, deliveries: list[tuple[Array, Array]]) -> None:
        for finish, stand_in in self._finishes:
            finish(stand_in)
        try:
            for result, stand_in in deliveries:
                outputs.deliver(result, stand_in)
        except KeyboardInterrupt:  # must not leave sorted keys beside unsorted values
            for result, stand_in in deliveries:
                outputs.deliver(result, stand_in)
            raise

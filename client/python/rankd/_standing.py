"""Standing requests: a call that is made once, and then runs again at each step."""

from __future__ import annotations

import contextlib
import dataclasses
import inspect
import math
from collections.abc import Callable, Iterator
from typing import Any, Generic, TypeVar

import numpy as np

from . import _arrays as arrays
from . import _convert as convert
from . import _numbers as numbers
from ._args import LAYOUT_ROWS
from ._arrays import Array, DType, Shape
from ._call import Call
from ._closer import Closer
from ._connection import Connection, stranded
from ._errors import Error, Status, invalid
from ._library import Options, native
from ._memory import HOST, Buffer
from ._operations import Operations, options_of

Result = TypeVar("Result")

_WORDS_BYTES = 64  # a rankd_standing
_BUFFER_BYTES = 64 << 10  # for all the small arrays of a request


# A graph needs its request, and there is no telling when the graph has gone.
_captured: set[Standing[Any]] = set()


class StandingCall(Call):
    """A call on host arrays, which keeps what it has set up. Each step repeats its copies."""

    is_captured = False  # by a CUDA graph

    def __init__(self, connection: Connection, keys: Array, options: Options) -> None:
        super().__init__(keys)
        self.connection = connection
        self.words = connection.memory.allocate(_WORDS_BYTES)
        self.options = options._replace(standing=self.words.address)
        self.args: native.Args | None = None
        self.request = native.Request(connection.handle)
        self.used: set[int] = set()  # the addresses of the arrays that each step reads or writes
        self.refreshes: list[tuple[Array, Array]] = []  # a copy, and its original
        self._buffers: list[Buffer] = []

    def read(self, x: Array) -> int:
        address = super().read(x)
        self.used.add(arrays.address_of(x))
        if address in self._input_copies:
            self.refreshes.append((self._input_copies[address], x))
        return address

    def read_rows(self, x: Array) -> tuple[int, int]:
        self.used.add(arrays.address_of(x))
        return super().read_rows(x)

    def write(
        self, shape: Shape, dtype: DType, out: Array | None = None, over: int = 0
    ) -> tuple[Array, int]:
        if out is None:
            out, address = self._result(tuple(shape), dtype)
        else:
            out, address = super().write(shape, dtype, out, over)
        self.used.add(arrays.address_of(out))
        return out, address

    def on_failure(self, *fills: tuple[Array, int]) -> Callable[[], None]:
        return self.raise_if_ended

    def start(self) -> None:
        assert self.args is not None
        self.request.submit(self.args, self.options)
        native.wake(self.request)

    def step(self, rows: Any) -> None:
        rows = numbers.count(rows, "rows")
        for copy, x in self.refreshes:
            arrays.copy(copy, x)
        native.run_step(self.request, rows)
        self._deliver()

    def raise_if_ended(self) -> None:
        """Raises the error that has ended the request, unless it was closed."""
        if self.request and self.words.view(4, (), np.dtype(np.uint32)):
            native.wake(self.request)

    def stop(self) -> None:
        """Ends the request, but keeps its memory."""
        with contextlib.suppress(Error):  # a closed client has ended it already
            if self.request:
                self.request.cancel()
                if not self.request.settle(wait=True):
                    stranded.append(self)

    def close(self) -> None:
        self.stop()

    def _run(self, args: native.Args) -> None:
        if self.args is not None or any(name == "offsets" for name, *_ in args.arrays()):
            raise invalid("in Python, a standing request takes rows of numbers, and no offsets")
        self.args = args
        self.options = self.options._replace(
            discardable_input=self._overwrites_copy and not self._overwrites_input
        )

    def _stand_in(
        self, out: Array, over: int, finish: Callable[[Array], None] | None = None
    ) -> int:
        self.used.add(arrays.address_of(out))
        return super()._stand_in(out, over, finish)

    def _reaches(self, x: Array, address: int, packed: bool) -> bool:
        return self.connection.handle.is_shared(address)

    def _result(self, shape: Shape, dtype: DType) -> tuple[Array, int]:
        return self._temporary(shape, dtype, math.prod(shape) * dtype.itemsize)

    def _temporary(self, shape: Shape, dtype: DType, size: int) -> tuple[Array, int]:
        return self._buffer(size, HOST).carve(shape, dtype, size)

    def _buffer(self, size: int, device: int) -> Buffer:
        for buffer in self._buffers:
            if buffer.region.device == device and buffer.used + size < buffer.region.size:
                return buffer
        region = self.connection.memory.allocate(max(size, _BUFFER_BYTES), device)
        self._buffers.append(Buffer(region))
        return self._buffers[-1]


class _Recorder(Operations):
    """Takes the client's place while an operation handles its arguments."""

    call: StandingCall | None = None

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def _call(
        self, x: Any, name: str, engine: str, timeout: Any, *others: object, fence: bool = False
    ) -> Call:
        x = convert.operand(x, name)
        if fence:
            raise invalid("a standing request needs no fence: its steps run on the current stream")
        if isinstance(x, np.ndarray) and x.dtype.kind in "MmV":
            raise invalid(f"the {name} are {x.dtype}; a standing request takes numbers")
        kind = StandingCall
        if not isinstance(x, np.ndarray) and x.is_cuda:
            from ._standing_cuda import CudaStandingCall as kind  # which needs PyTorch
        self.call = kind(self._connection, x, options_of(engine, timeout))
        return self.call


def _arrays_in(value: Any) -> Iterator[Any]:
    """Whatever in an argument or a result could change between steps, other than a list."""
    if dataclasses.is_dataclass(value):
        value = tuple(vars(value).values())
    if isinstance(value, tuple):
        for part in value:
            yield from _arrays_in(part)
    elif hasattr(value, "shape") and not isinstance(value, np.generic):
        yield value


def _require_used(call: StandingCall, name: str, value: Any) -> set[int]:
    """Refuses arrays that Python has converted, since steps would use a stale copy."""
    addresses = set()
    for array in _arrays_in(value):
        is_ours = isinstance(array, np.ndarray) or hasattr(array, "data_ptr")
        if is_ours and not array.nbytes:
            continue
        if not is_ours or arrays.address_of(array) not in call.used:
            raise invalid(
                f"{name} would have to be converted at each step; give a number, or a NumPy array "
                "or a tensor that needs no conversion: float32 or int64 for a parameter, and int32 "
                "words for a mask"
            )
        addresses.add(arrays.address_of(array))
    return addresses


class Standing(Generic[Result]):
    """A call that the daemon runs again at each `step`, from `Client.standing`.

    `result` is what the call returns. Each step overwrites it. One thread at a time may use this.
    """

    def __init__(
        self,
        connection: Connection,
        operation: Callable[..., Result],
        arguments: tuple[Any, ...],
        keywords: dict[str, Any],
    ) -> None:
        function = getattr(operation, "__func__", None)
        if not function or function not in vars(Operations).values():
            raise invalid(f"{operation!r} cannot stand; give a method such as r.sample or r.topk")
        method = inspect.unwrap(function)  # which is never replayed
        if connection.is_remote:
            raise Error(Status.UNSUPPORTED, "a standing request needs a unix: address, and not TLS")
        recorder = _Recorder(connection)
        given = inspect.signature(method).bind_partial(recorder, *arguments).arguments | keywords
        try:
            with connection:
                self.result: Result = method(recorder, *arguments, **keywords)
                assert recorder.call
                self._call = call = recorder.call
                changing = {at for pair in given.items() for at in _require_used(call, *pair)}
                _require_used(call, "the result", self.result)
                if call.args is None:
                    raise invalid("the call has nothing to do; give arrays that are not empty")
                if not call.options.discardable_input:  # or a step spoils the copies
                    call.refreshes = [
                        pair for pair in call.refreshes if arrays.address_of(pair[1]) in changing
                    ]
                call.start()
        except BaseException:
            if recorder.call:
                recorder.call.close()
            raise
        self._rows = call.args.rows if call.args.layout == LAYOUT_ROWS else 1
        self._close = Closer(self, call.close, at_exit=False)

    def __enter__(self) -> Standing[Result]:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def step(self, rows: Any = None) -> Result:
        """Runs the call on its arrays as they are now, or on their first `rows` rows.

        On CUDA tensors it returns at once, the current stream waits for the results, and a CUDA
        graph may capture it. `rows` may then also be an int32 tensor, which the stream reads.
        """
        self._call.step(self._rows if rows is None else rows)
        if self._call.is_captured:
            _captured.add(self)
        return self.result

    def wake(self) -> None:
        """Call this before a graph's replay. It raises if the request has ended.

        The daemon stops looking at a request that has had no step for a while, and a replay would
        then take up to 10 ms longer.
        """
        native.wake(self._call.request)

    def restart(self) -> None:
        """Makes it stand again after a failure or `Client.reconnect`. Graphs stay valid."""
        if self._close.is_done:
            raise Error(Status.CANCELLED, "the standing request is closed")
        self._call.stop()
        self._call.start()

    def close(self) -> None:
        """Ends the request. Keep this object for as long as a graph that captured it may run."""
        self._close()
        _captured.discard(self)

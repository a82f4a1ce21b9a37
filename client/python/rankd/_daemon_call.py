"""One call through the daemon: staging its host arrays in shared memory, and waiting."""

from __future__ import annotations

import threading

from . import _arrays as arrays
from ._arrays import Array, DType, Shape
from ._call import Call, Runner
from ._connection import Connection
from ._errors import Error, Status
from ._library import ENGINES, Options, native
from ._memory import HOST, Buffer


class DaemonCall(native.Using, Call):
    interrupted: threading.Event | None = None  # lets another thread cancel the call

    def __init__(self, connection: Connection, keys: Array, options: Options) -> None:
        super().__init__(keys)
        self.connection, self.handle = connection, connection.handle
        self._options = options
        self._request = native.Request(connection.handle)  # true while the daemon has the arrays
        self._buffers: list[Buffer] = []

    def disconnect_if_unused(self) -> None:
        self.connection.disconnect_if_unused()

    def runner(self) -> tuple[Runner, int] | None:
        return self.connection.runner(self._options), 0

    def has_feature(self, name: str) -> bool:
        return name in self.connection.features

    def fetch(self, x: Array) -> Array:
        copy = arrays.empty(x.shape, x.dtype, x)
        arrays.copy(copy, x)
        return copy

    def settle(self, wait: bool) -> bool:
        """Releases the memory of a call that returned early, if its request has now ended."""
        with self.connection.lock:  # any thread may settle it
            if self._request and not self._request.settle(wait):
                return False
            self._release(reusable=False)
        return True

    def _reaches(self, x: Array, address: int, packed: bool) -> bool:
        connection = self.connection
        small = packed and x.nbytes <= connection.inline_bytes
        return small or connection.handle.is_shared(address)

    def _temporary(self, shape: Shape, dtype: DType, size: int) -> tuple[Array, int]:
        if size > self.connection.inline_bytes:
            return self._buffer(size, HOST).carve(shape, dtype, size)
        return super()._temporary(shape, dtype, size)

    def _buffer(self, size: int, device: int) -> Buffer:
        """A staging buffer with room for `size` more bytes."""
        for buffer in self._buffers:
            if buffer.region.device == device and buffer.used + size <= buffer.region.size:
                return buffer
        for_cpu = ENGINES[self._options.engine] == "cpu"
        self._buffers.append(self.connection.memory.take(size, device, for_cpu))
        return self._buffers[-1]

    def _run(self, args: native.Args) -> None:
        self._submit(args)
        self._await()

    def _submit(self, args: native.Args) -> None:
        if self.connection.unsettled:
            self.connection.reap()
        if self._overwrites_copy and not self._overwrites_input:
            self._options = self._options._replace(discardable_input=True)
        if self.interrupted and self.interrupted.is_set():
            raise Error(Status.CANCELLED, "the call was interrupted")
        self._request.submit(args, self._options)

    def _await(self) -> None:
        request = self._request
        request.wait(self._overwrites_input, self.interrupted)
        if request.collect():
            raise request.exception()
        self.connection.this_thread.report = request.report()
        self._deliver()

    def _was_cut_off(self) -> bool:
        """Whether the request failed in a way that may leave a daemon writing to its arrays."""
        return self._request.status in (Status.UNAVAILABLE, Status.DATA_LOSS)

    def _leave(self) -> None:
        request = self._request
        if request and self._overwrites_input:  # wait until it is as it was, or sorted
            request.cancel()
            if request.collect() == Status.DATA_LOSS:
                raise request.exception()
        if request:
            try:
                request.cancel()
                request.settle(wait=True)
            finally:
                self.connection.unsettled[self] = None
            self.settle(wait=False)
        elif self._buffers:
            self._release(reusable=not self._was_cut_off())

    def _release(self, reusable: bool) -> None:
        buffers, self._buffers = self._buffers, []
        if reusable:
            self.connection.memory.give_back(buffers)
        self.keys, self.held, self._input_copies, self._deliveries = None, [], {}, []
        self._finishes = []
        self.connection.unsettled.pop(self, None)

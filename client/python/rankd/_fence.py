"""A fenced call: the stream signals the daemon and waits for it, while the CPU goes on."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

import numpy as np
import torch

from ._arrays import Array, DType, Shape
from ._connection import Connection, stranded
from ._cuda import CudaCall
from ._errors import Status
from ._library import Fence, Options, native
from ._memory import Region

_SLOTS = 32  # how many requests the CPU may be ahead of its streams
_WORD_SPACING = 64  # the GPU and the daemon each write a cache line of their own


class Slot:
    """The ready, done and status words of one request in flight."""

    def __init__(self, region: Region, index: int) -> None:
        ready, done, status = ((3 * index + word) * _WORD_SPACING for word in range(3))
        self.fence = Fence(
            region.address + ready, region.address + done, region.address + status, 0
        )
        self.status = region.view(status, (), torch.int32)


class Fences:
    """One connection's slots that no request is using."""

    def __init__(self, region: Region) -> None:
        self.free = [Slot(region, index) for index in range(_SLOTS)]


class FencedCall(CudaCall):
    """Outlives its `with`, until the request has ended and the stream has passed the fence.

    It does not hold its input tensors for that long, or PyTorch could not have their memory back
    until the next call. Their memory is safe without that: the stream waits for the daemon, so
    whatever reuses it runs afterwards. Outputs are held, since a daemon that was given up on may
    still write to them. So they are used in place only in allocations that are kept open anyway.
    """

    def __init__(self, connection: Connection, keys: Array, options: Options) -> None:
        super().__init__(connection, keys, options)
        self._slot: Slot | None = None
        self._enqueued = False
        self._is_output = False  # what `_reaches` is being asked about
        self._outputs: list[torch.Tensor] = []  # those that the daemon writes in place
        self._status: int = Status.OK
        self._passed = torch.cuda.Event()
        self._settled = False
        self._settling = threading.Lock()

    def write(
        self, shape: Shape, dtype: DType, out: Array | None = None, over: int = 0
    ) -> tuple[Array, int]:
        self._is_output = True
        try:
            return super().write(shape, dtype, out, over)
        finally:
            self._is_output = False

    def runner(self) -> None:
        return None

    def _run(self, args: native.Args) -> None:
        self._fences = self._enable_fences()
        self._slot = slot = self._take_slot()
        slot.fence = slot.fence._replace(value=(slot.fence.value + 1) % 2**32)
        self._options = self._options._replace(fence=slot.fence)
        self._submit(args)
        native.enqueue_fence(slot.fence, self._device.index, self._stream.cuda_stream)
        self._enqueued = True
        self._deliver()

    def on_failure(self, *fills: tuple[Array, int]) -> Callable[[], None]:
        assert self._slot
        # Copy, then convert. In one step PyTorch would convert on the CPU, and so read too early.
        failed = self._slot.status.to(self._device, non_blocking=True).bool()
        for result, value in fills:
            result.masked_fill_(failed, value)
        return self._wait

    def _wait(self) -> None:
        self.connection.check_process()
        self.settle(wait=True)
        if self._status:
            raise self._request.exception()
        self.connection.this_thread.report = self._request.report()

    def settle(self, wait: bool) -> bool:
        if not wait and self._settling.locked():
            return False
        with self._settling:  # unlike acquire(), this leaves Ctrl-C no gap
            if not self._settled and (wait or self._passed.query()) and self._finish(wait):
                self._passed.synchronize()
                self._settled = True
                if self._was_cut_off():
                    stranded.append((self.held, self._buffers))
                if self._slot:
                    self._fences.free.append(self._slot)
                self._release(reusable=not self._status)
            return self._settled

    def _finish(self, wait: bool) -> bool:
        """Whether the request has ended. Waiting is safe, since it has a deadline."""
        while self._request:
            if self._request.finished(wait):
                self._status = self._request.collect()
            elif not wait:
                return False
        return True

    def _enable_fences(self) -> Fences:
        connection = self.connection
        with connection.lock:
            if not connection.fences:
                connection.handle.enable_fences()
                region = connection.memory.allocate(_SLOTS * 3 * _WORD_SPACING)
                region.handle.pin(self._device.index)
                connection.fences = Fences(region)
            return connection.fences

    def _take_slot(self) -> Slot:
        while True:
            try:
                return self._fences.free.pop()
            except IndexError:
                for oldest in tuple(self.connection.unsettled)[:1]:
                    self.connection.settle(oldest, wait=True)
                # The slots may all be with other threads' calls, which are not listed yet.
                time.sleep(0)

    def _reaches(self, x: Array, address: int, packed: bool) -> bool:
        # The caller may change a host array as soon as this returns, so the daemon gets a copy.
        if isinstance(x, np.ndarray) or self._through_host:
            return False
        is_lent = self._gpu.lend(self._loan, x, address, only_if_kept=self._is_output)
        if is_lent and self._is_output:
            self._outputs.append(x)
        return is_lent

    def _leave(self) -> None:
        try:
            self._passed.record(self._stream)
            if self._request and not self._enqueued:  # nothing will ever signal `ready`
                self._request.cancel()
            self._gpu.end(self._loan, self._passed)
            self._let_go_of_tensors()
        finally:
            self.connection.unsettled[self] = None

    def _let_go_of_tensors(self) -> None:
        """Keeps only the host memory, and the outputs that the daemon writes in place."""
        outputs = {id(x) for x in self._outputs}
        held: list[object] = []
        for x in (*self.held, *(result for result, _ in self._deliveries)):
            if isinstance(x, torch.Tensor) and id(x) not in outputs and x.is_cuda:
                x.record_stream(self._stream)  # in case another stream allocated it
            else:
                held.append(x)
        self.held = held
        self.keys, self._outputs, self._input_copies, self._deliveries = None, [], {}, []

"""Owns a rankd_client, and closes it once: in the process that opened it, after its last call."""

from __future__ import annotations

import os
import sys
import threading
from typing import TYPE_CHECKING, Any

from ._errors import Error, Status
from ._info import fetch_info
from ._library import Options, native
from ._memory import Memory
from ._waiting import NEVER, Task

if TYPE_CHECKING:
    from ._chain import Chain
    from ._daemon_call import DaemonCall
    from ._fence import Fences
    from ._gpu_memory import GpuMemory

# Up to this size, sending an array is faster than staging it. Measured on a top-k of one f32 row.
_INLINE_BYTES = 16 << 10
_MAX_ARRAYS = 32  # in one request, with room to spare for the message itself

# Memory that a daemon which stopped answering may yet write to, and so is never used again.
stranded: list[object] = []


class _ThreadState(threading.local):
    report: tuple[Any, ...] | None = None
    chain: Chain | None = None


class Connection(native.Using):
    """Use `handle` only inside `with connection`."""

    def __init__(self, address: bytes, options: tuple[Any, ...], staging_bytes: int) -> None:
        """`options` are the other arguments of `native.Client.connect`."""
        self.handle = native.Client()
        self.recipes: dict[bytes, native.Recipe] = {}
        self.is_remote = address.startswith(b"tls://")

        def connect() -> None:
            self.handle.connect(address, *options)
            self._learn_daemon()

        NEVER.wait_for(Task(connect))
        self.memory = Memory(self.handle, staging_bytes)
        self.staging_bytes = staging_bytes
        self.gpus: dict[int, GpuMemory] = {}  # by PyTorch's ordinal
        self.fences: Fences | None = None
        # Calls that returned early, the oldest first.
        self.unsettled: dict[DaemonCall | native.Request, None] = {}
        self.this_thread = _ThreadState()
        self.lock = threading.RLock()
        self._pid = os.getpid()

    def _learn_daemon(self) -> None:
        info = fetch_info(self.handle)
        self.inline_bytes = min(_INLINE_BYTES, info.limits["max-frame"] // _MAX_ARRAYS)
        self.limits, self.features = info.limits, info.features
        self.has_gpu = any(device.engine == "cuda" for device in info.devices)
        self.gpu_uuids = {device.uuid for device in info.devices}
        if self.is_remote:  # no memory is shared
            self.inline_bytes, self.gpu_uuids = sys.maxsize, set()
        self.recipes.clear()  # which depend on these

    def reconnect(self) -> None:
        def replace() -> None:
            with self:
                self._reconnect()

        NEVER.wait_for(Task(replace))

    def _reconnect(self) -> None:
        self.handle.reconnect()
        for gpu in tuple(self.gpus.values()):
            gpu.forget_daemon()
        try:
            self._learn_daemon()
        except Error as error:
            if not error.retryable:  # otherwise the daemon is gone again, as the next call will say
                raise

    def check_process(self) -> None:
        if os.getpid() != self._pid:
            raise Error(Status.UNAVAILABLE, "a client does not survive fork(); connect again")

    def reap(self) -> None:
        """Releases the memory of calls that returned early and whose requests have now ended."""
        for call in tuple(self.unsettled):
            if not self.settle(call, wait=False):
                break

    def settle(self, call: DaemonCall | native.Request, wait: bool) -> bool:
        if has_ended := call.settle(wait=wait):
            self.unsettled.pop(call, None)
        return has_ended

    def runner(self, options: Options, *gpu: Any) -> native.Remote:
        """`gpu` is its ordinal and its shares, if the call has arrays on one."""
        state = self.inline_bytes, self.unsettled, self.this_thread
        return native.Remote(self.handle, options, *state, *gpu)

    def close(self) -> None:
        """Calls in other threads notice `closed` and give up. The last to leave disconnects."""
        self.handle.is_closing = True
        self.disconnect_if_unused()

    def disconnect_if_unused(self) -> None:
        if os.getpid() != self._pid:
            return
        with self.lock:
            if self.handle.blocks or not self.handle:
                return
            stranded.extend(call for call in tuple(self.unsettled) if not call.settle(wait=True))
            self.unsettled.clear()
            self.handle.close()
            self.recipes.clear()
            self.memory.drop_idle()
            self.gpus.clear()
            self.fences = None

"""Memory that the daemon reads and writes directly, and the pool of it that stages other arrays."""

from __future__ import annotations

import math
import sys
import threading
from types import SimpleNamespace

import numpy as np

from ._arrays import Array, DType, Shape
from ._library import ENGINES, native

HOST = native.HOST  # in place of a CUDA device's ordinal

_SMALLEST_BUFFER_BYTES = 2 << 20  # the granularity of GPU allocations
_BUFFER_STEP_BYTES = 64 << 20
_MAX_IDLE_BUFFERS = 64
_MAX_CACHED_VIEWS = 32


class Region:
    """Stays mapped for as long as this object lives, and every view of it holds the object."""

    def __init__(self, client: native.Client, size: int, device: int, for_cpu: bool) -> None:
        """Host memory that is only for the CPU engine is not pinned."""
        self.size, self.device, self.for_cpu = size, device, for_cpu
        engine = ENGINES.index("cpu" if for_cpu else "auto")
        self.handle = native.Region(client, size, gpu=device, engine=engine)
        self.address = self.handle.address

    def view(self, offset: int, shape: Shape, dtype: DType, gpu: int | None = None) -> Array:
        """With `gpu`, a CUDA tensor even if the region is pinned host memory."""
        device = self.device if gpu is None else gpu
        size = math.prod(shape) * dtype.itemsize
        data = (self.address + offset, False)
        interface = {"version": 3, "shape": (size,), "typestr": "|u1", "data": data}
        if device == HOST:
            source = np.asarray(SimpleNamespace(__array_interface__=interface, region=self))
            if isinstance(dtype, np.dtype):
                return np.ndarray(shape, dtype, source)
        torch = sys.modules["torch"]
        with torch.inference_mode(False):  # or it could never be written outside that mode
            if not size:
                return torch.empty(shape, dtype=dtype, device="cpu")
            if device == HOST:
                return torch.from_numpy(source).view(dtype).view(shape)
            owner = SimpleNamespace(__cuda_array_interface__=interface, region=self)
            tensor = torch.as_tensor(owner, device=torch.device("cuda", device))
            return tensor.view(dtype).view(shape)


class Buffer:
    """A region for staging, which one call at a time carves into arrays."""

    def __init__(self, region: Region) -> None:
        self.region = region
        self.used = 0
        self.pinned = False
        self._views: dict[tuple[int, Shape, DType], Array] = {}  # since loops repeat shapes

    def carve(self, shape: Shape, dtype: DType, size: int) -> tuple[Array, int]:
        offset = self.used
        self.used += -(-size // 256) * 256
        key = (offset, shape, dtype)
        view = self._views.get(key)
        if view is None:
            if len(self._views) == _MAX_CACHED_VIEWS:
                self._views.clear()
            view = self._views[key] = self.region.view(offset, shape, dtype)
        return view, self.region.address + offset


class Memory:
    """One connection's regions. Making one is slow, so staging buffers are kept for later calls."""

    def __init__(self, client: native.Client, idle_limit_bytes: int) -> None:
        self._client = client
        self._idle_limit_bytes = idle_limit_bytes
        self._idle: list[Buffer] = []  # the longest unused first
        self._lock = threading.RLock()

    def allocate(self, size: int, device: int = HOST, for_cpu: bool = False) -> Region:
        return Region(self._client, size, device, for_cpu)

    def take(self, size: int, device: int, for_cpu: bool = False) -> Buffer:
        if size > _BUFFER_STEP_BYTES:
            size = -(-size // _BUFFER_STEP_BYTES) * _BUFFER_STEP_BYTES
        else:
            size = max(1 << (size - 1).bit_length(), _SMALLEST_BUFFER_BYTES)
        with self._lock:
            for buffer in reversed(self._idle):
                region = buffer.region
                if region.size == size and region.device == device and region.for_cpu <= for_cpu:
                    self._idle.remove(buffer)
                    buffer.used = 0
                    return buffer
        return Buffer(self.allocate(size, device, for_cpu))

    def give_back(self, buffers: list[Buffer]) -> None:
        """Returns buffers to the pool. Nothing may be reading or writing them any more."""
        with self._lock:
            idle, limit = self._idle, self._idle_limit_bytes
            for buffer in reversed(buffers):
                if buffer.region.size <= limit:
                    idle.append(buffer)
            held = 0  # counted anew, since an interrupt could put a running total out of step
            for buffer in idle:
                held += buffer.region.size
            while held > limit or len(idle) > _MAX_IDLE_BUFFERS:
                held -= idle.pop(0).region.size

    def drop_idle(self) -> None:
        with self._lock:
            self._idle = []

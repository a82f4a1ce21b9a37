"""A call on host arrays through the daemon, whose large arrays go straight to its GPU.

Shared memory for a whole array would have to be pinned, and a second copy made. So a large
temporary is only reserved in ordinary memory, and it has a twin on the GPU when a job needs it.
The twin is filled from the caller's array and emptied into the result, a piece at a time. If the
GPU has no room, the twin lies in shared memory, and the daemon cuts the job or uses the CPU.
"""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _arrays as arrays
from . import _outputs as outputs
from . import _transfer as transfer
from ._arrays import Array, DType, Shape
from ._call import Runner
from ._connection import Connection
from ._copying import Parts
from ._daemon_call import DaemonCall
from ._errors import Error, Status
from ._library import ENGINES, Options, native
from ._waiting import Deadline, Task

LARGE_BYTES = 32 << 20  # below this, allocating on the GPU costs more than it saves

_BYTE = np.dtype(np.uint8)
_LACKS_ROOM_OR_KERNEL = (Status.TOO_LARGE, Status.BUSY, Status.OUT_OF_MEMORY, Status.UNSUPPORTED)
_FREEING_S = 0.1  # a daemon that takes longer is not waited for


class _Large:
    """A large temporary. Its contents are in its twin if it has one, and otherwise in `source`."""

    def __init__(self, array: Array) -> None:
        self.address, self.bytes = arrays.address_of(array), transfer.flatten(array)
        self.source: Parts | None = None  # the caller's arrays, for an input
        self.is_result = False  # a job has given it its contents
        self.twin_address = 0
        self.region: native.Region | None = None  # of a twin on the GPU
        self.shared: NDArray[Any] | None = None  # or else the twin itself

    def overlaps_source(self, x: Array) -> bool:
        flat = transfer.flatten(x)
        return bool(self.source and any(np.may_share_memory(flat, y) for y in self.source.arrays))


class HostCall(DaemonCall):
    def __init__(self, connection: Connection, keys: Array, options: Options) -> None:
        super().__init__(connection, keys, options)
        self._larges: list[_Large] = []
        self._uses_gpu = (
            connection.has_gpu and not connection.is_remote and ENGINES[options.engine] != "cpu"
        )
        self._deadline = Deadline(options.timeout_us)

    def runner(self) -> tuple[Runner, int] | None:
        return None if self._larges else super().runner()

    def lies_on_gpu(self, address: int) -> bool:
        return bool((large := self._find(address)) and large.region)

    def fetch(self, x: Array) -> Array:
        if large := self._find(arrays.address_of(x)):
            self._empty(large, x, x)
            return x
        return super().fetch(x)

    @contextlib.contextmanager
    def part(self) -> Iterator[None]:
        first, held = len(self._larges), len(self.held)
        yield
        self._free_twins(self._larges[first:])
        del self._larges[first:], self.held[held:]

    def _find(self, address: int) -> _Large | None:
        return next((x for x in self._larges if 0 <= address - x.address < len(x.bytes)), None)

    def _reaches(self, x: Array, address: int, packed: bool) -> bool:
        return super()._reaches(x, address, packed) or self._find(address) is not None

    def _temporary(self, shape: Shape, dtype: DType, size: int) -> tuple[Array, int]:
        if size < LARGE_BYTES or not self._uses_gpu or size <= self.connection.inline_bytes:
            return super()._temporary(shape, dtype, size)
        array = arrays.empty(shape, dtype, self.keys)
        self._larges.append(_Large(array))
        return array, self._larges[-1].address

    def _fill(self, temporary: Array, address: int, x: Array | Parts) -> None:
        large = self._find(address)
        if not large:
            super()._fill(temporary, address, x)
        elif isinstance(x, Parts):
            large.source = x
        else:
            if not arrays.is_packed(x):
                arrays.copy(temporary, x)
            large.source = Parts([transfer.flatten(x if arrays.is_packed(x) else temporary)], _BYTE)

    def _copy_out(self, target: Array, part: Array) -> None:
        if large := self._find(arrays.address_of(part)):
            self._empty(large, part, target)
        else:
            super()._copy_out(target, part)

    def _run(self, args: native.Args) -> None:
        if not self._larges:
            return super()._run(args)
        if self._uses_gpu:
            try:
                return self._run_on_twins(args)
            except Error as error:
                if error.status not in _LACKS_ROOM_OR_KERNEL:
                    raise
            self._leave_gpu()
        self._run_on_twins(args)

    def _run_on_twins(self, args: native.Args) -> None:
        used = [x for x in self._larges if args.move_arrays(x.address, len(x.bytes), x.address)]
        for large in used:
            if not large.twin_address:
                self._make_twin(large)
        self._options = self._options._replace(timeout_us=self._deadline.left_us())
        for large in used:
            args.move_arrays(large.address, len(large.bytes), large.twin_address)
        try:
            self._submit(args)
        finally:
            for large in used:
                args.move_arrays(large.twin_address, len(large.bytes), large.address)
        self._await()
        for large in used:
            large.is_result = not large.source

    def _make_twin(self, large: _Large) -> None:
        size, source = len(large.bytes), large.source
        if self._uses_gpu:
            handle, cuda = self.connection.handle, ENGINES.index("cuda")
            large.region = self._deadline.wait_for(
                Task(lambda: native.Region(handle, size, engine=cuda, resident=True))
            )
            address = large.region.address
            if source:
                transfer.write_parts(self.connection, "cuda", address, source, self._deadline)
        else:
            large.shared, address = super()._temporary((size,), _BYTE, size)
            if source:
                source.copy_to(large.shared.view(source.dtype))
        large.twin_address = address

    def _leave_gpu(self) -> None:
        """Brings back the results of earlier jobs, which later ones may read."""
        for large in self._larges:
            if large.region and large.is_result:
                self._empty(large, large.bytes, large.bytes)
                large.source = Parts([large.bytes], _BYTE)
        self._free_twins(self._larges)
        self._uses_gpu = False
        self._request = native.Request(self.connection.handle)

    def _empty(self, large: _Large, part: Array, target: Array) -> None:
        """Copies the twin's side of `part` to a packed array."""
        start = arrays.address_of(part) - large.address
        if large.region:
            address = large.twin_address + start
            transfer.read(self.connection, "cuda", address, target, self._deadline)
        elif large.shared is not None:
            arrays.copy(transfer.flatten(target), large.shared[start : start + target.nbytes])
        else:  # `_leave_gpu` has brought it back
            arrays.copy(target, part)

    def _deliver(self) -> None:
        """A result that replaces its input is first fetched whole, so a failure loses nothing."""
        if not self._larges:
            return super()._deliver()
        deliveries, left = self._deliveries, []
        is_plain = not self._finishes and not any(
            not arrays.is_packed(result) or large.overlaps_source(result)
            for result, _ in deliveries
            for large in self._larges
        )
        for result, stand_in in deliveries:
            large = self._find(arrays.address_of(stand_in))
            is_direct = large and is_plain and not outputs.has_gaps(result.dtype)
            if large:
                self._empty(large, stand_in, result if is_direct else stand_in)
            if not is_direct:
                left.append((result, stand_in))
        self._deliver_each(left)

    def _free_twins(self, larges: list[_Large]) -> None:
        regions = [large.region for large in larges if large.region]
        for large in larges:
            large.region, large.twin_address = None, 0
        if regions:
            Task(regions.clear).wait(_FREEING_S)

    def _leave(self) -> None:
        try:
            super()._leave()
        finally:
            self._free_twins(self._larges)

"""Decides which CUDA tensors the daemon uses in place, and bounds the GPU memory that this holds.

CUDA IPC shares a whole allocation. For PyTorch that is a cached segment, which can be thousands of
times the size of the tensor, and which PyTorch cannot get back while the daemon has it open.
Opening one also costs far more than a small call does. So a tensor is handled in one of three ways:

- Small allocations are *kept* open, up to an allowance.
- A tensor in any other allocation is *copied* to staging, of which another allowance is retained.
- If copying would cost more than opening, the allocation is opened *for the life of the tensor*.
  PyTorch could not have freed it any sooner.
"""

from __future__ import annotations

import contextlib
import functools
import threading
import time
import weakref
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from ._closer import FINALIZERS
from ._connection import Connection
from ._errors import Error, Status
from ._library import native
from ._memory import Buffer

# Costs are in the bytes that a GPU copies in the same time, which on an H100 is 1.5 MB a µs. There,
# opening and closing an allocation takes 350 µs and another 40 for each GiB of it.
_OPENING_COST_BYTES = 512 << 20
_ALLOCATION_BYTES_PER_COST_BYTE = 16
_LAUNCH_COST_BYTES = 8 << 20  # of a copy, whatever its size

# A kept allocation makes way for a new one only after this long without use. So a loop over more
# allocations than the allowance holds copies the rest, and does not open one in every call.
_STALE_SECONDS = 1.0

_SMALLEST_BUFFER_BYTES = 2 << 20  # what a GPU allocates at a time
_BUFFER_STEP_BYTES = 32 << 20

# After these, the tensor can still be copied.
_SHARING_REFUSALS = (Status.UNSUPPORTED, Status.OUT_OF_MEMORY, Status.TOO_LARGE, Status.BUSY)


class CudaAllocation(NamedTuple):
    start: int
    size_bytes: int
    id: int  # no later allocation has it, even at the same address
    is_exportable: bool


@dataclass(eq=False)
class Loan:
    """What one call on one stream has borrowed."""

    stream: int
    never_copies: bool = False  # as for a standing request, which would copy at every step
    shares: list[_Share] = field(default_factory=list)
    buffers: list[Buffer] = field(default_factory=list)
    copied: set[int] = field(default_factory=set)  # the addresses of tensors that were not lent


@dataclass(eq=False)
class _Share:
    """An allocation that the daemon has open."""

    allocation: CudaAllocation
    is_kept: bool
    loans: set[Loan] = field(default_factory=set)
    storages: set[int] = field(default_factory=set)  # the live ones, unless it is kept
    fences: dict[int, torch.cuda.Event] = field(default_factory=dict)  # each stream's latest
    last_used: float = 0.0

    def is_idle(self) -> bool:
        return not self.loans and all(fence.query() for fence in self.fences.values())


@dataclass(eq=False)
class _Storage:
    """The memory behind a live tensor and its views, outside the kept allocations."""

    watchers: list[object]  # weak references, which report its death
    copied_bytes: int = 0


@dataclass(eq=False)
class _Spare:
    """Staging that no call has. A fenced one may still use it, until `stream` passes `fence`."""

    buffer: Buffer
    stream: int
    fence: torch.cuda.Event | None

    def is_idle(self) -> bool:
        return self.fence is None or self.fence.query()


def _buffer_size(size: int) -> int:
    if size > _BUFFER_STEP_BYTES:
        return -(-size // _BUFFER_STEP_BYTES) * _BUFFER_STEP_BYTES
    return max(1 << (size - 1).bit_length(), _SMALLEST_BUFFER_BYTES)


class GpuMemory:
    """What one connection shares and stages on one GPU. Use it inside `with connection`."""

    def __init__(self, connection: Connection, ordinal: int, allowance_bytes: int) -> None:
        self._connection, self._ordinal = connection, ordinal
        self._keep_limit = allowance_bytes
        self._staging_limit = min(allowance_bytes, connection.staging_bytes)
        # By the allocation's id. A replayed call looks its arrays up here, and sets `last_used`.
        self.shares: dict[int, _Share] = {}
        self._storages: dict[int, _Storage] = {}  # by Python's id
        self._spares: list[_Spare] = []  # the longest unused first
        self._ipc_works = True
        self._lock = threading.RLock()  # a storage may die in a thread that already holds it

    def lend(self, loan: Loan, x: torch.Tensor, address: int, only_if_kept: bool = False) -> bool:
        """Lets the daemon use `x` in place until the loan ends, unless it is better copied.

        A loan gets one answer for one address. Otherwise a sort in place could read a copy and
        write the original, and the daemon would not know to protect it from a cancel.
        """
        if address not in loan.copied and self._lend(loan, x, address, only_if_kept):
            return True
        loan.copied.add(address)
        return False

    def stage(self, loan: Loan, size: int) -> Buffer:
        """A buffer of the loan's with room for `size` more bytes."""
        try:
            return self._stage(loan, size)
        except Error as error:
            if error.status != Status.OUT_OF_MEMORY:
                raise
        self.drop_idle()
        torch.cuda.empty_cache()  # as PyTorch does when an allocation of its own fails
        return self._stage(loan, size)

    def end(self, loan: Loan, fence: torch.cuda.Event | None = None, reusable: bool = True) -> None:
        """The daemon is done with the loan, or will be once the loan's stream has passed `fence`.

        Waits for that if the staging would otherwise stay past its limit.
        """
        shares, buffers, loan.shares, loan.buffers = loan.shares, loan.buffers, [], []
        now = time.monotonic()
        with self._lock:
            for share in shares:
                share.last_used = now
                if fence is not None:
                    share.fences[loan.stream] = fence
                share.loans.discard(loan)
        for share in shares:
            if not share.is_kept:
                self._close_if_abandoned(share)
        if buffers and reusable:
            self._retain([_Spare(buffer, loan.stream, fence) for buffer in buffers])

    def drop_idle(self) -> None:
        """Lets go of everything that no call is using."""
        with self._lock:
            self._spares = [spare for spare in self._spares if not spare.is_idle()]
            for share in tuple(self.shares.values()):
                if share.is_idle():
                    self._close(share)
            self._ipc_works = True

    def forget_daemon(self) -> None:
        """After the connection was lost. The old daemon may yet write to the staging."""
        with self._lock:
            spares, self._spares = self._spares, []
        self._free(spares)
        self.drop_idle()

    # Sharing

    def _lend(self, loan: Loan, x: torch.Tensor, address: int, only_if_kept: bool) -> bool:
        with self._lock:
            allocation = self._find(address)
            if allocation is None:
                return False
            share = self.shares.get(allocation.id)
            if share is None:
                if not (allocation.is_exportable and self._ipc_works):
                    return False
                is_kept = self._make_room_to_keep(allocation.size_bytes)
                if not is_kept and (only_if_kept or self._prefers_copy(loan, x, allocation)):
                    return False
                if (share := self._open(allocation, is_kept)) is None:
                    return False
            elif only_if_kept and not share.is_kept:
                return False
            loan.shares.append(share)
            share.loans.add(loan)
            if not share.is_kept:
                share.storages.add(self._watch(x))
            # The collector may have closed it just before the loan was added.
            return allocation.id in self.shares

    def _find(self, address: int) -> CudaAllocation | None:
        found = native.find_allocation(address)
        return CudaAllocation(*found) if found else None

    def _is_freed(self, share: _Share) -> bool:
        now = self._find(share.allocation.start)
        return now is None or now.id != share.allocation.id

    def _make_room_to_keep(self, size: int) -> bool:
        if size > self._keep_limit:
            return False
        kept = [share for share in tuple(self.shares.values()) if share.is_kept]
        excess = size + sum(share.allocation.size_bytes for share in kept) - self._keep_limit
        stale_before, leaving = time.monotonic() - _STALE_SECONDS, []
        for share in sorted(kept, key=lambda share: share.last_used):
            if excess <= 0 or share.last_used > stale_before:
                break
            if share.is_idle():
                leaving.append(share)
                excess -= share.allocation.size_bytes
        if excess > 0:
            return False
        for share in leaving:
            self._close(share)
        return True

    def _prefers_copy(self, loan: Loan, x: torch.Tensor, allocation: CudaAllocation) -> bool:
        """True until the copies of this storage have cost as much as opening it would."""
        if loan.never_copies:
            return False
        storage = self._storages[self._watch(x)]
        storage.copied_bytes += x.nbytes + _LAUNCH_COST_BYTES
        size_cost = allocation.size_bytes // _ALLOCATION_BYTES_PER_COST_BYTE
        if storage.copied_bytes > _OPENING_COST_BYTES + size_cost:
            return False
        staged_bytes = x.nbytes + sum(buffer.used for buffer in loan.buffers)
        if _buffer_size(staged_bytes) > self._staging_limit:
            return False
        try:
            self._stage(loan, x.nbytes)
        except Error as error:
            if error.status not in _SHARING_REFUSALS:
                raise
            return False  # the GPU is full, for one, and sharing takes no memory
        return True

    def _open(self, allocation: CudaAllocation, is_kept: bool) -> _Share | None:
        for old in tuple(self.shares.values()):
            if self._is_freed(old):
                self._close(old)
        try:
            self._connection.handle.share(allocation.start)
            self.shares[allocation.id] = _Share(allocation, is_kept)
        except Error as error:
            if error.status not in _SHARING_REFUSALS:
                raise
            if error.status == Status.UNSUPPORTED:  # as between some containers
                self._ipc_works = False
        except BaseException:  # an interrupt, which must not leave it open and unrecorded
            self.shares.pop(allocation.id, None)
            self._connection.handle.unshare(allocation.start)
            raise
        return self.shares.get(allocation.id)

    def _close(self, share: _Share) -> None:
        if self.shares.get(share.allocation.id) is share:
            del self.shares[share.allocation.id]
            # A freed allocation's address may belong to another by now. None names all freed ones.
            start = None if self._is_freed(share) else share.allocation.start
            self._connection.handle.unshare(start)

    def _close_if_abandoned(self, share: _Share) -> None:
        """Waits for fenced requests, since PyTorch may want the memory as soon as this returns."""
        while not share.storages and not share.loans:
            with self._lock:
                if not share.storages and share.is_idle():
                    self._close(share)
                    return
            for fence in tuple(share.fences.values()):
                fence.synchronize()

    def _watch(self, x: torch.Tensor) -> int:
        """PyTorch keeps a storage's Python object alive for as long as any tensor uses it."""
        storage = x.untyped_storage()
        key = id(storage)
        if key not in self._storages:
            report = functools.partial(self._on_storage_death, key)
            self._storages[key] = _Storage(
                [weakref.ref(storage, report) for _ in range(FINALIZERS)]
            )
        return key

    def _on_storage_death(self, key: int, _: object) -> None:
        # A closed client shares nothing, and a forked child must leave its parent's socket alone.
        with contextlib.suppress(Error), self._connection:
            self._storages.pop(key, None)
            for share in tuple(self.shares.values()):
                if not share.is_kept:
                    share.storages.discard(key)
                    self._close_if_abandoned(share)

    # Staging

    def _stage(self, loan: Loan, size: int) -> Buffer:
        for buffer in loan.buffers:
            if buffer.used + size <= buffer.region.size:
                return buffer
        with self._lock:
            # A stream waits for its own fences, so its next call can have the same buffer at once.
            usable = [
                spare
                for spare in self._spares
                if spare.buffer.region.size >= size
                and (spare.stream == loan.stream or spare.is_idle())
            ]
            spare = min(usable, key=lambda spare: spare.buffer.region.size, default=None)
            if spare:
                self._spares.remove(spare)
        if spare:
            buffer = spare.buffer
            buffer.used = 0
        else:
            buffer = Buffer(self._connection.memory.allocate(_buffer_size(size), self._ordinal))
        loan.buffers.append(buffer)
        return buffer

    def _retain(self, spares: list[_Spare]) -> None:
        limit = self._staging_limit
        leaving = [spare for spare in spares if spare.buffer.region.size > limit]
        with self._lock:
            self._spares += [spare for spare in spares if spare not in leaving]
            while sum(spare.buffer.region.size for spare in self._spares) > limit:
                leaving.append(self._spares.pop(0))
        self._free(leaving)

    def _free(self, spares: list[_Spare]) -> None:
        """Waits until nothing uses them. A buffer is unmapped when its last reference goes."""
        for spare in spares:
            if spare.fence is not None:
                spare.fence.synchronize()

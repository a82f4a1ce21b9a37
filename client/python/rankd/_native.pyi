"""The compiled half of the package, from client/python/native. Addresses are integers."""

import threading
from collections.abc import Callable
from typing import Any, ClassVar

from numpy.typing import NDArray
from typing_extensions import Self

from ._errors import Error
from ._library import Fence, Options

HOST: int  # in place of a GPU's ordinal
CONTROL: int  # the role of an array that steers memory accesses

class Args:
    """An operation's arguments, with an attribute for each member. A NULL array is None."""

    opcode: ClassVar[int]
    def __init__(self, **fields: Any) -> None: ...
    def __getattr__(self, name: str) -> Any: ...
    def __setattr__(self, name: str, value: Any) -> None: ...
    def set_value(self, parameter: str, number: float, /) -> None:
        """Gives every row the same value."""
    def has_value(self, parameter: str, number: float, /) -> bool: ...
    def arrays(self) -> list[tuple[str, int, int, int]]:
        """The name, address, size in bytes and role of each array that is not such a value."""
    def move_arrays(self, start: int, size_bytes: int, target: int, /) -> bool:
        """Points the arrays that begin in that range at the same places from `target` on.

        Says whether there were any.
        """

# Through the daemon

class Client:
    """True while it is open. It closes once, after the last native call that is using it."""

    is_closing: bool  # which makes waits give up
    blocks: int  # how many `with` blocks of a Using have begun and not ended
    def connect(
        self, address: bytes, timeout_ms: int, poll_us: int, /, *tls: bytes | None
    ) -> None: ...
    def reconnect(self) -> None: ...
    def close(self) -> None: ...
    def info(self) -> tuple[Any, ...]: ...
    def stats(self) -> dict[str, Any]: ...
    def enable_fences(self) -> None: ...
    def is_shared(self, address: int, /) -> bool: ...
    def share(self, address: int, /) -> None: ...
    def unshare(self, address: int | None, /) -> None: ...

class Using:
    """A context manager that counts in `handle.blocks`. It refuses a client that is closing."""

    handle: Client
    def __enter__(self) -> Self: ...
    def __exit__(self, *_: object) -> None: ...
    def _leave(self) -> None:
        """Called at the end of each block. A subclass may override it."""
    def disconnect_if_unused(self) -> None:
        """Called after the last block of a client that is closing. A subclass must define it."""

class Region:
    address: int
    def __init__(
        self,
        client: Client,
        size: int,
        /,
        *,
        gpu: int = ...,
        engine: int = ...,
        resident: bool = ...,
    ) -> None: ...
    def pin(self, gpu: int, /) -> None: ...

class Chain:
    def __init__(self, client: Client, /) -> None: ...
    def close(self) -> None: ...

class Request:
    """True while it is in flight. native/request.h describes its methods."""

    status: int
    def __init__(self, client: Client, /) -> None: ...
    def submit(self, args: Args, options: Options, /) -> None: ...
    def finished(self, wait_briefly: bool, /) -> bool: ...
    def wait(self, overwrites_input: bool, interrupted: threading.Event | None, /) -> None: ...
    def collect(self) -> int: ...
    def cancel(self) -> None: ...
    def settle(self, wait: bool) -> bool: ...
    def exception(self) -> Error: ...
    def report(self) -> tuple[Any, ...]: ...

def enqueue_fence(fence: Fence, gpu: int, stream: int, /) -> None: ...
def run_step(request: Request, rows: int, /) -> None: ...
def wake(request: Request, /) -> None: ...
def enqueue_step(request: Request, rows: int, rows_from: int, gpu: int, stream: int, /) -> None: ...
def enqueue_download(to: int, source: int, size: int, gpu: int, stream: int, /) -> None: ...
def find_allocation(address: int, /) -> tuple[int, int, int, bool] | None: ...

# In this process

class Device:
    def __init__(self, library: bytes, /, *, gpu: int = ..., threads: int = ...) -> None: ...

class CpuRunner:
    def __init__(self, cpu: Device, timeout_us: int, /) -> None: ...
    def run(self, args: Args, is_in_place: bool, /) -> None: ...

class Launch:
    scratch_bytes: int
    def __init__(
        self, gpu: Device, args: Args, draws_seeds: bool, hold: Callable[[int, int, Any], None], /
    ) -> None: ...
    def run(self, args: Args, scratch: int, stream: int, /) -> None: ...

# Replaying

class Remote:
    def __init__(
        self,
        client: Client,
        options: Options,
        inline_bytes: int,
        unsettled: dict[Any, None],
        this_thread: object,
        gpu: int = ...,
        shares: dict[int, Any] = ...,
        /,
    ) -> None: ...

class Recipe:
    def __init__(
        self,
        args: Args,
        runner: Remote | CpuRunner | Launch,
        given_count: int,
        bindings: dict[str, int],
        allocations: tuple[tuple[Callable[..., Any], tuple[Any, ...]], ...],
        checks: tuple[tuple[Callable[[Any], object], int], ...],
        build: Callable[..., Any],
        results: tuple[int | None, ...],
        /,
    ) -> None: ...

def signature(
    slots: object, arguments: tuple[Any, ...], keywords: dict[str, Any], /
) -> tuple[bytes, list[tuple[Any, int, int | None]]] | None:
    """Also each operand, with its slot and, unless it is a number, its address."""

def replay(
    recipes: dict[bytes, Recipe],
    slots: object,
    arguments: tuple[Any, ...],
    keywords: dict[str, Any],
    /,
) -> Any:
    """The call's result, or None if Python is to handle the call."""

def address_of(array: NDArray[Any], /) -> int: ...
def names_of(code: int, /) -> dict[str, str | None]: ...

"""The client: every operation as users call it."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, ParamSpec, overload

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from . import _columns as columns
from . import _numbers as numbers
from ._arrays import Array, Shape
from ._chain import chain
from ._closer import Closer
from ._companions import Companions
from ._connection import Connection
from ._daemon import Daemon, with_advice_to_start
from ._errors import Error, invalid
from ._info import Info, Report, fetch_info, read_report
from ._operations import Engine
from ._resident import ResidentArray, allocate, upload
from ._standing import Result, Standing
from ._stats import Stats, fetch_stats

if TYPE_CHECKING:
    import torch

File = str | os.PathLike[str]
Given = ParamSpec("Given")


def connect(
    address: str | None = None,
    *,
    timeout: float | None = None,
    poll_us: int | None = None,
    staging_bytes: int = 1 << 30,
    tls_ca_file: File | None = None,
    tls_cert_file: File | None = None,
    tls_key_file: File | None = None,
    tls_server_name: str | None = None,
) -> Client:
    """Connects to "unix:PATH" or "tls://HOST:PORT".

    The default is $RANKD_ADDRESS, then unix:/run/rankd/rankd.sock. `timeout` is for reaching the
    daemon, by default 10 seconds. A waiting thread polls for `poll_us` before it sleeps, by default
    100. Up to `staging_bytes` of the shared memory that ordinary arrays pass through is kept for
    later calls.

    The TLS files are by default $RANKD_TLS_CA (then the system's authorities), $RANKD_TLS_CERT and
    $RANKD_TLS_KEY. The daemon's certificate must name `tls_server_name`, by default HOST.
    """
    if address is None:
        address = os.environ.get("RANKD_ADDRESS", "")
    if not isinstance(address, str) or "\0" in address:
        raise invalid(f"the address is {address!r}; give a string such as 'unix:PATH'")
    options = (
        numbers.duration(timeout, "timeout", 1000),
        0 if poll_us is None else min(numbers.count(poll_us, "poll_us"), 2**62) or -1,
        _encode(tls_ca_file, "tls_ca_file"),
        _encode(tls_cert_file, "tls_cert_file"),
        _encode(tls_key_file, "tls_key_file"),
        _encode(tls_server_name, "tls_server_name"),
    )
    staging_bytes = numbers.count(staging_bytes, "staging_bytes")
    try:
        return Client(Connection(os.fsencode(address), options, staging_bytes))
    except Error as error:
        raise with_advice_to_start(error) from None


def start(**daemon_options: object) -> Client:
    """Starts a private daemon, and connects to it. Closing the client stops the daemon.

    The daemon also ends with this process, even if that is killed. The options are those of
    `rankd --help`, as in `start(gpu=0, memory_limit="4G")`. A list repeats an option.
    """
    daemon = Daemon(daemon_options)
    try:
        client = connect(daemon.address)
    except BaseException:
        daemon.stop()
        raise
    client.daemon = daemon
    return client


def _encode(text: File | None, name: str) -> bytes | None:
    if text is None:
        return None
    if not isinstance(text, str | os.PathLike) or b"\0" in os.fsencode(text):
        raise invalid(f"{name} is {text!r}; give a string or a path")
    return os.fsencode(text)


class Client(Companions):
    """A connection to the daemon, from `connect` or `start`. Only threads may share it."""

    daemon: Daemon | None = None  # the private daemon of a client from `start`

    def __init__(self, connection: Connection) -> None:
        self._connection, self._recipes = connection, connection.recipes
        Closer(self, connection.close)

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Cancels other threads' calls, and waits for fenced ones. Shared arrays stay valid."""
        self._connection.close()
        if self.daemon:
            self.daemon.stop()

    def reconnect(self) -> None:
        """Connects again after `Status.UNAVAILABLE` or `Status.DEVICE_FAULT`, or else does nothing.

        It waits up to `connect`'s timeout for a daemon. Calls in flight fail. Shared arrays stay
        valid, and stay shared.
        """
        self._connection.reconnect()

    def info(self) -> Info:
        """The daemon's version, devices and limits."""
        with self._connection:
            return fetch_info(self._connection.handle)

    def stats(self) -> Stats:
        """What the daemon holds now, and the requests that it has served since it started."""
        with self._connection:
            return fetch_stats(self._connection.handle)

    @property
    def last_report(self) -> Report | None:
        """How this thread's latest successful operation was served."""
        raw = self._connection.this_thread.report
        return None if raw is None else read_report(raw)

    @overload
    def empty(self, shape: int | Sequence[int], dtype: DTypeLike = ...) -> NDArray[Any]: ...
    @overload
    def empty(self, shape: int | Sequence[int], dtype: torch.dtype) -> torch.Tensor: ...
    def empty(self, shape: Any, dtype: Any = np.float32) -> Any:
        """An array in shared memory, which this client's operations use without a copy.

        A PyTorch dtype gives a tensor. The memory lives for as long as any view of it does.
        """
        shape, dtype = numbers.shape_and_dtype(shape, dtype)
        size = math.prod(shape) * dtype.itemsize
        with self._connection:
            return self._connection.memory.allocate(size).view(0, shape, dtype)

    def _host_table(self, shape: Shape) -> Array:
        is_shared = math.prod(shape) and not self._connection.is_remote
        return self.empty(shape, np.int32) if is_shared else super()._host_table(shape)

    def empty_cache(self) -> None:
        """Frees idle staging memory, and has the daemon let go of idle GPU memory."""
        with self._connection:
            self._connection.reap()
            self._connection.memory.drop_idle()
            for gpu in tuple(self._connection.gpus.values()):
                gpu.drop_idle()

    def upload(self, x: ArrayLike, *, engine: Engine = "auto") -> ResidentArray:
        """A copy of `x` in the daemon, on a GPU if it has one."""
        return upload(self._connection, x, engine)

    def resident_zeros(
        self,
        shape: int | Sequence[int],
        dtype: DTypeLike | torch.dtype = np.float32,
        *,
        engine: Engine = "auto",
    ) -> ResidentArray:
        """An array of zeros in the daemon, on a GPU if it has one."""
        return allocate(self._connection, shape, dtype, engine)

    def chain(self) -> AbstractContextManager[None]:
        """A block in which this thread's calls on resident arrays run in order, and do not wait.

        Its end waits for them all. If one fails, the later ones do not run and its error is raised.
        """
        return chain(self._connection)

    def standing(
        self,
        operation: Callable[Given, Result],
        /,
        *arguments: Given.args,
        **keywords: Given.kwargs,
    ) -> Standing[Result]:
        """Sets up a call, such as `r.standing(r.sample, logits, top_p=0.9)`, to run at each `step`.

        A step sends nothing. It reads the arrays as they are then, and numbers and lists as they
        were here.
        """
        return Standing(self._connection, operation, arguments, keywords)

    def unique(
        self,
        x: Any,
        *,
        return_counts: bool = False,
        engine: Engine = "auto",
        timeout: float | None = None,
    ) -> Any:
        """The distinct keys or rows in order, and on request how often each occurs."""
        return_counts = numbers.flag(return_counts, "return_counts")
        if library := columns.table_library(x):
            with self._table(x, library, engine, timeout) as table:
                return table.unique(return_counts)
        ordered = self.sort(x, engine=engine, timeout=timeout)
        return self.group(ordered, return_counts=return_counts, engine=engine, timeout=timeout)

"""A chain: one thread's calls on resident arrays, which the daemon runs in order."""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Iterator

from ._connection import Connection
from ._daemon_call import DaemonCall
from ._errors import Error, Status, invalid
from ._library import Options, native

_MAX_STEPS_IN_FLIGHT = 32  # each keeps its arrays alive


class Step(DaemonCall):
    """A call that may be part of a chain. It then outlives its `with`, and the chain ends it."""

    def __init__(self, connection: Connection, keys: object, options: Options) -> None:
        super().__init__(connection, keys, options)
        self.chain = connection.this_thread.chain
        self._is_chained = False
        if self.chain:
            self._options = options._replace(chain=self.chain.handle)

    def _run(self, args: native.Args) -> None:
        if not self.chain:
            return super()._run(args)
        self.chain.make_room()
        try:
            self._submit(args)
        except Error as error:
            self.chain.fail(error)
            raise
        self._is_chained = True
        self.chain.steps.append(self)

    def has_ended(self) -> bool:
        return self._request.finished(False)

    def finish(self, wait: bool = True) -> None:
        """Takes the step out of its chain, and waits for it or else cancels it."""
        assert self.chain
        try:
            if wait:
                self._await()
        finally:
            self._is_chained = False
            self.chain.steps.remove(self)
            self._leave()

    def _reaches(self, x: object, address: int, packed: bool) -> bool:
        # The caller may write to a host array before the step's turn, so the daemon gets a copy.
        return not self.chain and super()._reaches(x, address, packed)

    def _leave(self) -> None:
        if not self._is_chained:
            super()._leave()
            if not self._request:
                self._release(reusable=False)  # or a traceback would keep freed arrays allocated


class Chain:
    def __init__(self, connection: Connection) -> None:
        self.handle = native.Chain(connection.handle)
        self.steps: deque[Step] = deque()  # in flight, the oldest first
        self._limit = min(_MAX_STEPS_IN_FLIGHT, connection.limits["max-requests"])
        self._failure: tuple[Status, str, bool] | None = None
        self._thread = threading.get_ident()

    def make_room(self) -> None:
        while self.steps and (len(self.steps) >= self._limit or self.steps[0].has_ended()):
            self._finish_oldest()
        if self._failure:
            self.wait()

    def wait(self) -> None:
        """Waits for every step so far. Raises the first failure, each time it is called."""
        if self.steps and threading.get_ident() != self._thread:
            raise invalid("the array comes from another thread's chain, which has yet to end")
        while self.steps:
            self._finish_oldest()
        if self._failure:
            raise Error(*self._failure) from None

    def fail(self, error: Error) -> None:
        """Records that a step was refused at once. If an earlier step fails, raises its error."""
        self.wait()
        self._failure = error.status, error.cause, error.retryable

    def cancel(self) -> None:
        if self.steps and not self._failure:
            self._failure = Status.CANCELLED, "the chain was interrupted", False
        while self.steps:
            self.steps[-1].finish(wait=False)

    def _finish_oldest(self) -> None:
        try:
            self.steps[0].finish()
        except Error as error:
            self._failure = self._failure or (error.status, error.cause, error.retryable)
        except BaseException:
            self._failure = self._failure or (Status.CANCELLED, "the chain was interrupted", False)
            raise


@contextlib.contextmanager
def chain(connection: Connection) -> Iterator[None]:
    if connection.this_thread.chain:  # so that a function with a chain can be part of a longer one
        yield
        return
    with connection:
        made = Chain(connection)
        try:
            connection.this_thread.chain = made
            yield
        except Exception:
            made.wait()  # a step's failure came first, and may be the cause
            raise
        else:
            made.wait()
        finally:
            connection.this_thread.chain = None
            try:
                made.cancel()
            finally:
                made.handle.close()

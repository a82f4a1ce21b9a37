"""Work on other threads, and waits for it that Ctrl-C or a timeout ends.

`threading.Thread` and `concurrent.futures` take their locks in Python code. An interrupt there can
leave one held, and their threads then hang. So this uses only the interpreter's own primitives.
"""

from __future__ import annotations

import _thread
import math
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from ._errors import Error, Status

T = TypeVar("T")

_POLL_S = 0.05  # a signal may be delivered to another thread, and not wake this one


class Task(Generic[T]):
    """Starts work on a thread that does not keep the process from ending. It has one waiter."""

    def __init__(self, work: Callable[[], T]) -> None:
        self.is_done = False
        # In lists, so that whoever takes one out has the last reference to it.
        self._work = [work]
        self._results: list[T] = []
        self._errors: list[BaseException] = []
        self._running = threading.Lock()
        self._running.acquire()
        _thread.start_new_thread(self._run, ())

    def _run(self) -> None:
        try:
            self._results.append(self._work.pop()())
        except BaseException as error:
            self._errors.append(error)
        self.is_done = True
        self._running.release()
        del self  # or an error that nobody takes would keep itself alive, through this frame

    def wait(self, seconds: float) -> None:
        if not self.is_done:
            self._running.acquire(timeout=seconds)

    def take_result(self) -> T:
        if self._errors:
            raise self._errors.pop()
        return self._results.pop()


class Deadline:
    """The end of a timeout that begins now. A timeout of 0 never ends."""

    def __init__(self, timeout_us: int) -> None:
        self._timeout_us = timeout_us
        self._end_s = time.monotonic() + timeout_us / 1e6 if timeout_us else math.inf

    def left_us(self) -> int:
        """As a timeout for librankd."""
        return max(int((self._end_s - time.monotonic()) * 1e6), 1) if self._timeout_us else 0

    def wait_for(self, task: Task[T]) -> T:
        while not task.is_done:
            if (left_s := self._end_s - time.monotonic()) <= 0:
                cause = f"the timeout of {self._timeout_us} us passed while its arrays were moved"
                raise Error(Status.DEADLINE_EXCEEDED, cause)
            task.wait(min(left_s, _POLL_S))
        return task.take_result()


NEVER = Deadline(0)


def share_out(
    work: Callable[[int, threading.Event], None],
    starts: range,
    threads: int,
    deadline: Deadline = NEVER,
    grace_s: float = math.inf,
) -> None:
    """Calls `work(start, stop)` for each start, on so many threads.

    After a failure, a timeout or Ctrl-C, it sets `stop` and begins no more calls. It then waits up
    to `grace_s` for those that have begun.
    """
    unclaimed, stop = iter(starts), threading.Event()  # only this thread takes the event's lock
    begun: set[int] = set()

    def take_turns() -> None:
        for start in unclaimed:
            begun.add(start)  # first, so that it either sees `stop` or is waited for
            try:
                if not stop.is_set():
                    work(start, stop)
            except BaseException:
                list(unclaimed)  # leaves none for the other threads
                raise
            finally:
                begun.remove(start)

    try:
        for task in [Task(take_turns) for _ in range(min(threads, len(starts)))]:
            deadline.wait_for(task)
    except BaseException:
        stop.set()
        end_s = time.monotonic() + grace_s
        while begun and time.monotonic() < end_s:
            time.sleep(0.001)
        raise

"""Waits that Ctrl-C or a timeout ends, although librankd or another thread is still at work."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import TypeVar

from ._errors import Error, Status

T = TypeVar("T")

_POLL_S = 0.05  # a signal may be delivered to another thread, and not wake this one


class Deadline:
    """The end of a timeout that begins now. A timeout of 0 never ends."""

    def __init__(self, timeout_us: int) -> None:
        self._timeout_us = timeout_us
        self._end_s = time.monotonic() + timeout_us / 1e6 if timeout_us else math.inf

    def left_us(self) -> int:
        """As a timeout for librankd."""
        return max(int((self._end_s - time.monotonic()) * 1e6), 1) if self._timeout_us else 0

    def wait_for(self, outcome: Future[T]) -> T:
        while not outcome.done():
            if (left_s := self._end_s - time.monotonic()) <= 0:
                cause = f"the timeout of {self._timeout_us} us passed while its arrays were moved"
                raise Error(Status.DEADLINE_EXCEEDED, cause)
            wait([outcome], min(left_s, _POLL_S))
        return outcome.result()


NEVER = Deadline(0)


def in_background(work: Callable[[], T]) -> Future[T]:
    """On a thread that does not keep the process from ending."""
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="rankd-wait", daemon=True).start()
    return outcome

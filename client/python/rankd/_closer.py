"""Closing something when its owner is dropped, wherever Ctrl-C falls."""

from __future__ import annotations

import weakref
from collections.abc import Callable

FINALIZERS = 2  # for each thing, since Python abandons one that Ctrl-C falls in


class Closer:
    """Calls `close` when it is itself called or `owner` is dropped, until one such call returns."""

    def __init__(self, owner: object, close: Callable[[], None], at_exit: bool = True) -> None:
        self._close: Callable[[], None] | None = close
        for _ in range(FINALIZERS):
            weakref.finalize(owner, self).atexit = at_exit

    @property
    def is_done(self) -> bool:
        return self._close is None

    def __call__(self) -> None:
        if close := self._close:
            close()
            self._close = None

"""Silences or records the warnings of one thread, and leaves the process's filters as they were.

Use these in place of `warnings.catch_warnings`. That swaps the filters of the whole process, so it
silences other threads too, and two threads that overlap put back each other's filters for good.
"""

from __future__ import annotations

import os
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from typing import Any, Literal

# What becomes of this thread's warnings: they are ignored, added to a list, or (None) left alone.
_Destination = Literal["ignore"] | list[warnings.WarningMessage] | None
_destination: ContextVar[_Destination] = ContextVar("destination of warnings", default=None)


@contextmanager
def silenced(message: str | None = None) -> Iterator[None]:
    """Ignore this thread's warnings, or only those whose text starts with the pattern `message`.

    A thread that is started within the block is silenced too if it runs in a copy of the context:
    `Thread(target=contextvars.copy_context().run, args=(work,))`.
    """
    if message is None:
        with _sent_to("ignore"):
            yield
        return
    with recorded() as caught:
        yield
    for other in caught:
        if not re.match(message, str(other.message)):
            warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)


@contextmanager
def recorded() -> Iterator[list[warnings.WarningMessage]]:
    """Collect this thread's warnings in a list, and show none of them."""
    caught: list[warnings.WarningMessage] = []
    with _sent_to(caught):
        yield caught


@contextmanager
def preserved() -> Iterator[None]:
    """Undo what libraries leave in the filters when their own `catch_warnings` blocks overlap.

    The filters are saved when the first thread enters, and put back when the last one leaves.
    """
    _shared.enter()
    try:
        yield
    finally:
        _shared.leave()


@contextmanager
def _sent_to(destination: _Destination) -> Iterator[None]:
    with preserved():
        token = _destination.set(destination)
        try:
            yield
        finally:
            _destination.reset(token)


class _MatchedByThread(type):
    """A filter applies if `issubclass(warning, its category)`, which the warning's thread asks."""

    def __subclasscheck__(cls, category: type) -> bool:
        destination = _destination.get()
        return destination == "ignore" if cls is _Ignored else isinstance(destination, list)


class _Ignored(Warning, metaclass=_MatchedByThread):
    """Stands for every warning of a thread that is silenced."""


class _Recorded(Warning, metaclass=_MatchedByThread):
    """Stands for every warning of a thread that is recording."""


class _SharedFilters:
    """The one `catch_warnings` block that all threads share."""

    def __init__(self) -> None:
        self._users = 0
        self._block = ExitStack()
        self._callers_showwarning = warnings.showwarning
        self.renew_lock()

    def renew_lock(self) -> None:
        self._lock = threading.Lock()

    def enter(self) -> None:
        with self._lock:
            if not self._users:
                self._block.enter_context(warnings.catch_warnings())
            self._users += 1
            # Each entry puts them first again, since a library may have added filters meanwhile.
            warnings.simplefilter("ignore", _Ignored)
            warnings.simplefilter("always", _Recorded)
            if warnings.showwarning != self._show:
                self._callers_showwarning, warnings.showwarning = warnings.showwarning, self._show

    def leave(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._block.close()

    def _show(self, *details: Any, **named: Any) -> None:
        if isinstance(destination := _destination.get(), list):
            destination.append(warnings.WarningMessage(*details, **named))
        else:
            self._callers_showwarning(*details, **named)


_shared = _SharedFilters()
if hasattr(os, "register_at_fork"):
    # The thread that held the lock does not exist in the child.
    os.register_at_fork(after_in_child=_shared.renew_lock)

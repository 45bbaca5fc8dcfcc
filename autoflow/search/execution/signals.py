"""Turns SIGTERM, which schedulers and containers stop a program with, into Ctrl-C."""

from __future__ import annotations

import os
import signal
import threading
from types import FrameType
from typing import Any, Self


class SigtermAsInterrupt:
    """Inside this context, the first SIGTERM raises KeyboardInterrupt while `is_armed`.

    A handler of the caller's own is called first, and is put back at the end. Nothing changes
    outside the main thread, or if the caller ignores the signal.
    """

    def __init__(self) -> None:
        self.is_armed = True
        self.was_received = False
        self._previous: Any = None

    def __enter__(self) -> Self:
        previous = signal.getsignal(signal.SIGTERM)
        in_main_thread = threading.current_thread() is threading.main_thread()
        # None stands for a handler of native code, which could not be put back.
        if in_main_thread and previous not in (None, signal.SIG_IGN):
            self._previous, self._pid = previous, os.getpid()
            signal.signal(signal.SIGTERM, self._handle)
        return self

    def __exit__(self, *_: object) -> None:
        if self._previous is not None:
            signal.signal(signal.SIGTERM, self._previous)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        if os.getpid() != self._pid:
            # A process that a step has forked must still end when it is told to.
            signal.signal(signal.SIGTERM, self._previous)
            signal.raise_signal(signal.SIGTERM)
            return
        # The signal often comes twice, to the process and to its group.
        should_raise = self.is_armed and not self.was_received
        self.was_received = True
        if callable(self._previous):
            self._previous(number, frame)
        if should_raise:
            raise KeyboardInterrupt("The process was told to end, by SIGTERM.")

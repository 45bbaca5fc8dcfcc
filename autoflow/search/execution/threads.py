"""Threads that can be stopped and do not delay the exit, and native libraries' thread pools."""

from __future__ import annotations

import atexit
import contextvars
import ctypes
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import Future
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

_RETRY_SECONDS = 0.05
_SECONDS_AT_EXIT = 5


def native_libraries() -> ThreadpoolController:
    """Return the controller of the loaded BLAS and OpenMP libraries."""
    return _libraries_among(len(sys.modules))


@lru_cache(1)
def _libraries_among(n_modules: int) -> ThreadpoolController:
    """Finding them takes several milliseconds, so it is repeated only after an import."""
    return ThreadpoolController()


class BackgroundCall:
    """Calls a function in a daemon thread, with the caller's context. `future` gets its result."""

    def __init__(self, function: Callable[[], Any]) -> None:
        self.future: Future[Any] = Future()
        self._thread = threading.Thread(
            target=contextvars.copy_context().run, args=(self._run, function), daemon=True
        )
        self._is_stopping = False
        self._thread.start()

    def is_running(self) -> bool:
        return not self.future.done() and self._thread.is_alive()

    def wait(self, seconds: float | None = None) -> None:
        self._thread.join(seconds)

    def stop(self) -> None:
        """Raise SystemExit in the thread, which ends once its current native call returns.

        The `future` of a stopped call may never get a result.
        """
        if self.is_running() and not self._is_stopping:
            self._is_stopping = True
            # Native code that returns into an interpreter on its way out may abort the process.
            atexit.register(self.wait, _SECONDS_AT_EXIT)
            BackgroundCall(self._interrupt_until_ended)

    def _run(self, function: Callable[[], Any]) -> None:
        try:
            self.future.set_result(function())
        except Exception as error:
            self.future.set_exception(error)
        except SystemExit:
            pass

    def _interrupt_until_ended(self) -> None:
        while self.is_running():
            if self._may_be_interrupted():
                ctypes.pythonapi.PyThreadState_SetAsyncExc(
                    ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(SystemExit)
                )
            self.wait(_RETRY_SECONDS)
        atexit.unregister(self.wait)

    def _may_be_interrupted(self) -> bool:
        """An interrupted import would leave a library half loaded for the rest of the process."""
        innermost = sys._current_frames().get(self._thread.ident or 0)
        if innermost is None:
            return False
        codes = [frame.f_code for frame, _ in traceback.walk_stack(innermost)]
        is_importing = any(code.co_filename.startswith("<frozen importlib") for code in codes)
        # An exception in a finalizer is printed, and stops nothing.
        is_finalizing = any(code.co_name == "__del__" for code in codes)
        return BackgroundCall._run.__code__ in codes and not (is_importing or is_finalizing)

"""What runs in a local worker process. It starts light, to be tied to its parent at once."""

from __future__ import annotations

import ctypes
import gc
import importlib
import os
import signal
import sys
import threading
import time
from typing import Any

from loky import process_executor

_PR_SET_PDEATHSIG = 1
_job: Any = None


def start(parent: int) -> None:
    # Ctrl-C reaches the whole process group, and it is the parent's to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        # Works even while a learner holds the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    threading.Thread(target=_exit_without, args=(parent,), daemon=True).start()
    # loky would take the table and the cache for a leak, and replace the process.
    process_executor._MAX_MEMORY_LEAK_SIZE = sys.maxsize
    gc.disable()
    for module in ("autoflow.search.job", "lightgbm"):
        importlib.import_module(module)
    gc.freeze()
    gc.enable()


def install(job: Any) -> int:
    global _job
    _job = job
    return os.getpid()


def run(task: Any) -> Any:
    return _job.run(task)


def _exit_without(parent: int) -> None:
    import psutil

    try:
        watched = psutil.Process(parent)
        while watched.is_running() and watched.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    finally:
        os._exit(1)

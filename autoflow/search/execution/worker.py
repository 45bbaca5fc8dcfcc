"""A worker process: it reads a job from its parent's pipe, and then answers each order.

It starts light, to be tied to its parent at once.
"""

from __future__ import annotations

import ctypes
import gc
import importlib
import os
import pickle
import signal
import sys
import threading
import time
import warnings

_PR_SET_PDEATHSIG = 1


def main(parent: int) -> None:
    # Ctrl-C reaches the whole process group, and it is the parent's to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        # Works even while a learner holds the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    threading.Thread(target=_exit_without, args=(parent,), daemon=True).start()
    # What a learner prints or reads must not get into the pipes.
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    gc.disable()
    for module in ("autoflow.search.evaluation.fold_task", "lightgbm"):
        importlib.import_module(module)
    shared, answer = pickle.load(requests), None
    gc.freeze()
    gc.enable()
    while True:
        pickle.dump(answer, answers, protocol=5)
        answers.flush()
        fold_task = pickle.load(requests)
        with warnings.catch_warnings(action="ignore"):
            answer = shared.run(fold_task)


def _exit_without(parent: int) -> None:
    import psutil

    try:
        watched = psutil.Process(parent)
        while watched.is_running() and watched.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    finally:
        os._exit(1)


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]))
    except (EOFError, BrokenPipeError):  # the parent is gone
        os._exit(1)

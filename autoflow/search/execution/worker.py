"""The program of a worker process: it reads the shared data from a pipe, and then runs folds.

It imports its libraries late, so that it is tied to its parent's life at once.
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
from typing import BinaryIO

# After this line, the pipe to the parent holds nothing but answers.
GREETING = b"autoflow worker started\n"
_PR_SET_PDEATHSIG = 1


def main(parent: int) -> None:
    # On Windows, Ctrl-C reaches the workers too. It is the parent's to act on.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        # This works even while a learner holds the interpreter's lock.
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()
    requests, answers = _private_pipes()
    answers.write(GREETING)
    answers.flush()
    gc.disable()
    for module in ("autoflow.search.evaluation.fold_task", "lightgbm"):
        importlib.import_module(module)
    shared, answer = pickle.load(requests), None
    gc.freeze()
    gc.enable()
    # The worker has one thread at work, so the process's filters are its own.
    warnings.simplefilter("ignore")
    while True:
        pickle.dump(answer, answers, protocol=5)
        answers.flush()
        answer = shared.run(pickle.load(requests))


def _private_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Take over stdin and stdout, so that nothing a learner reads or prints touches the pipes."""
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    nowhere = os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    os.dup2(2, 1)

    def let_go_of_pipes() -> None:
        for pipe in (requests, answers):
            os.dup2(nowhere, pipe.fileno())

    if sys.platform != "win32":
        # The parent learns of a crash when the pipe closes, so no forked child may hold it open.
        os.register_at_fork(after_in_child=let_go_of_pipes)
    return requests, answers


def _exit_with(parent: int) -> None:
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
    except (EOFError, BrokenPipeError):  # The parent is gone.
        os._exit(1)

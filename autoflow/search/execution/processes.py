"""Worker processes on this machine, each of which can be killed alone.

They are fresh interpreters. A fork could hang on the caller's OpenMP threads, and multiprocessing
would run the caller's script again.
"""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import suppress
from typing import Any

import cloudpickle
import psutil

from autoflow.search.evaluation.fold_task import FoldTask, SharedData
from autoflow.search.execution import worker as worker_program
from autoflow.search.execution.pools import Worker, WorkersLost
from autoflow.search.execution.process_trees import ProcessTrees
from autoflow.search.execution.threads import BackgroundCall

_THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMEXPR")
# glibc would hand each large temporary array back to the system, and fault it in again.
_ALLOCATOR = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27)}
_MAX_FAILED_STARTS = 3
_MAX_START_SECONDS = 120
_SECONDS_TO_EXIT = 5
_WITHOUT_WORKERS = "n_jobs=1 with time_limit=None needs no worker."


class ProcessPool:
    """The processes start at once, so that they load their libraries while the table is read."""

    def __init__(self, size: int, threads: int) -> None:
        self.size = size
        trees = ProcessTrees()
        self._workers = [_ProcessWorker(threads, trees) for _ in range(size)]

    def install(self, shared: SharedData) -> None:
        for worker in self._workers:
            worker.install(shared)

    def ready(self) -> Sequence[Worker]:
        return [worker for worker in self._workers if worker.is_ready()]

    def close(self) -> None:
        for worker in self._workers:
            worker.stop()


class _ProcessWorker:
    def __init__(self, threads: int, trees: ProcessTrees) -> None:
        self._environment = {
            **_ALLOCATOR,
            **os.environ,
            **{f"{name}_NUM_THREADS": str(threads) for name in _THREAD_VARIABLES},
            "PYTHONPATH": os.pathsep.join(os.path.abspath(path) for path in sys.path),
            # A crash is reported in the leaderboard, not as a dump on the terminal.
            "PYTHONFAULTHANDLER": "",
        }
        self._trees = trees
        self._failed_starts = 0
        self._start()

    def install(self, shared: SharedData) -> None:
        self._shared, self._installed = shared, self._ask(shared)

    def is_ready(self) -> bool:
        if not self._greeting.future.done():
            if time.monotonic() - self._started_at > _MAX_START_SECONDS:
                raise WorkersLost(
                    f"A worker process has not started in {_MAX_START_SECONDS} s. Does Python's "
                    f"start-up, such as a sitecustomize, wait for something? {_WITHOUT_WORKERS}"
                )
            return False
        if not self._installed.done():
            return False
        if (error := self._installed.exception()) is None:
            self._failed_starts = 0
            return True
        self._failed_starts += 1
        if self._failed_starts >= _MAX_FAILED_STARTS:
            raise WorkersLost(
                f"A worker process dies as it starts ({error}), perhaps for lack of memory. "
                + _WITHOUT_WORKERS
            )
        self.restart()
        return False

    def submit(self, fold_task: FoldTask) -> Future[Any]:
        return self._ask(fold_task)

    def restart(self) -> None:
        self.stop()
        self._start()
        self.install(self._shared)

    def uses_more_than(self, n_bytes: float) -> bool:
        return self._trees.uses_more_than(self._process.pid, n_bytes)

    def stop(self) -> None:
        """Kill the worker, and every process that a step has started in it."""
        if self._process.poll() is None:
            with suppress(psutil.Error):
                for child in psutil.Process(self._process.pid).children(recursive=True):
                    with suppress(psutil.Error):
                        child.kill()
        if sys.platform != "win32":
            # The children of a worker that crashed are no longer below it, but still in its group.
            with suppress(OSError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.kill()
        self._process.wait()
        for pipe in filter(None, (self._process.stdin, self._process.stdout)):
            with suppress(OSError):
                pipe.close()

    def _start(self) -> None:
        # In a process group of its own, the worker does not get the terminal's Ctrl-C.
        process = self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", worker_program.__name__, str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self._environment,
            process_group=0,
        )
        self._started_at = time.monotonic()
        self._greeting = BackgroundCall(lambda: _read_to_greeting(process))

    def _ask(self, message: SharedData | FoldTask) -> Future[Any]:
        process, greeting = self._process, self._greeting

        def exchange() -> Any:
            assert process.stdin and process.stdout
            greeting.wait()
            try:
                cloudpickle.dump(message, process.stdin, protocol=5)
                process.stdin.flush()
                return pickle.load(process.stdout)
            except (EOFError, OSError, pickle.UnpicklingError):
                raise ChildProcessError(f"exit code {process.wait(_SECONDS_TO_EXIT)}") from None

        return BackgroundCall(exchange).future


def _read_to_greeting(process: subprocess.Popen[bytes]) -> None:
    """Skip whatever a launcher or a sitecustomize has printed before the worker's own code ran."""
    assert process.stdout
    for line in process.stdout:
        if line.endswith(worker_program.GREETING):
            return

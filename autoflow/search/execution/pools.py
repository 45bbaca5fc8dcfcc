"""Where orders run: a pool of slots, each of which runs one at a time."""

from __future__ import annotations

import atexit
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, Protocol

from threadpoolctl import ThreadpoolController

from autoflow.search.evaluation.fold_task import FoldTask, SharedData

_SECONDS_AT_EXIT = 5


class WorkersLost(RuntimeError):
    """No slot is left, and none will come back."""


class Slot(Protocol):
    def submit(self, fold_task: FoldTask) -> Future[Any]: ...

    def restart(self) -> None:
        """Kill what runs here. The slot leaves the pool's ready ones until it is back."""

    def used_bytes(self) -> int: ...


class Pool(Protocol):
    size: int

    def install(self, shared: SharedData) -> None: ...

    def ready(self) -> Sequence[Slot]: ...

    def close(self) -> None: ...


class InlinePool:
    """This process, as a pool of one slot. Nothing can be killed here.

    With `detached`, orders run in a thread, which is left behind if one never returns.
    """

    size = 1

    def __init__(self, detached: bool) -> None:
        self._detached = detached
        self._last: Future[Any] | None = None
        self._abandoned: Future[Any] | None = None

    def install(self, shared: SharedData) -> None:
        self._shared, self._libraries = shared, ThreadpoolController()

    def ready(self) -> Sequence[Slot]:
        return [] if self._abandoned and not self._abandoned.done() else [self]

    def submit(self, fold_task: FoldTask) -> Future[Any]:
        def run() -> Any:
            # OpenMP's limit belongs to a thread. The caller holds that of BLAS, which does not.
            with self._libraries.select(user_api="openmp").limit(limits=fold_task.threads):
                return self._shared.run(fold_task)

        if self._detached:
            self._last = in_thread(run)
            return self._last
        future: Future[Any] = Future()
        future.set_result(run())
        return future

    def restart(self) -> None:
        self._abandoned = self._last

    def used_bytes(self) -> int:
        return 0

    def close(self) -> None:
        # Native code that returns into an interpreter on its way out may abort the process.
        if self._last:
            waiting = partial(wait, [self._last], _SECONDS_AT_EXIT)
            atexit.register(waiting)
            self._last.add_done_callback(lambda _: atexit.unregister(waiting))


class JoinedPool:
    def __init__(self, *pools: Pool) -> None:
        self._pools, self.size = pools, sum(pool.size for pool in pools)

    def install(self, shared: SharedData) -> None:
        for pool in self._pools:
            pool.install(shared)

    def ready(self) -> Sequence[Slot]:
        return [slot for pool in self._pools for slot in pool.ready()]

    def close(self) -> None:
        for pool in self._pools:
            pool.close()


def in_thread(call: Callable[[], Any]) -> Future[Any]:
    """Unlike an executor's thread, this one does not keep the interpreter from exiting."""
    future: Future[Any] = Future()

    def run() -> None:
        try:
            future.set_result(call())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future

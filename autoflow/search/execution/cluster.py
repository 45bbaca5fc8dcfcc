"""Runs folds on a Dask cluster, one at a time on each worker. No shared disk is needed."""

from __future__ import annotations

import time
import uuid
from collections.abc import Sequence
from concurrent.futures import Future, InvalidStateError
from contextlib import suppress
from dataclasses import astuple
from typing import Any

from threadpoolctl import threadpool_limits

from autoflow.search.evaluation.fold_task import FoldTask, SharedData
from autoflow.search.execution.pools import Worker, WorkersLost
from autoflow.search.execution.threads import BackgroundCall
from autoflow.warning_filters import silenced

_SECONDS_BETWEEN_LISTINGS = 0.5
_MAX_SECONDS_WITHOUT_WORKERS = 60

# In a Dask worker's process: the folds that are running there, by the keys of their Dask tasks.
_RUNNING: dict[str, BackgroundCall] = {}


class DaskPool:
    def __init__(self, client: Any) -> None:
        if not hasattr(client, "scatter"):
            raise ValueError(f"client must be a dask.distributed.Client, not {client!r}.")
        self._client = client
        self._workers: dict[str, _DaskWorker] = {}
        self.size = len(client.nthreads())
        if not self.size:
            raise ValueError(
                "The Dask cluster has no workers. Start some, or call "
                "client.wait_for_workers(1) first."
            )

    def install(self, shared: SharedData) -> None:
        self._shared, self._listed_at, self._last_seen = shared, 0.0, time.monotonic()
        self.ready()

    def ready(self) -> Sequence[Worker]:
        """Return the workers that have the table. Workers may join and leave at any time."""
        now = time.monotonic()
        if now - self._listed_at > _SECONDS_BETWEEN_LISTINGS:
            self._listed_at, present = now, sorted(self._client.nthreads())
            for address in self._workers.keys() - present:
                self._workers.pop(address).abandon()
            for address in present:
                if address not in self._workers:
                    self._workers[address] = _DaskWorker(self._client, address, self._shared)
        ready = [worker for worker in self._workers.values() if worker.data is not None]
        self._last_seen = now if ready else self._last_seen
        errors = [worker.error for worker in self._workers.values()]
        if errors and all(errors):
            raise WorkersLost(" ".join(errors[:3]))
        if now - self._last_seen > _MAX_SECONDS_WITHOUT_WORKERS:
            raise WorkersLost(
                f"No Dask worker has been there for {_MAX_SECONDS_WITHOUT_WORKERS} s."
            )
        return ready

    def close(self) -> None:
        for worker in self._workers.values():
            worker.abandon()


class _DaskWorker:
    def __init__(self, client: Any, address: str, shared: SharedData) -> None:
        self._client, self._address = client, address
        self.data: Any = None
        # Why it will take no more folds, if it will not.
        self.error = ""
        self._running: tuple[Any, Future[Any]] | None = None
        BackgroundCall(lambda: self._receive(shared))

    def submit(self, fold_task: FoldTask) -> Future[Any]:
        future: Future[Any] = Future()
        key, fields = f"autoflow-{uuid.uuid4().hex}", list(astuple(fold_task))
        remote = self._client.submit(_run, self.data, fields, key, key=key, workers=[self._address])
        self._running = remote, future
        remote.add_done_callback(lambda done: _pass_on(done, future))
        return future

    def restart(self) -> None:
        """A Dask worker can start no child process, so all of it is restarted, by its nanny."""
        self.abandon()
        BackgroundCall(self._restart_by_nanny)

    def uses_more_than(self, n_bytes: float) -> bool:
        return False  # The worker's nanny holds it to Dask's own limit.

    def abandon(self) -> None:
        self.data = None
        if self._running and not self._running[1].done():
            remote, future = self._running
            _lose(future, "its Dask worker was lost")
            BackgroundCall(lambda: self._cancel(remote))
        self._running = None

    def _cancel(self, remote: Any) -> None:
        remote.cancel()
        # Dask itself lets a task run to its end once it has begun.
        self._client.run(_stop, remote.key, workers=[self._address], on_error="ignore")

    def _receive(self, shared: SharedData) -> None:
        try:
            data = self._client.scatter(shared, workers=[self._address], hash=False)
            self._client.submit(_warm_up, data, workers=[self._address], pure=False).result()
            self.data = data
        except Exception as error:
            self._give_up(
                f"could not take the table ({type(error).__name__}: {error}). "
                "Each worker needs the same AutoFlow installed."
            )

    def _restart_by_nanny(self) -> None:
        # If this works, or the worker is dead already, its address is gone afterwards.
        with suppress(Exception):
            self._client.restart_workers([self._address], raise_for_error=False)
        self._give_up("hung in a trial, and has no nanny to restart it. Restart it yourself.")

    def _give_up(self, why: str) -> None:
        if self._address in self._client.nthreads():
            self.error = f"The Dask worker {self._address} {why}"


def _warm_up(shared: SharedData) -> None:
    import lightgbm  # noqa: F401 (so that the first fold is not charged for it)


def _run(shared: SharedData, fields: list[Any], key: str) -> Any:
    fold_task = FoldTask(*fields)

    def run() -> Any:
        with threadpool_limits(fold_task.threads):
            return shared.run(fold_task)

    with silenced():
        call = _RUNNING[key] = BackgroundCall(run)
        call.wait()
    del _RUNNING[key]
    return call.future.result() if call.future.done() else None


def _stop(key: str) -> None:
    if call := _RUNNING.get(key):
        call.stop()


def _pass_on(remote: Any, future: Future[Any]) -> None:
    try:
        future.set_result(remote.result())
    except BaseException as error:
        _lose(future, f"its Dask worker was lost ({type(error).__name__})")


def _lose(future: Future[Any], why: str) -> None:
    with suppress(InvalidStateError):  # The result and the loss may race.
        future.set_exception(ConnectionError(why))

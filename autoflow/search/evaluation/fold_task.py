"""The unit of work: one workflow on one fold. It runs the same here, in a worker and on Dask."""

from __future__ import annotations

import math
import time
import traceback
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import cloudpickle
import numpy as np

from autoflow import downloads
from autoflow.components.base.learner import FitBudget
from autoflow.components.base.step import sample_rows
from autoflow.components.text import embedding_cache
from autoflow.manager.table import Table
from autoflow.task.target import Target
from autoflow.workflow.fitter import Fitter, FoldIndices, FoldResult
from hdl.space import Space

_CACHE_BYTES = 300_000_000


@dataclass(frozen=True)
class FoldTask:
    """One workflow to fit on one fold. It is sent as bytes, so an unreadable one only fails."""

    workflow: bytes
    # None stands for a fit on all rows, with no validation.
    fold: int | None
    train_rows: int | None = None
    # The seconds allowed for the learner, and for all the work. They are durations, since clocks
    # differ between machines.
    learner_seconds: float = math.inf
    seconds: float = math.inf
    threads: int = 1
    # Among several targets, the position of the one to learn. None stands for all of them.
    target: int | None = None


def sendable(workflow: Space) -> bytes:
    """Pickle a workflow, with any classes that the user defined in a script or a notebook."""
    return cloudpickle.dumps(workflow)


class Failure(NamedTuple):
    error: str
    # Whether it took its worker down with it, or had to be killed.
    fatal: bool = False
    traceback: str = ""


@dataclass(frozen=True, eq=False)
class SharedData:
    """What all the folds of a search share. It is sent to each worker once."""

    table: Table
    groups: tuple[str, ...]
    target: Target
    folds: tuple[FoldIndices, ...]
    seed: int
    # Where the workers of one machine share the texts that they have embedded.
    scratch: str | None = None
    # Workers inherit the ban on downloads that an untrusted file is under.
    may_download: bool = field(default_factory=downloads.are_allowed)

    def run(self, fold_task: FoldTask) -> FoldResult | Failure:
        seed = self.seed + (fold_task.fold or 0)
        deadline = time.monotonic() + fold_task.seconds
        budget = FitBudget(seed, fold_task.threads, deadline, fold_task.learner_seconds)
        try:
            with (
                np.errstate(all="ignore"),
                embedding_cache.using(self.scratch),
                downloads.only_if(self.may_download),
            ):
                workflow = cloudpickle.loads(fold_task.workflow)
                result = self._fitter_for(fold_task).fit(
                    workflow, self._indices(fold_task, seed), budget
                )
        except MemoryError as error:
            return Failure(f"MemoryError: it ran out of memory. {error}", fatal=True)
        except (Exception, SystemExit) as error:
            return Failure(f"{type(error).__name__}: {error}", traceback=traceback.format_exc())
        if result.predicted is None:
            return result
        precision = self.target.task.pick(np.float32, float)
        return replace(result, predicted=result.predicted.astype(precision, copy=False))

    def _indices(self, fold_task: FoldTask, seed: int) -> FoldIndices | None:
        """Return the fold's rows. If they are subsampled, the steps too see only the sample."""
        if fold_task.fold is None:
            return None
        fold, rows = self.folds[fold_task.fold], fold_task.train_rows
        if rows is None or rows >= len(fold.train):
            return fold
        kept = fold.train[sample_rows(len(fold.train), rows, seed)]
        if self.target.n_classes:
            labels = self.target.values
            firsts = fold.train[np.unique(labels[fold.train], return_index=True)[1]]
            kept = np.append(kept, firsts[~np.isin(labels[firsts], labels[kept])])
        return FoldIndices((fold.key, rows), kept, fold.valid, strict=True)

    def _fitter_for(self, fold_task: FoldTask) -> Fitter:
        if fold_task.fold is not None or (fold_task.train_rows or math.inf) >= self.table.rows:
            return self._fitter
        some = sample_rows(self.table.rows, fold_task.train_rows or 0, self.seed)
        rows = np.union1d(some, self.target.firsts())
        return Fitter(self.table.take(rows), self.groups, self.target.take(rows), self.seed)

    @cached_property
    def _fitter(self) -> Fitter:
        return Fitter(self.table, self.groups, self.target, self.seed, _CACHE_BYTES)

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "_fitter"}

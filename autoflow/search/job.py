"""The unit of work: one workflow on one fold. It runs the same here, in a worker and on Dask."""

from __future__ import annotations

import math
import time
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from autoflow import pickling
from autoflow.components.learner import Effort
from autoflow.components.step import sample_rows
from autoflow.manager.table import Table
from autoflow.task.target import Target
from autoflow.workflow.fitter import Cut, Fit, Fitter

_CACHE_BYTES = 300_000_000


class Task(NamedTuple):
    workflow: bytes
    # None fits on all rows.
    fold: int | None
    train_rows: int | None = None
    threads: int = 1
    # Seconds for the learner, and for all of the task. Clocks differ between machines.
    learner_seconds: float = math.inf
    seconds: float = math.inf


class Failure(NamedTuple):
    error: str
    fatal: bool = False


@dataclass(frozen=True, eq=False)
class Job:
    """What every task of a search shares. It is sent to each worker once."""

    table: Table
    groups: tuple[str, ...]
    target: Target
    cuts: tuple[Cut, ...]
    seed: int

    def run(self, task: Task) -> Fit | Failure:
        seed = self.seed + (task.fold or 0)
        effort = Effort(seed, task.threads, time.monotonic() + task.seconds, task.learner_seconds)
        cut = None if task.fold is None else thinned(self.cuts[task.fold], task.train_rows, seed)
        try:
            with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                fit = self._fitter.fit(pickling.loads(task.workflow), cut, effort)
        except MemoryError as error:
            return Failure(f"MemoryError: it ran out of memory. {error}", fatal=True)
        except (Exception, SystemExit) as error:
            return Failure(f"{type(error).__name__}: {error}")
        if fit.predicted is not None and self.target.n_classes:
            return replace(fit, predicted=fit.predicted.astype(np.float32))
        return fit

    @cached_property
    def _fitter(self) -> Fitter:
        return Fitter(self.table, self.groups, self.target, self.seed, _CACHE_BYTES)

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "_fitter"}


def thinned(cut: Cut, rows: int | None, seed: int) -> Cut:
    """The cut with fewer training rows. Its steps, too, are fitted on those alone."""
    if rows is None or rows >= len(cut.train):
        return cut
    return Cut(
        (cut.key, rows), cut.train[sample_rows(len(cut.train), rows, seed)], cut.valid, strict=True
    )

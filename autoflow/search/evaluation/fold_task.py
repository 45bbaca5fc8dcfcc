"""The unit of work: one workflow on one fold. It runs the same here, in a worker and on Dask."""

from __future__ import annotations

import math
import time
import traceback
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import cloudpickle
import numpy as np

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
    """What to fit. The workflow travels as bytes, so that one that cannot be read just fails."""

    workflow: bytes
    # None fits on all rows.
    fold: int | None
    train_rows: int | None = None
    # Seconds for the learner, and for all of the work. Clocks differ between machines.
    learner_seconds: float = math.inf
    seconds: float = math.inf
    threads: int = 1


def sendable(workflow: Space) -> bytes:
    return cloudpickle.dumps(workflow)


class Failure(NamedTuple):
    error: str
    # Whether it took its worker down with it, or had to be killed.
    fatal: bool = False
    traceback: str = ""


@dataclass(frozen=True, eq=False)
class SharedData:
    """What every order of a search shares. It is sent to each worker once."""

    table: Table
    groups: tuple[str, ...]
    target: Target
    cuts: tuple[FoldIndices, ...]
    seed: int
    # Where the workers of one machine share the texts that they have embedded.
    scratch: str | None = None

    def run(self, order: FoldTask) -> FoldResult | Failure:
        seed = self.seed + (order.fold or 0)
        deadline = time.monotonic() + order.seconds
        effort = FitBudget(seed, order.threads, deadline, order.learner_seconds)
        try:
            with np.errstate(all="ignore"), embedding_cache.using(self.scratch):
                workflow = cloudpickle.loads(order.workflow)
                fit = self._fitter_for(order).fit(workflow, self._cut(order, seed), effort)
        except MemoryError as error:
            return Failure(f"MemoryError: it ran out of memory. {error}", fatal=True)
        except (Exception, SystemExit) as error:
            return Failure(f"{type(error).__name__}: {error}", traceback=traceback.format_exc())
        if fit.predicted is None:
            return fit
        precision = self.target.task.pick(np.float32, float)
        return replace(fit, predicted=fit.predicted.astype(precision, copy=False))

    def _cut(self, order: FoldTask, seed: int) -> FoldIndices | None:
        """With fewer training rows, the steps too are fitted on those alone."""
        cut, rows = None if order.fold is None else self.cuts[order.fold], order.train_rows
        if cut is None or rows is None or rows >= len(cut.train):
            return cut
        kept = cut.train[sample_rows(len(cut.train), rows, seed)]
        return FoldIndices((cut.key, rows), kept, cut.valid, strict=True)

    def _fitter_for(self, order: FoldTask) -> Fitter:
        if order.fold is not None or (order.train_rows or math.inf) >= self.table.rows:
            return self._fitter
        some = sample_rows(self.table.rows, order.train_rows or 0, self.seed)
        rows = np.union1d(some, self.target.firsts())
        return Fitter(self.table.take(rows), self.groups, self.target.take(rows), self.seed)

    @cached_property
    def _fitter(self) -> Fitter:
        return Fitter(self.table, self.groups, self.target, self.seed, _CACHE_BYTES)

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in vars(self).items() if key != "_fitter"}

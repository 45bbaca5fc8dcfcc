"""What the workers hold: one table and one plan of folds for all the targets."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from autoflow.components import catalogue
from autoflow.components.base.learner import FitBudget
from autoflow.components.base.step import digest, sample_rows
from autoflow.multioutput.joint import JointEstimator
from autoflow.multioutput.joint_target import JointTarget
from autoflow.search.evaluation.fold_task import FoldTask, SharedData
from autoflow.task.target import Target
from autoflow.workflow.fitter import Fitter, FoldIndices
from autoflow.workflow.plan import Operation, Plan


@dataclass(frozen=True, eq=False)
class SharedTargets(SharedData):
    """Its `target` is the joint one. A fold task names one of `targets`, or none for them all."""

    targets: tuple[Target, ...] = ()
    # Of shape (rows, targets): whether the row has a value.
    known: np.ndarray = field(default_factory=lambda: np.empty((0, 0), bool))

    def _indices(self, fold_task: FoldTask, seed: int) -> FoldIndices | None:
        fold = super()._indices(fold_task, seed)
        if fold is None or fold_task.target is None:
            return fold
        return with_known_rows(fold, self.known[:, fold_task.target])

    def _fitter_for(self, fold_task: FoldTask) -> Fitter:
        at = fold_task.target
        target = self.target if at is None else self.targets[at]
        if fold_task.fold is None:
            rows = np.arange(self.table.rows) if at is None else np.flatnonzero(self.known[:, at])
            rows = rows[sample_rows(len(rows), fold_task.train_rows or len(rows), self.seed)]
            if len(rows) < self.table.rows:
                rows = np.sort(rows)
                return _Fitter(self.table.take(rows), self.groups, target.take(rows), self.seed)
        if at not in self._fitters:
            self._fitters[at] = _Fitter(self.table, self.groups, target, self.seed)
            self._fitters[at].cache = self._fitter.cache
        return self._fitters[at]

    @cached_property
    def _fitters(self) -> dict[int | None, Fitter]:
        return {}

    def __getstate__(self) -> dict[str, object]:
        return {key: value for key, value in super().__getstate__().items() if key != "_fitters"}


def with_known_rows(fold: FoldIndices, known: np.ndarray) -> FoldIndices:
    """Return the fold without the rows in which a target is missing."""
    if known.all():
        return fold
    key = (fold.key, digest(known.tobytes()))
    train, valid = (rows[known[rows]] for rows in (fold.train, fold.valid))
    return FoldIndices(key, train, valid, fold.strict)


class _Fitter(Fitter):
    """The fitters of all targets share a cache, so a step that reads no target is fitted once."""

    def _final_estimator(self, plan: Plan, seed: int) -> Any:
        if isinstance(self.target, JointTarget):
            return JointEstimator.in_place_of(catalogue.build(plan.learner))
        return super()._final_estimator(plan, seed)

    def _run(
        self, operation: Operation, results: Any, fold: FoldIndices | None, budget: FitBudget
    ) -> Any:
        if operation.depends_on_target:
            operation = operation._replace(key=f"{operation.key} for {self._name}")
        return super()._run(operation, results, fold, budget)

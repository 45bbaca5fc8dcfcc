"""A workflow whose learner fits all targets at once, and each target's share of it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autoflow.components.base.learner import FitBudget, Rows, as_columns
from autoflow.multioutput.joint_target import JointTarget
from autoflow.multioutput.learners import JOINT_LEARNERS
from autoflow.records import record
from autoflow.task.task import Task
from autoflow.workflow.final_estimator import FinalEstimator, Sample, native_levels
from autoflow.workflow.fitted import FoldModel


def own_part(predicted: np.ndarray, start: int, task: Task) -> np.ndarray:
    """Return one target's predictions, whose columns in a joint learner's begin at `start`."""
    own = predicted[:, start : start + task.n_outputs]
    if task.n_classes > 2:
        return own / own.sum(axis=1, keepdims=True)
    return task.bounded(as_columns(own, task))


@record("joint head")
@dataclass(eq=False)
class JointEstimator(FinalEstimator):
    """A learner of all targets. Each target has a copy of this, and they share the learner."""

    # The first of the learner's columns that are this target's. None stands for all targets.
    start: int | None = None

    @classmethod
    def in_place_of(cls, learner: Any) -> JointEstimator:
        return cls(JOINT_LEARNERS[learner.component.name](**learner.get_params()), [])

    def learn(self, train: Sample, holdout: Sample | None, budget: FitBudget) -> None:
        self.distinct = train.table.distinct()
        if not self.distinct:
            raise ValueError("No column reaches the learner.")
        stopping_rows = self._rows(holdout) if holdout and self.learner.stops_early else None
        self.learner.learn(self._rows(train), stopping_rows, budget)

    def validate(self, holdout: Sample) -> np.ndarray:
        return self.predict(self.matrix(holdout.table))

    def predict(self, X: Any, times: Any = None) -> np.ndarray:
        return self.narrowed(self.learner.infer(X))

    def narrowed(self, predicted: np.ndarray) -> np.ndarray:
        return predicted if self.start is None else own_part(predicted, self.start, self.task)

    def _rows(self, sample: Sample) -> Rows:
        assert isinstance(sample.target, JointTarget)
        table = sample.table.select(self.distinct)
        rows = Rows(table.matrix(self.learner.precision), sample.target, native_levels(table))
        has_a_value = sample.target.known.any(axis=1)
        is_whole = has_a_value.all() or not has_a_value.any()
        return rows if is_whole else rows.take(np.flatnonzero(has_a_value))


@record("joint fold model")
@dataclass(frozen=True, eq=False)
class JointFoldModel(FoldModel):
    """One target's share of a joint workflow. The learner runs once for all that share it."""

    @classmethod
    def of(cls, model: FoldModel, start: int, task: Task) -> JointFoldModel:
        return cls(model.nodes, model.learner_inputs, replace(model.head, start=start, task=task))

    def predict(self, table: Any, memo: dict[Any, Any] | None = None) -> np.ndarray:
        memo, learner = {} if memo is None else memo, self.head.learner
        if id(learner) not in memo:
            memo[id(learner)] = learner.infer(self.matrix(table, memo))
        return self.head.narrowed(memo[id(learner)])

"""The end of a workflow: the learner, with the steps on its target."""

from __future__ import annotations

import time
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from autoflow import onnx
from autoflow.components.base.learner import FitBudget, Learner, Rows
from autoflow.components.base.user_estimators import UserLearner, prepared
from autoflow.components.preprocessing.target_transforms import (
    LogTarget,
    TargetStep,
    UserTargetStep,
    with_values,
)
from autoflow.manager.table import NATIVE, NUMERIC, SPARSE, STRING, Selection, Table
from autoflow.records import record
from autoflow.task.losses import SquaredError
from autoflow.task.target import Target
from autoflow.task.task import Task

# A bias correction that is learnt from fewer rows than this would only add noise.
_MIN_ROWS_TO_CORRECT = 10


class Sample(NamedTuple):
    """Rows as they reach the final estimator. Equal keys stand for equal tables."""

    table: Table
    target: Target
    key: Hashable | None = None


@record("head")
@dataclass(eq=False)
class FinalEstimator:
    """The learner, with all that turns the task into one that it takes, and its output back.

    A prediction is made in this order:

    1. The learner predicts.
    2. The target steps are undone, from last to first.
    3. The bias is corrected, as `prediction * factor + shift`. There is one if the learner
       minimises another loss than the task's, or learns the target's logarithm.
    4. The loss's own transformation is undone, and the task's floor is applied.
    """

    learner: Any
    target_steps: list[Any]
    task: Task = field(default_factory=Task)
    # The columns that the learner reads: each once, however often it arrives.
    distinct: Selection = ()
    # The classes that the learner had rows of, if it lacked some.
    present: np.ndarray | None = None
    # The one row that is predicted where there was nothing to learn.
    constant: np.ndarray | None = None
    factor: float = 1.0
    shift: float = 0.0

    @classmethod
    def of(cls, learner: Any, target_steps: Sequence[Any], seed: int) -> FinalEstimator:
        steps = [prepared(step, seed) for step in target_steps]
        return cls(
            learner if isinstance(learner, Learner) else UserLearner(learner),
            [step if isinstance(step, TargetStep) else UserTargetStep(step) for step in steps],
        )

    def learn(self, train: Sample, holdout: Sample | None, budget: FitBudget) -> None:
        """Fit the learner. A `holdout` is used to stop early, and must then go to `validate`."""
        self.task, self.distinct = train.target.task, train.table.distinct()
        _refuse_strings(train.table)
        if not self.distinct or np.ptp(train.target.values) == 0:
            self.constant = self.task.bounded(train.target.best_constant())
            return
        if self.task.n_classes:
            present = np.unique(train.target.values)
            self.present = present if len(present) < self.task.n_classes else None
        wanted = target = self._simplified(train.target)
        for step in self.target_steps:
            step.learn(target)
            target = step.apply(target)
        rows, is_biased = self._rows(train), self._is_biased(train.target)
        del train  # Its table is as large as the matrix, and the learner needs the room.
        # A correction that is learnt from later rows would leak their level into the score.
        if is_biased and (not holdout or wanted.times is not None):
            self._correct_on_inner_holdout(rows, wanted, budget)
        stopping_rows = self._rows(holdout) if holdout and self.learner.stops_early else None
        self._train(rows, stopping_rows if stopping_rows and len(stopping_rows.X) else None, budget)

    def validate(self, holdout: Sample) -> np.ndarray:
        """Predict the holdout for scoring. A bias correction that is due is learnt from it."""
        X, target = self.matrix(holdout.table), holdout.target
        if self.constant is not None or target.times is not None or not self._is_biased(target):
            return self.predict(X, _times(target))
        predicted = self._restored(self.learner, X, None)
        return self._finished(self._correct_by_cross_fitting(predicted, self._simplified(target)))

    def matrix(self, table: Table, dtype: type = float) -> Any:
        return table.select(self.distinct).matrix(dtype)

    def predict(self, X: Any, times: Any = None) -> np.ndarray:
        """Return an array of shape (rows, classes), or (rows, 1) for a regression."""
        if self.constant is not None:
            return onnx.per_row(self.constant, X)
        predicted = self._restored(self.learner, X, times)
        if (self.factor, self.shift) != (1, 0):
            predicted = predicted * self.factor + self.shift
        return self._finished(predicted)

    def times(self, table: Table) -> Any:
        """Return the time column of the schema's table, as (rows, 1), if `predict` needs it."""
        if self.constant is not None or not any(step.reads_times for step in self.target_steps):
            return None
        name = self.task.time_column
        found = table.select(table.where(lambda b, c: c.name == name and b.kind in NUMERIC))
        if not found.blocks:
            raise ValueError(f"The time column {name!r} is none of the table's numbers or dates.")
        return found.blocks[0].values

    @property
    def rounds(self) -> int | None:
        """The number of rounds that early stopping found, if it ran."""
        return getattr(self.learner, "rounds_", None) if self.learner.stops_early else None

    def check_saved(self) -> None:
        if not isinstance(self.learner, Learner | UserLearner):
            raise ValueError("A final estimator needs a learner.")
        if not all(isinstance(step, TargetStep | UserTargetStep) for step in self.target_steps):
            raise ValueError("A final estimator holds a step that is no step on the target.")
        if self.constant is not None and np.shape(self.constant) != (self.task.width,):
            raise ValueError("A final estimator's constant is not one row of predictions.")
        if self.present is not None and not np.isin(self.present, range(self.task.width)).all():
            raise ValueError("A final estimator names classes that its task lacks.")

    def _train(self, rows: Rows, stopping_rows: Rows | None, budget: FitBudget) -> None:
        if stopping_rows or not self.learner.stops_early:
            self.learner.learn(rows, stopping_rows, budget)
            return
        kept, held = rows.target.holdout(budget.seed)
        if rows.target.times is None:
            self.learner.learn(rows.take(kept), rows.take(held), budget)
            return
        # The latest rows tell when to stop. They matter most, so a second fit includes them.
        self.learner.learn(rows.take(kept), rows.take(held), _for_first_of_two_fits(budget))
        rounds = {self.learner.rounds_parameter: self.learner.rounds_}
        self.learner = prepared(self.learner, budget.seed).set_params(**rounds)
        self.learner.learn(rows, None, budget)

    def _correct_on_inner_holdout(self, rows: Rows, wanted: Target, budget: FitBudget) -> None:
        """Learn the correction from a copy's held-out errors: training errors are too small."""
        kept, held = rows.target.holdout(budget.seed, latest=False)
        if len(held) < _MIN_ROWS_TO_CORRECT:
            return
        copy, unseen = prepared(self.learner, budget.seed), rows.take(held)
        copy.learn(
            rows.take(kept), unseen if copy.stops_early else None, _for_first_of_two_fits(budget)
        )
        predicted = self._restored(copy, unseen.X, _times(unseen.target))
        self.factor, self.shift = _bias_correction(predicted, wanted.take(held))

    def _correct_by_cross_fitting(self, predicted: np.ndarray, target: Target) -> np.ndarray:
        """Keep the correction from all rows, but score each half under that of the other."""
        self.factor, self.shift = _bias_correction(predicted, target)
        corrected = np.empty_like(predicted, float)
        order = _random(0).permutation(len(predicted))
        for half, other in ((order[::2], order[1::2]), (order[1::2], order[::2])):
            factor, shift = _bias_correction(predicted[other], target.take(other))
            corrected[half] = predicted[half] * factor + shift
        return corrected

    def _restored(self, learner: Any, X: Any, times: Any) -> np.ndarray:
        predicted = learner.infer(X)
        for step in reversed(self.target_steps):
            predicted = step.restore(predicted, times)
        return predicted

    def _finished(self, predicted: np.ndarray) -> np.ndarray:
        if self.present is not None:
            predicted = predicted @ np.eye(self.task.n_classes)[self.present]
        return self.task.bounded(self.task.loss.restored(predicted))

    def _simplified(self, target: Target) -> Target:
        loss, values, weights = self.task.loss.simplified(target.values, target.weights)
        return Target(
            values, replace(self.task, loss=loss, floor=-np.inf), weights, target.validation
        )

    def _learnable(self, target: Target) -> Target:
        target = self._simplified(target)
        for step in self.target_steps:
            target = step.apply(target)
        if self.learner.takes(target.task.loss):
            return target
        return with_values(target, target.values, SquaredError())

    def _is_biased(self, target: Target) -> bool:
        """Tell whether the learner aims at something other than the loss's best prediction."""
        row = target.take(np.zeros(1, int))
        wanted = self._simplified(row).task.loss
        # Turned back, the mean of logarithms lies below the mean.
        is_logged = any(isinstance(step, LogTarget) for step in self.target_steps)
        return self._learnable(row).task.loss != wanted or (is_logged and wanted.is_mean)

    def _rows(self, sample: Sample) -> Rows:
        """Return the rows as the learner takes them, with its classes numbered from 0."""
        target = self._learnable(sample.target)
        table = sample.table.select(self.distinct)
        X = table.matrix(self.learner.precision)
        rows = Rows(
            X,
            target,
            native_levels(table),
            _constraint_signs(table, self.task.monotonic),
            sample.key,
        )
        if self.present is None:
            return rows
        known = np.isin(target.values, self.present)
        task = replace(target.task, classes=np.asarray(self.task.classes)[self.present])
        numbered = replace(target, values=self.present.searchsorted(target.values), task=task)
        rows = rows._replace(target=numbered)
        return rows if known.all() else rows.take(np.flatnonzero(known))


def _for_first_of_two_fits(budget: FitBudget) -> FitBudget:
    """The first of two fits has fewer rows, and gets a little under half of the time."""
    now = time.monotonic()
    return replace(budget, deadline=now + 0.45 * (budget.deadline - now))


def _times(target: Target) -> np.ndarray | None:
    return None if target.times is None else target.times[:, None]


def _bias_correction(predicted: np.ndarray, target: Target) -> tuple[float, float]:
    """Return the factor and the shift that make these predictions unbiased under the loss."""
    counted = len(predicted) if target.weights is None else np.count_nonzero(target.weights)
    if counted < _MIN_ROWS_TO_CORRECT or not np.isfinite(predicted).all():
        return 1.0, 0.0
    y, loss = target.values, target.task.loss
    if loss != SquaredError():
        return loss.correction(y, predicted[:, 0], target.weights)
    mean = float(np.average(y, weights=target.weights))
    mean_predicted = float(np.average(predicted[:, 0], weights=target.weights))
    # A factor keeps the predictions of a target that is never negative above zero.
    if y.min() >= 0 and mean * mean_predicted > 0:
        return mean / mean_predicted, 0.0
    return 1.0, mean - mean_predicted


def _refuse_strings(table: Table) -> None:
    for block in table.blocks:
        if block.kind == STRING:
            names = [column.name for column in block.columns[:5]]
            raise ValueError(f"Columns {names} reach the learner as strings. Add an encoder.")


def native_levels(table: Table) -> dict[int, int]:
    """Map each native categorical column's position in the matrix to its number of levels."""
    native: dict[int, int] = {}
    start = 0
    for block in table.blocks:
        if block.kind == NATIVE:
            native |= {start + at: len(levels) for at, levels in enumerate(block.levels)}
        if block.kind != SPARSE:
            start += len(block.columns)
    return native


def _constraint_signs(table: Table, signs: Mapping[str, int]) -> dict[int, int]:
    """Map each constrained column's position in the matrix to its sign."""
    if not signs:
        return {}
    columns = (c for block in table.blocks if block.kind != SPARSE for c in block.columns)
    return {at: signs[s] for at, c in enumerate(columns) for s in c.sources if s in signs}


def _random(seed: int) -> np.random.Generator:
    """Return a stream of its own, which a column simulated with the same seed cannot match."""
    return np.random.default_rng(seed).spawn(1)[0]

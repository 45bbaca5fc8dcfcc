"""Learns the gate from out-of-fold predictions, and keeps it only where it wins."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autoflow.components.base.learner import FitBudget
from autoflow.components.base.step import sample_rows
from autoflow.components.learners.trees.boosting import Clock
from autoflow.components.learners.trees.tree_arrays import Trees
from autoflow.ensemble.blend import shifted
from autoflow.ensemble.objective import Objective
from autoflow.manager.table import Column, Table
from autoflow.model.gate import Gate, gate_features
from autoflow.model.model import Model
from autoflow.task.losses import LogLoss, SquaredError
from autoflow.workflow.fitted import gather

# On fewer rows a gate wins its folds by chance, and loses on new rows.
_LEAST_ROWS = 2_000
_MOST_CELLS = 600_000
_LEAST_GAIN = 0.002
_PARTS = 3
_MOST_ROUNDS, _ROUNDS_AT_ONCE, _PATIENCE = 150, 5, 15
# Where the members agree, the loss has no curvature to hold a step back.
_LEAST_CURVATURE = 0.05
_SETTINGS = {
    "objective": "none",
    "metric": "none",
    "learning_rate": 0.04,
    "num_leaves": 12,
    "min_data_in_leaf": 40,
    "extra_trees": True,
    "feature_fraction": 0.7,
    "lambda_l2": 10,
    "max_delta_step": 3,
    "max_bin": 63,
    "num_threads": 1,
    "deterministic": True,
    "force_col_wise": True,
    "verbosity": -1,
}


def fit_gate(
    model: Model,
    table: Table,
    predictions: Sequence[np.ndarray],
    objective: Objective,
    folds: np.ndarray,
    deadline: float,
) -> tuple[Gate, np.ndarray] | tuple[None, None]:
    """With its shifts for these rows, each from trees that did not see the row's fold."""
    import lightgbm

    has_slope = isinstance(model.task.loss, LogLoss | SquaredError) and not objective.measure
    if table.rows < _LEAST_ROWS or len(predictions) < 2 or folds.max() < 1 or not has_slope:
        return None, None
    readable = _readable(model, table.take(np.zeros(1, int)))
    if not (columns := table.where(lambda _, column: column.name in readable)):
        return None, None
    most = np.array([_most(model, column) for column in table.select(columns).columns])
    X = gate_features(table, columns, most)
    mixture = _Mixture(model.blend.weights, predictions, objective)
    some = sample_rows(len(X), max(_LEAST_ROWS, _MOST_CELLS // (len(most) + 10)), 0)
    data = lightgbm.Dataset(X[some], np.zeros(len(some)), params=_SETTINGS).construct()
    if mixture.agrees or not any(data.feature_num_bin(at) > 1 for at in range(len(most))):
        return None, None
    # The last has no rows to judge, and so learns from all.
    parts = [folds % _PARTS == at for at in (*np.unique(folds % _PARTS), -1)]
    trained = [np.flatnonzero(~held[some]) for held in parts]
    settings = _SETTINGS | {"num_class": len(predictions)}
    boosters = [lightgbm.Booster(settings, data.subset(rows.tolist())) for rows in trained]
    shifts = np.zeros((len(X), len(predictions)))
    least, rounds, best = (1 - _LEAST_GAIN) * mixture.loss(shifts), 0, shifts
    last_loss, last_gain, clock = np.inf, 0, Clock(FitBudget(deadline=deadline))
    for done in range(_ROUNDS_AT_ONCE, _MOST_ROUNDS + 1, _ROUNDS_AT_ONCE):
        for booster, rows, held in zip(boosters, trained, parts):
            steps, before = mixture.steps_for(some[rows]), booster.current_iteration()
            for _ in range(_ROUNDS_AT_ONCE):
                booster.update(fobj=steps)
            if held.any() and booster.current_iteration() > before:
                shifts[held] += booster.predict(X[held], before, raw_score=True, num_threads=1)
        if (loss := mixture.loss(shifts)) < last_loss:
            last_loss, last_gain = loss, done
        if loss < least:
            least, rounds, best = loss, done, shifts.copy()
        if done - last_gain >= _PATIENCE or clock.is_up():
            break
    if not rounds:
        return None, None
    trees = Trees.from_lightgbm(boosters[-1].model_to_string(num_iteration=rounds))
    return Gate(columns, most, trees), best


class _Mixture:
    """The blend's loss, as a function of the shifts."""

    def __init__(
        self, weights: np.ndarray, predictions: Sequence[np.ndarray], objective: Objective
    ) -> None:
        self._weights, self._objective = weights, objective
        self._columns = np.column_stack([objective.column(p) for p in predictions]).astype(float)
        self._counts = (objective.weights / objective.weights.mean())[:, None]
        curvature = self._derivatives(np.zeros_like(self._columns), self._columns)[1]
        self._unit = (self._counts * curvature).mean(axis=0).max()
        self.agrees = not self._unit > 1e-20

    def loss(self, shifts: np.ndarray) -> float:
        blended = (shifted(self._weights, shifts) * self._columns).sum(axis=1)
        return float(self._objective(blended[None])[0])

    def steps_for(self, rows: np.ndarray) -> Any:
        columns, counts = self._columns[rows], self._counts[rows]

        def steps(shifts: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
            slope, curvature = self._derivatives(shifts, columns)
            return counts * slope / self._unit, counts * (curvature / self._unit + _LEAST_CURVATURE)

        return steps

    def _derivatives(self, shifts: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
        """The slope, and Gauss and Newton's curvature."""
        weights = shifted(self._weights, shifts)
        blended = (weights * columns).sum(axis=1, keepdims=True)
        change = weights * (columns - blended)
        if self._objective.target.classes is None:
            return blended * change, change**2
        return -change / blended, (change / blended) ** 2


def _readable(model: Model, row: Table) -> set[str]:
    """The columns that reach a member's learner. A constrained one must not move the weights."""
    names: set[str] = set()
    for fold in (member.folds[0] for member in model.members):
        given = gather(fold.outputs(row, {}), fold.learner_inputs, row.rows)
        names.update(name for column in given.columns for name in column.sources)
    texts = {profile.name for profile in model.schema.profiles if profile.kind == "text"}
    return names - texts - model.task.monotonic.keys()


def _most(model: Model, column: Column) -> float:
    book = model.schema.codebooks.get(column.name)
    return np.inf if book is None else len(book.levels)

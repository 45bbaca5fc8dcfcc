"""Learns the gate from out-of-fold predictions, and keeps it only if it lowers their loss."""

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
_MIN_ROWS = 2_000
_MAX_CELLS = 600_000
_MIN_GAIN = 0.002
_PARTS = 3
_MAX_ROUNDS, _ROUNDS_AT_ONCE, _PATIENCE = 150, 5, 15
# Where the members agree, the loss has no curvature to hold a step back.
_MIN_HESSIAN = 0.05
_LIGHTGBM_PARAMETERS = {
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
    """Return the gate and its shifts of the log weights, or two Nones if it does not help.

    The shifts have the shape (rows, members). Each row's come from trees that did not see its fold.
    """
    import lightgbm

    has_gradient = isinstance(model.task.loss, LogLoss | SquaredError) and not objective.measure
    if table.rows < _MIN_ROWS or len(predictions) < 2 or folds.max() < 1 or not has_gradient:
        return None, None
    usable = _usable_columns(model, table.take(np.zeros(1, int)))
    if not (columns := table.where(lambda _, column: column.name in usable)):
        return None, None
    max_values = np.array([_max_code(model, column) for column in table.select(columns).columns])
    X = gate_features(table, columns, max_values)
    mixture = _Mixture(model.blend.weights, predictions, objective)
    sampled = sample_rows(len(X), max(_MIN_ROWS, _MAX_CELLS // (len(max_values) + 10)), 0)
    data = lightgbm.Dataset(
        X[sampled], np.zeros(len(sampled)), params=_LIGHTGBM_PARAMETERS
    ).construct()
    if mixture.members_agree or not any(
        data.feature_num_bin(at) > 1 for at in range(len(max_values))
    ):
        return None, None
    # The last part holds out no rows, so its trees learn from all of them and become the gate.
    parts = [folds % _PARTS == at for at in (*np.unique(folds % _PARTS), -1)]
    trained = [np.flatnonzero(~held[sampled]) for held in parts]
    settings = _LIGHTGBM_PARAMETERS | {"num_class": len(predictions)}
    boosters = [lightgbm.Booster(settings, data.subset(rows.tolist())) for rows in trained]
    shifts = np.zeros((len(X), len(predictions)))
    best_loss, best_rounds, best_shifts = (1 - _MIN_GAIN) * mixture.loss(shifts), 0, shifts
    lowest_loss, last_improvement, clock = np.inf, 0, Clock(FitBudget(deadline=deadline))
    for done in range(_ROUNDS_AT_ONCE, _MAX_ROUNDS + 1, _ROUNDS_AT_ONCE):
        for booster, rows, held in zip(boosters, trained, parts):
            gradients, before = mixture.objective_for(sampled[rows]), booster.current_iteration()
            for _ in range(_ROUNDS_AT_ONCE):
                booster.update(fobj=gradients)
            if held.any() and booster.current_iteration() > before:
                shifts[held] += booster.predict(X[held], before, raw_score=True, num_threads=1)
        if (loss := mixture.loss(shifts)) < lowest_loss:
            lowest_loss, last_improvement = loss, done
        if loss < best_loss:
            best_loss, best_rounds, best_shifts = loss, done, shifts.copy()
        if done - last_improvement >= _PATIENCE or clock.is_up():
            break
    if not best_rounds:
        return None, None
    trees = Trees.from_lightgbm(boosters[-1].model_to_string(num_iteration=best_rounds))
    return Gate(columns, max_values, trees), best_shifts


class _Mixture:
    """The blend's loss, as a function of the shifts."""

    def __init__(
        self, weights: np.ndarray, predictions: Sequence[np.ndarray], objective: Objective
    ) -> None:
        self._weights, self._objective = weights, objective
        self._columns = np.column_stack([objective.column(p) for p in predictions]).astype(float)
        self._row_weights = (objective.weights / objective.weights.mean())[:, None]
        hessian = self._derivatives(np.zeros_like(self._columns), self._columns)[1]
        self._unit = (self._row_weights * hessian).mean(axis=0).max()
        self.members_agree = not self._unit > 1e-20

    def loss(self, shifts: np.ndarray) -> float:
        blended = (shifted(self._weights, shifts) * self._columns).sum(axis=1)
        return float(self._objective(blended[None])[0])

    def objective_for(self, rows: np.ndarray) -> Any:
        columns, row_weights = self._columns[rows], self._row_weights[rows]

        def gradients(shifts: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
            gradient, hessian = self._derivatives(shifts, columns)
            return row_weights * gradient / self._unit, row_weights * (
                hessian / self._unit + _MIN_HESSIAN
            )

        return gradients

    def _derivatives(self, shifts: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return the gradient and the Gauss-Newton approximation of the Hessian's diagonal."""
        weights = shifted(self._weights, shifts)
        blended = (weights * columns).sum(axis=1, keepdims=True)
        change = weights * (columns - blended)
        if self._objective.target.classes is None:
            return blended * change, change**2
        return -change / blended, (change / blended) ** 2


def _usable_columns(model: Model, row: Table) -> set[str]:
    """Return the columns that the members read, but for texts and constrained columns."""
    names: set[str] = set()
    for fold in (member.folds[0] for member in model.members):
        given = gather(fold.outputs(row, {}), fold.learner_inputs, row.rows)
        names.update(name for column in given.columns for name in column.sources)
    texts = {profile.name for profile in model.schema.profiles if profile.kind == "text"}
    return names - texts - model.task.monotonic.keys()


def _max_code(model: Model, column: Column) -> float:
    codebook = model.schema.codebooks.get(column.name)
    return np.inf if codebook is None else len(codebook.levels)

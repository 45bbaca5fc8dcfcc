"""The end of a forecast's workflow, where each row's target is scaled by its series' own past."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from autoflow.components.base.learner import FitBudget
from autoflow.components.series.features import scaled_pasts
from autoflow.components.series.local_models import LocalModel
from autoflow.components.series.pasts import Pasts
from autoflow.manager.table import PAST, Table
from autoflow.records import record
from autoflow.task.losses import PercentageError, Pinball, SquaredError
from autoflow.task.target import Target
from autoflow.task.task import Task
from autoflow.workflow.final_estimator import FinalEstimator, Sample

# A quantile is not moved by cutting off the scaled target. A mean is, so it is cut further out.
_LIMIT_FOR_QUANTILES, _LIMIT_FOR_MEANS = 30.0, 50.0
# A scale that rests on fewer values than this is unsure, and its row counts for much less.
_ENOUGH_VALUES = 14
# No row weighs more than this quantile of the weights, or a few large series would be all.
_HEAVIEST = 0.99
# A few first negative values, such as returns, do not show that other series may turn negative.
_RARELY_NEGATIVE = 0.01


@record("series estimator")
@dataclass(eq=False)
class SeriesEstimator:
    """Stands in for a `FinalEstimator` whose input also holds the pasts of its rows' series.

    A local model forecasts from those pasts. Any other learner gets the features, and learns the
    scaled target under weights that make its loss the task's.
    """

    estimator: FinalEstimator
    # Whether the target is scaled by a linear map, even where the features are logarithms.
    is_linear: bool = True
    # A series that has never been negative is not forecast below this.
    floor: float = -math.inf

    # It always reads its rows, even if the scaled target is constant.
    constant = None

    @classmethod
    def of(cls, learner: Any, target_steps: Sequence[Any], seed: int) -> SeriesEstimator:
        return cls(FinalEstimator.of(learner, target_steps, seed))

    @property
    def learner(self) -> Any:
        return self.estimator.learner

    @property
    def rounds(self) -> int | None:
        return self.estimator.rounds

    def learn(self, train: Sample, holdout: Sample | None, budget: FitBudget) -> None:
        task = train.target.task
        self.floor = floor_of(train.target, _pasts(train.table))
        # The mean of logarithms is not the logarithm of the mean.
        self.is_linear = task.loss.is_mean
        if isinstance(self.learner, LocalModel):
            self.learner.aim_at(task.loss)
            self._deadline = budget.deadline
        else:
            watched = self._scaled(holdout) if holdout and self.learner.stops_early else None
            self.estimator.learn(self._scaled(train, is_training=True), watched, budget)

    def validate(self, holdout: Sample) -> np.ndarray:
        if not isinstance(self.learner, LocalModel):
            return self.predict(holdout.table)
        # A local model does all its work here, so this is where it must keep to the time.
        self.learner.deadline = self._deadline
        try:
            return self.predict(holdout.table)
        finally:
            del self.learner.deadline

    def matrix(self, table: Table) -> Table:
        """Return the table itself, since `predict` needs both its features and its pasts."""
        return table

    def times(self, table: Table) -> None:
        return None

    def predict(self, table: Table, times: None = None) -> np.ndarray:
        """Return one column of forecasts, in the target's own unit."""
        if isinstance(self.learner, LocalModel):
            rows = _pasts(table)
            return _bounded(self.learner.forecast(rows)[:, None], rows, self.floor)
        rows = scaled_pasts(table)
        scaled = self.estimator.predict(self.estimator.matrix(_features(table)))
        if not self.is_linear:
            return _bounded(rows.scaling.inverse_transform(scaled, rows), rows, self.floor)
        center, unit = rows.scaling.linear_units(rows, of_mean=True)
        return _bounded(center + unit * scaled, rows, self.floor)

    def check_saved(self) -> None:
        if not isinstance(self.estimator, FinalEstimator):
            raise ValueError("A series estimator needs a final estimator.")

    def _scaled(self, sample: Sample, is_training: bool = False) -> Sample:
        """Return the rows that there is something to learn from, with their scaled target."""
        rows, target = scaled_pasts(sample.table), sample.target
        y, loss = target.values[:, None], target.task.loss
        weights = np.ones(len(y)) if target.weights is None else target.weights
        center, unit = rows.scaling.linear_units(rows, of_mean=self.is_linear)
        if self.is_linear:
            scaled, limit = (y - center) / np.where(unit > 0, unit, 1), _LIMIT_FOR_MEANS
        else:
            scaled, limit = rows.scaling.transform(y, rows), _LIMIT_FOR_QUANTILES
        weights = weights * _cost_of_a_unit(target, center[:, 0], unit[:, 0])
        sureness = np.minimum(rows.statistics().count() / _ENOUGH_VALUES, 1)[rows.origin]
        weights = weights * sureness ** (4 if loss.is_mean else 2)
        is_kept = (weights > 0) & ~(rows.is_backtest & is_training)
        if not is_kept.any():
            is_kept, weights, scaled = ~is_kept, np.ones(len(y)), np.zeros_like(y)
        kept = np.flatnonzero(is_kept)
        own_loss = SquaredError() if loss.is_mean else Pinball(getattr(loss, "level", 0.5))
        scaled_target = replace(
            target.take(kept),
            values=np.clip(scaled[kept, 0], -limit, limit),
            task=Task(loss=own_loss),
            weights=np.minimum(weights[kept], np.quantile(weights[kept], _HEAVIEST)),
        )
        return Sample(_features(sample.table).take(kept), scaled_target, sample.key)


def floor_of(target: Target, rows: Pasts) -> float:
    """Return the lowest forecast for series that have never been negative."""
    if math.isfinite(target.task.floor):
        return target.task.floor
    later = target.values[floors(rows, 0.0) == 0]
    return 0.0 if np.count_nonzero(later < 0) < _RARELY_NEGATIVE * len(later) else -math.inf


def floors(rows: Pasts, floor: float) -> np.ndarray:
    """Return each row's lowest forecast, which is `floor` unless its series has been negative."""
    return np.where(rows.statistics().min() < 0, -math.inf, floor)[rows.origin]


def _bounded(forecasts: np.ndarray, rows: Pasts, floor: float) -> np.ndarray:
    is_too_low = (forecasts < floor).any()
    return np.maximum(forecasts, floors(rows, floor)[:, None]) if is_too_low else forecasts


def _pasts(table: Table) -> Pasts:
    return next(block.values for block in table.blocks if block.kind == PAST)


def _features(table: Table) -> Table:
    return Table(tuple(block for block in table.blocks if block.kind != PAST), table.rows)


def _cost_of_a_unit(target: Target, center: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """Return what the loss charges each row for a forecast that is one scaled unit too high."""
    loss = target.task.loss
    if isinstance(loss, PercentageError):
        return unit / np.abs(target.values)
    # Any loss is defined for these two values, which lie above zero.
    usual = np.maximum(np.abs(center), unit) + 1e-100
    return np.nan_to_num(loss.per_row(usual, usual + unit)) * (unit > 0)

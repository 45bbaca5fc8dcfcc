"""Conformal intervals: out-of-fold errors, each divided by the error expected of such a row."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass, replace

import numpy as np

from autoflow.components.learners.trees.tree_arrays import Trees
from autoflow.exceptions import AutoFlowWarning
from autoflow.records import record
from autoflow.task.target import Target

_LEAST_ROWS = 60
_TREES = 30
# Added to each expected error, so that no interval shrinks to nothing.
_FLOOR = 0.1
# A leaf of the error model spans at least this many groups or entities of the usual size.
_CLUSTERS_IN_A_LEAF = 8


@record("intervals")
@dataclass(frozen=True)
class Intervals:
    """The half width of a row's interval is its expected error times a quantile of errors."""

    # Each gives the logarithm of a row's expected error, in units of the mean error.
    models: tuple[Trees, ...]
    # Sorted. Each stands for an equal share of the rows' weight.
    scaled_errors: np.ndarray

    @classmethod
    def learn(cls, features: np.ndarray, predicted: np.ndarray, target: Target) -> Intervals:
        """Learn from out-of-fold predictions, of shape (rows,), and features (rows, columns)."""
        import lightgbm

        errors = np.abs(predicted - target.values)
        if len(errors) < _LEAST_ROWS or not errors.any():
            return cls((), _evenly_weighted(errors, target.weights))
        least_in_leaf = max(10, len(errors) // 100)
        if target.times is None and (clusters := target.validation.clusters) is not None:
            usual_size = len(errors) // len(np.unique(clusters))
            least_in_leaf = max(least_in_leaf, _CLUSTERS_IN_A_LEAF * usual_size)
        parameters = {
            "objective": "poisson",
            "learning_rate": 0.25,
            "num_leaves": 8,
            "min_data_in_leaf": least_in_leaf,
            "max_bin": 31,
            "num_threads": 1,
            "force_col_wise": True,
            "verbosity": -1,
        }
        weights = np.ones(len(errors)) if target.weights is None else target.weights
        weights = weights / weights.mean()
        relative = errors / np.average(errors, weights=weights) + 1e-6
        models, expected = [], np.empty(len(errors))
        for train, held in target.parts():
            data = lightgbm.Dataset(features[train], relative[train], weight=weights[train])
            booster = lightgbm.train(parameters, data, _TREES)
            expected[held] = booster.predict(features[held], num_threads=1)
            models.append(Trees.from_lightgbm(booster.model_to_string()))
        return cls(tuple(models), _evenly_weighted(errors / (expected + _FLOOR), target.weights))

    def calibrated(self, features: np.ndarray, predicted: np.ndarray, target: Target) -> Intervals:
        """Return intervals of the same shape, whose width suits the errors on these new rows."""
        scaled = np.abs(predicted - target.values) / self._expected_errors(features)
        return replace(self, scaled_errors=_evenly_weighted(scaled, target.weights))

    def half_widths(self, features: np.ndarray, coverage: float) -> np.ndarray:
        """Return how far each row's interval reaches to either side, as shape (rows,)."""
        count = len(self.scaled_errors)
        rank = math.ceil((count + 1) * coverage)
        if rank > count:
            warnings.warn(
                f"{count} validated rows are too few to promise a coverage of {coverage}. "
                "The largest error seen is used.",
                AutoFlowWarning,
                stacklevel=4,
            )
        return self.scaled_errors[min(rank, count) - 1] * self._expected_errors(features)

    def _expected_errors(self, features: np.ndarray) -> np.ndarray:
        if not self.models or not len(features):
            return np.ones(len(features))
        return np.mean([np.exp(trees(features)[:, 0]) for trees in self.models], axis=0) + _FLOOR


def _evenly_weighted(errors: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return sorted errors, of which each stands for an equal share of the weight."""
    order = np.argsort(errors)
    if weights is None:
        return errors[order]
    count = np.count_nonzero(weights)
    shares = np.cumsum(weights[order]) / weights.sum()
    return errors[order[shares.searchsorted((np.arange(count) + 0.5) / count)]]

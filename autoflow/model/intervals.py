"""Conformal intervals: out-of-fold errors, each divided by the error expected of such a row."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass

import numpy as np

from autoflow.components.learners.trees.tree_arrays import Trees
from autoflow.exceptions import AutoFlowWarning
from autoflow.records import record
from autoflow.task.target import Target

_LEAST_ROWS = 60
_TREES = 30
_FLOOR = 0.1


@record("intervals")
@dataclass(frozen=True)
class Intervals:
    # Each gives the logarithm of a row's expected error, in units of the mean error.
    models: tuple[Trees, ...]
    scaled_errors: np.ndarray

    @classmethod
    def learn(cls, features: np.ndarray, predicted: np.ndarray, target: Target) -> Intervals:
        import lightgbm

        errors = np.abs(predicted - target.values)
        if len(errors) < _LEAST_ROWS or not errors.any():
            return cls((), np.sort(errors))
        parameters = {
            "objective": "poisson",
            "learning_rate": 0.25,
            "num_leaves": 8,
            "min_data_in_leaf": max(10, len(errors) // 100),
            "max_bin": 31,
            "num_threads": 1,
            "force_col_wise": True,
            "verbosity": -1,
        }
        models, expected = [], np.empty(len(errors))
        for train, held in target.parts():
            data = lightgbm.Dataset(features[train], errors[train] / errors.mean() + 1e-6)
            booster = lightgbm.train(parameters, data, _TREES)
            expected[held] = booster.predict(features[held], num_threads=1)
            models.append(Trees.from_lightgbm(booster.model_to_string()))
        return cls(tuple(models), np.sort(errors / (expected + _FLOOR)))

    def half_widths(self, features: np.ndarray, coverage: float) -> np.ndarray:
        count = len(self.scaled_errors)
        rank = math.ceil((count + 1) * coverage)
        if rank > count:
            warnings.warn(
                f"{count} validated rows are too few to promise a coverage of {coverage}. "
                "The largest error seen is used.",
                AutoFlowWarning,
                stacklevel=4,
            )
        width = self.scaled_errors[min(rank, count) - 1]
        if not self.models or not len(features):
            return np.full(len(features), width)
        expected = np.mean([np.exp(trees(features)[:, 0]) for trees in self.models], axis=0)
        return width * (expected + _FLOOR)

"""Conformal intervals: out-of-fold errors, each divided by the error expected of such a row."""

from __future__ import annotations

import math
import warnings
from dataclasses import dataclass

import lightgbm
import numpy as np

_FOLDS = 3
_TREES = 30
_FLOOR = 0.1


@dataclass(frozen=True)
class Intervals:
    # Small LightGBM models, as text, of a row's error in units of the mean error.
    models: tuple[str, ...]
    scaled_errors: np.ndarray

    @classmethod
    def learn(cls, features: np.ndarray, errors: np.ndarray, seed: int) -> Intervals:
        errors = np.abs(errors)
        if len(errors) < 60 or not errors.any():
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
        folds = np.random.default_rng(seed).permutation(len(errors)) % _FOLDS
        models, expected = [], np.empty(len(errors))
        for fold in range(_FOLDS):
            held = folds == fold
            data = lightgbm.Dataset(features[~held], errors[~held] / errors.mean() + 1e-6)
            booster = lightgbm.train(parameters, data, _TREES)
            expected[held] = booster.predict(features[held], num_threads=1)
            models.append(booster.model_to_string())
        return cls(tuple(models), np.sort(errors / (expected + _FLOOR)))

    def half_widths(self, features: np.ndarray, coverage: float) -> np.ndarray:
        count = len(self.scaled_errors)
        rank = math.ceil((count + 1) * coverage)
        if rank > count:
            warnings.warn(
                f"{count} validated rows are too few to promise a coverage of {coverage}. "
                "The largest error seen is used.",
                stacklevel=4,
            )
        width = self.scaled_errors[min(rank, count) - 1]
        if not self.models or not len(features):
            return np.full(len(features), width)
        boosters = (lightgbm.Booster(model_str=text) for text in self.models)
        return width * (
            np.mean([b.predict(features, num_threads=1) for b in boosters], axis=0) + _FLOOR
        )

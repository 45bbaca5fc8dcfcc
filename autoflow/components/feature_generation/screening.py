"""Screens candidate features by how well they explain the residuals of a small base model."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from autoflow.components.base.step import sample_rows
from autoflow.manager.profile import Profile
from autoflow.manager.table import NATIVE, SPARSE, STRING, Table
from autoflow.task.target import Target

INNER_FOLDS = 8
_SAMPLE_ROWS = 12_000
_SAMPLE_CELLS = 1_000_000
_MAX_CLASSES = 6
_BINS = 16
_ROWS_FOR_EDGES = 400


def is_dense(kind: str, profile: Profile | None) -> bool:
    """The base model sees all dense columns, so that no feature merely stands in for one."""
    return kind != SPARSE


def target_columns(target: Target) -> np.ndarray:
    """A few bounded columns that stand for the target: class indicators, or normal scores."""
    from scipy.special import ndtri
    from scipy.stats import rankdata

    if not target.n_classes:
        return ndtri((rankdata(target.values) - 0.5) / len(target.values))[:, None]
    commonest = np.argsort(-np.bincount(target.values, minlength=2), kind="stable")
    return (target.values[:, None] == commonest[: min(target.n_outputs, _MAX_CLASSES)]) * 1.0


class Screen(NamedTuple):
    """The residuals of a base model on a sample of the rows, to measure candidates against."""

    rows: np.ndarray
    # The shape is (target columns, rows), and the overall variance is 1.
    residuals: np.ndarray
    # For each column of the table: how much the model gained from it.
    importance: np.ndarray

    @classmethod
    def of(cls, table: Table, target: Target, rounds: int, seed: int) -> Screen:
        width = len(table.columns)
        counted = np.flatnonzero(np.ones(table.rows) if target.weights is None else target.weights)
        most = int(np.clip(_SAMPLE_CELLS // width, 2_000, _SAMPLE_ROWS))
        rows = counted[sample_rows(len(counted), most, seed)]
        rows = np.random.default_rng(seed).permutation(rows)
        Y = target_columns(target.take(rows))
        residuals, importance = base_model(table.take(rows), Y, rounds, seed)
        return cls(rows, np.ascontiguousarray(residuals.T) / (residuals.std() or 1), importance)

    def gain(self, groups: np.ndarray) -> float:
        """A z-score for whether the residuals differ between `groups`, one number for each row."""
        counts = np.bincount(groups)
        # Each pair of rows in a group counts, weighted so that large groups do not dominate.
        group_weights = 1 / (counts + 4.0)
        agreement = sum(
            (np.bincount(groups, residuals) ** 2 - np.bincount(groups, residuals * residuals))
            @ group_weights
            for residuals in self.residuals
        )
        noise = 2 * len(self.residuals) * (counts * (counts - 1.0)) @ group_weights**2
        return float(agreement / np.sqrt(noise or 1))

    def without(self, groups: np.ndarray) -> Screen:
        """Remove half of the groups' effect. Half stays, as trees can gain from a near copy."""
        counts = np.bincount(groups) + 4.0
        means = np.array([np.bincount(groups, residuals) / counts for residuals in self.residuals])
        return self._replace(residuals=self.residuals - means[:, groups] / 2)


def base_model(
    table: Table, Y: np.ndarray, rounds: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Fit a small LightGBM, and return its residuals and each column's importance.

    The residuals are those of its own training rows, since the model is too small to overfit them.
    """
    import lightgbm

    # Categories that are not encoded yet would be overfitted, so they count as missing.
    parts = [b.numbers() * (np.nan if b.kind == STRING else 1.0) for b in table.blocks]
    kinds = [block.kind for block in table.blocks for _ in block.columns]
    native = [at for at, kind in enumerate(kinds) if kind == NATIVE]
    params = {
        "learning_rate": 0.25,
        "num_leaves": int(np.clip(len(Y) // 250, 4, 20)),
        "min_child_samples": int(np.clip(len(Y) // 20, 2, 20)),
        "colsample_bytree": 0.7,
        "max_bin": 63,
        "seed": seed,
        "num_threads": 1,
        "force_col_wise": True,
        "feature_pre_filter": False,
        "verbosity": -1,
    }
    X = np.hstack(parts)
    data = lightgbm.Dataset(X, Y[:, 0], categorical_feature=native, params=params).construct()
    residuals, importance = Y - Y.mean(axis=0), np.zeros(len(kinds))
    for y in residuals.T:
        booster = lightgbm.Booster(params, data.set_label(y.copy()))
        for _ in range(math.ceil(rounds / math.sqrt(Y.shape[1]))):
            booster.update()
        y -= booster.predict(X, num_threads=1)
        importance += booster.feature_importance("gain")
    return residuals - residuals.mean(axis=0), importance


def binned(values: np.ndarray) -> np.ndarray:
    """Assign values, in random order, to quantile bins. Missing values get a bin of their own."""
    sample = np.sort(values[:_ROWS_FOR_EDGES])
    sample = sample[~np.isnan(sample)]
    groups = np.isnan(values) * np.uint8(_BINS)
    # For so few edges, comparing is several times as quick as searching.
    for edge in sample[np.arange(1, _BINS) * len(sample) // _BINS] if len(sample) else ():
        groups += values > edge
    return groups


def inner_folds(target: Target, seed: int) -> Iterator[np.ndarray]:
    """Masks of the rows that go without each other's labels."""
    fold = target.cluster_parts(INNER_FOLDS, seed)
    if fold is None:
        fold = np.random.default_rng(seed).permutation(len(target.values)) % INNER_FOLDS
    return (fold == at for at in range(INNER_FOLDS) if (fold == at).any())


def sums_by(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Sum the rows of `values` in each of `count` groups."""
    return np.column_stack([np.bincount(groups, column, count) for column in values.T])


def weighted_targets(Y: np.ndarray, target: Target) -> np.ndarray:
    """Return weight * centred `Y`, with the weight as a last column, for `sums_by`."""
    weights = np.ones(len(Y)) if target.weights is None else target.weights
    weights = weights / (weights.mean() or 1)
    return np.column_stack([Y - weights @ Y / len(Y), np.ones(len(Y))]) * weights[:, None]

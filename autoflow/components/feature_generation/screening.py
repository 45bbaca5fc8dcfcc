"""A quick first model, and cheap measures of what a new feature could add to it."""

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
_MOST_CLASSES = 6
_BINS = 16
_ROWS_FOR_EDGES = 400


def dense(kind: str, profile: Profile | None) -> bool:
    """The first model sees all that the learner will, or features would only stand in for it."""
    return kind != SPARSE


def outcomes(target: Target) -> np.ndarray:
    """A few bounded columns that stand for the target: classes' indicators, or normal scores."""
    from scipy.special import ndtri
    from scipy.stats import rankdata

    if not target.n_classes:
        return ndtri((rankdata(target.values) - 0.5) / len(target.values))[:, None]
    commonest = np.argsort(-np.bincount(target.values, minlength=2), kind="stable")
    return (target.values[:, None] == commonest[: min(target.n_outputs, _MOST_CLASSES)]) * 1.0


class Screen(NamedTuple):
    """What a first model leaves unexplained on a sample of the rows."""

    rows: np.ndarray
    # A row for each outcome, of unit variance over all.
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
        Y = outcomes(target.take(rows))
        residuals, importance = first_model(table.take(rows), Y, rounds, seed)
        return cls(rows, np.ascontiguousarray(residuals.T) / (residuals.std() or 1), importance)

    def gain(self, groups: np.ndarray) -> float:
        """By how many standard errors the residuals differ between groups of rows."""
        counts = np.bincount(groups)
        # Each pair of rows in a group has a say, but no group by its size alone.
        say = 1 / (counts + 4.0)
        agreement = sum(
            (np.bincount(groups, own) ** 2 - np.bincount(groups, own * own)) @ say
            for own in self.residuals
        )
        noise = 2 * len(self.residuals) * (counts * (counts - 1.0)) @ say**2
        return float(agreement / np.sqrt(noise or 1))

    def without(self, groups: np.ndarray) -> Screen:
        """With half of the groups' effect explained, since a near copy can still help trees."""
        counts = np.bincount(groups) + 4.0
        means = np.array([np.bincount(groups, own) / counts for own in self.residuals])
        return self._replace(residuals=self.residuals - means[:, groups] / 2)


def first_model(
    table: Table, Y: np.ndarray, rounds: int, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Its residuals on its own rows, which it is too small to learn by heart, and its gains."""
    import lightgbm

    # Categories that are not encoded yet would be learnt by heart, and so are left empty.
    parts = [b.numbers() * (np.nan if b.kind == STRING else 1.0) for b in table.blocks]
    kinds = [block.kind for block in table.blocks for _ in block.columns]
    native = [at for at, kind in enumerate(kinds) if kind == NATIVE]
    settings = {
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
    data = lightgbm.Dataset(X, Y[:, 0], categorical_feature=native, params=settings).construct()
    residuals, importance = Y - Y.mean(axis=0), np.zeros(len(kinds))
    for y in residuals.T:
        booster = lightgbm.Booster(settings, data.set_label(y.copy()))
        for _ in range(math.ceil(rounds / math.sqrt(Y.shape[1]))):
            booster.update()
        y -= booster.predict(X, num_threads=1)
        importance += booster.feature_importance("gain")
    return residuals - residuals.mean(axis=0), importance


def binned(values: np.ndarray) -> np.ndarray:
    """Bins of about equal size for rows in random order, and one more for gaps."""
    sample = np.sort(values[:_ROWS_FOR_EDGES])
    sample = sample[~np.isnan(sample)]
    groups = np.isnan(values) * np.uint8(_BINS)
    # For so few edges, comparing is several times as quick as searching.
    for edge in sample[np.arange(1, _BINS) * len(sample) // _BINS] if len(sample) else ():
        groups += values > edge
    return groups


def inner_folds(rows: int, seed: int) -> Iterator[np.ndarray]:
    """Masks of the rows that go without each other's labels."""
    fold = np.random.default_rng(seed).permutation(rows) % INNER_FOLDS
    return (fold == at for at in range(INNER_FOLDS))


def sums_by(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    return np.column_stack([np.bincount(groups, column, count) for column in values.T])


def weighted(Y: np.ndarray, target: Target) -> np.ndarray:
    """Each row's centred outcomes times its weight, and then its weight, ready to be summed."""
    weights = np.ones(len(Y)) if target.weights is None else target.weights
    weights = weights / (weights.mean() or 1)
    return np.column_stack([Y - weights @ Y / len(Y), np.ones(len(Y))]) * weights[:, None]

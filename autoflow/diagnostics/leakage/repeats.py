"""Finds repeated rows and entities that lie on both sides of the folds and flatter the score.

For each suspect, small forests predict the same held-out rows twice: having seen their repeats, and
not. The difference is the error that the repeats hide.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Sequence
from typing import NamedTuple, Protocol

import numpy as np
import pandas as pd

from autoflow.diagnostics.columns import numbers_of
from autoflow.diagnostics.leakage.neighbours import RankedTarget
from autoflow.diagnostics.leakage.suspects import (
    FEWEST_ENTITIES,
    FEWEST_ROWS,
    LEAST_REPEATED_SHARE,
    Suspect,
    suspects,
)
from autoflow.manager.table import Table
from autoflow.task.target import Target

_TREES = 16
_TRAINED_ROWS = 3_000
_TRAINED_COLUMNS = 40
_ENOUGH_HELD_OUT_ROWS = 400
_LEAST_HELD_OUT_SHARE = 0.12
_MOST_FOLDS = 8
_MOST_CLASSES = 20
# How much of the error the repeats must hide: of the error itself, and of the target's variation.
_HIDDEN_OF_THE_ERROR = 0.28
_HIDDEN_OF_THE_VARIATION = 0.05
_STANDARD_ERRORS = 3


class Fold(Protocol):
    @property
    def train(self) -> np.ndarray: ...
    @property
    def valid(self) -> np.ndarray: ...


class Optimism(NamedTuple):
    # The share of held-out rows that have a repeat among the training rows.
    repeated_share: float
    # The share of the error that this hides, and whether that is beyond doubt and matters.
    hidden: float = 0.0
    is_clear: bool = False


class Repeats(NamedTuple):
    checked: str
    alarms: tuple[str, ...] = ()
    # With an alarm: what `groups` should have been.
    groups: np.ndarray | None = None


def find_repeats(
    table: Table,
    target: Target,
    frame: pd.DataFrame,
    unused: Sequence[Hashable],
    folds: Sequence[Fold],
) -> Repeats:
    """Check for repeats across the folds. `unused` are the columns that are not features."""
    if target.times is not None:
        return Repeats("Duplicate rows were not looked for, since validation was on later rows.")
    if target.validation.entities is not None:
        return Repeats("Whether a repeated entity flatters the score: new ones were scored apart.")
    if table.rows < FEWEST_ROWS:
        return Repeats("There were too few rows to check for repeated rows and entities.")
    checked = (
        "Whether duplicates, near duplicates, or rows that share an id were both learnt from and "
        "validated on, which would flatter the score."
    )
    for suspect in suspects(table, target, frame, unused):
        optimism = measure_optimism(table, target, suspect, folds)
        if optimism.is_clear and optimism.hidden >= _HIDDEN_OF_THE_ERROR:
            groups = np.where(suspect.keys < 0, -1 - np.arange(table.rows), suspect.keys)
            return Repeats(checked, (_alarm(suspect, optimism),), groups)
    return Repeats(checked)


def measure_optimism(
    table: Table, target: Target, suspect: Suspect, folds: Sequence[Fold]
) -> Optimism:
    """Measure how much of the error a suspect's repeats hide.

    The keys are halved, and a forest learns each half. So a held-out row is predicted by one forest
    that knows its repeats and by one that does not, both trained on about equally many rows.
    """
    keys, random = suspect.keys, np.random.default_rng(0)
    held_out, looked_at = keys[folds[0].valid], keys >= 0
    shared = np.isin(held_out[held_out >= 0], keys[folds[0].train])
    repeated_share = shared.sum() / max(1, len(shared))
    if repeated_share < LEAST_REPEATED_SHARE:
        return Optimism(repeated_share)
    draws = random.random(keys.max() + 1)[keys]
    share = min(1.0, max(_TRAINED_ROWS / looked_at.sum(), FEWEST_ENTITIES / len(np.unique(keys))))
    rows = random.permutation(np.flatnonzero(looked_at & (draws < share)))[: 2 * _TRAINED_ROWS]
    X = numbers_of(table.take(rows))
    X = X[:, random.permutation(X.shape[1])[:_TRAINED_COLUMNS]]
    X = pd.DataFrame(X).rank(na_option="top").to_numpy()
    y, half = _as_matrix(target.take(rows)), draws[rows] < share / 2
    own_keys = pd.factorize(keys[rows])[0]
    errors: list[np.ndarray] = []
    for train, valid in _sides(rows, folds):
        if valid.any() and (train & half).any() and (train & ~half).any():
            first, second = (_predicted(X, y, train & side) for side in (half, ~half))
            seen, unseen = np.where(half[:, None], [first, second], [second, first])
            # A forest makes little of an id, of which an encoder would make the most.
            encoded = unseen + _offsets(y - unseen, own_keys, train) * suspect.is_feature
            errors += [*np.square(np.array([unseen, seen, encoded]) - y).sum(axis=2).T[valid]]
        if len(errors) >= _ENOUGH_HELD_OUT_ROWS:
            break
    if len(errors) < FEWEST_ROWS / 2:
        return Optimism(repeated_share)
    without, *with_repeats = np.transpose(errors)
    gains = without - min(with_repeats, key=np.mean)
    least = max(
        _STANDARD_ERRORS * gains.std() / math.sqrt(len(gains)),
        _HIDDEN_OF_THE_VARIATION * y.var(axis=0).sum(),
    )
    return Optimism(repeated_share, gains.mean() / (without.mean() or 1), gains.mean() > least)


def _sides(rows: np.ndarray, folds: Sequence[Fold]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return the folds as masks of the shuffled `rows`, or a new split if they hold out too few."""
    sides = [(np.isin(rows, fold.train), np.isin(rows, fold.valid)) for fold in folds[:_MOST_FOLDS]]
    if sum(valid.mean() for _, valid in sides) >= _LEAST_HELD_OUT_SHARE:
        return sides
    fifth = np.arange(len(rows)) % 5 == 0
    return [(~fifth, fifth)]


def _as_matrix(target: Target) -> np.ndarray:
    values = RankedTarget.of(target).values
    if not target.n_classes:
        return values[:, None]
    commonest = np.argsort(-np.bincount(values), kind="stable")[:_MOST_CLASSES]
    return (values[:, None] == commonest[: target.n_outputs]).astype(float)


def _predicted(X: np.ndarray, y: np.ndarray, train: np.ndarray) -> np.ndarray:
    from sklearn.ensemble import ExtraTreesRegressor

    forest = ExtraTreesRegressor(_TREES, max_features=0.5, n_jobs=1, random_state=0)
    forest.fit(X[train], y[train] if y.shape[1] > 1 else y[train, 0])
    return forest.predict(X).reshape(y.shape)


def _offsets(residuals: np.ndarray, keys: np.ndarray, train: np.ndarray) -> np.ndarray:
    """Return, for each row, the mean residual of its key's training rows, shrunk towards zero."""
    sums = np.zeros((keys.max() + 1, residuals.shape[1]))
    np.add.at(sums, keys[train], residuals[train])
    return sums[keys] / (np.bincount(keys, train)[keys, None] + 1)


def _alarm(suspect: Suspect, optimism: Optimism) -> str:
    held_out = f"{optimism.repeated_share:.0%} of the held-out rows"
    effect = f"That leak hid {optimism.hidden:.0%} of a small model's error"
    if suspect.repeat:
        return (
            f"Repeated rows flatter the score: {held_out} have {suspect.repeat} among the training "
            f"rows. {effect}. Drop the repeats, or pass groups to fit so that they share a fold."
        )
    return (
        f"Repeated entities flatter the score: {held_out} share their {suspect.label!r} with "
        f"training rows. {effect}. If the model is for new entities, pass "
        f"groups={suspect.label!r} (or their id) to fit, so that each stays in one fold."
    )

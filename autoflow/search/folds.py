"""The one plan of folds that every trial is scored on."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn import model_selection

from autoflow.task.target import Target
from autoflow.workflow.fitter import Cut

Pair = tuple[np.ndarray, np.ndarray]

_REPEATED_BELOW_ROWS = 1_000
_MOST_VALID_ROWS = 40_000
_MOST_VALID_CELLS = 1_000_000
_MOST_STRATIFIED_GROUPS = 1_000


@dataclass(frozen=True)
class FoldPlan:
    """Trials are ranked on the `first` cuts. Any others repeat those rows, cut another way."""

    cuts: tuple[Cut, ...]
    first: int

    def rows(self, folds: Iterable[int]) -> np.ndarray:
        return np.concatenate([self.cuts[fold].valid for fold in folds])

    def out_of_fold(self, predicted: Mapping[int, np.ndarray], folds: Sequence[int]) -> np.ndarray:
        """The predictions for `rows(folds)`, averaged with their repeat if it was finished."""
        joined = np.concatenate([predicted[fold] for fold in folds])
        repeat = range(self.first, len(self.cuts))
        if not repeat or not all(fold in predicted for fold in repeat):
            return joined
        rows = self.rows(repeat)
        order = np.argsort(rows)
        again = np.concatenate([predicted[fold] for fold in repeat])
        return (joined + again[order[rows[order].searchsorted(self.rows(folds))]]) / 2


def plan_folds(
    cv: Any,
    frame: pd.DataFrame,
    target: Target,
    groups: np.ndarray | None,
    core_seconds: float,
    seed: int,
) -> FoldPlan:
    rows = len(frame)
    if rows < 2 or target.n_classes == rows:
        raise ValueError(
            f"{rows} sample(s) are too few to validate on. Add rows, at least two of a class."
        )
    codes = None if groups is None else pd.factorize(groups, use_na_sentinel=False)[0]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        if cv is None:
            pairs, first = _by_size(frame.shape[1], target, codes, core_seconds, seed)
        elif isinstance(cv, Integral) and int(cv) >= 2:
            pairs, first = _shuffled(int(cv), target, codes, seed), int(cv)
        else:
            pairs = _users_pairs(cv, frame, target, groups)
            first = len(pairs)
    # Under time-ordered folds, not even a scaler may see the rows that come later.
    ordered = all(train.max() < valid.min() for train, valid in pairs)
    strict = ordered or any(len(train) + len(valid) < rows for train, valid in pairs)
    cuts = (
        Cut(at, train.astype(np.int32), valid.astype(np.int32), strict)
        for at, (train, valid) in enumerate(pairs)
    )
    return FoldPlan(tuple(cuts), first)


def share_of_budget(rows: int, columns: int, outputs: int, core_seconds: float) -> float:
    """Roughly what one fold of a boosted model takes of the whole budget."""
    return (0.03 + 1.2e-6 * rows * (columns + 6) * outputs**0.5) / core_seconds


def _by_size(
    columns: int, target: Target, groups: np.ndarray | None, core_seconds: float, seed: int
) -> tuple[list[Pair], int]:
    rows = len(target.values)
    share = share_of_budget(rows, columns, target.n_outputs, core_seconds)
    most_valid = min(_MOST_VALID_ROWS, _MOST_VALID_CELLS // target.n_outputs)
    count = run = 8 if share < 0.005 and rows < 8_000 else 5
    if share > 0.035 and rows > 5_000:
        # Only some folds are run, and each trains on nearly all rows.
        run = int(np.clip(0.15 / share, 2, 4))
        count = int(np.clip(rows / most_valid, 8, 50))
    possible = np.bincount(target.values).max() if target.n_classes else rows
    count = int(min(count, possible, rows if groups is None else max(2, groups.max() + 1)))
    pairs = _shuffled(max(2, count), target, groups, seed, run)
    first = len(pairs)
    if 100 <= rows < _REPEATED_BELOW_ROWS and share < 0.001:
        pairs += _shuffled(count, target, groups, seed + 1)
    return pairs, first


def _shuffled(
    count: int, target: Target, groups: np.ndarray | None, seed: int, run: int | None = None
) -> list[Pair]:
    y = target.values
    rows = np.arange(len(y))
    if groups is None:
        kind = model_selection.StratifiedKFold if target.n_classes else model_selection.KFold
        # A class of one row is always trained on, or some fold models would not know it.
        split = rows[np.bincount(y)[y] > 1] if target.n_classes else rows
    else:
        if groups.max() + 1 < count:
            raise ValueError(
                f"There are {groups.max() + 1} groups, too few for {count} folds. "
                "Lower cv, or add groups."
            )
        stratified = target.n_classes and groups.max() < _MOST_STRATIFIED_GROUPS
        kind = model_selection.StratifiedGroupKFold if stratified else model_selection.GroupKFold
        split = rows
    pairs = kind(count, shuffle=True, random_state=seed).split(split, y[split], groups)
    held = [split[valid] for _, (_, valid) in zip(range(run or count), pairs)]
    return [(np.delete(rows, valid), valid) for valid in held if len(valid)]


def _users_pairs(
    cv: Any, frame: pd.DataFrame, target: Target, groups: np.ndarray | None
) -> list[Pair]:
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            "cv is a count of 2 or more, a splitter, or a list of (train, valid) positions; "
            f"not {cv!r}."
        )
    y = target.values if target.classes is None else target.classes[target.values]
    rows, pairs = np.arange(len(frame)), []
    for number, pair in enumerate(cv.split(frame, y, groups) if hasattr(cv, "split") else cv):
        try:
            train, valid = (rows[np.asarray(side)] for side in pair)
        except (IndexError, TypeError, ValueError):
            train = valid = rows[:0]
        if not np.ndim(train) or not len(train) or not len(valid):
            raise ValueError(
                f"Fold {number} of cv must be two lists of row positions below {len(rows)}, "
                "neither empty."
            )
        if np.isin(valid, train).any():
            raise ValueError(f"Fold {number} of cv has rows on both sides. Keep them apart.")
        pairs.append((train, valid))
    if not pairs:
        raise ValueError("cv gave no folds. If it is a generator, it may be used up: pass a list.")
    return pairs

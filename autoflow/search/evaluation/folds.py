"""The one plan of folds that every trial is scored on."""

from __future__ import annotations

import math
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn import model_selection

from autoflow.exceptions import LeakWarning
from autoflow.records import record
from autoflow.search.evaluation.forward import Pair, forward_only, forward_pairs
from autoflow.task.target import Target
from autoflow.workflow.fitter import FoldIndices

# In all folds together, to weigh a few members; and in one fold.
_ENOUGH_VALID_ROWS = 2_000
_USUAL_VALID_ROWS, _MOST_VALID_ROWS = 5_000, 40_000
_MOST_VALID_CELLS = 1_000_000
_MOST_STRATIFIED_GROUPS = 1_000
# A model that goes without so few shuffled rows is not worth fitting again.
_SHARE_NOT_MISSED = 0.05


@record("folds")
@dataclass(frozen=True)
class FoldPlan:
    cuts: tuple[FoldIndices, ...]

    def __len__(self) -> int:
        return len(self.cuts)

    @property
    def validated(self) -> int:
        """How many rows all folds validate on."""
        return sum(len(cut.valid) for cut in self.cuts)

    def rows(self, folds: Iterable[int]) -> np.ndarray:
        return np.concatenate([self.cuts[fold].valid for fold in folds])

    def leaves_out_some_of(self, rows: int) -> bool:
        """Whether rows that matter are in no fold's training."""
        seen = np.zeros(rows, bool)
        for cut in self.cuts:
            seen[cut.train] = True
        spared = 0 if self.cuts[0].strict else math.ceil(_SHARE_NOT_MISSED * rows)
        return rows - int(seen.sum()) > spared


def plan_folds(
    cv: Any,
    frame: pd.DataFrame,
    target: Target,
    groups: np.ndarray | None,
    core_seconds: float,
    seed: int,
) -> FoldPlan:
    rows, times = len(frame), target.times
    if rows < 2 or target.n_classes == rows:
        raise ValueError(
            f"{rows} sample(s) are too few to validate on. Add rows, at least two of a class."
        )
    codes = None if groups is None else pd.factorize(groups, use_na_sentinel=False)[0]
    share = share_of_budget(rows, frame.shape[1], target.n_outputs, core_seconds)
    count = int(cv) if isinstance(cv, Integral) and int(cv) >= 2 else None
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        if cv is not None and count is None:
            pairs = _users_pairs(cv, frame, target, groups)
        elif times is not None:
            pairs = forward_pairs(times, count, share, codes)
        else:
            pairs = (
                _shuffled(count, target, codes, seed)
                if count
                else _by_size(share, target, codes, seed)
            )
    if codes is not None and any(np.isin(codes[v], codes[t]).any() for t, v in pairs):
        warnings.warn(
            "The folds of cv put rows of one of the groups on both sides, which flatters the "
            "score. Use a splitter such as GroupKFold, or leave cv unset.",
            LeakWarning,
            stacklevel=2,
        )
    # Under time-ordered folds, not even a scaler may see the rows that come later.
    ordered = times is not None or all(train.max() < valid.min() for train, valid in pairs)
    strict = ordered or any(len(train) + len(valid) < rows for train, valid in pairs)
    if strict:
        # A trial is judged by its first fold, so that is the one most like the final fit.
        pairs = sorted(pairs, key=lambda pair: -len(pair[0]))
    return FoldPlan(
        tuple(
            FoldIndices(at, train.astype(np.int32), valid.astype(np.int32), strict)
            for at, (train, valid) in enumerate(pairs)
        )
    )


def share_of_budget(rows: int, columns: int, outputs: int, core_seconds: float) -> float:
    """Roughly what one fold of a boosted model takes of the whole budget."""
    return (0.03 + 1.2e-6 * rows * (columns + 6) * outputs**0.5) / core_seconds


def _by_size(share: float, target: Target, groups: np.ndarray | None, seed: int) -> list[Pair]:
    rows, telling = len(target.values), _telling_rows(target, groups)
    count = run = 8 if share < 0.003 else 5
    if telling >= 2 * _ENOUGH_VALID_ROWS or (share > 0.035 and rows > 5_000):
        # Only some parts are validated on. Each fold trains on more rows, and for longer.
        most_valid = min(_MOST_VALID_ROWS, _MOST_VALID_CELLS // target.n_outputs)
        count = int(np.clip(max(telling / _USUAL_VALID_ROWS, rows / most_valid), 10, 50))
        needed = min(math.ceil(_ENOUGH_VALID_ROWS * count / telling), int(0.15 / share))
        least = 1 if 1 / count <= _SHARE_NOT_MISSED else 2
        run = int(np.clip(max(round((0.1 / share) ** (1 / 3)), needed), least, 8))
    possible = np.bincount(target.values).max() if target.n_classes else rows
    count = int(min(count, possible, rows if groups is None else max(2, groups.max() + 1)))
    return _shuffled(max(2, count), target, groups, seed, run)


def _telling_rows(target: Target, groups: np.ndarray | None) -> int:
    """The rows that a score is worth: fewer where it rests on a rare class, outliers or groups."""
    limits: list[float] = [len(target.values)]
    if target.n_classes:
        counts = np.bincount(target.values)
        limits.append(5 * target.n_classes * counts[counts > 0].min())
    elif spread := np.ptp(target.values):
        squares = np.square((target.values - target.values.mean()) / spread)
        # Rows over kurtosis, which is 3 for a normal target.
        limits.append(30 * squares.sum() ** 2 / np.square(squares).sum())
    if groups is not None:
        limits.append(5 * (groups.max() + 1))
    return int(min(limits))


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
    if hasattr(cv, "split"):
        # A splitter such as TimeSeriesSplit takes the rows' order for the order in time.
        if target.times is not None and not isinstance(cv, model_selection.PredefinedSplit):
            rows = np.argsort(target.times, kind="stable")
            frame, y, groups = frame.iloc[rows], y[rows], None if groups is None else groups[rows]
        cv = cv.split(frame, y, groups)
    for number, pair in enumerate(cv):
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
        pairs.append(
            (train, valid)
            if target.times is None
            else forward_only(train, valid, target.times, number)
        )
    if not pairs:
        raise ValueError("cv gave no folds. If it is a generator, it may be used up: pass a list.")
    if not (pairs := [pair for pair in pairs if len(pair[0])]):
        raise ValueError("No fold of cv trains on an earlier time than it validates on. Unset cv.")
    return pairs

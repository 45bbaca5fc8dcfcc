"""Plans the folds that every trial is scored on: how many, and how large."""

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
from autoflow.task.situations import extra_folds
from autoflow.task.splits import forward_only, outer_folds
from autoflow.task.target import Target
from autoflow.task.validation import Split
from autoflow.warning_filters import silenced
from autoflow.workflow.fitter import FoldIndices

# All folds together need this many rows to weigh a few members.
_ENOUGH_VALID_ROWS = 2_000
# These three are for one fold.
_USUAL_VALID_ROWS, _MOST_VALID_ROWS = 5_000, 40_000
_MOST_VALID_CELLS = 1_000_000
# A fold is expensive if it takes more than this share of the budget.
_EXPENSIVE_SHARE = 0.035
_FORWARD_FOLDS, _FORWARD_FOLDS_IF_EXPENSIVE = 3, 2
# A fold of a typical trial takes this many seconds, plus this many times a boosted model's.
_TYPICAL_FOLD = 1.0, 3.0
# A long search gets as many folds as this many typical trials could run, up to the most. More fold
# models lower the error further than more trials or larger ones do.
_TRIALS_ON_ALL_FOLDS, _MOST_FOLDS = 18, 16
# A model that lacks only this share of shuffled rows is not worth fitting again.
_SHARE_NOT_MISSED = 0.05


@record("folds")
@dataclass(frozen=True)
class FoldPlan:
    """The folds of one search, in the order in which a trial runs them."""

    cuts: tuple[FoldIndices, ...]
    # Whether the members are refitted on all rows, however few the folds leave out.
    always_refits: bool = False
    # Only the final members run these, to score situations that `cuts` lack. Their keys name them.
    extra: tuple[FoldIndices, ...] = ()
    # Whether the folds are so small that stopping early on one makes its score much too good.
    flatters_early_stopping: bool = False

    def __len__(self) -> int:
        return len(self.cuts)

    @property
    def validated(self) -> int:
        """How many rows all folds validate on."""
        return sum(len(cut.valid) for cut in self.cuts)

    def rows(self, folds: Iterable[int]) -> np.ndarray:
        """Return the validation rows of these folds, one fold after another."""
        return np.concatenate([self.cuts[fold].valid for fold in folds])

    def leaves_out_some_of(self, rows: int) -> bool:
        """Return whether so many rows are in no fold's training that members must be refitted."""
        seen = np.zeros(rows, bool)
        for cut in self.cuts:
            seen[cut.train] = True
        spared = 0 if self.cuts[0].strict else math.ceil(_SHARE_NOT_MISSED * rows)
        return self.always_refits or rows - int(seen.sum()) > spared


def plan_folds(
    cv: Any,
    frame: pd.DataFrame,
    target: Target,
    groups: np.ndarray | None,
    core_seconds: float,
    seed: int,
) -> FoldPlan:
    """Return the user's folds, or those of the target's validation, sized to the budget."""
    rows, validation = len(frame), target.validation
    if rows < 2 or target.n_classes == rows:
        raise ValueError(
            f"{rows} sample(s) are too few to validate on. Add rows, at least two of a class."
        )
    share = share_of_budget(rows, frame.shape[1], target.n_outputs, core_seconds)
    asked = int(cv) if isinstance(cv, Integral) and int(cv) >= 2 else None
    with silenced("The least populated class"):
        if cv is not None and asked is None:
            splits = _user_splits(cv, frame, target, groups)
        else:
            count, used = _fold_counts(asked, share, core_seconds, target)
            stratify = target.n_classes > 0
            splits = outer_folds(validation, target.values, stratify, count, used, seed)
    codes = validation.groups
    if codes is not None and any(np.isin(codes[v], codes[t]).any() for t, v in splits):
        warnings.warn(
            "The folds of cv put rows of one of the groups on both sides, which flatters the "
            "score. Use a splitter such as GroupKFold, or leave cv unset.",
            LeakWarning,
            stacklevel=2,
        )
    # Under time-ordered folds, not even a scaler may see the rows that come later.
    ordered = target.times is not None or all(t.max() < v.min() for t, v in splits)
    strict = ordered or any(len(train) + len(valid) < rows for train, valid in splits)
    if strict:
        # A trial is judged by its first fold, so that is the one most like the final fit.
        splits = sorted(splits, key=lambda split: -len(split[0]))
    # A forecast's rows are made from their own past alone, so its steps may run once for all folds.
    is_forecast = bool(validation.backtests)
    folds = (
        FoldIndices(at, train.astype(np.int32), valid.astype(np.int32), strict and not is_forecast)
        for at, (train, valid) in enumerate(splits)
    )
    extra = (
        FoldIndices(situation, train.astype(np.int32), valid.astype(np.int32), strict=True)
        for situation, (train, valid) in extra_folds(target, splits, seed).items()
    )
    validated = target.take(np.unique(np.concatenate([valid for _, valid in splits])))
    is_small = not is_forecast and _effective_sample_size(validated) < _ENOUGH_VALID_ROWS
    return FoldPlan(tuple(folds), is_forecast, tuple(extra), is_small)


def share_of_budget(rows: int, columns: int, outputs: int, core_seconds: float) -> float:
    """Estimate the share of the whole budget that one fold of a boosted model takes."""
    return (0.03 + 1.2e-6 * rows * (columns + 6) * outputs**0.5) / core_seconds


def _fold_counts(
    asked: int | None, share: float, core_seconds: float, target: Target
) -> tuple[int, int]:
    """Return into how many parts the rows are split, and how many of those become folds."""
    if target.times is None:
        return (asked, asked) if asked else _shuffled_counts(share, core_seconds, target)
    distinct = len(np.unique(target.times))
    if distinct <= (asked or 2) and not target.validation.backtests:
        raise ValueError(
            f"time_column has only {distinct} distinct time(s), too few for {asked or 2} "
            "forward folds. Add rows of other times, lower cv, or leave time_column out."
        )
    count = asked or (_FORWARD_FOLDS_IF_EXPENSIVE if share > _EXPENSIVE_SHARE else _FORWARD_FOLDS)
    return count, count


def _shuffled_counts(share: float, core_seconds: float, target: Target) -> tuple[int, int]:
    """A small table is validated on all of 5 or 8 parts; a large one on a few of 10 to 50.

    For example, 20,000 rows are split into 10 parts. In a minute on two cores 3 of them are folds,
    so that each has more time. In five minutes all are.
    """
    rows, effective = len(target.values), _effective_sample_size(target)
    count = used = 8 if share < 0.003 else 5
    if effective >= 2 * _ENOUGH_VALID_ROWS or (share > _EXPENSIVE_SHARE and rows > 5_000):
        most_valid = min(_MOST_VALID_ROWS, _MOST_VALID_CELLS // target.n_outputs)
        count = int(np.clip(max(effective / _USUAL_VALID_ROWS, rows / most_valid), 10, 50))
        needed = min(math.ceil(_ENOUGH_VALID_ROWS * count / effective), int(0.15 / share))
        least = 1 if 1 / count <= _SHARE_NOT_MISSED else 2
        used = int(np.clip(max(round((0.1 / share) ** (1 / 3)), needed), least, 8))
        typical_share = _TYPICAL_FOLD[0] / core_seconds + _TYPICAL_FOLD[1] * share
        affordable = int(1 / (_TRIALS_ON_ALL_FOLDS * typical_share))
        used = max(used, min(affordable, count, _MOST_FOLDS))
    possible = np.bincount(target.values).max() if target.n_classes else rows
    if (clusters := target.validation.clusters) is not None:
        possible = min(possible, clusters.max() + 1)
    return max(2, min(count, int(possible))), used


def _effective_sample_size(target: Target) -> int:
    """Return how many rows a score is worth: fewer under a rare class, outliers or groups."""
    limits: list[float] = [len(target.values)]
    if target.n_classes:
        counts = np.bincount(target.values)
        limits.append(5 * target.n_classes * counts[counts > 0].min())
    elif spread := np.ptp(target.values):
        squares = np.square((target.values - target.values.mean()) / spread)
        # This is ten times the rows for a normal target, and falls as the kurtosis grows.
        limits.append(30 * squares.sum() ** 2 / np.square(squares).sum())
    if (clusters := target.validation.clusters) is not None:
        limits.append(5 * (clusters.max() + 1))
        if target.n_classes:
            # The rows of a rare class may all belong to a few customers.
            is_rare = target.values == np.where(counts > 0, counts, np.inf).argmin()
            limits.append(5 * target.n_classes * len(np.unique(clusters[is_rare])))
    return int(min(limits))


def _user_splits(
    cv: Any, frame: pd.DataFrame, target: Target, groups: np.ndarray | None
) -> list[Split]:
    """Check and return the folds of a splitter or a list. `groups` are as the user gave them."""
    if isinstance(cv, str) or not (hasattr(cv, "split") or isinstance(cv, Iterable)):
        raise ValueError(
            "cv is a count of 2 or more, a splitter, or a list of (train, valid) positions; "
            f"not {cv!r}."
        )
    y = target.values if target.classes is None else target.classes[target.values]
    rows, splits = np.arange(len(frame)), []
    if hasattr(cv, "split"):
        # A splitter such as TimeSeriesSplit takes the rows' order for the order in time.
        if target.times is not None and not isinstance(cv, model_selection.PredefinedSplit):
            rows = np.argsort(target.times, kind="stable")
            frame, y, groups = frame.iloc[rows], y[rows], None if groups is None else groups[rows]
        cv = cv.split(frame, y, groups)
    for number, sides in enumerate(cv):
        try:
            train, valid = (rows[np.asarray(side)] for side in sides)
        except (IndexError, TypeError, ValueError):
            train = valid = rows[:0]
        if not np.ndim(train) or not len(train) or not len(valid):
            raise ValueError(
                f"Fold {number} of cv must be two lists of row positions below {len(rows)}, "
                "neither empty."
            )
        if np.isin(valid, train).any():
            raise ValueError(f"Fold {number} of cv has rows on both sides. Keep them apart.")
        if target.times is not None:
            train, valid = forward_only((train, valid), target.validation, number)
        splits.append((train, valid))
    if not splits:
        raise ValueError("cv gave no folds. If it is a generator, it may be used up: pass a list.")
    if not (splits := [split for split in splits if len(split[0])]):
        raise ValueError(
            "No fold of cv trains on an earlier time than it validates on. "
            "Unset cv, or shorten gap."
        )
    return splits

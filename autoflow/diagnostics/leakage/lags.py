"""Tells a column that holds the target's past, such as last year's sales, from a leak."""

from __future__ import annotations

import numpy as np
import pandas as pd

from autoflow.diagnostics.leakage.strength import bins_of
from autoflow.diagnostics.structure.series import Series
from autoflow.task.target import Target

_MOST_ROWS = 20_000
# This reaches back a year in daily rows.
_MOST_OFFSET = 370
_FEWEST_PAIRS = 30
# A column that never changes within a series matches its past and its present equally well.
_TOLERANCE = 1.1
# A target that seldom changes gives few pairs, so the column must match the past far better.
_FEWEST_PAIRS_IF_CLEAR, _CLEAR_TOLERANCE = 5, 0.25
_MONOTONIC_CORRELATION = 0.9


def is_about_the_past(
    values: np.ndarray, is_category: bool, target: Target, series: Series | None
) -> bool:
    """Return whether a column matches an earlier target of its series as well as its row's own.

    A leak matches its own row's best.
    """
    if series is None:
        return not is_category and _holds_other_rows_targets(values, target)
    series = series.head(_MOST_ROWS)
    guess, truth = _guess_and_truth(values[series.rows], is_category, target.take(series.rows))
    own_errors = np.square(guess - truth).sum(axis=1)
    y = target.values[series.rows]
    for offset in range(1, _MOST_OFFSET + 1):
        earlier, later = series.pairs(offset)
        if len(earlier) < _FEWEST_PAIRS:
            break
        elapsed = series.times[later] - series.times[earlier]
        telling = (elapsed > 0) & (y[earlier] != y[later])
        earlier, later = earlier[telling], later[telling]
        if len(later) >= _FEWEST_PAIRS_IF_CLEAR:
            tolerance = _TOLERANCE if len(later) >= _FEWEST_PAIRS else _CLEAR_TOLERANCE
            past_error = np.square(guess[later] - truth[earlier]).sum()
            if past_error <= tolerance * own_errors[later].sum():
                return True
    return False


def _guess_and_truth(
    values: np.ndarray, is_category: bool, target: Target
) -> tuple[np.ndarray, np.ndarray]:
    """Return what the column says of the target, and the target, both as (rows, outputs)."""
    if target.n_classes:
        truth = target.as_matrix()
        # Every class weighs the same, or a rare one would never be the likelier guess.
        weights = 1 / np.bincount(target.values)[target.values]
    else:
        ranks = pd.Series(target.values).rank(pct=True)
        truth, weights = ranks.to_numpy()[:, None], np.ones(len(values))
        own = pd.Series(values).rank(pct=True)
        correlation = 0 if is_category or own.nunique() < 2 else own.corr(ranks)
        if abs(correlation) > _MONOTONIC_CORRELATION:
            guess = (own if correlation > 0 else 1 - own).fillna(0.5)
            return guess.to_numpy()[:, None], truth
    bins = bins_of(values[None], np.array([is_category]))[0]
    sums = np.column_stack([np.bincount(bins, weights * column) for column in truth.T])
    return sums[bins] / np.bincount(bins, weights)[bins, None], truth


def _holds_other_rows_targets(values: np.ndarray, target: Target) -> bool:
    """Where no series can be made out, a lag still repeats the exact targets of other rows."""
    y, present = target.values, ~np.isnan(values)
    if target.n_classes or len(np.unique(y)) < len(y) / 2 or not present.any():
        return False
    return bool((np.isin(values, y) & (values != y))[present].mean() > 0.5)

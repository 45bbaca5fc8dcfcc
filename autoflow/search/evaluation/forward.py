"""Folds that train on the past and validate on what came next. No time is on both sides."""

from __future__ import annotations

import numpy as np

Pair = tuple[np.ndarray, np.ndarray]

# Shares of the rows. Errors grow with the horizon, so each fold looks far ahead, and folds overlap.
_SPAN, _EARLIEST_START = 0.2, 0.6
_FOLDS, _FOLDS_IF_DEAR, _DEAR_SHARE_OF_BUDGET = 3, 2, 0.035


def forward_pairs(
    times: np.ndarray, count: int | None, share_of_budget: float, groups: np.ndarray | None
) -> list[Pair]:
    """The latest first. Rows of a group that was trained on are not validated on."""
    distinct, sizes = np.unique(times, return_counts=True)
    wanted = count or (_FOLDS_IF_DEAR if share_of_budget > _DEAR_SHARE_OF_BUDGET else _FOLDS)
    if len(distinct) <= (count or 2):
        raise ValueError(
            f"time_column has only {len(distinct)} distinct time(s), too few for {count or 2} "
            "forward folds. Add rows of other times, lower cv, or leave time_column out."
        )
    before = (np.cumsum(sizes) - sizes) / len(times)
    rows, start = np.arange(len(times)), len(distinct)
    pairs: list[Pair] = []
    for wish in np.linspace(1 - _SPAN, _EARLIEST_START, wanted):
        start = min(max(1, int(np.abs(before - wish).argmin())), start - 1)
        if start < 1:
            break
        end = max(start + 1, before.searchsorted(before[start] + _SPAN)) if pairs else len(distinct)
        is_past = times < distinct[start]
        is_next = ~is_past & (times <= distinct[end - 1])
        if groups is not None:
            is_next &= ~np.isin(groups, groups[is_past])
        if is_next.any():
            pairs.append((rows[is_past], rows[is_next]))
    if not pairs:
        raise ValueError(
            "Every group of the later rows occurs among the earlier ones, so no fold can keep both "
            "groups and time_column apart. To predict known groups' later rows, leave groups out."
        )
    return pairs


def forward_only(train: np.ndarray, valid: np.ndarray, times: np.ndarray, number: int) -> Pair:
    """A user's fold, with a time that it splits given to the validation side's alone."""
    first = times[valid].min()
    if times[train].max() > first:
        raise ValueError(
            f"Fold {number} of cv does not train on rows earlier than those that it validates on, "
            "as time_column demands. Leave cv unset, or give a count or a TimeSeriesSplit."
        )
    return train[times[train] < first], valid

"""The outer folds of a `Validation`: shuffled, grouped, forward in time, or a backtest."""

from __future__ import annotations

import numpy as np
from sklearn import model_selection

from autoflow.task.validation import Split, Validation

# A forward fold scores this share of the rows, and the earliest fold starts after that share.
# Errors grow with the horizon, so each fold looks far ahead, and neighbouring folds overlap.
_FORWARD_SHARE, _EARLIEST_START = 0.2, 0.6
# With groups, a forward fold holds out groups unless this share of its rows is of new ones.
_ENOUGH_NEW_GROUPS = 0.2
_GROUP_PARTS = 3
# StratifiedGroupKFold takes time for each group.
_MOST_STRATIFIED_GROUPS = 1_000


def outer_folds(
    validation: Validation, y: np.ndarray, stratify: bool, count: int, used: int, seed: int
) -> list[Split]:
    """Return the folds that workflows are scored on.

    Shuffled rows are split into `count` parts, of which `used` become folds. Rows in time order
    give `count` folds, the latest first. A forecast's backtests are its folds.
    """
    if validation.backtests:
        return list(validation.backtests)
    if validation.times is not None:
        return forward_folds(validation, count, seed)
    rows = np.arange(len(y))
    if validation.groups is not None:
        parts = _parts_of_groups(validation.groups, y, stratify, count, seed)
    elif validation.clusters is not None:
        dealt = validation.deal(y, count, np.random.default_rng(seed).spawn(1)[0])
        parts = [np.flatnonzero(dealt == part) for part in range(count)]
    else:
        parts = _parts_of_rows(y, stratify, count, seed)
    return [(np.delete(rows, valid), valid) for valid in parts[:used] if len(valid)]


def forward_only(split: Split, validation: Validation, number: int) -> Split:
    """Return a user's fold without the training rows whose outcome is not known in time."""
    assert validation.times is not None
    train, valid = split
    start = validation.times[valid].min()
    if validation.times[train].max() > start:
        raise ValueError(
            f"Fold {number} of cv does not train on rows earlier than those that it validates on, "
            "as time_column demands. Leave cv unset, or give a count or a TimeSeriesSplit."
        )
    return train[validation.known_before(start)[train]], valid


def _parts_of_rows(y: np.ndarray, stratify: bool, count: int, seed: int) -> list[np.ndarray]:
    rows = np.arange(len(y))
    if stratify:
        # A class of one row is always trained on, or some fold models would not know it.
        rows = rows[np.bincount(y)[y] > 1]
    kind = model_selection.StratifiedKFold if stratify else model_selection.KFold
    splits = kind(count, shuffle=True, random_state=seed).split(rows, y[rows])
    return [rows[valid] for _, valid in splits]


def _parts_of_groups(
    groups: np.ndarray, y: np.ndarray, stratify: bool, count: int, seed: int
) -> list[np.ndarray]:
    if groups.max() + 1 < count:
        raise ValueError(
            f"There are {groups.max() + 1} groups, too few for {count} folds. "
            "Lower cv, or add groups."
        )
    stratify = stratify and groups.max() < _MOST_STRATIFIED_GROUPS
    kind = model_selection.StratifiedGroupKFold if stratify else model_selection.GroupKFold
    splits = kind(count, shuffle=True, random_state=seed).split(y, y, groups)
    return [valid for _, valid in splits]


def forward_folds(validation: Validation, count: int, seed: int) -> list[Split]:
    """Return up to `count` folds that train on the past and score what came next."""
    assert validation.times is not None
    times, groups = validation.times, validation.groups
    splits: list[Split] = []
    for number, (start, end) in enumerate(_windows(times, count)):
        train, valid = validation.known_before(start), (times >= start) & (times <= end)
        if groups is not None:
            train, valid = _with_groups_apart(train, valid, groups, number, seed)
        if train.any() and valid.any():
            splits.append((np.flatnonzero(train), np.flatnonzero(valid)))
    if splits:
        return splits
    if not validation.known_before(_windows(times, count)[0][0]).any():
        raise ValueError(
            "gap is so long that no outcome is known before the last fifth of the rows, so "
            "nothing is left to train on. Add earlier rows, or call fit with a shorter gap."
        )
    raise ValueError(
        "There are too few groups to keep both groups and time_column apart in a fold. "
        "Add groups, or leave groups out."
    )


def _windows(times: np.ndarray, count: int) -> list[tuple[float, float]]:
    """Return the first and last time that each fold scores. No time is split between two sides."""
    distinct, sizes = np.unique(times, return_counts=True)
    share_before = (np.cumsum(sizes) - sizes) / len(times)
    windows: list[tuple[float, float]] = []
    start = len(distinct)
    for wanted in np.linspace(1 - _FORWARD_SHARE, _EARLIEST_START, count):
        nearest = int(np.abs(share_before - wanted).argmin())
        start = min(max(1, nearest), start - 1)
        if start < 1:
            break
        end = max(start + 1, int(share_before.searchsorted(share_before[start] + _FORWARD_SHARE)))
        windows.append((distinct[start], distinct[end - 1] if windows else distinct[-1]))
    return windows


def _with_groups_apart(
    train: np.ndarray, valid: np.ndarray, groups: np.ndarray, number: int, seed: int
) -> Split:
    """Narrow two masks, so that only groups which are not trained on are scored.

    Where most groups recur, each fold leaves another third of them out of its training.
    """
    is_new = ~np.isin(groups, groups[train])
    if is_new[valid].mean() < _ENOUGH_NEW_GROUPS:
        order = np.random.default_rng(seed).permutation(groups.max() + 1)
        is_new |= order[groups] % _GROUP_PARTS == number % _GROUP_PARTS
    return train & ~is_new, valid & is_new

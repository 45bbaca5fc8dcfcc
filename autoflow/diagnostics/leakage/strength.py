"""How well each column predicts the target alone, on held-out rows: as ROC AUC, or as R²."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from scipy.stats import rankdata

from autoflow.diagnostics.columns import columns_of, numbers_of
from autoflow.manager.table import Table
from autoflow.task.target import Target

_MOST_BINS = 32
_ROWS_OF_A_BIN = 25
_PARTS = 4
_MOST_CLASSES = 20
# A bin's mean is drawn towards the overall mean as if by this many rows.
_SMOOTHING = 0.5
# Columns are scored together, in batches of about this many cells.
_BATCH_CELLS = 20_000


def column_strengths(table: Table, target: Target) -> np.ndarray:
    """Return a score for each column. The rows must be in a random order.

    A column predicts the mean target of a row's category or quantile bin among the other rows. A
    number may instead predict by its order or a straight line, if that scores higher.
    """
    clusters = target.validation.clusters
    units = np.arange(table.rows) if clusters is None else clusters
    part = np.unique(units, return_inverse=True)[1] % _PARTS
    y = target.values
    if target.n_classes:
        # The commonest classes are scored, each against all others.
        places = np.argsort(np.argsort(-np.bincount(y), kind="stable"))
        y = np.minimum(places[y], _MOST_CLASSES)
    numbers = numbers_of(table)
    are_categories = np.array([bool(block.levels) for _, block, _ in columns_of(table)], bool)
    score_bins = _binned_auc if target.n_classes else _binned_r2
    by_bins, step = np.empty(len(are_categories)), max(1, _BATCH_CELLS // table.rows)
    for start in range(0, len(by_bins), step):
        batch = slice(start, start + step)
        by_bins[batch] = score_bins(bins_of(numbers.T[batch], are_categories[batch]), y, part)
    if target.n_classes > 2:
        return by_bins
    by_order = _auc(numbers, y) if target.n_classes else _linear_r2(numbers, y)
    return np.fmax(by_bins, np.where(are_categories, np.nan, by_order))


def bins_of(columns: np.ndarray, are_categories: np.ndarray) -> np.ndarray:
    """Return codes from 0 for the categories, or for quantile bins. Missing values share one.

    `columns` and the result have the shape (n_columns, n_rows).
    """
    rows = columns.shape[1]
    count = int(np.clip(rows // _ROWS_OF_A_BIN, 4, _MOST_BINS))
    filled = np.where(np.isnan(columns), np.inf, columns)
    order = filled.argsort(axis=1)
    ordered = np.take_along_axis(filled, order, axis=1)
    is_first = np.ones(ordered.shape, bool)
    is_first[:, 1:] = ordered[:, 1:] != ordered[:, :-1]
    # A run of equal values goes whole into the bin that its middle falls in.
    firsts = np.flatnonzero(is_first)
    sizes = np.diff(firsts, append=is_first.size)
    middles = ((firsts % rows + sizes / 2) / rows).repeat(sizes).reshape(ordered.shape)
    sorted_bins = np.where(ordered == np.inf, count, middles * count).astype(int)
    codes = is_first.cumsum(axis=1) - 1
    for at in np.flatnonzero(are_categories | (codes[:, -1] < count)):
        # Bins that predict the same are ranked by their codes, so those must be in no order.
        sorted_bins[at] = _shuffled_codes(int(codes[at, -1]) + 1)[codes[at]]
    bins = np.empty_like(sorted_bins)
    np.put_along_axis(bins, order, sorted_bins, axis=1)
    return bins


@lru_cache(_MOST_BINS)
def _shuffled_codes(count: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(count)


def _cells(bins: np.ndarray, part: np.ndarray) -> tuple[np.ndarray, tuple[int, int, int]]:
    """Return each value's flat position in an array of (columns, parts, bins), and that shape."""
    shape = (len(bins), _PARTS, int(bins.max()) + 1)
    return (np.arange(len(bins))[:, None] * _PARTS + part) * shape[2] + bins, shape


def _binned_auc(bins: np.ndarray, y: np.ndarray, part: np.ndarray) -> np.ndarray:
    (cells, shape), prior = _cells(bins, part), np.bincount(y) / len(y)
    # The axes of the counts are classes, columns, parts and bins.
    size = np.prod(shape)
    held = np.bincount((y * size + cells).ravel(), minlength=len(prior) * size).reshape(-1, *shape)
    trained = held.sum(axis=2, keepdims=True) - held
    rates = (trained + _SMOOTHING * prior.reshape(-1, 1, 1, 1)) / (trained.sum(axis=0) + _SMOOTHING)
    order = rates.argsort(axis=3, kind="stable")
    positives = np.take_along_axis(held, order, axis=3)
    negatives = np.take_along_axis(held.sum(axis=0) - held, order, axis=3)
    won = (positives * (negatives.cumsum(axis=3) - negatives / 2)).sum(axis=(2, 3))
    # Every column has the same pairs of rows.
    pairs = (positives[:, 0].sum(axis=2) * negatives[:, 0].sum(axis=2)).sum(axis=1)
    # No column can predict a class whose rows all lie in one part, as a class of one row does.
    scored = (pairs > 0) & (np.count_nonzero(held[:, 0].sum(axis=2), axis=1) > 1)
    if not scored.any():
        return np.full(len(bins), np.nan)
    return (won[scored] / pairs[scored, None]).mean(axis=0)


def _binned_r2(bins: np.ndarray, y: np.ndarray, part: np.ndarray) -> np.ndarray:
    if not np.ptp(y):
        return np.full(len(bins), np.nan)
    y, (cells, shape) = (y - y.mean()) / np.ptp(y), _cells(bins, part)
    sums, counts = (
        np.bincount(cells.ravel(), weights, np.prod(shape)).reshape(shape)
        for weights in (np.tile(y, len(bins)), None)
    )
    other_sums, other_counts = (each.sum(axis=1, keepdims=True) - each for each in (sums, counts))
    means = other_sums / (other_counts + _SMOOTHING)
    return 1 - np.square(y - means.take(cells)).mean(axis=1) / y.var()


def _auc(numbers: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the ROC AUC of each column's values themselves, in their better direction."""
    positives = int(np.count_nonzero(y))
    if not 0 < positives < len(y):
        return np.full(numbers.shape[1], np.nan)
    ranks = rankdata(np.nan_to_num(numbers, nan=-np.inf), axis=0)
    area = (ranks[y > 0].mean(axis=0) - (positives + 1) / 2) / (len(y) - positives)
    return np.maximum(area, 1 - area)


def _linear_r2(numbers: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return the R² of a straight line through each column, or NaN if nothing varies."""
    with np.errstate(divide="ignore", invalid="ignore"):
        ranges = np.fmax.reduce(numbers) - np.fmin.reduce(numbers)
        means = np.nansum(numbers, axis=0) / np.count_nonzero(~np.isnan(numbers), axis=0)
        x, y = np.nan_to_num(numbers - means) / ranges, (y - y.mean()) / np.ptp(y)
        return np.square(y @ x) / (np.square(x).sum(axis=0) * (y @ y))

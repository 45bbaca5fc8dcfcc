"""How well each column predicts the target alone, on held-out rows: as ROC AUC, or as R²."""

from __future__ import annotations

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
    by_bins = [score_bins(bins_of(*pair), y, part) for pair in zip(numbers.T, are_categories)]
    if target.n_classes > 2:
        return np.array(by_bins)
    by_order = _auc(numbers, y) if target.n_classes else _linear_r2(numbers, y)
    return np.fmax(by_bins, np.where(are_categories, np.nan, by_order))


def bins_of(values: np.ndarray, is_category: bool) -> np.ndarray:
    """Return codes from 0 for the categories, or for quantile bins. Missing values share one."""
    distinct, codes, sizes = np.unique(values, return_inverse=True, return_counts=True)
    count = int(np.clip(len(values) // _ROWS_OF_A_BIN, 4, _MOST_BINS))
    if is_category or len(distinct) <= count:
        # Bins that predict the same are ranked by their codes, so those must be in no order.
        return np.random.default_rng(0).permutation(len(distinct))[codes]
    middles = (np.cumsum(sizes) - sizes / 2) / len(values)
    return np.where(np.isnan(distinct), count, middles * count).astype(int)[codes]


def _binned_auc(bins: np.ndarray, y: np.ndarray, part: np.ndarray) -> float:
    shape = (_PARTS, bins.max() + 1, y.max() + 1)
    cells = np.ravel_multi_index((part, bins, y), shape)
    held = np.bincount(cells, minlength=np.prod(shape)).reshape(shape)
    trained = held.sum(axis=0) - held
    prior = np.bincount(y) / len(y)
    rates = (trained + _SMOOTHING * prior) / (trained.sum(axis=2, keepdims=True) + _SMOOTHING)
    order = rates.argsort(axis=1, kind="stable")
    positives = np.take_along_axis(held, order, axis=1)
    negatives = np.take_along_axis(held.sum(axis=2, keepdims=True) - held, order, axis=1)
    won = (positives * (negatives.cumsum(axis=1) - negatives / 2)).sum(axis=(0, 1))
    pairs = (positives.sum(axis=1) * negatives.sum(axis=1)).sum(axis=0)
    return float(np.mean(won[pairs > 0] / pairs[pairs > 0])) if pairs.any() else np.nan


def _binned_r2(bins: np.ndarray, y: np.ndarray, part: np.ndarray) -> float:
    if not np.ptp(y):
        return np.nan
    y, size = (y - y.mean()) / np.ptp(y), bins.max() + 1
    sums, counts = (
        np.bincount(part * size + bins, weights, _PARTS * size).reshape(_PARTS, size)
        for weights in (y, None)
    )
    means = (sums.sum(axis=0) - sums) / (counts.sum(axis=0) - counts + _SMOOTHING)
    return float(1 - np.square(y - means[part, bins]).mean() / y.var())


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

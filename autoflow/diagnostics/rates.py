"""Compares predictions with what happened: overall, by class, by decile or by segment."""

from __future__ import annotations

from dataclasses import astuple, dataclass

import numpy as np
from scipy.special import ndtri

from autoflow.records import record
from autoflow.task.target import Target

_DECILES = 10
# A mean of fewer training rows would tell too much about each of them.
_MIN_ROWS_PER_DECILE = 5
# A comparison of any number of parts raises a false alarm this often, as three standard errors do.
_FALSE_ALARM_RATE = 0.003
_MIN_ROWS_FOR_ALARM = 20
# A difference matters from this share of a rate or a mean. So does one of this many points between
# two rates, or of this many standard deviations of the target between two means.
_LARGE_SHARE, _LARGE_POINTS, _LARGE_STANDARD_SHIFT = 0.15, 0.05, 0.2
_SMALLEST_POINTS = 0.001


@record("rates")
@dataclass(frozen=True)
class Rates:
    """The observed and the predicted mean in each part of some rows. Arrays have shape (parts,).

    For a class, these are its share of the rows and its mean probability.
    """

    rows: np.ndarray
    # The sum of the rows' weights, or their number if they have none.
    weight: np.ndarray
    observed: np.ndarray
    predicted: np.ndarray
    # The standard error of observed minus predicted.
    std_error: np.ndarray
    # The smallest difference that matters in practice. It is infinite where none is an error.
    tolerance: np.ndarray

    @property
    def disagrees(self) -> np.ndarray:
        """A mask of the parts in which the difference is both large and beyond chance."""
        difference = np.abs(self.observed - self.predicted)
        by_chance = -ndtri(_FALSE_ALARM_RATE / 2 / len(self.rows)) * self.std_error
        is_judged = self.rows >= _MIN_ROWS_FOR_ALARM
        return is_judged & (difference > np.maximum(by_chance, self.tolerance))

    def check_saved(self) -> None:
        if {np.shape(values) for values in astuple(self)} != {(len(self.rows),)}:
            raise ValueError("The observed and predicted rates differ in their number of parts.")


def overall_rates(predicted: np.ndarray, target: Target, positive: int | None) -> Rates:
    """Return one part for a number or the positive class, or a part for each of more classes.

    `predicted` has the shape (rows, classes) or (rows, 1).
    """
    whole = np.zeros(len(predicted), int)
    if target.n_classes <= 2:
        return rates_by_part(predicted, target, positive, whole)
    of_classes = (rates_by_part(predicted, target, at, whole) for at in range(target.n_classes))
    return Rates(*map(np.concatenate, zip(*map(astuple, of_classes))))


def decile_rates(predicted: np.ndarray, target: Target, positive: int | None) -> Rates:
    """Return ten parts of about equal weight, from the highest predictions to the lowest.

    Rows with equal predictions stay together, so ties give fewer parts, and so do very few rows.
    """
    weights = weights_of(target)
    count = int(np.clip(np.count_nonzero(weights) // _MIN_ROWS_PER_DECILE, 1, _DECILES))
    ranks = np.unique(-predicted[:, positive or 0], return_inverse=True)[1]
    tied_weight = np.bincount(ranks, weights)
    middles = (tied_weight.cumsum() - tied_weight / 2) / weights.sum()
    deciles = np.minimum((middles * count).astype(int), count - 1)[ranks]
    # Rows of no weight must not make a part of their own.
    used = np.unique(deciles[weights > 0])
    parts = np.minimum(used.searchsorted(deciles), len(used) - 1)
    return rates_by_part(predicted, target, positive, parts)


def rates_by_part(
    predicted: np.ndarray, target: Target, output: int | None, parts: np.ndarray
) -> Rates:
    """Compare the class at position `output`, or the number, in each part.

    `parts` has a code from 0 for each row. A part with no weight gets NaN.
    """
    is_class = bool(target.n_classes)
    y = (target.values == output) if is_class else target.values
    said, weights = predicted[:, output or 0].astype(float), weights_of(target)
    rows, weight = np.bincount(parts, weights > 0).astype(int), np.bincount(parts, weights)
    divisor = np.where(weight > 0, weight, np.nan)
    observed, mean = (np.bincount(parts, weights * values) / divisor for values in (y, said))
    deviations = weights * (y - said - (observed - mean)[parts])
    variance = _variance_of_sums(deviations, parts, target)
    if is_class:
        # A part in which no row is of the class shows no spread, although chance has some.
        variance = np.maximum(variance, np.bincount(parts, weights**2 * said * (1 - said)))
        # One row's worth is added, since a normal law is too bold where few rows are expected.
        variance += np.bincount(parts, weights**2) / np.maximum(rows, 1)
        relative = _LARGE_SHARE * np.minimum(mean, 1 - mean)
        tolerance = np.clip(relative, _SMALLEST_POINTS, _LARGE_POINTS)
    else:
        tolerance = np.full(len(mean), _tolerance_of_means(target))
    return Rates(rows, weight, observed, mean, np.sqrt(variance) / divisor, tolerance)


def weights_of(target: Target) -> np.ndarray:
    return np.ones(len(target.values)) if target.weights is None else target.weights.astype(float)


def _variance_of_sums(deviations: np.ndarray, parts: np.ndarray, target: Target) -> np.ndarray:
    """Return the variance of each part's sum. The rows of one group or entity count as one."""
    validation = target.validation
    clusters = validation.entities if validation.groups is None else validation.groups
    independent = np.bincount(parts, deviations**2)
    if clusters is None:
        return independent
    count = len(independent)
    cells, cell_of_row = np.unique(clusters.astype(np.int64) * count + parts, return_inverse=True)
    clustered = np.bincount(cells % count, np.bincount(cell_of_row, deviations) ** 2, count)
    return np.maximum(independent, clustered)


def _tolerance_of_means(target: Target) -> float:
    if not target.task.loss.is_mean:
        # A model of a median or another quantile is not meant to match the mean.
        return np.inf
    y = target.values
    tolerance = _LARGE_STANDARD_SHIFT * y.std()
    # An amount with a long tail has a large spread, beside which any bias would look small.
    return min(tolerance, _LARGE_SHARE * y.mean()) if y.min() >= 0 else tolerance

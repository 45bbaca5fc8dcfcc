"""Summaries of each row of a matrix of contexts. They skip NaN, and give NaN for no values.

A context has the shape (origins, periods), and its latest period is last.
"""

from __future__ import annotations

import numpy as np


def ratio(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    """Divide, with NaN where a denominator is not above zero."""
    return numerators / np.where(denominators > 0, denominators, np.nan)


def zero_if_missing(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), 0, values)


def mean(values: np.ndarray, axis: int = 1) -> np.ndarray:
    is_present = ~np.isnan(values)
    counts = is_present.sum(axis, dtype=values.dtype)
    return ratio(np.where(is_present, values, 0).sum(axis), counts)


def quantile(values: np.ndarray, level: float = 0.5) -> np.ndarray:
    ordered = np.sort(values, axis=1)
    position = level * np.maximum((~np.isnan(values)).sum(axis=1) - 1, 0)
    rows, below = np.arange(len(values)), position.astype(int)
    low, high = ordered[rows, below], ordered[rows, np.ceil(position).astype(int)]
    return low + (high - low) * (position - below)


def smoothed(values: np.ndarray, alpha: float) -> np.ndarray:
    """Return the mean under weights that fall by the share `alpha` with each period of age."""
    weights = ((1 - alpha) ** np.arange(values.shape[1])[::-1] + 1e-20).astype(values.dtype)
    is_present = ~np.isnan(values)
    # A matrix product would round a row differently beside other rows.
    total = np.einsum("ij,j->i", np.where(is_present, values, 0), weights)
    return ratio(total, np.einsum("ij,j->i", is_present.astype(values.dtype), weights))


def mean_change(values: np.ndarray, lag: int = 1) -> np.ndarray:
    """Return the mean absolute difference between values that are `lag` periods apart."""
    return mean(np.abs(values[:, lag:] - values[:, :-lag]))


def mean_deviation(values: np.ndarray) -> np.ndarray:
    return mean(np.abs(values - mean(values)[:, None]))


def slope(values: np.ndarray) -> np.ndarray:
    """Return the least-squares change in one period."""
    times = np.where(np.isnan(values), np.nan, np.arange(values.shape[1], dtype=values.dtype))
    times -= mean(times)[:, None]
    return ratio(mean(times * values), mean(times * times))


def seasonal_profile(values: np.ndarray, season: int, decay: float) -> tuple[np.ndarray, ...]:
    """Return each phase's usual distance from the trend, and how alike the cycles are (0 to 1).

    The profile has the shape (origins, season), and starts with the phase that follows the
    context. A cycle counts `decay` times as much as the next. The less alike and the fewer the
    cycles are, the further the profile is shrunk towards zero.
    """
    cycles = values.reshape(len(values), -1, season)
    residuals = cycles - _trend_of(cycles)
    is_present = ~np.isnan(residuals)
    residuals = np.where(is_present, residuals, 0)
    weights = (decay ** np.arange(cycles.shape[1])[::-1]).astype(values.dtype)[:, None] * is_present
    total = weights.sum(axis=1)
    profile = zero_if_missing(ratio((residuals * weights).sum(axis=1), total))
    later, earlier = residuals[:, 1:], residuals[:, :-1]
    squares = (later**2 + earlier**2) * (is_present[:, 1:] & is_present[:, :-1])
    likeness = ratio(2 * (later * earlier).sum(axis=(1, 2)), squares.sum(axis=(1, 2)))
    # One cycle cannot show whether it repeats.
    likeness = np.clip(np.nan_to_num(likeness, nan=0.4), 0, 1)
    signal = likeness[:, None] * zero_if_missing(ratio(total**2, (weights**2).sum(axis=1)))
    return profile * zero_if_missing(ratio(signal, signal + 1 - likeness[:, None])), likeness


def _trend_of(cycles: np.ndarray) -> np.ndarray:
    """Return a line through each cycle's level, for an array of (origins, cycles, season)."""
    season = cycles.shape[2]
    counts = (~np.isnan(cycles)).sum(axis=2)
    is_whole = counts > 0.7 * season
    levels = np.where(is_whole, mean(cycles, axis=2), np.nan)
    # Part of a cycle has a level too, if whole cycles show what is usual for its phases.
    usual = zero_if_missing(mean(cycles - levels[:, :, None], axis=1))
    is_usable = (counts >= max(3, season / 4)) & is_whole.any(axis=1, keepdims=True)
    levels = np.where(is_usable, mean(cycles - usual[:, None], axis=2), levels)
    changes = np.pad(np.diff(levels, axis=1), ((0, 0), (1, 1)), constant_values=np.nan)
    slopes = zero_if_missing(mean(np.stack([changes[:, 1:], changes[:, :-1]]), axis=0))
    phases = (np.arange(season, dtype=cycles.dtype) - (season - 1) / 2) / season
    return levels[:, :, None] + slopes[:, :, None] * phases

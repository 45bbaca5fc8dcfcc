"""Finds the column that names a repeated entity, such as a customer, a patient or a shop."""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from autoflow.diagnostics.structure.names import is_entity_name, is_id_name
from autoflow.task.target import Target

FEWEST_ENTITIES = 20
# A category has a few large levels. No entity holds more than this share of the rows.
_LARGEST_SHARE = 0.1
_LEAST_REPEATED_SHARE = 0.3
# An entity is small if the usual row shares it with at most this many. New ones keep arriving.
_MOST_ROWS_OF_SMALL = 50
# Without a telling name or one row for each period, an entity's targets must correlate this much.
_LEAST_CORRELATION = 0.2
_STANDARD_ERRORS = 5
# Its sizes must also vary less than those of towns or brands do, in standard deviations per mean.
_MOST_SIZE_VARIATION = 1.0
# A number is a quantity if neighbouring values are this share as alike as equal values.
_MOST_SMOOTHNESS = 0.3
_MOST_UNEVENNESS = 0.15
_MOST_CLASSES = 5


class KeyColumn(NamedTuple):
    """A column of categories or whole numbers, which may tell rows' entities or series apart."""

    label: Hashable
    # Codes from 0, of shape (rows,), and -1 where the value is missing.
    codes: np.ndarray
    # For whole numbers: the distinct values in order, which the codes point to.
    numbers: np.ndarray | None = None
    # Whether the user put it under "id" in `column_descriptions`.
    is_described_as_id: bool = False


class Entity(NamedTuple):
    """A column whose repeated values stand for the same customer, patient or shop."""

    label: Hashable
    # Codes from 0, of shape (rows,). A row with a missing value is an entity of its own.
    codes: np.ndarray
    # Whether each has few rows, as customers do and countries do not.
    is_small: bool
    # The correlation between the targets of two of its rows.
    correlation: float


def find_entity(
    columns: Iterable[KeyColumn], target: Target, times: np.ndarray | None, known: np.ndarray
) -> Entity | None:
    """Return the likeliest entity, if there is one.

    `times` are those of any column of dates. `known` masks the rows that have a target.
    """
    of_known = _standardized(target.take(np.flatnonzero(known)))
    signal = np.zeros((len(known), of_known.shape[1]))
    # The variance over all rows stays 1, so that chance correlations are no larger.
    signal[known] = of_known / math.sqrt(known.mean())
    periods = None if times is None else pd.factorize(times)[0]
    ranked = [(rank, c) for c in columns if (rank := _rank(c, signal, periods)) is not None]
    if not ranked:
        return None
    (is_small, _, correlation), column = max(ranked, key=lambda pair: pair[0])
    return Entity(column.label, entity_codes(column.codes), is_small, correlation)


def entity_codes(codes: np.ndarray) -> np.ndarray:
    """Return the codes, with a new one for each row whose code is -1."""
    is_missing = codes < 0
    return np.where(is_missing, codes.max() + np.cumsum(is_missing), codes)


def _rank(
    column: KeyColumn, signal: np.ndarray, periods: np.ndarray | None
) -> tuple[bool, bool, float] | None:
    """Return None for no entity; else whether it is small, is named so, and its correlation."""
    present = column.codes >= 0
    codes = column.codes[present]
    sizes = np.bincount(codes)
    if len(sizes) < FEWEST_ENTITIES or sizes.max() > _LARGEST_SHARE * len(codes):
        return None
    if sizes[sizes > 1].sum() < _LEAST_REPEATED_SHARE * len(present):
        return None
    is_small = bool(sizes @ sizes <= _MOST_ROWS_OF_SMALL * len(codes))
    within, between, pairs = _correlations(codes, sizes, signal[present])
    label = column.label
    may_be_ids = column.numbers is None or _are_spread_evenly(column.numbers)
    if column.is_described_as_id or is_id_name(label) or (is_entity_name(label) and may_be_ids):
        return is_small, True, within
    is_clear = within > _STANDARD_ERRORS / math.sqrt(pairs)
    is_panel = periods is not None and _has_one_row_per_period(codes, sizes, periods[present])
    if column.numbers is not None:
        is_smooth = is_clear and between > _MOST_SMOOTHNESS * within
        if is_smooth or not may_be_ids or not (is_clear or is_small):
            return None
    has_even_sizes = sizes.std() <= _MOST_SIZE_VARIATION * sizes.mean()
    is_alike = is_small and is_clear and within >= _LEAST_CORRELATION and has_even_sizes
    return (is_small, False, within) if is_panel or is_alike else None


def _standardized(target: Target) -> np.ndarray:
    """Return the target as shape (rows, few), with a mean of 0 and a total variance of 1."""
    if target.n_classes:
        commonest = np.argsort(-np.bincount(target.values), kind="stable")
        signal = target.values[:, None] == commonest[: min(target.n_outputs, _MOST_CLASSES)]
    else:
        signal = pd.Series(target.values).rank().to_numpy()[:, None]
    centred = signal - signal.mean(axis=0)
    return centred / (math.sqrt(centred.var(axis=0).sum()) or 1)


def _correlations(
    codes: np.ndarray, sizes: np.ndarray, signal: np.ndarray
) -> tuple[float, float, float]:
    """Return the target's correlation between rows of one value, and of neighbouring values.

    The third number is how many pairs of rows share a value.
    """
    sums = np.column_stack([np.bincount(codes, column) for column in signal.T])
    pairs = float(sizes @ (sizes - 1)) / 2
    within = (np.square(sums).sum() - np.square(signal).sum()) / (2 * pairs)
    between = (sums[1:] * sums[:-1]).sum() / (sizes[1:] @ sizes[:-1])
    return float(within), float(between), pairs


def _has_one_row_per_period(codes: np.ndarray, sizes: np.ndarray, periods: np.ndarray) -> bool:
    """Return whether a value hardly ever occurs twice in a period, though by chance it would."""
    shares = np.bincount(periods) / len(periods)
    same_period = float(shares @ shares) - 1 / len(periods)
    pairs_by_chance = same_period * float(sizes @ (sizes - 1)) / 2
    repeats = len(codes) - len(pd.unique(codes.astype(np.int64) * len(shares) + periods))
    return pairs_by_chance >= FEWEST_ENTITIES and repeats <= 0.02 * min(pairs_by_chance, len(codes))


def _are_spread_evenly(numbers: np.ndarray) -> bool:
    """Ids are counted up or drawn at random, whereas amounts are round, or crowd in one place."""
    if np.gcd.reduce(np.diff(numbers).astype(np.int64)) > 1:
        return False
    positions = (numbers - numbers[0]) / np.ptp(numbers)
    return bool(np.abs(positions - np.linspace(0, 1, len(numbers))).max() < _MOST_UNEVENNESS)

"""Reads a fitted column of numbers or dates, also where its values come in another form.

A spreadsheet stores 30% as 0.3, and a date as a count of days. Which form a cell is in follows
from the column's range at fit, `Profile.span`, and never from the other cells of the batch.
"""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autoflow.exceptions import DataWarning
from autoflow.io.numbers import CURRENCY, SPACES, matches, parse_numbers
from autoflow.manager.cells import (
    NUMBER_TYPES,
    finite,
    odd_values,
    parse_values,
    to_numbers,
    with_plain_dtype,
)
from autoflow.manager.codebook import factorize
from autoflow.manager.date_formats import read_respelled
from autoflow.manager.dates import DateStyle, unknown_zones
from autoflow.manager.numbers import ClockStyle, NumberStyle
from autoflow.manager.ordinal import read_ranks
from autoflow.manager.profile import Profile
from autoflow.manager.table import LARGEST

_DAY = 86_400
_YEAR = 365 * _DAY
# A count is taken for a date only this near to the dates at fit, in seconds.
_MAX_DISTANCE = 20 * _YEAR
_YYYYMMDD = (18e6, 22e6)


class _TimeCount(NamedTuple):
    """A way to write a moment as a number, and the range in which such numbers usually lie."""

    least: float
    most: float
    unit: float  # in seconds
    origin: float = 0  # in seconds since 1970


_TIME_COUNTS = (
    _TimeCount(3e3, 8e4, _DAY, -25_569 * _DAY),  # the days of spreadsheets
    _TimeCount(3e3, 5e4, _DAY),  # the days of R and Arrow
    _TimeCount(1e8, 1e10, 1),
    _TimeCount(1e11, 1e13, 1e-3),
)


def spans_of(numbers: np.ndarray, are_dates: bool) -> list[tuple[float, ...]]:
    """Return each column's range of dates, or of sizes other than 0. It is rounded, for privacy.

    `numbers` has the shape (n_rows, n_columns). A column with no such value gets an empty range.
    """
    values = numbers if are_dates else np.where(numbers == 0, np.nan, np.abs(numbers))
    ends = (np.fmin.reduce(values, initial=np.nan), np.fmax.reduce(values, initial=np.nan))
    return [
        () if math.isnan(least) else (float(f"{least:.3g}"), float(f"{most:.3g}"))
        for least, most in np.transpose(ends).tolist()
    ]


def is_plain_number(profile: Profile) -> bool:
    """Whether a cell of this column that is a number stands for itself, and for no missing code."""
    is_number = profile.style is not None
    return is_number and takes_numbers_as_they_are(profile) and not profile.missing_codes


def takes_numbers_as_they_are(profile: Profile) -> bool:
    if profile.kind == "date" or profile.ordered_levels:
        return False
    return not profile.span or not _scale_of_bare_numbers(profile)


def read_column(series: pd.Series, profile: Profile) -> tuple[np.ndarray, list[str]]:
    """Return floats, with NaN for missing values; and the distinct values that cannot be read."""
    assert profile.style is not None
    if profile.ordered_levels:
        return _read_ordered(series, profile), []
    if profile.kind == "date":
        series = with_plain_dtype(series)
    kind = series.dtype.kind
    is_as_at_fit = (
        kind == "m"
        or (kind == "M" and profile.kind == "date")
        or (kind in "biuf" and takes_numbers_as_they_are(profile))
    )
    if is_as_at_fit or not profile.span:
        numbers, odd = to_numbers(series, profile.style)
    else:
        codes, values = factorize(series)
        distinct, odd = _read_values(values, profile)
        numbers = np.append(distinct, np.nan)[codes]
    if profile.missing_codes:
        numbers = np.where(np.isin(numbers, profile.missing_codes), np.nan, numbers)
    return numbers, odd


def read_cell(value: Any, profile: Profile) -> tuple[float, list[str]]:
    """Do for one cell what `read_column` does, without the cost of a Series."""
    if profile.ordered_levels:
        return _read_ordered(np.array([value], object), profile)[0], []
    number, odd = _read_common_cell(value, profile), list[str]()
    if number is None:
        numbers, odd = _read_values([value], profile)
        number = numbers[0]
    return np.nan if number in profile.missing_codes else number, odd


def _read_ordered(values: Any, profile: Profile) -> np.ndarray:
    ranks, unknown = read_ranks(values, profile.ordered_levels)
    if unknown:
        _warn(profile, f"{unknown[:3]} are none of its ordered categories, and count as missing.")
    return ranks


def _read_common_cell(value: Any, profile: Profile) -> float | None:
    style = profile.style
    assert style is not None
    if isinstance(value, NUMBER_TYPES) and not isinstance(value, np.timedelta64):
        if -LARGEST <= value <= LARGEST and takes_numbers_as_they_are(profile):
            return float(value)
    elif isinstance(value, str):
        is_plain = profile.kind == "date" or takes_numbers_as_they_are(profile)
        return style.parse_plain(value) if is_plain else None
    elif isinstance(value, pd.Timestamp) and isinstance(style, DateStyle):
        return style.seconds(value)
    return np.nan if pd.isna(value) is True else None


def _read_values(values: Sequence[Any], profile: Profile) -> tuple[np.ndarray, list[str]]:
    style = profile.style
    assert style is not None
    if profile.span and profile.kind == "num":
        values = [str(value) if isinstance(value, pd.Timestamp) else value for value in values]
    numbers, texts = parse_values(values, style)
    if profile.span:
        numbers = np.array(numbers)
        if scale := _scale_of_bare_numbers(profile):
            is_bare = _are_bare_numbers(values, texts, profile) & ~np.isnan(numbers)
            numbers[is_bare] = _scale_if_fractions(numbers[is_bare], scale, profile)
        unread = np.isnan(numbers) & texts.is_valid().to_numpy(zero_copy_only=False)
        if unread.any():
            numbers[unread] = _read_other_forms(texts.filter(unread), profile)
        if isinstance(style, DateStyle) and (zones := unknown_zones(texts)):
            _warn(
                profile,
                f"the time zone {min(zones)} is not known, and counts as UTC. "
                "Write its offset, such as +0400, or pass a datetime column.",
            )
    return finite(numbers), odd_values(numbers, texts)


def _scale_of_bare_numbers(profile: Profile) -> float | None:
    """A spreadsheet stores a percentage as a fraction, and a time as a fraction of a day."""
    if isinstance(profile.style, ClockStyle):
        return _DAY
    return 100 if isinstance(profile.style, NumberStyle) and profile.style.unit == "%" else None


def _are_bare_numbers(values: Sequence[Any], texts: pa.Array, profile: Profile) -> np.ndarray:
    if isinstance(profile.style, NumberStyle):
        return ~matches(texts, "%")
    return np.array(
        [isinstance(v, NUMBER_TYPES) and not isinstance(v, np.timedelta64) for v in values], bool
    )


def _scale_if_fractions(numbers: np.ndarray, scale: float, profile: Profile) -> np.ndarray:
    """Multiply by `scale` the numbers that then lie nearer to the column's range at fit."""
    as_given, as_fraction = _distance(numbers, profile), _distance(numbers * scale, profile)
    # Within a factor of two of the range, either could be meant.
    is_doubtful = (np.maximum(as_given, as_fraction) < np.log(2)) & (numbers != 0)
    is_fraction = (as_fraction <= as_given) | (is_doubtful & (numbers != np.round(numbers)))
    if is_doubtful.any():
        unit = "percent" if scale == 100 else "seconds"
        _warn(
            profile,
            f"some numbers could be {unit}, or fractions as a spreadsheet stores them. Small "
            "ones were taken as fractions. Write them as they were at fit, to settle it.",
        )
    return np.where(is_fraction, finite(numbers) * scale, numbers)


def _distance(numbers: np.ndarray, profile: Profile) -> np.ndarray:
    """Return how far each number's size lies outside the range at fit, as a logarithm."""
    sizes = np.maximum(np.abs(numbers), 1 / LARGEST)
    return np.abs(np.log(sizes) - np.log(sizes.clip(profile.span[0], profile.span[1])))


def _read_other_forms(texts: pa.Array, profile: Profile) -> np.ndarray:
    style = profile.style
    if isinstance(style, DateStyle):
        seconds = _counts_as_seconds(parse_numbers(texts, "."), profile.span)
        if (is_date := matches(texts, r"^\d\d?[-/.]\w+[-/.]\d")).any():
            usual_year = 1970 + round(sum(profile.span) / 2 / _YEAR)
            seconds[is_date] = read_respelled(texts.filter(is_date), style, usual_year)
        return seconds
    if not isinstance(style, NumberStyle) or style.unit:
        return np.full(len(texts), np.nan)
    percents = replace(style, unit="%").parse(texts)
    percents = np.where(_are_fractions(percents, profile), percents / 100, percents)
    # A spreadsheet stores the plain amount, and shows its currency only in a CSV file.
    currency = f"[{SPACES}]*(?:{CURRENCY})[{SPACES}]*"
    amounts = style.parse(pc.replace_substring_regex(texts, currency, ""))
    counts = _seconds_as_counts(DateStyle().parse(texts), profile.span)
    return np.select([~np.isnan(percents), ~np.isnan(amounts)], [percents, amounts], counts)


def _are_fractions(percents: np.ndarray, profile: Profile) -> np.ndarray | bool:
    """Tell whether "30%" means 0.3 or 30, in a column that had no such sign at fit."""
    largest = profile.span[1]
    if largest <= 1:
        return True
    as_percent, as_fraction = _distance(percents, profile), _distance(percents / 100, profile)
    return np.where(as_fraction == as_percent, largest <= 2, as_fraction < as_percent)


def _counts_as_seconds(numbers: np.ndarray, span: tuple[float, ...]) -> np.ndarray:
    """Read numbers in a column of dates, by the one count that brings them near those dates."""
    seconds = np.array([numbers * count.unit + count.origin for count in _TIME_COUNTS])
    is_usual = np.array([(c.least <= numbers) & (numbers <= c.most) for c in _TIME_COUNTS])
    distances = np.where(is_usual, np.abs(seconds - seconds.clip(span[0], span[1])), np.inf)
    return np.round(_nearest(seconds, distances), 3)


def _seconds_as_counts(seconds: np.ndarray, span: tuple[float, ...]) -> np.ndarray:
    """Read dates in a column of numbers, by the one count that brings them near those numbers."""
    if _YYYYMMDD[0] <= span[0] and span[1] <= _YYYYMMDD[1]:
        dates = pd.DatetimeIndex(seconds.astype("datetime64[s]"))
        return (dates.year * 10_000.0 + dates.month * 100 + dates.day).to_numpy()
    usual = [count for count in _TIME_COUNTS if count.least <= span[0] and span[1] <= count.most]
    if not usual:
        return np.full(len(seconds), np.nan)
    numbers = np.array([(seconds - count.origin) / count.unit for count in usual])
    units = np.array([[count.unit] for count in usual])
    return _nearest(numbers, np.abs(numbers - numbers.clip(span[0], span[1])) * units)


def _nearest(candidates: np.ndarray, distances: np.ndarray) -> np.ndarray:
    """From arrays of shape (n_counts, n_values), pick each value's one nearest, or else NaN."""
    least = distances.min(axis=0)
    is_clear = (least <= _MAX_DISTANCE) & ((distances == least).sum(axis=0) == 1)
    return np.where(is_clear, np.choose(distances.argmin(axis=0), candidates), np.nan)


def _warn(profile: Profile, message: str) -> None:
    warnings.warn(f"Column {profile.label!r}: {message}", DataWarning, stacklevel=2)

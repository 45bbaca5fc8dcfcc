"""Turns one column of any dtype into numbers, in the style that was found at fit."""

from __future__ import annotations

import datetime
import reprlib
import warnings
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from autoflow.exceptions import DataWarning
from autoflow.manager.codebook import factorize, level_of
from autoflow.manager.dates import DateStyle
from autoflow.manager.numbers import ClockStyle, NumberStyle, without_gaps
from autoflow.manager.styles import Style
from autoflow.manager.table import LARGEST

_NUMBER_TYPES = (float, int, np.floating, np.integer, np.bool_)


def as_texts(values: Sequence[Any]) -> pa.Array:
    """Trimmed text with null for gaps."""
    if set(map(type, values)) <= {str}:
        with suppress(UnicodeError):
            return without_gaps(pa.array(values, pa.large_string()))
    return without_gaps(pa.array(list(map(_text, values)), pa.large_string()))


def to_numbers(series: pd.Series, style: Style) -> tuple[np.ndarray, list[str]]:
    """Floats with NaN for gaps, and the values that could not be read."""
    kind = series.dtype.kind
    if kind == "M":
        dates = style if isinstance(style, DateStyle) else DateStyle()
        return dates.seconds(pd.DatetimeIndex(series)), []
    if kind == "m":
        return series.dt.total_seconds().to_numpy(float, na_value=np.nan), []
    if kind in "biuf" and not isinstance(style, DateStyle):
        return finite(series.to_numpy(float, na_value=np.nan)), []
    codes, uniques = factorize(series)
    numbers, odd = _read_values(uniques, style)
    return np.append(numbers, np.nan)[codes], odd


def to_number(value: Any, style: Style) -> tuple[float, list[str]]:
    """`to_numbers` for one cell, with no Series."""
    if isinstance(value, _NUMBER_TYPES) and not isinstance(value, np.timedelta64):
        if not isinstance(style, DateStyle) and -LARGEST <= value <= LARGEST:
            return float(value), []
    elif isinstance(value, str) and not isinstance(style, ClockStyle):
        if (number := style.parse_plain(value)) is not None:
            return number, []
    elif isinstance(value, pd.Timestamp):
        return (style if isinstance(style, DateStyle) else DateStyle()).seconds(value), []
    if pd.isna(value) is True:
        return np.nan, []
    numbers, odd = _read_values([value], style)
    return numbers[0], odd


def finite(numbers: np.ndarray) -> np.ndarray:
    """Infinities become gaps, and huge values are capped."""
    if not (np.abs(numbers) > LARGEST).any():
        return numbers
    return np.where(np.isinf(numbers), np.nan, np.clip(numbers, -LARGEST, LARGEST))


def warn_of_odd_cells(label: Hashable, style: Style, odd: Sequence[str], remedy: str) -> str:
    """The one warning for cells that are unlike their column. Returns what it said of them."""
    more = f" and {len(odd) - 3:,} more" if len(odd) > 3 else ""
    named = ", ".join(map(reprlib.repr, odd[:3])) + more
    remark = f"{named} cannot be read so, and {'count' if odd[1:] else 'counts'} as missing"
    warnings.warn(
        f"Column {label!r} holds {what_is_read(style)}; {remark}. {remedy}",
        DataWarning,
        stacklevel=3,
    )
    return remark


def what_is_read(style: Style) -> str:
    if isinstance(style, DateStyle):
        return f"dates ({style.format})"
    if isinstance(style, NumberStyle):
        return f"numbers in {style.unit}" if style.unit else "numbers"
    return "times of day or durations"


def _read_values(values: Sequence[Any], style: Style) -> tuple[np.ndarray, list[str]]:
    is_mixed = not isinstance(style, DateStyle) and set(map(type, values)) != {str}
    if is_mixed:
        values = [DateStyle().seconds(v) if isinstance(v, pd.Timestamp) else v for v in values]
    texts = as_texts(values)
    numbers = style.parse(texts)
    if is_mixed:
        # A cell that is a number already has no decimal mark or unit to misread.
        real = [isinstance(value, (*_NUMBER_TYPES, datetime.timedelta)) for value in values]
        numbers = np.where(real, NumberStyle().parse(texts), numbers)
    odd = np.isnan(numbers) & texts.is_valid().to_numpy(zero_copy_only=False)
    return finite(numbers), texts.filter(odd).to_pylist() if odd.any() else []


def _text(value: Any) -> str:
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return repr(pd.Timedelta(value).total_seconds())
    if isinstance(value, float | np.floating):
        return level_of(value) or ""  # 20240301.0 is a date, in a column of dates with gaps
    return str(value).encode(errors="replace").decode()

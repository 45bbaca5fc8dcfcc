"""Turns one column of any dtype into numbers, in a given style."""

from __future__ import annotations

import datetime
import reprlib
import warnings
from collections.abc import Hashable, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from autoflow.exceptions import DataWarning
from autoflow.io.numbers import without_missing_marks
from autoflow.manager.codebook import factorize, level_of
from autoflow.manager.dates import DateStyle
from autoflow.manager.numbers import NumberStyle
from autoflow.manager.styles import Style
from autoflow.manager.table import LARGEST

NUMBER_TYPES = (float, int, np.floating, np.integer, np.bool_)


def as_texts(values: Sequence[Any]) -> pa.Array:
    """Return the values as trimmed text, with null for those that are missing."""
    if set(map(type, values)) <= {str}:
        with suppress(UnicodeError):
            return without_missing_marks(pa.array(values, pa.large_string()))
    return without_missing_marks(pa.array(list(map(_text, values)), pa.large_string()))


def with_plain_dtype(series: pd.Series) -> pd.Series:
    """Give categories the dtype of their values, and turn periods into their first moments."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        series = series.astype(object).infer_objects()
    return series.dt.start_time if isinstance(series.dtype, pd.PeriodDtype) else series


def to_numbers(series: pd.Series, style: Style) -> tuple[np.ndarray, list[str]]:
    """Return floats, with NaN for missing values; and the distinct values that cannot be read."""
    if isinstance(style, DateStyle):
        series = with_plain_dtype(series)
    kind = series.dtype.kind
    if kind == "M":
        dates = style if isinstance(style, DateStyle) else DateStyle()
        return dates.seconds(pd.DatetimeIndex(series)), []
    if kind == "m":
        return series.dt.total_seconds().to_numpy(float, na_value=np.nan), []
    if kind in "biuf" and not isinstance(style, DateStyle):
        return finite(series.to_numpy(float, na_value=np.nan)), []
    codes, values = factorize(series)
    numbers, texts = parse_values(values, style)
    return np.append(finite(numbers), np.nan)[codes], odd_values(numbers, texts)


def parse_values(values: Sequence[Any], style: Style) -> tuple[np.ndarray, pa.Array]:
    """Return the number that each value is or spells, or NaN; and the values as text."""
    is_mixed = not isinstance(style, DateStyle) and set(map(type, values)) != {str}
    if is_mixed:
        values = [DateStyle().seconds(v) if isinstance(v, pd.Timestamp) else v for v in values]
    texts = as_texts(values)
    numbers = style.parse(texts)
    if is_mixed:
        # A cell that is a number already has no decimal mark or unit to misread.
        types = (*NUMBER_TYPES, Decimal, datetime.timedelta)
        is_number = [isinstance(value, types) for value in values]
        numbers = np.where(is_number, NumberStyle().parse(texts), numbers)
    return numbers, texts


def odd_values(numbers: np.ndarray, texts: pa.Array) -> list[str]:
    """Return the texts that are not missing, and yet gave no number."""
    is_odd = np.isnan(numbers) & texts.is_valid().to_numpy(zero_copy_only=False)
    return texts.filter(is_odd).to_pylist() if is_odd.any() else []


def finite(numbers: np.ndarray) -> np.ndarray:
    """Turn infinities into missing values, and cap huge values."""
    if not (np.abs(numbers) > LARGEST).any():
        return numbers
    return np.where(np.isinf(numbers), np.nan, np.clip(numbers, -LARGEST, LARGEST))


def warn_of_odd_cells(
    label: Hashable, style: Style, odd: Sequence[str], remedy: str = "Mend such cells."
) -> None:
    """Quote the values that cannot be read. They may be personal, so a model keeps only a count."""
    start = f"Column {label!r} holds {what_is_read(style)};"
    quoted = ", ".join(map(reprlib.repr, odd[:3]))
    if len(odd) > 3:
        quoted += f" and {len(odd) - 3:,} more"
    warning = DataWarning(
        f"{start} {unreadable(len(odd), quoted)}. {remedy}",
        saved_as=f"{start} {unreadable(len(odd))}. {remedy}",
    )
    warnings.warn(warning, stacklevel=3)


def unreadable(count: int, quoted: str = "") -> str:
    """Say that so many values count as missing."""
    if count == 1:
        return f"{quoted or 'one value'} cannot be read so, and counts as missing"
    return f"{quoted or f'{count:,} values'} cannot be read so, and count as missing"


def what_is_read(style: Style) -> str:
    if isinstance(style, DateStyle):
        return f"dates ({style.format})"
    if isinstance(style, NumberStyle):
        return f"numbers in {style.unit}" if style.unit else "numbers"
    return "times of day or durations"


def _text(value: Any) -> str:
    if isinstance(value, datetime.timedelta | np.timedelta64):
        return repr(pd.Timedelta(value).total_seconds())
    if isinstance(value, float | np.floating):
        return level_of(value) or ""  # Beside missing values, the date 20240301 is a float.
    if isinstance(value, pd.Period):
        return str(value.start_time)
    return str(value).encode(errors="replace").decode()

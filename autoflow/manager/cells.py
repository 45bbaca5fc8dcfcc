"""Turns one column of any dtype into numbers, in the style that was found at fit."""

from __future__ import annotations

import datetime
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from autoflow.manager.codebook import factorize
from autoflow.manager.dates import DateStyle
from autoflow.manager.numbers import NumberStyle, without_gaps
from autoflow.manager.table import LARGEST


def as_texts(values: Sequence[Any]) -> pa.Array:
    """Trimmed text with null for gaps."""
    return without_gaps(pa.array([_text(value) for value in values], pa.string()))


def to_numbers(series: pd.Series, style: NumberStyle | DateStyle) -> tuple[np.ndarray, list[str]]:
    """Floats with NaN for gaps, and the values that could not be read."""
    kind = series.dtype.kind
    if kind == "M":
        dates = style if isinstance(style, DateStyle) else DateStyle()
        return dates.seconds(pd.DatetimeIndex(series)), []
    if kind == "m":
        return series.dt.total_seconds().to_numpy(float, na_value=np.nan), []
    if kind in "biuf" and isinstance(style, NumberStyle):
        return finite(series.to_numpy(float, na_value=np.nan)), []
    codes, uniques = factorize(series)
    texts = as_texts(uniques)
    if isinstance(style, DateStyle):
        listed = texts.to_numpy(zero_copy_only=False)
        numbers = style.parse(listed)
        unread = np.isnan(numbers) & pd.notna(listed)
    else:
        numbers, unread = style.parse(texts)
        if style != NumberStyle():
            # A cell that is a number already has no decimal mark to misread.
            real = np.array([isinstance(value, int | float) for value in uniques], bool)
            numbers = np.where(real, NumberStyle().parse(texts)[0], numbers)
            unread = unread & ~real
    return finite(np.append(numbers, np.nan))[codes], [str(uniques[i]) for i in unread.nonzero()[0]]


def finite(numbers: np.ndarray) -> np.ndarray:
    """Infinities become gaps, and huge values are capped."""
    if not (np.abs(numbers) > LARGEST).any():
        return numbers
    return np.where(np.isinf(numbers), np.nan, np.clip(numbers, -LARGEST, LARGEST))


def _text(value: Any) -> str:
    if isinstance(value, datetime.timedelta):
        return repr(value.total_seconds())
    return str(value).encode(errors="replace").decode()

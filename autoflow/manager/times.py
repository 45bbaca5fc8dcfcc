"""Reads the column that orders the rows in time."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd

from autoflow.exceptions import DataWarning
from autoflow.manager.cells import to_numbers, with_plain_dtype
from autoflow.manager.profile import KIND_OF_GROUP
from autoflow.manager.profiling import profile_column
from autoflow.warning_filters import silenced


def read_times(
    series: pd.Series, style: Any = None, place: str | None = None
) -> tuple[np.ndarray, str]:
    """Return the column's times as numbers, and whether it holds "date" or "num".

    `place` is the group that the user put it in, and `style` is how it was read before.
    """
    series = with_plain_dtype(series)
    kind = KIND_OF_GROUP.get(place or "")
    kind = kind if kind in ("num", "date") else None
    # The data manager reads it too, and gives the warnings.
    with silenced():
        profile = profile_column(series, str(series.name), kind)
    is_undeclared_number = profile.kind == "num" and not (kind or style)
    style = style or profile.style
    if style is None:
        example = next(iter(series.dropna()), None)
        raise ValueError(
            f"time_column {series.name!r} must hold dates or numbers, but its values, such as "
            f"{example!r}, are missing or cannot be read so. Convert it with pandas.to_datetime."
        )
    times, odd = to_numbers(series, style)
    times = np.where(np.isin(times, profile.missing_codes), np.nan, times)
    if missing := int(np.isnan(times).sum()):
        such = f", such as {odd[0]!r}" if odd else ""
        raise ValueError(
            f"time_column {series.name!r} has {missing:,} missing or unreadable times{such}. "
            "Drop those rows, or mend them."
        )
    if is_undeclared_number and _spell_dates(times):
        warnings.warn(
            f"time_column {series.name!r} is read as a number, which jumps at each new month. If "
            f"{times[0]:.0f} is a date, describe it so: {{'date': {series.name!r}}}.",
            DataWarning,
            stacklevel=2,
        )
    return times, profile.kind


def _spell_dates(times: np.ndarray) -> bool:
    """Tell whether all could be written as 20240131."""
    month, day = times // 100 % 100, times % 100
    is_year = (times > 1900e4) & (times < 2100e4)
    return bool((is_year & np.isin(month, range(1, 13)) & np.isin(day, range(1, 32))).all())

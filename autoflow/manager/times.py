"""Reads the column that orders the rows in time."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
import pandas as pd

from autoflow.manager.cells import to_numbers
from autoflow.manager.profiling import profile_column


def read_times(series: pd.Series, style: Any = None) -> tuple[np.ndarray, str]:
    """Its numbers, and whether it holds "date" or "num". `style` is how it was read before."""
    # The data manager reads it too, and gives the warnings.
    with warnings.catch_warnings(action="ignore"):
        profile = profile_column(series, str(series.name))
    style = style or profile.style
    if style is None:
        example = next(iter(series.dropna()), None)
        raise ValueError(
            f"time_column {series.name!r} must hold dates or numbers, but its values, such as "
            f"{example!r}, are missing or cannot be read so. Convert it with pandas.to_datetime."
        )
    times, odd = to_numbers(series, style)
    if gaps := int(np.isnan(times).sum()):
        such = f", such as {odd[0]!r}" if odd else ""
        raise ValueError(
            f"time_column {series.name!r} has {gaps:,} missing or unreadable times{such}. "
            "Drop those rows, or mend them."
        )
    return times, profile.kind

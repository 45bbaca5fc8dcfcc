"""Reads the argument `gap`: how long an outcome takes to be known."""

from __future__ import annotations

import math
from contextlib import suppress
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from autoflow.warning_filters import silenced


def read_gap(gap: Any, time_kind: str | None) -> float | None:
    """Return the gap in the time column's units, which for dates are seconds, or None if unset.

    `time_kind` is "date" or "num", or None without a time column.
    """
    if gap is None:
        return None
    number = duration = math.nan
    with suppress(ValueError):
        is_duration = isinstance(gap, timedelta | np.timedelta64 | pd.offsets.BaseOffset)
        if isinstance(gap, str | Real) and not is_duration and not isinstance(gap, bool):
            number = float(gap)
    if math.isnan(number) and (is_duration or isinstance(gap, str)):
        with suppress(ValueError, TypeError, OverflowError), silenced():
            duration = pd.Timedelta(getattr(gap, "freqstr", gap)) / pd.Timedelta(seconds=1)
    if number == 0 or duration == 0:
        return 0.0
    if time_kind is None:
        raise ValueError("gap needs time_column, which names the column of the rows' times.")
    if time_kind == "date" and not 0 < duration < math.inf:
        raise ValueError(
            "time_column holds dates, so gap is a duration of 0 or more, such as '60D' for 60 days "
            f"or '12h', or a timedelta; not {gap!r}. Give months and years in days."
        )
    if time_kind != "date" and not 0 < number < math.inf:
        raise ValueError(
            "time_column holds numbers, so gap is a number of 0 or more, in the same units; "
            f"not {gap!r}."
        )
    return duration if time_kind == "date" else number

"""Windows of time before the cut-off: which suit a table, and what they are called."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

_MINUTE, _HOUR, _DAY, _YEAR = 60, 3_600, 86_400, 365 * 86_400
_UNITS = {"year": _YEAR, "day": _DAY, "hour": _HOUR, "minute": _MINUTE, "second": 1}
_ROUND_DURATIONS = np.array(
    [
        *(1, 5, 15),
        *(minutes * _MINUTE for minutes in (1, 5, 15, 30)),
        *(hours * _HOUR for hours in (1, 3, 6, 12)),
        *(days * _DAY for days in (1, 3, 7, 14, 30, 60, 90, 180)),
        *(years * _YEAR for years in (1, 2, 3, 5, 10, 20)),
    ],
    float,
)
_ROUND_NUMBERS = np.array([float(f"{m}e{e}") for e in range(-6, 19) for m in (1, 2, 5)])
# The shortest window is at least this share of the usual history.
_SHORTEST_SHARE = 1 / 2_000
# Each window is at most so many times as long as the one before it.
_LARGEST_STEP = 6


def derive_windows(
    since_last: np.ndarray, since_first: np.ndarray, count: int, in_dates: bool
) -> tuple[float, ...]:
    """Up to `count` round windows, from about the age of the latest row to half of the history.

    The arrays hold the ages of the last and the first row, for each main row that has any.
    """
    history = np.quantile(since_first, 0.75)
    shortest = max(np.quantile(since_last, 0.25), history * _SHORTEST_SHARE)
    longest = max(shortest, min(history / 2, shortest * _LARGEST_STEP ** (count - 1)))
    round_values = _ROUND_DURATIONS if in_dates else _ROUND_NUMBERS
    # A shorter window would be empty for most rows.
    round_values = round_values[min(round_values.searchsorted(shortest), len(round_values) - 1) :]
    distances = np.abs(np.log(np.geomspace(shortest, longest, count)[:, None] / round_values))
    return tuple(np.unique(round_values[distances.argmin(axis=1)]).tolist())


def read_window(window: Any, in_dates: bool) -> float:
    """A window that a user wrote, in seconds if times are dates."""
    is_number = isinstance(window, int | float | np.number)
    if is_number == in_dates:
        wanted = "a duration such as '30D'" if in_dates else "a number, as the times are"
        raise ValueError(f"a window must be {wanted}, not {window!r}.")
    length = pd.Timedelta(window).total_seconds() if in_dates else float(window)
    if not 0 < length < np.inf:
        raise ValueError(f"a window must be longer than zero, not {window!r}.")
    return length


def window_name(window: float, in_dates: bool) -> str:
    """
    >>> window_name(7_200, in_dates=True), window_name(86_400, in_dates=True)
    ('2 hours', 'day')
    """
    units = _UNITS if in_dates else {"time unit": 1}
    unit = next((unit for unit, length in units.items() if window % length == 0), list(units)[-1])
    return unit if window == units[unit] else f"{window / units[unit]:.12g} {unit}s"

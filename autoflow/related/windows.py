"""Windows of time before the cut-off: which suit a table, and what they are called."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from autoflow.related.ranges import SortedRows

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
# Windows lie between these shares of the usual history.
_SHORTEST_SHARE, _LONGEST_SHARE = 1 / 5_000, 0.75
# A window must hold a row for this share of the main rows that have any...
_LEAST_COVERAGE = 0.1
# ...and this many times the rows of the next shorter window.
_LEAST_GROWTH = 1.15
_MOST_WINDOWS = 6
_SAMPLE_ROWS = 2_000


def derive_windows(
    rows: SortedRows, times: np.ndarray, keys: np.ndarray, cutoffs: np.ndarray, in_dates: bool
) -> tuple[float, ...]:
    """Round windows that differ in the rows that they hold, from the shortest that holds any.

    `times` belong to the table that `rows` sorts, and `keys` and `cutoffs` to the main rows.
    """
    start, stop = rows.ranges(keys, cutoffs)
    with_rows = np.flatnonzero(stop > start)
    if not len(with_rows):
        return ()
    sample = with_rows[:: 1 + len(with_rows) // _SAMPLE_ROWS]
    history = np.quantile(cutoffs[sample] - times[rows.order[start[sample]]], 0.75)
    lengths = _ROUND_DURATIONS if in_dates else _ROUND_NUMBERS
    lengths = lengths[
        (lengths >= _SHORTEST_SHARE * history) & (lengths <= _LONGEST_SHARE * history)
    ]
    counts = rows.ranges(keys[sample], cutoffs[sample], lengths[:, None]).lengths
    windows, shorter = [], 0
    for length, own in zip(lengths.tolist(), counts):
        if (own > 0).mean() >= _LEAST_COVERAGE and own.sum() >= _LEAST_GROWTH * shorter:
            windows.append(length)
            shorter = own.sum()
    spread = np.linspace(0, len(windows) - 1, min(len(windows), _MOST_WINDOWS))
    return tuple(windows[round(position)] for position in spread)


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

"""Lays the future's known covariates beside the series that they belong to."""

from __future__ import annotations

import warnings
from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from autoflow.exceptions import DataWarning
from autoflow.forecasting.frequency import ELAPSED
from autoflow.forecasting.history import History
from autoflow.forecasting.keys import as_long_table, match_keys
from autoflow.forecasting.layout import KNOWN, PAST, column_of, read_numbers, read_times
from autoflow.manager.codebook import factorize


def add_future(history: History, table: Any) -> None:
    """Write the known covariates of `table` into the history's slots for the future."""
    columns = history.layout.columns
    known = columns.of_role(KNOWN)
    if not known:
        if table is not None and (past := columns.of_role(PAST)):
            warnings.warn(
                f"future is not read, since fit was given no `known` columns. If {past[0].label!r} "
                "or another column is known in advance, name it there.",
                DataWarning,
                stacklevel=3,
            )
        return
    start = history.describe(0, history.panel.histories.stop[0])
    remedy = (
        f"It needs the next {history.layout.horizon} periods of each series, such as {start}. "
        "In Python, future_rows(history) lists them."
    )
    if table is None:
        names = [covariate.label for covariate in known]
        raise ValueError(f"The model needs the future values of {names}. Pass `future`. {remedy}")
    frame = as_long_table(table, columns.time, columns.keys)
    rows, slots = _future_slots_of(frame, history)
    series, wanted = history.future_slots()
    if len(absent := np.flatnonzero(~np.isin(wanted, slots))):
        where = history.describe(series[absent[0]], wanted[absent[0]])
        others = f", nor for {len(absent) - 1:,} more" if len(absent) > 1 else ""
        raise ValueError(f"future has no row for {where}{others}. {remedy}")
    if len(slots) > len(wanted):
        twice = np.flatnonzero(np.bincount(wanted.searchsorted(slots)) > 1)[0]
        where = history.describe(series[twice], wanted[twice])
        raise ValueError(f"future has more than one row for {where}. Keep one.")
    for covariate in known:
        cells = column_of(frame, covariate.label, "a known covariate in future").take(rows)
        if covariate.style is None:
            codes, levels = history.categories[covariate.label]
            own, new_levels = factorize(cells)
            codes[slots] = np.where(own < 0, -1, own + len(levels))
            levels += new_levels
            is_missing = codes[wanted] < 0
        else:
            values = history.panel.covariates[str(covariate.label)]
            values[slots] = read_numbers(cells, covariate.style)
            is_missing = np.isnan(values[wanted])
        if is_missing.any() and not covariate.has_missing:
            first = is_missing.argmax()
            raise ValueError(
                f"future has no value of {covariate.label!r} for "
                f"{history.describe(series[first], wanted[first])}. Fill it in: the column had no "
                f"missing value at fit, and now has {is_missing.sum():,}."
            )


def _future_slots_of(frame: pd.DataFrame, history: History) -> tuple[np.ndarray, np.ndarray]:
    """Return the positions of the rows that fall within a series' horizon, and their slots."""
    layout, columns = history.layout, history.layout.columns
    series = np.zeros(len(frame), np.int64)
    if columns.keys:
        pairs = ((history.series[k], column_of(frame, k, "series in future")) for k in columns.keys)
        own, given = zip(*(match_keys(*pair) for pair in pairs))
        series = pd.MultiIndex.from_arrays(own).get_indexer(pd.MultiIndex.from_arrays(given))
    cells = column_of(frame, columns.time, "the time in future")
    time, times = read_times(cells, columns.time_style)
    if len(unread := np.flatnonzero((series >= 0) & (time < 0) & cells.notna().to_numpy())):
        raise ValueError(
            f"future has the time {str(cells.iloc[unread[0]])!r} for "
            f"{history.name(series[unread[0]])}, which cannot be read as the history's times are. "
            "Write it as they are, or as in 2024-12-31."
        )
    zone = getattr(history.ends, "tz", None)
    if (zone is None) != (getattr(times, "tz", None) is None) and len(times):
        raise ValueError(
            "Of history and future, only one has times with a zone. Give both, or neither."
        )
    if zone and len(times) and (layout.frequency.unit == ELAPSED or not _is_summer(times.tz, zone)):
        times = times.tz_convert(zone)
    rows = np.flatnonzero((series >= 0) & (time >= 0))
    series, time, frequency = series[rows], time[rows], layout.frequency
    ticks = frequency.ticks(times)[time] - frequency.ticks(history.ends)[series]
    steps, remainders = np.divmod(ticks, frequency.step)
    is_used = (
        (steps >= 1) & (steps <= layout.horizon) & (remainders == 0) & frequency.allows(times)[time]
    )
    return rows[is_used], (history.panel.histories.stop[series] + steps - 1)[is_used]


def _is_summer(offset: Any, winter: Any) -> bool:
    """Tell whether two fixed offsets are one zone's. Summer's midnight is winter's day before."""
    ours, theirs = offset.utcoffset(None), winter.utcoffset(None)
    return ours is not None and theirs is not None and ours - theirs == timedelta(hours=1)

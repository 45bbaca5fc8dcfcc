"""Lays the future's known covariates beside the series that they belong to."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from autoflow.forecasting.history import History
from autoflow.forecasting.layout import KNOWN, column_of, read_numbers, read_times
from autoflow.manager.codebook import Codebook, factorize
from autoflow.manager.frames import as_frame


def add_future(history: History, table: Any) -> None:
    """Write the known covariates of `table` into the history's slots for the future."""
    known = history.layout.columns.of_role(KNOWN)
    if not known:
        return
    start = history.describe(0, history.panel.histories.stop[0])
    remedy = (
        f"It needs the next {history.layout.horizon} periods of each series, such as {start}. "
        "In Python, future_rows(history) lists them."
    )
    if table is None:
        names = [covariate.label for covariate in known]
        raise ValueError(f"The model needs the future values of {names}. Pass `future`. {remedy}")
    frame = as_frame(table)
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
        own, given = [], []
        for label in columns.keys:
            codebook = Codebook.learn(history.series[label])
            own.append(codebook.read(history.series[label])[0])
            given.append(codebook.read(column_of(frame, label, "series in future"))[0])
        series = pd.MultiIndex.from_arrays(own).get_indexer(pd.MultiIndex.from_arrays(given))
    time, times = read_times(
        column_of(frame, columns.time, "the time in future"), columns.time_style
    )
    zone = getattr(history.ends, "tz", None)
    if (zone is None) != (getattr(times, "tz", None) is None) and len(times):
        raise ValueError(
            "Of history and future, only one has times with a zone. Give both, or neither."
        )
    times = times.tz_convert(zone) if zone and len(times) else times
    rows = np.flatnonzero((series >= 0) & (time >= 0))
    series, time, frequency = series[rows], time[rows], layout.frequency
    ticks = frequency.ticks(times)[time] - frequency.ticks(history.ends)[series]
    steps, remainders = np.divmod(ticks, frequency.step)
    is_used = (
        (steps >= 1) & (steps <= layout.horizon) & (remainders == 0) & frequency.allows(times)[time]
    )
    return rows[is_used], (history.panel.histories.stop[series] + steps - 1)[is_used]

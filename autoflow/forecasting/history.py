"""Reads a long table into series on a regular grid."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from autoflow.components.series.pasts import Panel
from autoflow.exceptions import DataWarning
from autoflow.forecasting.frequency import Frequency, find_frequency
from autoflow.forecasting.keys import as_long_table, key_codes
from autoflow.forecasting.layout import (
    KNOWN,
    STATIC,
    Columns,
    Layout,
    as_labels,
    column_of,
    find_covariates,
    is_static,
    name_columns,
    read_numbers,
    read_times,
)
from autoflow.forecasting.seasons import find_seasons
from autoflow.manager.codebook import factorize
from autoflow.manager.data_manager import check_not_empty
from autoflow.manager.dates import zone_name
from autoflow.related.ranges import Ranges

# The frequency is found from the series that hold about so many rows.
_SAMPLED_ROWS = 300_000
# A grid with more empty periods than this for each row comes from a wrong time or frequency.
_MOST_PERIODS_A_ROW, _FEW_PERIODS = 50, 20_000
_MOST_SLOTS = 500_000_000
# A context longer than this holds only three cycles.
_LONG_CONTEXT = 1_024


@dataclass(frozen=True, eq=False)
class History:
    """A table's series, sorted by their keys."""

    layout: Layout
    panel: Panel
    # A row for each series: its keys and static covariates, as the table gave them.
    series: pd.DataFrame
    # Each series' last time.
    ends: pd.Index
    # For each categorical covariate that changes: its code in each slot, or -1, and its levels.
    categories: Mapping[Hashable, tuple[np.ndarray, list[Any]]]
    # The dtype of the table's times. Periods and durations are given back as such.
    time_dtype: Any

    def times(self, series: np.ndarray, slots: np.ndarray) -> pd.Index:
        periods = slots - self.panel.histories.stop[series] + 1
        return self.layout.frequency.shift(self.ends[series], periods)

    @property
    def usual_end(self) -> int:
        """The latest tick of the frequency that three quarters of the series reach."""
        return int(np.quantile(self.layout.frequency.ticks(self.ends), 0.25, method="higher"))

    def rows_at(self, series: np.ndarray, slots: np.ndarray) -> pd.DataFrame:
        """Return the keys and the time of these slots, as the user's columns."""
        columns, times = self.layout.columns, self.times(series, slots)
        rows = self.series[list(columns.keys)].take(series).reset_index(drop=True)
        if isinstance(self.time_dtype, pd.PeriodDtype):
            times = times.to_period(self.time_dtype.freq)
        elif self.time_dtype.kind == "m":
            times = pd.to_timedelta(times, unit="s")
        rows[columns.time] = times
        return rows

    def future_slots(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the series and the slot of each row of a forecast."""
        stops, steps = self.panel.histories.stop, np.arange(self.layout.horizon)
        return np.repeat(np.arange(len(stops)), len(steps)), (stops[:, None] + steps).ravel()

    def name(self, series: int) -> str:
        return _name(self.series, self.layout.columns, series)

    def label(self, series: int) -> str:
        """Return the series' keys, or the target's name if the table is one series."""
        return self.name(series).partition("series ")[2] or str(self.layout.columns.target)

    def describe(self, series: int, slot: int) -> str:
        time = self.times(np.array([series]), np.array([slot]))[0]
        return f"{self.name(series)} at {_spell(time)}"

    def part(self, series: np.ndarray, most_periods: int) -> History:
        """Return a copy with these series alone, and only their latest periods."""
        stops = self.panel.histories.stop[series]
        lengths = np.minimum(self.panel.histories.lengths[series], most_periods)
        slots = Ranges(stops - lengths, stops + self.layout.horizon).positions()
        panel = replace(
            self.panel,
            values=self.panel.values[slots],
            covariates={name: values[slots] for name, values in self.panel.covariates.items()},
            histories=_laid_out(lengths, self.layout.horizon),
        )
        categories = {k: (codes[slots], levels) for k, (codes, levels) in self.categories.items()}
        kept = self.series.take(series).reset_index(drop=True)
        return replace(
            self, panel=panel, series=kept, ends=self.ends[series], categories=categories
        )


def learn_history(
    table: Any, y: Any, time_column: Any, series: Any, known: Any, horizon: int, frequency: Any
) -> History:
    """Read the table that `fit` is given, and find its layout."""
    frame = as_long_table(table, time_column, series)
    check_not_empty(frame)
    columns, known = name_columns(frame, y, time_column, series, known, frequency)
    rows = _Rows.read(frame, columns)
    columns = replace(columns, covariates=find_covariates(frame, columns, known, rows.series))
    found = rows.frequency(frequency)
    alias, zone = found.alias(rows.times[rows.time[0]]), getattr(rows.times, "tz", None)
    layout = Layout(columns, found, alias, (), horizon, 1, zone and zone_name(zone))
    history = _on_grid(frame, rows, layout)
    panel = history.panel
    if np.isnan(panel.values).all():
        raise ValueError(f"The target {columns.target!r} has no values.")
    _warn_of_omitted_zeros(history, len(frame))
    seasons = find_seasons(found, panel.values, panel.histories)
    length = _context_length(seasons, horizon, int(panel.histories.lengths.max()))
    return replace(
        history,
        layout=replace(layout, seasons=seasons, context_length=length),
        panel=replace(panel, seasons=seasons, context_length=length),
    )


def read_history(table: Any, layout: Layout, by: Any = None) -> History:
    """Read a later table as the one at fit was read. `by` names the columns of its totals."""
    columns = layout.columns
    frame = as_long_table(table, columns.time, columns.keys)
    check_not_empty(frame)
    rows = _Rows.read(frame, columns)
    history = _on_grid(frame, rows, layout)
    _warn_of_longer_periods(history)
    for label in as_labels(frame, by, "by"):
        if label not in history.series:
            history.series[label] = _group_of_each_series(frame[label], rows.series)
    return history


def _group_of_each_series(cells: pd.Series, series: np.ndarray) -> pd.Series:
    codes = factorize(cells)[0]
    if not is_static(codes[codes >= 0], series[codes >= 0]):
        raise ValueError(
            f"by takes columns that are constant in each series, and {cells.name!r} is not. "
            "Each time has its own total anyway; pass [] for the grand total."
        )
    return cells.groupby(series).first()


@dataclass(frozen=True)
class _Rows:
    """Each row's series and time, as positions in `keys` and in `times`."""

    columns: Columns
    series: np.ndarray
    keys: pd.DataFrame
    time: np.ndarray
    times: pd.Index

    @classmethod
    def read(cls, frame: pd.DataFrame, columns: Columns) -> _Rows:
        cells = {label: column_of(frame, label, "series") for label in columns.keys}
        series = np.zeros(len(frame), np.int64)
        for position, (label, values) in enumerate(cells.items()):
            codes, distinct = key_codes(values)
            if (codes < 0).any():
                raise ValueError(
                    f"Column {label!r} names the series, but is missing in {(codes < 0).sum():,} "
                    "rows. Fill it in, or drop those rows."
                )
            series = (
                pd.factorize(series * len(distinct) + codes, sort=True)[0] if position else codes
            )
        examples = np.zeros(series.max() + 1, np.int64)
        examples[series] = np.arange(len(frame))
        keys = pd.DataFrame(index=range(len(examples)))
        for label, values in cells.items():
            keys[label] = values.take(examples).reset_index(drop=True)
        time_cells = column_of(frame, columns.time, "time_column")
        time, times = read_times(time_cells, columns.time_style)
        if (time < 0).any():
            row = int(time.argmin())
            raise ValueError(
                f"time_column {columns.time!r} is missing or unreadable in {(time < 0).sum():,} "
                f"rows, such as {str(time_cells.iloc[row])!r} in "
                f"{_name(keys, columns, series[row])}. Mend those rows, or drop them."
            )
        return cls(columns, series, keys, time, times)

    def frequency(self, given: Any) -> Frequency:
        some = np.flatnonzero(self.series % (1 + len(self.series) // _SAMPLED_ROWS) == 0)
        ranks = self.times.argsort().argsort()
        some = some[np.lexsort((ranks[self.time[some]], self.series[some]))]
        return find_frequency(self.times[self.time[some]], self.series[some], given)

    def describe(self, row: int) -> str:
        name = _name(self.keys, self.columns, self.series[row])
        return f"{name} at {_spell(self.times[self.time[row]])}"


def _on_grid(frame: pd.DataFrame, rows: _Rows, layout: Layout) -> History:
    columns, horizon = layout.columns, layout.horizon
    periods, lengths = _periods_of(rows, layout)
    histories = _laid_out(lengths, horizon)
    slots, size = histories.start[rows.series] + periods, int(histories.stop[-1]) + horizon
    row_in_slot = np.full(size, -1, np.int32)
    row_in_slot[slots] = np.arange(len(frame))
    if np.count_nonzero(row_in_slot >= 0) < len(frame):
        _refuse_duplicates(rows, layout, row_in_slot[slots] != np.arange(len(frame)))

    def gridded(values: np.ndarray, empty: float, dtype: type) -> np.ndarray:
        grid: np.ndarray = np.full(size, empty, dtype)
        grid[slots] = values
        return grid

    target = read_numbers(column_of(frame, columns.target, "the target"), columns.target_style)
    series, numbers, categories = rows.keys.copy(), {}, {}
    for covariate in columns.covariates:
        cells = column_of(frame, covariate.label, f"a {covariate.role} covariate")
        if covariate.role == STATIC:
            # Its latest value counts, should it have changed since fit.
            slot_if_present = np.where(cells.notna().to_numpy(), slots, -1)
            latest = histories.stop - 1
            found = pd.Series(slot_if_present).groupby(rows.series).max().to_numpy()
            own = cells.take(row_in_slot[np.where(found < 0, latest, found)])
            series[covariate.label] = own.reset_index(drop=True)
        elif covariate.style is None:
            codes, levels = factorize(cells)
            categories[covariate.label] = gridded(codes, -1, np.int32), levels
        else:
            values = read_numbers(cells, covariate.style)
            numbers[str(covariate.label)] = gridded(values, np.nan, np.float32)
    panel = Panel(
        gridded(target, np.nan, float),
        numbers,
        tuple(str(c.label) for c in columns.of_role(KNOWN) if c.style is not None),
        histories,
        horizon,
        layout.seasons,
        layout.context_length,
    )
    ends = rows.times[rows.time[row_in_slot[histories.stop - 1]]]
    dtype = column_of(frame, columns.time, "time_column").dtype
    return History(layout, panel, series, ends, categories, dtype)


def _periods_of(rows: _Rows, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's period, counted from its series' first, and each series' length."""
    frequency = layout.frequency
    ticks = frequency.ticks(rows.times)[rows.time]
    by_series = pd.Series(ticks).groupby(rows.series)
    first, last = by_series.min().to_numpy(), by_series.max().to_numpy()
    periods, remainders = np.divmod(ticks - first[rows.series], frequency.step)
    is_off = ~frequency.allows(rows.times)[rows.time]
    if remainders.any() and not is_off.any():
        # The odd time may be the series' first, so the others decide.
        own = np.flatnonzero(rows.series == rows.series[remainders.argmax()])
        is_off[own] = remainders[own] != pd.Series(remainders[own]).mode()[0]
    if is_off.any():
        raise ValueError(
            f"The time of {rows.describe(int(is_off.argmax()))} does not fit the frequency "
            f"{layout.alias!r}. Mend it, sum the rows to one for each period, or set `frequency`."
        )
    lengths = (last - first) // frequency.step + 1
    total = lengths.sum(dtype=float)
    if total > _MOST_PERIODS_A_ROW * len(ticks) + _FEW_PERIODS:
        own = np.flatnonzero(rows.series == lengths.argmax())
        own = own[np.argsort(periods[own])]
        jumps = np.diff(periods[own])
        raise ValueError(
            f"At the frequency {layout.alias!r}, nearly all periods have no row: "
            f"{rows.describe(own[jumps.argmax()])} is followed by {jumps.max() - 1:,} empty ones. "
            "Mend that time, or sum the rows to one for each period, such as each day."
        )
    if total + len(lengths) * float(layout.horizon) > _MOST_SLOTS:
        raise ValueError(
            f"The series and their horizon have more than {_MOST_SLOTS:,} periods in all. "
            "Pass fewer series at a time, or shorten the horizon."
        )
    return periods, lengths


def _refuse_duplicates(rows: _Rows, layout: Layout, is_repeat: np.ndarray) -> None:
    row = int(is_repeat.argmax())
    remedy = "Sum such rows, or name in `series` every column that tells the series apart."
    time = rows.times[rows.time[row]]
    if isinstance(time, pd.Timestamp) and time.tz is None and time.hour in (1, 2, 3):
        remedy += " If the clocks went back then, give the times their zone, or use UTC."
    raise ValueError(
        f"There is more than one row for {rows.describe(row)}, at the frequency {layout.alias!r}. "
        f"{is_repeat.sum():,} duplicate row(s) were found in all. {remedy}"
    )


def _warn_of_omitted_zeros(history: History, rows: int) -> None:
    values = history.panel.values
    absent = 1 - rows / history.panel.histories.lengths.sum()
    if absent > 0.2 and np.nanmin(values) == 1:
        warnings.warn(
            f"{absent:.0%} of the periods have no row, and {history.layout.columns.target!r} is "
            "never zero. Such periods count as unknown. If they mean that nothing was sold, add "
            "their rows with a 0, or the forecasts will be too high.",
            DataWarning,
            stacklevel=2,
        )


def _warn_of_longer_periods(history: History) -> None:
    is_present = ~np.isnan(history.panel.values)
    has_several = np.count_nonzero(is_present) > 3 * len(history.series)
    if has_several and not (is_present[1:] & is_present[:-1]).any():
        warnings.warn(
            f"The model forecasts at the frequency {history.layout.alias!r}, but no series has "
            "values in two such periods in a row. For a history of longer periods, fit another.",
            DataWarning,
            stacklevel=5,
        )


def _laid_out(lengths: np.ndarray, horizon: int) -> Ranges:
    stops = np.cumsum(lengths + horizon) - horizon
    return Ranges(stops - lengths, stops)


def _context_length(seasons: tuple[int, ...], horizon: int, longest: int) -> int:
    season = seasons[0] if seasons else 1
    wanted = min(max(48, 4 * horizon, 8 * season), max(_LONG_CONTEXT, 3 * season), max(longest, 16))
    return max(2, -(-wanted // season)) * season


def _name(keys: pd.DataFrame, columns: Columns, series: int) -> str:
    cells = [f"{label}={keys[label].iloc[series]}" for label in columns.keys]
    return f"the series {', '.join(cells)}" if cells else "the series"


def _spell(time: Any) -> str:
    is_day = isinstance(time, pd.Timestamp) and time == time.normalize()
    return str(time.date() if is_day else time)

"""The frequency of a series: how its times are counted as periods, and how they go on.

Times are a DatetimeIndex, with or without a zone, or an Index of whole numbers.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries import offsets
from pandas.tseries.frequencies import to_offset

from autoflow.records import record

# What a frequency counts. The two kinds of milliseconds differ only across a change of the clocks.
NUMBER, ELAPSED, CLOCK, DAY, MONTH = "number", "elapsed ms", "clock ms", "day", "month"
DAY_MS = 86_400_000
ALL_DAYS, BUSINESS_DAYS = "1111111", "1111100"
_MONTH_DAYS = 365.25 / 12
# Where this share of the spacings between times fits a step, the other times are mistakes.
_MOSTLY = 0.9
_OLD_ALIASES = {"M": "ME", "Q": "QE", "Y": "YE", "A": "YE", "H": "h", "T": "min"}
_HALF_MONTHS = ((1, 15), (1, 16), (15, 31))


@record("frequency")
@dataclass(frozen=True)
class Frequency:
    """A period is `step` ticks of `unit`. Each series keeps its own phase, such as its weekday."""

    unit: str
    step: int = 1
    # For days: the weekdays that count, from Monday on.
    weekdays: str = ALL_DAYS
    # For months: the days of the month that are ticks, with 31 for the last. With none, each
    # month is a tick, and a series stays on the day of its last time.
    days: tuple[int, ...] = ()
    # For months: whether those days move inwards from a weekend.
    skips_weekends: bool = False

    def check_saved(self) -> None:
        if self.unit not in (NUMBER, ELAPSED, CLOCK, DAY, MONTH) or not self.step >= 1:
            raise ValueError("a frequency needs a known unit and a step of at least 1.")

    @property
    def is_dated(self) -> bool:
        return self.unit != NUMBER

    @property
    def milliseconds(self) -> float:
        """The length of a period. Days that do not count are not part of it."""
        month = DAY_MS * _MONTH_DAYS / max(1, len(self.days))
        return self.step * {DAY: DAY_MS, MONTH: month}.get(self.unit, 1)

    def ticks(self, times: pd.Index) -> np.ndarray:
        """Return each time's number of ticks since a fixed start."""
        if not isinstance(times, pd.DatetimeIndex):
            return times.to_numpy(np.int64)
        if self.unit == ELAPSED:
            return times.as_unit("ms").to_numpy("datetime64[ms]").astype(np.int64)
        clock = wall_clock(times)
        if self.unit == CLOCK:
            return clock.astype(np.int64)
        if self.unit == DAY:
            return np.busday_count("1970-01-01", clock.astype("datetime64[D]"), self.weekdays)
        months = clock.astype("datetime64[M]").astype(np.int64)
        return 2 * months + (times.day > self.days[0]) if len(self.days) == 2 else months

    def allows(self, times: pd.Index) -> np.ndarray:
        """Return whether each time falls on a weekday that counts."""
        if self.unit != DAY:
            return np.ones(len(times), bool)
        return np.is_busday(wall_clock(times).astype("datetime64[D]"), self.weekdays)

    def shift(self, times: pd.Index, periods: np.ndarray) -> pd.Index:
        """Return the times that lie so many periods after `times`, in their zone and resolution."""
        ticks = periods.astype(np.int64) * self.step
        if not isinstance(times, pd.DatetimeIndex):
            return pd.Index(times.to_numpy(np.int64) + ticks)
        if self.unit == ELAPSED:
            return (times + ticks.astype("timedelta64[ms]")).as_unit(times.unit)
        clock = wall_clock(times)
        day = clock.astype("datetime64[D]")
        if self.unit == CLOCK:
            clock = clock + ticks
        elif self.unit == DAY:
            clock = np.busday_offset(day, ticks, weekmask=self.weekdays) + (clock - day)
        else:
            clock = self._days_at(self.ticks(times) + ticks, times.day.to_numpy()) + (clock - day)
        first_of_two = np.ones(len(clock), bool)
        return (
            pd.DatetimeIndex(clock)
            .as_unit(times.unit)
            .tz_localize(times.tz, ambiguous=first_of_two, nonexistent="shift_forward")
        )

    def alias(self, time: Any) -> str | int:
        """Return pandas' name for the frequency of a series that holds `time`."""
        if self.unit == NUMBER:
            return self.step
        if self.unit in (ELAPSED, CLOCK):
            return to_offset(pd.Timedelta(milliseconds=self.step)).freqstr
        count, name = self.step, {ALL_DAYS: "D", BUSINESS_DAYS: "B"}.get(self.weekdays, "C")
        if name == "D" and self.unit == DAY and count % 7 == 0:
            count, name = count // 7, f"W-{time.day_name()[:3].upper()}"
        elif len(self.days) == 2:
            name = "SME" if self.days[1] == 31 else "SMS"
        elif self.unit == MONTH:
            months, name = next(
                pair for pair in ((12, "Y"), (3, "Q"), (1, "M")) if not count % pair[0]
            )
            count //= months
            name = "B" * self.skips_weekends + name + ("E" if self.days == (31,) else "S")
        return f"{count if count > 1 else ''}{name}"

    def _days_at(self, ticks: np.ndarray, own_days: np.ndarray) -> np.ndarray:
        months, half = np.divmod(ticks, max(1, len(self.days)))
        wanted = np.array(self.days)[half] if self.days else own_days
        first, following = (
            m.astype("datetime64[M]").astype("datetime64[D]") for m in (months, months + 1)
        )
        days = np.minimum(first + (wanted - 1), following - 1)
        if not self.skips_weekends:
            return days
        return np.busday_offset(days, 0, roll="forward" if self.days == (1,) else "backward")


def wall_clock(times: pd.Index) -> np.ndarray:
    """Return what a clock in the times' own zone shows."""
    return pd.DatetimeIndex(times).tz_localize(None).to_numpy().astype("datetime64[ms]")


def find_frequency(times: pd.Index, series: np.ndarray, given: Any = None) -> Frequency:
    """Return the `given` frequency, or else the longest period that the times of each series fit.

    `times` are sorted within each series, and `series` holds their codes.
    """
    is_same_series = series[1:] == series[:-1]

    def spacings(unit: str) -> np.ndarray:
        found = np.diff(Frequency(unit).ticks(times))[is_same_series]
        return found[found > 0]

    if given is not None:
        frequency = _parse(given, times)
    elif not len(spacings(ELAPSED)):
        raise ValueError("No series has two different times, so there is nothing to learn from.")
    elif not isinstance(times, pd.DatetimeIndex):
        frequency = Frequency(NUMBER, _step_of(spacings(NUMBER)))
    elif _commonest(spacings(ELAPSED)) < 0.95 * DAY_MS:
        frequency = Frequency(ELAPSED, _step_of(spacings(ELAPSED)))
    else:
        frequency = _of_whole_days(times, spacings(DAY), spacings(MONTH))
    if frequency.unit == MONTH and not frequency.days:
        return _with_day_of_month(frequency, times)
    if frequency.unit == DAY and _is_kept_in_another_zone(times, frequency, spacings(ELAPSED)):
        return Frequency(ELAPSED, _commonest(spacings(ELAPSED)))
    if frequency.unit == ELAPSED:
        step = frequency.step if given is not None else _commonest(spacings(ELAPSED))
        if (spacings(ELAPSED) % step).any() and not (spacings(CLOCK) % step).any():
            return Frequency(CLOCK, step)
    return frequency


def _commonest(spacings: np.ndarray) -> int:
    values, counts = np.unique(spacings, return_counts=True)
    return int(values[counts.argmax()])


def _step_of(spacings: np.ndarray) -> int:
    """Return the commonest gap, unless many others are no multiple of it."""
    commonest = _commonest(spacings)
    return (
        commonest if np.mean(spacings % commonest == 0) >= _MOSTLY else int(np.gcd.reduce(spacings))
    )


def _of_whole_days(times: pd.DatetimeIndex, days: np.ndarray, months: np.ndarray) -> Frequency:
    usual = _commonest(days)
    is_even = np.mean(days % usual == 0) >= _MOSTLY
    day = np.where(times.is_month_end, 31, times.day)
    is_same_day = len(np.unique(day)) == 1
    if usual >= 28 and len(months) == len(days) and (is_same_day or not is_even or usual % 7):
        return Frequency(MONTH, _step_of(months))
    for pair in _HALF_MONTHS:
        if set(day.tolist()) == set(pair) and len(days) > 2:
            return Frequency(MONTH, days=pair)
    step, present = _step_of(days), np.isin(np.arange(7), times.day_of_week)
    weekdays = "".join(map(str, present.astype(int)))
    # A few rows may lack a weekday by chance.
    is_certain = len(days) >= (5 if weekdays == BUSINESS_DAYS else 28)
    return Frequency(DAY, step, weekdays if step == 1 and is_certain else ALL_DAYS)


def _with_day_of_month(frequency: Frequency, times: pd.Index) -> Frequency:
    distinct = pd.DatetimeIndex(times.unique())
    options = [((31,), False), ((int(distinct.day.max()),), False), ((1,), True), ((31,), True)]
    for days, skips_weekends in options:
        option = replace(frequency, days=days, skips_weekends=skips_weekends)
        if option.shift(distinct, np.zeros(len(distinct))).equals(distinct):
            return option
    return frequency


def _is_kept_in_another_zone(times: pd.Index, frequency: Frequency, elapsed: np.ndarray) -> bool:
    """Tell whether the times are whole days apart, though their clock time changes."""
    clock = wall_clock(times).astype(np.int64) % DAY_MS
    is_daily = frequency.weekdays == ALL_DAYS and len(elapsed) > 0
    return (
        is_daily
        and bool(np.ptp(clock))
        and getattr(times, "tz", None) is not None
        and not (elapsed % DAY_MS).any()
    )


def _parse(given: Any, times: pd.Index) -> Frequency:
    if not isinstance(times, pd.DatetimeIndex):
        if isinstance(given, Integral) and int(given) >= 1:
            return Frequency(NUMBER, int(given))
        raise ValueError(
            f"The times are whole numbers, so frequency is their step, such as 1; not {given!r}. "
            "If they stand for dates, convert them with pandas.to_datetime."
        )
    try:
        offset = to_offset(_OLD_ALIASES.get(given, given))
    except (TypeError, ValueError):
        offset = None
    if offset is not None and offset.n >= 1:
        if isinstance(offset, offsets.Day | offsets.Week):
            return Frequency(DAY, offset.n * (7 if isinstance(offset, offsets.Week) else 1))
        if isinstance(offset, offsets.Tick) and offset.nanos >= 1_000_000:
            return Frequency(ELAPSED, offset.nanos // 1_000_000)
        if isinstance(offset, offsets.BusinessDay):
            mask = np.busdaycalendar(getattr(offset, "weekmask", None) or BUSINESS_DAYS).weekmask
            return Frequency(DAY, offset.n, "".join(map(str, mask.astype(int))))
        if isinstance(offset, offsets.SemiMonthBegin):
            return Frequency(MONTH, offset.n, days=(1, offset.day_of_month))
        if isinstance(offset, offsets.SemiMonthEnd):
            return Frequency(MONTH, offset.n, days=(offset.day_of_month, 31))
        for name, months in (("Month", 1), ("Quarter", 3), ("HalfYear", 6), ("Year", 12)):
            if type(offset).__name__.endswith((f"{name}Begin", f"{name}End")):
                return Frequency(MONTH, offset.n * months)
    raise ValueError(
        "frequency is one of pandas' names, such as '15min', 'h', 'D', 'B', 'W', 'MS', 'QS' or "
        f"'YS'; not {given!r}."
    )

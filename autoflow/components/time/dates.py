"""The encoder of dates and times."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autoflow import onnx
from autoflow.components.base.component import STEP, component, uniform
from autoflow.components.base.step import TableStep, sample_rows
from autoflow.manager.profile import Profile
from autoflow.manager.table import DATE, NUMBER, UNIT, Block, Table, merge
from autoflow.task.target import Target

PARTS = ("elapsed_days", "year", "month", "day", "day_of_year", "weekday", "hour", "minute")
PERIODS = {"day_of_year": 365.25, "weekday": 7, "hour": 24}

_DAYS_BEFORE_1970 = 719_162
_MONTH_LENGTHS = (31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_LEAP_DAY = 59
# These give the month and the day of the month for each day of a leap year.
_MONTH = np.repeat(np.arange(1.0, 13), _MONTH_LENGTHS)
_DAY = np.concatenate([np.arange(1.0, length + 1) for length in _MONTH_LENGTHS])
# These are all values that a cyclic part can take.
_PHASES = np.append(np.arange(367.0), np.nan)


def dates(kind: str, profile: Profile | None) -> bool:
    return kind == DATE


@component(
    "encode.datetime",
    STEP,
    title="calendar parts",
    takes=dates,
    emits=NUMBER,
    space={"harmonics": uniform(0, 4)},
)
class DatetimeEncoder(TableStep):
    """Elapsed days, calendar parts, and `harmonics` sine and cosine pairs for each cycle."""

    harmonics: int = 1

    learnt = {
        "kept_": "the positions of the calendar parts that vary, counted part by part",
        "parts_": "the columns of those parts",
        "waved_": "for each wave, the position of its part among the kept",
        "rates_": "for each wave, its radians for one step of its part",
        "waves_": "the columns of the sines, then of the cosines",
    }

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        block = merge(table.blocks)
        sample = _parts(block.values[sample_rows(table.rows, 50_000, seed)])
        named = [(part, column) for part in PARTS for column in block.columns]
        self.kept_ = np.flatnonzero(np.fmax.reduce(sample) > np.fmin.reduce(sample))
        kept = [named[at] for at in self.kept_]
        self.parts_ = tuple(self._made(f"{c.name}_{part}", c) for part, c in kept)
        waves = [
            (at, n, part, column)
            for at, (part, column) in enumerate(kept)
            for n in range(1, self.harmonics + 1)
            if 2 * n < PERIODS.get(part, 0)
        ]
        self.waved_ = [at for at, *_ in waves]
        self.rates_ = np.array([2 * np.pi * n / PERIODS[part] for _, n, part, _ in waves])
        self.waves_ = tuple(
            self._made(f"{c.name}_{part}_{wave}{n}", c)
            for wave in ("sin", "cos")
            for _, n, part, c in waves
        )
        return self._apply(table)

    def _apply(self, table: Table) -> Sequence[Block]:
        parts = _parts(merge(table.blocks).values)[:, self.kept_]
        # Sines come from a table, as a tree may split on their last digit, where libraries differ.
        angles = self.rates_[:, None] * _PHASES
        sines = np.vstack([np.sin(angles), np.cos(angles)])
        phases = np.clip(parts[:, self.waved_ * 2], 0, 366)
        phases = np.nan_to_num(phases, nan=len(_PHASES) - 1).astype(np.int32)
        waves = onnx.take(sines.ravel(), phases + np.arange(0, sines.size, len(_PHASES)))
        return [Block(NUMBER, self.parts_, parts), Block(UNIT, self.waves_, waves)]


def _parts(seconds: np.ndarray) -> np.ndarray:
    """Compute `PARTS` from seconds since 1970, in arithmetic that can be traced to ONNX.

    The result holds the first part of every column, then the second part, and so on.
    """
    elapsed = seconds / 86_400
    days, hours = np.floor(elapsed), np.floor(seconds / 3_600)
    number = days + _DAYS_BEFORE_1970
    # No year starts two days away from where years of the mean length would.
    years = np.floor((number + 2) / 365.2425)
    years = years - (_days_in(years) > number)
    day = number - _days_in(years)
    skips_leap_day = (day >= _LEAP_DAY) & (_days_in(years + 1) - _days_in(years) == 365)
    leap_year_day = np.clip(np.nan_to_num(day + skips_leap_day), 0, 365).astype(np.int32)
    nan_if_missing = days * 0
    parts = [
        elapsed,
        years + 1,
        onnx.take(_MONTH, leap_year_day) + nan_if_missing,
        onnx.take(_DAY, leap_year_day) + nan_if_missing,
        day + 1,
        number - 7 * np.floor(number / 7),
        hours - 24 * days,
        np.floor(seconds / 60) - 60 * hours,
    ]
    return np.hstack(parts)


def _days_in(years: np.ndarray) -> np.ndarray:
    """The number of days in the first `years` years of the Gregorian calendar."""
    return 365 * years + np.floor(years / 4) - np.floor(years / 100) + np.floor(years / 400)

"""The encoder of dates and times."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autoflow.components.component import STEP, component, uniform
from autoflow.components.step import TableStep, sample_rows
from autoflow.manager.profile import Profile
from autoflow.manager.table import DATE, NUMBER, UNIT, Block, Table, merge
from autoflow.task.target import Target

PARTS = ("elapsed_days", "year", "month", "day", "day_of_year", "weekday", "hour", "minute")
PERIODS = {"day_of_year": 365.25, "weekday": 7, "hour": 24}


def dates(kind: str, profile: Profile | None) -> bool:
    return kind == DATE


@component("encode.datetime", STEP, takes=dates, emits=NUMBER, space={"harmonics": uniform(0, 4)})
class DatetimeEncoder(TableStep):
    """Elapsed days, calendar parts, and `harmonics` waves over the day, the week and the year."""

    harmonics: int = 1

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
        angles = parts[:, self.waved_] * self.rates_
        waves = np.hstack([np.sin(angles), np.cos(angles)])
        return [Block(NUMBER, self.parts_, parts), Block(UNIT, self.waves_, waves)]


def _parts(seconds: np.ndarray) -> np.ndarray:
    """All columns' first part, then their second, and so on."""
    whole = np.nan_to_num(seconds).astype(np.int64)
    days = whole // 86_400
    day = days.astype("datetime64[D]")
    month, year = day.astype("datetime64[M]"), day.astype("datetime64[Y]")
    parts = [
        seconds / 86_400,
        year.astype(int) + 1970,
        month.astype(int) % 12 + 1,
        (day - month).astype(int) + 1,
        (day - year).astype(int) + 1,
        (days + 3) % 7,
        whole // 3_600 % 24,
        whole // 60 % 60,
    ]
    return np.where(np.tile(np.isnan(seconds), len(parts)), np.nan, np.hstack(parts))

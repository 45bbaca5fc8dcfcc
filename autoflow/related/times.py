"""Reads cut-offs and the times of related rows, so that the two can be compared."""

from __future__ import annotations

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from autoflow.manager.cells import to_numbers
from autoflow.manager.conversions import read_column
from autoflow.manager.dates import DateStyle
from autoflow.manager.profile import Profile
from autoflow.manager.profiling import profile_column
from autoflow.manager.styles import Style
from autoflow.records import record
from autoflow.related.arrays import Cells, cells_of, is_plain

SECONDS_IN_A_DAY = 86_400.0
_MONTHS = 12
_SAMPLE_ROWS = 50_000
# Up to this many texts are quicker to parse one by one than as an array.
_FEW_TEXTS = 300
_ANOTHER_ZONE = "Etc/GMT-5"
_NOT_A_TIME = np.iinfo(np.int64).min


@record("time column")
@dataclass(frozen=True)
class TimeColumn:
    """A column of dates or numbers. Dates that carry a time zone are compared in UTC."""

    profile: Profile
    has_zone: bool = False

    @classmethod
    def learn(cls, series: pd.Series, kind: str | None = None) -> TimeColumn:
        """`kind` is "date" or "num", if the caller knows which the column holds."""
        sample = series.iloc[:: 1 + len(series) // _SAMPLE_ROWS]
        profile = profile_column(sample, str(series.name), kind)
        style = profile.style
        if style is None:
            example = next(iter(series.dropna()), None)
            raise ValueError(
                f"Column {series.name!r} must hold dates or numbers, but its values, such as "
                f"{example!r}, are missing or unreadable. Convert it with pandas.to_datetime."
            )
        if isinstance(style, DateStyle):
            style = replace(style, zone="UTC")
        # The reason may quote cells.
        profile = replace(profile, style=style, reason="")
        return cls(profile, bool(carries_zone(cells_of(series), style)))

    @property
    def label(self) -> Hashable:
        return self.profile.label

    @property
    def style(self) -> Style | None:
        return self.profile.style

    @property
    def holds_dates(self) -> bool:
        return isinstance(self.style, DateStyle)

    @property
    def day_and_month(self) -> str | None:
        """The fields in their order, such as "dm", if both are numbers before the year."""
        format = self.style.format if isinstance(self.style, DateStyle) else ""
        fields = "".join(re.findall("%([dmyY])", format)[:2])
        return fields if fields in ("dm", "md") else None

    def reads_both_ways(self, series: pd.Series) -> bool:
        """Whether every date would still be one with its day and month exchanged."""
        seconds = self.read(cells_of(series.drop_duplicates()))
        return not (pd.to_datetime(seconds, unit="s").day > _MONTHS).any()

    def read(self, cells: Cells) -> np.ndarray:
        """Seconds since 1970 for dates, and NaN where a time is missing or unreadable."""
        if is_plain(cells, "M") and isinstance(self.style, DateStyle):
            return _seconds(cells)
        if cells.dtype.kind in "OU" and len(cells) <= _FEW_TEXTS:
            times = list(map(self._plain, cells.tolist()))
            if None not in times:
                return np.array(times, float)
        return read_column(pd.Series(cells), self.profile)[0]

    def _plain(self, cell: object) -> float | None:
        if isinstance(cell, str) and isinstance(self.style, DateStyle):
            return self.style.parse_plain(cell)
        return None


def _seconds(dates: np.ndarray) -> np.ndarray:
    """What `DateStyle.seconds` gives. Arithmetic on integers is far quicker than on dates."""
    ticks = dates.view(np.int64)
    per_second = int(np.datetime64(1, "s").astype(dates.dtype).astype(np.int64))
    seconds = ticks // (per_second // 1_000) / 1_000 if per_second > 1 else ticks.astype(float)
    seconds[ticks == _NOT_A_TIME] = np.nan
    return seconds


def carries_zone(cells: Cells, style: Style | None) -> bool | None:
    """Whether the column's first time has a time zone, or None if it has no time."""
    if not isinstance(style, DateStyle):
        return False
    cell = cells[0] if len(cells) else None
    if pd.isna(cell):
        cell = next(iter(pd.Series(cells).dropna().iloc[:1]), None)
    if cell is None:
        return None
    if not isinstance(cell, str):
        return getattr(cell, "tzinfo", None) is not None
    if style.parse_plain(cell) is not None:
        return False
    # Only a text with a zone reads differently when it is moved to another one.
    styles = style, replace(style, zone=_ANOTHER_ZONE)
    here, elsewhere = (to_numbers(pd.Series([cell]), each)[0][0] for each in styles)
    return None if np.isnan(here) else bool(here != elsewhere)

"""Dates: one format and one zone for each column, fixed at fit."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

ISO = "ISO8601"
_LOOKS_LIKE_DATE = re.compile(
    r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|^\d{4}-\d\d$|[^\W\d]{3,9}\.?[ -]\d|\d[ -][^\W\d]{3,9}[ -]\d"
)
# pandas guesses no format for two-digit years or for a twelve-hour clock without seconds.
_DAYS = ("%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d-%m-%y", "%d-%b-%y", "%m/%d/%Y", "%d/%m/%Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")


@dataclass(frozen=True)
class DateStyle:
    format: str = ISO
    # Times that carry a zone are moved to this one. Those that carry none are taken as they read.
    zone: Any = "UTC"

    def seconds(self, dates: pd.DatetimeIndex) -> np.ndarray:
        if dates.tz is not None:
            dates = dates.tz_convert(self.zone).tz_localize(None)
        return (dates.to_numpy("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "s")

    def parse(self, texts: np.ndarray) -> np.ndarray:
        """Seconds, with NaN where a text is missing or in neither this format nor ISO 8601."""
        seconds = self._parse(texts, self.format)
        unread = np.isnan(seconds) & pd.notna(texts)
        if unread.any() and self.format != ISO:
            seconds[unread] = self._parse(texts[unread], ISO)
        return seconds

    def _parse(self, texts: np.ndarray, format: str) -> np.ndarray:
        dates = pd.to_datetime(texts, format=format, errors="coerce", utc=True)
        seconds = DateStyle().seconds(dates)
        if self.zone != "UTC":
            zoned = pd.Series(texts, dtype=object).str.contains(
                r":\d\d.*(?:Z|[-+][\d:]+)$", na=False
            )
            seconds = np.where(zoned, self.seconds(dates), seconds)
        return seconds


def find_style(texts: np.ndarray) -> tuple[DateStyle | None, str]:
    """The format that reads all of `texts`, and a remark if day and month could be swapped."""
    if not len(texts) or len(texts[0]) > 40 or not _LOOKS_LIKE_DATE.search(texts[0]):
        return None, ""

    def reads_all(format: str) -> bool:
        style = DateStyle(format)
        return not any(np.isnan(style.parse(part)).any() for part in (texts[:5], texts))

    format = next(filter(reads_all, _formats(texts[0])), None)
    if format is None:
        return None, ""
    swapped = format.replace("%d", "\0").replace("%m", "%d").replace("\0", "%m")
    if "%m" in format and "%d" in format and not format.startswith("%Y") and reads_all(swapped):
        order = "day first" if format.index("%d") < format.index("%m") else "month first"
        return DateStyle(format), (
            f"day and month cannot be told apart in {texts[0]!r}, so {order} was taken; "
            "write the dates as YYYY-MM-DD, or pass a datetime column, to settle it"
        )
    return DateStyle(format), ""


def _formats(example: str) -> Iterator[str]:
    if re.match(r"\d{4}-\d\d", example):
        yield ISO
    # Dates with dots come from countries that put the day first.
    for dayfirst in (True, False) if re.match(r"\d\d?\.", example) else (False, True):
        with warnings.catch_warnings(action="ignore"):
            guess = guess_datetime_format(example, dayfirst=dayfirst)
        if guess and "%Y" in guess and re.search("%[mbB]", guess):
            yield guess
    yield from (
        day + clock for day in _DAYS for clock in _CLOCKS if (":" in example) == bool(clock)
    )

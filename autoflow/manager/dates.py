"""Dates: one format and one zone for each column, fixed at fit. pandas does the parsing."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from autoflow.records import record

ISO = "ISO8601"
# dateutil reads each cell by itself, which is safe only where the month is a word.
WORDS = "mixed"
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_IN_WORDS = re.compile(rf"(?i)(?=.*(?<![a-z]){_MONTH})(?=.*(?<![-+:\d])[12]\d{{3}}(?!\d))")
_LOOKS_LIKE_DATE = re.compile(
    r"(?i)\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|^\d{4}[-/]\d\d$|^\d\d?[-/]\d{4}$|^\d{4}年|^\d{8}T\d"
    rf"|(?<![a-z]){_MONTH}[a-z]*[-/., ]*\d"
)
_OFFSET = re.compile(r":\d\d.*(?:Z|UTC|[-+][\d:]+|[a-z]/[A-Z]\w+)(?: \d{4})?$")
_AREA = re.compile(r" [A-Z][a-z]+/[A-Z][\w/-]+$")
_ABBREVIATION = re.compile(r"(?<=[\dMm] )(?:[A-Z]{1,3}T|UTC|MSK)(?=$| \d{4}$)")
# pandas knows few of these. A name that several zones share (CST, IST, BST) has its commonest use.
_OFFSETS = {
    name: offset
    for offset, names in {
        "-1000": "HST",
        "-0900": "AKST",
        "-0800": "PST AKDT",
        "-0700": "MST PDT",
        "-0600": "CST MDT",
        "-0500": "EST CDT",
        "-0400": "EDT",
        "+0100": "CET BST WEST",
        "+0200": "EET CEST SAST",
        "+0300": "EEST MSK",
        "+0530": "IST",
        "+0800": "HKT SGT AWST",
        "+0900": "JST KST",
        "+1000": "AEST",
        "+1100": "AEDT",
        "+1200": "NZST",
        "+1300": "NZDT",
    }.items()
    for name in names.split()
}
# pandas guesses no format for these.
_DAYS = (
    *("%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%y/%m/%d"),
    *("%d-%b-%y", "%d %b %y", "%d %B %y", "%d/%b/%y", "%d%b%y", "%b %d, %y", "%B %d, %y"),
    *("%m/%d/%Y", "%d/%m/%Y", "%Y-%m-%d", "%Y年%m月%d日"),
    *("%m/%Y", "%m-%Y", "%Y/%m", "%b-%y", "%b %y", "%Y年%m月"),
)
_CLOCKS = (" %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_PLAIN_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]([01]\d|2[0-3]):\d\d(:\d\d)?)?")
_PLAIN_FORMAT = re.compile(r"(?:(%[dmyYHMS])(?!.*\1)[-/.: ]?)+")
_EXAMPLES = 5
_EPOCH = np.datetime64(0, "ms")
_SECOND = np.timedelta64(1, "s")


@record("date style")
@dataclass(frozen=True)
class DateStyle:
    format: str = ISO
    # Times that carry a zone are moved to this one. Those that carry none are taken as they read.
    zone: str = "UTC"

    def check_saved(self) -> None:
        if not isinstance(self.format, str) or not re.fullmatch(r"\+?[-+:/\w]+", self.zone):
            raise ValueError("a date's style needs a format and the name of a zone.")
        try:
            pd.Timestamp(0, tz=self.zone)
        except (KeyError, OSError, ValueError):
            raise ValueError(
                f"the time zone {self.zone!r} is unknown on this machine. Install tzdata."
            ) from None

    def seconds(self, dates: pd.DatetimeIndex | pd.Timestamp) -> Any:
        if dates.tz is not None:
            dates = dates.tz_convert(self.zone).tz_localize(None)
        return (dates.to_numpy().astype("datetime64[ms]") - _EPOCH) / _SECOND

    def parse(self, texts: pa.Array) -> np.ndarray:
        """Seconds, with NaN where a text is missing or in neither this format nor ISO 8601."""
        listed = texts.to_numpy(zero_copy_only=False)
        seconds = np.full(len(listed), np.nan)
        unread = pd.notna(listed)
        for format in dict.fromkeys((self.format, ISO)):
            if unread.any():
                seconds[unread] = self._parse(listed[unread].tolist(), format)
                unread &= np.isnan(seconds)
        return seconds

    def parse_plain(self, text: str) -> float | None:
        """`parse` for one text of the commonest kinds, without pandas' set-up; else None."""
        with suppress(ValueError):
            if self.format == ISO and _PLAIN_ISO.fullmatch(text):
                date = datetime.fromisoformat(text)
            elif _PLAIN_FORMAT.fullmatch(self.format):
                date = datetime.strptime(text, self.format)
            else:
                return None
            if pd.Timestamp.min.year < date.year < pd.Timestamp.max.year:
                return date.replace(tzinfo=UTC).timestamp()
        return None

    def _parse(self, texts: list[str], format: str) -> np.ndarray:
        if "%Z" not in format:
            texts = _with_offsets(texts)
        if format == WORDS:
            texts = [text if _IN_WORDS.match(text) else "" for text in texts]
        # pandas would read these from the clock.
        texts = list(map({"now": "", "today": ""}.get, texts, texts))
        dates = pd.to_datetime(np.array(texts, object), format=format, errors="coerce", utc=True)
        seconds = DateStyle().seconds(dates.tz_localize(None))
        if self.zone != "UTC":
            zoned = np.fromiter(map(_OFFSET.search, texts), bool, len(texts))
            seconds = np.where(zoned, self.seconds(dates), seconds)
        return seconds


def zone_name(zone: Any) -> str:
    """The same under every version of pandas, which the zone's class is not."""
    return "UTC" if zone is None else str(pa.timestamp("s", tz=zone).tz)


def date_styles(sample: list[str], declared: bool) -> Iterator[DateStyle]:
    """The styles worth trying on a column, the more usual first."""
    likely = [s for s in sample if len(s) <= 60 and (declared or _LOOKS_LIKE_DATE.search(s))]
    if not declared and len(likely) <= len(sample) / 2:
        return
    examples = _with_offsets(likely[:: 1 + len(likely) // _EXAMPLES])
    yield from map(DateStyle, dict.fromkeys(f for text in examples for f in _formats(text)))
    if any(map(_IN_WORDS.match, examples)):
        yield DateStyle(WORDS)


def _with_offsets(texts: list[str]) -> list[str]:
    if not any(map(_ABBREVIATION.search, texts)):
        return texts
    return [_ABBREVIATION.sub(lambda m: _OFFSETS.get(m.group(), "+0000"), text) for text in texts]


def _formats(example: str) -> Iterator[str]:
    example, areas = _AREA.subn("", example)
    area = " %Z" * areas
    if re.match(r"\d{4}-\d\d", example) and not area:
        yield ISO
    # Dates with dots come from countries that put the day first.
    for dayfirst in (True, False) if re.match(r"\d\d?\.", example) else (False, True):
        with warnings.catch_warnings(action="ignore"):
            guess = guess_datetime_format(example, dayfirst=dayfirst) or ""
        is_usual = "%Y" in guess and not re.match("%Y.?%d", guess)
        if is_usual and (guess == "%Y" or re.search("%[mbB]", guess)):
            yield guess + area
    offset = " %z" if _OFFSET.search(example) else ""
    for day in _DAYS:
        for clock in _CLOCKS if ":" in example else ("",):
            format = day + clock + offset
            if pd.notna(pd.to_datetime(example, format=format, errors="coerce")):
                yield format + area

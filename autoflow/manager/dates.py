"""Reads dates in the formats and the zone that were fixed at fit. pandas does the parsing."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from autoflow.io.numbers import matches
from autoflow.records import record

ISO = "ISO8601"
# dateutil reads each cell by itself, which is safe only where the month is a word.
WORDS = "mixed"
# Quarters, ISO weeks and the like, such as "2010Q1" and "2021-W05". Each stands for its first day.
PERIODS = "periods"
MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
IN_WORDS = re.compile(rf"(?i)(?=.*(?<![a-z]){MONTH})(?=.*(?<![-+:\d])[12]\d{{3}}(?!\d))")
OFFSET = re.compile(r":\d\d.*(?:Z|UTC|[-+][\d:]+|[a-z]/[A-Z]\w+)(?: \d{4})?$")
_ABBREVIATION = re.compile(r"(?<=[\dMm] )(?:[A-Z]{1,3}T|UTC|MSK|WIB|MES?Z)(?=$| \d{4}$)")
_HOURS_FROM_UTC = re.compile(r"(?<=[\dMm] )(?:GMT|UTC)([-+]\d\d?)$")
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
# Each of these names has one meaning. A name such as AST or GST has several, and is left unknown.
_RARER_OFFSETS = {
    name: offset
    for offset, names in {
        "-0500": "COT PET",
        "-0400": "CLT VET BOT",
        "-0330": "NST",
        "-0300": "BRT ART UYT CLST",
        "-0230": "NDT",
        "-0200": "BRST",
        "+0100": "WAT MET MEZ",
        "+0200": "CAT MEST MESZ",
        "+0300": "EAT TRT IDT",
        "+0330": "IRST",
        "+0430": "AFT",
        "+0500": "PKT UZT",
        "+0545": "NPT",
        "+0630": "MMT",
        "+0700": "ICT WIB",
        "+0800": "PHT MYT",
        "+0930": "ACST",
        "+1030": "ACDT",
    }.items()
    for name in names.split()
}
_PLAIN_ISO = re.compile(r"\d{4}-\d\d-\d\d([ T]([01]\d|2[0-3]):\d\d(:\d\d)?)?")
_PLAIN_FORMAT = re.compile(r"(?:(%[dmyYHMS])(?!.*\1)[-/.: ]?)+")
_PART_OF_YEAR = [
    re.compile(r"(?i)(?P<year>\d{4})[- ]?(?P<unit>[QHMW])(?P<number>\d\d?)"),
    re.compile(r"(?i)(?P<unit>[QH])(?P<number>\d)[-/ ]?(?P<year>\d{4})"),
    re.compile(r"(?i)(?P<number>\d)(?P<unit>[QH])[-/ ]?(?P<year>\d{4})"),
]
_MONTHS_IN = {"M": 1, "Q": 3, "H": 6}
_DAY_OF_WEEK = re.compile(r"\d{4}-?W\d\d-?\d")
_RANGE_OF_DAYS = re.compile(r"(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d")
_NAMES_OF_UTC = {"UTC", "UT", "GMT", "WET"}
# pandas and the standard library put a two-digit year in the hundred years that end with this one.
_USUAL_LAST_YEAR = 2068
_EPOCH = np.datetime64(0, "ms")
_SECOND = np.timedelta64(1, "s")


@record("date style")
@dataclass(frozen=True)
class DateStyle:
    """Dates and times, read as seconds since 1970 on the wall clock of `zone`."""

    format: str = ISO
    # Times that carry a zone are moved to this one. Those that carry none are taken as they read.
    zone: str = "UTC"
    # These are tried in turn on a text that is neither in `format` nor in ISO 8601.
    other_formats: tuple[str, ...] = ()
    # A two-digit year lies in the hundred years that end with this one.
    last_year: int = _USUAL_LAST_YEAR
    # Whether names such as BRT and NPT are known. Otherwise they count as UTC.
    rarer_zones: bool = False

    def check_saved(self) -> None:
        are_formats = all(isinstance(each, str) for each in (self.format, *self.other_formats))
        if not are_formats or self.last_year not in range(1900, 2200):
            raise ValueError("a date's style needs formats, and a year for two-digit years.")
        if not re.fullmatch(r"\+?[-+:/\w]+", self.zone):
            raise ValueError("a date's style needs the name of a zone.")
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
        """Return the seconds, with NaN where a text is missing or in none of the formats."""
        listed = texts.to_numpy(zero_copy_only=False)
        seconds = np.full(len(listed), np.nan)
        unread = pd.notna(listed)
        for format in dict.fromkeys((self.format, ISO, *self.other_formats)):
            if unread.any():
                seconds[unread] = self._parse(listed[unread].tolist(), format)
                unread &= np.isnan(seconds)
        return seconds

    def parse_plain(self, text: str) -> float | None:
        """Parse one text of the commonest kinds without pandas' set-up, or return None."""
        with suppress(ValueError):
            if self.format == ISO and _PLAIN_ISO.fullmatch(text):
                moment = datetime.fromisoformat(text)
            elif _PLAIN_FORMAT.fullmatch(self.format):
                moment = datetime.strptime(text, self.format)
            else:
                return None
            if "%y" in self.format and not self.last_year - 100 < moment.year <= self.last_year:
                return None
            if pd.Timestamp.min.year < moment.year < pd.Timestamp.max.year:
                return moment.replace(tzinfo=UTC).timestamp()
        return None

    def _parse(self, texts: list[str], format: str) -> np.ndarray:
        if "%Z" not in format:
            texts = with_offsets(texts, self.rarer_zones)
        if format == WORDS:
            texts = [text if IN_WORDS.match(text) else "" for text in texts]
        elif format == PERIODS:
            texts, format = list(map(period_start, texts)), ISO
        # pandas would read these from the clock.
        texts = list(map({"now": "", "today": ""}.get, texts, texts))
        dates = pd.to_datetime(np.array(texts, object), format=format, errors="coerce", utc=True)
        if "%y" in format and self.last_year != _USUAL_LAST_YEAR:
            century = pd.DateOffset(years=100)
            dates = dates.where(~(dates.year > self.last_year), dates - century)
            dates = dates.where(~(dates.year <= self.last_year - 100), dates + century)
        seconds = DateStyle().seconds(dates.tz_localize(None))
        if self.zone != "UTC":
            zoned = np.fromiter(map(OFFSET.search, texts), bool, len(texts))
            seconds = np.where(zoned, self.seconds(dates), seconds)
        return seconds


def zone_name(zone: Any) -> str:
    """Return a name that is the same under every version of pandas, as the zone's class is not."""
    return "UTC" if zone is None else str(pa.timestamp("s", tz=zone).tz)


def period_start(text: str) -> str:
    """Return the first day of a quarter, month or week in ISO 8601, or "" if the text is none."""
    if found := _RANGE_OF_DAYS.fullmatch(text):
        return found[1]
    with suppress(ValueError):
        if _DAY_OF_WEEK.fullmatch(text):
            return date.fromisoformat(text).isoformat()
        for found in filter(None, (pattern.fullmatch(text) for pattern in _PART_OF_YEAR)):
            year, unit, number = int(found["year"]), found["unit"].upper(), int(found["number"])
            if unit == "W":
                return date.fromisocalendar(year, number, 1).isoformat()
            return date(year, 1 + (number - 1) * _MONTHS_IN[unit], 1).isoformat()
    return ""


def unknown_zones(texts: pa.Array) -> set[str]:
    """Return the abbreviations of zones in `texts` that are not known, and so count as UTC."""
    zoned = texts.filter(matches(texts, r" [A-Z]{1,3}T\b")).to_pylist()
    names = {found.group() for found in map(_ABBREVIATION.search, zoned) if found}
    return names - _OFFSETS.keys() - _RARER_OFFSETS.keys() - _NAMES_OF_UTC


def with_offsets(texts: list[str], rarer_zones: bool = True) -> list[str]:
    """Replace each zone's abbreviation by its offset from UTC."""
    if rarer_zones and any(map(_HOURS_FROM_UTC.search, texts)):
        texts = [_HOURS_FROM_UTC.sub(lambda m: f"{int(m[1]):+03}00", text) for text in texts]
    if not any(map(_ABBREVIATION.search, texts)):
        return texts
    offsets = _OFFSETS | _RARER_OFFSETS if rarer_zones else _OFFSETS
    return [_ABBREVIATION.sub(lambda m: offsets.get(m.group(), "+0000"), text) for text in texts]

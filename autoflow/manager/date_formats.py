"""Finds the formats in which a column of text spells its dates."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.tseries.api import guess_datetime_format

from autoflow.manager.dates import (
    IN_WORDS,
    ISO,
    MONTH,
    OFFSET,
    PERIODS,
    WORDS,
    DateStyle,
    period_start,
    with_offsets,
)
from autoflow.warning_filters import silenced

# Text in these formats has only one meaning, so any column of dates reads it.
UNAMBIGUOUS_FORMATS = ("%d.%m.%Y", PERIODS, WORDS)
_LOOKS_LIKE_DATE = re.compile(
    r"(?i)\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|^\d{4}[-/]\d\d$|^\d\d?[-/]\d{4}$|^\d{4}年|^\d{8}T\d"
    rf"|(?<![a-z]){MONTH}[a-z]*[-/., ]*\d|^\d{{4}}[-/ ]{MONTH}|^\d{{4}}[- ]?[QHWM]\d"
    r"|^(?:[QH]\d|\d[QH]).?\d{4}$|^\d{4}(?:년|\. \d\d?\. \d)"
)
_AREA = re.compile(r" [A-Z][a-z]+/[A-Z][\w/-]+$")
# pandas guesses no format for these.
_DAY_FORMATS = (
    *("%m/%d/%y", "%d/%m/%y", "%d.%m.%y", "%d-%m-%y", "%m-%d-%y", "%y-%m-%d", "%y/%m/%d"),
    *("%d-%b-%y", "%d %b %y", "%d %B %y", "%d/%b/%y", "%d%b%y", "%b %d, %y", "%B %d, %y"),
    *("%m/%d/%Y", "%d/%m/%Y", "%Y-%m-%d", "%Y年%m月%d日", "%Y년 %m월 %d일", "%Y. %m. %d."),
    *("%d%b%Y", "%d/%b/%Y"),
    *("%m/%Y", "%m-%Y", "%Y/%m", "%b-%y", "%b %y", "%B-%y", "%Y年%m月"),
    *("%b-%Y", "%B-%Y", "%b/%Y", "%b%Y", "%Y-%b", "%Y %b", "%Y %B"),
)
_CLOCK_FORMATS = (" %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", ":%H:%M:%S")
# A day, a month and a year, in an order that the text itself need not show; then any time of day.
_NUMBERED_DATE = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d{4}|(?<!-)\d\d)(?:,?( \d.*))?")
_SAMPLE_SIZE = 200
_EXAMPLES = 5
_MAX_FORMATS = 4
_DAY_FIRST, _MONTH_FIRST = "day first", "month first"
_SETTLE_IT = "write the dates as YYYY-MM-DD, or pass a datetime column, to settle it"
# Two-digit years may reach this far ahead, as the ends of loans do, if they start by next year.
_MAX_YEARS_AHEAD = 45
_DOUBTFUL_YEARS_AHEAD = 10
# Years that all lie ahead are taken so if they end this soon, as dates of expiry do.
_NEAR_YEARS_AHEAD = 20


class FoundDates(NamedTuple):
    style: DateStyle
    # The mask of the texts that it reads.
    read: np.ndarray
    # What had to be guessed, as a sentence for the user, or "".
    doubt: str


class _Reading(NamedTuple):
    format: str
    seconds: np.ndarray

    @property
    def dates(self) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(self.seconds[~np.isnan(self.seconds)].astype("datetime64[s]"))

    @property
    def order(self) -> str | None:
        """The order of day and month, if both are numbers and stand before the year."""
        return _order_of(self.format)


def _order_of(format: str) -> str | None:
    fields = "".join(re.findall("%[dmyY]", format)[:2])
    return {"%d%m": _DAY_FIRST, "%m%d": _MONTH_FIRST}.get(fields)


def _parse(texts: pa.Array, format: str) -> np.ndarray:
    return DateStyle(format, rarer_zones=True).parse(texts)


def read_respelled(texts: pa.Array, style: DateStyle, usual_year: int) -> np.ndarray:
    """Read dates that `style` cannot, as a spreadsheet saves them anew. Return their seconds.

    Day and month stand in the order that they had at fit. If none was seen then, they take the
    order that `texts` show, and where those show none or both, a date with two readings is NaN.
    """
    if "%y" not in style.format:
        style = replace(style, last_year=usual_year + 50)
    with_clocks = [day + clock for day in ("%Y-%m-%d", "%d-%b-%y") for clock in _CLOCK_FORMATS]
    reader = replace(style, format="%d-%b-%y", other_formats=tuple(with_clocks))

    def as_iso(text: str, is_day_first: bool) -> str:
        if not (found := _NUMBERED_DATE.fullmatch(text)):
            return text
        first, mark, second, year, clock = found.groups("")
        day, month = (first, second) if is_day_first or mark == "." else (second, first)
        if len(year) == 2:
            year = str(style.last_year - (style.last_year - int(year)) % 100)
        return f"{year}-{month:0>2}-{day:0>2}{clock}"

    def read(is_day_first: bool) -> np.ndarray:
        return reader.parse(pa.array([as_iso(text, is_day_first) for text in texts.to_pylist()]))

    formats = (each for each in (style.format, *style.other_formats) if "%d." not in each)
    if order := next(filter(None, map(_order_of, formats)), None):
        return read(order == _DAY_FIRST)
    day_first, month_first = read(True), read(False)
    only_day_first = np.isnan(month_first) & ~np.isnan(day_first)
    only_month_first = np.isnan(day_first) & ~np.isnan(month_first)
    if only_day_first.any() != only_month_first.any():
        return day_first if only_day_first.any() else month_first
    return np.where(np.abs(day_first - month_first) > 0, np.nan, np.fmax(day_first, month_first))


def spread_sample(texts: pa.Array) -> pa.Array:
    return texts.take(np.arange(0, len(texts), 1 + len(texts) // _SAMPLE_SIZE))


def find_dates(texts: pa.Array, counts: np.ndarray, declared: bool) -> FoundDates | None:
    """Take the format that reads the most cells, then the best for those that are left, and so on.

    `texts` are the column's distinct values, and `counts` how often each occurs. Unless the user
    has `declared` it a column of dates, most must look like one.
    """
    sample = spread_sample(texts).to_pylist()
    if not declared and sum(map(_looks_like_date, sample)) <= len(sample) / 2:
        return None
    unread = np.ones(len(texts), bool)
    spellings: list[list[_Reading]] = []
    while unread.any() and len(spellings) < _MAX_FORMATS:
        readings = _best_readings(texts.filter(unread), counts[unread], declared and not spellings)
        if not readings:
            break
        spellings.append(readings)
        unread[unread] = np.isnan(readings[0].seconds)
    if not spellings:
        return None
    known_orders = {readings[0].order for readings in spellings if len(readings) == 1} - {None}
    chosen, doubts = zip(*(_choose(readings, known_orders) for readings in spellings))
    last_year, century_doubt = _last_year(chosen)
    first, *others = (reading.format for reading in chosen)
    other_formats = tuple(dict.fromkeys([*others, *UNAMBIGUOUS_FORMATS]))
    style = DateStyle(first, other_formats=other_formats, last_year=last_year, rarer_zones=True)
    doubt = next(filter(None, [_mixed_orders(chosen), *doubts, century_doubt]), "")
    return FoundDates(style, ~unread, doubt and f"{doubt}; {_SETTLE_IT}")


def _looks_like_date(text: str) -> bool:
    return len(text) <= 60 and bool(_LOOKS_LIKE_DATE.search(text))


def _best_readings(texts: pa.Array, counts: np.ndarray, declared: bool) -> list[_Reading]:
    """Return the different readings that read the most cells, the most usual first."""
    sample = spread_sample(texts)
    likely = [text for text in sample.to_pylist() if declared or _looks_like_date(text)]
    examples = with_offsets([text[:60] for text in likely[:: 1 + len(likely) // _EXAMPLES]])
    formats = list(dict.fromkeys(format for text in examples for format in _formats_of(text)))
    if any(map(IN_WORDS.match, examples)):
        formats.append(WORDS)
    # The sample only spares work: a format that does far worse on it cannot win.
    shares = [np.mean(~np.isnan(_parse(sample, format))) for format in formats]
    readings = [
        _Reading(format, _parse(texts, format))
        for format, share in zip(formats, shares)
        if share > max(shares) / 2
    ]
    cells = [counts[~np.isnan(reading.seconds)].sum() for reading in readings]
    best: list[_Reading] = []
    for reading, count in zip(readings, cells):
        if count == max(cells) and (not best or _is_rival(reading, best[0])):
            best.append(reading)
    return best


def _is_rival(other: _Reading, first: _Reading) -> bool:
    """Tell whether `other` gives some cell another date than `first` does, and may be right."""
    if not (np.abs(other.seconds - first.seconds) > 0).any() or other.format == WORDS:
        return False
    if first.format.startswith("%d.") and other.order == _MONTH_FIRST:
        return False  # Dates with dots come from countries that put the day first.
    # Most of 25/11/19 and its like also read year first, but then scatter over thirty years.
    is_year_first = other.format.startswith("%y")
    return not is_year_first or bool(np.nanstd(other.seconds) < np.nanstd(first.seconds))


def _formats_of(example: str) -> Iterator[str]:
    if period_start(example):
        yield PERIODS
        return
    example, has_area = _AREA.subn("", example)
    area = " %Z" if has_area else ""
    if re.match(r"\d{4}-\d\d", example) and not area:
        yield ISO
    for dayfirst in (True, False) if re.match(r"\d\d?\.", example) else (False, True):
        with silenced():
            guess = guess_datetime_format(example, dayfirst=dayfirst) or ""
        is_usual = "%Y" in guess and not re.match("%Y.?%d", guess)
        if is_usual and (guess == "%Y" or re.search("%[mbB]", guess)):
            yield guess + area
    offset = " %z" if OFFSET.search(example) else ""
    for day in _DAY_FORMATS:
        for clock in _CLOCK_FORMATS if ":" in example else ("",):
            format = day + clock + offset
            if pd.notna(pd.to_datetime(example, format=format, errors="coerce")):
                yield format + area


def _choose(readings: list[_Reading], known_orders: set[str | None]) -> tuple[_Reading, str]:
    """Return the likeliest of equally good readings, and what is in doubt about it."""
    readings = [reading for reading in readings if reading.order in known_orders] or readings
    if len(readings) == 1:
        return readings[0], ""
    # The first days of months are far likelier than the first twelve days of Januaries.
    monthly = [reading for reading in readings if (reading.dates.day == 1).all()]
    chosen = (monthly or readings)[0]
    if monthly and chosen.dates.year.nunique() > 1:
        return chosen, ""
    taken = (
        f"{chosen.order} was taken ({chosen.format})"
        if chosen.order
        else f"{chosen.format} was taken"
    )
    return chosen, f"its dates can be read in two ways, so {taken}"


def _mixed_orders(chosen: tuple[_Reading, ...]) -> str:
    orders = [reading.order for reading in chosen if reading.order]
    if len(set(orders)) < 2:
        return ""
    return (
        "some dates have the day first and some the month, so where both would do, "
        f"{orders[0]} was taken"
    )


def _last_year(chosen: tuple[_Reading, ...]) -> tuple[int, str]:
    """Place two-digit years in a century. Return the last year that they can mean, and any doubt.

    The years are taken as one stretch, which starts after the longest run of years that are absent.
    """
    short = [reading.dates.year % 100 for reading in chosen if "%y" in reading.format]
    if not short:
        return DateStyle().last_year, ""
    years, this_year = np.unique(np.concatenate(short)), datetime.date.today().year
    steps = np.diff(years, prepend=years[-1] - 100)
    if steps.max() < _DOUBTFUL_YEARS_AHEAD:
        return (
            this_year,
            f"its two-digit years fill a century, so none is taken as past {this_year}",
        )
    start, length = 2000 + int(years[steps.argmax()]), 100 - int(steps.max())
    latest_start, last_ahead = this_year + _DOUBTFUL_YEARS_AHEAD, start + length - this_year
    may_lie_ahead = start <= latest_start and last_ahead <= _MAX_YEARS_AHEAD
    if not may_lie_ahead or (start > this_year + 1 and last_ahead > _NEAR_YEARS_AHEAD):
        start -= 100
    end = start + length
    doubt = f"its two-digit years were taken as {start} to {end}"
    is_doubtful = may_lie_ahead and last_ahead > _DOUBTFUL_YEARS_AHEAD
    return end + int(steps.max()) // 2, doubt if is_doubtful else ""

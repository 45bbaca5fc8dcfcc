"""The one rule for whether a column of text holds numbers, times or dates, and in which style."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoflow.io.numbers import DECIMAL_MARKS, matches
from autoflow.manager.date_formats import find_dates, spread_sample
from autoflow.manager.dates import DateStyle
from autoflow.manager.numbers import LIMIT_SIGN, ClockStyle, NumberStyle, usual_unit

Style = NumberStyle | ClockStyle | DateStyle

MAX_ODD_SHARE = 0.05
# A style that reads less of a sample than this is not tried on the whole column.
_MIN_SAMPLE_SHARE = 0.25
_MAY_BE_NUMBER = re.compile(
    r"\W*(?:[A-Z]{1,3}\W|USD|EUR|GBP|CHF|INR|JPY|Rs)?\W*\d|(?i:true|false)$"
)


def find_style(
    texts: pa.Array, counts: np.ndarray, kind: str | None, decimal: str | None
) -> tuple[Style | None, str]:
    """Return the style that reads the column, or None; and a sentence on what had to be guessed.

    A style must read nearly all cells, unless the user has declared the `kind` "num" or "date".

    Parameters
    ----------
    texts : the column's distinct values, trimmed, with none that is missing
    counts : how many rows hold each of them
    decimal : the decimal mark that the file's other columns have shown, if any
    """
    if not len(texts):
        return None, ""
    if kind != "date" and (found := _find_number_style(texts, counts, kind == "num", decimal)):
        return found
    dates = None if kind == "num" else find_dates(texts, counts, declared=kind == "date")
    if dates and (kind == "date" or _are_nearly_all(dates.read, counts)):
        return dates.style, dates.doubt
    return None, ""


def _are_nearly_all(read: np.ndarray, counts: np.ndarray) -> bool:
    """Tell whether the values that were not read are a few odd ones, and not categories."""
    odd = ~read
    are_few = odd.mean() <= MAX_ODD_SHARE or counts[odd].sum() <= MAX_ODD_SHARE * counts.sum()
    return bool(are_few and odd.sum() < read.sum())


def _find_number_style(
    texts: pa.Array, counts: np.ndarray, declared: bool, decimal: str | None
) -> tuple[Style, str] | None:
    sample = spread_sample(texts)
    listed = sample.to_pylist()
    least_share = 0 if declared else _MIN_SAMPLE_SHARE
    if sum(map(bool, map(_MAY_BE_NUMBER.match, listed))) <= least_share * len(listed):
        return None
    # Where most values have a limit's sign, as "<=50K" and ">50K" do, they name categories.
    limits = bool(0 < matches(texts, LIMIT_SIGN).mean() < 0.5)
    marks = sorted(DECIMAL_MARKS, key=lambda mark: mark != decimal)
    unit = usual_unit(listed)
    styles: list[Style] = [NumberStyle(mark, unit, limits) for mark in marks]
    clock_doubt = ""
    if any(":" in text for text in listed):
        clock, clock_doubt = _clock_style(texts)
        styles.append(clock)
    readings = {
        style: style.parse(texts)
        for style in styles
        if np.mean(~np.isnan(style.parse(sample))) > least_share
    }
    if not readings:
        return None
    cells = {style: counts[~np.isnan(numbers)].sum() for style, numbers in readings.items()}
    best = max(cells, key=cells.__getitem__)
    read = ~np.isnan(readings[best])
    if not isinstance(best, NumberStyle):
        return (best, clock_doubt) if declared or _are_nearly_all(read, counts) else None
    if not declared and not _are_quantities(texts, read, counts):
        return None
    rival = replace(best, decimal=",")
    is_tied = decimal is None and cells.get(rival) == cells[best] and rival != best
    if is_tied and matches(texts.filter(read), ",").any():
        return best, "its commas could mark decimals or thousands; thousands were taken"
    return best, ""


def _are_quantities(texts: pa.Array, read: np.ndarray, counts: np.ndarray) -> bool:
    """A leading zero marks a code, such as "00501", and not a quantity."""
    is_padded = matches(texts, r"^[-+]?0\d")
    if is_padded.any() and pc.all(pc.utf8_is_digit(texts.filter(read))).as_py():
        return False
    return _are_nearly_all(read & ~is_padded, counts)


def _clock_style(texts: pa.Array) -> tuple[ClockStyle, str]:
    """Beside "1:02:10", a text such as "59:30" is minutes: the hour is left out when it is 0."""

    def leading_numbers(pattern: str) -> list[int]:
        return [int(t.partition(":")[0]) for t in texts.filter(matches(texts, pattern)).to_pylist()]

    in_hours = ClockStyle(days=True)
    short = leading_numbers(r"^\d{1,3}:\d\d(\.\d+)?$")
    hours = leading_numbers(r"^\d{1,3}:\d\d:\d\d(\.\d+)?$")
    in_minutes = replace(in_hours, minutes_first=True)
    if short and max(short) < 60 and matches(texts, r"^\d\d?:\d\d\.\d+$").any():
        return in_minutes, ""  # Only seconds have a fraction.
    if not short or not hours or max(short) >= 60 or max(hours) >= 24:
        return in_hours, ""
    if max(short) >= 24:
        return in_minutes, ""
    if max(hours) < 5:
        return in_minutes, "times with one colon were taken as minutes and seconds; write H:MM:SS"
    return in_hours, ""

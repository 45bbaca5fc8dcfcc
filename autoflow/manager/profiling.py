"""Finds out what a column of the training table is."""

from __future__ import annotations

import re
import warnings
from collections.abc import Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from autoflow.exceptions import DataWarning
from autoflow.io.limits import check_cell_length
from autoflow.manager.cells import as_texts, to_numbers, warn_of_odd_cells, what_is_read
from autoflow.manager.codebook import factorize, spellings
from autoflow.manager.dates import DateStyle, zone_name
from autoflow.manager.numbers import DECIMAL_MARKS, GAP_MARKS, NumberStyle
from autoflow.manager.profile import Profile
from autoflow.manager.styles import Reading, Style, best_readings, rival

ID_MIN_ROWS = 100
SENTENCE_WORDS = 5
# A few long answers that repeat are a survey's options, not free text.
SENTENCE_MIN_LEVELS = 20
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no space between words.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_SIGNS_PER_WORD = 2


def profile_column(series: pd.Series, name: str, kind: str | None = None) -> Profile:
    """`kind` is the user's word on the column, if they gave one."""
    blank = Profile(series.name, name, kind or "", len(series), 0, 0, "")
    dtype = series.dtype
    if kind in (None, "date") and dtype.kind == "M":
        zone = zone_name(pd.DatetimeIndex(series.iloc[:1]).tz)
        return _of_numbers(series, blank, DateStyle(zone=zone), "dates and times")
    if kind in (None, "num") and dtype.kind in "biufmM":
        return _of_numbers(series, blank, NumberStyle(), "all numbers")
    codes, uniques = factorize(series)
    strings = list(filter(str.__instancecheck__, uniques))
    check_cell_length(max(map(len, strings), default=0), series.name)
    blank = replace(blank, holds_strings=bool(strings))
    counts = np.bincount(codes + 1, minlength=len(uniques) + 1)[1:]
    declared = isinstance(dtype, pd.CategoricalDtype) or str(dtype).startswith("dictionary")
    if kind in ("num", "date") or (kind is None and not declared):
        # A file's other columns may have shown which decimal mark it uses.
        style, reason = _find_style(uniques, counts, blank, series.attrs.get("decimal"))
        if style:
            return _of_numbers(series, blank, style, reason)
    return _of_strings(uniques, counts, blank, declared)


def _find_style(
    uniques: Sequence[Any], counts: np.ndarray, blank: Profile, decimal: str | None
) -> tuple[Style | None, str]:
    texts = as_texts(uniques)
    counts = counts[texts.is_valid().to_numpy(zero_copy_only=False)]
    texts = texts.drop_null()
    decimals = sorted(DECIMAL_MARKS, key=lambda mark: mark != decimal)
    readings = best_readings(texts, counts, blank.kind or None, decimals)
    if not readings and blank.kind == "date" and len(texts):
        raise ValueError(
            f"Column {blank.label!r} is described as dates, but no format reads it "
            f"(it starts with {texts[:3].to_pylist()}). Convert it with pandas.to_datetime."
        )
    if not readings:
        plain: dict[str, Style] = {"num": NumberStyle(), "date": DateStyle()}
        return plain.get(blank.kind), "nothing is readable"
    style, doubt = readings[0].style, ""
    if other := rival([readings[0], *(r for r in readings[1:] if _is_plausible(r, readings[0]))]):
        example = texts[int(np.argmax(np.abs(other.numbers - readings[0].numbers) > 0))].as_py()
        doubt = "" if other.style == NumberStyle() and decimal else _doubt(style, example)
    if doubt:
        warnings.warn(f"Column {blank.label!r}: {doubt}.", DataWarning, stacklevel=2)
    saved = ", saved as text" if blank.holds_strings else ""
    return style, f"{what_is_read(style)}{saved}{f'; {doubt}' if doubt else ''}"


def _is_plausible(other: Reading, first: Reading) -> bool:
    """Most of 25/11/19 and its like also read year first, but then scatter over thirty years."""
    if not (isinstance(other.style, DateStyle) and other.style.format.startswith("%y")):
        return True
    return bool(np.nanstd(other.numbers) < np.nanstd(first.numbers))


def _doubt(style: Style, example: str) -> str:
    if isinstance(style, DateStyle):
        days_and_months = re.findall("%[dmb]", style.format)
        order = "day first" if days_and_months[:1] == ["%d"] else "month first"
        return (
            f"{example!r} can be read in two ways, so {order} was taken ({style.format}); "
            "write the dates as YYYY-MM-DD, or pass a datetime column, to settle it"
        )
    if isinstance(style, NumberStyle) and style.decimal == "." and "," in example:
        return f"the comma in {example!r} could mark decimals or thousands; thousands were taken"
    return ""


def _of_numbers(series: pd.Series, blank: Profile, style: Style, reason: str) -> Profile:
    numbers, odd = to_numbers(series, style)
    if odd:
        remedy = "Mend such cells, or put the column under 'cat' in column_descriptions."
        reason += "; " + warn_of_odd_cells(blank.label, style, odd, remedy)
    distinct = np.unique(numbers[~np.isnan(numbers)])
    kind = "date" if isinstance(style, DateStyle) else "num"
    whole = isinstance(style, NumberStyle) and bool((distinct == np.round(distinct)).all())
    counts_up = whole and len(distinct) == blank.rows and np.ptp(distinct) == blank.rows - 1
    counted = replace(blank, missing=int(np.isnan(numbers).sum()), cardinality=len(distinct))
    useless = _uselessness(counted, "consecutive integers" if counts_up else "")
    return replace(counted, kind=kind, style=style, whole=whole, reason=reason, useless=useless)


def _of_strings(
    uniques: Sequence[Any], counts: np.ndarray, blank: Profile, declared: bool
) -> Profile:
    texts = spellings(uniques)
    marked = np.fromiter(map(GAP_MARKS.__contains__, texts), bool, len(texts))
    levels = list(dict.fromkeys(np.array(texts, object)[~marked]))
    counted = replace(
        blank, missing=blank.rows - int(counts[~marked].sum()), cardinality=len(levels)
    )
    sample = " ".join(levels[:1000])
    unspaced = len(_UNSPACED.findall(sample))
    words = (len(_UNSPACED.sub("", sample).split()) + unspaced / _SIGNS_PER_WORD) / max(
        1, len(levels[:1000])
    )
    varied = len(levels) > min(SENTENCE_MIN_LEVELS, blank.rows / 2)
    is_text = not declared and varied and words >= SENTENCE_WORDS
    kind = blank.kind or ("text" if is_text else "cat")
    is_id = len(levels) == blank.rows and kind != "text"
    is_id = is_id and not any(map(str.__contains__, levels, repeat(" ")))
    reason = "has a categorical dtype" if declared else "holds strings"
    reason = "sentences" if kind == "text" else reason
    if marked.any():
        reason += "; blanks and marks such as '?' and 'NA' count as missing"
    useless = _uselessness(counted, "distinct one-word strings" if is_id else "")
    length = len(sample) / max(1, len(levels[:1000]))
    return replace(counted, kind=kind, reason=reason, useless=useless, length=length)


def _uselessness(profile: Profile, looks_like_id: str) -> str:
    if profile.cardinality == 0:
        return "all missing"
    if profile.cardinality == 1 and not profile.missing:
        return "constant"
    return f"a row id ({looks_like_id})" if looks_like_id and profile.rows >= ID_MIN_ROWS else ""

"""Finds out what a column of the training table is."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from autoflow.exceptions import DataWarning
from autoflow.io.limits import check_cell_length
from autoflow.manager import cells
from autoflow.manager.codebook import count_values, rows_by_level, spellings
from autoflow.manager.conversions import read_column, spans_of
from autoflow.manager.date_formats import UNAMBIGUOUS_FORMATS
from autoflow.manager.dates import DateStyle, zone_name
from autoflow.manager.missing_codes import find_missing_codes, is_usual_code, name_codes
from autoflow.manager.numbers import ClockStyle, NumberStyle
from autoflow.manager.profile import Profile
from autoflow.manager.styles import Style, find_style

ID_MIN_ROWS = 100
SENTENCE_WORDS = 5
# A few long answers that repeat are a survey's options, not free text.
SENTENCE_MIN_LEVELS = 20
# Thai, Lao, Burmese, Khmer, Japanese and Chinese put no space between words.
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_SIGNS_PER_WORD = 2
_SAMPLED_LEVELS = 1_000
_CELLS_AT_ONCE = 1_000_000
_EXACT_IN_FLOAT, _LONGEST_INTEGER = 2.0**53, 2.0**64


def profile_column(series: pd.Series, name: str, kind: str | None = None) -> Profile:
    """Profile a column. `kind` is the one that the user gave it, if any."""
    blank = Profile(series.name, name, kind or "", len(series), 0, 0, "")
    if kind == "date" or (kind is None and isinstance(series.dtype, pd.PeriodDtype)):
        series = cells.with_plain_dtype(series)
    dtype = series.dtype
    if kind in (None, "date") and dtype.kind == "M":
        zone = zone_name(pd.DatetimeIndex(series.iloc[:1]).tz)
        style = DateStyle(zone=zone, other_formats=UNAMBIGUOUS_FORMATS, rarer_zones=True)
        return _profile_numbers(series, replace(blank, style=style, reason="dates and times"))
    if kind in (None, "num") and dtype.kind == "m":
        return _profile_numbers(
            series, replace(blank, style=ClockStyle(days=True), reason="durations, in seconds")
        )
    if kind is None and _floats_would_merge(series):
        return _profile_strings(*count_values(series), blank, is_categorical=True)
    if kind in (None, "num") and dtype.kind in "biufM":
        return _profile_numbers(series, replace(blank, style=NumberStyle(), reason="all numbers"))
    values, counts = count_values(series)
    strings = list(filter(str.__instancecheck__, values))
    check_cell_length(max(map(len, strings), default=0), series.name)
    blank = replace(blank, holds_strings=bool(strings))
    is_categorical = isinstance(dtype, pd.CategoricalDtype) or str(dtype).startswith("dictionary")
    if kind in ("num", "date") or (kind is None and not is_categorical):
        # A file's other columns may have shown which decimal mark it uses.
        found, reason = _find_style(values, counts, blank, series.attrs.get("decimal"))
        if found:
            return _profile_numbers(series, replace(blank, style=found, reason=reason))
    return _profile_strings(values, counts, blank, is_categorical)


def profile_plain_numbers(frame: pd.DataFrame, names: Sequence[str]) -> dict[int, Profile]:
    """Do at once what `profile_column` does, for the columns of numbers that need no closer look.

    That makes a wide table quick. The profiles are returned under their columns' positions.
    """
    labels = frame.columns.tolist()
    profiles: dict[int, Profile] = {}
    for positions, numbers in plain_number_batches(frame, range(len(labels))):
        may_be_rounded = (np.abs(numbers) >= _EXACT_IN_FLOAT) & (
            np.abs(numbers) <= _LONGEST_INTEGER
        )
        is_plain = ~(is_usual_code(numbers) | may_be_rounded).any(axis=0)
        positions, numbers = positions[is_plain], numbers[:, is_plain]
        styled = [
            Profile(labels[at], names[at], "num", len(frame), 0, 0, "all numbers", NumberStyle())
            for at in positions
        ]
        spans = spans_of(numbers, are_dates=False)
        profiles.update(zip(positions.tolist(), _with_counts(styled, numbers, spans)))
    return profiles


def plain_number_batches(
    frame: pd.DataFrame, positions: Iterable[int]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Of these columns, yield those with a NumPy dtype of numbers: their positions and floats."""
    dtypes = frame.dtypes.tolist()
    plain = [
        at for at in positions if isinstance(dtypes[at], np.dtype) and dtypes[at].kind in "biuf"
    ]
    step = 1 + _CELLS_AT_ONCE // max(1, len(frame))
    for start in range(0, len(plain), step):
        batch = np.array(plain[start : start + step])
        yield batch, cells.finite(frame.take(batch, axis=1).to_numpy(float))


def _floats_would_merge(series: pd.Series) -> bool:
    """Whether many distinct integers round to the same float, as long serial numbers do."""
    if series.dtype.kind not in "iu":
        return False
    distinct = series.dropna().drop_duplicates()
    return distinct.astype(float).nunique() < 0.9 * len(distinct)


def _find_style(
    values: Sequence[Any], counts: np.ndarray, blank: Profile, decimal: str | None
) -> tuple[Style | None, str]:
    """Return the style that reads the distinct `values`, if any does, and the words for it."""
    if blank.holds_strings and float in set(map(type, values)):
        # A cell that is a fraction already says nothing of the decimal mark in the texts.
        values = ["1" if type(value) is float and value % 1 > 0 else value for value in values]
    texts = cells.as_texts(values)
    counts = counts[texts.is_valid().to_numpy(zero_copy_only=False)]
    texts = texts.drop_null()
    style, doubt = find_style(texts, counts, blank.kind or None, decimal)
    if style is None and blank.kind == "date" and len(texts):
        raise ValueError(
            f"Column {blank.label!r} is described as dates, but no format reads it "
            f"(it starts with {texts[:3].to_pylist()}). Convert it with pandas.to_datetime."
        )
    if style is None:
        plain: dict[str, Style] = {"num": NumberStyle(), "date": DateStyle()}
        return plain.get(blank.kind), "nothing is readable"
    reason = cells.what_is_read(style) + (", saved as text" if blank.holds_strings else "")
    if isinstance(style, NumberStyle) and style.limits:
        reason += "; a value after '<' counts as half of it, and one after '>' as 1% more"
    if doubt:
        warnings.warn(f"Column {blank.label!r}: {doubt}.", DataWarning, stacklevel=2)
        reason += f"; {doubt}"
    return style, reason


def _profile_numbers(series: pd.Series, styled: Profile) -> Profile:
    """Complete the profile of a column of numbers or dates, whose style is known."""
    style, reason = styled.style, styled.reason
    assert style is not None
    kind = "date" if isinstance(style, DateStyle) else "num"
    numbers, odd = cells.to_numbers(series, style)
    # Where the user has said that a column holds numbers, each of them is one.
    may_have_codes = isinstance(style, NumberStyle) and not styled.kind
    if codes := find_missing_codes(numbers) if may_have_codes else ():
        numbers = np.where(np.isin(numbers, codes), np.nan, numbers)
        reason += f"; {name_codes(codes)}, far from all other values, counted as missing"
    are_dates_as_seconds = kind == "num" and series.dtype.kind == "M"
    span = () if are_dates_as_seconds else spans_of(numbers[:, None], kind == "date")[0]
    profile = replace(styled, kind=kind, missing_codes=codes, span=span)
    if series.dtype.kind in "OU":
        # With the range known, cells that are in another form can be read too.
        numbers, odd = read_column(series, profile)
    if odd:
        remedy = "Mend such cells, or put the column under 'cat' in column_descriptions."
        cells.warn_of_odd_cells(profile.label, style, odd, remedy)
        reason += f"; {cells.unreadable(len(odd))}"
    profile = replace(profile, reason=reason, unreadable=len(odd))
    return next(_with_counts([profile], numbers[:, None], [span]))


def _with_counts(
    profiles: Sequence[Profile], numbers: np.ndarray, spans: Sequence[tuple[float, ...]]
) -> Iterator[Profile]:
    """Complete a profile for each column of `numbers`, whose shape is (n_rows, n_columns)."""
    rows, ordered = len(numbers), np.sort(numbers, axis=0)
    is_missing = np.isnan(ordered)
    missing = is_missing.sum(axis=0)
    cardinality = (np.diff(ordered, axis=0) > 0).sum(axis=0) + (missing < rows)
    are_whole = (is_missing | (ordered == np.round(ordered))).all(axis=0)
    count_up = (np.diff(ordered, axis=0) == 1).all(axis=0)
    for at, profile in enumerate(profiles):
        whole = isinstance(profile.style, NumberStyle) and bool(are_whole[at])
        id_kind = "consecutive integers" if whole and count_up[at] else ""
        yield replace(
            profile,
            missing=int(missing[at]),
            cardinality=int(cardinality[at]),
            whole=whole,
            span=spans[at],
            useless=_why_useless(rows, missing[at], cardinality[at], id_kind),
        )


def _profile_strings(
    values: Sequence[Any], counts: np.ndarray, blank: Profile, is_categorical: bool
) -> Profile:
    """Complete the profile of a column of categories or free text."""
    rows = rows_by_level(spellings(values), counts)
    levels, missing = rows.index.tolist(), blank.rows - int(rows.sum())
    sample = levels[:_SAMPLED_LEVELS] or [""]
    joined = " ".join(sample)
    words = (
        len(_UNSPACED.sub("", joined).split()) + len(_UNSPACED.findall(joined)) / _SIGNS_PER_WORD
    )
    is_varied = len(levels) > min(SENTENCE_MIN_LEVELS, blank.rows / 2)
    is_text = not is_categorical and is_varied and words / len(sample) >= SENTENCE_WORDS
    kind = blank.kind or ("text" if is_text else "cat")
    if kind == "text":
        reason = "sentences"
    else:
        reason = "has a categorical dtype" if is_categorical else "holds strings"
    if rows.sum() < counts.sum():
        reason += "; blanks and marks such as '?' and 'NA' count as missing"
    is_all_distinct = kind != "text" and len(levels) == blank.rows
    is_id = is_all_distinct and not any(map(str.__contains__, levels, repeat(" ")))
    id_kind = "distinct one-word strings" if is_id else ""
    return replace(
        blank,
        kind=kind,
        missing=missing,
        cardinality=len(levels),
        singles=int((rows == 1).sum()),
        reason=reason,
        useless=_why_useless(blank.rows, missing, len(levels), id_kind),
        length=len(joined) / len(sample),
    )


def _why_useless(rows: int, missing: int, cardinality: int, id_kind: str) -> str:
    """Return why the column is no feature, or "". `id_kind` says how it looks like an id, if so."""
    if cardinality == 0:
        return "all missing"
    if cardinality == 1 and not missing:
        return "constant"
    return f"a row id ({id_kind})" if id_kind and rows >= ID_MIN_ROWS else ""

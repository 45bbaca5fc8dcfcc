"""What one column of the training table is: its kind, its first group, and why."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from autoflow.manager.cells import as_texts, to_numbers
from autoflow.manager.codebook import factorize, level_of
from autoflow.manager.dates import DateStyle, find_style
from autoflow.manager.limits import check_cell_length
from autoflow.manager.numbers import NumberStyle, readings, strays

# The kind that a column gets when its user puts it in a built-in group.
KIND_OF_GROUP = {
    "num": "num",
    "num_nan": "num",
    "cat": "cat",
    "cat_nan": "cat",
    "highC_cat": "cat",
    "lowR_cat": "cat",
    "date": "date",
    "text": "text",
}
BUILT_IN_GROUPS = frozenset({*KIND_OF_GROUP, "nan", "highR_nan"})
GROUP_ALIASES = {"lowR_nan": "nan"}

ID_MIN_ROWS = 100
SENTENCE_WORDS = 5
# A few long answers that repeat are a survey's options, not free text.
SENTENCE_MIN_LEVELS = 20


@dataclass(frozen=True)
class Profile:
    label: Hashable
    name: str
    kind: str
    rows: int
    missing: int
    cardinality: int
    reason: str
    # How text becomes numbers; None for the kinds "cat" and "text".
    style: NumberStyle | DateStyle | None = None
    whole: bool = False
    holds_strings: bool = False
    useless: str = ""
    group: str = ""

    @property
    def missing_ratio(self) -> float:
        return self.missing / self.rows

    @property
    def may_be_codes(self) -> bool:
        """Whole numbers that repeat, as the codes of categories do."""
        return self.whole and 2 < self.cardinality <= self.rows / 2

    @property
    def is_own_category(self) -> bool:
        """Whole numbers that the user singled out in a new group, for a step of their choice."""
        return self.whole and self.group not in BUILT_IN_GROUPS

    def plain_group(self, nan_threshold: float) -> str:
        """The group by gaps and strings alone, with no regard to dates or sentences."""
        if self.missing:
            return "highR_nan" if self.missing_ratio > nan_threshold else "nan"
        return "cat" if self.is_categorical else "num"

    @property
    def is_categorical(self) -> bool:
        return self.style is None or (self.kind == "date" and self.holds_strings)

    def has_many_levels(self, threshold: float, max_levels: int | None = None) -> bool:
        return self.cardinality / self.rows > threshold or self.cardinality > (max_levels or np.inf)


def profile_column(series: pd.Series, name: str, kind: str | None = None) -> Profile:
    """`kind` is the user's word on the column, if they gave one."""
    blank = Profile(series.name, name, kind or "", len(series), 0, 0, "")
    dtype = series.dtype
    if kind in (None, "date") and dtype.kind == "M":
        zone = pd.DatetimeIndex(series.iloc[:1]).tz or "UTC"
        return _of_numbers(series, blank, DateStyle(zone=zone), "dates and times")
    if kind in (None, "num") and dtype.kind in "biufmM":
        return _of_numbers(series, blank, NumberStyle(), "all numbers")
    codes, uniques = factorize(series)
    check_cell_length(max((len(v) for v in uniques if isinstance(v, str)), default=0), series.name)
    blank = replace(blank, holds_strings=any(isinstance(value, str) for value in uniques))
    declared = isinstance(dtype, pd.CategoricalDtype) or str(dtype).startswith("dictionary")
    if kind in ("num", "date") or (kind is None and not declared):
        style, reason = _find_style(uniques, blank)
        if style:
            return _of_numbers(series, blank, style, reason)
    return _of_strings(codes, uniques, blank, declared)


def _find_style(
    uniques: Sequence[Any], blank: Profile
) -> tuple[NumberStyle | DateStyle | None, str]:
    texts = as_texts(uniques).drop_null()
    saved = " saved as text" if blank.holds_strings else ""
    if blank.kind != "date" and (found := list(readings(texts))):
        style, numbers = found[0]
        remark = ""
        if len(found) > 1 and (numbers != found[1][1]).any() and "." not in texts[0].as_py():
            remark = _warn(blank, "commas could mark decimals or thousands; thousands were taken")
        unit = f", in {style.unit}" if style.unit else ""
        return style, f"numbers{saved}{unit}{remark}"
    if blank.kind == "num":
        return NumberStyle(), f"numbers{saved}"
    dates, remark = find_style(texts.to_numpy(zero_copy_only=False))
    if dates:
        return dates, f"dates{saved} ({dates.format}){_warn(blank, remark) if remark else ''}"
    if blank.kind == "date":
        raise ValueError(
            f"Column {blank.label!r} is described as dates, but no one format reads all of it "
            f"(it starts with {texts[:3].to_pylist()}). Convert it with pandas.to_datetime."
        )
    if stray := strays(texts):
        _warn(
            blank,
            f"nearly all values are numbers, but {stray[0]!r} is not, so it is read as categories. "
            'Mend such cells, or settle it with column_descriptions ("num" or "cat")',
        )
    return None, ""


def _warn(blank: Profile, remark: str) -> str:
    warnings.warn(f"Column {blank.label!r}: {remark}.", stacklevel=2)
    return f"; {remark}"


def _of_numbers(
    series: pd.Series, blank: Profile, style: NumberStyle | DateStyle, reason: str
) -> Profile:
    numbers, unread = to_numbers(series, style)
    if unread:
        reason += _warn(blank, f"values such as {unread[0]!r} are not numbers and count as missing")
    distinct = np.unique(numbers[~np.isnan(numbers)])
    kind = "date" if isinstance(style, DateStyle) else "num"
    whole = kind == "num" and bool((distinct == np.round(distinct)).all())
    counts_up = whole and len(distinct) == blank.rows and np.ptp(distinct) == blank.rows - 1
    counted = replace(blank, missing=int(np.isnan(numbers).sum()), cardinality=len(distinct))
    useless = _uselessness(counted, "consecutive integers" if counts_up else "")
    return replace(counted, kind=kind, style=style, whole=whole, reason=reason, useless=useless)


def _of_strings(
    codes: np.ndarray, uniques: Sequence[Any], blank: Profile, declared: bool
) -> Profile:
    spelled = [level_of(value) for value in uniques]
    levels = [level for level in dict.fromkeys(spelled) if level is not None]
    missing = int(np.array([level is None for level in spelled] + [True])[codes].sum())
    counted = replace(blank, missing=missing, cardinality=len(levels))
    words = np.mean([len(level.split()) for level in levels[:1000]] or [0])
    varied = len(levels) > min(SENTENCE_MIN_LEVELS, blank.rows / 2)
    is_text = not declared and varied and words >= SENTENCE_WORDS
    kind = blank.kind or ("text" if is_text else "cat")
    is_id = len(levels) == blank.rows and not any(" " in level for level in levels)
    reason = "has a categorical dtype" if declared else "holds strings"
    reason = "sentences" if kind == "text" else reason
    if None in spelled:
        reason += "; blanks and marks such as '?' and 'NA' count as missing"
    useless = _uselessness(counted, "distinct one-word strings" if is_id else "")
    return replace(counted, kind=kind, reason=reason, useless=useless)


def _uselessness(profile: Profile, looks_like_id: str) -> str:
    if profile.cardinality == 0:
        return "all missing"
    if profile.cardinality == 1 and not profile.missing:
        return "constant"
    return f"a row id ({looks_like_id})" if looks_like_id and profile.rows >= ID_MIN_ROWS else ""

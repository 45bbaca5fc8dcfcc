"""Numbers that were saved as text."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

GAP_MARKS = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "<NA>", "#N/A", "\\N"}
)
# Among categories these can be real answers. Among numbers or dates they cannot.
WEAK_GAP_MARKS = frozenset(
    {"None", "none", "na", "NAN", "-", "--", ".", "\u2013", "\u2014", "missing", "unknown"}
    | {"#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "inf", "-inf", "Inf", "-Inf", "Infinity"}
)
_ALL_GAP_MARKS = pa.array(sorted(GAP_MARKS | WEAK_GAP_MARKS))
_SPACES = " \u00a0\u202f"
_CURRENCY = "[$€£¥₹]"
_UNIT = re.compile(rf"{_CURRENCY}|%$|(?<=\d[{_SPACES}])[^\W\d]{{1,12}}$")
_SAMPLE = 200
_NUMBERS_FOR_A_STRAY = 20


@dataclass(frozen=True)
class NumberStyle:
    decimal: str = "."
    unit: str = ""

    def parse(self, texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """The numbers in `texts`, which `without_gaps` has cleaned, and which were unreadable."""
        point = re.escape(self.decimal)
        thousands = f"[{',' if self.decimal == '.' else '.'}'\u2019{_SPACES}]"
        # A leading zero marks a code, such as "00501", not a quantity.
        whole = rf"(0|[1-9]\d*|[1-9]\d{{0,2}}({thousands}\d{{3}})+)"
        pattern = rf"^[-+]?({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d{{1,3}})?$"
        if self.unit:
            unit = f"[{_SPACES}]*{re.escape(self.unit)}[{_SPACES}]*"
            texts = pc.replace_substring_regex(texts, unit, "")
        readable = pc.match_substring_regex(texts, pattern)
        if not pc.all(readable, min_count=0).as_py():
            texts = _respell(texts)
            readable = pc.match_substring_regex(texts, pattern)
        digits = pc.replace_substring_regex(pc.if_else(readable, texts, None), thousands, "")
        numbers = pc.replace_substring(digits, self.decimal, ".").cast(pa.float64())
        unreadable = pc.invert(readable.fill_null(True))
        return numbers.to_numpy(zero_copy_only=False), unreadable.to_numpy(zero_copy_only=False)


def without_gaps(texts: pa.Array) -> pa.Array:
    """Trimmed, with null for every mark of a missing number or date."""
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.is_in(texts, _ALL_GAP_MARKS), None, texts)


def readings(texts: pa.Array, decimals: str = ".,") -> Iterator[tuple[NumberStyle, np.ndarray]]:
    """Each style in which all of `texts` are numbers, with the numbers."""
    sample = texts.drop_null()[:_SAMPLE]
    if not len(sample):
        return
    found = _UNIT.search(sample[0].as_py())
    for decimal in decimals:
        style = NumberStyle(decimal, found.group() if found else "")
        if not style.parse(sample)[1].any():
            numbers, unreadable = style.parse(texts)
            if not unreadable.any():
                yield style, numbers


def strays(texts: pa.Array) -> list[str]:
    """The few of these distinct `texts` that keep the rest from being numbers, if they are few."""
    if len(texts) < _NUMBERS_FOR_A_STRAY or NumberStyle().parse(texts[:_SAMPLE])[1].mean() > 0.5:
        return []
    unread = texts.filter(NumberStyle().parse(texts)[1]).to_pylist()
    are_codes = any(text.isdigit() for text in unread)
    return [] if are_codes or len(unread) * _NUMBERS_FOR_A_STRAY > len(texts) else unread


def _respell(texts: pa.Array) -> pa.Array:
    """Full-width digits, typographic and accountants' minus signs, and true and false."""
    is_wide = pc.match_substring_regex(texts, "[\uff10-\uff19]")
    texts = pc.if_else(is_wide, pc.utf8_normalize(texts, "NFKC"), texts)
    for pattern, plain in (
        ("^\u2212", "-"),
        (r"^\((.*)\)$", r"-\1"),
        (r"^(.*\d)-$", r"-\1"),
        ("(?i)^true$", "1"),
        ("(?i)^false$", "0"),
    ):
        texts = pc.replace_substring_regex(texts, pattern, plain)
    return texts

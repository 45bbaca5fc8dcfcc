"""Parses numbers that were saved as text, and knows the marks that stand for a missing value."""

from __future__ import annotations

import re
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

MISSING_MARKS = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "<NA>", "#N/A", "\\N"}
)
# Among categories these can be real answers. Among numbers or dates they cannot.
WEAK_MISSING_MARKS = frozenset(
    {"None", "none", "na", "NAN", "-", "--", ".", "\u2013", "\u2014", "missing", "unknown"}
    | {"#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "inf", "-inf", "Inf", "-Inf", "Infinity"}
)
DECIMAL_MARKS = (".", ",")
SPACES = " \u00a0\u202f"
CURRENCY = r"[A-Z]{1,2}\$|[$€£¥₹₩₽]|^(?:USD|EUR|GBP|CHF|INR|JPY|Rs\.?)"
_OTHER_MISSING_MARKS = {"n.a.", "n/d", "#NA", "#NAME?", "#NULL!", "#NV", "..", "...", "---"}
# Among numbers and dates, a mark's case does not matter.
_ALL_MISSING_MARKS = pa.array(
    [
        in_case(mark)
        for mark in sorted(MISSING_MARKS | WEAK_MISSING_MARKS | _OTHER_MISSING_MARKS)
        for in_case in (str, str.lower, str.upper, str.capitalize)
    ]
)
# Typographic and accountants' minus signs, and true and false, with their plain spellings.
RESPELLINGS = {
    "^\u2212": "-",
    r"^\((.*)\)$": r"-\1",
    r"^(.*\d)-$": r"-\1",
    "(?i)^true$": "1",
    "(?i)^false$": "0",
}
_FULL_WIDTH_DIGIT = "[\uff10-\uff19]"
_NEEDS_RESPELLING = f"^(?:[\u2212(]|.{{1,40}}-$|.{{0,9}}{_FULL_WIDTH_DIGIT}|(?i:true|false)$)"


def matches(texts: pa.Array, pattern: str) -> np.ndarray:
    """Return a mask of the texts in which the regular expression is found."""
    found = pc.match_substring_regex(texts, pattern)
    return found.fill_null(False).to_numpy(zero_copy_only=False)


def without_missing_marks(texts: pa.Array) -> pa.Array:
    """Trim the texts, and put null for every mark of a missing number or date."""
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.is_in(texts, _ALL_MISSING_MARKS), None, texts)


def parse_numbers(texts: pa.Array, decimal: str) -> np.ndarray:
    """Return the number that each text spells with this decimal mark, or NaN if it spells none."""
    if decimal == ".":
        with suppress(pa.ArrowInvalid):
            return texts.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
    numbers = _parse_digits(texts, decimal)
    unread = np.flatnonzero(np.isnan(numbers))
    retried = unread[matches(texts.take(unread), _NEEDS_RESPELLING)]
    if len(retried):
        numbers[retried] = _parse_digits(_respell(texts.take(retried)), decimal)
    return numbers


def _parse_digits(texts: pa.Array, decimal: str) -> np.ndarray:
    point = re.escape(decimal)
    thousands_mark = f"[{',' if decimal == '.' else '.'}'\u2019{SPACES}]"
    whole = rf"\d+|[1-9]\d{{0,2}}({thousands_mark}\d{{3}})+"
    if decimal == ".":
        whole += r"|[1-9]\d?(,\d\d)+,\d{3}"  # India groups digits as in 12,50,000.
    readable = matches(texts, rf"^[-+]?(({whole})({point}\d*)?|{point}\d+)([eE][-+]?\d+)?$")
    digits = pc.replace_substring_regex(texts.filter(readable), thousands_mark, "")
    numbers = np.full(len(texts), np.nan)
    numbers[readable] = pc.replace_substring(digits, decimal, ".").cast(pa.float64())
    return numbers


def _respell(texts: pa.Array) -> pa.Array:
    is_full_width = matches(texts, _FULL_WIDTH_DIGIT)
    texts = pc.if_else(is_full_width, pc.utf8_normalize(texts, "NFKC"), texts)
    for pattern, plain in RESPELLINGS.items():
        texts = pc.replace_substring_regex(texts, pattern, plain)
    return texts

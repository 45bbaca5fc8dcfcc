"""Numbers, amounts and times of day that were saved as text."""

from __future__ import annotations

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autoflow.records import record

GAP_MARKS = frozenset(
    {"", "?", "NA", "N/A", "n/a", "NaN", "nan", "NaT", "NULL", "null", "<NA>", "#N/A", "\\N"}
)
# Among categories these can be real answers. Among numbers or dates they cannot.
WEAK_GAP_MARKS = frozenset(
    {"None", "none", "na", "NAN", "-", "--", ".", "\u2013", "\u2014", "missing", "unknown"}
    | {"#DIV/0!", "#VALUE!", "#REF!", "#NUM!", "inf", "-inf", "Inf", "-Inf", "Infinity"}
)
DECIMAL_MARKS = (".", ",")
_ALL_GAP_MARKS = pa.array(sorted(GAP_MARKS | WEAK_GAP_MARKS))
_SPACES = " \u00a0\u202f"
# Only money stands in front: other letters there make a code, such as "A12".
_UNIT = re.compile(
    r"(?:[A-Z]{1,2}\$|[$€£¥₹₩₽]|^(?:USD|EUR|GBP|CHF|INR|JPY|Rs\.?))(?=[-\s\d.]|$)"
    r"|(?<=[\d\s])(?:%|°?[^\W\d][^\d\s]{0,11})$"
)
_PLAIN = re.compile(r"-?[0-9]{1,20}(\.[0-9]+)?")
_CLOCK = r"(?i)^\d{1,3}:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?$"


@record("number style")
@dataclass(frozen=True)
class NumberStyle:
    decimal: str = "."
    unit: str = ""

    def check_saved(self) -> None:
        if self.decimal not in DECIMAL_MARKS or not isinstance(self.unit, str):
            raise ValueError("a number's style needs the decimal mark '.' or ',', and a unit.")

    def parse_plain(self, text: str) -> float | None:
        """`parse` for one text of the commonest kind, without Arrow's set-up; else None."""
        return float(text) if self.decimal == "." and _PLAIN.fullmatch(text) else None

    def parse(self, texts: pa.Array) -> np.ndarray:
        """The numbers in `texts`, which `without_gaps` has cleaned; NaN where there is none."""
        if self.unit:
            unit = re.escape(self.unit.removesuffix("s") if len(self.unit) > 2 else self.unit)
            plural = "s?" if len(self.unit) > 2 else ""
            texts = pc.replace_substring_regex(texts, f"[{_SPACES}]*{unit}{plural}[{_SPACES}]*", "")
        if self.decimal == ".":
            with suppress(pa.ArrowInvalid):
                return texts.cast(pa.float64()).to_numpy(zero_copy_only=False)
        point = re.escape(self.decimal)
        group = f"[{',' if self.decimal == '.' else '.'}'\u2019{_SPACES}]"
        whole = rf"(\d+|[1-9]\d{{0,2}}({group}\d{{3}})+"
        whole += r"|[1-9]\d?(,\d\d)+,\d{3})" if self.decimal == "." else ")"  # lakhs and crores
        pattern = rf"^[-+]?({whole}({point}\d*)?|{point}\d+)([eE][-+]?\d+)?$"
        readable = pc.match_substring_regex(texts, pattern)
        if not pc.all(readable, min_count=0).as_py():
            texts = _respell(texts)
            readable = pc.match_substring_regex(texts, pattern)
        digits = pc.replace_substring_regex(pc.if_else(readable, texts, None), group, "")
        numbers = pc.replace_substring(digits, self.decimal, ".").cast(pa.float64())
        return numbers.to_numpy(zero_copy_only=False)


@record("clock style")
@dataclass(frozen=True)
class ClockStyle:
    """Times of day and durations, such as "22:20", "9:05 PM" and "31:04:10", as seconds."""

    def parse(self, texts: pa.Array) -> np.ndarray:
        clocks = pc.if_else(pc.match_substring_regex(texts, _CLOCK), pc.ascii_lower(texts), None)
        bare = pc.replace_substring_regex(pc.ascii_rtrim(clocks, " apm"), r"^\d+:\d+$", r"\0:00")
        spans = pd.to_timedelta(bare.to_numpy(zero_copy_only=False), errors="coerce")
        seconds = spans.total_seconds().to_numpy(float)
        half_day = 12 * 3600
        for ending, start in (("am", 0), ("pm", half_day)):
            marked = pc.ends_with(clocks, ending).fill_null(False).to_numpy(zero_copy_only=False)
            seconds = np.where(marked, seconds % half_day + start, seconds)
        return seconds


def without_gaps(texts: pa.Array) -> pa.Array:
    """Trimmed, with null for every mark of a missing number or date."""
    texts = pc.utf8_trim_whitespace(texts)
    return pc.if_else(pc.is_in(texts, _ALL_GAP_MARKS), None, texts)


def usual_unit(sample: list[str]) -> str:
    """The currency or unit that most amounts in `sample` carry, if there is one."""
    sample = [text for text in sample if any(map(str.isdigit, text))]
    units = [found.group() for found in map(_UNIT.search, sample) if found]
    counts = Counter(unit.removesuffix("s") or unit for unit in units)
    for stem, count in counts.most_common(1):
        if count > len(sample) / 2:
            return max(unit for unit in units if unit in (stem, f"{stem}s"))
    return ""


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

"""The styles in which a column of text spells numbers, amounts, times of day or durations."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from autoflow.io.numbers import CURRENCY, DECIMAL_MARKS, SPACES, matches, parse_numbers
from autoflow.records import record

# The sign in front of a value that lies past a limit, such as a laboratory's "<0.01".
LIMIT_SIGN = r"^(?:[<>]=?|[≤≥]) *"
# Only money stands in front: other letters there make a code, such as "A12".
_UNIT = re.compile(rf"(?:{CURRENCY})(?=[-\s\d.]|$)|(?<=[\d\s])(?:%|°?[^\W\d][^\d\s]{{0,11}})$")
_PLAIN = re.compile(r"-?[0-9]{1,20}(\.[0-9]+)?")
_CLOCK = r"(?i)^\d{1,3}:\d\d(:\d\d(\.\d+)?)?( ?[ap]m)?$"
_MINUTES_AND_SECONDS = r"^(\d\d?:\d\d(?:\.\d+)?)$"
_DAYS_AND_CLOCK = r"^-?\d{1,4} days?(,? \+?\d\d?:\d\d:\d\d(\.\d+)?)?$"
_HALF_DAY = 12 * 3600


@record("number style")
@dataclass(frozen=True)
class NumberStyle:
    """Numbers with one decimal mark, and at most one unit or currency."""

    decimal: str = "."
    unit: str = ""
    # Whether "<0.01" is read, as half of the limit, and ">100", as 1% more than the limit.
    limits: bool = False

    def check_saved(self) -> None:
        if self.decimal not in DECIMAL_MARKS or not isinstance(self.unit, str):
            raise ValueError("a number's style needs the decimal mark '.' or ',', and a unit.")

    def parse(self, texts: pa.Array) -> np.ndarray:
        """Return the numbers in `texts`, which are trimmed, with NaN where there is none."""
        if self.unit:
            is_word = len(self.unit) > 2
            unit = (
                re.escape(self.unit.removesuffix("s")) + "s?" if is_word else re.escape(self.unit)
            )
            texts = pc.replace_substring_regex(texts, f"[{SPACES}]*{unit}[{SPACES}]*", "")
        if not self.limits:
            return parse_numbers(texts, self.decimal)
        numbers = parse_numbers(pc.replace_substring_regex(texts, LIMIT_SIGN, ""), self.decimal)
        shifts = np.select([matches(texts, "^<[^=]"), matches(texts, "^>[^=]")], [-0.5, 0.01])
        return np.where(shifts == 0, numbers, numbers + shifts * np.abs(numbers))

    def parse_plain(self, text: str) -> float | None:
        """Parse one text of the commonest kind without Arrow's set-up, or return None."""
        return float(text) if self.decimal == "." and _PLAIN.fullmatch(text) else None


@record("clock style")
@dataclass(frozen=True)
class ClockStyle:
    """Times of day and durations, such as "22:20", "9:05 PM" and "31:04:10", read as seconds."""

    # Whether "59:30" is minutes and seconds, and not hours and minutes.
    minutes_first: bool = False
    # Whether "1 day, 7:00:00" is read.
    days: bool = False

    def parse(self, texts: pa.Array) -> np.ndarray:
        """Return the seconds in `texts`, which are trimmed, with NaN where there are none."""
        if self.minutes_first:
            texts = pc.replace_substring_regex(texts, _MINUTES_AND_SECONDS, r"0:\1")
            texts = pc.replace_substring_regex(texts, r"^0:(\d):", r"0:0\1:")
        is_readable = matches(texts, _CLOCK) | (self.days & matches(texts, _DAYS_AND_CLOCK))
        clocks = pc.if_else(is_readable, pc.ascii_lower(texts), None)
        bare = pc.replace_substring_regex(pc.ascii_rtrim(clocks, " apm"), r"^\d+:\d+$", r"\0:00")
        spans = pd.to_timedelta(bare.to_numpy(zero_copy_only=False), errors="coerce")
        seconds = spans.total_seconds().to_numpy(float)
        for ending, start in (("am$", 0), ("pm$", _HALF_DAY)):
            seconds = np.where(matches(clocks, ending), seconds % _HALF_DAY + start, seconds)
        return seconds

    def parse_plain(self, text: str) -> None:
        """Return None, since a clock has no quicker way than `parse`."""


def usual_unit(sample: list[str]) -> str:
    """Return the currency or unit that most amounts in `sample` carry, or "" if there is none."""
    amounts = [text for text in sample if any(map(str.isdigit, text))]
    units = [found.group() for found in map(_UNIT.search, amounts) if found]
    singulars = Counter(unit.removesuffix("s") or unit for unit in units)
    for singular, count in singulars.most_common(1):
        if count > len(amounts) / 2:
            return f"{singular}s" if f"{singular}s" in units else singular
    return ""

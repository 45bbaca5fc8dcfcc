"""The one rule for whether a column of text holds numbers, times or dates, and in which style."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from autoflow.manager.dates import DateStyle, date_styles
from autoflow.manager.numbers import DECIMAL_MARKS, ClockStyle, NumberStyle, usual_unit

Style = NumberStyle | ClockStyle | DateStyle

ODD_SHARE = 0.05
_SAMPLE = 200


class Reading(NamedTuple):
    style: Style
    numbers: np.ndarray


def nearly_all(read: np.ndarray, counts: np.ndarray) -> bool:
    """Whether the values that were not read are a few odd ones, and not the column's categories.

    `read` and `counts` have an entry for each distinct value.
    """
    odd = ~read
    few = odd.mean() <= ODD_SHARE or counts[odd].sum() <= ODD_SHARE * counts.sum()
    return bool(few and odd.sum() < read.sum())


def best_readings(
    texts: pa.Array,
    counts: np.ndarray,
    kind: str | None = None,
    decimals: Sequence[str] = DECIMAL_MARKS,
    dates: bool = True,
) -> list[Reading]:
    """The readings of distinct `texts` that read the most cells, the more usual first.

    There are none unless nearly all are read, or the user declared the `kind` "num" or "date".
    """
    if not len(texts):
        return []
    sample = texts.take(np.arange(0, len(texts), 1 + len(texts) // _SAMPLE))
    for family in _families(sample.to_pylist(), kind, decimals, dates):
        shares = [np.mean(~np.isnan(style.parse(sample))) for style in family]
        # The sample only spares work: a style that does far worse on it cannot win.
        least = max(0.25 if kind is None else 0, max(shares, default=0) / 2)
        readings = [Reading(s, s.parse(texts)) for s, share in zip(family, shares) if share > least]
        cells = [counts[~np.isnan(reading.numbers)].sum() for reading in readings]
        best = [reading for reading, count in zip(readings, cells) if count == max(cells)]
        if best and (kind or _is_convincing(best[0], texts, counts)):
            return best
    return []


def rival(readings: Sequence[Reading]) -> Reading | None:
    """One that reads as many cells as the first, but as other values."""
    first = readings[0].numbers
    return next((r for r in readings[1:] if not np.array_equal(r.numbers, first, True)), None)


def _families(
    sample: list[str], kind: str | None, decimals: Sequence[str], dates: bool
) -> Iterator[list[Style]]:
    if kind != "date":
        unit = usual_unit(sample)
        clock = [ClockStyle()] if any(":" in text for text in sample) else []
        yield [*(NumberStyle(decimal, unit) for decimal in decimals), *clock]
    if kind != "num" and dates:
        yield list(date_styles(sample, declared=kind == "date"))


def _is_convincing(reading: Reading, texts: pa.Array, counts: np.ndarray) -> bool:
    read = ~np.isnan(reading.numbers)
    if isinstance(reading.style, NumberStyle):
        # A leading zero marks a code, such as "00501", not a quantity.
        padded = pc.match_substring_regex(texts, r"^[-+]?0\d").to_numpy(zero_copy_only=False)
        if padded.any() and pc.all(pc.utf8_is_digit(texts.filter(read))).as_py():
            return False
        read &= ~padded
    return nearly_all(read, counts)

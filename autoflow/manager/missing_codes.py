"""Finds numbers such as -999 and 9999 that stand for a missing value."""

from __future__ import annotations

import numpy as np

_WHOLE = [*(10.0**digits - 1 for digits in range(2, 11)), 997, 998, 9997, 9998]
# Only below zero is 99.99 a code. Above, it is a price.
_FRACTIONS = np.array([99.9, 999.9, 9999.9, -99.9, -999.9, -9999.9, -99.99, -999.99, -9999.99])
# A column of float32 holds 999.9 as a slightly different number.
_CODES = np.unique([*_WHOLE, *np.negative(_WHOLE), *_FRACTIONS, *_FRACTIONS.astype(np.float32)])
_MIN_ROWS = 20
# A code lies this many times the range of the other values away from them.
_MIN_DISTANCE = 4


def is_usual_code(numbers: np.ndarray) -> np.ndarray:
    positions = np.searchsorted(_CODES, numbers).clip(max=len(_CODES) - 1)
    return _CODES[positions] == numbers


def find_missing_codes(numbers: np.ndarray) -> tuple[float, ...]:
    """Return the usual codes that lie far from all other values of a column."""
    is_code = is_usual_code(numbers)
    others = numbers[~is_code & ~np.isnan(numbers)]
    if not is_code.any() or len(others) < _MIN_ROWS or others.min() == others.max():
        return ()
    least, most = others.min(), others.max()
    spread = most - least
    # Among prices such as 19, 49 and 199, there is nothing special about 999.
    end_in_nine = np.mean(np.floor(np.unique(others)) % 10 == 9) > 0.5
    found: set[float] = set()
    for code, count in zip(*np.unique(numbers[is_code], return_counts=True)):
        if code > 0:
            # Once, 99 or 999 may well be the end of a long tail, and 999999999 an outlier.
            is_usual = (count > 1 or 9997 <= code <= 9_999_999) and not end_in_nine
            is_code_here = is_usual and code > max(most + _MIN_DISTANCE * spread, 2 * most)
        else:
            # Once, -99 may be a refund. If it repeats, a shorter distance will do.
            is_far = code < min(least - (1 if count > 1 else _MIN_DISTANCE) * spread, 2 * least)
            is_code_here = is_far or (count > 1 and least >= 0)
        if is_code_here:
            found.add(spelled := round(float(code), 2))
            found.add(float(np.float32(spelled)) if spelled % 1 else spelled)
    return tuple(sorted(found))


def name_codes(codes: tuple[float, ...]) -> str:
    return " and ".join(dict.fromkeys(str(round(code, 2)).removesuffix(".0") for code in codes))

"""Finds numbers such as -999 and 9999 that stand for a missing value."""

from __future__ import annotations

import numpy as np

_NINES = [float("9" * digits) for digits in range(2, 8)]
_USUAL = np.array([*_NINES, 998, 9998, 99.9, 999.9, 9999.9])
# A column of float32 holds 999.9 as a slightly different number.
_CODES = np.unique([_USUAL, -_USUAL, _USUAL.astype(np.float32), -_USUAL.astype(np.float32)])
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
    margin = _MIN_DISTANCE * (most - least)
    found: set[float] = set()
    for code, count in zip(*np.unique(numbers[is_code], return_counts=True)):
        if code < 0:
            is_far = least >= 0 or code < min(least - margin, 2 * least)
        else:
            # Once, 99 or 999 may well be the largest value of a long tail.
            is_far = (count > 1 or code >= 9999) and code > max(most + margin, 2 * most)
        if is_far:
            found |= {round(float(code), 1), float(np.float32(code))}
    return tuple(sorted(found))


def name_codes(codes: tuple[float, ...]) -> str:
    return " and ".join(dict.fromkeys(f"{code:.1f}".removesuffix(".0") for code in codes))

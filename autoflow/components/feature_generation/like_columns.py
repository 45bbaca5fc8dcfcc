"""Finds columns that measure the same thing, such as `bill_1` to `bill_6`, by their names."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

# The sum of two columns is tried anyway. More than a year's months are seldom parts of one amount.
MIN_COLUMNS, MAX_COLUMNS = 3, 12
_WORD = re.compile(r"\d+|[A-Z]+(?![a-z])|[A-Z]?[^\W\dA-Z_]+")


def like_named(names: Sequence[str]) -> list[tuple[int, ...]]:
    """Return the positions of each set of names that differ in just one word or number."""
    sets: dict[tuple[tuple[str, ...], ...], list[int]] = defaultdict(list)
    for position, name in enumerate(names):
        words = tuple(word.lower() for word in _WORD.findall(name))
        for at in range(len(words) if len(words) > 1 else 0):
            sets[words[:at], words[at + 1 :]].append(position)
    return sorted({tuple(own) for own in sets.values() if MIN_COLUMNS <= len(own) <= MAX_COLUMNS})

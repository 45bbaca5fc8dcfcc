"""Formats values and shares for the messages of the diagnostics."""

from __future__ import annotations

import numpy as np

from autoflow.manager.profile import Profile

_LONGEST_LEVEL = 30


def number(value: float, kind: str = "num") -> str:
    """Format a value of a column of this `kind`. A date is given in seconds."""
    if kind == "date":
        return str(np.datetime64(int(value), "s").astype("datetime64[D]"))
    return f"{value:,.0f}" if 1_000 <= abs(value) < 1e12 else f"{value:.4g}"


def cell(value: float, profile: Profile) -> str:
    """Format a value of a column that is read as numbers. A rank is shown as its category."""
    if profile.ordered_levels:
        return level(profile.ordered_levels[round(value)])
    return number(value, profile.kind)


def count(number: int, noun: str) -> str:
    """Put a number before a noun whose plural ends in "s"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def share(value: float) -> str:
    """Format a percentage, which is never rounded to 0% or 100%."""
    if 0 < value < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= value < 1 else f"{value:.0%}"


def level(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_LEVEL else text[: _LONGEST_LEVEL - 1] + "…")

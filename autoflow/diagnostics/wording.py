"""Values and shares as the checks' sentences show them."""

from __future__ import annotations

import numpy as np

_LONGEST_LEVEL = 30


def number(value: float, kind: str = "num") -> str:
    """`kind` is the column's. A date is held as seconds."""
    if kind == "date":
        return str(np.datetime64(int(value), "s").astype("datetime64[D]"))
    return f"{value:,.0f}" if 1_000 <= abs(value) < 1e12 else f"{value:.4g}"


def share(value: float) -> str:
    """Only none is 0%, and only all is 100%."""
    if 0 < value < 0.005:
        return "under 1%"
    return "over 99%" if 0.995 <= value < 1 else f"{value:.0%}"


def level(text: str) -> str:
    return repr(text if len(text) <= _LONGEST_LEVEL else text[: _LONGEST_LEVEL - 1] + "…")

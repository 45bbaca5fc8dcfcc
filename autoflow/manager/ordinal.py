"""Ordered categories under a monotonic constraint, which are read as their ranks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from autoflow.manager.codebook import Codebook, spellings
from autoflow.manager.numbers import NumberStyle
from autoflow.manager.profile import Profile


def declared_order(series: pd.Series, constraint: Any) -> tuple[str, ...]:
    """Return a column's levels from lowest to highest, or nothing if it has no declared order.

    The order is the column's entry in `monotonic_cst` if that is a list, and else its dtype's.
    """
    if pd.api.types.is_list_like(constraint):
        return tuple(spellings(list(constraint)))
    if isinstance(series.dtype, pd.CategoricalDtype) and series.dtype.ordered:
        return tuple(spellings(series.dtype.categories.tolist()))
    return ()


def as_ranks(profile: Profile, series: pd.Series, levels: Sequence[str]) -> Profile:
    """Return the profile of a number column, which holds each cell's position among `levels`."""
    ranks, unlisted = read_ranks(series, tuple(levels))
    if unlisted:
        raise ValueError(
            f"monotonic_cst lists the categories of {profile.label!r} in order, but lacks "
            f"{unlisted[:5]}. Add them in their places."
        )
    return replace(
        profile,
        kind="num",
        style=NumberStyle(),
        ordered_levels=tuple(levels),
        missing=int(np.isnan(ranks).sum()),
        reason="ordered categories, read as their ranks for monotonic_cst",
        whole=False,
        holds_strings=False,
        missing_codes=(),
        span=(),
        unreadable=0,
    )


def read_ranks(values: Any, levels: tuple[str, ...]) -> tuple[np.ndarray, list[str]]:
    """Return ranks, with NaN for missing and unknown categories; and those unknown categories."""
    codes, texts = codebook_of(levels).read(values)
    ranks = np.where((codes >= 0) & (codes < len(levels)), codes, np.nan)
    return ranks, texts[len(levels) :].tolist()


@lru_cache(maxsize=256)
def codebook_of(levels: tuple[str, ...]) -> Codebook:
    return Codebook(list(levels), other_forms=True)

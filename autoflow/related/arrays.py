"""Columns as plain arrays. To predict one row, a Series for each would cost more than the work."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from autoflow.manager.codebook import factorize, spellings

# A NumPy array, or one of pandas' own.
Cells = Any
_FEW_CELLS = 64


def cells_of(series: pd.Series) -> Cells:
    return series.values if isinstance(series.dtype, np.dtype) else series.array


def is_plain(cells: Cells, kinds: str) -> bool:
    """Whether it is a NumPy array of one of these kinds of dtype."""
    return isinstance(cells, np.ndarray) and cells.dtype.kind in kinds


def spelled(cells: Cells) -> tuple[np.ndarray, list[str]]:
    """Each cell's position among some texts, or -1 if it is null; and those texts.

    A text may stand more than once, and may be a mark of a missing value.
    """
    if len(cells) <= _FEW_CELLS and not is_plain(cells, "mM"):
        values = ["" if value is None else value for value in cells.tolist()]
        return np.arange(len(values)), spellings(values)
    positions, values = factorize(cells)
    return positions, spellings(values)


def spread(values: np.ndarray, rows: np.ndarray | None, missing: Any) -> np.ndarray:
    """`values[rows]`, with `missing` where a row is -1. With None, all values."""
    return values if rows is None else np.concatenate([values, [missing]])[rows]

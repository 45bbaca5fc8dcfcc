"""A table as the checks see it: one of the user's columns at a time, on a sample of rows."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
import pandas as pd

from autoflow.manager.profile import Profile
from autoflow.manager.table import Block, Table

_FEWEST_ROWS = 300


def columns_of(table: Table) -> Iterator[tuple[Profile, Block, int]]:
    """Each column of a table that a schema has read, with its block and its position there."""
    for block in table.blocks:
        for at, column in enumerate(block.columns):
            assert column.profile is not None
            yield column.profile, block, at


def labels_of(table: Table) -> pd.Index:
    labels = [profile.label for profile, _, _ in columns_of(table)]
    return pd.Index(labels, name="column", tupleize_cols=False)


def numbers_of(table: Table) -> np.ndarray:
    """All columns side by side, with codes for strings and NaN for missing values."""
    return np.hstack([np.empty((table.rows, 0)), *(block.numbers() for block in table.blocks)])


def shuffled_sample(table: Table, most_rows: int, most_cells: int) -> np.ndarray:
    """Positions of rows in a random order, which is the same every time."""
    affordable = max(_FEWEST_ROWS, most_cells // max(1, len(table.columns)))
    count = min(table.rows, most_rows, affordable)
    return np.random.default_rng(0).choice(table.rows, count, replace=False)

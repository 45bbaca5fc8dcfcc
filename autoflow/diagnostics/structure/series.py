"""Arranges rows in time order as series: one for each customer, or each shop and product."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from autoflow.diagnostics.structure.entities import KeyColumn

_SEARCHED_ROWS = 30_000
_MOST_SEARCHED_COLUMNS = 30
_MOST_KEY_COLUMNS = 3
# A key tells series apart if this share of the rows is alone in its series and time.
_UNIQUE_SHARE = 0.95
_LEAST_MEAN_LENGTH = 2


@dataclass(frozen=True, eq=False)
class Series:
    """Positions of rows, sorted by series and then by time; and those rows' series and times."""

    rows: np.ndarray
    codes: np.ndarray
    times: np.ndarray

    @classmethod
    def of(cls, codes: np.ndarray, times: np.ndarray) -> Series:
        rows = np.lexsort((times, codes))
        return cls(rows, codes[rows], times[rows])

    def head(self, count: int) -> Series:
        """Return the first series, up to `count` rows in all."""
        return Series(self.rows[:count], self.codes[:count], self.times[:count])

    def among(self, mask: np.ndarray) -> Series:
        """Return the series with only the rows that are true in this mask of the table's rows."""
        kept = mask[self.rows]
        return Series(self.rows[kept], self.codes[kept], self.times[kept])

    def pairs(self, offset: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the places in `rows` that lie `offset` apart in one series: earlier, later."""
        earlier = np.flatnonzero(self.codes[offset:] == self.codes[:-offset])
        return earlier, earlier + offset


def find_series(
    columns: Sequence[KeyColumn], times: np.ndarray, entities: np.ndarray | None
) -> Series | None:
    """Return the series that the entities and up to three more columns make, if they make any.

    A table with one row for each time is a single series.
    """
    codes = np.zeros(len(times), np.int64) if entities is None else entities
    latest = np.argsort(times, kind="stable")[-_SEARCHED_ROWS:]
    periods = pd.factorize(times[latest])[0]

    def cells(key: np.ndarray) -> int:
        return len(pd.unique(_combined(key, periods)))

    key = codes[latest]
    used: list[KeyColumn] = []
    while (count := cells(key)) < _UNIQUE_SHARE * len(latest):
        # A column of the key splits the series without shortening them; any other cuts them up.
        options = []
        for at, column in enumerate(columns[:_MOST_SEARCHED_COLUMNS]):
            finer = _combined(key, column.codes[latest])
            if (found := cells(finer)) >= min(1.5 * count, _UNIQUE_SHARE * len(latest)):
                options.append((found / (finer.max() + 1), found, at))
        if not options or len(used) == _MOST_KEY_COLUMNS or max(options)[0] < _LEAST_MEAN_LENGTH:
            return None if entities is None else Series.of(entities, times)
        used.append(columns[max(options)[2]])
        key = _combined(key, used[-1].codes[latest])
    for column in used:
        codes = _combined(codes, column.codes)
    return Series.of(codes, times)


def _combined(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return a code from 0 for each pair of codes. The second may be -1."""
    return pd.factorize(first.astype(np.int64) * (second.max() + 2) + second + 1)[0]

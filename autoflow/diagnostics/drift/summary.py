"""The summary of the training table that a model keeps: each column's distribution, and no row."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from autoflow.diagnostics.columns import columns_of, shuffled_sample
from autoflow.manager.schema import Schema
from autoflow.manager.table import MISSING, Block, Table
from autoflow.records import record
from autoflow.task.target import Target

_MAX_ROWS = 20_000
_MAX_CELLS = 2_000_000
_QUANTILES = np.array([0.01, *np.arange(1, 20) / 20, 0.99])
_MAX_LEVELS = 32
# The share of a rarer level is too noisy to compare.
_MIN_ROWS_OF_A_LEVEL = 5
OTHER_LEVEL = "(another level)"


@record("summary of numbers")
@dataclass(frozen=True)
class Numbers:
    """A column of numbers or dates, or the lengths of a column of texts."""

    # The share of rows in which the value is missing.
    gaps: float
    # How many values were counted.
    count: int
    # The least value, some quantiles and the greatest; and the share of values up to each.
    edges: tuple[float, ...] = ()
    shares_up_to: tuple[float, ...] = ()
    # The first and the last decile of the absolute values that are not zero.
    magnitudes: tuple[float, float] = (0.0, 0.0)

    def check_saved(self) -> None:
        if len(self.edges) != len(self.shares_up_to) or len(self.magnitudes) != 2:
            raise ValueError("A column's quantiles and their shares do not fit together.")

    def quantile(self, shares: np.ndarray) -> np.ndarray:
        """Return the quantiles as values that occurred, so that whole numbers stay whole."""
        if not self.edges:
            return np.full(len(shares), np.nan)
        # An edge stands for the values up to half way to the next, whose share is not known.
        up_to = np.array(self.shares_up_to)
        reach = up_to + np.minimum(np.diff(up_to, append=1), 0.05) / 2
        reach[-2:-1] = up_to[-2:-1]
        return np.array(self.edges)[np.minimum(reach.searchsorted(shares), len(up_to) - 1)]

    @property
    def median(self) -> float:
        return self.edges[int(np.searchsorted(self.shares_up_to, 0.5))]

    @property
    def agreement(self) -> float:
        """The approximate chance that two rows hold the same value."""
        steps = np.diff(self.shares_up_to, prepend=0)
        return self.gaps**2 + (1 - self.gaps) ** 2 * float(steps @ steps)


@record("summary of levels")
@dataclass(frozen=True)
class Levels:
    """A column of categories."""

    # The share of rows in which the value is missing.
    gaps: float
    count: int
    # How many levels there were. A code from this one on is of a level that was not seen.
    known: int
    # The commonest levels, and their shares of the values.
    levels: tuple[str, ...]
    shares: tuple[float, ...]
    # The share of values that occur once, which is how often a new row brings a new level.
    novelty: float

    def check_saved(self) -> None:
        if len(self.levels) != len(self.shares):
            raise ValueError("A column's levels and their shares do not fit together.")

    def quantile(self, shares: np.ndarray) -> np.ndarray:
        levels = np.array([*self.levels, OTHER_LEVEL], object)
        return levels[np.cumsum(self.shares).searchsorted(shares)]

    @property
    def agreement(self) -> float:
        return self.gaps**2 + (1 - self.gaps) ** 2 * float(np.square(self.shares).sum())


@record("summary")
@dataclass(frozen=True, eq=False)
class Summary:
    """What drift checks and explanations know of the training table."""

    rows: int
    # By the columns' names in the schema.
    columns: dict[str, Numbers | Levels]
    # Each class's share, or the best constant: for most losses, the target's mean.
    base_rate: tuple[float, ...]
    time_column: str | None = None

    def of_columns(self, schema: Schema) -> Summary:
        """Return the part about the columns that `schema` reads."""
        return replace(self, columns={p.name: self.columns[p.name] for p in schema.profiles})

    @cached_property
    def told(self) -> set[tuple[str, str]]:
        """The columns and changes that `predict` has warned of. It is not saved."""
        return set()


def summarise(schema: Schema, table: Table, target: Target) -> Summary:
    rows = np.sort(shuffled_sample(table, _MAX_ROWS, _MAX_CELLS))
    columns: dict[str, Numbers | Levels] = {}
    for block in table.blocks:
        part = Table((block,), table.rows)
        if not block.levels:
            names = (column.name for column in block.columns)
            columns.update(zip(names, _numbers(block.values, rows)))
            continue
        for profile, _, at in columns_of(part):
            if profile.kind == "text":
                columns[profile.name] = next(_numbers(lengths_of(block, at)[:, None], rows))
            else:
                columns[profile.name] = _levels(block.values[:, at], block.levels[at])
    base_rate = tuple(target.best_constant().tolist())
    ordered = {profile.name: columns[profile.name] for profile in schema.profiles}
    return Summary(table.rows, ordered, base_rate, target.task.time_column)


def lengths_of(block: Block, at: int) -> np.ndarray:
    """Return the number of characters in each text, and NaN where it is missing."""
    return np.array([*map(len, block.levels[at]), np.nan])[block.values[:, at]]


def _numbers(values: np.ndarray, rows: np.ndarray) -> Iterator[Numbers]:
    """Summarise each column of `values` on these rows. The extremes are those of all rows."""
    # From here on, each column is a row of the arrays. Missing values are sorted last.
    sample = np.ascontiguousarray(values[rows].T)
    ordered, sizes = np.sort(sample), np.sort(np.where(sample == 0, np.nan, np.abs(sample)))
    counts, sized = (np.count_nonzero(~np.isnan(each), axis=1) for each in (ordered, sizes))
    quantiles = np.take_along_axis(ordered, (counts[:, None] * _QUANTILES).astype(int), axis=1)
    edges = np.column_stack([np.fmin.reduce(values), quantiles, np.fmax.reduce(values)])
    is_new = np.diff(edges, prepend=-np.inf) > 0
    up_to = np.array([column.searchsorted(own, "right") for column, own in zip(ordered, edges)])
    shares = (up_to / np.maximum(counts, 1)[:, None]).round(5)
    deciles = np.take_along_axis(sizes, sized[:, None] * [1, 9] // 10, axis=1)
    magnitudes = np.nan_to_num(deciles).tolist()
    for at, count in enumerate(counts.tolist()):
        if not count:
            yield Numbers(1.0, 0)
            continue
        yield Numbers(
            round(1 - count / len(rows), 5),
            count,
            tuple(edges[at][is_new[at]].tolist()),
            tuple(shares[at][is_new[at]].tolist()),
            tuple(magnitudes[at]),
        )


def _levels(codes: np.ndarray, texts: np.ndarray) -> Levels:
    counts = np.bincount(codes[codes != MISSING], minlength=1)
    count = int(counts.sum())
    kept = [
        code
        for code in np.argsort(-counts, kind="stable")[:_MAX_LEVELS]
        if counts[code] >= _MIN_ROWS_OF_A_LEVEL
    ]
    return Levels(
        round(1 - count / len(codes), 5),
        count,
        int(codes.max()) + 1,
        tuple(str(texts[code]) for code in kept),
        tuple(float(counts[code] / count) for code in kept),
        float((counts == 1).sum() / count) if count else 1.0,
    )

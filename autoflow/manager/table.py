"""The table that passes between steps: blocks of arrays, each with its columns' names."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from autoflow.manager.profile import Profile

NUMBER = "number"
UNIT = "unit"  # numbers that are on a small scale already, which scalers leave alone
DATE = "date"  # wall-clock seconds since 1970
STRING = "string"  # categories and text that are not encoded yet
NATIVE = "native"  # categories that a learner takes as they are

NUMERIC = frozenset({NUMBER, UNIT, DATE})
CODED = frozenset({STRING, NATIVE})
GAP = -1
# Beyond this a number would not fit the float32 that learners work in.
LARGEST = 1e30


class Column(NamedTuple):
    """Two columns of equal `lineage` hold the same values.

    `profile` is kept for as long as the column still stands for one of the user's.
    """

    name: str
    lineage: str
    sources: tuple[str, ...]
    profile: Profile | None = None


class Block(NamedTuple):
    """Columns of one kind.

    A coded block holds positions in each column's `levels`, and GAP. A level keeps its code between
    fit and predict, and unseen levels follow the known ones, so encoders need only look up by code.
    """

    kind: str
    columns: tuple[Column, ...]
    values: np.ndarray
    levels: tuple[Any, ...] = ()

    def select(self, positions: Sequence[int] | np.ndarray) -> Block:
        columns = tuple(self.columns[at] for at in positions)
        levels = tuple(self.levels[at] for at in positions) if self.levels else ()
        return Block(self.kind, columns, self.values[:, positions], levels)

    def texts(self, position: int) -> np.ndarray:
        """One coded column's values, with NaN for gaps."""
        levels = np.append(np.asarray(self.levels[position], dtype=object), np.nan)
        return levels[self.values[:, position]]

    def numbers(self) -> np.ndarray:
        return np.where(self.values == GAP, np.nan, self.values) if self.levels else self.values


# For each block that is kept: its position, and its columns' positions (None for all).
Selection = tuple[tuple[int, tuple[int, ...] | None], ...]


@dataclass(frozen=True)
class Table:
    blocks: tuple[Block, ...]
    rows: int

    @property
    def columns(self) -> list[Column]:
        return [column for block in self.blocks for column in block.columns]

    @property
    def nbytes(self) -> int:
        return sum(block.values.nbytes for block in self.blocks)

    def take(self, rows: np.ndarray) -> Table:
        taken = (block._replace(values=block.values.take(rows, axis=0)) for block in self.blocks)
        return Table(tuple(taken), len(rows))

    def where(self, keep: Callable[[Block, Column], bool]) -> Selection:
        """Decided at fit. Blocks are laid out alike at predict, so `select` only has to cut."""
        selection = []
        for at, block in enumerate(self.blocks):
            kept = tuple(i for i, column in enumerate(block.columns) if keep(block, column))
            if kept:
                selection.append((at, None if len(kept) == len(block.columns) else kept))
        return tuple(selection)

    def select(self, selection: Selection) -> Table:
        blocks = self.blocks
        cut = (blocks[at] if kept is None else blocks[at].select(kept) for at, kept in selection)
        return Table(tuple(cut), self.rows)

    def distinct(self) -> Selection:
        """Keeps once a column that arrived twice unchanged."""
        seen: set[str] = set()

        def is_new(_: Block, column: Column) -> bool:
            before = len(seen)
            seen.add(column.lineage)
            return len(seen) > before

        return self.where(is_new)

    def to_frame(self, index: pd.Index | None = None) -> pd.DataFrame:
        index = pd.RangeIndex(self.rows) if index is None else index
        parts = [_series(block, at) for block in self.blocks for at in range(len(block.columns))]
        names = unique_names(column.name for column in self.columns)
        frame = pd.DataFrame(dict(zip(names, parts)), index=pd.RangeIndex(self.rows))
        return frame.set_axis(index)


def concatenate(tables: Sequence[Table], rows: int) -> Table:
    return Table(tuple(block for table in tables for block in table.blocks), rows)


def merge(blocks: Sequence[Block]) -> Block:
    """One block from blocks that are all numeric or all coded."""
    if len(blocks) == 1:
        return blocks[0]
    return Block(
        blocks[0].kind if len({block.kind for block in blocks}) == 1 else NUMBER,
        tuple(column for block in blocks for column in block.columns),
        np.concatenate([block.values for block in blocks], axis=1),
        tuple(levels for block in blocks for levels in block.levels),
    )


def unique_names(names: Iterable[str]) -> list[str]:
    result: dict[str, None] = {}
    for name in names:
        unique, count = name, 1
        while unique in result:
            count += 1
            unique = f"{name}_{count}"
        result[unique] = None
    return list(result)


def _series(block: Block, at: int) -> Any:
    if block.kind == NATIVE:
        return pd.Categorical.from_codes(block.values[:, at], list(block.levels[at]))
    if block.levels:
        return pd.Series(block.texts(at), dtype=object)
    if block.kind == DATE:
        return np.round(block.values[:, at] * 1000).astype("datetime64[ms]")
    return block.values[:, at]

"""The table that passes between steps: blocks of arrays, each with its columns' names."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from autoflow.records import record

if TYPE_CHECKING:
    from autoflow.manager.profile import Profile

NUMBER = "number"
UNIT = "unit"  # numbers that are on a small scale already, which scalers leave alone
DATE = "date"  # wall-clock seconds since 1970
STRING = "string"  # categories and text that are not encoded yet
NATIVE = "native"  # categories that a learner takes as they are
SPARSE = "sparse"  # thousands of small numbers that are mostly zero, such as the counts of words
PAST = "past"  # the past of each row's time series, whose values are a `Pasts`

NUMERIC = frozenset({NUMBER, UNIT, DATE})
CODED = frozenset({STRING, NATIVE})
MISSING = -1
# Beyond this a number would not fit the float32 that learners work in.
LARGEST = 1e30


@record("column")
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

    A coded block holds positions in each column's `levels`, or MISSING. A level keeps its code from
    fit to predict, and unseen levels follow the known ones, so encoders need only look up by code.

    A SPARSE block holds a SciPy CSR array, and one Column that stands for all its terms.
    """

    kind: str
    columns: tuple[Column, ...]
    values: Any
    levels: tuple[Any, ...] = ()

    @property
    def nbytes(self) -> int:
        values = self.values
        parts = (values.data, values.indices, values.indptr) if self.kind == SPARSE else (values,)
        return sum(part.nbytes for part in parts)

    def take(self, rows: np.ndarray) -> Block:
        taken = self.values[rows] if self.kind == SPARSE else self.values.take(rows, axis=0)
        return self._replace(values=taken)

    def select(self, positions: Sequence[int] | np.ndarray) -> Block:
        columns = tuple(self.columns[at] for at in positions)
        levels = tuple(self.levels[at] for at in positions) if self.levels else ()
        return Block(self.kind, columns, self.values[:, positions], levels)

    def texts(self, position: int) -> np.ndarray:
        """Return one coded column's values, with NaN for missing ones."""
        levels = np.append(np.asarray(self.levels[position], dtype=object), np.nan)
        return levels[self.values[:, position]]

    def numbers(self) -> np.ndarray:
        return np.where(self.values == MISSING, np.nan, self.values) if self.levels else self.values


@dataclass(frozen=True, eq=False)
class WideMatrix:
    """A learner's input with sparse terms. They stay apart, as dense products are far quicker."""

    dense: np.ndarray
    terms: Any

    def __len__(self) -> int:
        return len(self.dense)

    def __getitem__(self, rows: np.ndarray | slice) -> WideMatrix:
        return WideMatrix(self.dense[rows], self.terms[rows])

    @property
    def shape(self) -> tuple[int, int]:
        return self.dense.shape[0], self.dense.shape[1] + self.terms.shape[1]

    def tocsr(self) -> sparse.csr_array:
        return sparse.hstack([sparse.csr_array(self.dense), self.terms], format="csr")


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
        return sum(block.nbytes for block in self.blocks)

    def take(self, rows: np.ndarray) -> Table:
        return Table(tuple(block.take(rows) for block in self.blocks), len(rows))

    def matrix(self, dtype: type = float) -> Any:
        """Return what a learner gets: an array, or a WideMatrix if any block is sparse."""
        numbers = [block.numbers() for block in self.blocks if block.kind != SPARSE]
        terms = [block.values for block in self.blocks if block.kind == SPARSE]
        if not terms:
            return _side_by_side(numbers or [np.empty((self.rows, 0))], dtype)
        if not sparse.issparse(terms[0]):  # in an ONNX graph, which has only dense tensors
            return _side_by_side(numbers + terms, dtype)
        return WideMatrix(
            _side_by_side(numbers or [np.empty((self.rows, 0))], dtype),
            terms[0] if len(terms) == 1 else sparse.hstack(terms, format="csr"),
        )

    def where(self, keep: Callable[[Block, Column], bool]) -> Selection:
        """Choose columns at fit. Blocks are laid out alike at predict, so `select` only cuts."""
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
        """Select each column once, though it may have arrived twice unchanged."""
        seen: set[str] = set()

        def is_new(_: Block, column: Column) -> bool:
            was_seen = column.lineage in seen
            seen.add(column.lineage)
            return not was_seen

        return self.where(is_new)

    def to_frame(self, index: pd.Index | None = None) -> pd.DataFrame:
        index = pd.RangeIndex(self.rows) if index is None else index
        parts = [part for block in self.blocks for part in _all_series(block)]
        names = unique_names(name for block in self.blocks for name in _names(block))
        frame = pd.DataFrame(dict(zip(names, parts)), index=pd.RangeIndex(self.rows))
        return frame.set_axis(index)


def concatenate(tables: Sequence[Table], rows: int) -> Table:
    return Table(tuple(block for table in tables for block in table.blocks), rows)


def merge(blocks: Sequence[Block]) -> Block:
    """Return one block from blocks that are all numeric or all coded."""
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


def _side_by_side(parts: Sequence[np.ndarray], dtype: type) -> np.ndarray:
    if len(parts) == 1:
        return parts[0].astype(dtype, copy=False)
    return np.concatenate(parts, axis=1, dtype=dtype)


def _names(block: Block) -> list[str]:
    if block.kind == SPARSE:
        return [f"{block.columns[0].name}_{at}" for at in range(block.values.shape[1])]
    return [column.name for column in block.columns]


def _all_series(block: Block) -> list[Any]:
    if block.kind == SPARSE:
        terms = block.values.tocsc()
        columns = (terms[:, at : at + 1].toarray()[:, 0] for at in range(terms.shape[1]))
        return [pd.arrays.SparseArray(column, fill_value=0.0) for column in columns]
    return [_series(block, at) for at in range(len(block.columns))]


def _series(block: Block, at: int) -> Any:
    if block.kind == NATIVE:
        return pd.Categorical.from_codes(block.values[:, at], list(block.levels[at]))
    if block.levels:
        return pd.Series(block.texts(at), dtype=object)
    if block.kind == DATE:
        return np.round(block.values[:, at] * 1000).astype("datetime64[ms]")
    return block.values[:, at]

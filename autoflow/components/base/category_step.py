"""The base class of steps on categories. They work on integer codes, so encoding is a look-up."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from autoflow import onnx
from autoflow.components.base.ragged import Ragged
from autoflow.components.base.step import TableStep
from autoflow.manager.codebook import level_of
from autoflow.manager.profile import Profile
from autoflow.manager.table import CODED, MISSING, NUMBER, STRING, Block, Table, merge
from autoflow.records import record
from autoflow.task.target import Target


def categories(kind: str, profile: Profile | None) -> bool:
    """Whether a column holds categories: strings, or numbers that are labels."""
    return kind == STRING or (kind == NUMBER and profile is not None and profile.is_own_category)


@record("look-up")
@dataclass(frozen=True, eq=False)
class Lookup:
    """Maps category codes to values.

    Each column has its own rows of `table`: one for missing values, one for each level, and one for
    unseen levels.
    """

    # The columns' tables, one after another.
    table: np.ndarray
    # For each column: the row of its first level, and the code from which levels are unseen.
    first: np.ndarray
    unseen: np.ndarray

    @classmethod
    def of(cls, tables: Sequence[np.ndarray]) -> Lookup:
        lengths = np.array([len(table) for table in tables], np.int32)
        first = np.cumsum(lengths, dtype=np.int32) - lengths + 1
        return cls(np.concatenate(tables), first, lengths - 2)

    def check_saved(self) -> None:
        last = self.first.astype(np.int64) + self.unseen
        if (self.first < 1).any() or (self.unseen < 0).any() or (last >= len(self.table)).any():
            raise ValueError("A look-up points outside its table.")

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        """Map codes of shape (rows, columns) to values of shape (rows, columns * table width)."""
        found = onnx.take(self.table, np.minimum(codes, self.unseen) + self.first)
        return found.reshape(codes.shape[0], int(np.prod(found.shape[1:])))


@dataclass(frozen=True, eq=False)
class TracedLevels:
    """Stands for a column's levels while it is traced to ONNX.

    An exported file also needs the levels' `names`, and the column's raw strings as `cells`.
    """

    count: int
    names: Sequence[str] = ()
    cells: onnx.Tensor | None = None

    def __len__(self) -> int:
        return self.count


def strings_of(block: Block, at: int) -> onnx.Tensor:
    """Return a traced column's raw strings, with "" for missing values."""
    levels = block.levels[at]
    if not isinstance(levels, TracedLevels):
        return onnx.take(np.array([*map(str, levels), ""], object), block.values[:, at])
    if levels.cells is None:
        raise onnx.NoOnnxForm(f"the spelling of {block.columns[at].name!r} does not reach it")
    return levels.cells


def row_counts(block: Block, at: int) -> np.ndarray:
    """Count a column's rows in the layout of a `Lookup`: missing, each level, unseen."""
    return np.bincount(block.values[:, at] + 1, minlength=len(block.levels[at]) + 2)


def commonest(block: Block, at: int, most: int, min_count: float = 1) -> np.ndarray:
    """Return the sorted codes of a column's `most` most frequent levels."""
    counts = row_counts(block, at)[1:-1]
    top = np.argsort(-counts, kind="stable")[:most]
    return np.sort(top[counts[top] >= min_count])


def is_personal(block: Block, at: int) -> bool:
    profile = block.columns[at].profile
    return profile is not None and profile.is_personal


def commonest_to_keep(block: Block, at: int, most: int, min_count: float = 1) -> np.ndarray:
    """Do what `commonest` does, for a step that keeps the names: none may be one person's."""
    return commonest(block, at, most, max(min_count, 2) if is_personal(block, at) else min_count)


def renumbering(size: int, kept: Any, missing: float, other: float, first: int = 0) -> np.ndarray:
    """Make a look-up table that numbers the `kept` codes from `first`, and maps the rest to
    `other`.
    """
    table = np.full(size + 2, other, np.float32 if np.isnan(missing) else np.int32)
    table[0] = missing
    table[np.asarray(kept, int) + 1] = np.arange(first, first + len(kept))
    return table


@record("number coder")
@dataclass(frozen=True, eq=False)
class NumberCoder:
    """Gives codes to the numbers of a block, as if they were categories."""

    known: Ragged

    @classmethod
    def of(cls, block: Block) -> NumberCoder:
        # Single precision, so that a scaled value finds its level in a batch of any size.
        precision = float if np.nanmax(np.abs(block.values), initial=0) > 2**24 else np.float32
        return cls(
            Ragged.of([np.unique(v[~np.isnan(v)].astype(precision)) for v in block.values.T])
        )

    @cached_property
    def levels(self) -> tuple[_NumberLevels, ...]:
        return tuple(map(_NumberLevels, self.known.each))

    def __call__(self, block: Block) -> Block:
        codes = codes_in(self.known.each, block.values.astype(self.known.values.dtype))
        codes = np.where(np.isnan(block.values), MISSING, codes)
        return Block(STRING, block.columns, codes, self.levels)


def codes_in(known: Sequence[np.ndarray], values: np.ndarray) -> np.ndarray:
    """Find each value in its column's sorted `known`. An unknown value gets len(known)."""
    counts = np.array([len(own) for own in known], np.int32)
    at = onnx.ranks(known, values).astype(np.int32)
    padded = np.concatenate([*known, np.zeros(1, values.dtype)])
    found = onnx.take(padded, at + (np.cumsum(counts, dtype=np.int32) - counts))
    return np.where(found == values, at, counts)


class _NumberLevels(Sequence[str]):
    """The level names of coded numbers, made on demand. The last stands for unseen values."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values) + 1

    def __getitem__(self, at: Any) -> Any:
        return "<unseen>" if at == len(self.values) else level_of(self.values[at])


class CategoryStep(TableStep):
    """A step that receives all its columns as one block of codes."""

    learnt = {
        "coders_": "for each block of numbers that it takes, their known values",
        "lookup_": "what each category becomes",
        "columns_": "the columns that it makes",
    }

    def _fit(self, block: Block, target: Target | None, seed: int) -> Block | None:
        """Learn from `block`. Return the training rows' output if it differs from `_encode`'s."""
        raise NotImplementedError

    def _encode(self, block: Block) -> Block:
        return Block(self.component.emits or STRING, self.columns_, self.lookup_(block.values))

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        self._learn_coders(table)
        block = self._coded(table)
        return [self._fit(block, target, seed) or self._encode(block)]

    def _apply(self, table: Table) -> Sequence[Block]:
        return [self._encode(self._coded(table))]

    def _learn_coders(self, table: Table) -> None:
        self.columns_: Any = ()
        self.lookup_: Any = None
        self.coders_ = [None if b.kind in CODED else NumberCoder.of(b) for b in table.blocks]

    def _coded(self, table: Table) -> Block:
        return merge([coder(b) if coder else b for coder, b in zip(self.coders_, table.blocks)])

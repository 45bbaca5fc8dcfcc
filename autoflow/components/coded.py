"""What steps on categories share. They work on codes, so encoding is one look-up."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autoflow.components.step import TableStep
from autoflow.manager.codebook import level_of
from autoflow.manager.profile import Profile
from autoflow.manager.table import CODED, GAP, NUMBER, STRING, Block, Table, merge
from autoflow.task.target import Target


def categories(kind: str, profile: Profile | None) -> bool:
    return kind == STRING or (kind == NUMBER and profile is not None and profile.is_own_category)


class Lookup:
    """For each column, a table with a row for gaps, for each level, and for unseen levels."""

    def __init__(self, tables: Sequence[np.ndarray]) -> None:
        lengths = np.array([len(table) for table in tables])
        self.unseen = (lengths - 2).astype(np.int32)
        self.first = (np.cumsum(lengths) - lengths + 1).astype(np.int32)
        self.table = np.concatenate(tables)

    def __call__(self, codes: np.ndarray) -> np.ndarray:
        found = self.table.take(np.minimum(codes, self.unseen) + self.first, axis=0)
        return found.reshape(len(codes), int(np.prod(found.shape[1:])))


def row_counts(block: Block, at: int) -> np.ndarray:
    """How many rows fall on each row of a column's look-up table."""
    return np.bincount(block.values[:, at] + 1, minlength=len(block.levels[at]) + 2)


def commonest(block: Block, at: int, most: int, min_count: float = 1) -> np.ndarray:
    """The codes of a column's most frequent levels, in order."""
    counts = row_counts(block, at)[1:-1]
    top = np.argsort(-counts, kind="stable")[:most]
    return np.sort(top[counts[top] >= min_count])


def renumbering(size: int, kept: Any, gap: float, other: float, first: int = 0) -> np.ndarray:
    """A look-up table that numbers the `kept` codes from `first`."""
    table = np.full(size + 2, other, np.float32 if np.isnan(gap) else np.int32)
    table[0] = gap
    table[np.asarray(kept, int) + 1] = np.arange(first, first + len(kept))
    return table


class NumberCoder:
    """Gives codes to the numbers of a block, as if they were categories."""

    def __init__(self, block: Block) -> None:
        # Single precision, so that a scaled value finds its level in a batch of any size.
        self.known = [np.unique(v[~np.isnan(v)].astype(np.float32)) for v in block.values.T]
        if np.nanmax(np.abs(block.values), initial=0) > 2**24:
            self.known = [np.unique(values[~np.isnan(values)]) for values in block.values.T]
        self.levels = tuple(_Spelled(known) for known in self.known)

    def __call__(self, block: Block) -> Block:
        codes = np.empty(block.values.shape, np.int32)
        for at, known in enumerate(self.known):
            codes[:, at] = positions_in(known, block.values[:, at].astype(known.dtype))
        codes[np.isnan(block.values)] = GAP
        return Block(STRING, block.columns, codes, self.levels)


def positions_in(known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each value's position in the sorted `known`, or the position after the last."""
    if not len(known):
        return np.zeros(len(values), np.int32)
    at = known.searchsorted(values)
    return np.where(known.take(at, mode="clip") == values, at, len(known))


class _Spelled(Sequence[str]):
    """The levels of coded numbers, spelled only when asked for. The last stands for all unseen."""

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def __len__(self) -> int:
        return len(self.values) + 1

    def __getitem__(self, at: Any) -> Any:
        return "<unseen>" if at == len(self.values) else level_of(self.values[at])


class CategoryStep(TableStep):
    """Gets all its columns as one coded block."""

    def _fit(self, block: Block, target: Target | None, seed: int) -> Block | None:
        """Learn. Return the training rows' output only if it differs from `_encode`'s."""
        raise NotImplementedError

    def _encode(self, block: Block) -> Block:
        return Block(self.component.emits or STRING, self.columns_, self.lookup_(block.values))

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        self.columns_: Any = ()
        self.lookup_: Any = None
        self.coders_ = [None if b.kind in CODED else NumberCoder(b) for b in table.blocks]
        block = self._coded(table)
        return [self._fit(block, target, seed) or self._encode(block)]

    def _apply(self, table: Table) -> Sequence[Block]:
        return [self._encode(self._coded(table))]

    def _coded(self, table: Table) -> Block:
        return merge([coder(b) if coder else b for coder, b in zip(self.coders_, table.blocks)])

"""Encoders of categories that do not read the target."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from autoflow import onnx
from autoflow.components.base.category_step import (
    CategoryStep,
    Lookup,
    categories,
    commonest_to_keep,
    renumbering,
    row_counts,
)
from autoflow.components.base.component import STEP, choice, component, loguniform
from autoflow.components.base.step import MAX_CELLS
from autoflow.manager.codebook import in_order
from autoflow.manager.frames import as_frame
from autoflow.manager.table import MISSING, NATIVE, NUMBER, STRING, UNIT, Block, unique_names
from autoflow.task.target import Target

# Histogram learners hold a category's code in one byte.
MAX_NATIVE_LEVELS = 250


def _names(block: Block, at: int, codes: np.ndarray) -> list[str]:
    return [str(block.levels[at][code]) for code in codes]


@component("encode.label", STEP, title="number the categories", takes=categories, emits=NUMBER)
class LabelEncoder(CategoryStep):
    """Numbers the sorted categories from 1, and gives 0 to an unknown one.

    The fitted step has `mapping_` and `inverse_transform`.
    """

    learnt = {"categories_": "each column's categories, in the order of their numbers"}

    def _fit(self, block: Block, target: Target | None, seed: int) -> None:
        self.columns_ = tuple(self._made(column.name, column) for column in block.columns)
        self.categories_ = {}
        tables = []
        for at, column in enumerate(block.columns):
            seen = commonest_to_keep(block, at, len(block.levels[at]))
            code_of = dict(zip(_names(block, at, seen), seen))
            names = self.categories_[column.name] = in_order(list(code_of))
            ordered = [code_of[name] for name in names]
            tables.append(renumbering(len(block.levels[at]), ordered, np.nan, 0, first=1))
        self.lookup_ = Lookup.of(tables)

    @property
    def mapping_(self) -> dict[str, dict[str, int]]:
        return {
            column: {name: number for number, name in enumerate(names, 1)}
            for column, names in self.categories_.items()
        }

    def inverse_transform(self, X: Any) -> pd.DataFrame:
        """Map numbers back to categories. Unknown ones become missing values."""
        frame = as_frame(X).copy()
        for column, names in self.categories_.items():
            frame[column] = frame[column].map(dict(enumerate(names, 1)))
        return frame


@component(
    "encode.one_hot",
    STEP,
    title="0/1 for each category",
    takes=categories,
    emits=UNIT,
    imputes_missing=True,
    space={"min_count": loguniform(1, 20)},
)
class OneHotEncoder(CategoryStep):
    """Makes a 0/1 column for each of the `max_levels` commonest categories.

    The fitted step has `inverse_transform`.
    """

    min_count: int = 1
    max_levels: int = 100

    learnt = {"categories_": "each column's categories that have a column of their own"}

    def _fit(self, block: Block, target: Target | None, seed: int) -> None:
        most = min(self.max_levels, max(2, MAX_CELLS // block.values.size))
        self.categories_ = {}
        tables, columns = [], []  # type: ignore[var-annotated]
        for at, column in enumerate(block.columns):
            kept = commonest_to_keep(block, at, most, self.min_count)
            names = self.categories_[column.name] = _names(block, at, kept)
            # Missing and other levels point to a spare last column, which `_encode` drops.
            tables.append(renumbering(len(block.levels[at]), kept, -1, -1, first=len(columns)))
            columns += [self._made(f"{column.name}={name}", column) for name in names]
        self.columns_, self.lookup_ = tuple(columns), Lookup.of(tables)

    def _encode(self, block: Block) -> Block:
        hot = onnx.scatter(self.lookup_(block.values), 1, len(self.columns_) + 1)
        return Block(UNIT, self.columns_, hot[:, :-1])

    def inverse_transform(self, X: Any) -> pd.DataFrame:
        """Map indicators back to categories. A row of zeros becomes a missing value."""
        frame = as_frame(X).copy()
        for column, names in self.categories_.items():
            hot = frame[[f"{column}={name}" for name in names]]
            frame = frame.drop(columns=hot.columns)
            positions = np.column_stack([hot.to_numpy(), np.full(len(hot), 0.5)]).argmax(axis=1)
            frame[column] = np.array([*names, np.nan], object)[positions]
        return frame


class _Regrouper(CategoryStep):
    """Keeps the frequent levels, and merges all others, seen or not, into one last level."""

    learnt = {"levels_": "each column's levels that are kept, and last the one for all others"}

    def _keep(self, block: Block, most: int, min_count: float, token: str) -> None:
        kept = [commonest_to_keep(block, at, most, min_count) for at in range(len(block.columns))]
        self.levels_ = tuple(
            unique_names([*_names(block, at, k), token]) for at, k in enumerate(kept)
        )
        sizes = map(len, block.levels)
        self.lookup_ = Lookup.of(
            [renumbering(size, k, MISSING, len(k)) for size, k in zip(sizes, kept)]
        )

    def _encode(self, block: Block) -> Block:
        return super()._encode(block)._replace(levels=self.levels_)


@component(
    "encode.native",
    STEP,
    title="keep as categories",
    takes=categories,
    emits=NATIVE,
    space={"min_count": loguniform(1, 30)},
)
class NativeEncoder(_Regrouper):
    """Leaves categories unencoded, for a learner that handles them itself.

    It keeps up to 250 levels of each column.
    """

    min_count: int = 2

    def _fit(self, block: Block, target: Target | None, seed: int) -> None:
        self.columns_ = tuple(self._made(column.name, column) for column in block.columns)
        self._keep(block, MAX_NATIVE_LEVELS, self.min_count, "<other>")


@component(
    "encode.rare",
    STEP,
    title="merge rare categories",
    takes=categories,
    emits=STRING,
    exclusive=("min_count", "min_pct"),
    space={"min_count": loguniform(1, 30, _default=2)},
)
class RareEncoder(_Regrouper):
    """Merges rare categories into one.

    A category is rare if it has at most `min_count` rows, or at most the share `min_pct` (0 to 1)
    of the rows.
    """

    min_count: int | None = None
    min_pct: float | None = None
    replacement_token: str = "<rare>"

    def check(self) -> None:
        if self.min_count is not None and self.min_pct is not None:
            raise ValueError("min_count and min_pct are both set. Give only one.")
        if not 0 <= (self.min_pct or 0) <= 1:
            raise ValueError(f"min_pct is a share from 0 to 1, not {self.min_pct!r}.")

    def _fit(self, block: Block, target: Target | None, seed: int) -> None:
        self.columns_ = tuple(map(self._changed, block.columns))
        rows = len(block.values)
        rare = self.min_count if self.min_pct is None else self.min_pct * rows
        self._keep(block, rows, (2 if rare is None else rare) + 1e-9, str(self.replacement_token))


def count_lookup(block: Block) -> Lookup:
    return Lookup.of([row_counts(block, at).astype(np.float32) for at in range(len(block.columns))])


@component(
    "encode.count",
    STEP,
    title="category's frequency",
    takes=categories,
    emits=NUMBER,
    imputes_missing=True,
    space={"log": choice(False, True)},
)
class CountEncoder(CategoryStep):
    """How many training rows have the category. A training row does not count itself."""

    log: bool = False

    def _fit(self, block: Block, target: Target | None, seed: int) -> Block:
        self.columns_ = tuple(self._made(f"{c.name}_count", c) for c in block.columns)
        counts = count_lookup(block)
        as_given = np.log1p if self.log else np.positive
        self.lookup_ = replace(counts, table=as_given(counts.table))
        return Block(NUMBER, self.columns_, as_given(counts(block.values) - 1))

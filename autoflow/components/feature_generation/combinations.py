"""Steps that make new features from several columns."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from autoflow.components.base.category_step import (
    CategoryStep,
    Lookup,
    categories,
    codes_in,
    row_counts,
)
from autoflow.components.base.component import STEP, choice, component, loguniform
from autoflow.components.base.ragged import Ragged
from autoflow.components.base.step import MAX_CELLS, NumberStep, TableStep, own_numbers
from autoflow.components.preprocessing.numeric import column_means, relevance
from autoflow.manager.profile import Profile
from autoflow.manager.table import LARGEST, NUMBER, STRING, Block, Column, Table, merge
from autoflow.task.target import Target


def integer_codes(kind: str, profile: Profile | None) -> bool:
    return kind == NUMBER and profile is not None and profile.may_be_codes


def strings_and_numbers(kind: str, profile: Profile | None) -> bool:
    return kind == STRING or own_numbers(kind, profile)


@component(
    "feature.codes",
    STEP,
    title="integers as categories",
    takes=integer_codes,
    emits=STRING,
    keeps_input=True,
)
class CodesAsCategories(CategoryStep):
    """Adds a categorical copy of each column of whole numbers whose values repeat.

    An encoder must follow it.
    """

    max_columns: int = 32

    learnt = {"kept_": "the positions of the columns that it repeats"}

    def _fit(self, block: Block, target: Target | None, seed: int) -> None:
        self.kept_ = np.sort(by_entropy(block)[: self.max_columns])
        kept = block.select(self.kept_).columns
        self.columns_ = tuple(self._made(f"{column.name}_code", column) for column in kept)

    def _encode(self, block: Block) -> Block:
        return block.select(self.kept_)._replace(columns=self.columns_)


@component(
    "feature.pairs",
    STEP,
    title="pairs of categories",
    takes=categories,
    emits=STRING,
    keeps_input=True,
    imputes_missing=True,
    space={"max_pairs": loguniform(6, 66)},
)
class CategoryPairs(CategoryStep):
    """Joins pairs of the most varied categorical columns into new categorical columns.

    An encoder must follow it.
    """

    max_pairs: int = 36

    learnt = {
        "pairs_": "the positions of each pair's first columns, and of its second",
        "sizes_": "each column's number of levels",
        "known_": "for each pair, the combinations of codes that it saw",
    }

    def _fit(self, block: Block, target: Target | None, seed: int) -> None:
        # A target encoder makes a column for each class of each pair.
        outputs = target.n_outputs if target else 1
        rows = len(block.values)
        most = max(1, min(self.max_pairs // outputs, MAX_CELLS // 10 // rows))
        order = [at for at in by_entropy(block) if len(block.levels[at]) <= rows / 2 + 2]
        pairs = ((first, second) for n, second in enumerate(order) for first in order[:n])
        self.pairs_ = np.array(list(itertools.islice(pairs, most)), int).reshape(-1, 2).T
        self.sizes_ = np.array([len(levels) for levels in block.levels])
        self.known_ = Ragged.of([np.unique(keys) for keys in self._keys(block).T])
        both = ((block.columns[first], block.columns[second]) for first, second in self.pairs_.T)
        self.columns_ = tuple(self._made(f"{a.name}&{b.name}", a, b) for a, b in both)

    def _keys(self, block: Block) -> np.ndarray:
        codes = np.minimum(block.values, self.sizes_) + 1
        first, second = self.pairs_
        return codes[:, first] * (self.sizes_[second] + 2) + codes[:, second]

    def _encode(self, block: Block) -> Block:
        if not self.columns_:
            return block.select([])
        codes = codes_in(self.known_.each, self._keys(block))
        levels = tuple(range(count + 1) for count in self.known_.counts)
        return Block(STRING, self.columns_, codes, levels)


@component(
    "feature.arithmetic",
    STEP,
    title="ratios, differences",
    takes=own_numbers,
    emits=NUMBER,
    keeps_input=True,
    reads_target=True,
    space={"max_columns": loguniform(3, 12), "operations": choice("both", "ratios", "differences")},
)
class Arithmetic(NumberStep):
    """Adds ratios and differences between the `max_columns` most useful numbers."""

    max_columns: int = 8
    operations: str = "both"

    learnt = {
        "pairs_": "the positions of each pair's first columns, and of its second",
        "signs_": "the operations that it applies to each pair",
    }

    def _fit(self, block: Block, target: Target | None, seed: int) -> Iterable[Column]:
        assert target is not None
        chosen = np.arange(len(block.columns))
        most = min(self.max_columns, int(np.sqrt(MAX_CELLS / 4 / len(block.values))))
        if len(chosen) > most:
            chosen = np.sort(np.argsort(-relevance(block.values, target, seed))[:most])
        self.pairs_ = np.array(list(itertools.combinations(chosen, 2)), int).reshape(-1, 2).T
        self.signs_ = {"both": "/-", "ratios": "/", "differences": "-"}[self.operations]
        both = [(block.columns[first], block.columns[second]) for first, second in self.pairs_.T]
        return [
            self._made(f"{a.name}{sign}{b.name}", a, b) for sign in self.signs_ for a, b in both
        ]

    def _compute(self, values: np.ndarray) -> np.ndarray:
        first, second = values[:, self.pairs_[0]], values[:, self.pairs_[1]]
        parts = [
            first / np.where(np.abs(second) < 1e-9, 1e-9, second) if sign == "/" else first - second
            for sign in self.signs_
        ]
        return np.clip(np.hstack(parts), -LARGEST, LARGEST)


@component(
    "feature.aggregate",
    STEP,
    title="means by category",
    takes=strings_and_numbers,
    emits=NUMBER,
    space={"max_categories": loguniform(1, 6), "max_numbers": loguniform(1, 8)},
)
class Aggregates(TableStep):
    """Gives the mean of each number within each category, and each row's difference from it.

    These replace its input.
    """

    max_categories: int = 4
    max_numbers: int = 4

    learnt = {
        "kept_": "the positions of the categories that it reads, and of the numbers",
        "lookup_": "each number's mean in each category",
        "columns_": "the columns that it makes",
    }

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        self.columns_: tuple[Column, ...] = ()
        if len({block.kind for block in table.blocks}) < 2:
            return []
        keys, numbers = _by_kind(table)
        repeated = [at for at in by_entropy(keys) if len(keys.levels[at]) <= table.rows / 4 + 2]
        if not repeated:
            return []
        variety = [-column.profile.cardinality for column in numbers.columns if column.profile]
        varied = np.argsort(variety)[: self.max_numbers]
        self.kept_ = np.array(repeated[: self.max_categories]), varied
        keys, numbers = keys.select(self.kept_[0]), numbers.select(self.kept_[1])
        overall = column_means(numbers.values)
        filled = np.where(np.isnan(numbers.values), overall, numbers.values)
        tables = []
        for at, codes in enumerate(keys.values.T):
            counts = row_counts(keys, at)
            sums = np.column_stack([np.bincount(codes + 1, v, len(counts)) for v in filled.T])
            tables.append((sums + overall) / (counts[:, None] + 1))
        self.lookup_ = Lookup.of(tables)
        self.columns_ = tuple(
            self._made(f"{number.name}_{what}_by_{key.name}", number, key)
            for what in ("mean", "above_mean")
            for key in keys.columns
            for number in numbers.columns
        )
        return self._apply(table)

    def _apply(self, table: Table) -> Sequence[Block]:
        if not self.columns_:
            return []
        keys, numbers = (block.values[:, kept] for block, kept in zip(_by_kind(table), self.kept_))
        means = self.lookup_(keys)
        above = np.tile(numbers, keys.shape[1]) - means
        return [Block(NUMBER, self.columns_, np.hstack([means, above]))]


def _by_kind(table: Table) -> tuple[Block, Block]:
    keys, numbers = ([b for b in table.blocks if b.kind == kind] for kind in (STRING, NUMBER))
    return merge(keys), merge(numbers)


def by_entropy(block: Block) -> np.ndarray:
    """Return the columns' positions, in falling order of entropy."""
    from scipy.special import entr

    rows = len(block.values)
    entropies = [entr(row_counts(block, at) / rows).sum() for at in range(len(block.columns))]
    return np.argsort(np.negative(entropies), kind="stable")

"""The base classes of steps, which work on some columns and pass the others through."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from hashlib import blake2b
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from sklearn.base import TransformerMixin

from autoflow.components.base.component import Algorithm, Component
from autoflow.manager.frames import as_frame
from autoflow.manager.profile import Profile
from autoflow.manager.profiling import profile_column
from autoflow.manager.schema import Schema
from autoflow.manager.table import NUMBER, NUMERIC, Block, Column, Table, concatenate, merge
from autoflow.manager.target import infer_task, read_target
from autoflow.task.target import Target

# No step makes a wider output than this many cells allow, whatever its parameters say.
MAX_CELLS = 100_000_000


def digest(*parts: Any) -> str:
    data = (part if isinstance(part, bytes) else repr(part).encode() for part in parts)
    return blake2b(b"\0".join(data), digest_size=12).hexdigest()


def sample_rows(rows: int, most: int, seed: int) -> np.ndarray:
    if rows <= most:
        return np.arange(rows)
    return np.sort(np.random.default_rng(seed).choice(rows, most, replace=False))


def numbers(kind: str, profile: Profile | None) -> bool:
    return kind in NUMERIC


def own_numbers(kind: str, profile: Profile | None) -> bool:
    """Whether a column holds the user's own numbers, and not an encoding of something else."""
    return kind == NUMBER and profile is not None and profile.cardinality > 2


class TableStep(TransformerMixin, Algorithm):
    """A transformer of tables.

    Workflows call `learn` and `apply` on a `Table`. Users call `fit` and `transform` on DataFrames.
    """

    component: ClassVar[Component]
    learnt = {
        "taken_": "the columns that it works on: for each block its position, and theirs in it",
        "passed_": "the columns that pass it by, in the same form",
        "schema_": "how it reads a DataFrame, if it was fitted on its own",
    }

    def learn(self, table: Table, target: Target | None, seed: int) -> Table:
        """Fit, and return the training rows' output, which is cross-fitted where it must be."""
        self.check()
        takes, keeps = self.component.takes, self.component.keeps_input
        self.taken_ = table.where(lambda block, c: takes(block.kind, c.profile))
        self.passed_ = table.where(lambda block, c: keeps or not takes(block.kind, c.profile))
        if not self.taken_:
            return table
        taken = table.select(self.taken_)
        self._stamp = digest(
            self.component.name, self.get_params(), [c.lineage for c in taken.columns]
        )
        return self._beside_passed(table, self._learn(taken, target, seed))

    def apply(self, table: Table) -> Table:
        if not self.taken_:
            return table
        return self._beside_passed(table, self._apply(table.select(self.taken_)))

    def has_learnt(self) -> bool:
        return bool(self.taken_)

    def fit(self, X: Any, y: Any = None) -> TableStep:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None, **_: Any) -> pd.DataFrame:
        frame = as_frame(X)
        if y is None and self.component.reads_target:
            raise ValueError(f"{self.component.name} learns from the target. Pass y.")
        profiles = [profile_column(series, str(label)) for label, series in frame.items()]
        self.schema_ = Schema.learn(frame, profiles, list(frame.columns))
        target = None if y is None else read_target(pd.Series(y), infer_task(pd.Series(y)))
        return self.learn(self.schema_.read(frame), target, 0).to_frame(frame.index)

    def transform(self, X: Any) -> pd.DataFrame:
        frame = as_frame(X)
        return self.apply(self.schema_.read(frame)).to_frame(frame.index)

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        raise NotImplementedError

    def _apply(self, table: Table) -> Sequence[Block]:
        raise NotImplementedError

    def _changed(self, column: Column) -> Column:
        """Describe a column that still stands for `column`, with other values."""
        return column._replace(lineage=digest(self._stamp, column.lineage))

    def _made(self, name: str, *parents: Column) -> Column:
        """Describe a new column that is computed from `parents`."""
        sources = tuple(dict.fromkeys(source for parent in parents for source in parent.sources))
        return Column(name, digest(self._stamp, name, [p.lineage for p in parents[:2]]), sources)

    def _numbered(self, parent: Column, stem: str, count: int) -> Iterable[Column]:
        return (self._made(f"{parent.name}_{stem}{at}", parent) for at in range(count))

    def _beside_passed(self, table: Table, blocks: Sequence[Block]) -> Table:
        made = Table(tuple(block for block in blocks if block.columns), table.rows)
        return concatenate([table.select(self.passed_), made], table.rows)


class NumberStep(TableStep):
    """A step that turns one matrix of numbers into another."""

    learnt = {"columns_": "the columns that it makes"}

    def _fit(self, block: Block, target: Target | None, seed: int) -> Iterable[Column]:
        """Learn, and name the output's columns."""
        raise NotImplementedError

    def _compute(self, values: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        self.columns_ = tuple(self._fit(merge(table.blocks), target, seed))
        return self._apply(table)

    def _apply(self, table: Table) -> Sequence[Block]:
        if not self.columns_:
            return []
        values = self._compute(merge(table.blocks).values)
        return [Block(self.component.emits or NUMBER, self.columns_, values)]

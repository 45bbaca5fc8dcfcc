"""Encoders of categories that read the target. A training row never sees its own label."""

from __future__ import annotations

import numpy as np
import pandas as pd

from autoflow.components.base.category_step import (
    CategoryStep,
    Lookup,
    categories,
    commonest_to_keep,
)
from autoflow.components.base.component import STEP, choice, component, loguniform
from autoflow.components.base.step import MAX_CELLS, sample_rows
from autoflow.components.encoders.categories import count_lookup
from autoflow.components.encoders.cross_fitting import CrossFitting
from autoflow.manager.table import NUMBER, UNIT, Block
from autoflow.task.target import Target

# Means that differ by less, beside their size or beside 1, would look alike to a learner.
_FINEST = 1e-3
SUPERVISED = {"takes": categories, "imputes_missing": True, "reads_target": True}


def _coarse_labels(target: Target, block: Block) -> np.ndarray:
    """The labels, with the rarer classes merged if a column for each would not fit in memory."""
    most = max(3, MAX_CELLS // 4 // block.values.size)
    if target.n_classes <= most:
        return target.values
    rank = np.argsort(np.argsort(-np.bincount(target.values), kind="stable"))
    return np.minimum(rank[target.values], most - 1)


@component(
    "encode.target",
    STEP,
    title="category's mean target",
    emits=NUMBER,
    **SUPERVISED,
    space={"smooth": loguniform(0.5, 50.0), "counts": choice(False, True)},
)
class TargetEncoder(CategoryStep):
    """Replaces each category by the mean target of its rows.

    The mean is drawn toward that of all rows, as if by `smooth` more rows. With `counts`, the
    logarithm of the category's number of rows is a second feature.
    """

    smooth: float = 4.0
    counts: bool = False
    standardize: bool = False

    def _fit(self, block: Block, target: Target | None, seed: int) -> Block:
        assert target is not None
        y = _coarse_labels(target, block)
        feeds_a_learner = not hasattr(self, "schema_")
        if feeds_a_learner and 0 < y.std() < _FINEST * max(1, abs(y.mean())):
            y = target.task.pick(y, (y - y.mean()) / y.std())
        cross_fitting = CrossFitting(block, target, seed)
        crossed, tables = cross_fitting.means(y, bool(target.n_classes), self.smooth)
        outputs = crossed.shape[2]
        parts = [f"target{at}" for at in range(outputs)] if outputs > 1 else ["target"]
        if self.counts:
            counts = count_lookup(block)
            crossed = np.dstack([crossed, np.log1p(cross_fitting.other_rows(counts(block.values)))])
            each = np.split(np.log1p(counts.table), counts.first[1:] - 1)
            tables = [np.column_stack(pair) for pair in zip(tables, each)]
            parts.append("count")
        if self.standardize:
            # One scale for all the means, so that a column that tells little stays small.
            middles, spread = crossed.mean(axis=0), np.ones(len(parts))
            spread[:outputs] = crossed[:, :, :outputs].std(axis=0).max() or 1
            spread[outputs:] = 3
            crossed = (crossed - middles) / spread
            tables = [(table - middle) / spread for table, middle in zip(tables, middles)]
        self.lookup_ = Lookup.of([table.astype(np.float32) for table in tables])
        self.columns_ = tuple(self._made(f"{c.name}_{p}", c) for c in block.columns for p in parts)
        return Block(NUMBER, self.columns_, crossed.reshape(len(y), -1).astype(np.float32))


@component(
    "encode.embedding",
    STEP,
    title="learnt vectors",
    emits=UNIT,
    **SUPERVISED,
    space={"embedding_dim": loguniform(1, 8)},
)
class EmbeddingEncoder(CategoryStep):
    """Replaces each category by a vector that describes the targets of its rows.

    It takes the shares of the classes, or the mean and the shares of the target's quartiles, and
    reduces them by PCA. The fitted step has `vectors_`.
    """

    embedding_dim: int = 4

    learnt = {"categories_": "each column's categories, in the order of their vectors"}

    def _fit(self, block: Block, target: Target | None, seed: int) -> Block:
        from sklearn.decomposition import PCA

        assert target is not None
        cross_fitting = CrossFitting(block, target, seed)
        views = [
            cross_fitting.means(y, is_label, smooth)
            for y, is_label in self._views(target, block)
            for smooth in (1.0, 20.0)
        ]
        rows = len(block.values)
        tables, encoded = [], []
        for at in range(len(block.columns)):
            crossed = np.hstack([view[0][:, at] for view in views])
            table = np.hstack([view[1][at] for view in views])
            axes = np.zeros((crossed.shape[1], self.embedding_dim))
            if crossed.std(axis=0).any():
                pca = PCA(min(self.embedding_dim, *crossed.shape), svd_solver="full")
                pca.fit(crossed[sample_rows(rows, 20_000, seed)])
                axes[:, : pca.n_components_] = pca.components_.T * 3
            center = crossed.mean(axis=0)
            tables.append(((table - center) @ axes).astype(np.float32))
            encoded.append(((crossed - center) @ axes).astype(np.float32))
        self.lookup_ = Lookup.of(tables)
        self.categories_ = {}
        for at, (column, levels) in enumerate(zip(block.columns, block.levels)):
            names = self.categories_[column.name] = [""] * len(levels)
            for code in commonest_to_keep(block, at, len(levels), min_count=0):
                names[code] = str(levels[code])
        dim = self.embedding_dim
        self.columns_ = tuple(new for c in block.columns for new in self._numbered(c, "emb", dim))
        return Block(UNIT, self.columns_, np.hstack(encoded))

    @property
    def vectors_(self) -> dict[str, pd.DataFrame]:
        """For each column, a row for each category."""
        return {
            column: pd.DataFrame(self.lookup_.table[first : first + len(names)], index=names)
            for (column, names), first in zip(self.categories_.items(), self.lookup_.first)
        }

    @staticmethod
    def _views(target: Target, block: Block) -> list[tuple[np.ndarray, bool]]:
        if target.n_classes:
            return [(_coarse_labels(target, block), True)]
        y = target.values
        quartile = np.searchsorted(np.quantile(y, [0.25, 0.5, 0.75]), y)
        return [((y - y.mean()) / (2 * y.std() or 1), False), (quartile, True)]

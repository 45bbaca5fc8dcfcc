"""Steps that fill gaps."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autoflow.components.coded import row_counts
from autoflow.components.component import STEP, choice, component, loguniform
from autoflow.components.step import TableStep, numbers, sample_rows
from autoflow.manager.table import GAP, NUMBER, UNIT, Block, Table, merge
from autoflow.task.target import Target

FLAGS = {"add_indicator": choice(True, False)}
_SAMPLE = 50_000


class _Imputer(TableStep):
    def _fill_for(self, block: Block, seed: int) -> np.ndarray:
        raise NotImplementedError

    def _filled(self, block: Block, fill: np.ndarray) -> Block:
        gaps = _gaps(block)
        return block._replace(values=np.where(gaps, fill, block.values)) if gaps.any() else block

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        self.fills_ = [self._fill_for(block, seed) for block in table.blocks]
        gapped = [np.atleast_1d(_gaps(block).any(axis=0)) for block in table.blocks]
        self.columns_ = [
            tuple(self._changed(c) if has_gaps else c for c, has_gaps in zip(block.columns, mask))
            for block, mask in zip(table.blocks, gapped)
        ]
        flagged = getattr(self, "add_indicator", False)
        self.flagged_ = [np.flatnonzero(mask & flagged) for mask in gapped]
        self.flags_ = [
            tuple(self._made(f"{b.columns[at].name}_missing", b.columns[at]) for at in positions)
            for b, positions in zip(table.blocks, self.flagged_)
        ]
        return self._apply(table)

    def _apply(self, table: Table) -> Sequence[Block]:
        blocks = []
        for at, block in enumerate(table.blocks):
            blocks.append(self._filled(block, self.fills_[at])._replace(columns=self.columns_[at]))
            if self.flags_[at]:
                flags = np.isnan(block.values[:, self.flagged_[at]]).astype(np.float32)
                blocks.append(Block(UNIT, self.flags_[at], flags))
        return blocks


@component(
    "impute.fill_cat",
    STEP,
    fills_gaps=True,
    space={"strategy": choice("constant", "most_frequent")},
)
class FillCategories(_Imputer):
    """Makes gaps a category of their own, `fill_value`, or gives them the most frequent one."""

    strategy: str = "constant"
    fill_value: str = "<missing>"

    def _fill_for(self, block: Block, seed: int) -> np.ndarray:
        if not block.levels:
            return _statistic(block, "most_frequent", seed)
        self_named = [
            np.flatnonzero(np.asarray(names, object) == self.fill_value) for names in block.levels
        ]
        if self.strategy == "constant":
            return np.array([found[0] if len(found) else GAP for found in self_named], np.int32)
        counts = (row_counts(block, at)[1:] for at in range(len(block.columns)))
        return np.array([c.argmax() if c.any() else GAP for c in counts], np.int32)

    def _filled(self, block: Block, fill: np.ndarray) -> Block:
        block = super()._filled(block, fill)
        if not block.levels:
            return block
        # The new level goes in front, since unseen levels take the codes behind the known ones.
        added = fill == GAP
        token = np.array([str(self.fill_value)], object)
        levels = [np.append(token, old) if new else old for old, new in zip(block.levels, added)]
        return block._replace(values=block.values + added, levels=tuple(levels))


@component(
    "impute.fill_num",
    STEP,
    takes=numbers,
    fills_gaps=True,
    space={"strategy": choice("median", "mean", "constant"), **FLAGS},
)
class FillNumbers(_Imputer):
    """Fills gaps with the median, the mean or `fill_value`, and can flag where they were."""

    strategy: str = "median"
    fill_value: float = 0.0
    add_indicator: bool = True

    def _fill_for(self, block: Block, seed: int) -> np.ndarray:
        if self.strategy == "constant":
            return np.full(len(block.columns), float(self.fill_value))
        return _statistic(block, self.strategy, seed)


@component(
    "impute.knn",
    STEP,
    takes=numbers,
    fills_gaps=True,
    space={"n_neighbors": loguniform(1, 30), **FLAGS},
)
class FillFromNeighbours(_Imputer):
    """Fills gaps from the most similar of up to `max_rows` training rows, which it keeps."""

    n_neighbors: int = 5
    add_indicator: bool = True
    max_rows: int = 1000

    def _fill_for(self, block: Block, seed: int) -> np.ndarray:
        from sklearn.impute import KNNImputer
        from sklearn.preprocessing import StandardScaler

        values = block.values[sample_rows(len(block.values), self.max_rows, seed)].astype(float)
        values[:, np.isnan(values).all(axis=0)] = 0
        self.scaler_ = StandardScaler().fit(values)
        self.imputer_ = KNNImputer(n_neighbors=self.n_neighbors).fit(self.scaler_.transform(values))
        return self.scaler_.mean_

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        return super()._learn(_as_one_block(table), target, seed)

    def _apply(self, table: Table) -> Sequence[Block]:
        return super()._apply(_as_one_block(table))

    def _filled(self, block: Block, fill: np.ndarray) -> Block:
        gaps = _gaps(block)
        rows = gaps.any(axis=1)
        if not rows.any():
            return block
        values = block.values.astype(float)
        found = self.imputer_.transform(self.scaler_.transform(values[rows]))
        values[gaps] = self.scaler_.inverse_transform(found)[gaps[rows]]
        return block._replace(values=values)


def _as_one_block(table: Table) -> Table:
    return Table((merge(table.blocks)._replace(kind=NUMBER),), table.rows)


def _gaps(block: Block) -> np.ndarray:
    return block.values == GAP if block.levels else np.isnan(block.values)


def _statistic(block: Block, strategy: str, seed: int) -> np.ndarray:
    from sklearn.impute import SimpleImputer

    sample = block.values[sample_rows(len(block.values), _SAMPLE, seed)]
    statistics = SimpleImputer(strategy=strategy, keep_empty_features=True).fit(sample).statistics_
    return np.nan_to_num(statistics.astype(block.values.dtype))

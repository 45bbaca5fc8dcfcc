"""Steps that impute missing values."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autoflow import onnx
from autoflow.components.base.category_step import TracedLevels, row_counts
from autoflow.components.base.component import STEP, choice, component, loguniform
from autoflow.components.base.step import TableStep, numbers, sample_rows
from autoflow.manager.profile import Profile
from autoflow.manager.table import MISSING, NUMBER, SPARSE, UNIT, Block, Table, merge
from autoflow.saving import lookup
from autoflow.task.target import Target

_INDICATOR_SPACE = {"add_indicator": choice(True, False)}
_SAMPLE = 50_000
_FAR = 1e200


def may_have_missing(kind: str, profile: Profile | None) -> bool:
    return kind != SPARSE


class _Imputer(TableStep):
    learnt = {
        "fills_": "for each block, the value that is imputed in each column",
        "columns_": "for each block, its columns once filled",
        "flagged_": "for each block, the positions of the columns with a missing-value indicator",
        "flags_": "for each block, the columns of those flags",
    }

    def _fill_for(self, block: Block, seed: int) -> np.ndarray:
        raise NotImplementedError

    def _filled(self, block: Block, fill: np.ndarray) -> Block:
        missing = _is_missing(block)
        if isinstance(missing, np.ndarray) and not missing.any():
            return block  # A search's cache then holds the values once.
        return block._replace(
            values=np.where(missing, fill.astype(block.values.dtype), block.values)
        )

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        self.fills_ = [self._fill_for(block, seed) for block in table.blocks]
        missing_by_column = [
            np.atleast_1d(_is_missing(block).any(axis=0)) for block in table.blocks
        ]
        self.columns_ = [
            tuple(
                self._changed(c) if has_missing else c
                for c, has_missing in zip(block.columns, mask)
            )
            for block, mask in zip(table.blocks, missing_by_column)
        ]
        flagged = getattr(self, "add_indicator", False)
        self.flagged_ = [np.flatnonzero(mask & flagged) for mask in missing_by_column]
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
    title="fill missing categories",
    takes=may_have_missing,
    imputes_missing=True,
    keeps_order=True,
    space={"strategy": choice("constant", "most_frequent")},
)
class FillCategories(_Imputer):
    """Makes missing values a category of their own, `fill_value`, or the most frequent one."""

    strategy: str = "constant"
    fill_value: str = "<missing>"

    def _fill_for(self, block: Block, seed: int) -> np.ndarray:
        if not block.levels:
            return _statistic(block, "most_frequent", seed)
        existing_codes = [
            np.flatnonzero(np.asarray(names, object) == self.fill_value) for names in block.levels
        ]
        if self.strategy == "constant":
            return np.array(
                [found[0] if len(found) else MISSING for found in existing_codes], np.int32
            )
        counts = (row_counts(block, at)[1:] for at in range(len(block.columns)))
        return np.array([c.argmax() if c.any() else MISSING for c in counts], np.int32)

    def _filled(self, block: Block, fill: np.ndarray) -> Block:
        filled = super()._filled(block, fill)
        if not block.levels:
            return filled
        # The new level goes in front, since unseen levels take the codes behind the known ones.
        levels = tuple(self._levels(block, at, code) for at, code in enumerate(fill))
        return filled._replace(
            values=filled.values + (fill == MISSING).astype(np.int32), levels=levels
        )

    def _levels(self, block: Block, at: int, fill: int) -> Any:
        old, token = block.levels[at], str(self.fill_value)
        if not isinstance(old, TracedLevels):
            return np.append(np.array([token], object), old) if fill == MISSING else old
        added = [token] if fill == MISSING else []
        if old.cells is None:
            return TracedLevels(len(added) + len(old))
        names = [*added, *old.names]
        cells: Any = np.where(block.values[:, at] == MISSING, names[max(fill, 0)], old.cells)
        return TracedLevels(len(names), names, cells)


@component(
    "impute.fill_num",
    STEP,
    title="fill missing numbers",
    takes=numbers,
    imputes_missing=True,
    keeps_order=True,
    space={"strategy": choice("median", "mean", "constant"), **_INDICATOR_SPACE},
)
class FillNumbers(_Imputer):
    """Imputes the median, the mean or `fill_value`, and can add missing-value indicators."""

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
    title="fill from similar rows",
    holds_rows="the numbers of training rows",
    takes=numbers,
    imputes_missing=True,
    space={"n_neighbors": loguniform(1, 30), **_INDICATOR_SPACE},
)
class FillFromNeighbours(_Imputer):
    """Imputes from the most similar of up to `max_rows` training rows, which it keeps."""

    n_neighbors: int = 5
    add_indicator: bool = True
    max_rows: int = 1000

    learnt = {
        "scale_": "what each column is divided by, after its mean in `fills_` is taken from it",
        "rows_": "the kept rows on that scale, with their missing values",
        "loose_ties_": "whether NumPy's partition picks among equally near rows, not their order",
    }

    def _fill_for(self, block: Block, seed: int) -> np.ndarray:
        from sklearn.preprocessing import StandardScaler

        values = block.values[sample_rows(len(block.values), self.max_rows, seed)].astype(float)
        values[:, np.isnan(values).all(axis=0)] = 0
        scaler = StandardScaler().fit(values)
        self.scale_, self.rows_ = scaler.scale_, scaler.transform(values).astype(np.float32)
        self.loose_ties_ = False
        return scaler.mean_

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        return super()._learn(_as_one_block(table), target, seed)

    def _apply(self, table: Table) -> Sequence[Block]:
        return super()._apply(_as_one_block(table))

    def _filled(self, block: Block, fill: np.ndarray) -> Block:
        values = block.values.astype(float)
        rows = np.flatnonzero(np.isnan(values).any(axis=1))
        scaled = (values[rows] - fill) / self.scale_
        if self.loose_ties_:
            found = lookup.migration("old_predictions").impute_with_loose_ties(self, scaled)
        else:
            found = onnx.in_batches(self._estimated, scaled, 1 + 4_000 // len(fill))
        cells = rows[:, None] * len(fill) + np.arange(len(fill))
        found = np.where(np.isnan(scaled), found * self.scale_ + fill, values[rows])
        return block._replace(values=onnx.put(values, cells.ravel(), found.ravel()))

    def _estimated(self, scaled: np.ndarray) -> np.ndarray:
        """Impute each missing cell by the mean of the nearest rows that have it, or else 0."""
        is_known, kept = ~np.isnan(self.rows_.T), np.nan_to_num(self.rows_.T.astype(float))
        (width, count), missing = kept.shape, np.isnan(scaled)
        x, present = np.clip(np.nan_to_num(scaled), -1e6, 1e6), (~missing).astype(float)
        squares = np.hstack([x * x, x, present]) @ np.vstack([is_known, -2 * kept, kept * kept])
        shared = present @ is_known.astype(float)
        # Rounded, so that rows which are equally near stay so whichever library multiplies.
        distances = np.where(shared > 0, np.rint(squares / np.maximum(shared, 1) * 1e6), _FAR)
        cells = np.flatnonzero(missing)
        column = cells % width
        donor_distances = distances[cells // width] + onnx.take(np.where(is_known, 0, _FAR), column)
        # A spare row is added because ONNX Runtime crashes here if no value is missing.
        donor_distances = np.concatenate([donor_distances, np.zeros((1, count))])
        nearest, at = (
            part[:-1] for part in onnx.smallest(donor_distances, min(self.n_neighbors, count))
        )
        counted = (nearest < _FAR).astype(float)
        sums = (onnx.take(kept.ravel(), column[:, None] * count + at) * counted).sum(axis=1)
        return onnx.put(scaled, cells, sums / np.maximum(counted.sum(axis=1), 1))


def _as_one_block(table: Table) -> Table:
    return Table((merge(table.blocks)._replace(kind=NUMBER),), table.rows)


def _is_missing(block: Block) -> np.ndarray:
    return block.values == MISSING if block.levels else np.isnan(block.values)


def _statistic(block: Block, strategy: str, seed: int) -> np.ndarray:
    from sklearn.impute import SimpleImputer

    sample = block.values[sample_rows(len(block.values), _SAMPLE, seed)]
    statistics = SimpleImputer(strategy=strategy, keep_empty_features=True).fit(sample).statistics_
    return np.nan_to_num(statistics.astype(block.values.dtype))

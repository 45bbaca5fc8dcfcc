"""Steps that expand, reduce or select numbers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

import numpy as np

from autoflow.components.component import STEP, choice, component, loguniform, uniform
from autoflow.components.step import (
    MAX_CELLS,
    NumberStep,
    TableStep,
    numbers,
    own_numbers,
    sample_rows,
)
from autoflow.manager.table import NUMBER, UNIT, Block, Column, Table, merge
from autoflow.task.target import Target

_SAMPLE = 10_000


def column_means(values: np.ndarray) -> np.ndarray:
    return np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)


def relevance(values: np.ndarray, target: Target, seed: int) -> np.ndarray:
    """How much a small forest leans on each column."""
    from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

    rows = sample_rows(len(values), 3_000, seed)
    forest = ExtraTreesClassifier if target.n_classes else ExtraTreesRegressor
    model = forest(30, min_samples_leaf=5, max_features=0.3, random_state=seed)
    return model.fit(values[rows], target.values[rows]).feature_importances_


@component(
    "expand.splines",
    STEP,
    takes=own_numbers,
    emits=UNIT,
    fills_gaps=True,
    space={"n_knots": loguniform(3, 16), "degree": choice(1, 2, 3)},
)
class Splines(NumberStep):
    """A B-spline basis for each number, with knots at its quantiles, for up to 50 columns."""

    n_knots: int = 6
    degree: int = 1

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        each = self.n_knots + self.degree
        self.expanded_ = min(50, max(1, MAX_CELLS // 4 // (table.rows * each)))
        return super()._learn(table, target, seed)

    def _fit(self, block: Block, target: Target | None, seed: int) -> Iterable[Column]:
        sample = block.values[sample_rows(len(block.values), _SAMPLE, seed)]
        self.means_ = column_means(sample)
        sample = np.where(np.isnan(sample), self.means_, sample)
        self.knots_ = []
        for values, column in zip(sample.T[: self.expanded_], block.columns):
            knots = np.unique(np.quantile(values, np.linspace(0, 1, self.n_knots)))
            knots = np.append(knots, 2 * abs(knots[0]) + 1) if len(knots) == 1 else knots
            self.knots_.append(np.pad(knots, self.degree, mode="edge"))
            yield from self._numbered(column, "spline", len(knots) + self.degree - 1)
        yield from block.columns[self.expanded_ :]

    def _compute(self, values: np.ndarray) -> np.ndarray:
        from scipy.interpolate import BSpline

        values = np.where(np.isnan(values), self.means_, values)
        bases = [
            BSpline.construct_fast(knots, np.eye(len(knots) - self.degree - 1), self.degree)(
                np.clip(column, knots[0], knots[-1])
            )
            for column, knots in zip(values.T, self.knots_)
        ]
        return np.hstack([*bases, values[:, self.expanded_ :]], dtype=np.float32)


@component(
    "reduce.pca",
    STEP,
    takes=numbers,
    emits=NUMBER,
    fills_gaps=True,
    space={"n_components": loguniform(2, 64), "whiten": choice(False, True)},
)
class PrincipalComponents(NumberStep):
    """The first principal components of the standardised numbers."""

    n_components: int = 16
    whiten: bool = False

    def _fit(self, block: Block, target: Target | None, seed: int) -> Iterable[Column]:
        from sklearn.decomposition import PCA

        sample = block.values[sample_rows(len(block.values), _SAMPLE, seed)].astype(float)
        self.means_ = column_means(sample)
        centered = np.nan_to_num(sample - self.means_)
        spread = centered.std(axis=0)
        if not spread.any():
            return []
        spread[spread == 0] = 1
        pca = PCA(min(self.n_components, *sample.shape), random_state=seed).fit(centered / spread)
        real = pca.explained_variance_ratio_ > 1e-8
        self.axes_ = pca.components_[real].T / spread[:, None]
        if self.whiten:
            self.axes_ /= np.sqrt(pca.explained_variance_[real])
        return [self._made(f"pca{at}", *block.columns) for at in range(real.sum())]

    def _compute(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(values - self.means_) @ self.axes_


@component(
    "reduce.select", STEP, takes=numbers, reads_target=True, space={"fraction": uniform(0.1, 0.95)}
)
class SelectFeatures(TableStep):
    """Keeps the `fraction` of the numbers that a small forest finds most useful."""

    fraction: float = 0.5

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        assert target is not None
        block = merge(table.blocks)
        order = np.argsort(-relevance(block.values, target, seed), kind="stable")
        kept = {
            block.columns[at].lineage for at in order[: max(1, round(self.fraction * len(order)))]
        }
        self.kept_ = table.where(lambda _, column: column.lineage in kept)
        return self._apply(table)

    def _apply(self, table: Table) -> Sequence[Block]:
        return table.select(self.kept_).blocks

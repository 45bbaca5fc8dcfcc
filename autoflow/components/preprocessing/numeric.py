"""Steps that expand, reduce or select numbers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from autoflow import onnx
from autoflow.components.base.component import STEP, choice, component, loguniform, uniform
from autoflow.components.base.ragged import Ragged
from autoflow.components.base.step import (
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
    """Each column's mean without its missing values, or 0 if it has no others."""
    return np.nansum(values, axis=0) / np.maximum((~np.isnan(values)).sum(axis=0), 1)


def relevance(values: np.ndarray, target: Target, seed: int) -> np.ndarray:
    """Each column's importance in a small forest of extra trees."""
    from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

    rows = sample_rows(len(values), 3_000, seed)
    forest = target.task.pick(ExtraTreesClassifier, ExtraTreesRegressor)
    model = forest(30, min_samples_leaf=5, max_features=0.3, random_state=seed)
    center, scale = target.task.loss.units(target.values)
    y = target.task.pick(target.values[rows], (target.values[rows] - center) / scale)
    return model.fit(values[rows], y).feature_importances_


@component(
    "expand.splines",
    STEP,
    title="smooth curves",
    takes=own_numbers,
    emits=UNIT,
    imputes_missing=True,
    space={"n_knots": loguniform(3, 16), "degree": choice(1, 2, 3)},
)
class Splines(NumberStep):
    """A B-spline basis for each number, with knots at its quantiles, for up to 50 columns."""

    n_knots: int = 6
    degree: int = 1

    learnt = {
        "means_": "what is imputed for each column's missing values",
        "knots_": "the knots of the first columns; the others pass unexpanded",
    }

    def _fit(self, block: Block, target: Target | None, seed: int) -> Iterable[Column]:
        cells = len(block.values) * (self.n_knots + self.degree)
        expanded = min(50, max(1, MAX_CELLS // 4 // cells))
        sample = block.values[sample_rows(len(block.values), _SAMPLE, seed)]
        self.means_ = column_means(sample)
        sample = np.where(np.isnan(sample), self.means_, sample)
        all_knots = []
        for values, column in zip(sample.T[:expanded], block.columns):
            knots = np.unique(np.quantile(values, np.linspace(0, 1, self.n_knots)))
            all_knots.append(np.append(knots, 2 * abs(knots[0]) + 1) if len(knots) == 1 else knots)
            yield from self._numbered(column, "spline", len(all_knots[-1]) + self.degree - 1)
        self.knots_ = Ragged.of(all_knots)
        self.__dict__.pop("_polynomials", None)
        yield from block.columns[expanded:]

    def check_learnt(self) -> None:
        if self.taken_ and not 0 <= self.degree < len(self.columns_):
            raise ValueError("The splines' degree does not fit their columns.")

    @cached_property
    def _polynomials(self) -> np.ndarray:
        """The coefficients of the `degree + 1` splines that are not zero between each two knots.

        Each is a polynomial over (0, 1). The shape is (power, piece, spline).
        """
        from scipy.interpolate import BSpline

        order = self.degree + 1
        points = (np.arange(order) + 0.5) / order
        heights = []
        for knots in self.knots_.each:
            # The last knot starts no piece, but has a place so that pieces count as knots do.
            x = knots[:-1, None] + np.diff(knots)[:, None] * points
            found = BSpline.design_matrix(
                x.ravel(), np.pad(knots, self.degree, "edge"), self.degree
            )
            heights += [found.data.reshape(-1, order, order), np.zeros((1, order, order))]
        return np.linalg.solve(np.vander(points), np.concatenate(heights)).swapaxes(0, 1).copy()

    def _compute(self, values: np.ndarray) -> np.ndarray:
        return onnx.in_batches(self._expand, np.where(np.isnan(values), self.means_, values), 4_096)

    def _expand(self, values: np.ndarray) -> np.ndarray:
        knots, counts = self.knots_.values, self.knots_.counts
        first, expanded = np.cumsum(counts) - counts, len(counts)
        x = np.clip(values[:, :expanded], knots[first], knots[first + counts - 1])
        piece = (
            onnx.ranks([column_knots[1:-1] for column_knots in self.knots_.each], x, "right")
            + first
        )
        along = (x - onnx.take(knots, piece)) / onnx.take(np.diff(knots), piece)
        heights = onnx.take(self._polynomials[0], piece)
        for coefficients in self._polynomials[1:]:
            heights = heights * along[:, :, None] + onnx.take(coefficients, piece)
        order, flat = self.degree + 1, (-1, expanded * (self.degree + 1))
        places = piece[:, :, None] + (np.arange(expanded)[:, None] * (order - 2) + np.arange(order))
        width = len(self.columns_) - (values.shape[1] - expanded)
        bases = onnx.scatter(places.reshape(flat), heights.reshape(flat), width)
        return np.hstack([bases, values[:, expanded:]], dtype=np.float32)


@component(
    "reduce.pca",
    STEP,
    title="principal components",
    takes=numbers,
    emits=NUMBER,
    imputes_missing=True,
    space={"n_components": loguniform(2, 64), "whiten": choice(False, True)},
)
class PrincipalComponents(NumberStep):
    """The first principal components of the standardised numbers."""

    n_components: int = 16
    whiten: bool = False

    learnt = {
        "means_": "what is subtracted from each column, and imputed for its missing values",
        "axes_": "the matrix that the columns are then multiplied by",
    }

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
        has_variance = pca.explained_variance_ratio_ > 1e-8
        self.axes_ = pca.components_[has_variance].T / spread[:, None]
        if self.whiten:
            self.axes_ /= np.sqrt(pca.explained_variance_[has_variance])
        return [self._made(f"pca{at}", *block.columns) for at in range(has_variance.sum())]

    def _compute(self, values: np.ndarray) -> np.ndarray:
        return np.nan_to_num(values - self.means_) @ self.axes_


@component(
    "reduce.select",
    STEP,
    title="keep the most useful",
    takes=numbers,
    reads_target=True,
    keeps_order=True,
    space={"fraction": uniform(0.1, 0.95)},
)
class SelectFeatures(TableStep):
    """Keeps the `fraction` of the numbers that a small forest finds most useful."""

    fraction: float = 0.5

    learnt = {"kept_": "the columns that it keeps, in the form of `taken_`"}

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

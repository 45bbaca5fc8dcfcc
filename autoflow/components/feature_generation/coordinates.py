"""Features for two numbers that act as coordinates: rotations, and the targets nearby."""

from __future__ import annotations

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from autoflow import onnx
from autoflow.components.base.component import STEP, component, uniform
from autoflow.components.base.step import TableStep, own_numbers, sample_rows
from autoflow.components.feature_generation.screening import (
    Screen,
    base_model,
    inner_folds,
    is_dense,
    sums_by,
    target_columns,
    weighted_targets,
)
from autoflow.components.learners.trees.tree_arrays import Nodes, Trees, compact
from autoflow.manager.table import NUMBER, Block, Column, Table, merge
from autoflow.records import record
from autoflow.task.target import Target

_BASE_MODEL_ROUNDS = 40
_MAX_COLUMNS = 8
_MIN_DISTINCT_VALUES = 20
_SCREENED_ROWS = 4_000
_SCREENED_NEIGHBOURS = 6
# This z-score is high because the best of 28 pairs is taken.
_MIN_AUTOCORRELATION = 3.5
_POINTS_A_CELL = 12
_NEIGHBOURS = 48
_ROWS_AT_ONCE = 2_000
_RADII = ("wide", "near", "next")
# A weight is halved at a squared distance of the span, a fifth of it, and a fortieth.
_STEEPNESS = 0.41 * np.array([[1.0], [5.0], [40.0]])
_FAR = 1e4


@record("neighbourhoods")
@dataclass(frozen=True, eq=False)
class Neighbourhoods:
    """Averages the targets of nearby training points.

    A tree finds a row's cell, and each cell lists the points around it. So no row is compared with
    every point.
    """

    cells: Trees
    neighbours: np.ndarray
    points: np.ndarray
    # For each point: its rows' weighted targets, and then their weight.
    sums: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, sums: np.ndarray) -> Neighbourhoods:
        """`points` are distinct."""
        from scipy.spatial import KDTree

        # Each node is halved along its longer side, and its halves join the end of the list.
        nodes, rows = [points], []
        centers: list[np.ndarray] = []
        for own in nodes:
            if len(own) <= _POINTS_A_CELL:
                rows.append((-1, 0, np.float32(0), len(centers)))
                centers.append(own.mean(axis=0))
                continue
            axis = int(np.ptp(own, axis=0).argmax())
            values = np.unique(own[:, axis])
            middle = values[(len(values) - 1) // 2]
            rows.append((len(nodes), axis, middle, 0))
            nodes += [own[own[:, axis] <= middle], own[own[:, axis] > middle]]
        left, feature, split, cell = map(np.array, zip(*rows))
        linked = Nodes(np.zeros(1, int), left, left + 1, feature, split, left < 0, cell * 1.0)
        ranks = np.arange(min(_NEIGHBOURS, len(points))) + 1
        around = KDTree(points).query(centers, ranks)[1]
        cells = Trees.of(linked, 2, np.zeros(1))
        return cls(cells, compact(np.sort(around)), points, sums.astype(np.float32))

    def check_saved(self) -> None:
        if self.neighbours.max() >= len(self.points) or len(self.points) != len(self.sums):
            raise ValueError("A neighbourhood lists points that it lacks.")

    def __call__(self, places: Any, sums: np.ndarray | None = None) -> Any:
        """Return the mean targets within each radius, then the mean squared distance."""
        cell = self.cells(places)[:, 0].astype(np.int64)
        around = onnx.take(self.neighbours.astype(np.int32), cell)
        x, y = (onnx.take(self.points[:, at], around) - places[:, at : at + 1] for at in (0, 1))
        squared = x * x + y * y
        span = squared.mean(axis=1, keepdims=True) + 1e-12
        denominators = 1 + (squared / span)[:, None, :] * _STEEPNESS
        sums = self.sums if sums is None else sums
        near = (1 / (denominators * denominators)) @ onnx.take(sums, around).astype(float)
        means = near[:, :, :-1] / (near[:, :, -1:] + 0.5)
        return np.hstack([means.reshape(-1, len(_RADII) * (sums.shape[1] - 1)), span])


@component(
    "feature.places",
    STEP,
    title="map coordinates",
    holds_rows="the coordinates of training rows, and their targets",
    takes=is_dense,
    emits=NUMBER,
    reads_target=True,
    space={"rotations": uniform(1, 5)},
)
class Places(TableStep):
    """Finds two columns that act as coordinates, and adds their rotations and nearby targets.

    It keeps the coordinates of up to `max_rows` training rows.
    """

    rotations: int = 3
    max_rows: int = 30_000

    learnt = {
        "pair_": "the two coordinates, in the form of `taken_`, if it found any",
        "origin_": "their means, which are subtracted",
        "scale_": "what they are then divided by",
        "turns_": "for each rotated column, the factors of the two",
        "neighbourhoods_": "the training rows' places and targets",
        "columns_": "the columns that it makes",
    }

    def has_learnt(self) -> bool:
        return bool(self.taken_ and self.pair_)

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        assert target is not None
        pair = self._coordinates(table, Screen.of(table, target, _BASE_MODEL_ROUNDS, seed))
        self.pair_ = table.where(lambda _, column: any(column is own for own in pair))
        if not self.pair_:
            return []
        block = merge(table.select(self.pair_).blocks)
        self.origin_, self.scale_ = _origin_and_scale(block.values)
        angles = np.pi / 2 * np.arange(1, self.rotations + 1) / (self.rotations + 1)
        angles = np.append(angles, -angles)
        self.turns_ = np.array([np.cos(angles), np.sin(angles)])
        places, has_missing = self._places(table)
        rows = np.flatnonzero(~has_missing)
        rows = rows[sample_rows(len(rows), self.max_rows, seed)]
        sums = self._targets_to_average(table.take(rows), target.take(rows), pair, seed)
        points, point_of = np.unique(places[rows].astype(np.float32), axis=0, return_inverse=True)
        point_of = point_of.ravel()
        total = sums_by(point_of, sums, len(points))
        self.neighbourhoods_ = near = Neighbourhoods.of(points, total)
        names = [f"{radius}{at}" for radius in _RADII for at in range(sums.shape[1] - 1)]
        found = np.empty((table.rows, len(names) + 1))
        for held in inner_folds(target, seed):
            others = total - sums_by(point_of[held[rows]], sums[held[rows]], len(points))
            found[held] = onnx.in_batches(partial(near, sums=others), places[held], _ROWS_AT_ONCE)
        names = [f"turned{angle:+.0f}" for angle in np.degrees(angles)] + names + ["span"]
        stem = "&".join(column.name for column in block.columns)
        self.columns_ = tuple(self._made(f"{stem}_{name}", *block.columns) for name in names)
        return self._blocks(places, has_missing, found)

    def _apply(self, table: Table) -> Sequence[Block]:
        if not self.pair_:
            return []
        places, has_missing = self._places(table)
        found = onnx.in_batches(self.neighbourhoods_, places, _ROWS_AT_ONCE)
        return self._blocks(places, has_missing, found)

    def _places(self, table: Table) -> tuple[Any, Any]:
        places = (merge(table.select(self.pair_).blocks).values - self.origin_) / self.scale_
        missing = np.isnan(places)
        return np.clip(np.where(missing, 0.0, places), -_FAR, _FAR), missing.any(axis=1)

    def _blocks(self, places: Any, has_missing: Any, found: Any) -> Sequence[Block]:
        # Unlike a matrix product, this gives the same last digit in any batch.
        rotated = places[:, :1] * self.turns_[0] + places[:, 1:] * self.turns_[1]
        values = np.where(has_missing[:, None], np.nan, np.hstack([rotated, found]))
        return [Block(NUMBER, self.columns_, values.astype(np.float32))]

    def _coordinates(self, table: Table, screen: Screen) -> Sequence[Column]:
        """Find the pair of numbers in which the residuals are most clearly autocorrelated."""
        from scipy.spatial import KDTree

        sample = table.take(screen.rows[:_SCREENED_ROWS])
        residuals = screen.residuals.T[:_SCREENED_ROWS]
        each = [(b.kind, *pair) for b in sample.blocks for pair in zip(b.columns, b.values.T)]
        eligible = [
            (column, values)
            for kind, column, values in map(each.__getitem__, np.argsort(-screen.importance))
            if own_numbers(kind, column.profile) and len(np.unique(values)) >= _MIN_DISTINCT_VALUES
        ]
        best: tuple[float, Sequence[Column]] = _MIN_AUTOCORRELATION, ()
        for (first, x), (second, y) in itertools.combinations(eligible[:_MAX_COLUMNS], 2):
            known = ~np.isnan(x + y)
            if known.sum() < 10 * _SCREENED_NEIGHBOURS or time.monotonic() > self.deadline:
                continue
            places = np.column_stack([x, y])[known]
            places = places / _origin_and_scale(places)[1]
            around = KDTree(places).query(places, _SCREENED_NEIGHBOURS + 1)[1]
            is_other = around != np.arange(len(around))[:, None]
            own = residuals[known]
            products = np.einsum("rk,rnk->rn", own, own[around]) * is_other
            # Most pairs of neighbours are met twice.
            autocorrelation = products.sum() / np.sqrt(2 * (products**2).sum() or 1)
            best = max(best, (autocorrelation, (first, second)), key=lambda found: found[0])
        return best[1]

    @staticmethod
    def _targets_to_average(
        table: Table, target: Target, pair: Sequence[Column], seed: int
    ) -> np.ndarray:
        """The target and its residual given the other columns, such as a price given the size."""
        Y, sources = target_columns(target)[:, :3], {s for column in pair for s in column.sources}
        others = table.select(table.where(lambda _, column: sources.isdisjoint(column.sources)))
        if others.blocks:
            Y = np.hstack([Y, base_model(others, Y, _BASE_MODEL_ROUNDS, seed)[0]])
        return weighted_targets(Y, target)


def _origin_and_scale(places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two columns of similar spread may be in the same unit, so they share a scale."""
    spread = np.nanstd(places, axis=0, dtype=float)
    spread = np.where(spread > 0, spread, 1)
    shared = spread.max() < 3 * spread.min()
    return np.nanmean(places, axis=0, dtype=float), np.full(2, spread.max()) if shared else spread

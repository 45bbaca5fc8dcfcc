"""The kinds of feature that `feature.search` generates. Each computes all of its kind at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from autoflow import onnx
from autoflow.components.base.category_step import codes_in
from autoflow.components.base.ragged import Ragged
from autoflow.components.feature_generation.screening import sums_by
from autoflow.components.learners.trees.tree_arrays import compact
from autoflow.manager.table import LARGEST
from autoflow.records import record

SUM, PRODUCT, RATIO = range(3)
_SMOOTHING_ROWS = 4.0


class Term(NamedTuple):
    """One operation on a running value and a column. A sum multiplies the column by `factor`."""

    operation: int
    column: int
    factor: float = 0.0

    def __call__(self, value: np.ndarray, other: np.ndarray) -> np.ndarray:
        if self.operation == SUM:
            return value + self.factor * other
        return value * other if self.operation == PRODUCT else value / _not_zero(other)

    def as_text(self, value: str, other: str) -> str:
        if self.operation != SUM:
            return f"{value}{'*' if self.operation == PRODUCT else '/'}{other}"
        times = "" if abs(self.factor) == 1 else f"{abs(self.factor):.3g}*"
        return f"{value}{'+' if self.factor > 0 else '-'}{times}{other}"


def _not_zero(values: Any) -> Any:
    return np.where(values == 0, 1e-9, values)


@record("arithmetic features")
@dataclass(frozen=True, eq=False)
class Formulas:
    """Arithmetic features.

    Feature j starts as the column `first[j]`. Row i of the other arrays, of shape (terms,
    features), is its i-th `Term`.
    """

    first: np.ndarray
    operations: np.ndarray
    columns: np.ndarray
    factors: np.ndarray

    @classmethod
    def of(cls, formulas: Sequence[tuple[int, tuple[Term, ...]]]) -> Formulas:
        longest = max(len(terms) for _, terms in formulas)
        padded = [(*terms, *[Term(SUM, at)] * (longest - len(terms))) for at, terms in formulas]
        operations, columns, factors = np.array(padded).T
        first = np.array([at for at, _ in formulas])
        return cls(compact(first), compact(operations), compact(columns), factors.copy())

    def __call__(self, numbers: Any) -> Any:
        numbers = numbers.astype(float)
        value = numbers[:, self.first]
        for operation, column, factor in zip(self.operations, self.columns, self.factors):
            other = numbers[:, column]
            scaled = np.where(operation == PRODUCT, value * other, value / _not_zero(other))
            value = np.where(operation == SUM, value + factor * other, scaled)
            value = np.where(np.abs(value) > LARGEST, np.sign(value) * LARGEST, value)
        return value


@record("crossed features")
@dataclass(frozen=True, eq=False)
class Crosses:
    """Target encodings of combinations of categories."""

    # A cross's key is the sum over these rows of its column's code, from 0, times its `radix`.
    columns: np.ndarray
    radix: np.ndarray
    known: Ragged
    # For each cross, a row for each known key, and one for all others.
    means: np.ndarray

    @classmethod
    def learn(
        cls,
        crosses: Sequence[tuple[int, ...]],
        codes: np.ndarray,
        sums: np.ndarray,
        folds: Sequence[np.ndarray],
    ) -> tuple[Crosses, np.ndarray]:
        """Also return the training rows' output, cross-fitted so that no row sees its own label."""
        columns, radix = np.zeros((2, max(map(len, crosses)), len(crosses)), np.int64)
        # One more for the levels that only later rows hold.
        sizes = codes.max(axis=0) + 2
        known, means = [], []
        crossed = np.empty((len(codes), len(crosses), sums.shape[1] - 1), np.float32)
        for at, own in enumerate(map(list, crosses)):
            columns[: len(own), at], radix[: len(own), at] = own, np.cumprod([1, *sizes[own][:-1]])
            keys, groups = np.unique(codes[:, own] @ radix[: len(own), at], return_inverse=True)
            total = sums_by(groups, sums, len(keys) + 1)
            for held in folds:
                others = total - sums_by(groups[held], sums[held], len(total))
                crossed[held, at] = _smoothed_means(others[groups[held]])
            known.append(keys)
            means.append(_smoothed_means(total))
        made = cls(compact(columns), radix, Ragged.of(known), np.concatenate(means))
        return made, crossed.reshape(len(codes), -1)

    def check_saved(self) -> None:
        if len(self.means) != len(self.known.values) + len(self.known.counts):
            raise ValueError("Crossed features need a mean for each of their keys.")

    def __call__(self, codes: Any) -> Any:
        keys: Any = sum(codes[:, own] * radix for own, radix in zip(self.columns, self.radix))
        rows = self.known.counts + 1
        found = onnx.take(self.means, codes_in(self.known.each, keys) + (np.cumsum(rows) - rows))
        return found.reshape(-1, len(rows) * self.means.shape[1]).astype(np.float32)


def _smoothed_means(sums: np.ndarray) -> np.ndarray:
    return (sums[:, :-1] / (sums[:, -1:] + _SMOOTHING_ROWS)).astype(np.float16)


@record("grouped features")
@dataclass(frozen=True, eq=False)
class Groups:
    """Each feature is a number's mean in a category, or the number's distance above that."""

    numbers: np.ndarray
    keys: np.ndarray
    is_distance: np.ndarray
    # For each feature, a mean for each code.
    means: Ragged

    def __call__(self, numbers: Any, codes: Any) -> Any:
        counts = self.means.counts
        at = np.minimum(codes[:, self.keys], counts - 1) + (np.cumsum(counts) - counts)
        means = onnx.take(self.means.values, at)
        return np.where(self.is_distance, numbers[:, self.numbers].astype(float) - means, means)


def group_means(values: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The mean of `values` for each code and for unseen codes, smoothed toward the overall mean."""
    known, size = ~np.isnan(values), codes.max() + 2
    overall = values[known].mean() if known.any() else 0.0
    sums = np.bincount(codes[known], values[known], size)
    return (sums + overall) / (np.bincount(codes[known], minlength=size) + 1)

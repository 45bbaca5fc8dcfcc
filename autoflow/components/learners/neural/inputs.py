"""How a table's columns become a network's inputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from autoflow.components.base.learner import Range, Rows
from autoflow.components.base.step import sample_rows
from autoflow.components.learners.neural.network import Inputs
from autoflow.records import record

_MOST_FLAGGED_LEVELS = 12
_MEASURED_ROWS = 5_000
_CELLS_AT_ONCE = 2_000_000
_SOFT_LIMIT = 3.0


@record("soft clip")
@dataclass(frozen=True, eq=False)
class SoftClip:
    """With z = (x - center) / scale, it gives z / sqrt(1 + z² / 9). A gap becomes zero."""

    center: np.ndarray
    scale: np.ndarray

    def check_saved(self) -> None:
        if np.ndim(self.center) != 1 or np.shape(self.center) != np.shape(self.scale):
            raise ValueError("A soft clip needs a centre and a scale for each column.")

    def __call__(self, X: np.ndarray) -> np.ndarray:
        far = 1e6 * self.scale
        z = (np.clip(X - self.center, -far, far) / self.scale).astype(np.float32)
        z = np.where(np.isnan(z), np.float32(0), z)
        return z / np.sqrt(1 + z * z / _SOFT_LIMIT**2)


def _no_columns() -> np.ndarray:
    return np.empty(0, np.int32)


@record("network encoding")
@dataclass(frozen=True, eq=False)
class Encoding:
    """Columns go by position. A network's numbers are those of `plain`, `gappy` and `flagged`."""

    plain: np.ndarray
    bound: Range | SoftClip
    # Categories with embeddings. Each has a vector for each of its `counts` levels, then one for
    # gaps and unseen levels.
    coded: np.ndarray
    counts: np.ndarray
    # These give 1 where they have a gap.
    gappy: np.ndarray = field(default_factory=_no_columns)
    # These give 1 where they hold their entry of `levels`, so a category is here once a level.
    flagged: np.ndarray = field(default_factory=_no_columns)
    levels: np.ndarray = field(default_factory=_no_columns)

    @classmethod
    def within(cls, bounds: Range, native: Mapping[int, int]) -> Encoding:
        """Numbers as they come, and an embedding for each category."""
        plain = _positions_but(native, len(bounds.low))
        return cls(plain, Range(bounds.low[plain], bounds.high[plain]), *_columns_of(native))

    @classmethod
    def robust(cls, train: Rows) -> tuple[Encoding, int]:
        """Numbers on one scale, and how many of them have more than two values.

        Those come first, and the more they tell of the target, the earlier.
        """
        count, width = train.X.shape
        most = min(_MEASURED_ROWS, max(200, _CELLS_AT_ONCE // width))
        sample = train.take(sample_rows(count, most, 0))
        plain = _positions_but(train.native, width)
        values = np.clip(sample.X[:, plain], -1e100, 1e100, dtype=float)
        least, low, center, high, top = _quartiles(values)
        is_rich = ((values > least) & (values < top)).any(axis=0)
        scale = np.where(high > low, high - low, (top - least) / np.where(is_rich, 2, 1))
        scale = np.where(scale > 0, scale, 1)
        relevance = _relevance(SoftClip(center, scale)(values), sample.target.as_matrix())
        order = np.lexsort((-relevance, ~is_rich))
        many = {at: n for at, n in train.native.items() if n > _MOST_FLAGGED_LEVELS}
        few, counts = _columns_of({at: n for at, n in train.native.items() if at not in many})
        encoding = cls(
            plain[order],
            SoftClip(center[order], scale[order]),
            *_columns_of(many),
            gappy=plain[np.isnan(values).any(axis=0)],
            flagged=np.repeat(few, counts),
            levels=np.array([level for count in counts for level in range(count)], np.int32),
        )
        return encoding, int(is_rich.sum())

    @property
    def n_numbers(self) -> int:
        return len(self.plain) + len(self.gappy) + len(self.flagged)

    @property
    def n_vectors(self) -> int:
        return int(self.counts.sum()) + len(self.counts)

    def check_saved(self) -> None:
        for whole in (self.plain, self.coded, self.counts, self.gappy, self.flagged, self.levels):
            if whole.ndim != 1 or whole.dtype.kind != "i" or (whole < 0).any():
                raise ValueError("A network's columns and levels are whole numbers from 0.")
        bounded = self.bound.low if isinstance(self.bound, Range) else self.bound.center
        pairs = (self.plain, bounded), (self.coded, self.counts), (self.flagged, self.levels)
        if any(len(columns) != len(about) for columns, about in pairs):
            raise ValueError("A network's columns do not match what it knows of them.")

    def __call__(self, X: np.ndarray) -> Inputs:
        parts = [self.bound(X[:, self.plain])] if len(self.plain) else []
        if len(self.gappy):
            parts.append(np.isnan(X[:, self.gappy]))
        if len(self.flagged):
            parts.append(X[:, self.flagged] == self.levels)
        numbers = np.concatenate([part.astype(np.float32) for part in parts or [X[:, :0]]], axis=1)
        if not len(self.coded):
            return Inputs(numbers)
        codes, starts = X[:, self.coded], np.cumsum(self.counts + 1) - self.counts - 1
        codes = np.where(np.isnan(codes), self.counts, codes) + starts
        return Inputs(numbers, codes.astype(np.int64))

    def for_training(self, X: np.ndarray) -> Inputs:
        """The same, a few rows at a time, since `X` may be most of the worker's memory."""
        numbers = np.empty((len(X), self.n_numbers), np.float32)
        codes = np.empty((len(X), len(self.coded)), np.int64) if len(self.coded) else None
        step = 1 + _CELLS_AT_ONCE // X.shape[1]
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            numbers[rows], own_codes = self(X[rows])
            if codes is not None and own_codes is not None:
                codes[rows] = own_codes
        return Inputs(numbers, codes)


def _positions_but(native: Mapping[int, int], width: int) -> np.ndarray:
    return np.setdiff1d(np.arange(width), list(native)).astype(np.int32)


def _columns_of(native: Mapping[int, int]) -> tuple[np.ndarray, np.ndarray]:
    return np.array(list(native), np.int32), np.array(list(native.values()), np.int32)


def _quartiles(values: np.ndarray) -> np.ndarray:
    """From the least to the greatest, gaps aside. `nanquantile` would loop over the columns."""
    last = np.maximum(np.count_nonzero(~np.isnan(values), axis=0) - 1, 0)
    ranks = np.rint(np.linspace(0, 1, 5)[:, None] * last).astype(int)
    return np.nan_to_num(np.take_along_axis(np.sort(values, axis=0), ranks, axis=0))


def _relevance(values: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The variance of the target that a line in each column explains."""
    values = values - values.mean(axis=0)
    explained = np.square(values.T @ (wanted - wanted.mean(axis=0))).sum(axis=1)
    return explained / (np.square(values).sum(axis=0) + 1e-9)

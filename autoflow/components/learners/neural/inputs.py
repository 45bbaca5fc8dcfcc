"""How a table's columns become a network's inputs."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from autoflow.components.base.learner import Range, Rows
from autoflow.components.base.step import sample_rows
from autoflow.components.learners.neural.network import Inputs
from autoflow.records import record

_MAX_ONE_HOT_LEVELS = 12
_MEASURED_ROWS = 5_000
_CELLS_AT_ONCE = 2_000_000
_SOFT_LIMIT = 3.0


@record("soft clip")
@dataclass(frozen=True, eq=False)
class SoftClip:
    """Maps z = (x - center) / scale to z / sqrt(1 + z² / 9), and missing values to zero."""

    center: np.ndarray
    scale: np.ndarray
    # What each column is clipped to first, if the rows are in time order.
    ends: Range | None = None

    def check_saved(self) -> None:
        if np.ndim(self.center) != 1 or np.shape(self.center) != np.shape(self.scale):
            raise ValueError("A soft clip needs a centre and a scale for each column.")
        if self.ends is not None and np.shape(self.ends.low) != np.shape(self.center):
            raise ValueError("A soft clip needs ends for each column, or for none.")

    def __call__(self, X: np.ndarray) -> np.ndarray:
        if self.ends is not None:
            X = np.clip(X, self.ends.low, self.ends.high)
        far = 1e6 * self.scale
        z = (np.clip(X - self.center, -far, far) / self.scale).astype(np.float32)
        z = np.where(np.isnan(z), np.float32(0), z)
        return z / np.sqrt(1 + z * z / _SOFT_LIMIT**2)


def _no_columns() -> np.ndarray:
    return np.empty(0, np.int32)


@record("network encoding")
@dataclass(frozen=True, eq=False)
class Encoding:
    """Turns a learner's matrix into `Inputs`. Columns are given by their positions.

    The network's numbers are the `plain` columns, then missing-value indicators, then one-hot
    columns.
    """

    plain: np.ndarray
    bound: Range | SoftClip
    # Categories with embeddings. Each has a vector for each of its `counts` levels, then one for
    # missing values and unseen levels.
    coded: np.ndarray
    counts: np.ndarray
    # These columns get a missing-value indicator.
    gappy: np.ndarray = field(default_factory=_no_columns)
    # One-hot columns: each is 1 where the column `flagged[i]` holds the code `levels[i]`.
    flagged: np.ndarray = field(default_factory=_no_columns)
    levels: np.ndarray = field(default_factory=_no_columns)

    @classmethod
    def within(cls, bounds: Range, native: Mapping[int, int]) -> Encoding:
        """An encoding that only clips numbers to `bounds`, and embeds every category."""
        plain = _numeric_positions(native, len(bounds.low))
        return cls(plain, bounds.take(plain), *_positions_and_counts(native))

    @classmethod
    def robust(cls, train: Rows) -> tuple[Encoding, int]:
        """An encoding that scales numbers robustly, and how many have over two distinct values.

        Those numbers come first, in falling order of their correlation with the target.
        """
        count, width = train.X.shape
        max_rows = min(_MEASURED_ROWS, max(200, _CELLS_AT_ONCE // width))
        sample = train.take(sample_rows(count, max_rows, 0))
        plain = _numeric_positions(train.native, width)
        values = np.clip(sample.X[:, plain], -1e100, 1e100, dtype=float)
        minimum, low, center, high, maximum = _quartiles(values)
        is_continuous = ((values > minimum) & (values < maximum)).any(axis=0)
        scale = np.where(
            high > low, high - low, (maximum - minimum) / np.where(is_continuous, 2, 1)
        )
        scale = np.where(scale > 0, scale, 1)
        relevance = _relevance(SoftClip(center, scale)(values), sample.target.as_matrix())
        order = np.lexsort((-relevance, ~is_continuous))
        many = {at: n for at, n in train.native.items() if n > _MAX_ONE_HOT_LEVELS}
        few, counts = _positions_and_counts(
            {at: n for at, n in train.native.items() if at not in many}
        )
        times = train.target.times
        ends = None if times is None else Range.in_time(train.X, times).take(plain[order])
        encoding = cls(
            plain[order],
            SoftClip(center[order], scale[order], ends),
            *_positions_and_counts(many),
            gappy=plain[np.isnan(values).any(axis=0)],
            flagged=np.repeat(few, counts),
            levels=np.array([level for count in counts for level in range(count)], np.int32),
        )
        return encoding, int(is_continuous.sum())

    @property
    def n_numbers(self) -> int:
        return len(self.plain) + len(self.gappy) + len(self.flagged)

    @property
    def n_vectors(self) -> int:
        return int(self.counts.sum()) + len(self.counts)

    def check_saved(self) -> None:
        for array in (self.plain, self.coded, self.counts, self.gappy, self.flagged, self.levels):
            if array.ndim != 1 or array.dtype.kind != "i" or (array < 0).any():
                raise ValueError("A network's columns and levels are whole numbers from 0.")
        bounded = self.bound.low if isinstance(self.bound, Range) else self.bound.center
        pairs = (self.plain, bounded), (self.coded, self.counts), (self.flagged, self.levels)
        if any(len(columns) != len(values) for columns, values in pairs):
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
        """Encode `X` in chunks, since it may take most of the worker's memory."""
        numbers = np.empty((len(X), self.n_numbers), np.float32)
        codes = np.empty((len(X), len(self.coded)), np.int64) if len(self.coded) else None
        step = 1 + _CELLS_AT_ONCE // X.shape[1]
        for start in range(0, len(X), step):
            rows = slice(start, start + step)
            numbers[rows], own_codes = self(X[rows])
            if codes is not None and own_codes is not None:
                codes[rows] = own_codes
        return Inputs(numbers, codes)


def _numeric_positions(native: Mapping[int, int], width: int) -> np.ndarray:
    return np.setdiff1d(np.arange(width), list(native)).astype(np.int32)


def _positions_and_counts(native: Mapping[int, int]) -> tuple[np.ndarray, np.ndarray]:
    return np.array(list(native), np.int32), np.array(list(native.values()), np.int32)


def _quartiles(values: np.ndarray) -> np.ndarray:
    """Each column's minimum, quartiles and maximum, of shape (5, columns).

    Missing values are left out. `np.nanquantile` is not used because it loops over the columns.
    """
    last = np.maximum(np.count_nonzero(~np.isnan(values), axis=0) - 1, 0)
    ranks = np.rint(np.linspace(0, 1, 5)[:, None] * last).astype(int)
    return np.nan_to_num(np.take_along_axis(np.sort(values, axis=0), ranks, axis=0))


def _relevance(values: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The variance of the target that a linear fit on each column explains."""
    values = values - values.mean(axis=0)
    explained = np.square(values.T @ (targets - targets.mean(axis=0))).sum(axis=1)
    return explained / (np.square(values).sum(axis=0) + 1e-9)

"""Series on a regular grid of periods, and the past that each row of a forecast may read."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from autoflow.components.base.step import digest
from autoflow.manager.profile import Profile
from autoflow.records import record
from autoflow.related.ranges import Ranges
from autoflow.related.statistics import RangeStatistics


@record("series profile")
@dataclass(frozen=True)
class SeriesProfile(Profile):
    """A column of numbers that reaches a workflow as each row's past, and not as one value."""


@dataclass(frozen=True, eq=False)
class Panel:
    """All series end to end, with a slot for each period. A missing value is NaN.

    A series' history is followed by `horizon` slots, which hold only its known covariates.
    """

    # These have the shape (slots,).
    values: np.ndarray
    covariates: Mapping[str, np.ndarray]
    # The covariates that are known in advance. No other may be read beyond an origin.
    known: tuple[str, ...]
    # The slots of each series' history.
    histories: Ranges
    horizon: int
    # The lengths of the seasons, in periods. The first is the main one.
    seasons: tuple[int, ...]
    # How many of the latest periods are summarised at an origin. It is a whole number of seasons.
    context_length: int

    @property
    def season(self) -> int:
        return self.seasons[0] if self.seasons else 1

    @property
    def window(self) -> int:
        """The number of periods that count as recent."""
        return min(max(self.season, self.horizon, 8), self.context_length)


@dataclass(frozen=True, eq=False)
class Pasts:
    """For each row of (series, origin, step), the range of its series that ends at its origin.

    This is what a block of the kind PAST holds. Rows with one origin share one range, so that
    whatever depends only on the origin is computed once.
    """

    panel: Panel
    # One range of slots for each origin.
    ranges: Ranges
    # For each row: the position of its origin among `ranges`, and how far ahead it looks, from 1.
    origin: np.ndarray
    step: np.ndarray
    # For each row: whether it is only scored. A backtest's rows would crowd out other origins.
    is_backtest: np.ndarray
    # The `Scaling` of the origins, once a step has scaled them.
    scaling: Any = None

    @property
    def target_slots(self) -> np.ndarray:
        return self.ranges.stop[self.origin] + self.step - 1

    @property
    def nbytes(self) -> int:
        """Its size without the panel, which all pasts share."""
        return self.origin.nbytes + self.step.nbytes + (self.scaling.nbytes if self.scaling else 0)

    def __len__(self) -> int:
        return len(self.origin)

    def take(self, rows: np.ndarray, axis: int = 0) -> Pasts:
        """Return these rows, with only the origins that they need."""
        kept, origin = np.unique(self.origin[rows], return_inverse=True)
        return replace(
            self,
            ranges=Ranges(self.ranges.start[kept], self.ranges.stop[kept]),
            origin=origin,
            step=self.step[rows],
            is_backtest=self.is_backtest[rows],
            scaling=self.scaling and self.scaling.take(kept),
        )

    def context(self, values: np.ndarray | None = None, length: int | None = None) -> np.ndarray:
        """Return the latest values before each origin, oldest first, as (origins, length)."""
        values = self.panel.values if values is None else values
        slots = self.ranges.stop[:, None] + np.arange(-(length or self.panel.context_length), 0)
        return np.where(slots >= self.ranges.start[:, None], values[np.maximum(slots, 0)], np.nan)

    def future(self, name: str) -> np.ndarray:
        """Return a known covariate in the periods after each origin, as (origins, horizon)."""
        return self.panel.covariates[name][
            self.ranges.stop[:, None] + np.arange(self.panel.horizon)
        ]

    def before_target(self, lags: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """Return the values `lags` periods before each row's target, as (rows, lags).

        A value from after the row's origin is NaN.
        """
        values = self.panel.values if values is None else values
        slots = self.target_slots[:, None] - lags
        start, stop = (bound[self.origin, None] for bound in self.ranges)
        is_past = (slots >= start) & (slots < stop)
        return np.where(is_past, values[np.where(is_past, slots, 0)], np.nan)

    def statistics(self, length: Any = None, lag: Any = 0) -> RangeStatistics:
        """Summarise the `length` periods that end `lag` before each origin, or all before it.

        The arguments broadcast against (origins,).
        """
        start, stop = self.ranges
        first, last = int(start.min()), int(stop.max())
        stop = np.maximum(stop - lag, start)
        start = start if length is None else np.maximum(stop - length, start)
        start, stop = np.broadcast_arrays(start - first, stop - first)
        return RangeStatistics(self.panel.values[first:last], Ranges(start, stop))

    def seasonal_naive(self) -> np.ndarray:
        """Return each row's latest value in the same phase, or else its latest value."""
        season = self.panel.season
        cycles = np.arange(min(self.panel.context_length // season, 8))
        same_phase = self.before_target((self.cycles_back(season)[:, None] + cycles) * season)
        latest = same_phase[np.arange(len(self)), np.isnan(same_phase).argmin(axis=1)]
        return np.where(np.isnan(latest), self.statistics().last()[self.origin], latest)

    def cycles_back(self, season: int) -> np.ndarray:
        """Return how many whole seasons before each row's target its latest known phase lies."""
        return -(-self.step // season)

    def fingerprint(self, column: str) -> str:
        """Return a digest of a covariate or else the target, by which a store knows its table."""
        values = np.nan_to_num(self.panel.covariates.get(column, self.panel.values), nan=np.inf)
        arrays = (values, *self.ranges, self.origin, self.step)
        return digest(*(digest(array.tobytes()) for array in arrays), self.panel.seasons)


def take_fields(value: Any, positions: np.ndarray) -> Any:
    """Return a copy of a dataclass with these positions of each of its arrays."""
    held = {field.name: getattr(value, field.name) for field in fields(value)}
    return replace(value, **{n: v[positions] for n, v in held.items() if isinstance(v, np.ndarray)})

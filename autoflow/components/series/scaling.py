"""Steps that put every series on one scale, by what was known at each origin."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from autoflow.components.base.component import STEP, choice, component, pasts
from autoflow.components.base.step import TableStep
from autoflow.components.series import summaries
from autoflow.components.series.pasts import Pasts, take_fields
from autoflow.manager.table import PAST, Block, Table
from autoflow.task.target import Target

CENTERS, SPREADS = ("smoothed", "mean", "median"), ("change", "deviation")
SEASON_DECAY = 0.8
# The logarithm is taken of the value plus this share of the series' usual size.
_LOG_SHIFT = 0.05
# A series that repeats exactly still needs a unit, which is this share of its variation.
_LEAST_SCALE = 1e-3


@dataclass(frozen=True, eq=False)
class Scaling:
    """How the values of each origin's series become (value - center) / scale.

    Arrays have one row for each origin. A series that has been constant has a scale of zero, so
    that it is forecast to stay so.
    """

    level: np.ndarray
    scale: np.ndarray
    # If set, the values are replaced by log(value + shift) first.
    shift: np.ndarray | None
    # The scaled context, as (origins, periods). If `is_deseasonalized`, the profile is taken off.
    context: np.ndarray
    # The scaled seasonal profile, as (origins, season), and how alike the cycles are.
    profile: np.ndarray
    seasonal_strength: np.ndarray
    is_deseasonalized: bool = False

    @property
    def nbytes(self) -> int:
        return self.context.nbytes + self.profile.nbytes

    @property
    def without_season(self) -> np.ndarray:
        return self.context if self.is_deseasonalized else self.context - self._profiles

    @property
    def with_season(self) -> np.ndarray:
        return self.context + self._profiles if self.is_deseasonalized else self.context

    @property
    def _profiles(self) -> np.ndarray:
        return np.tile(self.profile, self.context.shape[1] // self.profile.shape[1])

    def take(self, origins: np.ndarray) -> Scaling:
        return take_fields(self, origins)

    def seasonal_effect(self, rows: Pasts) -> np.ndarray:
        """Return the scaled profile at each row's target."""
        return self.profile[rows.origin, (rows.step - 1) % self.profile.shape[1]]

    def transform(self, values: np.ndarray, rows: Pasts) -> np.ndarray:
        """Scale `values`, of the shape (rows, columns), as each row's target is scaled."""
        if self.shift is not None:
            values = _logarithm(values, self.shift[rows.origin, None])
        scale = self.scale[rows.origin, None]
        return (values - self._center(rows)) / np.where(scale > 0, scale, np.inf)

    def inverse_transform(self, scaled: np.ndarray, rows: Pasts) -> np.ndarray:
        change = scaled * self.scale[rows.origin, None]
        if self.shift is None:
            return self._center(rows) + change
        return np.exp(self._center(rows) + np.minimum(change, 8)) - self.shift[rows.origin, None]

    def linear_units(self, rows: Pasts, of_mean: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return the value that is scaled to zero, and its change for a scaled unit, by row.

        The mean of a skewed series lies above the value at the mean of its logarithms. With
        `of_mean`, both results are raised by as much as it recently did.
        """
        center, scale = self._center(rows), self.scale[rows.origin, None]
        if self.shift is None:
            return center, scale
        if of_mean:
            recent = self.context[:, -2 * rows.panel.window :]
            residuals = (recent - summaries.mean(recent)[:, None]) * self.scale[:, None]
            excess = summaries.zero_if_missing(np.log(summaries.mean(np.exp(residuals))))
            center = center + excess[rows.origin, None]
        return np.exp(center) - self.shift[rows.origin, None], scale * np.exp(center)

    def _center(self, rows: Pasts) -> np.ndarray:
        level = self.level[rows.origin]
        if self.is_deseasonalized:
            level = level + self.seasonal_effect(rows) * self.scale[rows.origin]
        return level[:, None]


def filled_context(rows: Pasts, length: int | None = None) -> np.ndarray:
    """Return the context. One with no value at all gets the series' last known one."""
    context = rows.context(length=length)
    if (is_empty := np.isnan(context).all(axis=1)).any():
        context[is_empty, -1] = np.nan_to_num(rows.statistics().last()[is_empty])
    return context


def standardized(rows: Pasts, log: bool = False) -> Scaling:
    """Scale each context by its own mean and mean deviation, and find its seasonal profile."""
    context, shift = filled_context(rows), None
    if log:
        lowest = np.minimum(np.fmin.reduce(context, axis=1), 0)
        shift = _LOG_SHIFT * summaries.mean(np.abs(context)) - 2 * lowest
        shift = np.where(shift > 0, shift, 1)
        context = _logarithm(context, shift[:, None])
    highest = np.fmax.reduce(context, axis=1)
    is_constant = highest == np.fmin.reduce(context, axis=1)
    level = np.where(is_constant, highest, summaries.mean(context))
    context -= level[:, None]
    scale = summaries.mean(np.abs(context))
    scaled = (context / np.where(scale > 0, scale, 1)[:, None]).astype(np.float32)
    profile, strength = np.zeros((len(scaled), 1), np.float32), np.zeros(len(scaled), np.float32)
    if rows.panel.season > 1:
        profile, strength = summaries.seasonal_profile(scaled, rows.panel.season, SEASON_DECAY)
    return Scaling(level, scale, shift, scaled, profile, strength)


def _logarithm(values: np.ndarray, shift: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(values + shift, 0.1 * shift))


def _rescaled(scaling: Scaling, level: np.ndarray, scale: np.ndarray) -> Scaling:
    """Return the scaling with another level and scale, which are given in its own units."""
    divisor = np.where(scale > 0, scale, 1).astype(np.float32)[:, None]
    return replace(
        scaling,
        level=scaling.level + scaling.scale * level,
        scale=scaling.scale * scale,
        context=(scaling.context - level.astype(np.float32)[:, None]) / divisor,
        profile=scaling.profile / divisor,
    )


class _SeriesScaler(TableStep):
    learnt = {"columns_": "the columns that it makes"}

    def scaling(self, rows: Pasts) -> Scaling:
        raise NotImplementedError

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        history = table.columns[0]
        self.columns_ = (self._made(history.name, history),)
        return self._apply(table)

    def _apply(self, table: Table) -> Sequence[Block]:
        rows = table.blocks[0].values
        return [Block(PAST, self.columns_, replace(rows, scaling=self.scaling(rows)))]


@component(
    "series.standardize",
    STEP,
    title="centre and scale each series",
    takes=pasts,
    emits=PAST,
    portable=False,
    space={
        "log": choice(False, True),
        "deseasonalize": choice(True, False),
        "center": choice(*CENTERS),
        "spread": choice(*SPREADS),
    },
)
class SeriesStandardizer(_SeriesScaler):
    """Subtracts a series' recent level, and its seasonal profile, and divides by its spread."""

    log: bool = False
    deseasonalize: bool = True
    center: str = "smoothed"
    spread: str = "change"

    def check(self) -> None:
        for name, options in (("center", CENTERS), ("spread", SPREADS)):
            if getattr(self, name) not in options:
                raise ValueError(f"{name} is one of {options}, not {getattr(self, name)!r}.")

    def scaling(self, rows: Pasts) -> Scaling:
        scaling, window = standardized(rows, self.log), rows.panel.window
        raw = context = scaling.context
        if self.deseasonalize:
            context = scaling.without_season
            scaling = replace(scaling, context=context, is_deseasonalized=True)
        if self.center == "smoothed":
            level = summaries.smoothed(context, 0.3)
        else:
            summary = summaries.mean if self.center == "mean" else summaries.quantile
            level = summaries.zero_if_missing(summary(context[:, -window:]))
        change = np.nan_to_num(summaries.mean_change(raw), nan=1)
        seasonal_change = summaries.mean_change(raw, rows.panel.season)
        seasonal_change = np.where(np.isnan(seasonal_change), change, seasonal_change)
        if self.spread == "change":
            scale = (seasonal_change + np.nan_to_num(summaries.mean_change(context), nan=1)) / 2
        else:
            deviation = np.nan_to_num(summaries.mean_deviation(context[:, -2 * window :]), nan=1)
            scale = deviation + 0.2 * np.minimum(change, seasonal_change)
        return _rescaled(scaling, level, scale + _LEAST_SCALE)


@component(
    "series.mean_scale",
    STEP,
    title="divide by the series' mean",
    takes=pasts,
    emits=PAST,
    portable=False,
)
class SeriesMeanScaler(_SeriesScaler):
    """Divides a series by its mean size. Zero stays zero, which suits sales that often are."""

    def scaling(self, rows: Pasts) -> Scaling:
        scaling = standardized(rows)
        unit = np.where(scaling.scale > 0, scaling.scale, np.inf)
        size = summaries.mean(np.abs(filled_context(rows)))
        return _rescaled(scaling, -scaling.level / unit, size / unit)

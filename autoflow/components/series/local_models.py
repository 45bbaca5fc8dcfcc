"""Learners that forecast each series from its own past alone.

They are fitted afresh at every origin, all origins at once, so they keep nothing but the loss.
"""

from __future__ import annotations

from itertools import product
from numbers import Real

import numpy as np

from autoflow.components.base.component import LEARNER, LOCAL, choice, component, loguniform
from autoflow.components.base.learner import FitBudget, Learner, Rows
from autoflow.components.series import summaries
from autoflow.components.series.pasts import Pasts
from autoflow.components.series.scaling import filled_context, standardized
from autoflow.task.losses import Loss, Pinball

LOCAL_MODEL = {"family": LOCAL, "accepts_gaps": True, "accepts_native": True, "portable": False}
_SEASONALITIES = ("multiplicative", "additive")
# Smoothing forgets what lies further back than this.
_MOST_PERIODS = 150
_ALPHAS = (0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 0.85, 1.0)
# The trend's smoothing as a share of the level's, and its damping. The first has no trend.
_TRENDS = ((0.0, 0.0), (0.0, 0.99), (0.05, 0.97), (0.2, 0.88))


class LocalModel(Learner):
    learnt = {"quantile_": "the quantile that the loss asks for, or None for the mean"}

    def learn(self, train: Rows, holdout: Rows | None, budget: FitBudget) -> None:
        raise ValueError(f"{self.component.name} forecasts time series. Use AutoFlowForecaster.")

    def aim_at(self, loss: Loss) -> None:
        level = loss.level if isinstance(loss, Pinball) else 0.5
        self.quantile_ = None if loss.is_mean else level

    def forecast(self, rows: Pasts) -> np.ndarray:
        """Return a forecast for each row, in the target's own unit."""
        raise NotImplementedError


@component("seasonal_naive", LEARNER, title="repeat the last season", **LOCAL_MODEL)
class SeasonalNaive(LocalModel):
    """Repeats the last cycle of the main season, or the last value if there is no season."""

    def forecast(self, rows: Pasts) -> np.ndarray:
        return rows.seasonal_naive()


@component(
    "window_average",
    LEARNER,
    title="recent average",
    **LOCAL_MODEL,
    space={"horizons": loguniform(0.5, 8.0)},
)
class WindowAverage(LocalModel):
    """The mean or the median of a series' latest values, as the metric asks.

    The window is `horizons` times as long as the horizon.
    """

    horizons: float = 2.0

    def check(self) -> None:
        if not isinstance(self.horizons, Real) or not 0 < self.horizons <= 100:
            raise ValueError(f"horizons is a number above 0 and up to 100, not {self.horizons!r}.")

    def forecast(self, rows: Pasts) -> np.ndarray:
        values = filled_context(rows, max(3, round(self.horizons * rows.panel.horizon)))
        if self.quantile_ is None:
            return summaries.mean(values)[rows.origin]
        return summaries.quantile(values, self.quantile_)[rows.origin]


class _Smoother(LocalModel):
    """Takes the seasonal profile off, extrapolates what is left, and puts the profile back."""

    seasonality: str = "multiplicative"

    def check(self) -> None:
        if self.seasonality not in _SEASONALITIES:
            raise ValueError(f"seasonality is one of {_SEASONALITIES}, not {self.seasonality!r}.")

    def _extrapolate(self, context: np.ndarray, horizon: int) -> np.ndarray:
        """Return (origins, horizon) from a context with no season."""
        raise NotImplementedError

    def forecast(self, rows: Pasts) -> np.ndarray:
        scaling = standardized(rows, log=self.seasonality == "multiplicative")
        scale, level = scaling.scale[:, None], scaling.level[:, None]
        adjusted = scaling.without_season[:, -_MOST_PERIODS:] * scale + level
        if scaling.shift is not None:
            adjusted = np.exp(adjusted)
        center = np.nan_to_num(summaries.mean(adjusted), nan=0)[:, None]
        unit = np.nan_to_num(summaries.mean_deviation(adjusted))[:, None]
        unit = np.where(unit > 0, unit, 1)
        scaled = ((adjusted - center) / unit).astype(np.float32)
        ahead = self._extrapolate(scaled, rows.panel.horizon) * unit + center
        forecast = ahead[rows.origin, rows.step - 1]
        effect = scaling.seasonal_effect(rows) * scaling.scale[rows.origin]
        if scaling.shift is None:
            forecast = forecast + effect
        else:
            forecast = forecast * np.exp(effect) - scaling.shift[rows.origin]
        is_empty = np.isnan(adjusted).all(axis=1) | (scaling.scale == 0)
        return np.where(is_empty[rows.origin], rows.seasonal_naive(), forecast)


@component(
    "ets",
    LEARNER,
    title="exponential smoothing",
    **LOCAL_MODEL,
    space={"seasonality": choice(*_SEASONALITIES)},
)
class ExponentialSmoothing(_Smoother):
    """Exponential smoothing, with and without a damped trend, averaged by Akaike weights."""

    def _extrapolate(self, context: np.ndarray, horizon: int) -> np.ndarray:
        grid = [(alpha, alpha * share, phi) for alpha, (share, phi) in product(_ALPHAS, _TRENDS)]
        alpha, beta, phi = np.array(grid, np.float32).T[:, :, None]
        level, trend, weights = _smooth(context, alpha, beta, phi)
        carried = np.cumsum(phi ** np.arange(1, horizon + 1), axis=1)
        return (weights * level).sum(axis=0)[:, None] + np.einsum(
            "go,gh->oh", weights * trend, carried
        )


@component(
    "theta",
    LEARNER,
    title="smoothing with a trend",
    **LOCAL_MODEL,
    space={"seasonality": choice(*_SEASONALITIES)},
)
class Theta(_Smoother):
    """The Theta method: simple exponential smoothing, plus half of the series' linear trend."""

    def _extrapolate(self, context: np.ndarray, horizon: int) -> np.ndarray:
        alpha = np.array(_ALPHAS, np.float32)[:, None]
        level, _, weights = _smooth(context, alpha, 0 * alpha, 0 * alpha)
        count = (~np.isnan(context)).sum(axis=1)
        # The smoothed level lags behind a trend by about so many periods.
        lag = (weights * (1 - (1 - alpha) ** count) / alpha).sum(axis=0)
        drift = summaries.zero_if_missing(summaries.slope(context)) / 2
        ahead = lag[:, None] + np.arange(horizon)
        return (weights * level).sum(axis=0)[:, None] + drift[:, None] * ahead


def _smooth(
    context: np.ndarray, alpha: np.ndarray, beta: np.ndarray, phi: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Run Holt's damped recursion for each set of parameters, which have the shape (sets, 1).

    Return the last level, the last trend and the set's Akaike weight, each as (sets, origins).
    """
    is_present = ~np.isnan(context)
    seen = np.cumsum(is_present, axis=1)
    first = summaries.mean(np.where(seen <= 4, context, np.nan))
    trend = summaries.zero_if_missing(summaries.slope(context)) * (phi > 0)
    level = summaries.zero_if_missing(first) - 2.5 * trend
    squares = np.zeros_like(level)
    for values, counts, has_begun in zip(np.nan_to_num(context.T), is_present.T, seen.T > 0):
        trend = np.where(has_begun, phi * trend, trend)
        level += trend * has_begun
        error = (values - level) * counts
        squares += error * error
        level += alpha * error
        trend += beta * error
    criterion = seen[:, -1] * np.log(squares + 1e-12) + 6 * (phi > 0)
    weights = np.exp((criterion.min(axis=0) - criterion) / 2)
    return level, trend, weights / weights.sum(axis=0)

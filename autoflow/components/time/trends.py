"""Steps on the target for rows that come in time order."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from autoflow.components.base.component import TARGET_STEP, choice, component, loguniform, uniform
from autoflow.components.preprocessing.target_transforms import TargetStep, with_values
from autoflow.task.losses import Tweedie
from autoflow.task.target import Target

_YEAR = 365.25 * 86_400
# A shorter memory could not tell a season's rise from growth.
_LEAST_MEMORY_WITH_SEASONS = 0.5 * _YEAR
_GROWTHS = ("auto", "linear", "percent")
# A trend is extrapolated for at most this many times the length of the history.
_MAX_EXTRAPOLATION = 5.0
# This bounds the logarithm of the growth over the history.
_MAX_LOG_GROWTH = 10.0


class _Timed(TargetStep):
    learnt = {"end_": "the latest time that it saw", "span_": "the length of the history"}

    def learn(self, target: Target) -> None:
        if target.times is None:
            raise ValueError(f"{self.component.name} needs a time_column.")
        self.check()
        self.end_, self.span_ = float(target.times.max()), float(np.ptp(target.times)) or 1.0

    def _position(self, times: Any) -> np.ndarray:
        """Map times so that the history runs from -1 to 0. A missing time becomes 0."""
        position = (times - self.end_) / self.span_
        return np.clip(
            np.where(np.isnan(position), 0.0, position), -1 - _MAX_EXTRAPOLATION, _MAX_EXTRAPOLATION
        )


@component(
    "target.recent",
    TARGET_STEP,
    title="favour recent rows",
    keeps_order=True,
    needs_time=True,
    takes_classes=True,
    space={"half_life": loguniform(0.05, 1.0)},
)
class RecentWeights(_Timed):
    """Weights recent rows more: a weight halves with each `half_life`, a share of the history."""

    half_life: float = 0.25

    def check(self) -> None:
        if not self.half_life > 0:
            raise ValueError(f"half_life is a share of the history above 0, not {self.half_life}.")

    def apply(self, target: Target) -> Target:
        # The oldest rows keep some weight, or a class that only they hold would have none.
        halvings = np.clip(self._position(target.times) / self.half_life, -12, 0)
        return _reweighted(target, np.exp2(halvings))

    def restore(self, predicted: np.ndarray, times: Any) -> np.ndarray:
        return predicted


@component(
    "target.trend",
    TARGET_STEP,
    title="follow the trend",
    keeps_order=True,
    needs_time=True,
    space={"carry": uniform(0.0, 1.0), "memory": choice(None, 0.5, 0.2)},
)
class Trend(_Timed):
    """Learns the target relative to a trend in time, and extends that trend to later rows.

    `carry` is the share of the slope that continues. `growth` is "linear", "percent", or "auto" for
    the one that fits better. With `memory`, recent rows count more toward the slope: it is their
    half-life, as a share of the time that the training rows span. Where the history is long enough
    to show yearly seasons, that half-life is at least half a year.
    """

    growth: str = "auto"
    carry: float = 1.0
    memory: float | None = None

    reads_times = True
    learnt = {
        "slope_": "the change over one history, of the target or of its logarithm",
        "in_percent_": "whether the trend is a factor, and not a shift",
    }

    def check(self) -> None:
        if self.growth not in _GROWTHS:
            raise ValueError(f"growth is one of {_GROWTHS}, not {self.growth!r}.")
        if self.memory is not None and not self.memory > 0:
            raise ValueError(f"memory is None or a share of the history, not {self.memory}.")

    def learn(self, target: Target) -> None:
        super().learn(target)
        y, position = target.values, self._position(target.times)
        weights = np.ones(len(y)) if target.weights is None else target.weights
        seasons = self._seasons(position)
        if self.memory:
            least = _LEAST_MEMORY_WITH_SEASONS / self.span_ if seasons else 0
            weights = weights * np.exp2(position / max(self.memory, least))
        terms = np.column_stack([position, np.ones(len(y)), *seasons])
        self.slope_, spread = _least_squares(terms, y, weights)
        self.in_percent_ = False
        if self.growth == "linear" or y.min() < 0 or not y.any():
            return
        # The Box-Cox likelihood compares a fit to the logarithm with one to the numbers.
        logs = np.log(y + (0 if y.min() > 0 else 0.1 * y.mean()))
        log_spread = _least_squares(terms, logs, weights)[1]
        fits_better = log_spread * np.exp(np.average(logs, weights=weights)) < spread
        if self.growth == "percent" or fits_better or isinstance(target.task.loss, Tweedie):
            self.slope_, self.in_percent_ = _growth_rate(terms, y, weights), True

    def apply(self, target: Target) -> Target:
        trend = self._trend(target.times)
        if not self.in_percent_:
            return with_values(target, target.values - trend)
        return replace(target, values=target.values / np.exp(trend))

    def restore(self, predicted: np.ndarray, times: Any) -> np.ndarray:
        trend = self._trend(times)
        return predicted * np.exp(trend) if self.in_percent_ else predicted + trend

    def _trend(self, times: Any) -> np.ndarray:
        extent = self._extent(times)
        return self.slope_ * (np.minimum(extent, 0) + self.carry * np.maximum(extent, 0))

    def _extent(self, times: Any) -> np.ndarray:
        """Return for how long the slope acts between the end of the history and each time."""
        return self._position(times)

    def _seasons(self, position: np.ndarray) -> list[np.ndarray]:
        """Yearly sines and cosines. Without them, a season's rise would be taken for growth."""
        phase = position * self.span_ / _YEAR % 1
        months = len(np.unique(np.floor(phase * 12)))
        if self.span_ < 1.2 * _YEAR or months < 8:
            return []
        return [wave(2 * np.pi * n * phase) for n in (1, 2) for wave in (np.sin, np.cos)]


@component(
    "target.damped_trend",
    TARGET_STEP,
    title="follow the latest rise or fall",
    keeps_order=True,
    needs_time=True,
    space={"memory": loguniform(0.03, 0.1), "reach": loguniform(0.05, 0.15)},
)
class DampedTrend(Trend):
    """Like `target.trend`, but for booms and slumps: the latest slope goes on, and then levels off.

    It levels off at the change that the slope would bring in `reach`, a share of the history.
    """

    memory: float | None = 0.04
    reach: float = 0.12

    def check(self) -> None:
        super().check()
        if not self.reach > 0:
            raise ValueError(f"reach is a share of the history above 0, not {self.reach}.")

    def _extent(self, times: Any) -> np.ndarray:
        return self.reach * np.tanh(self._position(times) / self.reach)


def _reweighted(target: Target, factors: np.ndarray) -> Target:
    return replace(target, weights=factors if target.weights is None else factors * target.weights)


def _solve(terms: np.ndarray, y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weighted = terms.T * weights
    return np.linalg.lstsq(weighted @ terms, weighted @ y)[0]


def _least_squares(terms: np.ndarray, y: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Return the first term's coefficient, and the standard deviation of the residuals."""
    y = y - y.mean()
    coefficients = _solve(terms, y, weights)
    variance = np.average(np.square(y - terms @ coefficients), weights=weights)
    return float(coefficients[0]), float(np.sqrt(variance))


def _growth_rate(terms: np.ndarray, y: np.ndarray, weights: np.ndarray) -> float:
    """The first coefficient of a Poisson regression, which allows zeros and follows totals."""
    y, coefficients = y / y.mean(), np.zeros(terms.shape[1])
    for _ in range(25):
        mean = np.exp(np.clip(terms @ coefficients, -30, 30))
        change = _solve(terms, y / mean - 1, weights * mean)
        coefficients += change / max(1, np.abs(change).max())
        if np.abs(change).max() < 1e-7:
            break
    return float(np.clip(coefficients[0], -_MAX_LOG_GROWTH, _MAX_LOG_GROWTH))

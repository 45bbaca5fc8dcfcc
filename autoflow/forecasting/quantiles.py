"""Quantiles of a forecast, calibrated on the errors of the backtests.

An error is the product of two parts. Its spread follows from the step and from how much the
series has moved of late. Its shape is read off the backtests, for each step and size of series.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from autoflow.components.series import summaries
from autoflow.components.series.pasts import Pasts
from autoflow.components.series.scaling import filled_context
from autoflow.records import record
from autoflow.task.losses import Loss

# The shapes are kept at these levels, which are dense in the tails.
_LOGITS = np.linspace(-7, 7, 57)
_LEVELS = special.expit(_LOGITS)
# The probability that each level stands for.
_MASSES = np.diff(np.concatenate([[0], (_LEVELS[1:] + _LEVELS[:-1]) / 2, [1]]))
_MOST_SIZES, _SERIES_A_SIZE = 4, 15
# A group's own shape counts as much as the wider group's at so many rows, and so many periods.
_ROWS_TO_TRUST, _PERIODS_TO_TRUST = 200, 6
# Student's t with these degrees of freedom is the shape of few errors, and of a sum of many.
_FREEDOM = 5
_STUDENT = special.stdtrit(_FREEDOM, _LEVELS) * np.sqrt((_FREEDOM - 2) / _FREEDOM)
# A total's band is wider by this share if all its error is common to its series.
_DOUBT_OF_CORRELATION = 0.3
# An error is cut off at so many times a usual one, or one mistyped value would widen every band.
_WILDEST = 30


@dataclass(frozen=True)
class Volatility:
    """What each origin's past says of its errors. Each array has the shape (origins,)."""

    size: np.ndarray
    count: np.ndarray
    # The mean absolute change over a period, over a season, and over a period of late; and the
    # mean deviation.
    moves: tuple[np.ndarray, ...]

    @classmethod
    def of(cls, rows: Pasts) -> Volatility:
        context, window = filled_context(rows), rows.panel.window
        deviation = summaries.mean_deviation(context)
        change = summaries.mean_change(context)
        change = np.where(np.isnan(change), deviation, change)
        seasonal = summaries.mean_change(context, rows.panel.season)
        recent = summaries.mean_change(context[:, -window:])
        seasonal, recent = (np.where(np.isnan(move), change, move) for move in (seasonal, recent))
        count = (~np.isnan(context)).sum(axis=1)
        return cls(summaries.mean(np.abs(context)), count, (change, seasonal, recent, deviation))

    @property
    def own_unit(self) -> np.ndarray:
        return np.minimum(*self.moves[:2]) + 0.02 * self.moves[0]

    def unit(self, usual_share: float) -> np.ndarray:
        """Return the errors' unit. A very short series is assumed to vary as the others do."""
        doubt = np.exp((1 - self.count) / 2.5) * (self.count < 20)
        return (1 - doubt) * self.own_unit + doubt * usual_share * self.size

    def features(self, rows: Pasts, unit: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Return (rows, features), which do not depend on the target's unit. The step is first."""
        unit = np.where(unit > 0, unit, 1)
        relative = [np.log(values / unit + 0.1)[rows.origin] for values in (*self.moves, self.size)]
        level = (np.abs(predicted) + unit[rows.origin]) / (self.size + unit)[rows.origin]
        step = np.log(rows.step)
        # Errors grow faster with the step where a series wanders far for its changes.
        wandering = relative[3] - relative[0]
        return np.column_stack([step, step * wandering, np.log(level), *relative])


@record("forecast quantiles")
@dataclass(frozen=True, eq=False)
class QuantileModel:
    # The usual unit of a series' errors, as a share of its size.
    usual_share: float
    # The spread is unit * exp(coefficients @ features), with features held within these bounds.
    coefficients: np.ndarray
    low: np.ndarray
    high: np.ndarray
    # The sizes at which one group of series ends and the next begins.
    size_edges: np.ndarray
    # Quantiles of error / spread, as (groups of steps, groups of sizes, levels). Steps are grouped
    # by powers of two: 1, 2 to 3, 4 to 7, and so on.
    shapes: np.ndarray
    # How the errors of two series correlate: any two, and two that agree in a column.
    correlation: float = 0.0
    correlations: Mapping[Hashable, float] | None = None

    def check_saved(self) -> None:
        if np.shape(self.shapes)[1:] != (len(self.size_edges) + 1, len(_LEVELS)):
            raise ValueError("a forecast's quantiles need a shape for each size and level.")

    @classmethod
    def learn(
        cls,
        rows: Pasts,
        predicted: np.ndarray,
        actual: np.ndarray,
        origin_age: np.ndarray,
        groups: pd.DataFrame,
        loss: Loss,
    ) -> QuantileModel:
        """Calibrate on the backtests' rows. `groups` has their series' keys and static columns."""
        volatility, errors = Volatility.of(rows), actual - predicted
        shares = summaries.ratio(volatility.own_unit, volatility.size)
        usual_share = float(np.median(shares[shares > 0])) if (shares > 0).any() else 0.0
        unit = volatility.unit(usual_share)
        features, unit = volatility.features(rows, unit, predicted), unit[rows.origin]
        low, high = np.quantile(features, [0.002, 0.998], axis=0)
        # Steps beyond those of the backtests follow the same curve.
        low[:2], high[:2] = -np.inf, np.inf
        used = np.flatnonzero(unit > 0)
        blank = np.zeros(features.shape[1]), low, high, np.empty(0), np.zeros((1, 1, len(_LEVELS)))
        model = cls(usual_share, *blank)
        if not errors[used].any():
            return model
        # Forecasts of one period from several origins share most of their error.
        periods = len(np.unique(rows.target_slots[used]))
        sizes = np.abs(errors[used]) / unit[used]
        sizes = np.minimum(sizes, _WILDEST * max(np.quantile(sizes, 0.75), 1))
        coefficients = _fit_spread(np.clip(features[used], low, high), sizes, periods)
        series = len(np.unique(rows.ranges.start))
        count = int(np.clip(series // _SERIES_A_SIZE, 1, _MOST_SIZES))
        edges = np.unique(np.quantile(volatility.size, np.arange(1, count) / count))
        model = replace(model, coefficients=coefficients, size_edges=edges)
        spread = model._spread(features, unit)[used]
        standardized = np.sign(errors[used]) * sizes * unit[used] / spread
        moment = (origin_age * (rows.panel.horizon + 1) + rows.step)[used]
        size_group = edges.searchsorted(volatility.size)[rows.origin][used]
        shapes = _shapes(
            standardized,
            _step_group(rows.step[used]),
            size_group,
            len(edges) + 1,
            moment,
            periods,
            loss,
        )
        codes = {label: pd.factorize(cells)[0][used] + 1 for label, cells in groups.items()}
        within = {
            k: _correlation(standardized, spread, moment * (c.max() + 1) + c)
            for k, c in codes.items()
        }
        overall = _correlation(standardized, spread, moment)
        return replace(model, shapes=shapes, correlation=overall, correlations=within)

    def errors(self, rows: Pasts, predicted: np.ndarray, levels: Sequence[float]) -> Errors:
        """Return the distribution of each row's error."""
        volatility = Volatility.of(rows)
        unit = volatility.unit(self.usual_share)
        spread = self._spread(volatility.features(rows, unit, predicted), unit[rows.origin])
        steps = np.minimum(_step_group(rows.step), len(self.shapes) - 1)
        sizes = self.size_edges.searchsorted(volatility.size)[rows.origin]
        means = self.shapes @ _MASSES
        deviations = np.sqrt((self.shapes - means[..., None]) ** 2 @ _MASSES)
        quantiles = np.apply_along_axis(_at_levels, 2, self.shapes, levels)
        return Errors(
            spread[:, None] * quantiles[steps, sizes],
            spread * means[steps, sizes],
            spread * deviations[steps, sizes],
        )

    def of_totals(
        self, errors: Errors, totals: np.ndarray, by: Sequence[Hashable], levels: Sequence[float]
    ) -> np.ndarray:
        """Return the quantiles of the error of each total. `totals` has each row's code.

        A total of one series keeps that series' shape, and one of many tends to a bell.
        """
        within = self.correlations or {}
        correlation = max([self.correlation, *(within.get(label, 0.0) for label in by)])
        summed = np.bincount(totals, errors.deviation)
        concentration = (
            np.bincount(totals, errors.deviation**2) / np.where(summed > 0, summed, 1) ** 2
        )
        # The total's variance, as a share of what it would be if all errors went together.
        share = np.clip(correlation + (1 - correlation) * concentration, 0, 1)[:, None]
        mean = np.bincount(totals, errors.mean)[:, None]
        in_step = np.column_stack([np.bincount(totals, column) for column in errors.quantiles.T])
        # What the series have in common was seen in only few periods, however many they are.
        common = 1 - concentration[:, None] / np.where(share > 0, share, 1)
        bell = summed[:, None] * (1 + _DOUBT_OF_CORRELATION * common) * _at_levels(_STUDENT, levels)
        return mean + np.sqrt(share) * (share * (in_step - mean) + (1 - share) * bell)

    def _spread(self, features: np.ndarray, unit: np.ndarray) -> np.ndarray:
        terms = np.clip(features, self.low, self.high) * self.coefficients
        # No series' errors shrink with the step.
        growth = np.maximum(terms[:, :2].sum(axis=1), 0)
        return unit * np.exp(growth + terms[:, 2:].sum(axis=1))


@dataclass(frozen=True)
class Errors:
    """For each row: its error's quantiles, as (rows, levels), its mean and standard deviation."""

    quantiles: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray


def _at_levels(shape: np.ndarray, levels: Any) -> np.ndarray:
    return np.interp(special.logit(levels), _LOGITS, shape)


def _step_group(steps: np.ndarray) -> np.ndarray:
    return np.log2(steps).astype(int)


def _fit_spread(features: np.ndarray, sizes: np.ndarray, periods: int) -> np.ndarray:
    from sklearn.linear_model import GammaRegressor

    if len(sizes) < 2:
        return np.zeros(features.shape[1])
    sizes = sizes / sizes.mean()
    sizes = np.clip(sizes, 0.01, max(np.quantile(sizes, 0.995), 1))
    # The step is stretched, so that the penalty spares it.
    stretch = np.append(5.0, np.ones(features.shape[1] - 1))
    centered = (features - features.mean(axis=0)) * stretch
    model = GammaRegressor(alpha=30 / periods + 1e-3, max_iter=200, tol=1e-3).fit(centered, sizes)
    return model.coef_ * stretch


def _shapes(
    errors: np.ndarray,
    step_group: np.ndarray,
    size_group: np.ndarray,
    sizes: int,
    moment: np.ndarray,
    periods: int,
    loss: Loss,
) -> np.ndarray:
    """Return each group's quantiles, drawn towards those of its size, and those of all errors."""
    level = None if loss.is_mean else getattr(loss, "level", 0.5)

    def toward(wider: np.ndarray, is_in: np.ndarray, evidence: float) -> np.ndarray:
        if not is_in.any():
            return wider
        own = errors[is_in]
        # A backtest's periods may all run high or low. The next are as likely to do the opposite.
        bias = (
            np.mean(np.clip(own, *np.quantile(own, [0.002, 0.998])))
            if level is None
            else np.quantile(own, level)
        )
        shape = np.quantile(np.concatenate([own, own - 2 * bias]), _LEVELS)
        return evidence * shape + (1 - evidence) * wider

    bell = 1.3 * np.abs(errors).mean() * _STUDENT
    overall = toward(bell, np.ones(len(errors), bool), periods / (periods + 40))
    shapes = np.empty((step_group.max() + 1, sizes, len(_LEVELS)))
    for size in range(sizes):
        count = np.count_nonzero(size_group == size)
        of_size = toward(
            overall, size_group == size, (sizes > 1) * count / (count + _ROWS_TO_TRUST)
        )
        for step in range(len(shapes)):
            is_in = (size_group == size) & (step_group == step)
            count, moments = is_in.sum(), len(np.unique(moment[is_in]))
            trust = min(count / (count + _ROWS_TO_TRUST), moments / (moments + _PERIODS_TO_TRUST))
            shapes[step, size] = toward(of_size, is_in, trust * periods / (periods + 200))
    # The forecast is the mean, or the quantile, that the loss asks for.
    own = shapes @ _MASSES if level is None else np.apply_along_axis(_at_levels, 2, shapes, level)
    # Errors flatter a blend that was chosen on them, the more so the fewer they are.
    return (shapes - own[..., None]) * (1 + 6 / (periods + 6))


def _correlation(errors: np.ndarray, spread: np.ndarray, cells: np.ndarray) -> float:
    """Return the mean correlation of two errors in one cell. Large series count for more."""
    cells = np.unique(cells, return_inverse=True)[1]
    errors = np.clip(errors, *np.quantile(errors, [0.002, 0.998]))
    weights = np.minimum(spread, np.quantile(spread, 0.95))

    def over_pairs(values: np.ndarray) -> float:
        return float((np.bincount(cells, values) ** 2 - np.bincount(cells, values**2)).sum())

    if len(cells) == cells.max() + 1 or not errors.any():
        return 0.0
    most = over_pairs(weights) * np.average(errors**2, weights=weights**2)
    return float(np.clip(over_pairs(weights * errors) / most, 0, 1)) if most > 0 else 0.0

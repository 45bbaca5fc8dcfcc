"""Forecasts beside what happened, and beside the seasonal naive forecast."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from autoflow.forecasting.history import History
from autoflow.forecasting.metrics import (
    MASE,
    RMSSE,
    error_scales,
    metric_for,
    scaled_error,
    scaled_error_named,
)
from autoflow.forecasting.model import ForecastModel
from autoflow.forecasting.rows import ForecastRows
from autoflow.records import record
from autoflow.related.ranges import Ranges
from autoflow.related.statistics import RangeStatistics
from autoflow.task.metric import Metric
from autoflow.task.target import Target
from autoflow.task.validation import Validation

BAND = (0.1, 0.9)
COVERAGE = "coverage of the 80% band"
_WORST_SERIES = 10
# The score's standard error is taken from so many groups of series, or of origins.
_GROUPS = 10


@record("forecast scores")
@dataclass(frozen=True, eq=False)
class Scores:
    """A summary of scored forecasts, which holds none of the series' values."""

    # The model's own metric, for which higher is better, and the seasonal naive forecast's.
    metric: str
    score: float
    std: float
    baseline: float
    rows: int
    series: int
    origins: int
    # By name: the model's error, and the seasonal naive forecast's.
    errors: dict[str, tuple[float, float]]
    # A row for each step that was scored: the step, both forecasts' MASE, and the coverage.
    by_step: np.ndarray
    # The series with the highest MASE, each with both forecasts'.
    worst: tuple[tuple[str, float, float], ...]

    def table(self) -> pd.DataFrame:
        return pd.DataFrame.from_dict(self.errors, "index", columns=["model", "seasonal_naive"])


@dataclass(frozen=True, eq=False)
class ScoredForecasts:
    rows: ForecastRows
    prediction: np.ndarray
    # The 80% band, as (rows, 2).
    band: np.ndarray
    # How many periods before its series' end each row's origin lies.
    origin_age: np.ndarray

    def are_mostly_before(self, tick: int) -> bool:
        """Tell whether most of the forecast periods lie at or before a frequency's tick."""
        frequency, rows = self.rows.history.layout.frequency, self.rows
        ticks = frequency.ticks(rows.history.ends)[rows.series]
        return bool(
            np.mean(ticks + (rows.pasts.step - self.origin_age) * frequency.step <= tick) > 0.5
        )

    def mase_by_series(self, forecast: np.ndarray) -> pd.Series:
        scales = error_scales(self.rows.pasts, MASE)
        errors = pd.Series(np.abs(forecast - self.rows.actual) / scales)
        return errors.groupby(self.rows.series).mean().dropna()

    def scores(self, metric: Any) -> Scores:
        """`metric` is the forecaster's argument."""
        rows, actual, naive = self.rows, self.rows.actual, self.rows.pasts.seasonal_naive()
        scales = {name: error_scales(rows.pasts, name) for name in (MASE, RMSSE)}
        own, counted = self._metric(metric, scales)

        def errors_of(forecast: np.ndarray) -> dict[str, float]:
            errors, total = forecast - actual, float(np.abs(actual).sum()) or np.nan
            found = {name: scaled_error(name, errors, scales[name], rows.series) for name in scales}
            found |= {"mae": np.abs(errors).mean(), "rmse": np.sqrt(np.mean(errors**2))}
            found |= {"wape": np.abs(errors).sum() / total, "bias": errors.sum() / total}
            name = scaled_error_named(metric)
            first = (
                {name: found[name]} if name else {own.name: own(forecast[counted, None], counted)}
            )
            return {name: float(value) for name, value in (first | found).items()}

        is_covered = (self.band[:, 0] <= actual) & (actual <= self.band[:, 1])
        of_model, of_naive = errors_of(self.prediction), errors_of(naive)
        errors = {name: (of_model[name], of_naive[name]) for name in of_model}
        by_row = {"model": self.prediction, "naive": naive}
        by_row = {name: np.abs(values - actual) / scales[MASE] for name, values in by_row.items()}
        by_step = pd.DataFrame(by_row | {"covered": is_covered}).groupby(rows.pasts.step).mean()
        by_series = pd.DataFrame(by_row).groupby(rows.series).mean().dropna()
        worst = by_series.nlargest(_WORST_SERIES, "model")
        return Scores(
            metric=own.name,
            score=own(self.prediction[counted, None], counted),
            std=self._standard_error(own, counted),
            baseline=own(naive[counted, None], counted),
            rows=len(rows),
            series=len(np.unique(rows.series)),
            origins=len(np.unique(self.origin_age)),
            errors=errors | {COVERAGE: (float(is_covered.mean()), np.nan)},
            by_step=by_step.reset_index().to_numpy(float),
            worst=tuple(
                (rows.history.label(at), float(ours), float(theirs))
                for at, ours, theirs in worst.itertuples()
            ),
        )

    def _metric(self, metric: Any, scales: dict[str, np.ndarray]) -> tuple[Metric, np.ndarray]:
        """Return the metric for these rows, and the rows for which it is defined."""
        rows = self.rows
        target = Target(rows.actual, validation=Validation(series=rows.series))
        own = metric_for(metric, target, rows.frame(), rows.pasts)
        has_scale = ~np.isnan(scales[MASE])
        is_counted = has_scale | (not scaled_error_named(metric)) | (not has_scale.any())
        return own, np.flatnonzero(is_counted)

    def _standard_error(self, metric: Metric, rows: np.ndarray) -> float:
        series = np.unique(self.rows.series[rows], return_inverse=True)[1]
        origins = np.unique(self.origin_age[rows], return_inverse=True)[1]
        # Neighbouring origins share their periods, so they stay together.
        groups = series % _GROUPS if series.max() >= _GROUPS else origins * 4 // (origins.max() + 1)
        parts = [rows[groups == group] for group in np.unique(groups)]
        scores = [metric(self.prediction[part, None], part) for part in parts]
        return float(np.std(scores, ddof=1) / np.sqrt(len(scores))) if len(scores) > 1 else np.nan


def forecast_the_end(model: ForecastModel, history: History, threads: int) -> ScoredForecasts:
    """Forecast the last `horizon` periods of each series from those before them."""
    panel = history.panel
    before = Ranges(
        panel.histories.start,
        np.maximum(panel.histories.stop - panel.horizon, panel.histories.start),
    )
    stops = before.stop[RangeStatistics(panel.values, before).count() > 0]
    rows = ForecastRows.ahead(history, stops)
    known = np.flatnonzero(~np.isnan(rows.actual))
    if not len(known):
        raise ValueError(
            f"No series has a value both within its last {panel.horizon} periods and before "
            "them, so there is nothing to score. Pass a longer history."
        )
    forecasts = model.forecast(history, stops, BAND, threads)
    return ScoredForecasts(
        rows.take(known),
        forecasts.prediction[known],
        forecasts.quantiles[known],
        np.full(len(known), panel.horizon),
    )

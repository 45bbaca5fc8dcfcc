"""Errors that are scaled by each series' own past, so that small and large series count alike."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from autoflow.components.series.pasts import Panel
from autoflow.related.ranges import Ranges
from autoflow.related.statistics import RangeStatistics
from autoflow.task.metric import Metric
from autoflow.task.target import Target

MASE, RMSSE = "mase", "rmsse"
_POWERS = {MASE: 1, RMSSE: 2}
_SCORERS = {MASE: "neg_mean_absolute_error", RMSSE: "neg_root_mean_squared_error"}


def scaled_error_named(metric: Any) -> str | None:
    """Return MASE or RMSSE if the argument `metric` asks for one of them."""
    if metric is None:
        return RMSSE
    name = metric.lower().removeprefix("neg_") if isinstance(metric, str) else None
    return name if name in _POWERS else None


def error_scales(panel: Panel, name: str) -> np.ndarray:
    """Return each series' mean absolute (MASE) or squared (RMSSE) change over the main season.

    A series that is shorter than a season, or repeats exactly, gets its change over one period.
    One that has never changed gets NaN.
    """

    def mean_change(lag: int) -> np.ndarray:
        changes = np.abs(panel.values[lag:] - panel.values[:-lag]) ** _POWERS[name]
        start, stop = panel.histories
        return RangeStatistics(changes, Ranges(start, np.maximum(stop - lag, start))).mean()

    seasonal, plain = mean_change(panel.season), mean_change(1)
    scales = np.where(seasonal > 1e-9 * np.nan_to_num(plain), seasonal, plain)
    return np.where(scales > 0, scales, np.nan)


def scaled_error(name: str, errors: np.ndarray, scales: np.ndarray, series: np.ndarray) -> float:
    """Return the MASE over all rows, or the mean of each series' RMSSE. Each array is by row."""
    scaled = np.abs(errors) ** _POWERS[name] / scales
    scaled, series = scaled[~np.isnan(scaled)], series[~np.isnan(scaled)]
    if not len(scaled):
        return np.nan
    if name == MASE:
        return float(scaled.mean())
    counts = np.bincount(series)
    return float(np.sqrt(np.bincount(series, scaled)[counts > 0] / counts[counts > 0]).mean())


class ScaledMetric(Metric):
    """The negative MASE or RMSSE. Its target's weights make the learners' loss the same."""

    def __init__(self, name: str, target: Target, frame: pd.DataFrame, scales: np.ndarray) -> None:
        super().__init__(_SCORERS[name], replace(target, weights=1 / scales), frame)
        self._error, self._scales, self.name = name, scales, f"neg_{name}"

    def strictly(self, predicted: np.ndarray, rows: np.ndarray) -> float:
        series = self.target.validation.series
        assert series is not None
        errors = predicted[:, 0] - self.target.values[rows]
        return -scaled_error(self._error, errors, self._scales[rows], series[rows])


def metric_for(metric: Any, target: Target, frame: pd.DataFrame, panel: Panel) -> Metric:
    """Return the scaled error that `metric` names, or else the regressor's metric."""
    name = scaled_error_named(metric)
    if name is None:
        return Metric(metric, target, frame)
    scales = error_scales(panel, name)[target.validation.series]
    return ScaledMetric(name, target, frame, np.nan_to_num(scales, nan=1))

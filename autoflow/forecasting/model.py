"""A fitted forecaster: its members, their blend and the quantiles, run on a history."""

from __future__ import annotations

import warnings
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from autoflow.components.base.step import digest
from autoflow.exceptions import DataWarning
from autoflow.forecasting.history import History
from autoflow.forecasting.quantiles import Errors, QuantileModel
from autoflow.forecasting.rows import ForecastRows
from autoflow.model.identity import model_id
from autoflow.model.model import Model
from autoflow.records import record
from autoflow.related.statistics import RangeStatistics
from autoflow.workflow.series_estimator import floors

# Series are forecast in batches of about this many rows, and of this many cells of context.
_BATCH_ROWS, _BATCH_CELLS = 30_000, 2_000_000


@dataclass(frozen=True)
class Forecasts:
    """Each array has a row for each series and step."""

    prediction: np.ndarray
    # The lowest value that makes sense.
    floor: np.ndarray
    errors: Errors

    @property
    def quantiles(self) -> np.ndarray:
        return np.maximum(self.prediction[:, None] + self.errors.quantiles, self.floor[:, None])

    @classmethod
    def joined(cls, parts: Sequence[Forecasts]) -> Forecasts:
        arrays = ((p.prediction, p.floor, *vars(p.errors).values()) for p in parts)
        prediction, floor, *errors = map(np.concatenate, zip(*arrays))
        return cls(prediction, floor, Errors(*errors))


@record("forecast model")
@dataclass(frozen=True, eq=False)
class ForecastModel:
    ensemble: Model
    quantiles: QuantileModel
    # The lowest quantile of a series that has never been negative.
    floor: float
    # What a series with no value yet is assumed to start from.
    usual_level: float

    def check_saved(self) -> None:
        if not isinstance(self.ensemble, Model) or not isinstance(self.quantiles, QuantileModel):
            raise ValueError("a forecaster needs an ensemble and its quantiles.")

    @property
    def identifier(self) -> str:
        """Hexadecimal digits that change with the members or with the quantiles."""
        members = model_id(self.ensemble)
        return digest(members, self.quantiles.shapes.astype("<f8").tobytes())[: len(members)]

    def forecast(
        self, history: History, stops: np.ndarray, levels: Sequence[float], threads: int
    ) -> Forecasts:
        """Forecast every step after the origins whose next slots are `stops`."""
        layout = history.layout
        size = max(1, min(_BATCH_ROWS // layout.horizon, _BATCH_CELLS // layout.context_length))
        batches = np.array_split(stops, -(-len(stops) // size))

        def run(batch: np.ndarray) -> Forecasts:
            return self._forecast(ForecastRows.ahead(history, batch), levels)

        # The first batch also builds what the members keep for later ones.
        parts = [run(batches[0])]
        if batches[1:]:
            with threadpool_limits(1), ThreadPoolExecutor(threads) as pool:
                futures = [pool.submit(copy_context().run, run, batch) for batch in batches[1:]]
                parts += [future.result() for future in futures]
        return Forecasts.joined(parts)

    def predict(
        self, history: History, levels: Sequence[float], by: Sequence[Hashable] | None, threads: int
    ) -> pd.DataFrame:
        """Return the next steps of each series, or of their totals `by` some columns."""
        _warn_of_blank_ends(history)
        history = self._with_first_values(history)
        forecasts = self.forecast(history, history.panel.histories.stop, levels, threads)
        series, slots = history.future_slots()
        frame = history.rows_at(series, slots)
        prediction, quantiles = forecasts.prediction, forecasts.quantiles
        if by is not None:
            frame, totals = _totals_of(history, frame, series, by)
            prediction = np.bincount(totals, prediction)
            if levels:
                errors = self.quantiles.of_totals(forecasts.errors, totals, by, levels)
                lowest = np.bincount(totals, forecasts.floor)
                quantiles = np.maximum(prediction[:, None] + errors, lowest[:, None])
        frame["prediction"] = prediction
        for level, values in zip(levels, quantiles.T):
            frame[f"q{level}"] = values
        return frame

    def _forecast(self, rows: ForecastRows, levels: Sequence[float]) -> Forecasts:
        table = rows.table(self.ensemble.schema)
        memo: dict[Any, Any] = {}
        with np.errstate(all="ignore"):
            members = [member.folds[0].predict(table, memo) for member in self.ensemble.members]
            prediction = self.ensemble.blend.combine(members)[:, 0]
            errors = Errors(np.empty((len(rows), 0)), np.empty(0), np.empty(0))
            if levels:
                errors = self.quantiles.errors(rows.pasts, prediction, levels)
        return Forecasts(prediction, floors(rows.pasts, self.floor), errors)

    def _with_first_values(self, history: History) -> History:
        panel = history.panel
        empty = np.flatnonzero(RangeStatistics(panel.values, panel.histories).count() == 0)
        if not len(empty):
            return history
        warnings.warn(
            f"{len(empty):,} series, such as {history.name(empty[0])}, have no value yet. They are "
            f"forecast at {self.usual_level:.4g}, the usual level of the training series.",
            DataWarning,
            stacklevel=4,
        )
        values = panel.values.copy()
        values[panel.histories.stop[empty] - 1] = self.usual_level
        return replace(history, panel=replace(panel, values=values))


def _warn_of_blank_ends(history: History) -> None:
    panel = history.panel
    last = (
        panel.histories.stop[:, None]
        - 1
        - np.arange(min(panel.horizon, panel.histories.lengths.min()))
    )
    if np.isnan(panel.values[last]).all():
        warnings.warn(
            f"The last {last.shape[1]} row(s) of every series have no "
            f"{history.layout.columns.target!r}, and the forecast starts after them. If they are "
            "the periods to forecast, take them out of history and pass them as `future`.",
            DataWarning,
            stacklevel=4,
        )


def _totals_of(
    history: History, frame: pd.DataFrame, series: np.ndarray, by: Sequence[Hashable]
) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a row for each group and time, and the position among them of each row of `frame`."""
    time = history.layout.columns.time
    rows = history.series[list(by)].take(series).reset_index(drop=True)
    rows[time] = frame[time]
    totals = rows.groupby([*by, time], dropna=False, observed=True).ngroup().to_numpy()
    firsts = np.unique(totals, return_index=True)[1]
    groups = rows.groupby(list(by), dropna=False, observed=True).ngroup().max() + 1 if by else 1
    if len(firsts) > groups * history.layout.horizon:
        earliest = int(history.ends.argmin())
        where = history.describe(earliest, history.panel.histories.stop[earliest] - 1)
        warnings.warn(
            "The series of a total end at different times, and each time sums only those that "
            f"are forecast for it. The first to end is {where}. "
            "Leave out the series that have ended, or add their missing rows.",
            DataWarning,
            stacklevel=4,
        )
    return rows.take(firsts).reset_index(drop=True), totals

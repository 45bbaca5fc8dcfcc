"""The forecaster."""

from __future__ import annotations

import os
import time
import warnings
from collections.abc import Hashable, Mapping, Sequence
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from autoflow.exceptions import DataWarning
from autoflow.forecasting.dry_run import try_out
from autoflow.forecasting.evaluation import ScoredForecasts, forecast_the_end
from autoflow.forecasting.future import add_future
from autoflow.forecasting.history import History, read_history
from autoflow.forecasting.layout import Layout, as_labels
from autoflow.forecasting.model import ForecastModel
from autoflow.forecasting.outcome import ForecastSearch
from autoflow.hdl.workflow_space import WorkflowSpace, written
from autoflow.model.drawing import draw_ensemble
from autoflow.model.situations import Situation, situations_frame
from autoflow.saving.saveable import Saveable
from autoflow.saving.user_objects import Unloaded
from autoflow.search.leaderboard import leaderboard
from autoflow.search.limits import cores_for
from autoflow.task.task import REGRESSION
from hdl.picture import Picture

if TYPE_CHECKING:
    import optuna

_LONGEST_HORIZON = 10_000


class AutoFlowForecaster(Saveable):
    """A forecaster of many series that searches for its features and learners.

    The parameters that are not listed here are those of `AutoFlowRegressor`. `monotonic_cst` must
    stay unset.

    Parameters
    ----------
    DAG_workflow : "auto", dict, or the path of a JSON or YAML file
        The search space: the steps and learners to choose among.
    horizon : int
        How many periods ahead each series is forecast.
    frequency : str or int, optional
        pandas' name for a period, such as "D" or "MS", or the step of whole-number times. By
        default it is found from the times.
    metric : "rmsse", "mase", or a metric of `AutoFlowRegressor`
        "rmsse" gives means, which add up. "mase" gives medians. Both scale each series' errors by
        its own changes, so that all series count alike.
    cv : int, optional
        The number of backtests, each of which trains once and forecasts from several origins.
    max_predict_ms : float, optional
        The most milliseconds that forecasting one series may take.

    Examples
    --------
    >>> sales = pd.DataFrame({"week": range(24), "units": [3, 5, 9, 4] * 6})
    >>> space = {"history->target": "seasonal_naive"}
    >>> model = AutoFlowForecaster(space, horizon=2, time_limit=None, max_trials=1, n_jobs=1)
    >>> model.fit(sales, "units", time_column="week").predict(sales)
       week  prediction
    0    24         3.0
    1    25         5.0
    """

    _record: ForecastSearch
    _parts: ForecastModel | None
    # The backtests' forecasts, which hold the series' values and so are never saved.
    _backtests: ScoredForecasts | None = None

    def __init__(
        self,
        DAG_workflow: str | os.PathLike[str] | Mapping[str, Any] = "auto",
        *,
        horizon: int,
        frequency: str | int | None = None,
        metric: Any = "rmsse",
        time_limit: float | None = 60,
        max_trials: int | None = None,
        monotonic_cst: None = None,
        cv: int | None = None,
        max_ensemble_size: int = 12,
        max_predict_ms: float | None = None,
        n_jobs: int = -1,
        random_state: int | None = 0,
        store: str | os.PathLike[str] | None = None,
        client: Any = None,
        trial_time_limit: float | None = None,
        memory_limit: float | str | None = None,
        highR_nan_threshold: float = 0.5,
        highC_cat_threshold: float = 0.5,
        verbose: int = 1,
    ) -> None:
        self.DAG_workflow = DAG_workflow
        self.horizon = horizon
        self.frequency = frequency
        self.metric = metric
        self.time_limit = time_limit
        self.max_trials = max_trials
        self.monotonic_cst = monotonic_cst
        self.cv = cv
        self.max_ensemble_size = max_ensemble_size
        self.max_predict_ms = max_predict_ms
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.store = store
        self.client = client
        self.trial_time_limit = trial_time_limit
        self.memory_limit = memory_limit
        self.highR_nan_threshold = highR_nan_threshold
        self.highC_cat_threshold = highC_cat_threshold
        self.verbose = verbose

    def fit(
        self,
        history: Any,
        y: Hashable,
        *,
        time_column: Hashable,
        series: Any = None,
        known: Any = None,
    ) -> Self:
        """Search the space by backtests, and train the best ensemble on the whole history.

        Parameters
        ----------
        history : table, or the path of a CSV, TSV, Parquet or xlsx file
            A row for each series and time, in any order.
        y : column name
            The numbers to forecast.
        time_column : column name
            Dates or whole numbers.
        series : column name or list of them, optional
            The columns that tell the series apart. With none, the table is one series.
        known : column name or list of them, optional
            Covariates that are known in advance, such as a planned price. Any other column is
            static if it is constant in each series, and is otherwise known only for the past.
        """
        started = time.monotonic()
        # Imported here, so that a process that only predicts never loads the search.
        from autoflow.forecasting.training import HistoryArguments, search_and_fit

        settings = self._settings()
        given = HistoryArguments(
            history, y, time_column, series, known, int(self.horizon), self.frequency
        )
        with self._training():
            self._record, self._parts, self._backtests = search_and_fit(settings, given, started)
        return self

    def refit(self, history: Any) -> Self:
        """Train the chosen workflows on this history and calibrate them, with no search."""
        from autoflow.forecasting.training import fit_again

        with self._training():
            outcome = fit_again(self._settings(), self._searched, self._read(history))
            self._record, self._parts, self._backtests = outcome
        return self

    def predict(
        self,
        history: Any,
        future: Any = None,
        *,
        quantiles: Sequence[float] | None = None,
        by: Any = None,
    ) -> pd.DataFrame:
        """Forecast the `horizon` periods after each series' last time in `history`.

        Parameters
        ----------
        history : table or path
            It has the columns that `fit` had. It may be newer, and may hold new series.
        future : table or path
            The `known` covariates for the rows of `future_rows(history)`, if there are any.
        quantiles : list of float, optional
            Each adds a column, such as `q0.9`.
        by : list of column names, optional
            Sums the forecasts for each value of these columns of `history`, which are constant in
            each series. `[]` gives the grand total.

        Returns
        -------
        DataFrame
            The series' columns, the time column, `prediction` and the quantiles, sorted.
        """
        model, levels = self._fitted, _levels_of(quantiles)
        read = self._read(history, by)
        groups = None if by is None else as_labels(read.series, by, "by")
        add_future(read, future)
        return model.predict(read, levels, groups, cores_for(self.n_jobs))

    def future_rows(self, history: Any) -> pd.DataFrame:
        """Return the series' columns and the times of the rows that `future` must have."""
        read = self._read(history)
        return read.rows_at(*read.future_slots())

    def evaluate(self, history: Any) -> pd.DataFrame:
        """Score the last `horizon` periods of each series, as forecast from those before them.

        There is a row for each error, and the columns `model` and `seasonal_naive`. The score is
        fair only if the model was fitted without those periods, and warns otherwise.
        """
        return self._scored(history).scores(self._loaded_metric()).table()

    def report(self, path: str | os.PathLike[str], history: Any = None) -> None:
        """Write one HTML file: forecasts and bands against what happened, and the search.

        It shows the backtests, or else the last `horizon` periods of `history`.
        """
        from autoflow.forecasting.report import write_report

        scored = self._backtests if history is None else self._scored(history)
        scores = None if history is None or not scored else scored.scores(self._loaded_metric())
        write_report(path, self._searched, self._fitted.identifier, self.draw(), scored, scores)

    def draw(self) -> Picture:
        """Return the ensemble as a `graphviz.Digraph`: members, their steps and their weights."""
        record = self._searched
        workflows = {number: record.trials[number].settled() for number in record.weights}
        return draw_ensemble(self._fitted.ensemble, workflows)

    @property
    def frequency_(self) -> str | int:
        """pandas' name for the series' period, or the step of whole-number times."""
        return self._searched.layout.alias

    @property
    def seasons_(self) -> tuple[int, ...]:
        """The lengths of the seasons, in periods. Errors are scaled by changes over the first."""
        return self._searched.layout.seasons

    @property
    def validation_(self) -> pd.DataFrame:
        """The ensemble's score in the backtests, beside the seasonal naive forecast's."""
        scores = self._searched.scores
        later = Situation("later periods", scores.score, scores.std, scores.baseline, scores.rows)
        return situations_frame([later], scores.metric)

    @property
    def leaderboard_(self) -> pd.DataFrame:
        """A row for each trial, best first."""
        return leaderboard(self._searched.trials, self._searched.weights)

    @property
    def best_score_(self) -> float:
        """The score of the best single workflow in the backtests."""
        return self._searched.trials[self._searched.best].partial_score

    @property
    def workflow_space_(self) -> WorkflowSpace:
        """The space that was searched."""
        return self._searched.space

    @property
    def study_(self) -> optuna.Study:
        """The trials as an optuna study, in memory."""
        from autoflow.search.study import study_of

        return study_of(self._searched.trials)

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "_parts", None) is not None

    @property
    def _searched(self) -> ForecastSearch:
        if not hasattr(self, "_record"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._record

    @property
    def _layout(self) -> Layout:
        if self.horizon != self._searched.layout.horizon:
            raise ValueError("horizon has changed since the workflows were chosen. Call fit.")
        return self._searched.layout

    @property
    def _fitted(self) -> ForecastModel:
        if not self._searched or self._parts is None:
            raise NotFittedError("This model was loaded with fitted=False. Call refit(history).")
        return self._parts

    def _read(self, history: Any, by: Any = None) -> History:
        return read_history(history, self._layout, by)

    def _scored(self, history: Any) -> ScoredForecasts:
        scored = forecast_the_end(self._fitted, self._read(history), cores_for(self.n_jobs))
        if scored.are_mostly_before(self._searched.trained_until):
            warnings.warn(
                "The model was trained on the periods that are scored, so its errors look too "
                "small. Pass a newer history, or see validation_ for the backtests' score.",
                DataWarning,
                stacklevel=3,
            )
        return scored

    def _loaded_metric(self) -> Any:
        """Return the metric, or the default in place of one that is code and was not loaded."""
        return None if isinstance(self.metric, Unloaded) else self.metric

    def _settings(self) -> Any:
        from autoflow.training.params import EstimatorParams

        is_count = isinstance(self.horizon, Integral) and not isinstance(self.horizon, bool)
        if not is_count or not 1 <= self.horizon <= _LONGEST_HORIZON:
            raise ValueError(
                f"horizon is a number of periods from 1 to {_LONGEST_HORIZON:,}, "
                f"not {self.horizon!r}."
            )
        if self.monotonic_cst:
            raise ValueError("A forecast cannot keep monotonic_cst. Leave it unset.")
        return EstimatorParams.of(self, REGRESSION)

    def _pickled_attributes(self) -> dict[str, Any]:
        return super()._pickled_attributes() | {"_backtests": None}

    def _outline(self) -> dict[str, Any]:
        record, layout = self._searched, self._searched.layout
        return {
            "model_id": self._fitted.identifier,
            "fitted_at": record.fitted_at,
            "task": "forecast",
            "target": str(layout.columns.target),
            "time_column": str(layout.columns.time),
            "series": list(map(str, layout.columns.keys)),
            "covariates": {str(c.label): c.role for c in layout.columns.covariates},
            "horizon": layout.horizon,
            "frequency": layout.alias,
            "metric": record.scores.metric,
            "workflows": [
                {"trial": n, "weight": weight, "hdl": written(record.trials[n].settled())}
                for n, weight in record.weights.items()
            ],
        }

    def _check_saved(self) -> None:
        if not isinstance(self._record, ForecastSearch) or not isinstance(
            self._parts, ForecastModel | None
        ):
            raise ValueError("it holds no forecaster")

    def _try_out(self) -> None:
        try_out(self._fitted, self._searched.layout)


def _levels_of(quantiles: Any) -> list[float]:
    levels = [] if quantiles is None else list(np.ravel(np.array(quantiles, object)))
    if not all(isinstance(level, Real) and 0 < float(level) < 1 for level in levels):
        raise ValueError(f"quantiles are between 0 and 1, such as [0.1, 0.9]; not {quantiles!r}.")
    # A level such as 0.30000000000000004, from numpy.linspace, should give the column q0.3.
    return sorted({float(f"{level:.7g}") for level in map(float, levels)})

"""`fit` and `refit` of a forecaster: the usual search, on rows of (series, origin, step)."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from autoflow.components.base.component import LOCAL
from autoflow.ensemble.blend import Blend
from autoflow.ensemble.objective import Objective
from autoflow.ensemble.selection import select
from autoflow.exceptions import SearchWarning
from autoflow.forecasting import space as spaces
from autoflow.forecasting.backtests import MOST_SLOTS, Backtests, plan_backtests
from autoflow.forecasting.evaluation import BAND, ScoredForecasts
from autoflow.forecasting.history import History, learn_history
from autoflow.forecasting.keys import as_long_table
from autoflow.forecasting.metrics import ScaledMetric, metric_for
from autoflow.forecasting.model import ForecastModel, Forecasts
from autoflow.forecasting.outcome import ForecastSearch
from autoflow.forecasting.quantiles import QuantileModel
from autoflow.forecasting.rows import ForecastRows
from autoflow.manager.problem import Problem
from autoflow.manager.schema import Schema
from autoflow.model.identity import fingerprint_of
from autoflow.model.model import Member, Model
from autoflow.outcome import now
from autoflow.related.statistics import RangeStatistics
from autoflow.search.evaluation.fold_task import SharedData
from autoflow.search.evaluation.folds import FoldPlan, plan_folds
from autoflow.search.evaluation.scoring import Scoring, out_of_fold
from autoflow.search.limits import Limits
from autoflow.search.policy import budget
from autoflow.search.policy.rules import Rules
from autoflow.search.search import UNTIMED_CORE_SECONDS, Search, SearchConfig
from autoflow.search.trial import Trial
from autoflow.task.building import build_task
from autoflow.task.metric import Metric
from autoflow.task.target import Target
from autoflow.training.noting import noting_warnings
from autoflow.training.params import EstimatorParams
from autoflow.training.retraining import Trainer
from autoflow.warning_filters import silenced
from autoflow.workflow.fitted import FittedStep, Packed
from autoflow.workflow.series_estimator import floor_of, floors
from hdl.space import Space

# The rows that final members train on: for each core second of the budget, at least and at most.
_ROWS_A_CORE_SECOND, _FEWEST_ROWS, _MOST_ROWS = 900, 4_000, 300_000
# About how many features a row has besides its covariates', and a cell of the history becomes.
_FEATURES, _FEATURES_A_CELL = 70, 20
_TRIAL_SHARE, _REFIT_OVERRUN = 0.3, 1.4
# A member must lower the error by this share, and by that for each time limit that it would add
# to one forecast of all series.
_PRICE_OF_A_MEMBER, _PRICE_OF_TIME = 0.0005, 0.04
# One forecast of all series may take the members this many core seconds, or this share of the
# time limit if that is more.
_FORECAST_SECONDS, _FORECAST_SHARE = 30.0, 0.25
# Seconds to choose the members and calibrate the quantiles, at least and for each scored row.
_ASSEMBLY_SECONDS = (0.6, 3e-5, 4e-8)


class HistoryArguments(NamedTuple):
    """The arguments of `fit`, and the forecaster's own, as they came."""

    history: Any
    y: Any
    time_column: Any
    series: Any
    known: Any
    horizon: int
    frequency: Any


class Outcome(NamedTuple):
    search: ForecastSearch
    model: ForecastModel
    backtests: ScoredForecasts


def search_and_fit(settings: EstimatorParams, given: HistoryArguments, started: float) -> Outcome:
    """`started` is when `fit` began, on the monotonic clock."""
    limits, parsed = settings.limits, spaces.parse_space(settings.space)
    config = SearchConfig(
        limits,
        started,
        settings.seed,
        None,
        settings.space,
        settings.store,
        settings.client,
        settings.verbose,
    )
    heard: list[str] = []
    with Search(config) as search, threadpool_limits(1):
        with noting_warnings(heard):
            frame = as_long_table(given.history, given.time_column, given.series)
            # A store must get the same rows again, whatever time a later call has.
            core_seconds = _core_seconds(limits) if settings.store is None else UNTIMED_CORE_SECONDS
            most_rows = int(np.clip(_ROWS_A_CORE_SECOND * core_seconds, _FEWEST_ROWS, _MOST_ROWS))
            search.start_workers(_cells_for_a_worker(frame.shape, most_rows))
            history = learn_history(frame, *given[1:])
            data = _TrainingData.of(history, most_rows, settings)
            _prepare(search, parsed, history, data, settings)
        caveat = search.run()
        with noting_warnings(heard):
            if caveat:
                warnings.warn(caveat, SearchWarning, stacklevel=2)
            context, shortlist = search.state.context, search.state.shortlist()
            rows_a_forecast = len(history.series) * given.horizon
            weights = _choose(shortlist, data, search, settings, rows_a_forecast)
            _start_refits(weights, search, limits)
            calibration = _calibrate(weights, data, context.plan)
            scores = calibration.scored.scores(settings.metric)
            models = _latest_models(weights, search.refitted())
    record = ForecastSearch(
        layout=history.layout,
        space=context.space,
        trials=tuple(trial.summary() for trial in search.state.trials),
        best=shortlist[0].number,
        weights={trial.number: weight for trial, weight in weights.items()},
        scores=scores,
        most_rows=most_rows,
        warnings=tuple(heard),
        fitted_at=now(),
        trained_until=history.usual_end,
    )
    return Outcome(
        record, calibration.model(context.space._schema, weights, models), calibration.scored
    )


def fit_again(settings: EstimatorParams, record: ForecastSearch, history: History) -> Outcome:
    """Train the members on another history, and calibrate the quantiles on its backtests."""
    data = _TrainingData.of(history, record.most_rows, settings)
    rows, problem = data.backtests.rows, data.problem
    schema = rows.relearn_schema(problem.frame, record.space._schema)
    plan = plan_folds(
        None, problem.frame, problem.target, None, UNTIMED_CORE_SECONDS, settings.seed
    )
    shared = SharedData(
        rows.table(schema, problem.frame),
        tuple(schema.groups),
        problem.target,
        plan.cuts,
        settings.seed,
    )
    trainer = Trainer(shared, Scoring(plan, data.metric), settings.limits.cores)
    weights = {trainer.validated(record.trials[n]): weight for n, weight in record.weights.items()}
    models = [trainer.fit(trial, None).model for trial in weights]
    calibration = _calibrate(weights, data, plan)
    scores = calibration.scored.scores(settings.metric)
    record = replace(record, scores=scores, fitted_at=now(), trained_until=history.usual_end)
    return Outcome(record, calibration.model(schema, weights, models), calibration.scored)


@dataclass(frozen=True, eq=False)
class _TrainingData:
    backtests: Backtests
    problem: Problem
    metric: Metric

    @classmethod
    def of(cls, history: History, most_rows: int, settings: EstimatorParams) -> _TrainingData:
        folds: Any = settings.cv
        if folds is not None and not (isinstance(folds, Integral) and int(folds) >= 1):
            raise ValueError(f"For a forecast, cv is the number of backtests; not {folds!r}.")
        backtests = plan_backtests(
            history, most_rows, None if folds is None else int(folds), settings.seed
        )
        rows = backtests.rows
        frame, target = rows.frame(), Target(rows.actual, validation=backtests.validation)
        metric = metric_for(settings.metric, target, frame, rows.pasts)
        metric.target = replace(metric.target, task=build_task(target, loss=metric.loss))
        name = history.layout.columns.target
        return cls(backtests, Problem(frame, metric.target, name, None, {}, None, {}), metric)


def _cells_for_a_worker(shape: tuple[int, int], most_rows: int) -> int:
    """Estimate the size of the regression table, and of the series that it is drawn from."""
    rows, columns = shape
    features = min(_FEATURES_A_CELL * rows * columns, most_rows * (_FEATURES + 6 * columns))
    # A cell of the series takes a small part of the memory that a feature's copies do.
    return int(features + min(rows, MOST_SLOTS) * columns / 8)


def _core_seconds(limits: Limits) -> float:
    return limits.time * limits.cores if limits.is_timed else UNTIMED_CORE_SECONDS


def _forecast_seconds(limits: Limits) -> float:
    return max(_FORECAST_SECONDS, _FORECAST_SHARE * limits.time)


def _prepare(
    search: Search, parsed: Space, history: History, data: _TrainingData, settings: EstimatorParams
) -> None:
    """Bind the space to the rows, and hand both to the search with a forecast's policy."""
    rows, frame, limits = data.backtests.rows, data.problem.frame, settings.limits
    schema = rows.learn_schema(frame, {tail for edge in parsed.edges for tail in edge.tails})
    folds = data.backtests.validation.backtests
    scored = rows.pasts.take(folds[0][1])
    fold_seconds = _TRIAL_SHARE * _core_seconds(limits) / max(len(folds) + 1, limits.cores)
    ends = history.panel.histories.stop
    all_series = ForecastRows.at(history, ends, np.ones(len(ends), int)).pasts
    allowances = [(scored, fold_seconds), (all_series, _forecast_seconds(limits))]
    space = spaces.bind_space(
        parsed, schema, data.problem.target.task, settings.levels_threshold, allowances
    )
    rules = Rules(
        trial_share=_TRIAL_SHARE,
        # A trial is begun only if it can finish, and leave time for its larger refit.
        safe_share=0.6,
        iterative_overrun=1.0,
        # One period of few series says too little to prune a trial by.
        screening_rows=5_000,
        screening_share=1.0,
        refit_factor=1.1 * data.backtests.refit_factor,
        assembly_seconds=_ASSEMBLY_SECONDS,
    )
    table, portfolio = rows.table(schema, frame), spaces.portfolio(space, scored)
    search.prepare(data.problem, space, data.metric, table, portfolio=portfolio, rules=rules)


def _can_be_refitted(trial: Trial, search: Search, limits: Limits) -> bool:
    """Tell whether its refit would get through most of its rounds before the time is up."""
    left = limits.time - search.executor.now()
    return budget.refit_seconds(search.state, trial) < _REFIT_OVERRUN * left


def _choose(
    trials: Sequence[Trial],
    data: _TrainingData,
    search: Search,
    settings: EstimatorParams,
    rows: int,
) -> dict[Trial, float]:
    """Return the members and their weights, the heaviest first. A forecast has so many `rows`."""
    state, limits, metric = search.state, settings.limits, data.metric
    affordable = [trial for trial in trials if _can_be_refitted(trial, search, limits)]
    # A backtest's model is a better member than none that has learnt across the series.
    trials = affordable if any(t.component.family != LOCAL for t in affordable) else trials
    trials = trials[:1] if settings.most_members == 1 else trials
    folds = sorted(trials[0].predicted)
    scored = state.context.plan.rows(folds)
    measure = None if metric.is_its_loss else lambda predicted: metric(predicted, scored)
    target = metric.target.take(scored)
    if isinstance(metric, ScaledMetric):
        best = out_of_fold(trials[0], folds)
        target = replace(target, weights=metric.weights_for_blending(best, scored))
    objective = Objective(target, measure)
    columns = np.array([objective.column(out_of_fold(trial, folds)) for trial in trials])
    # With no time limit this is zero, so that no measured time counts.
    shares = np.array([trial.time_per_row * rows / limits.time for trial in trials])
    most = int(min(settings.most_members, len(trials)))
    found = select(
        columns, objective, most, _PRICE_OF_A_MEMBER + _PRICE_OF_TIME * shares, settings.seed
    )
    weights = {trials[at]: found[at] for at in np.argsort(-found, kind="stable") if found[at]}
    while len(weights) > 1 and (costs := _costs_over_limit(weights, search, settings, rows)):
        del weights[max(weights, key=lambda trial: costs[trial] / weights[trial])]
    return {trial: float(weight / sum(weights.values())) for trial, weight in weights.items()}


def _costs_over_limit(
    members: Iterable[Trial], search: Search, settings: EstimatorParams, rows: int
) -> dict[Trial, float]:
    """Return each member's part in the first limit that they exceed together, if there is one."""
    limits, state = settings.limits, search.state
    one_series = {trial: trial.one_row_time for trial in members}
    if sum(one_series.values()) > settings.one_row_seconds:
        return one_series
    all_series = {trial: trial.time_per_row * rows for trial in members}
    if sum(all_series.values()) > _forecast_seconds(limits):
        return all_series
    refits = {trial: budget.refit_seconds(state, trial) for trial in members}
    left = (limits.time - search.executor.now()) * state.context.workers
    has_several = np.count_nonzero(list(refits.values())) > 1
    return refits if has_several and sum(refits.values()) > left else {}


def _start_refits(members: Iterable[Trial], search: Search, limits: Limits) -> None:
    # The slowest go first, so that the workers finish together.
    for trial in sorted(members, key=search.state.fold_seconds, reverse=True):
        if trial.component.family != LOCAL and _can_be_refitted(trial, search, limits):
            search.start_refit(trial)


def _latest_models(weights: Mapping[Trial, float], refitted: Mapping[int, Packed]) -> list[Packed]:
    late = [t for t in weights if t.number not in refitted and t.component.family != LOCAL]
    if late:
        warnings.warn(
            f"{len(late)} member(s), with {sum(weights[t] for t in late):.0%} of the weight, could "
            "not be fitted on the latest periods in time. They read those periods, but have not "
            "learnt from them. Call refit(history), or raise time_limit.",
            SearchWarning,
            stacklevel=2,
        )
    return [refitted.get(t.number) or t.models[min(t.models)] for t in weights]


@dataclass(frozen=True, eq=False)
class _Calibration:
    """All of a model but its members, and how it did in the backtests."""

    quantiles: QuantileModel
    floor: float
    usual_level: float
    scored: ScoredForecasts
    target: Target

    def model(
        self, schema: Schema, weights: Mapping[Trial, float], models: Sequence[Packed]
    ) -> ForecastModel:
        steps: dict[str, FittedStep] = {}
        members = tuple(
            Member(t.number, (packed.unpack(steps),)) for t, packed in zip(weights, models)
        )
        ensemble = Model(schema, self.target.task, members, Blend(np.array(list(weights.values()))))
        ensemble = replace(ensemble, fingerprint=fingerprint_of(ensemble, models))
        return ForecastModel(ensemble, self.quantiles, self.floor, self.usual_level)


def _calibrate(weights: Mapping[Trial, float], data: _TrainingData, plan: FoldPlan) -> _Calibration:
    folds, target = sorted(next(iter(weights)).predicted), data.problem.target
    positions = plan.rows(folds)
    rows, age = data.backtests.rows.take(positions), data.backtests.origin_age[positions]
    prediction = np.sum(
        [weight * out_of_fold(t, folds)[:, 0] for t, weight in weights.items()], axis=0
    )
    groups = rows.history.series.take(rows.series)
    with silenced():
        quantiles = QuantileModel.learn(
            rows.pasts, prediction, rows.actual, age, groups, target.task.loss
        )
    floor = min(floor_of(target, data.backtests.rows.pasts), 0.0)
    errors = quantiles.errors(rows.pasts, prediction, BAND)
    band = Forecasts(prediction, floors(rows.pasts, floor), errors).quantiles
    panel = rows.history.panel
    usual_level = float(np.nanmedian(RangeStatistics(panel.values, panel.histories).mean()))
    scored = ScoredForecasts(rows, prediction, band, age)
    return _Calibration(quantiles, floor, usual_level, scored, target)

"""Steps that turn the past of each row's series into features."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from numbers import Integral

import numpy as np
import pandas as pd

from autoflow.components.base.component import STEP, choice, component, loguniform, pasts, uniform
from autoflow.components.base.step import TableStep
from autoflow.components.series import summaries
from autoflow.components.series.pasts import Pasts
from autoflow.components.series.scaling import Scaling, standardized
from autoflow.components.time.dates import dates
from autoflow.manager.table import NUMBER, UNIT, Block, Table
from autoflow.related.ranges import Ranges
from autoflow.related.statistics import RangeStatistics
from autoflow.task.target import Target

# A feature's name, and its value for each row.
Features = Iterator[tuple[str, np.ndarray]]

# Scaled values are cut off here, so that one outlier cannot throw a network or a linear model.
_LIMIT = 30.0
_RARE = 0.03
_MOST_LAGS = 1_000
_DAY_SECONDS = 86_400
_FROM_PASTS = {"takes": pasts, "emits": NUMBER, "portable": False}


class _SeriesFeatures(TableStep):
    learnt = {
        "kept_": "the positions of the features that there was something to learn from",
        "columns_": "the columns that it makes",
    }

    def _features(self, rows: Pasts, scaling: Scaling) -> Features:
        raise NotImplementedError

    def check(self) -> None:
        for name, value in self.get_params().items():
            is_count = type(getattr(type(self), name)) is int
            if is_count and not (isinstance(value, Integral) and 1 <= int(value) <= _MOST_LAGS):
                raise ValueError(f"{name} is a whole number from 1 to {_MOST_LAGS}, not {value!r}.")

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        names, values = self._compute(table)
        # A lag that few training rows reach is there for every forecast, with an unlearnt effect.
        is_common = np.mean(np.isnan(values), axis=1) < 1 - _RARE
        varies = np.fmax.reduce(values, axis=1) > np.fmin.reduce(values, axis=1)
        self.kept_ = np.flatnonzero(is_common & varies)
        self.columns_ = tuple(self._made(names[at], *table.columns) for at in self.kept_)
        return self._blocks(values)

    def _apply(self, table: Table) -> Sequence[Block]:
        return self._blocks(self._compute(table)[1])

    def _blocks(self, values: np.ndarray) -> Sequence[Block]:
        return [Block(UNIT, self.columns_, np.ascontiguousarray(values[self.kept_].T))]

    def _compute(self, table: Table) -> tuple[list[str], np.ndarray]:
        """Return the features' names, and their values as (features, rows)."""
        rows = scaled_pasts(table)
        features = {
            name: np.clip(values, -_LIMIT, _LIMIT).astype(np.float32, copy=False)
            for name, values in self._features(rows, rows.scaling)
        }
        matrix = np.array(list(features.values()), np.float32).reshape(len(features), len(rows))
        return list(features), matrix


def scaled_pasts(table: Table) -> Pasts:
    """Return the scaled pasts among a table's blocks. If no step has scaled any, this does."""
    found = [block.values for block in table.blocks if isinstance(block.values, Pasts)]
    scaled = [rows for rows in found if rows.scaling]
    return scaled[0] if scaled else replace(found[0], scaling=standardized(found[0]))


@component(
    "series.lags", STEP, title="latest values", **_FROM_PASTS, space={"n_lags": loguniform(3, 48)}
)
class Lags(_SeriesFeatures):
    """The last `n_lags` values up to the origin, and the number of steps ahead."""

    n_lags: int = 13

    def _features(self, rows: Pasts, scaling: Scaling) -> Features:
        yield "step", 2 * rows.step / rows.panel.horizon
        yield "log step", np.log(rows.step)
        for lag in range(1, min(self.n_lags, scaling.context.shape[1]) + 1):
            yield f"lag {lag}", scaling.context[rows.origin, -lag]


@component(
    "series.windows",
    STEP,
    title="recent averages",
    **_FROM_PASTS,
    space={"trends": choice(True, False)},
)
class Windows(_SeriesFeatures):
    """Means, medians, extremes, volatility, zeros and trends, over windows of several lengths."""

    trends: bool = True

    def _features(self, rows: Pasts, scaling: Scaling) -> Features:
        for name, values in self._of_origins(rows, scaling):
            yield name, values[rows.origin]
        yield "where zero lies", np.arcsinh(scaling.transform(np.zeros((1, 1)), rows)[:, 0])
        window, length = rows.panel.window, scaling.context.shape[1]
        adjusted = scaling.without_season
        for size in sorted({window, min(3 * window, length), length}) if self.trends else ():
            slope = summaries.slope(adjusted[:, -size:])[rows.origin]
            yield f"trend of last {size}", slope * window
            yield f"trend of last {size}, carried on", slope * rows.step

    def _of_origins(self, rows: Pasts, scaling: Scaling) -> Features:
        context, season, window = scaling.context, rows.panel.season, rows.panel.window
        count, length = context.shape
        cycle = season if season > 2 else 6
        sizes = sorted({min(n, length) for n in (3, cycle // 2, cycle, 2 * cycle, 4 * cycle)})
        ends = np.arange(1, count + 1) * length
        starts, stops = np.broadcast_arrays(ends - np.array(sizes)[:, None], ends)
        means = RangeStatistics(context.ravel(), Ranges(starts, stops)).mean()
        yield from zip((f"mean of last {size}" for size in sizes), means)
        yield "mean of the context", summaries.mean(context)
        recent = context[:, -window:]
        yield "recent median", summaries.quantile(recent)
        yield "median of the context", summaries.quantile(context)
        yield "recent minimum", np.fmin.reduce(recent, axis=1)
        yield "recent maximum", np.fmax.reduce(recent, axis=1)
        adjusted = scaling.without_season
        for alpha in (0.1, 0.3, 0.6):
            yield f"level smoothed by {alpha}", summaries.smoothed(adjusted, alpha)
        yield "mean change", summaries.mean_change(context)
        yield "recent mean change", summaries.mean_change(recent)
        yield "recent mean deviation", summaries.mean_deviation(context[:, -2 * window :])
        yield "mean change over a season", summaries.mean_change(scaling.with_season, season)
        yield from self._of_zeros(rows)

    def _of_zeros(self, rows: Pasts) -> Features:
        values = rows.context()
        is_zero = np.where(np.isnan(values), np.float32(np.nan), values == 0)
        yield "share of zeros", summaries.mean(is_zero)
        yield "recent share of zeros", summaries.mean(is_zero[:, -rows.panel.window :])
        yield "smoothed share of zeros", summaries.smoothed(is_zero, 0.3)
        is_active = is_zero[:, ::-1] == 0
        idle = np.where(is_active.any(axis=1), is_active.argmax(axis=1), values.shape[1])
        yield "log periods since the last value other than zero", np.log1p(idle)


@component(
    "series.seasons",
    STEP,
    title="earlier seasons",
    **_FROM_PASTS,
    space={"n_cycles": uniform(2, 10)},
)
class Seasons(_SeriesFeatures):
    """The values at the same point of the last `n_cycles` seasons, such as on earlier Mondays.

    They are also given shifted by how far the series' level has changed since.
    """

    n_cycles: int = 6

    def _features(self, rows: Pasts, scaling: Scaling) -> Features:
        if not rows.panel.seasons:
            return
        effect = scaling.seasonal_effect(rows)
        yield "seasonal effect", effect
        yield "seasonal strength", scaling.seasonal_strength[rows.origin]
        if not scaling.is_deseasonalized:
            level = summaries.smoothed(scaling.without_season, 0.3)[rows.origin]
            yield "level plus seasonal effect", level + effect
        for season in rows.panel.seasons:
            is_main = season == rows.panel.season
            in_context = max(rows.panel.context_length // season, 1)
            count = min(self.n_cycles, in_context if is_main else 3)
            yield from self._of_season(rows, scaling, season, count)

    def _of_season(self, rows: Pasts, scaling: Scaling, season: int, count: int) -> Features:
        cycles = rows.cycles_back(season)[:, None] + np.arange(count)
        same_phase = scaling.transform(rows.before_target(cycles * season), rows)
        for at in range(min(count, 3)):
            yield f"same phase, {at + 1} x {season} back", same_phase[:, at]
        if count > 1:
            yield f"median of the same phase in {season}", summaries.quantile(same_phase)
        beside = scaling.transform(rows.before_target(cycles[:, :1] * season + [1, -1]), rows)
        yield f"phase before, {season} back", beside[:, 0]
        yield f"phase after, {season} back", beside[:, 1]
        main = rows.panel.season
        # The count of cycles is fixed by the horizon, so that it is the same for any rows.
        lags = season * np.arange(-(-rows.panel.horizon // season) + count)
        sizes = sorted({1, int(np.clip(main // 4, 3, 8)), min(main, 26)})
        means = rows.statistics(np.array(sizes)[:, None, None], lags[:, None]).mean()
        for size, levels in zip(sizes, means):
            now = scaling.transform(levels[0, rows.origin, None], rows)
            then = scaling.transform(levels[cycles, rows.origin[:, None]], rows)
            moved = same_phase + now - then
            name = f"same phase {season} back, moved to the level of the last {size}"
            yield name, moved[:, 0]
            if count > 1:
                yield f"median of {name}", summaries.quantile(moved)


class _Covariates(_SeriesFeatures):
    learnt = {
        "names_": "the covariates that it reads",
        "centers_": "each covariate's mean",
        "scales_": "each covariate's standard deviation",
    }

    def _of_covariate(self, rows: Pasts, scaling: Scaling, values: np.ndarray) -> Features:
        raise NotImplementedError

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        covariates = table.blocks[0].values.panel.covariates
        self.names_ = [c.name for c in table.columns if c.profile and c.name in covariates]
        present = [covariates[name][~np.isnan(covariates[name])] for name in self.names_]
        self.centers_ = np.array([v.mean(dtype=float) if len(v) else 0 for v in present])
        self.scales_ = np.array([(v.std(dtype=float) if len(v) else 0) or 1 for v in present])
        return super()._learn(table, target, seed)

    def _features(self, rows: Pasts, scaling: Scaling) -> Features:
        for name, center, scale in zip(self.names_, self.centers_, self.scales_):
            values = rows.panel.covariates[name]
            yield name, (self._value(rows, values) - center) / scale
            for part, feature in self._of_covariate(rows, scaling, values):
                yield f"{name}, {part}", feature

    def _value(self, rows: Pasts, values: np.ndarray) -> np.ndarray:
        raise NotImplementedError


@component(
    "series.known",
    STEP,
    title="inputs known in advance",
    **_FROM_PASTS,
    space={"effects": choice(True, False)},
)
class KnownCovariates(_Covariates):
    """Each known column's value in the forecast period, such as the planned price.

    It is compared with its recent mean and with the periods before and after. With `effects`, the
    step also estimates how far that value moves this series.
    """

    effects: bool = True

    def _value(self, rows: Pasts, values: np.ndarray) -> np.ndarray:
        return values[rows.target_slots]

    def _of_covariate(self, rows: Pasts, scaling: Scaling, values: np.ndarray) -> Features:
        context, origin, slots = rows.context(values), rows.origin, rows.target_slots
        now, usual = values[slots], summaries.mean(context)
        size = summaries.mean(np.abs(context))[origin]
        # A predict call knows nothing beyond the horizon, so neither may training.
        following = values[np.minimum(slots + 1, len(values) - 1)]
        following = np.where(rows.step < rows.panel.horizon, following, np.nan)
        others = {
            "its recent mean": summaries.mean(context[:, -2 * rows.panel.window :])[origin],
            "the period before": values[slots - 1],
            "the period after": following,
        }
        for name, other in others.items():
            total = size + np.abs(now - other)
            yield f"against {name}", 4 * (now - other) / np.where(total == 0, 1, total)
        if not self.effects:
            return
        deviations = np.where(np.isnan(scaling.context), np.nan, context - usual[:, None])
        responses = scaling.context - summaries.mean(scaling.context)[:, None]
        slope = summaries.ratio(
            summaries.mean(deviations * responses), summaries.mean(deviations**2)
        )
        slope, latest = summaries.zero_if_missing(slope), summaries.smoothed(context, 0.3)
        yield "effect against the usual", slope[origin] * (now - usual[origin])
        yield "effect against the latest", slope[origin] * (now - latest[origin])


@component(
    "series.past",
    STEP,
    title="inputs' past values",
    **_FROM_PASTS,
    space={"n_lags": loguniform(1, 12)},
)
class PastCovariates(_Covariates):
    """The latest values of each column that is known only for the past, such as visitors.

    It also gives the values from fixed numbers of periods before the forecast period, where those
    are known.
    """

    n_lags: int = 3

    def _value(self, rows: Pasts, values: np.ndarray) -> np.ndarray:
        return values[rows.ranges.stop - 1][rows.origin]

    def _of_covariate(self, rows: Pasts, scaling: Scaling, values: np.ndarray) -> Features:
        context = rows.context(values)
        usual, spread = summaries.mean(context)[:, None], summaries.mean_deviation(context)[:, None]
        scaled = summaries.ratio(context - usual, spread)
        yield "latest against the usual", scaled[rows.origin, -1]
        yield "smoothed against the usual", summaries.smoothed(scaled, 0.3)[rows.origin]
        # A leading indicator acts a fixed number of periods later, whatever the step.
        horizon = rows.panel.horizon
        leads = np.unique([*range(1, self.n_lags + 1), *range(horizon, horizon + self.n_lags)])
        earlier = rows.before_target(leads, values) - usual[rows.origin]
        for lead, column in zip(leads, summaries.ratio(earlier, spread[rows.origin]).T):
            yield f"{lead} before the target", column


@component(
    "series.calendar", STEP, title="calendar parts", takes=dates, emits=NUMBER, portable=False
)
class Calendar(TableStep):
    """The forecast period's time of day, weekday, day of the month and time of year.

    A part is left out if the history is too short for it to repeat.
    """

    learnt = {"parts_": "the parts of the calendar", "columns_": "the columns that it makes"}

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        days = np.unique(table.blocks[0].values[:, 0]) / _DAY_SECONDS
        spacing = np.diff(days).min(initial=np.inf)
        # A part must change between periods, and its cycle must come round in the history.
        cycles = {"hour": 1, "weekday": 7, "day": 28, "day of year": 365}
        self.parts_ = [p for p, n in cycles.items() if spacing < n and np.ptp(days) > 1.1 * n]
        names = [f"{part}{form}" for part in self.parts_ for form in ("", " sine", " cosine")]
        self.columns_ = tuple(self._made(name, table.columns[0]) for name in names)
        return self._apply(table)

    def _apply(self, table: Table) -> Sequence[Block]:
        seconds, rows = np.unique(table.blocks[0].values[:, 0], return_inverse=True)
        times = pd.DatetimeIndex(np.round(seconds).astype(np.int64).astype("datetime64[s]"))
        phases = {
            "hour": seconds % _DAY_SECONDS / _DAY_SECONDS,
            "weekday": times.day_of_week.to_numpy() / 7,
            "day": (times.day.to_numpy() - 1) / 31,
            "day of year": (times.day_of_year.to_numpy() - 1) / 366,
        }
        forms = (lambda angle: angle / np.pi - 1, np.sin, np.cos)
        columns = [form(2 * np.pi * phases[part]) for part in self.parts_ for form in forms]
        values = np.array(columns, np.float32).reshape(len(columns), len(seconds)).T
        return [Block(UNIT, self.columns_, values[rows])]

"""Features from the target's history. A row's features come only from earlier rows."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from dateutil.easter import easter

from autoflow import onnx
from autoflow.components.base.category_step import CategoryStep, Lookup, categories
from autoflow.components.base.component import STEP, component, loguniform, uniform
from autoflow.components.base.step import TableStep
from autoflow.components.time.dates import dates
from autoflow.manager.table import NUMBER, Block, Table
from autoflow.task.target import Target

FROM_THE_PAST = {"emits": NUMBER, "imputes_missing": True, "reads_target": True, "needs_time": True}
_PERIODS = 120
_MAX_CLASSES = 4
_DAY = 86_400
_DAYS_AHEAD = 10 * 366
_MAX_DAYS_BACK = 30 * 366


@component(
    "encode.recent",
    STEP,
    title="recent mean target",
    takes=categories,
    **FROM_THE_PAST,
    space={"half_life": loguniform(0.01, 0.3), "horizon": uniform(0.0, 0.2)},
)
class RecentLevel(CategoryStep):
    """Gives each category's recent mean target, and how far that is from its long-run mean.

    Both are relative to the mean of all rows at that time. Rows to predict get the values from the
    end of the training rows, however late they are. So that training rows are like them, each gets
    values that are up to `horizon` out of date. `horizon` and `half_life` are shares of the time
    that the training rows span.
    """

    half_life: float = 0.03
    horizon: float = 0.05
    smooth: float = 2.0

    def check(self) -> None:
        if not (self.half_life > 0 and self.horizon >= 0 and self.smooth > 0):
            raise ValueError("half_life and smooth must be above 0, and horizon not below it.")

    def _fit(self, block: Block, target: Target | None, seed: int) -> Block:
        times, signal, weights = _time_target_weight(self.component.name, target)
        share = (times - times.min()) / (np.ptp(times) or 1)
        period = np.minimum(share * _PERIODS, _PERIODS - 1).astype(int)
        # What all rows of a period share is season or trend, and says nothing of one category.
        signal = signal - _means(period, signal, weights, _PERIODS)[period]
        age = np.random.default_rng(seed).spawn(1)[0].random(len(times)) * self.horizon * _PERIODS
        assert target is not None
        # A row is served only the periods whose outcomes were known at its time.
        known = np.floor((share - target.validation.gap / (np.ptp(times) or 1)) * _PERIODS) + 1
        latest = np.minimum(period, known.astype(int))
        observed, served = _rows_of(period), _rows_of(latest - age.astype(int))
        tables, encoded = [], []
        for codes, levels in zip(block.values.T, block.levels):
            history = _History(len(levels) + 2, signal.shape[1], self.half_life, self.smooth)
            own = np.zeros((len(times), 2 * signal.shape[1]), np.float32)
            for now, rows in enumerate(observed):
                own[served[now]] = history.levels(codes[served[now]] + 1)
                history.add(codes[rows] + 1, signal[rows], weights[rows])
            tables.append(history.levels(np.arange(len(levels) + 2)).astype(np.float32))
            encoded.append(own)
        outputs = [""] if signal.shape[1] == 1 else range(signal.shape[1])
        parts = [f"{part}{at}" for part in ("recent", "change") for at in outputs]
        self.lookup_ = Lookup.of(tables)
        self.columns_ = tuple(self._made(f"{c.name}_{p}", c) for c in block.columns for p in parts)
        return Block(NUMBER, self.columns_, np.hstack(encoded))


class _History:
    """Sums of weights and of weighted targets for each category: in total, and with decay."""

    def __init__(self, size: int, width: int, half_life: float, smooth: float) -> None:
        self.whole, self.recent = np.zeros((2, size, 1 + width))
        self.decay, self.smooth = 0.5 ** (1 / (half_life * _PERIODS)), smooth

    def add(self, keys: np.ndarray, signal: np.ndarray, weights: np.ndarray) -> None:
        """Add the rows of one period."""
        sums = np.column_stack([weights, signal * weights[:, None]])
        self.recent *= self.decay
        np.add.at(self.recent, keys, sums)
        np.add.at(self.whole, keys, sums)

    def levels(self, keys: np.ndarray) -> np.ndarray:
        whole, recent = self.whole[keys], self.recent[keys]
        usual = whole[:, 1:] / (whole[:, :1] + self.smooth)
        level = (recent[:, 1:] + self.smooth * usual) / (recent[:, :1] + self.smooth)
        return np.hstack([level, level - usual])


@component(
    "feature.holidays", STEP, title="unusual days", takes=dates, keeps_input=True, **FROM_THE_PAST
)
class Holidays(TableStep):
    """How unusual the target was on this day in earlier years. It needs no holiday calendar.

    One column matches days by their date. The other matches them by a rule, such as the fourth
    Thursday of November, the last Monday of May, or the day after Easter.
    """

    reads_times = True
    learnt = {
        "read_": "where the time column is among those that it takes",
        "first_day_": "the day, counted from 1970, of the second row of `effects_`",
        "effects_": "a row for each day, with zeros for the days before and after",
        "columns_": "the columns that it makes",
    }

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        times, signal, weights = _time_target_weight(self.component.name, target)
        assert target is not None
        self.read_ = table.where(lambda _, column: column.name == target.task.time_column)
        if not self.read_ or np.ptp(times) < 365 * _DAY:
            self.read_ = ()
            return []
        days = np.floor(times / _DAY).astype(np.int64)
        self.first_day_ = int(max(days.min(), days.max() - _MAX_DAYS_BACK))
        day, kept = days - self.first_day_, days >= self.first_day_
        count = int(day.max()) + 1 + _DAYS_AHEAD
        daily = _means(day[kept], signal[kept, :1], weights[kept], count, np.nan)[:, 0]
        effects = _in_earlier_years(_daily_anomalies(daily), self.first_day_)
        self.effects_ = np.pad(effects, ((1, 1), (0, 0))).astype(np.float16)
        column = table.select(self.read_).columns[0]
        self.columns_ = tuple(
            self._made(f"{column.name}_{by}", column) for by in ("fixed", "movable")
        )
        return self._apply(table)

    def _apply(self, table: Table) -> Sequence[Block]:
        if not self.read_:
            return []
        day = np.floor(table.select(self.read_).blocks[0].values[:, 0] / _DAY) - self.first_day_
        row = np.clip(np.where(np.isnan(day), -1.0, day) + 1, 0, len(self.effects_) - 1)
        effects = onnx.take(self.effects_.astype(np.float32), row.astype(np.int64))
        return [Block(NUMBER, self.columns_, effects)]


def _daily_anomalies(daily: np.ndarray) -> np.ndarray:
    """Each day's distance from the same weekday in nearby weeks, in standard deviations."""
    series = pd.Series(daily)
    around = pd.concat([series.shift(7 * weeks) for weeks in (-3, -2, -1, 1, 2, 3)], axis=1)
    spread = series.expanding().std().where(lambda std: std > 0)
    return ((series - around.median(axis=1)) / spread).clip(-10, 10).to_numpy()


def _in_earlier_years(effect: np.ndarray, first_day: int) -> np.ndarray:
    days = pd.DatetimeIndex((first_day + np.arange(len(effect))).astype("datetime64[D]"))
    sundays = {year: easter(year).timetuple().tm_yday for year in days.year.unique()}
    from_easter = days.day_of_year - days.year.map(sundays)
    known = pd.DataFrame({"sum": np.nan_to_num(effect), "count": ~np.isnan(effect) * 1.0})

    def earlier(*rule: pd.Index) -> np.ndarray:
        """The mean effect of the earlier days that match the rule, at most one a year."""
        before = known.groupby([part.to_numpy() for part in rule]).cumsum() - known
        return (before["sum"] / (before["count"] + 1)).to_numpy()

    movable = np.column_stack(
        [
            earlier(days.month, days.day_of_week, (days.day - 1) // 7),
            earlier(days.month, days.day_of_week, (days.days_in_month - days.day) // 7),
            earlier(from_easter) * from_easter.isin([-48, -47, -3, -2, -1, 0, 1, 39, 49, 50, 60]),
        ]
    )
    strongest = np.take_along_axis(movable, np.abs(movable).argmax(axis=1)[:, None], axis=1)
    return np.column_stack([earlier(days.month, days.day), strongest])


def _time_target_weight(
    name: str, target: Target | None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's time, its target as columns that can be averaged, and its weight."""
    if target is None or target.times is None:
        raise ValueError(f"{name} needs a time_column.")
    y = target.values
    weights = np.ones(len(y)) if target.weights is None else target.weights / target.weights.mean()
    if not target.n_classes:
        return target.times, (np.log(y) if y.min() > 0 else y)[:, None], weights
    commonest = np.argsort(-np.bincount(y), kind="stable")[:_MAX_CLASSES]
    shown = commonest if target.n_classes > 2 else [1]
    return target.times, (y[:, None] == shown).astype(float), weights


def _means(
    groups: np.ndarray, signal: np.ndarray, weights: np.ndarray, count: int, empty: float = 0.0
) -> np.ndarray:
    sums = np.column_stack([np.bincount(groups, weights * column, count) for column in signal.T])
    total = np.bincount(groups, weights, count)[:, None]
    return np.divide(sums, total, out=np.full(sums.shape, empty), where=total > 0)


def _rows_of(periods: np.ndarray) -> list[np.ndarray]:
    """The rows of each period. Those before the first are left out."""
    order = np.argsort(periods, kind="stable")
    return np.split(order, periods[order].searchsorted(np.arange(_PERIODS)))[1:]

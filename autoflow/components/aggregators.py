"""Steps that turn a related table into columns of the main table.

An aggregator has two halves. `propose` lists its features, which read no target and are computed
once, before the search. In each fold the step then picks the most useful of them by name.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np

from autoflow.components.base.component import STEP, component, loguniform
from autoflow.components.base.step import TableStep, digest, numbers, sample_rows
from autoflow.components.feature_generation.screening import target_columns
from autoflow.manager.table import Block, Column, Table, merge
from autoflow.related.description import ChildTable
from autoflow.related.features import Aggregate
from autoflow.related.windows import read_window
from autoflow.task.target import Target
from hdl.candidates import Step

_OF_VALUES = ("count", "sum", "mean", "min", "max", "std", "first", "last", "trend", "rate")
_NEED_TIME = frozenset({"first", "last", "trend", "rate"})
_SCREENING_ROWS, _SCREENING_CELLS, _SCREENING_ROUNDS = 10_000, 1_500_000, 60

# A feature, and its cost in the order of proposals. Where there are too many, the low costs stay.
Proposal = tuple[float, Aggregate]


def aggregator(name: str, **about: Any) -> Any:
    space = {"max_features": loguniform(8, 200)}
    return component(name, STEP, takes=numbers, reads_target=True, space=space, **about)


class Aggregator(TableStep):
    """Consecutive aggregators in a chain all read the edge's table, and their columns add up."""

    # The most columns that it gives. A small model picks them in each fold. None keeps all.
    max_features: int | None = 64

    # The most features that it proposes for one table.
    most_proposals: ClassVar[int] = 400
    learnt = {"names_": "the names of the features that it keeps"}

    def propose(self, table: ChildTable) -> Iterable[Proposal]:
        raise NotImplementedError

    @property
    def signature(self) -> str:
        """Equal for aggregators that propose the same features. Their profiles carry it."""
        parameters = self.get_params() | {"max_features": None}
        written = {key: getattr(value, "__name__", value) for key, value in parameters.items()}
        return digest(self.component.name, written)[:8]

    def check(self) -> None:
        most = self.max_features
        if most is not None and (not isinstance(most, int) or most < 1):
            raise ValueError(f"max_features is a whole number above 0, or None; not {most!r}.")

    def learn(self, table: Table, target: Target | None, seed: int) -> Table:
        self.check()
        signature = self.signature
        own = table.select(
            table.where(lambda _, c: bool(c.profile and signature in c.profile.aggregators))
        )
        self.names_ = [column.name for column in own.columns]
        if self.max_features is not None and len(self.names_) > self.max_features:
            assert target is not None
            order = most_useful(merge(own.blocks).values, target, seed)
            self.names_ = [self.names_[at] for at in np.sort(order[: self.max_features])]
        # Features are found by name, since a fitted model computes only those that it uses.
        self.taken_ = tuple(
            (at, None) for at, b in enumerate(table.blocks) if numbers(b.kind, None)
        )
        self.passed_ = table.where(lambda block, _: not numbers(block.kind, None))
        return self.apply(table)

    def _apply(self, table: Table) -> Sequence[Block]:
        # Finding hundreds of names in each fold's model would cost more than predicting one row.
        blocks, sought = table.blocks, (self.names_, [block.columns for block in table.blocks])
        earlier, found = self._last_search[0]
        if earlier != sought:
            found = _find(*sought)
            self._last_search[0] = sought, found
        return [Block(blocks[at].kind, own, blocks[at].values[:, kept]) for at, own, kept in found]

    @cached_property
    def _last_search(self) -> list[Any]:
        """Holds one pair: the arguments of `_find`, and its result."""
        return [(None, None)]


@aggregator("aggregate.summary", title="summaries of all history")
class Summary(Aggregator):
    """The `statistics` of each number over all history, and the number of distinct categories."""

    statistics: Sequence[str] = ("count", "sum", "mean", "min", "max", "std", "rate")

    def check(self) -> None:
        super().check()
        _check_statistics(self.statistics)

    def propose(self, table: ChildTable) -> Iterator[Proposal]:
        yield from _of_each_value(table, self.statistics, None)
        for rank, category in enumerate(table.categories, 1):
            yield rank, Aggregate(table.name, "distinct", category)
        if table.has_time:
            yield 1, Aggregate(table.name, "distinct times")


@aggregator("aggregate.windows", title="summaries of recent periods")
class Windows(Aggregator):
    """The `statistics` of each number in recent `windows`, such as "30D".

    By default the windows are derived from the data.
    """

    windows: Sequence[Any] | None = None
    statistics: Sequence[str] = ("count", "sum", "mean", "max", "min")

    def check(self) -> None:
        super().check()
        _check_statistics(self.statistics)

    def propose(self, table: ChildTable) -> Iterator[Proposal]:
        for window in _windows(table, self.windows):
            yield from _of_each_value(table, self.statistics, window)
            yield 1, Aggregate(table.name, "distinct times", window=window)


@aggregator("aggregate.last", title="first and last values")
class Last(Aggregator):
    """The last and first value of each column, and the time since the last and first row."""

    def propose(self, table: ChildTable) -> Iterator[Proposal]:
        if not table.has_time:
            return
        yield from ((0, Aggregate(table.name, name)) for name in ("since last", "since first"))
        yield from _of_each_value(table, ("last", "first"), None)
        for category, levels in table.categories.items():
            for rank, level in enumerate(levels[:5], 1):
                yield rank, Aggregate(table.name, "is last", category=category, level=level)


@aggregator("aggregate.trends", title="trends over time")
class Trends(Aggregator):
    """The least-squares slope of each number, over all history and in `windows`."""

    windows: Sequence[Any] | None = None

    def propose(self, table: ChildTable) -> Iterator[Proposal]:
        windows = _windows(table, self.windows)
        for window in (None, *(windows[1::2] if self.windows is None else windows)):
            yield from _of_each_value(table, ("trend",), window)


@aggregator("aggregate.shares", title="shares of categories")
class Shares(Aggregator):
    """For each common category: its count and share of the rows, and the time since its last."""

    windows: Sequence[Any] | None = None

    most_proposals = 200

    def propose(self, table: ChildTable) -> Iterator[Proposal]:
        wanted: list[tuple[str, float | None]] = [("count", None), ("share", None)]
        if table.has_time:
            windows = _windows(table, self.windows)
            windows = windows[:-3:-1] if self.windows is None else windows
            wanted += [("since last", None), *(("count", window) for window in windows)]
        for category, levels in table.categories.items():
            for rank, level in enumerate(levels, 1):
                for place, (statistic, window) in enumerate(wanted, 1):
                    yield (
                        rank * place,
                        Aggregate(table.name, statistic, None, window, category, level),
                    )


@aggregator("aggregate.per_category", title="summaries by category")
class PerCategory(Aggregator):
    """Each number aggregated for each common category, such as a patient's last heart rate."""

    windows: Sequence[Any] | None = None

    def propose(self, table: ChildTable) -> Iterator[Proposal]:
        wanted: list[tuple[str, float | None]] = [("mean", None), ("sum", None), ("max", None)]
        if table.has_time:
            windows = _windows(table, self.windows)
            windows = windows[:-3:-1] if self.windows is None else windows
            wanted = [("mean", None), ("rate", None), *(("sum", window) for window in windows)]
            wanted += [("last", None), ("max", None), ("min", None)]
            wanted += [("mean", window) for window in windows]
            wanted += [("std", None), ("first", None), ("trend", None)]
        for category, levels in table.categories.items():
            values = [value for value in table.values if value != category]
            for level_rank, level in enumerate(levels, 1):
                for value_rank, value in enumerate(values, 1):
                    for place, (statistic, window) in enumerate(wanted, 1):
                        feature = Aggregate(table.name, statistic, value, window, category, level)
                        yield level_rank * math.sqrt(value_rank) * place, feature


@aggregator("aggregate.all", title="best of all summaries")
class Everything(Aggregator):
    """The features of all the built-in aggregators, from which it picks the most useful."""

    parts: ClassVar = (Summary, Last, Windows, Trends, Shares, PerCategory)


@aggregator("aggregate.custom", title="your own summary")
class Custom(Aggregator):
    """Applies your own `function`, from an array of numbers in time order to one number.

    It is called for each main row and each numeric column, over all history and in `windows`. `sql`
    is the same function written as a DuckDB aggregate, such as "median({})". Only `to_sql` needs
    it.
    """

    function: Callable[[np.ndarray], float] | None = None
    name: str | None = None
    sql: str | None = None
    windows: Sequence[Any] = ()

    def check(self) -> None:
        super().check()
        if not callable(self.function):
            raise ValueError("function must be a function from an array to a number.")

    def propose(self, table: ChildTable) -> Iterator[Proposal]:
        name = self.name or getattr(self.function, "__name__", "custom").strip("<>")
        for window in (None, *_windows(table, self.windows)):
            for rank, value in enumerate(table.values, 1):
                own = {"function": self.function, "sql": self.sql}
                yield rank, Aggregate(table.name, name, value, window, **own)  # type: ignore[arg-type]


def is_aggregator(step: Step) -> bool:
    return issubclass(step.component.factory, Aggregator)


def proposals(step: Aggregator, table: ChildTable, keep: Callable[[Aggregate], bool]) -> list[Any]:
    """The features of `step` that `keep` allows, up to its limit, in the order of their cost."""
    if isinstance(step, Everything):
        return [feature for part in step.parts for feature in proposals(part(), table, keep)]
    proposed = sorted(step.propose(table), key=lambda proposal: proposal[0])
    return list(filter(keep, (feature for _, feature in proposed)))[: step.most_proposals]


def _find(
    names: Iterable[str], layout: Sequence[tuple[Column, ...]]
) -> list[tuple[int, tuple[Column, ...], np.ndarray]]:
    """For each block with any of the names: its position, those columns, and their positions."""
    wanted, found = set(names), []
    for block, columns in enumerate(layout):
        if kept := [at for at, column in enumerate(columns) if column.name in wanted]:
            found.append((block, tuple(columns[at] for at in kept), np.array(kept)))
    return found


def most_useful(values: np.ndarray, target: Target, seed: int) -> np.ndarray:
    """The columns' positions, by what a small boosted model gains from them, the most first."""
    import lightgbm

    counted = np.arange(len(values)) if target.weights is None else np.flatnonzero(target.weights)
    most = int(np.clip(_SCREENING_CELLS // values.shape[1], 2_000, _SCREENING_ROWS))
    rows = counted[sample_rows(len(counted), most, seed)]
    Y = target_columns(target.take(rows))
    settings = {
        "learning_rate": 0.1,
        "num_leaves": int(np.clip(len(rows) // 200, 4, 16)),
        "min_child_samples": int(np.clip(len(rows) // 20, 2, 20)),
        "colsample_bytree": 0.3,
        "max_bin": 31,
        "bin_construct_sample_cnt": 1_000,
        "enable_bundle": False,
        "feature_pre_filter": False,
        "force_col_wise": True,
        "num_threads": 1,
        "seed": seed,
        "verbosity": -1,
    }
    data = lightgbm.Dataset(values[rows], Y[:, 0], params=settings).construct()
    gains = np.zeros(values.shape[1])
    for y in Y.T:
        booster = lightgbm.Booster(settings, data.set_label(y.copy()))
        for _ in range(math.ceil(_SCREENING_ROUNDS / math.sqrt(Y.shape[1]))):
            booster.update()
        gains += booster.feature_importance("gain")
    return np.argsort(-gains, kind="stable")


def _check_statistics(statistics: Any) -> None:
    if isinstance(statistics, str) or not set(statistics) <= set(_OF_VALUES):
        raise ValueError(f"statistics is a list of some of {list(_OF_VALUES)}, not {statistics!r}.")


def _windows(table: ChildTable, given: Any) -> tuple[float, ...]:
    if given is None or not table.has_time:
        return table.windows
    listed = given if isinstance(given, list | tuple) else [given]
    return tuple(read_window(window, table.in_dates) for window in listed)


def _of_each_value(
    table: ChildTable, statistics: Sequence[str], window: float | None
) -> Iterator[Proposal]:
    for place, statistic in enumerate(statistics, 1):
        if statistic in _NEED_TIME and not table.has_time:
            continue
        if statistic in ("count", "rate"):
            yield 0, Aggregate(table.name, statistic, window=window)
        if statistic != "count":
            for rank, value in enumerate(table.values, 1):
                yield place * math.sqrt(rank), Aggregate(table.name, statistic, value, window)

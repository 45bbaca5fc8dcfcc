"""Arranges aggregates so that they share their work. A plan reads no row, so it is made once."""

from __future__ import annotations

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from autoflow.related.features import Aggregate, Column

# These compare a statistic of a feature's own rows with one of the rows of all categories.
_PARTS_OF_RELATIVE = {
    "rate": ("sum", "since first"),
    "share": ("count", "count"),
    "is last": ("last time", "last time"),
}


class Distinct(NamedTuple):
    """Stands for a column that is 1 in each key's first row of a value, and else 0."""

    column: Column


class Wanted(NamedTuple):
    """The results that are wanted of one value. Each array has an entry for each result."""

    value: Column | Aggregate | Distinct | None
    # Positions among the group's spans, the plan's statistics, and the results.
    spans: np.ndarray
    statistics: np.ndarray
    positions: np.ndarray


class Group(NamedTuple):
    """Aggregates that read a table's rows in one order: by `category`, key and time.

    A span is a level and a window. It has a range of those rows for each row of the table's owner.
    """

    table: str
    category: Column | None
    levels: list[str | None]
    # For each span, its position among `levels`, and among the windows of the table.
    level_of_span: np.ndarray
    window_of_span: np.ndarray
    wanted: list[Wanted]


class Plan(NamedTuple):
    """The first results are the features. The rest are what relative features are compared with."""

    n_results: int
    groups: list[Group]
    # Names, or the user's functions.
    statistics: list[Any]
    # Each table's windows. All history is an infinite one.
    windows: dict[str, np.ndarray]
    # For each relative statistic, the positions of its two parts among the results.
    relative: dict[str, np.ndarray]
    # The values of each table, by the table that has them as columns, or None for aggregates.
    values: dict[tuple[str, str | None], list[Any]]


@lru_cache(maxsize=64)
def plan_of(features: tuple[Aggregate, ...], most_spans: int) -> Plan:
    """A group has at most `most_spans` spans."""
    parts, relative = _parts(features)
    statistics: dict[Any, int] = {}
    windows: dict[str, dict[float, int]] = {}
    needs: dict[tuple[str, Column | None], dict[Any, list[Any]]] = {}
    for position, part in enumerate(parts):
        statistic, value = part.function or part.statistic, part.value
        if statistic == "distinct":
            statistic, value = "sum", Distinct(value)  # type: ignore[arg-type, assignment]
        elif statistic == "sum" and value is None:
            statistic = "count"
        own = windows.setdefault(part.table, {})
        span = part.level, own.setdefault(part.window or np.inf, len(own))
        need = value, statistics.setdefault(statistic, len(statistics)), position
        needs.setdefault((part.table, part.category), {}).setdefault(span, []).append(need)
    groups = []
    for (table, category), spans in needs.items():
        # Spans of one level stay together, so that its rows are in few groups.
        listed = sorted(spans.items())
        for start in range(0, len(listed), most_spans):
            groups.append(_group(table, category, listed[start : start + most_spans]))
    lengths = {table: np.array(list(own)) for table, own in windows.items()}
    return Plan(len(parts), groups, list(statistics), lengths, relative, _values(groups))


def _parts(features: tuple[Aggregate, ...]) -> tuple[list[Aggregate], dict[str, np.ndarray]]:
    """The aggregates to compute, none of which is relative; and `Plan.relative`."""
    parts, wholes = list(features), dict[Aggregate, int]()
    pairs: dict[str, list[tuple[int, int]]] = {}
    for position, feature in enumerate(features):
        if feature.statistic in _PARTS_OF_RELATIVE and not feature.function:
            own, of_all = _PARTS_OF_RELATIVE[feature.statistic]
            parts[position] = feature._replace(statistic=own)
            whole = Aggregate(feature.table, of_all, window=feature.window)
            pair = position, wholes.setdefault(whole, len(features) + len(wholes))
            pairs.setdefault(feature.statistic, []).append(pair)
    return [*parts, *wholes], {name: np.array(own).T for name, own in pairs.items()}


def _group(table: str, category: Column | None, spans: list[tuple[Any, list[Any]]]) -> Group:
    levels: dict[str | None, int] = {}
    level_of_span = [levels.setdefault(level, len(levels)) for (level, _), _ in spans]
    window_of_span = [window for (_, window), _ in spans]
    by_value: dict[Any, list[tuple[int, int, int]]] = {}
    for span, (_, needs) in enumerate(spans):
        for value, statistic, position in needs:
            by_value.setdefault(value, []).append((span, statistic, position))
    wanted = [Wanted(value, *np.array(own).T) for value, own in by_value.items()]
    return Group(
        table, category, list(levels), np.array(level_of_span), np.array(window_of_span), wanted
    )


def _values(groups: list[Group]) -> dict[tuple[str, str | None], list[Any]]:
    values: dict[tuple[str, str | None], list[Any]] = {}
    pairs = ((group.table, wanted.value) for group in groups for wanted in group.wanted)
    for table, value in dict.fromkeys(pairs):
        if isinstance(value, Column | Aggregate):
            source = value.table if isinstance(value, Column) else None
            values.setdefault((table, source), []).append(value)
    return values

"""The definitions of features from related tables, and their names."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

import numpy as np

from autoflow.records import record
from autoflow.related.windows import window_name

# How each statistic is named. `{}` stands for the column, or for the table if there is no column.
STATISTICS = {
    "count": "count of {}",
    "sum": "sum of {}",
    "mean": "mean of {}",
    "min": "min of {}",
    "max": "max of {}",
    "std": "std of {}",
    "first": "first of {}",
    "last": "last of {}",
    "trend": "trend of {}",
    "rate": "{total} of {} per {unit}",
    "share": "share of {}",
    "distinct": "number of distinct {}",
    "distinct times": "number of distinct times in {}",
    "since first": "{unit}s since the first of {}",
    "since last": "{unit}s since the last of {}",
    "is last": "whether it is the last of {}",
}


@record("related column")
class Column(NamedTuple):
    """A column of a related table. As a feature, it is looked up for each main row."""

    table: str
    label: Hashable


@record("age")
class Age(NamedTuple):
    """The days from a looked-up date to the cut-off."""

    column: Column


@record("aggregate")
class Aggregate(NamedTuple):
    """A statistic of the rows of `table` that belong to one parent row.

    >>> toys = {"category": Column("products", "aisle"), "level": "toys"}
    >>> name_of(Aggregate("orders", "sum", Column("orders", "amount"), 30 * 86_400, **toys))
    'sum of orders.amount, last 30 days, aisle = toys'
    """

    table: str
    # A key of STATISTICS, or the name of `function`.
    statistic: str
    # A column of the table or of a lookup, or an aggregate of the table's own children. With
    # None, the statistic is of the rows themselves.
    value: Column | Aggregate | None = None
    # Only rows at most this long before the cut-off count: in seconds, if times are dates.
    window: float | None = None
    # Only rows whose `category` is `level` count.
    category: Column | None = None
    level: str | None = None
    # A user's own statistic, and the same in SQL with `{}` for the column.
    function: Callable[[np.ndarray], float] | None = None
    sql: str | None = None


Feature = Column | Age | Aggregate


def parts_of(feature: Feature | None) -> Iterator[Feature]:
    """The feature, and every column and aggregate that it reads."""
    if feature is not None:
        yield feature
    if isinstance(feature, Age):
        yield feature.column
    elif isinstance(feature, Aggregate):
        yield from parts_of(feature.value)
        yield from parts_of(feature.category)


def tables_of(feature: Feature) -> set[str]:
    return {part.table for part in parts_of(feature) if not isinstance(part, Age)}


def name_of(
    feature: Feature, in_dates: bool = True, ambiguous: frozenset[str] = frozenset()
) -> str:
    """`ambiguous` are column names that several tables have, which are written with their table."""
    unit = "day" if in_dates else "time unit"
    if isinstance(feature, Column):
        return f"{feature.table}.{feature.label}"
    if isinstance(feature, Age):
        return f"days since {name_of(feature.column)}"
    value, subject = feature.value, feature.table
    if isinstance(value, Aggregate):
        subject = f"({name_of(value, in_dates, ambiguous)}) over {feature.table}"
    elif value is not None:
        subject = name_of(value) + ("" if value.table == feature.table else f" over {subject}")
    if feature.function:
        parts = [f"{feature.statistic} of {subject}"]
    else:
        total = "count" if value is None else "sum"
        parts = [STATISTICS[feature.statistic].format(subject, unit=unit, total=total)]
    if feature.window is not None:
        parts.append(f"last {window_name(feature.window, in_dates)}")
    if feature.category is not None:
        label = str(feature.category.label)
        parts.append(
            f"{name_of(feature.category) if label in ambiguous else label} = {feature.level}"
        )
    return ", ".join(parts)

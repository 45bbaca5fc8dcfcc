"""Makes tables of customers month after month, from the purchases in a folder of related tables.

Each row is a customer at a date, with features of the purchases before it and an outcome after it.
A quarter of the customers is kept out of the training rows. The test rows begin once the last
training row's outcome is known.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd


class Snapshots(NamedTuple):
    train: pd.DataFrame
    # Later rows of the training customers, and of the others.
    later: pd.DataFrame
    new_later: pd.DataFrame
    # The other customers' rows at the training dates.
    new: pd.DataFrame


class Recipe(NamedTuple):
    source: str
    dates: pd.DatetimeIndex
    training_dates: int
    days: int
    # From the money that a customer spends within `days`, to the target.
    outcome: Callable[[pd.Series], pd.Series]
    metric: str


_MONTHS = pd.date_range("1997-04-01", "1998-04-01", freq="MS")
_FORTNIGHTS = pd.date_range("2017-02-06", "2017-11-20", freq="14D")
RECIPES = {
    "cdnow_churn": Recipe("cdnow", _MONTHS, 9, 60, lambda spent: spent == 0, "roc_auc"),
    "cdnow_big_spender": Recipe(
        "cdnow", _MONTHS, 8, 90, lambda spent: spent > 200, "average_precision"
    ),
    "journey_churn": Recipe("journey", _FORTNIGHTS, 15, 42, lambda spent: spent == 0, "roc_auc"),
    "journey_spending": Recipe(
        "journey", _FORTNIGHTS, 15, 42, np.log1p, "neg_root_mean_squared_error"
    ),
}
_SOURCES = {
    "cdnow": ("cdnow_repeat/purchases.csv.gz", ["customer_id", "date", "dollars"]),
    "journey": ("journey_produce/transactions.csv.gz", ["household_id", "time", "sales_value"]),
}


def make_snapshots(related: Path, recipe: Recipe) -> Snapshots:
    path, columns = _SOURCES[recipe.source]
    purchases = pd.read_csv(related / path, usecols=columns, parse_dates=[columns[1]])[columns]
    purchases.columns = ["customer", "time", "amount"]
    purchases = purchases.groupby(["customer", "time"], as_index=False).sum()
    rows = pd.concat([_at(purchases, date, recipe) for date in recipe.dates], ignore_index=True)
    customers = rows.customer.unique()
    is_new = rows.customer.isin(np.random.default_rng(0).permutation(customers)[::4])
    last = recipe.dates[recipe.training_dates - 1]
    is_early, is_late = rows.date <= last, rows.date >= last + pd.Timedelta(days=recipe.days - 1)
    masks = (is_early & ~is_new, is_late & ~is_new, is_late & is_new, is_early & is_new)
    return Snapshots(*(rows[mask].reset_index(drop=True) for mask in masks))


def _at(purchases: pd.DataFrame, date: pd.Timestamp, recipe: Recipe) -> pd.DataFrame:
    days_ago = (date - purchases.time) / pd.Timedelta(days=1)
    past = purchases.assign(days_ago=days_ago)[days_ago > 0]
    rows = past.groupby("customer").agg(
        orders=("amount", "size"),
        spent=("amount", "sum"),
        largest=("amount", "max"),
        first_amount=("amount", "first"),
        recency=("days_ago", "min"),
        tenure=("days_ago", "max"),
    )

    def total(some: pd.DataFrame) -> pd.Series:
        return some.groupby("customer").amount.sum().reindex(rows.index, fill_value=0)

    rows["spent_in_90_days"] = total(past[past.days_ago <= 90])
    rows["y"] = recipe.outcome(total(purchases[(days_ago <= 0) & (days_ago > -recipe.days)]))
    return rows.round(3).reset_index().assign(date=date)

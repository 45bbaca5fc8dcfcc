"""Kinds of table that the portfolio must serve, and that the real ones of its record lack."""

from __future__ import annotations

import itertools

import numpy as np
import pandas as pd
from scipy.signal import lfilter

TARGET, TIME = "y", "date"


def ids(rows: int) -> pd.DataFrame:
    """Eight ids with long tails. Each has an effect, and so has each pair, mostly a small one."""
    random, table = np.random.default_rng(1), pd.DataFrame()
    for levels in 2_000, 1_000, 300, 120, 60, 40, 20, 10:
        odds = 1 / np.arange(1, levels + 1)
        table[f"one_of_{levels}"] = random.choice(levels, rows, p=odds / odds.sum())
    logits = np.full(rows, -1.0)
    for names in itertools.combinations_with_replacement(table.columns, 2):
        codes = table.groupby(sorted(set(names))).ngroup()
        logits += random.normal(0, random.uniform(0.1, 0.7), codes.max() + 1)[codes]
    return ("id " + table.astype(str)).assign(**{TARGET: random.logistic(logits) > 0})


def shops(seed: int, count: int = 50, periods: int = 130) -> pd.DataFrame:
    """Shops' weekly or monthly sales, through booms and slumps that all of them share.

    The seed decides how long a boom lasts. For one seed in three, the past says nothing of the
    next change.
    """
    random, momentum = np.random.default_rng(seed), (0.0, 0.9, 0.97)[seed % 3]
    dates = pd.date_range("2010-01-01", periods=periods, freq="MS" if seed % 2 else "W")
    changes = lfilter([1], [1, -momentum], random.normal(size=2 * periods))[periods:]
    shared = np.cumsum(changes / changes.std()) * (0.008 if momentum else 0.02)
    shared += random.normal(0, 0.002) * np.arange(periods)
    shared += random.uniform(0, 0.2) * np.sin(2 * np.pi * dates.day_of_year.to_numpy() / 365)
    own = random.normal(5, 0.7, (count, 1)) + random.normal(0, 0.008, (count, periods)).cumsum(1)
    discounts = random.choice([0, 0, 0, 0.1, 0.2], own.shape)
    sales = np.exp(shared + own + discounts + random.normal(0, 0.08, own.shape))
    rows = pd.MultiIndex.from_product([[f"shop {n}" for n in range(count)], dates])
    table = rows.to_frame(index=False, name=["shop", TIME])
    return table.assign(discount=discounts.ravel(), **{TARGET: sales.ravel().round()})


def with_growth(values: pd.Series, times: np.ndarray, factor: float = 1.5) -> pd.Series:
    """Return the values with steady growth, by `factor` from the first time to the last."""
    return values * factor ** ((times - times.min()) / np.ptp(times))

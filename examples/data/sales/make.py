"""Writes history.csv and planned.csv: made-up weekly sales, and the next weeks' planned prices."""

from pathlib import Path

import numpy as np
import pandas as pd

WEEKS, HORIZON = 156, 8
# Each store's region and size.
STORES = {"Aston": ("north", 1.0), "Brook": ("north", 0.5), "Cliff": ("south", 1.8)}
# Each item's usual units and price, how far its season swings, and the week of its peak.
ITEMS = {
    "coffee": (60, 6.0, 0.15, 50),
    "ice cream": (40, 4.0, 0.8, 29),
    "soup": (30, 2.0, 0.5, 3),
    "saffron": (0.6, 9.0, 0.0, 0),
}

random = np.random.default_rng(0)
weeks = pd.date_range("2022-01-03", periods=WEEKS + HORIZON, freq="W-MON")
parts = []
for store, (region, size) in STORES.items():
    for item, (units, price, swing, peak) in ITEMS.items():
        discount = random.choice([1, 0.85, 0.7], len(weeks), p=[0.8, 0.1, 0.1])
        season = swing * np.cos(2 * np.pi * (weeks.day_of_year / 7 - peak) / 52.18)
        drift = np.cumsum(random.normal(0.001, 0.02, len(weeks)))
        sold = random.poisson(size * units * np.exp(season + drift) * discount**-2)
        columns = {"region": region, "price": np.round(price * discount, 2), "units": sold}
        parts.append(pd.DataFrame({"store": store, "item": item, "week": weeks, **columns}))
table, folder = pd.concat(parts), Path(__file__).parent
is_past = table["week"] < weeks[WEEKS]
table[is_past].to_csv(folder / "history.csv", index=False)
table[~is_past].drop(columns=["region", "units"]).to_csv(folder / "planned.csv", index=False)

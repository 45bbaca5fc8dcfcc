"""Writes the three tables of a made-up shop. Its customers leave more often if they buy toys."""

from pathlib import Path

import numpy as np
import pandas as pd

random, start, here = np.random.default_rng(0), pd.Timestamp("2024-01-01"), Path(__file__).parent
AISLES = ["toys", "food", "garden", "books"]
products = pd.DataFrame({"product_id": range(1, 41), "aisle": AISLES * 10})
products["price"] = random.lognormal(2.5, 0.6, len(products)).round(2)

orders, customers = [], []
for customer in range(1, 301):
    taste = random.dirichlet([0.7] * len(AISLES))
    last_day = 60 + random.exponential(1_500 / (1 + 12 * taste[0]))
    days = np.sort(random.uniform(0, 450, random.poisson(random.uniform(12, 40))))
    days = days[days < last_day]
    bought = products.sample(len(days), replace=True, weights=[*taste] * 10, random_state=random)
    amounts = (bought.price * random.integers(1, 4, len(days))).round(2)
    times = (start + pd.to_timedelta(days, "D")).floor("min")
    orders += zip([customer] * len(days), times, bought.product_id, amounts)
    region = random.choice(["north", "south", "west"])
    # A customer who ordered in the 90 days before a cut-off has churned if none follows in 90 days.
    for cutoff in range(90, 361, 45):
        if ((days >= cutoff - 90) & (days < cutoff)).any():
            churned = int(not ((days >= cutoff) & (days < cutoff + 90)).any())
            customers.append((customer, start + pd.Timedelta(days=cutoff), region, churned))

products.to_csv(here / "products.csv", index=False)
orders = pd.DataFrame(orders, columns=["customer_id", "ordered_at", "product_id", "amount"])
orders.sort_values("ordered_at").to_csv(here / "orders.csv", index=False)
customers = pd.DataFrame(customers, columns=["customer_id", "as_of", "region", "churned"])
customers.sort_values(["as_of", "customer_id"]).to_csv(here / "customers.csv", index=False)

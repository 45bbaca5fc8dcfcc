"""Writes loans.csv: made-up loans, with the flaws of a real export. No real person is in it."""

from pathlib import Path

import numpy as np
import pandas as pd

ROWS = 3_000
# Each purpose's share of the loans, and what it adds to the log-odds of a default.
PURPOSES = {
    "car": (0.3, -0.3),
    "debt consolidation": (0.3, 0.3),
    "home improvement": (0.2, -0.4),
    "education": (0.1, 0.0),
    "small business": (0.1, 0.9),
}

random = np.random.default_rng(0)
shares, risks = np.transpose(list(PURPOSES.values()))
purpose = random.choice(len(PURPOSES), ROWS, p=shares)
income = np.round(random.lognormal(10.8, 0.45, ROWS), -2)
amount = np.round(income * random.lognormal(-1.6, 0.5, ROWS), -2)
months = random.choice([12, 24, 36, 48, 60], ROWS, p=[0.1, 0.2, 0.35, 0.15, 0.2])
years_in_job = np.floor(random.exponential(6, ROWS))
card_use = random.beta(2, 3, ROWS)
late_payments = random.poisson(1.5 * card_use)
housing = random.choice(["rent", "mortgage", "own"], ROWS, p=[0.45, 0.4, 0.15])
log_odds = (
    -2.5
    + risks[purpose]
    + 1.3 * np.log(5 * amount / income)
    + 0.02 * (months - 36)
    + 3 * (card_use - 0.4)
    + 0.7 * np.minimum(late_payments, 3)
    + 0.7 * (years_in_job < 2)
    + 0.4 * (housing == "rent")
)
defaulted = random.logistic(size=ROWS) < log_odds

loans = pd.DataFrame(
    {
        "loan_id": [f"L{100_000 + number}" for number in range(ROWS)],
        "amount": amount.astype(int),
        "months": months,
        "purpose": np.array(list(PURPOSES))[purpose],
        "income": income.astype(int),
        "years_in_job": np.where(
            random.random(ROWS) < 0.08, "?", years_in_job.astype(int).astype(str)
        ),
        "housing": housing,
        "card_use": card_use.round(2),
        "late_payments": late_payments,
        # The leak: it is filled in only after a default.
        "collection_fee": np.where(defaulted, np.round(50 + 0.02 * amount), np.nan),
        "status": np.where(defaulted, "written off", "repaid"),
    }
)
loans.to_csv(Path(__file__).with_name("loans.csv"), index=False)

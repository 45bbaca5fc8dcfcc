"""Measure how often two backgrounds agree on the first reason for a decision.

    python benchmarks/reason_codes.py TABLES hmeq pakdd_credit bank_marketing

TABLES is as for race.py, and only training rows are read. A model is fitted on 60% of them, with
the rarer class as the positive one and costs of 1 to 5. Of the other rows, those that it flags are
explained, and a row's first reason is its largest contribution. The backgrounds are the two halves
of the fitted rows, two small samples of them, and the default.
"""

from __future__ import annotations

import argparse
import json
import time
import warnings
from pathlib import Path

import pandas as pd

from autoflow import AutoFlowClassifier

MAX_ROWS, SMALL_SAMPLE = 7_000, 100


def measure(folder: Path, target: str, n_explained: int, max_trials: int) -> dict[str, float]:
    table = pd.read_csv(folder / "train.csv.gz").sample(frac=1, random_state=0).head(MAX_ROWS)
    train, test = table.iloc[: len(table) * 6 // 10], table.iloc[len(table) * 6 // 10 :]
    positive = table[target].value_counts().idxmin()
    model = AutoFlowClassifier(
        time_limit=None, max_trials=max_trials, cv=3, pos_label=positive, n_jobs=1, verbose=0
    ).fit(train, target)
    model.threshold_ = 1 / 6
    flagged = test[model.predict(test) == positive].head(n_explained)

    def first_reasons(background: pd.DataFrame | None) -> pd.Series:
        return model.contributions(flagged, background=background).idxmax(axis=1)

    started = time.process_time()
    default = first_reasons(None)
    seconds = time.process_time() - started
    halves = train.iloc[::2], train.iloc[1::2]
    large = [first_reasons(half) for half in halves]
    small = [first_reasons(half.head(SMALL_SAMPLE)) for half in halves]
    return {
        "two halves": (large[0] == large[1]).mean(),
        f"two samples of {SMALL_SAMPLE}": (small[0] == small[1]).mean(),
        "default and a half": (default == large[0]).mean(),
        "CPU ms a row": 1e3 * seconds / len(flagged),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("names", nargs="+", help="Tables of two classes.")
    parser.add_argument("--rows", type=int, default=100, help="How many rows to explain.")
    parser.add_argument("--trials", type=int, default=2)
    options = parser.parse_args()
    tasks = json.loads((options.tables / "tasks.json").read_text(encoding="utf-8"))
    warnings.simplefilter("ignore")
    results = {
        name: measure(options.tables / name, tasks[name]["target"], options.rows, options.trials)
        for name in options.names
    }
    table = pd.DataFrame(results).T
    table.loc["mean"] = table.mean()
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()

"""Measure the forecaster: its error, its bands, and its time and memory on many series.

    python benchmarks/forecast.py TABLES                             # 60 s, the core install
    python benchmarks/forecast.py TABLES --seconds 300 --chronos     # with the extra installed
    python benchmarks/forecast.py TABLES --large                     # 30,000 made-up daily series

TABLES holds tasks.json, reference.tsv and, for each table, NAME/train.csv.gz and NAME/test.csv.gz.
In tasks.json a table has its `target`, `time`, `series`, `known`, `horizon`, and the `season` by
which MASE is scaled. A run that is already in the output is not repeated, and every call ends with
the figures of all runs so far.
"""

from __future__ import annotations

import argparse
import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from race import run_watched

LARGE = "large"
LARGE_SERIES, LARGE_DAYS, LARGE_HORIZON, LARGE_SECONDS = 30_000, 730, 28, 300


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--output", type=Path, default=Path(__file__).parent / "results/forecast")
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--only", nargs="+", metavar="TABLE")
    parser.add_argument("--chronos", action="store_true", help="the extra is installed")
    parser.add_argument("--large", action="store_true", help="run the made-up table instead")
    parser.add_argument("--child", help=argparse.SUPPRESS)
    options = parser.parse_args()
    tasks = json.loads((options.tables / "tasks.json").read_text())
    if options.child:
        print(json.dumps(run(options.child, tasks, options)))
        return
    from autoflow import extras

    if options.chronos != extras.is_installed("chronos"):
        parser.error("pass --chronos exactly where the extra chronos is installed.")
    path = options.output / "runs.tsv"
    runs = pd.read_csv(path, sep="\t").to_dict("records") if path.exists() else []
    seconds = LARGE_SECONDS if options.large else options.seconds
    for name in [LARGE] if options.large else options.only or tasks:
        key = {"task": name, "seconds": seconds, "chronos": options.chronos}
        if not any(key.items() <= done.items() for done in runs):
            runs.append(key | run_watched([sys.executable, *sys.argv, "--child", name]))
            print(runs[-1], flush=True)
            options.output.mkdir(parents=True, exist_ok=True)
            pd.DataFrame(runs).round(4).to_csv(path, sep="\t", index=False)
    print(summary(pd.DataFrame(runs), options.tables / "reference.tsv"))


def run(name: str, tasks: dict[str, Any], options: argparse.Namespace) -> dict[str, Any]:
    from autoflow import AutoFlowForecaster

    if name == LARGE:
        task, train, test = large_table()
    else:
        task = tasks[name]
        paths = (options.tables / name / f"{part}.csv.gz" for part in ("train", "test"))
        train, test = (pd.read_csv(path, parse_dates=[task["time"]]) for path in paths)
    target, keys = task["target"], task["series"]
    model = AutoFlowForecaster(
        horizon=task["horizon"],
        metric="mase",
        time_limit=LARGE_SECONDS if name == LARGE else options.seconds,
        n_jobs=options.cores,
        verbose=0,
    )
    started = time.perf_counter()
    model.fit(train, target, time_column=task["time"], series=keys, known=task["known"])
    fitted = time.perf_counter()
    forecast = model.predict(train, test.drop(columns=target), quantiles=[0.1, 0.9])
    predicted = time.perf_counter()
    members = model.leaderboard_.query("weight > 0").groupby("learner").weight.sum()
    return scores(task, train, test, forecast) | {
        "fit_seconds": fitted - started,
        "predict_seconds": predicted - fitted,
        "trials": len(model.leaderboard_),
        "members": " ".join(f"{learner}:{weight:.2f}" for learner, weight in members.items()),
    }


def scores(
    task: dict[str, Any], train: pd.DataFrame, test: pd.DataFrame, forecast: pd.DataFrame
) -> dict[str, float]:
    """Return MASE and the coverage. Both tables have a row for every period, in order of time."""
    target, keys = task["target"], task["series"]
    earlier = train.groupby(keys, observed=True)[target].shift(task["season"])
    changes = train[keys].assign(scale=(train[target] - earlier).abs())
    scales = changes.groupby(keys, observed=True, as_index=False).scale.mean()
    forecast = forecast.assign(step=forecast.groupby(keys, observed=True).cumcount() + 1)
    rows = test.dropna(subset=target).merge(scales[scales.scale > 0])
    rows = rows.merge(forecast, "left", [*keys, task["time"]])
    is_covered = rows[target].between(rows["q0.1"], rows["q0.9"])
    return {
        "mase": ((rows[target] - rows.prediction).abs() / rows.scale).mean(skipna=False),
        "cover_first": is_covered[rows.step == 1].mean(),
        "cover_last": is_covered[rows.step == task["horizon"]].mean(),
    }


def large_table(n_series: int = LARGE_SERIES) -> tuple[dict[str, Any], pd.DataFrame, pd.DataFrame]:
    """Make up daily sales with a weekly and a yearly season, a drifting level and promotions."""
    random, days = np.random.default_rng(0), np.arange(LARGE_DAYS + LARGE_HORIZON)
    shape = n_series, len(days)
    promotion = random.random(shape, np.float32) < 0.05
    rate = np.cumsum(random.standard_normal(shape, np.float32) * 0.02, axis=1)
    rate += random.normal(1, 1.3, (n_series, 1)) + 0.5 * promotion
    rate += random.random((n_series, 1)) * 0.4 * np.sin(2 * np.pi * days / 7)
    rate += 0.3 * np.sin(2 * np.pi * days / 365)
    series = np.arange(n_series).repeat(len(days))
    table = pd.DataFrame(
        {
            "store": series // 3_000,
            "item": series % 3_000,
            "date": np.tile(np.datetime64("2023-01-01", "s") + days * 86_400, n_series),
            "promotion": promotion.ravel(),
            "units": random.poisson(np.exp(rate)).ravel(),
        }
    )
    task = {"target": "units", "time": "date", "series": ["store", "item"], "known": ["promotion"]}
    is_past = np.tile(days < LARGE_DAYS, n_series)
    return task | {"horizon": LARGE_HORIZON, "season": 7}, table[is_past], table[~is_past]


def summary(runs: pd.DataFrame, reference: Path) -> str:
    rows = pd.read_csv(reference, sep="\t")
    best = rows[~rows.source.str.contains("trained on this")].groupby("task").error.min()
    runs = runs.assign(over_best=runs.mase / runs.task.map(best))
    lines = [runs.round(3).to_string(index=False)]
    for (seconds, chronos), own in runs[runs.task != LARGE].groupby(["seconds", "chronos"]):
        lines.append(
            f"{seconds} s{' with chronos' if chronos else ''}, {len(own)} tables: MASE over the "
            f"best reference {np.exp(np.log(own.over_best).mean()):.3f} (geometric mean), at most "
            f"{own.over_best.max():.3f}; the 80% band covers {own.cover_first.mean():.1%} at the "
            f"first step and {own.cover_last.mean():.1%} at the last."
        )
    return "\n".join(lines)


if __name__ == "__main__":
    main()

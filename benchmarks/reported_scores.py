"""Compare the scores in `validation_` with the scores on test rows.

    python benchmarks/reported_scores.py TABLES --time-limit 10 --output reported_scores.tsv

TABLES holds the folders pool, jobs and related; see race.py for their layout, and
snapshot_tables.py for what is made of the last. A fit that is already in the output is not
repeated, so a run can be stopped and continued.
"""

from __future__ import annotations

import argparse
import json
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import metrics
from snapshot_tables import RECIPES, make_snapshots

from autoflow import AutoFlowClassifier, AutoFlowRegressor

_METRICS = {
    "rmse": "neg_root_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "log_loss": "neg_log_loss",
    "poisson": "neg_mean_poisson_deviance",
    "pinball_0.9": metrics.make_scorer(
        metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False
    ),
    "tweedie_1.5": metrics.make_scorer(
        metrics.mean_tweedie_deviance, power=1.5, greater_is_better=False
    ),
}
_USUAL_METRICS = {"binary": "roc_auc", "multiclass": "log_loss", "regression": "rmse"}


class Case(NamedTuple):
    train: pd.DataFrame
    target: str
    is_regression: bool
    metric: Any
    time_column: str | None
    # The test rows for each row of `validation_`. The key None stands for its first row.
    tests: dict[str | None, pd.DataFrame]


def cases(tables: Path) -> Iterator[tuple[str, str, Callable[[], Case]]]:
    for name in RECIPES:
        for suffix, time_column in (("", "date"), ("_unnamed_time", None)):
            yield "snapshots", name + suffix, partial(_snapshot_case, tables, name, time_column)
    for suite in ("jobs", "pool"):
        for name, task in json.loads((tables / suite / "tasks.json").read_text()).items():
            yield suite, name, partial(_split_case, tables / suite / name, task)


def _split_case(folder: Path, task: dict[str, Any]) -> Case:
    train, test = (pd.read_csv(folder / f"{part}.csv.gz") for part in ("train", "test"))
    metric = task.get("metric") or _USUAL_METRICS[task["task"]]
    is_regression = task["task"] == "regression"
    metric = _METRICS.get(metric, metric)
    return Case(train, task["target"], is_regression, metric, task.get("time"), {None: test})


def _snapshot_case(tables: Path, name: str, time_column: str | None) -> Case:
    recipe = RECIPES[name]
    rows = make_snapshots(tables / "related", recipe)
    new = rows.new_later if time_column else rows.new
    tests: dict[str | None, pd.DataFrame] = {"later rows": rows.later, "new customer": new}
    return Case(rows.train, "y", rows.train.y.dtype.kind == "f", recipe.metric, time_column, tests)


def measure(case: Case, settings: dict[str, Any]) -> Iterator[dict[str, Any]]:
    kind = AutoFlowRegressor if case.is_regression else AutoFlowClassifier
    model, started = kind(metric=case.metric, verbose=0, **settings), time.monotonic()
    model.fit(case.train, case.target, time_column=case.time_column)
    seconds, reported = time.monotonic() - started, model.validation_
    for situation, rows in case.tests.items():
        situation = situation or reported.index[0]
        said = reported.reindex([situation]).iloc[0]
        yield {
            "situation": situation,
            "reported": said["score"],
            "std": said["std"],
            "test": model.evaluate(rows).iloc[0],
            "validated_rows": said["rows"],
            "test_rows": len(rows),
            "seconds": seconds,
        }


def summary(results: pd.DataFrame) -> str:
    """An error is a score without its minus sign, or 1 less a ROC AUC or an average precision."""
    reported, test = (
        results[c].where(results[c] <= 0, results[c] - 1) for c in ("reported", "test")
    )
    results = results.assign(
        ratio=reported / test,
        off=(reported / test - 1).abs(),
        spreads=(results.reported - results.test) / results["std"],
    )
    both = pd.concat([results, results.assign(suite="all")])
    by_suite = both.groupby("suite", sort=False).agg(
        scores=("ratio", "size"),
        unmeasured=("reported", lambda scores: scores.isna().sum()),
        median_ratio=("ratio", "median"),
        median_distance=("off", "median"),
        flattering_by_2_std=("spreads", lambda spreads: int(np.sum(spreads > 2))),
        most_stds=("spreads", "max"),
    )
    columns = ["table", "situation", "reported", "std", "test", "ratio", "spreads"]
    worst = results.nlargest(5, "spreads")[columns]
    return (
        f"Reported error over test error:\n{by_suite.round(3)}\n\n"
        f"The most flattering:\n{worst.round(4).to_string(index=False)}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--output", type=Path, default=Path("reported_scores.tsv"))
    parser.add_argument("--time-limit", type=float, default=10, metavar="SECONDS")
    parser.add_argument("--trials", type=int, help="run this many trials on one core, untimed")
    parser.add_argument("--only", nargs="+", metavar="TABLE")
    arguments = parser.parse_args()
    settings: dict[str, Any] = {"time_limit": arguments.time_limit}
    if arguments.trials:
        settings = {"time_limit": None, "max_trials": arguments.trials, "n_jobs": 1}
    output = arguments.output
    done = set(pd.read_csv(output, sep="\t").table) if output.exists() else set()
    warnings.simplefilter("ignore")
    for suite, name, make in cases(arguments.tables):
        if name not in done and name in (arguments.only or [name]):
            rows = pd.DataFrame(
                {"suite": suite, "table": name} | r for r in measure(make(), settings)
            )
            rows.to_csv(output, sep="\t", mode="a", header=not output.exists(), index=False)
            print(rows.round(4).to_string(header=False, index=False), flush=True)
    with pd.option_context("display.width", 200, "display.max_columns", None):
        print(summary(pd.read_csv(output, sep="\t")))


if __name__ == "__main__":
    main()

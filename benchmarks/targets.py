"""Measures models of several targets: their error, and whether 100 targets keep the time limit.

    python benchmarks/targets.py TABLES [--seconds 60] [--only emotions many_numbers]

TABLES has tasks.json, reference.tsv, and NAME/train.csv.gz and NAME/test.csv.gz for each task. The
error is the mean over targets of 1 - ROC AUC, or of RMSE over the target's standard deviation. Two
made-up tables of 100 targets on 10,000 rows follow. Their reference is one ExtraTrees for all.

Each result is appended to results/targets.tsv, and a task that is there already is skipped. Run it
on an idle machine.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.metrics import roc_auc_score

from autoflow import AutoFlowClassifier, AutoFlowRegressor

RESULTS = Path(__file__).with_name("results") / "targets.tsv"
MADE_UP = {"many_numbers": False, "many_labels": True}
TRAIN_ROWS = 10_000


def error_of(predicted: np.ndarray, true: pd.DataFrame, are_labels: bool) -> float:
    if are_labels:
        return 1 - roc_auc_score(true, predicted)
    return float((np.sqrt(np.square(true - predicted).mean()) / true.std(ddof=0)).mean())


def made_up(are_labels: bool) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Each of 100 targets mixes a few of 12 shared curves with a column of its own, and noise."""
    random = np.random.default_rng(0)
    X = random.normal(size=(TRAIN_ROWS + 3_000, 30))
    curves = np.sin(1.5 * X[:, :12]) + 0.7 * X[:, 12:24] * X[:, :12]
    mixtures = random.normal(size=(12, 100)) * (random.random((12, 100)) < 0.3)
    Y = curves @ mixtures + X[:, random.integers(30, size=100)] + random.normal(size=(len(X), 100))
    if are_labels:
        Y = (np.quantile(Y, np.linspace(0.6, 0.98, 100), axis=0).diagonal() < Y).astype(int)
    else:
        Y = Y * 10 ** random.uniform(-2, 3, 100)
    targets = [f"y{at}" for at in range(100)]
    table = pd.DataFrame(X).add_prefix("x").join(pd.DataFrame(Y, columns=targets))
    return table[:TRAIN_ROWS], table[TRAIN_ROWS:], targets


def forest_error(
    train: pd.DataFrame, test: pd.DataFrame, targets: list[str], are_labels: bool
) -> float:
    center, scale = train[targets].mean(), train[targets].std()
    forest = ExtraTreesRegressor(max_features=0.5, min_samples_leaf=5, n_jobs=2, random_state=0)
    forest.fit(train.drop(columns=targets), (train[targets] - center) / scale)
    predicted = forest.predict(test.drop(columns=targets)) * scale.to_numpy() + center.to_numpy()
    return error_of(predicted, test[targets], are_labels)


def measure(
    train: pd.DataFrame, test: pd.DataFrame, targets: list[str], are_labels: bool, seconds: float
) -> dict[str, float]:
    estimator = AutoFlowClassifier if are_labels else AutoFlowRegressor
    started = time.monotonic()
    model = estimator(time_limit=seconds, n_jobs=2, verbose=0).fit(train, targets)
    fitted, rows = time.monotonic(), test.drop(columns=targets)
    if are_labels:
        predicted = np.column_stack([own[:, 1] for own in model.predict_proba(rows)])
    else:
        predicted = model.predict(rows)
    board = model.leaderboard_
    return {
        "error": error_of(predicted, test[targets], are_labels),
        "fit_seconds": fitted - started,
        "predict_seconds": time.monotonic() - fitted,
        "trials": len(board),
        "joint_weight": board.weight[board.joint].sum(),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", type=Path)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--only", nargs="+")
    parser.add_argument("--results", type=Path, default=RESULTS)
    given = parser.parse_args()
    tasks = json.loads((given.tables / "tasks.json").read_text())
    best = pd.read_csv(given.tables / "reference.tsv", sep="\t").groupby("task").error.min()
    lines = (
        pd.read_csv(given.results, sep="\t").to_dict("records") if given.results.exists() else []
    )
    for name in given.only or [*tasks, *MADE_UP]:
        if any((line["task"], line["time_limit"]) == (name, given.seconds) for line in lines):
            continue
        if name in MADE_UP:
            problem = (*made_up(MADE_UP[name]), MADE_UP[name])
        else:
            train, test = (
                pd.read_csv(given.tables / name / f"{s}.csv.gz") for s in ("train", "test")
            )
            problem = (train, test, tasks[name]["targets"], tasks[name]["task"] == "binary")
        found = measure(*problem, given.seconds)
        reference = forest_error(*problem) if name in MADE_UP else best[name]
        compared = {"reference": reference, "ratio": found["error"] / reference}
        lines.append({"task": name, "time_limit": given.seconds, **compared, **found})
        pd.DataFrame(lines).round(4).to_csv(given.results, sep="\t", index=False)
    print(pd.DataFrame(lines).round(4).to_string(index=False))


if __name__ == "__main__":
    main()

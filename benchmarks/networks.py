"""Measure `real_mlp` against pytabkit's RealMLP for the same seconds on one core.

    python benchmarks/networks.py TABLES --only pol satimage

Only training rows are read: 60% are learnt from, 15% choose the best epoch, and 25% are scored.
Both get the same columns, with the commonest levels of each category and missing numbers filled.
pytabkit runs in an environment of its own, for as many epochs as fit the seconds that `real_mlp`
took: as it comes, narrowed to the shape of `real_mlp`, and as it comes with `--longer` times those.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

MOST_ROWS = 20_000
MOST_LEVELS = 100


class Split(NamedTuple):
    """`categories` has the number of levels at each category's position in X."""

    X: np.ndarray
    y: np.ndarray
    categories: dict[int, int]
    n_classes: int
    learn: np.ndarray
    stop: np.ndarray
    score: np.ndarray

    @classmethod
    def read(cls, folder: Path) -> Split:
        about = json.loads((folder.parent / "tasks.json").read_text())[folder.name]
        frame = pd.read_csv(folder / "train.csv.gz")
        frame = frame.sample(min(len(frame), MOST_ROWS), random_state=0)
        y, n_classes = frame.pop(about["target"]).to_numpy(), 0
        if about["task"] != "regression":
            classes, y = np.unique(y, return_inverse=True)
            n_classes = len(classes)
        columns, categories = [], {}
        for at, (_, column) in enumerate(frame.items()):
            if pd.api.types.is_numeric_dtype(column):
                columns.append(column.astype(float).fillna(column.median()).fillna(0))
                continue
            levels = column.value_counts().index[:MOST_LEVELS]
            columns.append(levels.get_indexer(column) + 1)
            categories[at] = len(levels) + 1
        parts = np.split(np.arange(len(y)), [int(0.6 * len(y)), int(0.75 * len(y))])
        return cls(np.column_stack(columns).astype(float), y, categories, n_classes, *parts)

    def error(self, predicted: np.ndarray) -> float:
        """Log loss, or the root of the mean squared error."""
        y = self.y[self.score]
        if self.n_classes:
            return float(-np.log(predicted[np.arange(len(y)), y] + 1e-7).mean())
        return float(np.sqrt(np.mean((np.ravel(predicted) - y) ** 2)))


def run_ours(split: Split) -> dict[str, Any]:
    from autoflow.components.base.learner import FitBudget, Rows
    from autoflow.components.learners.neural.mlp import RealMLP
    from autoflow.task.target import Target
    from autoflow.task.task import Task

    task = Task.of_classes(np.arange(split.n_classes)) if split.n_classes else Task()
    rows, learner = Rows(split.X, Target(split.y, task), split.categories), RealMLP()
    start = time.process_time()
    learner.learn(rows.take(split.learn), rows.take(split.stop), FitBudget())
    seconds = time.process_time() - start
    error = split.error(learner.infer(split.X[split.score]))
    return {"error": error, "seconds": seconds, "hidden": [learner.width] * learner.depth}


def run_pytabkit(split: Split, seconds: float, **settings: Any) -> dict[str, Any]:
    import pytabkit

    X = (
        pd.DataFrame(split.X)
        .astype(dict.fromkeys(split.categories, "category"))
        .rename(columns=str)
    )
    kind = pytabkit.RealMLP_TD_Regressor
    if split.n_classes:
        # What its manual advises when log loss counts.
        kind = pytabkit.RealMLP_TD_Classifier
        settings |= {"val_metric_name": "cross_entropy", "use_ls": False}

    def fit(epochs: int) -> tuple[Any, float]:
        model = kind(device="cpu", n_threads=1, random_state=0, n_epochs=epochs, **settings)
        learn, stop, start = split.learn, split.stop, time.process_time()
        model.fit(X.iloc[learn], split.y[learn], X.iloc[stop], split.y[stop])
        return model, time.process_time() - start

    # It has no time limit that anneals, so the epochs are corrected until the seconds are met.
    epochs = 1
    model, spent = fit(epochs)
    while spent < 0.9 * seconds:
        epochs = max(epochs + 1, round(epochs * min(1.1 * seconds / spent, 4 * epochs)))
        model, spent = fit(epochs)
    predicted = (model.predict_proba if split.n_classes else model.predict)(X.iloc[split.score])
    return {"error": split.error(predicted), "seconds": spent, "epochs": epochs}


def answer(jobs_file: Path) -> None:
    """In pytabkit's environment: run the file's jobs, and write their results in their place."""
    jobs = json.loads(jobs_file.read_text())
    # The first fit pays for imports, and is not counted.
    run_pytabkit(Split.read(Path(jobs[0]["folder"])), 0)
    results = [
        {"table": Path(job["folder"]).name, "system": job["system"]}
        | run_pytabkit(Split.read(Path(job["folder"])), job["seconds"], **job["settings"])
        for job in jobs
    ]
    jobs_file.write_text(json.dumps(results))


def compare(folders: list[Path], python: str, longer: float) -> pd.DataFrame:
    results, jobs = [], []
    for folder in folders:
        ours = run_ours(Split.read(folder))
        variants = {
            "pytabkit": (1, {}),
            "pytabkit, narrowed": (1, {"hidden_sizes": ours.pop("hidden")}),
            f"pytabkit, {longer:g} times longer": (longer, {}),
        }
        results.append({"table": folder.name, "system": "real_mlp", **ours})
        jobs += [
            {"folder": str(folder), "system": name, "seconds": n * ours["seconds"], "settings": own}
            for name, (n, own) in variants.items()
        ]
    with tempfile.TemporaryDirectory() as scratch:
        jobs_file = Path(scratch) / "jobs.json"
        jobs_file.write_text(json.dumps(jobs))
        subprocess.run([python, __file__, str(jobs_file)], check=True)
        return pd.DataFrame(results + json.loads(jobs_file.read_text()))


def main() -> None:
    from race import python_for

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path)
    parser.add_argument("--only", nargs="+", metavar="TABLE")
    parser.add_argument("--longer", type=float, default=5)
    parser.add_argument("--environments", type=Path, default=Path(__file__).parent / ".envs")
    arguments = parser.parse_args()
    names = arguments.only or json.loads((arguments.tables / "tasks.json").read_text())
    python = python_for("pytabkit", arguments.environments)
    runs = compare([arguments.tables / name for name in names], python, arguments.longer)
    print(runs.sort_values("table", kind="stable").to_string(index=False))
    errors = runs.pivot(index="table", columns="system", values="error")
    print("\nThe error of real_mlp over each, as a geometric mean:")
    print(np.exp(np.log(errors.rdiv(errors.real_mlp, axis=0)).mean()).round(3).to_string())


if __name__ == "__main__":
    with threadpool_limits(1):
        if sys.argv[-1].endswith("jobs.json"):
            answer(Path(sys.argv[-1]))
        else:
            main()

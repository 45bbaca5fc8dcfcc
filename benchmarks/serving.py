"""Time saved models under two checkouts in one run, and check their ONNX files.

    python benchmarks/serving.py TABLES --before OLD_CHECKOUT OLD_MODELS --after . NEW_MODELS

TABLES is as for race.py. A folder of models holds NAME.autoflow for each table; a model that is
missing is fitted by its checkout. Given one folder twice, both checkouts run the same models, and
sizes are those of the file as each saves it.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

ONE_ROW_CALLS, BATCH_CALLS = 200, 3
METRICS = {"binary": "roc_auc", "multiclass": "neg_log_loss"}
FIGURES = ["one_row_ms", "batch_us", "file_mb", "load_s", "first_call_s"]


def seconds(function: Callable[..., Any], *arguments: Any) -> float:
    start = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - start


def fit(folder: Path, about: dict[str, Any], path: Path, options: argparse.Namespace) -> None:
    from autoflow import AutoFlowClassifier, AutoFlowRegressor

    metric = METRICS.get(about["task"])
    model = (AutoFlowClassifier if metric else AutoFlowRegressor)(
        options.space, time_limit=options.seconds, metric=metric, n_jobs=options.cores, verbose=0
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    model.fit(pd.read_csv(folder / "train.csv.gz"), about["target"]).save(path)


def onnx_error(model: Any, predict: Any, X: pd.DataFrame, path: Path) -> float:
    """The largest difference from `predict`, as a share of the output's scale."""
    import onnxruntime

    model.to_onnx(path)
    session = onnxruntime.InferenceSession(path)
    kinds = json.loads(session.get_modelmeta().custom_metadata_map["inputs"])
    X = X.copy()
    for at, (name, kind) in enumerate(kinds.items()):
        # Each column gets missing values, and each column of strings gets unseen ones.
        X[name] = X[name].astype(object).where(np.arange(len(X)) % 97 != at % 97)
        if kind in ("category", "text"):
            X[name] = X[name].where(np.arange(len(X)) % 89 != at % 89, "never seen")
    feed = model.onnx_inputs(X)
    expected = predict(X)
    found = [
        session.run(None, {name: cells[start : start + 512] for name, cells in feed.items()})[0]
        for start in range(0, len(X), 512)
    ]
    scale = 1 if expected.ndim == 2 else expected.std()
    return float(np.abs(np.concatenate(found) - expected).max() / scale)


def measure(name: str, path: Path, options: argparse.Namespace) -> dict[str, Any]:
    """Runs in a process of its own, on the checkout that is first on its path."""
    from autoflow import load

    about = json.loads((options.tables / "tasks.json").read_text())[name]
    if not path.exists():
        fit(options.tables / name, about, path, options)
    X = pd.read_csv(options.tables / name / "test.csv.gz")
    y = X.pop(about["target"])
    with tempfile.TemporaryDirectory() as folder:
        saved = Path(folder, "model.autoflow")
        load(path).save(saved)
        figures = {"file_mb": saved.stat().st_size / 1e6, "load_s": seconds(load, saved)}
        model = load(saved).set_params(n_jobs=options.cores)
        predict = getattr(model, "predict_proba", model.predict)
        figures["first_call_s"] = seconds(predict, X.iloc[:1])
        rows = [X.iloc[[at % len(X)]] for at in range(ONE_ROW_CALLS)]
        figures["one_row_ms"] = 1e3 * statistics.median(seconds(predict, row) for row in rows)
        batches = [seconds(predict, X) for _ in range(BATCH_CALLS)]
        figures["batch_us"] = 1e6 * statistics.median(batches) / len(X)
        figures["error"] = error(about["task"], y, predict(X), model)
        if hasattr(model, "onnx_inputs"):
            try:
                figures["onnx_error"] = onnx_error(model, predict, X, Path(folder, "model.onnx"))
            except ValueError as refusal:
                print(f"{name}: {refusal}", file=sys.stderr)
    return figures


def error(task: str, y: pd.Series, predicted: np.ndarray, model: Any) -> float:
    from sklearn import metrics

    if task == "binary":
        return 1 - metrics.roc_auc_score(y == model.classes_[1], predicted[:, 1])
    if task == "multiclass":
        return metrics.log_loss(y, predicted, labels=model.classes_)
    return metrics.root_mean_squared_error(y, predicted)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", type=Path)
    for side in ("--before", "--after"):
        parser.add_argument(side, nargs=2, type=Path, metavar=("CHECKOUT", "MODELS"))
    parser.add_argument("--only", nargs="+", help="these tables")
    parser.add_argument("--cores", type=int, default=2)
    parser.add_argument("--seconds", type=float, default=60, help="to fit a missing model")
    parser.add_argument("--space", default="auto", help="to fit a missing model")
    parser.add_argument("--output", type=Path, help="a TSV file for the figures")
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        warnings.simplefilter("ignore")
        name, path = options.measure
        print(json.dumps(measure(name, Path(path), options)))
        return
    sides = {side: given for side in ("before", "after") if (given := getattr(options, side))}
    runs = []
    for name in options.only or json.loads((options.tables / "tasks.json").read_text()):
        for side, (checkout, models) in sides.items():
            command = [sys.executable, *sys.argv, "--measure", name, models / f"{name}.autoflow"]
            environment = os.environ | {"PYTHONPATH": str(checkout.resolve())}
            printed = subprocess.check_output(command, env=environment, text=True)
            runs.append({"table": name, "side": side, **json.loads(printed.splitlines()[-1])})
    found = pd.DataFrame(runs)
    if options.output:
        found.to_csv(options.output, sep="\t", index=False, float_format="%.4g")
    print(found.to_string(index=False, float_format="{:.4g}".format), end="\n\nMedians\n")
    print(found.groupby("side", sort=False)[FIGURES].median().round(3).to_string())


if __name__ == "__main__":
    main()

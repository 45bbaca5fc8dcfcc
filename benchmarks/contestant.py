"""Fit one system on one table and print its figures as a line of JSON.

This file runs inside each peer's own environment, so it imports a system only when asked for it.
"""

from __future__ import annotations

import json
import pickle
import shutil
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
from sklearn import metrics

ONE_ROW_CALLS = 15


@dataclass(frozen=True)
class Race:
    X: pd.DataFrame
    y: pd.Series
    task: str
    budget: float
    cores: int
    scratch: Path
    # For a job beyond the usual: its metric, such as "mae" or "pinball_0.9", and its time column.
    metric: str | None = None
    time: str | None = None

    def pick(self, binary: Any, multiclass: Any, regression: Any) -> Any:
        return {"binary": binary, "multiclass": multiclass, "regression": regression}[self.task]

    def predictor(self, model: Any) -> Callable[[pd.DataFrame], Any]:
        return model.predict if self.task == "regression" else model.predict_proba


class Entry(NamedTuple):
    # Class columns come in sorted order.
    predict: Callable[[pd.DataFrame], Any]
    saved_bytes: Callable[[], int]
    # Further figures of this system alone, from the test rows and their target.
    own_figures: Callable[[pd.DataFrame, pd.Series], dict[str, float]] = lambda *_: {}


def autoflow(race: Race, space: str = "auto", is_stored: bool = False) -> Entry:
    import psutil

    from autoflow import AutoFlowClassifier, AutoFlowRegressor

    psutil.cpu_percent()
    start = time.perf_counter()
    model = race.pick(AutoFlowClassifier, AutoFlowClassifier, AutoFlowRegressor)(
        space,
        time_limit=race.budget,
        metric=race.pick("roc_auc", "neg_log_loss", scorer_of(race.metric)),
        n_jobs=race.cores,
        store=race.scratch / "store" if is_stored else None,
        verbose=0,
    ).fit(race.X, race.y, time_column=race.time)
    busy, core_seconds = psutil.cpu_percent() / 100, race.cores * (time.perf_counter() - start)

    def size() -> int:
        model.save(race.scratch / "model")
        return (race.scratch / "model").stat().st_size

    def own_figures(X: pd.DataFrame, y: pd.Series) -> dict[str, float]:
        board, alone = model.leaderboard_, race.predictor(model.best_workflow_)(X)
        figures = {
            "best_workflow_error": error_of(race, y, alone),
            "trials": len(board),
            "validated_error": abs(model.best_score_),
            "failed_trials": int((board.status == "failed").sum()),
            "busy": busy,
            "overhead": 1 - (board.fit_time.sum() + board.predict_time.sum()) / core_seconds,
        }
        if race.task == "regression":
            figures["coverage"] = y.between(*model.predict_interval(X, 0.9).T).mean()
        return figures

    return Entry(race.predictor(model), size, own_figures)


def autoflow_without_tpe(race: Race) -> Entry:
    """The search ends once the portfolio, and its members' longer copies, have been tried."""
    from autoflow.search.policy.tuning import Tuner

    with mock.patch.object(Tuner, "proposals", return_value=()):
        return autoflow(race)


def autogluon(race: Race, preset: str) -> Entry:
    from autogluon.tabular import TabularPredictor

    model = TabularPredictor(
        label=race.y.name,
        problem_type=race.task,
        eval_metric=race.pick("roc_auc", "log_loss", "root_mean_squared_error"),
        path=str(race.scratch / "model"),
        verbosity=0,
    ).fit(race.X.join(race.y), presets=preset, time_limit=race.budget, num_cpus=race.cores)
    model.persist()

    def predict(X: pd.DataFrame) -> Any:
        predicted = race.predictor(model)(X)
        return predicted if race.task == "regression" else predicted.sort_index(axis=1)

    return Entry(predict, model.disk_usage)


def flaml(race: Race) -> Entry:
    from flaml import AutoML

    model = AutoML()
    model.fit(
        race.X.copy(),
        race.y,
        task=race.pick("classification", "classification", "regression"),
        metric=race.pick("roc_auc", "log_loss", "rmse"),
        time_budget=race.budget,
        n_jobs=race.cores,
        verbose=0,
    )
    return Entry(race.predictor(model), lambda: len(pickle.dumps(model)))


def skrub(race: Race) -> Entry:
    from skrub import tabular_pipeline

    model = tabular_pipeline(race.pick("classifier", "classifier", "regressor"))
    model.fit(race.X, race.y)
    return Entry(race.predictor(model), lambda: len(pickle.dumps(model)))


def lightgbm(race: Race) -> Entry:
    from lightgbm import LGBMClassifier, LGBMRegressor
    from sklearn.compose import make_column_transformer
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OrdinalEncoder

    codes = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    strings = list(race.X.select_dtypes(exclude=["number", "bool"]))
    learner = race.pick(LGBMClassifier, LGBMClassifier, LGBMRegressor)
    model = make_pipeline(
        make_column_transformer((codes, strings), remainder="passthrough"),
        learner(n_jobs=race.cores, verbose=-1),
    ).fit(race.X, race.y)
    return Entry(race.predictor(model), lambda: len(pickle.dumps(model)))


SYSTEMS: dict[str, Callable[[Race], Entry]] = {
    "autoflow": autoflow,
    "autoflow_stored": partial(autoflow, is_stored=True),
    "autoflow_portable": partial(autoflow, space="portable"),
    "autoflow_without_tpe": autoflow_without_tpe,
    "autogluon_best_v150": partial(autogluon, preset="best_v150"),
    "autogluon_best": partial(autogluon, preset="best_quality"),
    "autogluon_medium": partial(autogluon, preset="medium_quality"),
    "flaml": flaml,
    "skrub": skrub,
    "lightgbm": lightgbm,
}


def regression_error(metric: str | None) -> Callable[[Any, Any], float]:
    name, _, number = (metric or "rmse").partition("_")
    return {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "poisson": metrics.mean_poisson_deviance,
        "pinball": partial(metrics.mean_pinball_loss, alpha=float(number or 0)),
        "tweedie": partial(metrics.mean_tweedie_deviance, power=float(number or 0)),
    }[name]


def scorer_of(metric: str | None) -> Any:
    if metric in (None, "rmse", "log_loss"):
        return "neg_root_mean_squared_error"
    return metrics.make_scorer(regression_error(metric), greater_is_better=False)


def error_of(race: Race, truth: pd.Series, predicted: Any) -> float:
    """1 - ROC AUC, log loss, or the regression's metric."""
    classes = np.unique(race.y)
    if race.task == "binary":
        return 1 - metrics.roc_auc_score(truth == classes[1], predicted[:, 1])
    if race.task == "multiclass":
        return metrics.log_loss(truth, predicted, labels=classes)
    return regression_error(race.metric)(truth, predicted)


def timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def measure(system: str, folder: Path, budget: float, cores: int, keep: str) -> dict[str, float]:
    about = json.loads((folder.parent / "tasks.json").read_text())[folder.name]
    X, X_test = (pd.read_csv(folder / f"{part}.csv.gz") for part in ("train", "test"))
    y, y_test = X.pop(about["target"]), X_test.pop(about["target"])
    with tempfile.TemporaryDirectory() as scratch:
        race = Race(
            X,
            y,
            about["task"],
            budget,
            cores,
            Path(scratch),
            about.get("metric"),
            about.get("time"),
        )
        (predict, size, own_figures), fit_s = timed(SYSTEMS[system], race)
        predicted, batch_s = timed(predict, X_test)
        one_row_s = [timed(predict, X_test.iloc[[row]])[1] for row in range(ONE_ROW_CALLS)]
        saved_bytes = size()
        if keep and (saved := race.scratch / "model").is_file():
            shutil.copy(saved, keep)
        return {
            "error": error_of(race, y_test, np.asarray(predicted)),
            "fit_s": fit_s,
            "predict_us_per_row": 1e6 * batch_s / len(X_test),
            "one_row_ms": 1e3 * statistics.median(one_row_s),
            "size_mb": saved_bytes / 1e6,
            **own_figures(X_test, y_test),
        }


if __name__ == "__main__":
    figures = measure(
        sys.argv[1], Path(sys.argv[2]), float(sys.argv[3]), int(sys.argv[4]), sys.argv[5]
    )
    print("\n" + json.dumps(figures))

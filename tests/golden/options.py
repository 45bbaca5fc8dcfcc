"""Golden cases for the options, records and plain objects that `cases.py` does not reach.

Cases are only ever added. They use public names alone, so that any release can write them.
"""

import datetime
import io
from collections.abc import Callable
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from golden.cases import EVERY, TASKS, TO_NUMBERS, chain, estimator, predictions, rows, small
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import Ridge
from sklearn.metrics import make_scorer, mean_pinball_loss
from sklearn.model_selection import RepeatedKFold, TimeSeriesSplit

import hdl
from autoflow import DataManager, HDL_Constructor
from autoflow.pipeline import component, loss

LINEAR = {f"{EVERY}->target": chain(*TO_NUMBERS, "linear")}
TWO_LEARNERS = {f"{EVERY}->a": chain(*TO_NUMBERS), "a->target": [small("lightgbm"), "linear"]}
# The model names its sentence encoder by this folder, relative to the working directory.
ENCODER_FOLDER = "encoder"
# The models that hold a user's step, and so open only when they are trusted.
NEED_TRUST = {"column_by_column", "failed_trial"}


class Case(NamedTuple):
    """`fit(table(X), y)` gives the model, and `table(new rows)` is what it predicts."""

    fit: Callable
    table: Callable = pd.DataFrame.copy


class Initial(TransformerMixin, BaseEstimator):
    """A user's step that takes one column at a time, as skrub's do."""

    __single_column_transformer__ = True

    def fit(self, column, y=None):
        return self

    def transform(self, column):
        return pd.DataFrame({f"{column.name} initial": column.fillna("?").map(lambda s: ord(s[0]))})


def worst_error(y, predicted):
    """A metric that exists only as code."""
    return np.abs(y - predicted).max()


def _fitter(task, space, arguments=None, target=None, **settings):
    def fit(X, y):
        model = estimator(task, space, **settings)
        return model.fit(X, (target or TASKS[task])(y), **arguments or {})

    return fit


def _bad_or_good(y):
    return np.where(y > 0.8, "bad", "good")


def _positive(y):
    return np.exp(y / 3)


def _with_own_threshold(X, y):
    model = _fitter("binary", LINEAR, target=_bad_or_good, pos_label="bad")(X, y)
    model.threshold_ = 0.8
    return model


def _refitted(X, y):
    model = _fitter("binary", TWO_LEARNERS, max_trials=2, metric="balanced_accuracy")(X, y)
    return model.refit(X[20:], TASKS["binary"](y[20:]))


def _with_named_columns(X, y):
    roles = {"column_descriptions": {"id": "key"}, "sample_weight": "weight", "groups": "shop"}
    model = estimator("regression", LINEAR, highR_nan_threshold=0.1, highC_cat_threshold=0.05)
    return model.fit(X.assign(y=y), "y", **roles)


def _with_a_class_in_one_fold(X, y):
    labels = np.where(np.arange(len(y)) < 4, 7, y > 0)
    halves = np.arange(75), np.arange(75, 150)
    return estimator("multiclass", LINEAR, cv=[halves, halves[::-1]]).fit(X, labels)


def _with_rare_flags(X):
    """Most of a tree's samples of columns then allow no split, so it has one leaf."""
    flags = {f"flag {n}": (X.index % 47 == n) * 1.0 for n in range(6)}
    return X[["size"]].assign(**flags)


def _in_odd_styles(X):
    day, row = pd.to_datetime(X.day), X.index.to_numpy()
    return pd.DataFrame(
        {
            "born": (day - pd.to_timedelta(row * 60 + 15_000, "D")).dt.strftime("%d/%m/%y"),
            "first of month": day.dt.strftime("01/%m/%Y"),
            "in words": day.dt.strftime("%B %d, %Y"),
            "abbreviated zone": day.dt.strftime("%Y-%m-%d %H:%M:%S PST"),
            "unknown zone": day.dt.strftime("%Y-%m-%d %H:%M:%S NPT"),
            "month": day.dt.strftime("%b-%Y"),
            "quarter": day.dt.to_period("Q").astype(str),
            "lap": [f"{n % 40 + 20}:30" if n % 2 else f"1:{n % 60:02}:10" for n in row],
            "clock": day.dt.strftime("%I:%M %p"),
            "share": (X["size"] * 10).map("{:.1f}%".format),
            "mass": (X["size"] + 9).map("{:.2f} kg".format),
            "owed": [f"(${-s:.2f})" if s < 0 else f"${s:.2f}" for s in X["size"]],
            "marked": X.age.fillna(-999),
            "limit": [f"{s:.2f}" if s > 0 else "<0.01" for s in X["size"]],
            "email": [f"person{n % 149}@example.com" for n in row],
            "decimal": [Decimal(f"{s:.1f}") for s in X["size"]],
            "grade": (X.code / 2).astype("category"),
            "always": 1,
        },
        X.index,
    )


def _with_rare_labels(X):
    labels = [
        datetime.date(2020, 1, 2),
        datetime.time(3, 4),
        datetime.timedelta(5),
        pd.Period("2020-03"),
        pd.Interval(0, 1),
        Decimal("2.5"),
        pd.Timestamp("2020-01-02", tz="Europe/Berlin"),
    ]
    kept = X[["size", "code", "age", "colour", "port", "sparse", "city"]]
    return kept.set_axis(pd.Index(labels, dtype=object), axis=1)


def _from_semicolons(X, y):
    X.assign(y=y).to_csv("semicolons.csv", sep=";", decimal=",", index=False)
    return estimator("regression", LINEAR).fit(Path("semicolons.csv"), "y")


def _on_a_map(X, y):
    east, north = np.random.default_rng(0).uniform(-3, 3, (2, 900))
    space = {"num->target": chain({"_name": "feature.places", "max_rows": 150}, "linear")}
    hills = np.sin(2 * east + 2 * north) + np.cos(3 * east - 2 * north)
    return estimator("regression", space).fit(pd.DataFrame({"east": east, "north": north}), hills)


def _before_linear(tails, step):
    return {f"{tails}->a": step, f"a,{EVERY}->target": chain(*TO_NUMBERS, "linear")}


def models():
    """The cases by name. Run them in a folder that has the tiny encoder as `ENCODER_FOLDER`."""
    bad = {"target": _bad_or_good, "pos_label": "bad", "max_trials": 2}
    one_leaf = small("lightgbm", n_estimators=30, colsample_bytree=0.3)
    forests = {"num->target": [small("random_forest"), small("extra_trees")]}
    in_time = {
        "target->target": "target.trend",
        "cat->num": "encode.recent",
        f"{EVERY}->target": chain("feature.holidays", *TO_NUMBERS, "linear"),
    }
    sentences = {"_name": "encode.sentence", "model": ENCODER_FOLDER}
    contrasts = {"_name": "formula", "formula": "size + C(colour, contrasts=[[1], [0], [-1]])"}
    by_column = {"cat->num": Initial(), "num->target": Ridge()}
    failing = {"num->target": ["linear", Ridge(alpha=-1)]}
    pinball = make_scorer(mean_pinball_loss, alpha=0.9, greater_is_better=False)
    seeded = {
        "cv": RepeatedKFold(n_splits=2, n_repeats=1, random_state=0),
        "random_state": np.random.RandomState(3),
    }

    def regressor(space, **settings):
        return _fitter("regression", space, **settings)

    def numbers(X):
        return X[["size", "code"]]

    return {
        "bad_constrained": Case(_fitter("binary", TWO_LEARNERS, monotonic_cst={"size": -1}, **bad)),
        "bad_tuned": Case(_fitter("binary", TWO_LEARNERS, metric="f1", **bad)),
        "bad_by_hand": Case(_with_own_threshold),
        "recall": Case(_fitter("binary", LINEAR, metric="recall")),
        "class_scales": Case(_fitter("multiclass", LINEAR, metric="f1_macro")),
        "refitted": Case(_refitted),
        "absent_class": Case(_with_a_class_in_one_fold),
        "guarded": Case(
            regressor(
                {"num->a": "reduce.pca", "a->target": small("lightgbm")}, monotonic_cst={"size": 1}
            ),
            lambda X: numbers(X).assign(age=X.age.fillna(40)),
        ),
        "named_columns": Case(
            _with_named_columns,
            lambda X: X.assign(key=X.index, weight=1 + X.code, shop=X.index // 5),
        ),
        "metric_in_module": Case(
            regressor(LINEAR, metric=make_scorer(worst_error, greater_is_better=False))
        ),
        "metric_as_lambda": Case(
            _fitter("binary", LINEAR, metric=make_scorer(lambda y, guess: (y == guess).mean()))
        ),
        "percentage_error": Case(
            regressor(LINEAR, target=_positive, metric="neg_mean_absolute_percentage_error")
        ),
        "log_error": Case(regressor(LINEAR, target=_positive, metric="neg_mean_squared_log_error")),
        "gamma": Case(regressor(LINEAR, target=_positive, metric="neg_mean_gamma_deviance")),
        "quantile": Case(regressor(TWO_LEARNERS, metric=pinball)),
        "seeded": Case(regressor(LINEAR, **seeded)),
        "failed_trial": Case(regressor(failing, max_trials=2), numbers),
        "one_leaf": Case(_fitter("binary", {"num->target": one_leaf}), _with_rare_flags),
        "forests": Case(
            regressor(forests, target=lambda y: y.where(y < y.max(), 1e9), max_trials=2),
            lambda X: numbers(X).assign(tiny=X.age.fillna(40) * 1e-9),
        ),
        "odd_styles": Case(regressor(LINEAR), _in_odd_styles),
        "rare_labels": Case(regressor(LINEAR), _with_rare_labels),
        "semicolons": Case(_from_semicolons),
        "dates_in_time": Case(regressor(in_time, arguments={"time_column": "day"})),
        "numbers_in_time": Case(
            _fitter("binary", LINEAR, {"time_column": "tick"}), lambda X: X.assign(tick=X.index)
        ),
        "places": Case(_on_a_map, lambda X: pd.DataFrame({"east": X["size"], "north": X.code})),
        "contrasts": Case(
            regressor({"num,cat->a": contrasts, "a->target": "linear"}),
            lambda X: X[["size", "code", "colour"]],
        ),
        "column_by_column": Case(regressor(by_column), lambda X: X[["size", "colour", "city"]]),
        "sentences": Case(regressor(_before_linear("text", sentences))),
        "sentence_axes": Case(regressor(_before_linear("text", sentences | {"n_components": 3}))),
    }


def observed(name, model, X):
    """What a user sees of a model, as arrays by name."""
    seen = {"predictions": predictions(model, X), "scores": model.leaderboard_.score.to_numpy()}
    if len(getattr(model, "classes_", ())) == 2:
        seen["threshold"] = np.array(model.threshold_)
    if name == "semicolons":
        X.to_csv("new.csv", sep=";", decimal=",", index=False)
        seen["from a file"] = model.predict("new.csv")
    return seen


SPACE = {
    "nan->num": ["impute.fill_num", {"_name": "impute.knn", "_default_for": ["knn"]}],
    "cat->num": [{"_name": "encode.native", "_for": ["lightgbm"]}, "encode.label"],
    "num->target": [
        {"_name": "knn", "n_neighbors": {"_type": "int_uniform", "_value": [3, 9], "_default": 5}},
        small("lightgbm"),
    ],
}


def few_columns():
    X, y, _ = rows()
    return X[["size", "age", "colour"]], y


def plain_objects():
    """By name: what makes an object that a user may pickle, and what describes it as plain data."""
    X, y = few_columns()

    def space():
        return HDL_Constructor(SPACE).build(DataManager(X, y))

    def fitted():
        return estimator("regression", SPACE).fit(X, y)

    def pipeline():
        exec(fitted().best_workflow_.to_code(), written := {})
        return written["pipeline"]

    def fits(model):
        return len(model.fit(X, y).predict(X))

    def edges(space):
        return list(space.to_dict())

    return {
        "data_manager": (lambda: DataManager(X, y), lambda it: it.describe().group.tolist()),
        "constructor": (
            lambda: HDL_Constructor(SPACE),
            lambda it: edges(it.build(DataManager(X, y))),
        ),
        "workflow_space": (space, lambda it: [edges(it), sorted(it.graph)]),
        "hdl_space": (lambda: hdl.parse(SPACE), edges),
        "picture": (lambda: space().draw(), lambda it: it.source),
        "unfitted": (lambda: estimator("regression", SPACE), fits),
        "unfitted_pipeline": (pipeline, fits),
        "unfitted_step": (
            lambda: component("encode.one_hot"),
            lambda it: it.fit_transform(X).shape,
        ),
        "unfitted_learner": (lambda: component("knn", n_neighbors=3), lambda it: it.n_neighbors),
        "loss": (lambda: loss("pinball loss", level=0.9), lambda it: it.level),
        "study": (lambda: fitted().study_, lambda it: len(it.trials)),
    }


def stores():
    """By name: an unfitted estimator with no store yet, and the arguments of its `fit`."""
    X, y, _ = rows()
    labels = {"X": X, "y": _bad_or_good(y)}
    in_time = {"X": X, "y": y, "time_column": "day"}
    constrained = {"pos_label": "bad", "metric": "f1", "monotonic_cst": {"size": -1}}

    def two_trials(task, **settings):
        return estimator(task, TWO_LEARNERS, max_trials=2, **settings)

    return {
        "time": (two_trials("regression", cv=None), in_time),
        "time_and_groups": (
            two_trials("regression"),
            in_time | {"groups": X.day.rank(method="first") // 5},
        ),
        "splitter": (two_trials("regression", cv=TimeSeriesSplit(2)), {"X": X, "y": y}),
        "bad": (two_trials("binary", **constrained), labels),
        "odd_styles": (two_trials("regression"), {"X": _in_odd_styles(X), "y": y}),
    }


def arrays(data):
    return dict(np.load(io.BytesIO(data)))

"""What the golden archives hold. Cases are only ever added, since old files are read by them."""

import datetime
import io
import tarfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import fbeta_score, make_scorer, mean_pinball_loss
from sklearn.model_selection import GroupKFold, StratifiedKFold
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from autoflow import AutoFlowClassifier, AutoFlowRegressor, register
from autoflow.components import catalogue

HERE = Path(__file__).parent
TASKS = {
    "binary": lambda y: np.where(y > 0.8, "yes", "no"),
    "multiclass": lambda y: np.digitize(y, [-1, 1]),
    "regression": lambda y: y + 3,
}
EVERY = "highR_nan,nan,num,cat,date,text"
TO_NUMBERS = ["encode.datetime", "encode.label", "impute.fill_num", "scale.standard"]
TO_NATIVE = ["encode.datetime", "encode.native"]
# The models that hold pickles, and a step of each.
OWN = {"own_steps": "lengths", "own_learner": "LogisticRegression", "notebook": "Squares"}
# Few rounds and few columns keep the files small.
SMALL = {
    "catboost": {"iterations": 8, "depth": 3},
    "encode.gap": {"n_components": 3},
    "encode.min_hash": {"n_components": 4},
    "encode.similarity": {"n_components": 5},
    "encode.string": {"n_components": 3},
    "encode.tfidf": {"n_components": 3},
    "extra_trees": {"n_estimators": 4},
    "hist_gradient_boosting": {"max_iter": 6, "min_samples_leaf": 8},
    "lightgbm": {"n_estimators": 6, "learning_rate": 0.2, "min_data_per_group": 5},
    "mlp": {"n_rounds": 6, "width": 8},
    "random_forest": {"n_estimators": 4},
    "real_mlp": {"n_rounds": 2, "width": 8},
    "tabular_nn": {"n_rounds": 6, "width": 8},
    "tuned_kernel": {"steps": 5},
    "xgboost": {"n_estimators": 6, "learning_rate": 0.2},
}
VARIANTS = {
    "catboost": [{"one_hot_max_size": 2}],
    "encode.count": [{"log": True}],
    "encode.datetime": [{"harmonics": 0}, {"harmonics": 3}],
    "encode.one_hot": [{"min_count": 5, "max_levels": 4}],
    "encode.rare": [{"min_pct": 0.03, "replacement_token": "other"}],
    "encode.target": [{"counts": True, "standardize": True}],
    "encode.tfidf": [{"analyzer": "char_wb"}, {"svd": False}, {"n_components": 100}],
    "expand.splines": [{"degree": 2}, {"degree": 3}],
    "feature.arithmetic": [{"operations": "ratios"}, {"operations": "differences"}],
    "formula": [
        {"formula": "size + C(colour) + size:C(colour) + I(code**2) + np.log1p(np.abs(size))"},
        {"formula": "poly(size, 2) + scale(code) + center(size):port + age - 1"},
        {"formula": "bs(code, df=4) + cr(size, df=3) + cc(code, df=3) + C(code)"},
    ],
    "impute.fill_cat": [{"strategy": "most_frequent"}],
    "impute.fill_num": [{"strategy": "mean", "add_indicator": False}, {"strategy": "constant"}],
    "impute.knn": [{"add_indicator": False, "max_rows": 40}],
    "kernel": [
        {"kernel": "matern", "metric": "diagonal"},
        {"kernel": "rbf", "metric_rounds": 0},
        {"max_rows": 100},
    ],
    "knn": [{"n_neighbors": 500, "max_rows": 40}],
    "lightgbm": [
        {"extra_trees": True, "max_cat_to_onehot": 32},
        {"n_estimators": None, "num_leaves": 3, "learning_rate": 0.5},
        {"objective": "huber"},
        {"objective": "poisson"},
    ],
    "mlp": [{"depth": 1}, {"depth": 3, "noise": 0.1}],
    "operate.split.cat": [{"max_levels": 4}],
    "reduce.pca": [{"n_components": 2, "whiten": True}],
    "scale.quantile": [{"output_distribution": "uniform", "n_quantiles": 9}],
    "scale.robust": [{"squash": None}],
    "tuned_kernel": [{"kernel": "matern", "metric": "full"}],
}


class Lengths(TransformerMixin, BaseEstimator):
    """A user's step that a file names by its module."""

    def __init__(self, cap=30):
        self.cap = cap

    def fit(self, X, y=None):
        return self

    def transform(self, X):
        lengths = {name: X[name].fillna("").str.len().clip(0, self.cap) for name in X}
        initials = X.iloc[:, 0].fillna("?").str[0].astype(object)
        return pd.DataFrame(lengths).assign(initial=initials)


@cache
def rows():
    """The rows to fit on, their target, and rows to predict, with unseen values and new gaps."""
    table = pd.read_csv(HERE / "rows.csv")
    y = table.pop("y")
    return table[:150], y[:150], table[135:]


@cache
def archive(path):
    """The files of a golden archive, by name."""
    with tarfile.open(path) as files:
        return {member.name: files.extractfile(member).read() for member in files}


def array(data):
    return np.load(io.BytesIO(data))


def unpack(files, folder):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)


def assert_predicts(model, X, expected, name=""):
    np.testing.assert_allclose(predictions(model, X), array(expected), 1e-4, 1e-4, err_msg=name)


def estimator(task, space, **settings):
    usual = {"time_limit": None, "max_trials": 1, "cv": 2, "n_jobs": 1, "verbose": 0}
    kind = AutoFlowRegressor if task == "regression" else AutoFlowClassifier
    return kind(space, **usual | settings)


def predictions(model, X):
    """All that a model says of the rows, as columns of numbers."""
    if hasattr(model, "predict_proba"):
        chosen = np.asarray(model.predict(X))[:, None] == model.classes_
        return np.column_stack([model.predict_proba(X), chosen.argmax(axis=1)])
    bounds = [model.predict_interval(X, 0.8)] if hasattr(model, "predict_interval") else []
    return np.column_stack([model.predict(X), *bounds])


def numbers_from(step, X):
    return step.transform(X).select_dtypes("number").to_numpy(float)


def small(name, **parameters):
    return {"_name": name, **SMALL.get(name, {}), **parameters}


def chain(*steps):
    return {"_chain": list(steps)}


def workflows():
    """By name: a task, a space around one component, and arguments for `fit`."""
    cases = {}
    for name, about in catalogue.BUILT_IN.items():
        if ".series." in about.factory.__module__:
            continue  # These work only in a forecast.
        arguments = {"time_column": "day"} if about.needs_time else {}
        for number, variant in enumerate([{}, *VARIANTS.get(name, [])]):
            each_task = about.role == "learner" or about.reads_target
            for task in TASKS if each_task and "objective" not in variant else ["regression"]:
                space = _space_around(about, small(name, **variant))
                cases[f"{name}-{number}-{task}"] = task, space, arguments
    on_codes = {"mine": ["code"], "ignore": ["sparse", "age", "port", "city", "day", "note"]}
    for name in ("encode.label", "encode.one_hot", "encode.target", "encode.min_hash"):
        space = {"mine->num": small(name), "num,cat->target": chain(*TO_NUMBERS, "linear")}
        cases[f"{name}-codes-regression"] = "regression", space, {"column_descriptions": on_codes}
    crossed = chain("feature.codes", "feature.pairs", "encode.target", *TO_NUMBERS, "linear")
    cases["feature.pairs-codes-binary"] = "binary", {f"{EVERY}->target": crossed}, {}
    return cases


def _space_around(about, step):
    linear = chain(*TO_NUMBERS, "linear")
    if about.role == "learner":
        before = TO_NATIVE if about.accepts_native else TO_NUMBERS[:2]
        if not about.accepts_gaps:
            before = ["impute.fill_cat", *before, *TO_NUMBERS[2:]]
        return {f"{EVERY}->target": chain(*before, step)}
    if about.role == "split":
        return {f"{EVERY}->a,b": step, "a->c": "encode.count", "b,c->target": linear}
    if about.role == "target step":
        return {"target->target": step, f"{EVERY}->target": linear}
    if about.name == "encode.native":
        return {f"{EVERY}->target": chain("encode.datetime", step, small("lightgbm"))}
    before = ["encode.datetime"] if about.name == "formula" else []
    return {f"{EVERY}->a": chain(*before, step), "a->target": linear}


def _several(*learners):
    return {f"{EVERY}->num2": chain(*TO_NUMBERS), "num2->target": list(map(small, learners))}


def _zoned(zone):
    def table(X):
        day = pd.to_datetime(X.day).dt.tz_localize("UTC").dt.tz_convert(zone)
        return X[["size", "colour"]].assign(day=day)

    return table


def _spelled(X):
    return X[["colour"]].assign(
        size=[f"{size + 1000:,.2f} €" for size in X["size"]],
        age=X.age.map("{:.1f}".format, na_action="ignore").str.replace(".", ","),
        code=X.code.map("{:03.0f}".format),
        day=pd.to_datetime(X.day).dt.strftime("%d.%m.%Y %H:%M"),
        clock=pd.to_datetime(X.day).dt.strftime("%Y-%m-%dT%H:%M:%S+02:00"),
        waited=pd.to_timedelta(X.age, "h"),
        is_red=X.colour == "red",
    )


def _oddly_named(X):
    labels = [7, ("a", 1), pd.Timestamp("2020-01-02"), 2.5, 'b[0], "x"']
    kept = X[["size", "code", "age", "colour", "port"]]
    return kept.set_axis(pd.Index(labels, dtype=object, tupleize_cols=False), axis=1)


def _from_a_notebook():
    """A class and a metric that no module holds, so that their code is in the file."""

    class Squares(TransformerMixin, BaseEstimator):
        def fit(self, X, y=None):
            self.scaler_ = StandardScaler().fit(X)
            return self

        def transform(self, X):
            return np.column_stack([X, self.scaler_.transform(X) ** 2])

    space = {"num->num": Squares(), f"{EVERY}->target": chain(*TO_NUMBERS, "linear")}
    metric = make_scorer(lambda y, guess: np.abs(y - guess).mean(), greater_is_better=False)
    return estimator("regression", space, metric=metric)


def models():
    """By name: an unfitted estimator, what makes its table of `rows`, and the same for y."""
    register("lengths", Lengths, {"cap": {"_type": "int_uniform", "_value": [20, 40]}})
    linear = {f"{EVERY}->target": chain(*TO_NUMBERS, "linear")}
    core = _several("lightgbm", "random_forest", "knn", "extra_trees", "hist_gradient_boosting")
    own = {
        "text->cat": "lengths",
        "highR_nan,nan,num,cat,date->target": chain(*TO_NUMBERS, MinMaxScaler(), Ridge()),
        "target->target": StandardScaler(),
    }
    instance = {f"{EVERY}->target": chain(*TO_NUMBERS, LogisticRegression(C=0.3))}
    as_data = {
        "metric": make_scorer(fbeta_score, beta=2, pos_label="yes"),
        "cv": StratifiedKFold(2, shuffle=True, random_state=1),
    }
    extras = _several("catboost", "xgboost", "tabular_nn")
    zones = {
        "zone": "Europe/Berlin",
        "zone_utc": "UTC",
        "zone_offset": datetime.timezone(datetime.timedelta(hours=5, minutes=30)),
    }
    binary, multiclass, regression = TASKS.values()
    same = pd.DataFrame.copy
    return {
        "stack": (estimator("regression", core, max_trials=5), same, regression),
        "threshold": (estimator("binary", core, max_trials=5, metric="f1"), same, binary),
        "calibrated": (estimator("multiclass", core, max_trials=5), same, multiclass),
        "extras": (estimator("multiclass", extras, max_trials=3), same, multiclass),
        "own_steps": (estimator("regression", own), same, regression),
        "own_learner": (estimator("binary", instance), same, binary),
        "notebook": (_from_a_notebook(), same, regression),
        "scorer": (estimator("binary", linear, **as_data), same, binary),
        "spelled": (estimator("binary", linear), _spelled, binary),
        "labels": (estimator("binary", linear), _oddly_named, lambda y: y > 0),
        "array": (estimator("binary", linear), lambda X: X[["size", "age"]].to_numpy(), np.sign),
        "rare_class": (
            estimator("multiclass", linear),
            same,
            lambda y: (y > 0) + (y == y.max()) * 1,
        ),
        "constant": (estimator("regression", linear), same, lambda y: 0 * y + 2),
        **{n: (estimator("binary", linear), _zoned(z), binary) for n, z in zones.items()},
    }


def jobs():
    """By name: an unfitted estimator and the arguments of its `fit`. Format 1 had none such."""
    X, y, _ = rows()
    core = _several("lightgbm", "linear")
    rising = estimator("binary", "portable", max_trials=2, monotonic_cst={"size": 1})
    fraud = estimator("binary", core, max_trials=2, metric="f1", pos_label="no")
    dated = estimator("regression", "portable", max_trials=3)
    counts = estimator("regression", core, max_trials=2, metric="neg_mean_poisson_deviance")
    median = estimator("regression", _several("knn"), metric="neg_mean_absolute_error")
    labels = {"X": X, "y": TASKS["binary"](y)}
    many = X.sample(2400, replace=True, random_state=0)
    many["size"] += np.random.default_rng(0).normal(0, 0.1, len(many))
    stepped = 2 * many["size"] + 6 * (many.code == 2) * np.sign(many["size"])
    return {
        "gated": (estimator("regression", core, max_trials=2), {"X": many, "y": stepped}),
        "rising": (rising, labels),
        "pos_label": (fraud, labels),
        "dated": (dated, {"X": X, "y": y, "time_column": "day"}),
        "counts": (counts, {"X": X, "y": np.round(np.exp(y / 3))}),
        "median": (median, {"X": X, "y": y}),
    }


def stores():
    """By name: an unfitted estimator with no store yet, and the arguments of its `fit`."""
    X, y, _ = rows()
    core = _several("lightgbm", "linear", "extra_trees", "knn")
    pinball = make_scorer(mean_pinball_loss, alpha=0.7, greater_is_better=False)
    grouped = {"groups": np.arange(len(X)) // 3, "sample_weight": 1 + X.code.to_numpy()}
    settings = {"max_trials": 3, "metric": pinball, "cv": GroupKFold(2)}
    return {
        "binary": (estimator("binary", core, max_trials=3), {"X": X, "y": TASKS["binary"](y)}),
        "grouped": (estimator("regression", core, **settings), {"X": X, "y": y, **grouped}),
    }


def assert_resumes_with_an_edited_space(folder, stored_scores):
    """The store "binary" in `folder` loses its lightgbm trial, gains another, and gets it back."""
    model, arguments = stores()["binary"]
    space = model.DAG_workflow
    learners = [{"_name": "lightgbm", "n_estimators": 7}, *space["num2->target"][1:]]
    model.set_params(DAG_workflow=space | {"num2->target": learners}, store=folder / "binary")
    board = model.fit(**arguments).leaderboard_
    was_stored = board.score.isin(stored_scores)
    assert set(board.learner[was_stored]) == {"linear", "extra_trees"}
    assert board.learner[~was_stored].tolist() == ["lightgbm"]
    assert model.score(arguments["X"], arguments["y"]) > 0.7
    board = model.set_params(DAG_workflow=space).fit(**arguments).leaderboard_
    assert sorted(board.score) == sorted(stored_scores)

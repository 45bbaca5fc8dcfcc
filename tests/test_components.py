"""The contract that every component keeps, and what is particular to the plain steps."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.interpolate import BSpline
from sklearn.base import clone
from sklearn.impute import KNNImputer
from sklearn.metrics import r2_score, roc_auc_score
from support import TO_NUMBERS, mixed_table, quick, run_onnx, space_around

from autoflow import DataManager, HDL_Constructor, extras
from autoflow.components import catalogue
from autoflow.components.base.component import LEARNER, STEP
from autoflow.ensemble.blend import Blend
from autoflow.manager.table import NATIVE
from autoflow.manager.target import read_target
from autoflow.model.export import to_onnx
from autoflow.model.model import Member, Model
from autoflow.pipeline import component
from autoflow.saving import codec
from autoflow.workflow.workflow import WorkflowClassifier, WorkflowRegressor
from hdl.walk import defaults

pytestmark = pytest.mark.usefixtures("few_rounds")

TARGETS = {
    "binary": lambda y: y > 0,
    "multiclass": lambda y: np.digitize(y, [-1, 1]),
    "regression": lambda y: y,
}
# It needs a download, so tests/test_sentences.py holds it to the contract on a small model.
COMPONENTS = {name: c for name, c in catalogue.BUILT_IN.items() if c.extra != "text"}
# Aggregators need related tables, so tests/test_related.py holds them to it.
COMPONENTS = {name: c for name, c in COMPONENTS.items() if not name.startswith("aggregate.")}
# Those that read the past of a series are held to it in tests/test_forecaster.py.
COMPONENTS = {name: c for name, c in COMPONENTS.items() if ".series." not in c.factory.__module__}
READS_TARGET = [n for n, c in COMPONENTS.items() if c.reads_target or c.role == LEARNER]
TELLING = ["size", "age", "colour", "port"]
# Sizes that spare the tests' time.
SMALL = {name: {"width": 32, "n_rounds": 10} for name in ("mlp", "tabular_nn")}
CASES = [(name, "regression") for name in COMPONENTS]
CASES += [(name, task) for name in READS_TARGET for task in ("binary", "multiclass")]


def fitted_around(name, X, y, task="regression", **parameters):
    """A workflow in which every column that the component makes moves the prediction."""
    about, space = COMPONENTS[name], space_around(name)
    if about.extra and not extras.is_installed(about.extra):
        pytest.skip(f"needs the extra {about.extra}")
    if about.role == STEP:
        edge = next(iter(space))
        before = ["encode.datetime"] * (name == "formula")
        space = {
            edge: {"_chain": [*before, {"_name": name, **parameters}]},
            "a->target": f"{TO_NUMBERS}|{'lightgbm' if about.emits == NATIVE else 'linear'}",
        }
    elif small := SMALL.get(name):
        space = {next(iter(space)): {"_chain": [*TO_NUMBERS.split("|"), {"_name": name, **small}]}}
    kind = WorkflowRegressor if task == "regression" else WorkflowClassifier
    manager = DataManager(X, y)
    timed = replace(read_target(pd.Series(y), kind._kind).task, time_column="day")
    timed = timed if about.needs_time else None
    space = HDL_Constructor(space).build(manager, timed)
    workflow = clone(kind(space._pick(defaults), space._schema, task=timed))
    return workflow.fit(X, y, np.linspace(1, 2, len(X)))


def odd_rows():
    new = mixed_table(12, seed=1)[0]
    new.loc[2:4, ["colour", "city"]] = "unseen"
    new.loc[3, ["age", "sparse", "port"]] = 30.0, 0.5, "S"
    new.loc[0, :] = None
    new.loc[1, "size"] = 1e300
    return new


def check_saving_and_serving(name, fitted):
    new, fold = odd_rows(), fitted.model_
    table = fitted.schema_.read(new)
    expected = fold.predict(table)
    assert np.isfinite(expected).all()
    model = Model(fitted.schema_, fold.head.task, (Member(0, (fold,)),), Blend(np.ones(1)))
    loaded = codec.loads(codec.dumps(model), trusted=False)
    served = loaded.predict(loaded.schema.read(new))
    np.testing.assert_array_equal(served, model.predict(table))
    np.testing.assert_allclose(served, expected, rtol=1e-4, atol=1e-4)
    alone = model.predict(fitted.schema_.read(new[3:4]))
    np.testing.assert_allclose(alone, served[3:4], rtol=1e-5, atol=1e-6)
    assert fitted._predict(new[:0]).shape == (0, expected.shape[1])
    assert COMPONENTS[name].portable
    exported = run_onnx(to_onnx(loaded), new)[0].reshape(len(new), -1)
    np.testing.assert_allclose(exported, expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize(("name", "task"), CASES)
def test_contract(name, task):
    assert clone(component(name)).get_params() == component(name).get_params()
    X, y = mixed_table(120)
    is_learner = COMPONENTS[name].role == LEARNER
    X = X[TELLING] if is_learner else X
    fitted = fitted_around(name, X, TARGETS[task](y), task)
    check_saving_and_serving(name, fitted)
    if is_learner:
        # On rows that it has not seen, where chance gives an R² of 0 and an AUC of 0.5.
        X, y = mixed_table(300, seed=2)
        if task == "regression":
            assert fitted.score(X, y) > 0.6
        else:
            predicted, y = fitted.predict_proba(X), TARGETS[task](y)
            assert roc_auc_score(y == y.max(), predicted[:, -1]) > 0.85


def last_choices(about):
    return {key: v["_value"][-1] for key, v in about.space.items() if v["_type"] == "choice"}


@pytest.mark.parametrize(
    "name", [name for name, c in COMPONENTS.items() if c.role == STEP and last_choices(c)]
)
def test_contract_away_from_the_defaults(name):
    fitted = fitted_around(name, *mixed_table(120), **last_choices(COMPONENTS[name]))
    check_saving_and_serving(name, fitted)


@pytest.mark.parametrize("name", READS_TARGET)
def test_the_targets_unit_changes_nothing(name):
    X, y = mixed_table(600 if name == "feature.places" else 120)
    if name == "feature.places":  # It makes nothing unless the target has hills and valleys.
        y = y + 4 * np.sin(4 * X["size"]) * np.sin(X.age.fillna(0) / 2)
    X, new = X[TELLING + ["day"] * COMPONENTS[name].needs_time], mixed_table(40, seed=1)[0]
    expected = fitted_around(name, X, y).predict(new)
    for factor, shift in ((1e-5, 0), (1, 1e9)):
        found = (fitted_around(name, X, y * factor + shift).predict(new) - shift) / factor
        # Rounding may tip a tree's choice between equal splits, but no more.
        assert r2_score(expected, found) > 0.98


@pytest.mark.parametrize("name", [name for name, c in COMPONENTS.items() if not c.needs_time])
def test_nothing_to_learn_from(name):
    X, y = mixed_table(30)
    fitted = fitted_around(name, X[["size"]].assign(size=1), y)
    assert len(set(fitted.predict(X))) == 1


def test_calendar_parts_are_those_of_pandas():
    days = pd.date_range("1896-01-01 00:00", "2104-12-31", freq="1447min")
    parts = component("encode.datetime", harmonics=0).fit_transform(pd.DataFrame({"d": days}))
    for part in ("year", "month", "day", "day_of_year", "hour", "minute"):
        np.testing.assert_array_equal(parts[f"d_{part}"], getattr(days, part))
    np.testing.assert_array_equal(parts.d_weekday, days.day_of_week)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_splines_are_those_of_scipy(degree):
    X = pd.DataFrame(np.random.default_rng(0).exponential(size=(50, 2)), columns=["a", "b"])
    step = component("expand.splines", degree=degree).fit(X)
    expected = [
        BSpline.design_matrix(
            np.minimum(2 * X[c], knots[-1]), np.pad(knots, degree, "edge"), degree
        )
        for c, knots in zip(X, step.knots_.each)
    ]
    np.testing.assert_allclose(
        step.transform(2 * X), np.hstack([basis.toarray() for basis in expected]), atol=1e-6
    )


def test_missing_values_are_imputed_from_the_neighbours_that_scikit_learn_finds():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(80, 4))).mask(random.random((80, 4)) < 0.3)
    X = (X - X.mean()) / X.std()
    filled = component("impute.knn", add_indicator=False).fit_transform(X)
    np.testing.assert_allclose(filled, KNNImputer().fit_transform(X), atol=1e-5)


FRUIT = pd.DataFrame({"fruit": ["apple", "orange", "orange", "banana", "apple", "dragonfruit"]})


def test_label():
    encoder = component("encode.label")
    assert encoder.fit_transform(FRUIT).fruit.tolist() == [1, 4, 4, 2, 1, 3]
    assert encoder.transform({"fruit": ["kiwi"]}).fruit.tolist() == [0]
    assert encoder.mapping_["fruit"]["banana"] == 2


@pytest.mark.parametrize("name", ["encode.label", "encode.one_hot"])
def test_decoding(name):
    encoder = component(name)
    assert (
        encoder.inverse_transform(encoder.fit_transform(FRUIT)).fruit.tolist()
        == FRUIT.fruit.tolist()
    )


def test_rare():
    encoder = component("encode.rare", min_pct=0.2, replacement_token="other")
    assert encoder.fit_transform({"x": list("AAABC")}).x.tolist() == [*"AAA", "other", "other"]


def test_embedding_vectors_can_be_read():
    X, y = mixed_table()
    vectors = (
        component("encode.embedding", embedding_dim=3).fit(X[["colour"]], y).vectors_["colour"]
    )
    assert vectors.shape == (3, 3)
    assert np.linalg.norm(vectors.loc["red"] - vectors.loc["blue"]) > np.linalg.norm(
        vectors.loc["green"] - vectors.loc["blue"]
    )


def test_formula_keeps_its_levels():
    step = component("formula", formula="a + C(b) + a:b").fit(
        {"a": [1.0, 2, 3], "b": ["x", "y", "x"]}
    )
    assert step.transform({"a": [5.0], "b": ["y"]}).to_numpy().tolist() == [[5, 1, 5]]


@pytest.mark.parametrize("encoder", ["encode.target", "encode.embedding"])
def test_supervised_encoders_do_not_leak(encoder):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "id": [f"id {n}" for n in random.integers(0, 1500, 4000)],
            "signal": random.normal(size=4000),
        }
    )
    space = {"cat->num": encoder, "num->target": "lightgbm"}
    assert (
        quick(space, metric="roc_auc").fit(X[["id"]], random.integers(0, 2, 4000)).best_score_
        < 0.56
    )
    y = X.signal + random.normal(size=4000) > 0
    predicted = quick(space).fit(X[:3000], y[:3000]).predict_proba(X[3000:])[:, 1]
    assert roc_auc_score(y[3000:], predicted) > roc_auc_score(y[3000:], X.signal[3000:]) - 0.05


@pytest.mark.parametrize("name", ["min_hash", "gap", "similarity", "string"])
def test_string_encoders_read_unseen_spellings(name):
    jobs = {"police officer": 1.0, "bus operator": 5.0, "librarian": 9.0}
    X = pd.DataFrame({"job": [f"{job} {n}" for n in range(60) for job in jobs]})
    y = np.tile(list(jobs.values()), 60)
    model = quick(
        {"cat->num": f"encode.{name}", "num->target": "extra_trees"}, regression=True
    ).fit(X[:150], y[:150])
    assert r2_score(y[150:], model.predict(X[150:])) > 0.8

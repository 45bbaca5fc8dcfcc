import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import r2_score, roc_auc_score
from support import mixed_table, quick, space_around

from autoflow import DataManager, HDL_Constructor, extras
from autoflow.components import catalogue
from autoflow.components.component import LEARNER
from autoflow.pipeline import component
from autoflow.workflow.workflow import WorkflowClassifier, WorkflowRegressor
from hdl.walk import defaults


@pytest.mark.parametrize("task", ["binary", "multiclass", "regression"])
@pytest.mark.parametrize("name", catalogue.BUILT_IN)
def test_contract(name, task):
    about = catalogue.BUILT_IN[name]
    if about.extra and not extras.is_installed(about.extra):
        pytest.skip(f"needs the extra {about.extra}")
    assert clone(component(name)).get_params() == component(name).get_params()
    X, y = mixed_table(90)
    y = {"binary": y > 0, "multiclass": np.digitize(y, [-1, 1]), "regression": y}[task]
    space = HDL_Constructor(space_around(name)).build(DataManager(X, y))
    kind = WorkflowRegressor if task == "regression" else WorkflowClassifier
    fitted = clone(kind(space._pick(defaults), space._schema)).fit(X, y, np.linspace(1, 2, len(X)))
    method = "predict" if task == "regression" else "predict_proba"
    new = mixed_table(12, seed=1)[0].assign(colour="unseen")
    new.loc[0, :] = None
    new.loc[1, "size"] = 1e300
    predicted = getattr(fitted, method)(new)
    assert np.isfinite(predicted).all()
    np.testing.assert_allclose(
        getattr(fitted, method)(new[3:4]), predicted[3:4], rtol=1e-5, atol=1e-6
    )
    np.testing.assert_array_equal(
        getattr(pickle.loads(pickle.dumps(fitted)), method)(new), predicted
    )
    assert len(getattr(fitted, method)(new[:0])) == 0
    if about.role == LEARNER:
        assert fitted.score(X, y) > 0.5
    nothing = HDL_Constructor(space_around(name)).build(DataManager(X[["size"]].assign(size=1), y))
    assert len(set(kind(nothing._pick(defaults), nothing._schema).fit(X, y).predict(X))) == 1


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

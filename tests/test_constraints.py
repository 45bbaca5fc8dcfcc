from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from support import mixed_table, pipeline_of, quick, random_workflow, run_onnx, workflow_for

from autoflow import DataManager, HDL_Constructor, load
from autoflow.exceptions import DataWarning
from autoflow.task.task import Task

pytestmark = pytest.mark.usefixtures("few_rounds")

SIGNS = {"size": 1, "age": -1, "code": 1}


def wavy(rows=150):
    """The target rises and falls in each constrained column, so only the constraint gives order."""
    X = mixed_table(rows)[0].drop(columns=["note", "sparse"])
    waves = np.sin(3 * X["size"]) + np.cos(X.age.fillna(40) / 3) + X.code % 2
    return X, 9 + waves * (1 + (X.colour == "red")) + X["size"] / 2 - X.age.fillna(40) / 20


def along(X, name, values):
    """Each row once for each of the values, in rising order."""
    return X.loc[X.index.repeat(len(values))].assign(**{name: np.tile(np.sort(values), len(X))})


def assert_ordered(model, X, name, values):
    rows = along(X, name, values)
    is_classifier = hasattr(model, "predict_proba")
    predicted = model.predict_proba(rows)[:, 1] if is_classifier else model.predict(rows)
    steps = SIGNS[name] * np.diff(predicted.reshape(len(X), -1))
    assert (steps >= -1e-6 * np.abs(predicted).max()).all()
    return steps


@pytest.fixture(scope="module", params=["regression", "classification"])
def constrained(request):
    X, y = wavy()
    regression = request.param == "regression"
    model = quick(regression=regression, max_trials=8, cv=2, monotonic_cst=SIGNS)
    return model.fit(X, y if regression else y > y.median())


@given(
    name=st.sampled_from(list(SIGNS)),
    values=st.lists(st.floats(-5, 70) | st.floats(-1e12, 1e12), min_size=2, max_size=8),
    seed=st.integers(0, 2),
)
@pytest.mark.filterwarnings("ignore::autoflow.exceptions.DriftWarning")
def test_an_ensemble_keeps_its_constraints_everywhere(constrained, name, values, seed):
    assert_ordered(constrained, mixed_table(4, seed)[0], name, values)


@pytest.mark.parametrize("seed", range(12))
def test_a_random_workflow_keeps_its_constraints(seed):
    X, y = wavy()
    y = y if seed % 3 else y > y.median()
    workflow = random_workflow(X, y, seed, monotonic=SIGNS, time_column="day" if seed % 2 else None)
    workflow.fit(X, y)
    values = np.concatenate([np.linspace(-3, 5, 25), np.linspace(15, 65, 25), [-1e9, 1e9]])
    assert sum(assert_ordered(workflow, X[:10], name, values).any() for name in SIGNS)


def test_a_constrained_column_goes_round_a_step_that_mixes():
    X, y = wavy()
    X = X[["size", "code"]].assign(other=X["size"] ** 2, more=X.code % 2 * 1.5)
    space = {"num->num": "reduce.pca", "num->target": "lightgbm"}
    workflow = workflow_for(space, X, y, monotonic={"size": 1}).fit(X, y)
    given = workflow.encoded(X, "size")
    pd.testing.assert_frame_equal(given, X[["size"]], check_column_type=False)
    assert "size (+1)" in workflow.draw().source


def test_the_picture_shows_what_remains():
    X, y = wavy()
    manager = DataManager(X, y)
    free, bound = (
        HDL_Constructor().build(manager, task).draw().source
        for task in (Task(), Task(monotonic=SIGNS))
    )
    assert "kernel" in free and "kernel" not in bound
    assert "lightgbm" in bound and "age (-1)" in bound


@pytest.mark.parametrize(
    ("edges", "signs", "message"),
    [
        ({}, {"colour": 1}, "'colour', which is read as a category"),
        ({}, {"sise": 1}, "'sise', which is no feature.*'size'"),
        ({"num,extra->target": "knn"}, SIGNS, "knn cannot keep monotonic_cst.*lightgbm"),
        ({"num->num": StandardScaler()}, {"age": 1}, r"StandardScaler .* order of \['age'\]"),
        ({"target->target": FunctionTransformer()}, SIGNS, "FunctionTransformer cannot keep"),
        ({"target->target": "target.trend"}, {"day": 1}, "target.trend .* the time column"),
    ],
)
def test_a_constraint_that_cannot_be_kept_is_refused(edges, signs, message):
    constructor = HDL_Constructor({"_extends": "auto", **edges})
    with pytest.raises(ValueError, match=message):
        constructor.build(DataManager(*wavy(60)), Task(time_column="day", monotonic=signs))


def test_three_classes_have_no_order():
    X = wavy(60)[0]
    task = replace(Task.of_classes(np.arange(3)), monotonic=SIGNS)
    with pytest.raises(ValueError, match="has 3 classes"):
        HDL_Constructor().build(DataManager(X, X.code % 3), task)


def test_a_users_step_may_work_on_the_other_columns():
    space = {"_extends": "auto", "num_nan->num": StandardScaler()}
    built = HDL_Constructor(space).build(DataManager(*wavy(60)), Task(monotonic={"size": 1}))
    assert isinstance(built.to_dict()["num_nan->num"], StandardScaler)


@pytest.mark.parametrize("is_listed", [True, False])
def test_ordered_categories_can_be_constrained(is_listed, tmp_path):
    grades, random = ["poor", "fair", "good", "2"], np.random.default_rng(0)
    rank = random.integers(0, 4, 300)
    X = pd.DataFrame({"grade": np.array(grades, object)[rank], "x": random.normal(size=300)})
    # The target falls with the grade, but for a rise from "fair" to "good".
    y = X.x + np.array([3, 1, 2, 0])[rank]
    if is_listed:
        X.loc[:9, "grade"], constraint = None, grades[::-1]
    else:
        X["grade"], constraint = pd.Categorical(X.grade, grades, ordered=True), -1
    space = {"_extends": "auto", "num,extra->target": {"_name": "lightgbm", "n_estimators": 60}}
    model = quick(space, True, monotonic_cst={"grade": constraint}).fit(X, y)
    rows = pd.DataFrame({"grade": [*grades, " GOOD", None], "x": 0.0})
    predicted = model.predict(rows)
    assert (np.diff(predicted[:4]) <= 0).all() and predicted[0] > predicted[3] + 1.5
    assert predicted[4] == predicted[2] == pytest.approx(model.predict(rows.iloc[2].to_dict())[0])
    model.save(tmp_path / "model")
    np.testing.assert_allclose(load(tmp_path / "model").predict(rows), predicted)
    model.to_onnx(tmp_path / "model.onnx")
    np.testing.assert_allclose(run_onnx(tmp_path / "model.onnx", rows)[0], predicted, atol=1e-5)
    assert model.onnx_inputs(rows)["grade"].tolist() == [*grades, "good", ""]
    workflow = model.best_workflow_
    same = pipeline_of(workflow.to_code()).fit(X, y)
    np.testing.assert_allclose(same.predict(rows), workflow.fit(X, y).predict(rows))
    with pytest.warns(DataWarning, match="'superb'.* none of its ordered categories"):
        assert model.predict(rows.assign(grade="superb"))[0] == predicted[5]
    with pytest.raises(ValueError, match="order of the categories of 'grade' has changed"):
        other = ["fair", "poor", "good", "2"]
        changed = X.assign(grade=pd.Categorical(X.grade, other, ordered=True))
        model.set_params(monotonic_cst={"grade": other if is_listed else -1}).refit(changed, y)


def test_a_list_of_categories_must_be_whole():
    X = pd.DataFrame({"grade": list("ABC") * 20})
    with pytest.raises(ValueError, match=r"lacks \['C'\]"):
        quick(regression=True, monotonic_cst={"grade": ["A", "B"]}).fit(X, np.arange(60))

"""A workflow under its task: the loss, the floor and the decision."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import FunctionTransformer
from support import numbers, pipeline_of, workflow_for

from autoflow.components.base.learner import FitBudget
from autoflow.task.losses import PercentageError, Pinball, SquaredError, SquaredLogError, Tweedie
from autoflow.task.target import Target
from autoflow.task.task import Task
from autoflow.task.validation import Validation
from autoflow.workflow.fitter import Fitter, FoldIndices

# It takes only squared error, and fits its own rows exactly.
MEMORISES = KNeighborsRegressor(30, weights="distance")


def skewed(rows, seed):
    random = np.random.default_rng(seed)
    X = pd.DataFrame({"a": random.uniform(0, 2, rows)})
    return X, np.exp(X.a + random.normal(0, 0.7, rows))


@pytest.mark.parametrize("on_target", ["operate.keep_going", "target.log"])
@pytest.mark.parametrize("learner", [LinearRegression(), MEMORISES, "lightgbm"], ids=str)
def test_any_learner_predicts_the_quantile(learner, on_target):
    space = {"target->target": on_target, "num->target": learner}
    X, y = skewed(2_000, 0)
    workflow = workflow_for(space, X, y, loss=Pinball(0.9)).fit(X, y)
    X, y = skewed(2_000, 1)
    assert (y <= workflow.predict(X)).mean() == pytest.approx(0.9, abs=0.04)


@pytest.mark.parametrize(
    ("log", "loss"),
    [
        ("target.log", SquaredError()),
        ("target.log", Tweedie(1.0)),
        (FunctionTransformer(np.log, np.exp), Tweedie(1.0)),
    ],
)
def test_the_mean_is_kept_after_a_logarithm(log, loss):
    X, y = skewed(4_000, 0)
    space = {"target->target": log, "num->target": LinearRegression()}
    # The mean of the logarithms alone would give 0.78.
    predicted = workflow_for(space, X, y, loss=loss).fit(X, y).predict(X)
    assert predicted.mean() / y.mean() == pytest.approx(1, abs=0.08)


@pytest.mark.parametrize(
    ("loss", "best"),
    [(SquaredLogError(), 3 ** (2 / 3) * 24 ** (1 / 3) - 1), (PercentageError(), 2)],
)
def test_a_loss_is_learnt_as_its_simpler_equal(loss, best):
    X, y = pd.DataFrame({"a": np.repeat([0.0, 1.0], 600)}), np.tile([2.0, 2.0, 23.0], 400)
    workflow = workflow_for({"num->target": LinearRegression()}, X, y, loss=loss).fit(X, y)
    np.testing.assert_allclose(workflow.predict(X), best, rtol=0.05)


@pytest.mark.parametrize("dated", [False, True])
def test_no_row_is_scored_under_a_correction_from_its_own_label(dated):
    X, y = skewed(140, 0)
    workflow = workflow_for({"num->target": LinearRegression()}, X, y)
    table, cut = workflow.schema.read(X), FoldIndices(0, np.arange(100), np.arange(100, 140))

    def scored(values):
        validation = Validation(np.arange(140.0) if dated else None)
        target = Target(values, Task(loss=Tweedie(2.0)), None, validation)
        return Fitter(table, ["num"], target, 0).fit(workflow.workflow, cut, FitBudget()).predicted

    before, after = scored(y.to_numpy()), scored(np.where(y.index == 100, 500, y))
    assert before[0] == after[0]
    # Nor may later rows tell each other their level.
    assert (before == after).all() == dated


def test_the_floor_follows_the_rows_that_it_is_fitted_on():
    X, far = pd.DataFrame({"a": np.arange(30.0) / 3}), {"a": [-5.0]}
    workflow = workflow_for({"num->target": LinearRegression()}, X, X.a)
    assert workflow.fit(X, X.a).predict(far) == 0
    assert workflow.fit(X, X.a - 1).predict(far) == pytest.approx(-6)
    with pytest.raises(ValueError, match="Poisson deviance.*negative, as it is in 3 rows"):
        workflow.set_params(task=Task(loss=Tweedie(1.0))).fit(X, X.a - 1)


def test_a_clone_a_pickle_and_the_code_keep_the_task():
    X, y = skewed(300, 0)
    X = X.assign(day=np.arange(300) // 3, b=np.sin(np.arange(300)))
    space = {"target->target": "target.trend|target.recent", "num->target": "lightgbm"}
    task = {"loss": Pinball(0.8), "time_column": "day", "monotonic": {"b": -1}}
    workflow = workflow_for(space, X, y, **task).fit(X, y)
    new = X.assign(day=X.day + 100)
    for same in (clone(workflow), pipeline_of(workflow.to_code())):
        np.testing.assert_allclose(same.fit(X, y).predict(new), workflow.predict(new))
    assert (pickle.loads(pickle.dumps(workflow)).predict(new) == workflow.predict(new)).all()
    assert "loss('pinball loss', level=0.8)" in workflow.to_code()
    with pytest.raises(ValueError, match="'day' has 3 missing"):
        workflow.fit(X.assign(day=X.day.where(X.day > 0)), y)


def test_a_classifier_keeps_its_threshold():
    X, y = numbers()
    workflow = workflow_for({"num->target": "linear"}, X, y).fit(X, y)
    assert workflow.threshold_ == 0.5
    workflow.threshold_ = 0.1
    expected = workflow.predict_proba(X)[:, 1] > 0.1
    assert expected.sum() > y.sum() + 10
    for same in (clone(workflow), pipeline_of(workflow.to_code())):
        assert (same.fit(X, y).predict(X) == expected).all()
    with pytest.raises(ValueError, match="from 0 to 1"):
        workflow.threshold_ = 1.5
    assert workflow.fit(X, y.map({0: "b", 1: "a"})).threshold_ == 0.5

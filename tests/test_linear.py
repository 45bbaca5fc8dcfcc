import numpy as np
import pytest
from scipy import optimize, sparse
from sklearn import linear_model

from autoflow.components.base.learner import FitBudget, Rows
from autoflow.components.learners.linear.linear_model import Linear
from autoflow.manager.table import WideMatrix
from autoflow.task.losses import Pinball, SquaredError, Tweedie
from autoflow.task.target import Target
from autoflow.task.task import Task

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(400, 5)) * [1, 1, 0.1, 30, 1] + 3
SIGNAL = (X - 3) @ [0.6, -0.5, 2, 0.01, 0]
NOISY = SIGNAL + RANDOM.normal(0, 0.5, len(X))
WEIGHTS = np.linspace(0.5, 1.5, len(X))


def fitted(X, y, task, monotone=None, budget=None, **parameters):
    model = Linear(**parameters)
    model.learn(Rows(X, Target(y, task, WEIGHTS), {}, monotone or {}), None, budget or FitBudget())
    return model


@pytest.mark.parametrize("edges", [[0], [-0.5, 0.5]])
def test_logistic_regression_is_scikit_learns(edges):
    y = np.digitize(NOISY, edges)
    theirs = linear_model.LogisticRegression(solver="newton-cg", tol=1e-9).fit(X, y, WEIGHTS)
    ours = fitted(X, y, Task.of_classes(theirs.classes_), C=1.0)
    np.testing.assert_allclose(ours.coef_, theirs.coef_, atol=2e-3)
    np.testing.assert_allclose(ours.infer(X), theirs.predict_proba(X), atol=1e-3)


@pytest.mark.parametrize("unit", [1e-5, 1e6])
@pytest.mark.parametrize(
    ("loss", "theirs"),
    [
        (SquaredError(), linear_model.LinearRegression()),
        (Pinball(0.9), linear_model.QuantileRegressor(quantile=0.9, alpha=0)),
        (Tweedie(1.0), linear_model.PoissonRegressor(alpha=0, solver="newton-cholesky")),
        (Tweedie(2.0), linear_model.GammaRegressor(alpha=0, solver="newton-cholesky")),
    ],
)
def test_each_loss_reaches_its_least_in_any_unit(loss, theirs, unit):
    y = np.exp(NOISY)
    ours = fitted(X, y * unit, Task(None, loss), C=1e6).infer(X)[:, 0] / unit
    least = loss.per_row(y, theirs.fit(X, y, WEIGHTS).predict(X)) @ WEIGHTS
    assert loss.per_row(y, ours) @ WEIGHTS == pytest.approx(least, rel=2e-3)


def test_sparse_terms_give_the_model_of_the_same_dense_columns():
    terms = sparse.random_array((len(X), 50), density=0.1, format="csr", random_state=RANDOM)
    y, wide = NOISY + terms @ np.linspace(-2, 2, 50), WideMatrix(X, terms)
    dense = wide.tocsr().toarray()
    expected = fitted(dense, y, Task()).infer(dense)
    np.testing.assert_allclose(fitted(wide, y, Task()).infer(wide), expected, atol=5e-3)


def test_constrained_weights_are_the_best_of_their_signs():
    ours = fitted(X, NOISY, Task(), {0: 1, 1: 1, 2: -1}, C=1e9)
    root, low, high = np.sqrt(WEIGHTS), np.full(6, -np.inf), np.full(6, np.inf)
    low[:2], high[2] = 0, 0
    table = np.column_stack([X, np.ones(len(X))]) * root[:, None]
    best = optimize.lsq_linear(table, NOISY * root, (low, high)).x
    assert ours.coef_[0, 0] > 0.4
    assert ours.coef_[0, 1] == ours.coef_[0, 2] == 0
    np.testing.assert_allclose(ours.coef_[0], best[:-1], atol=1e-4)


def test_a_deadline_that_has_passed_leaves_one_round():
    y, task = np.digitize(NOISY, [0]), Task.of_classes(np.arange(2))
    stopped = fitted(X, y, task, budget=FitBudget(deadline=0)).coef_
    np.testing.assert_array_equal(stopped, fitted(X, y, task, max_iter=1).coef_)
    assert not np.allclose(stopped, fitted(X, y, task).coef_, atol=0.01)

"""The learners that keep training rows."""

import itertools
import time

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import r2_score

from autoflow import onnx
from autoflow.components.base.learner import FitBudget, Rows
from autoflow.components.learners.kernel.tuning import MetricTuner
from autoflow.pipeline import component
from autoflow.task.target import Target
from autoflow.task.task import Task


def waves(rows, seed=0):
    X = np.random.default_rng(seed).normal(size=(rows, 4))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] ** 2


def learnt(name, X, target, budget=FitBudget(), **parameters):  # noqa: B008
    learner = component(name, **parameters)
    learner.learn(Rows(X, target, {}), None, budget)
    return learner


def test_the_plain_kernel_is_kernel_ridge():
    (X, y), new = waves(200), waves(50, 1)[0]
    kernel = learnt("kernel", X, Target(y), kernel="rbf", metric_rounds=0, alpha=0.005)
    reference = KernelRidge(0.005, kernel="rbf", gamma=2 * kernel.axes_[0] ** 2)
    expected = reference.fit(X, y - y.mean()).predict(new) + y.mean()
    np.testing.assert_allclose(kernel.infer(new)[:, 0], expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["laplace", "matern", "rbf"])
def test_the_sampled_kernel_learns_from_more_rows_than_it_keeps(kind):
    (X, y), (new, truth) = waves(1200), waves(300, 1)
    noisy = y + np.random.default_rng(2).normal(size=len(y))
    options = {"kernel": kind, "max_rows": 400, "bandwidth": 1.0, "metric_rounds": 1}
    kernel = learnt("kernel", X, Target(noisy), **options)
    assert len(kernel.centers_) == 80
    few = learnt("kernel", X[:80], Target(noisy[:80]), **options)
    assert r2_score(truth, kernel.infer(new)) > max(0.8, r2_score(truth, few.infer(new)) + 0.05)
    np.testing.assert_allclose(onnx.Compiled(kernel.infer)(new), kernel.infer(new), atol=1e-4)


def test_the_sampled_kernel_is_calibrated():
    X, y = waves(3000)
    labels = np.digitize(y + np.random.default_rng(2).normal(0, 0.7, len(y)), [0.3, 1.5])
    target = Target(labels[:1500], Task.of_classes(np.arange(3)))
    kernel = learnt("kernel", X[:1500], target, max_rows=400, metric_rounds=1)
    shares = kernel.infer(X[1500:])
    right = (shares.argmax(axis=1) == labels[1500:]).mean()
    assert right > 0.6
    assert shares.max(axis=1).mean() == pytest.approx(right, abs=0.05)


def test_the_kernel_keeps_the_rows_that_it_has_time_for(monkeypatch):
    (X, y), (new, truth) = waves(3000), waves(300, 1)
    ticks = itertools.count()
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks))
    kernel = learnt("kernel", X, Target(y), FitBudget(deadline=2))
    assert len(kernel.centers_) <= 200
    assert r2_score(truth, kernel.infer(new)) > 0.6


@pytest.mark.parametrize("kind", ["laplace", "matern", "rbf"])
@pytest.mark.parametrize("mixes", [False, True])
def test_tuning_descends_the_error_of_rows_left_out(kind, mixes, monkeypatch):
    monkeypatch.setattr("autoflow.components.learners.kernel.tuning._SCALE_PENALTY", 0)
    monkeypatch.setattr("autoflow.components.learners.kernel.tuning._MIXING_PENALTY", 0)
    (X, y), random = waves(15), np.random.default_rng(1)
    weights, curve = (
        random.uniform(0.5, 2, 15),
        component("tuned_kernel", kernel=kind)._kernel_and_derivative,
    )

    def objective(point):
        Z = X * np.exp(point[:4]) @ (np.eye(4) + (point[5:].reshape(4, 4) if mixes else 0))
        matrix = curve(np.square(Z[:, None] - Z).sum(axis=2))[0]
        matrix += np.diag(np.exp(point[4]) / weights)
        errors = [
            y[at] - matrix[at, rest] @ np.linalg.solve(matrix[np.ix_(rest, rest)], y[rest])
            for at, rest in enumerate(~np.eye(15, dtype=bool))
        ]
        return 15 / 2 * np.log(weights @ np.square(errors))

    point = random.normal(-0.4, 0.1, 5 + 16 * mixes)
    found = MetricTuner(X, y[:, None], weights, curve, mixes).gradient(point, np.arange(15))
    np.testing.assert_allclose(found, approx_fprime(point, objective), atol=1e-4)


@pytest.mark.parametrize("metric", ["diagonal", "full"])
def test_the_tuned_kernel_sees_past_idle_columns_and_rows_of_no_weight(metric):
    (X, y), (new, truth) = waves(700), waves(300, 1)
    X[:, 3], new[:, 3] = 1e6 * X[:, 3], 1e6 * new[:, 3]
    weights = (np.arange(700) >= 200) * 1.0
    target = Target(np.where(weights, y, 9 * X[:, 2]), weights=weights)
    tuned = learnt("tuned_kernel", X, target, kernel="matern", metric=metric)
    untuned = learnt("tuned_kernel", X, target, kernel="matern", steps=0)
    left, left_untuned = (1 - r2_score(truth, kernel.infer(new)) for kernel in (tuned, untuned))
    assert left < min(0.03, left_untuned / 3)


def test_tuning_ends_at_the_deadline():
    X, y = waves(400)
    late = learnt("tuned_kernel", X, Target(y), FitBudget(deadline=0), steps=10**9)
    np.testing.assert_array_equal(late.axes_, learnt("tuned_kernel", X, Target(y), steps=0).axes_)


def test_neighbours_are_the_nearest():
    X = np.array([[0.0], [1], [1], [2], [10]]) + 1e9
    knn = learnt("knn", X, Target(np.array([0.0, 4, 8, 50, 99])), n_neighbors=1)
    np.testing.assert_allclose(knn.infer(X[:3] + 0.1)[:, 0], [0, 6, 6], atol=0.4)

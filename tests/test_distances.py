"""The learners that keep training rows."""

import itertools
import time

import numpy as np
import pytest
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import r2_score

from autoflow import graph
from autoflow.components.learner import Effort, Rows
from autoflow.pipeline import component
from autoflow.task.target import Target
from autoflow.task.task import Task


def waves(rows, seed=0):
    X = np.random.default_rng(seed).normal(size=(rows, 4))
    return X, np.sin(2 * X[:, 0]) + X[:, 1] ** 2


def learnt(name, X, target, effort=Effort(), **parameters):  # noqa: B008
    learner = component(name, **parameters)
    learner.learn(Rows(X, target, {}), None, effort)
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
    np.testing.assert_allclose(graph.Compiled(kernel.infer)(new), kernel.infer(new), atol=1e-4)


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
    kernel = learnt("kernel", X, Target(y), Effort(deadline=2))
    assert len(kernel.centers_) <= 200
    assert r2_score(truth, kernel.infer(new)) > 0.6


def test_neighbours_are_the_nearest():
    X = np.array([[0.0], [1], [1], [2], [10]]) + 1e9
    knn = learnt("knn", X, Target(np.array([0.0, 4, 8, 50, 99])), n_neighbors=1)
    np.testing.assert_allclose(knn.infer(X[:3] + 0.1)[:, 0], [0, 6, 6], atol=0.4)

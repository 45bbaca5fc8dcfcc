import itertools
from dataclasses import replace

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import r2_score

from autoflow import onnx
from autoflow.components.base import learner as learner_module
from autoflow.components.base.learner import FitBudget, Rows
from autoflow.components.learners.neural import mlp
from autoflow.components.learners.neural.backprop import Architecture, Backprop, Weights
from autoflow.components.learners.neural.mlp import MLP, RealMLP, TabularNetwork
from autoflow.components.learners.neural.network import Inputs
from autoflow.saving import codec
from autoflow.task.losses import Pinball, Tweedie
from autoflow.task.target import Target
from autoflow.task.task import Task

SMALL = {
    "real_mlp": lambda **own: RealMLP(**{"width": 32, "max_steps": 200} | own),
    "mlp": lambda **own: MLP(**{"width": 32, "n_rounds": 25} | own),
    "tabular_nn": lambda **own: TabularNetwork(**{"width": 32, "n_rounds": 25} | own),
}


def smooth(rows, seed=0):
    X = np.random.default_rng(seed).uniform(-2, 2, (rows, 4))
    return X, np.sin(2 * X[:, 0]) * X[:, 1] + 0.3 * X[:, 2]


def learnt(learner, X, y, task=None, weights=None, native=None, budget=None):
    train = Rows(X, Target(y, task or Task(), weights), native or {})
    learner.learn(train, None, budget or FitBudget())
    return learner


@pytest.mark.parametrize("outputs", [1, 3])
@pytest.mark.parametrize("parametric", [True, False])
def test_gradients_are_those_of_the_network_that_predicts(parametric, outputs):
    random = np.random.default_rng(0)
    architecture = Architecture(4, (5, 6), outputs, 16, parametric, 2, 3, 4, 0.5, 2, 7, 3)
    batch = Inputs(random.normal(size=(16, 4)), random.integers(0, 7, (16, 2)))
    backprop = Backprop(architecture, random)
    weights = backprop.weights.all
    weights[:] = random.normal(0, 0.6, len(weights))
    if not parametric:
        backprop.weights.scales[:] = 1
    slope = random.normal(size=(outputs, 16)).astype(np.float32)
    scores = backprop.forward(batch)
    np.testing.assert_allclose(scores.T, backprop.weights.network()(batch), rtol=1e-4, atol=1e-5)
    backprop.backward(batch, slope)

    def loss_with(at, value):
        weights[at] = value
        return float(weights[at]), (backprop.weights.network()(batch) * slope.T).sum()

    expected = Weights(architecture)
    for at, value in enumerate(weights.copy()):
        (low, below), (high, above), _ = (loss_with(at, value + by) for by in (-2e-4, 2e-4, 0))
        expected.all[at] = (above - below) / (high - low)
    if not parametric:
        expected.scales[:] = 0
    np.testing.assert_allclose(backprop.gradient.all, expected.all, rtol=0.01, atol=0.01)


@pytest.mark.parametrize("precondition", [False, True])
def test_learns_a_smooth_interaction_far_better_than_a_line(precondition):
    (X, y), (new, wanted) = smooth(2_000), smooth(500, seed=1)
    learner = learnt(SMALL["real_mlp"](precondition=precondition), X, y)
    assert LinearRegression().fit(X, y).score(new, wanted) < 0.3
    assert r2_score(wanted, learner.infer(new)) > 0.95


def test_reads_gaps_and_categories_and_traces():
    random = np.random.default_rng(0)
    few, many = random.integers(0, 3, 1_500), random.integers(0, 40, 1_500)
    is_missing = random.random(1_500) < 0.3
    X = np.column_stack([few, np.where(is_missing, np.nan, random.normal(size=1_500)), many])
    y = (few == 1) + 1.0 * is_missing + many % 2
    learner = learnt(SMALL["real_mlp"](), X[:1_000], y[:1_000], native={0: 3, 2: 40})
    assert r2_score(y[1_000:], learner.infer(X[1_000:])) > 0.95
    odd = np.vstack([X[:20], [np.nan] * 3, [0, 1e300, np.nan]])
    assert np.isfinite(learner.infer(odd)).all()
    np.testing.assert_allclose(onnx.Compiled(learner.infer)(odd), learner.infer(odd), atol=1e-4)


def test_the_units_of_columns_and_target_do_not_matter():
    X, y = smooth(300)
    other = X * [1e-9, 1, 1e12, 1] + [0, 1e9, 0, 0]
    plain = learnt(SMALL["real_mlp"](max_steps=40), X, y).infer(X)
    scaled = learnt(SMALL["real_mlp"](max_steps=40), other, 1e20 * y).infer(other)
    np.testing.assert_allclose(scaled / 1e20, plain, atol=0.01)


@pytest.mark.parametrize("name", SMALL)
def test_minimises_the_tasks_loss(name):
    random = np.random.default_rng(0)
    X = random.normal(size=(3_000, 2))
    y = X[:, 0] + random.normal(size=3_000)
    upper = learnt(SMALL[name](), X, y, Task(loss=Pinball(0.9))).infer(X)[:, 0]
    assert np.mean(y <= upper) == pytest.approx(0.9, abs=0.03)
    mean = 5 * np.exp(X[:, 0] / 2)
    counts = learnt(SMALL[name](), X, random.poisson(mean) * 1.0, Task(loss=Tweedie(1))).infer(X)
    assert np.median(np.abs(np.log(counts[:, 0] / mean))) < 0.08


def test_rows_count_by_their_weights():
    X = np.tile(np.random.default_rng(0).normal(size=(400, 2)), (3, 1))
    y, weights = np.repeat([0, 1, 2], 400), np.repeat([3e-9, 0, 1e-9], 400)
    chances = learnt(SMALL["real_mlp"](), X, y, Task.of_classes(np.arange(3)), weights).infer(X)
    np.testing.assert_allclose(chances.mean(axis=0), [0.75, 0, 0.25], atol=0.03)


def test_settled_rounds_repeat_what_early_stopping_kept():
    random = np.random.default_rng(0)
    rows = Rows(random.normal(size=(300, 10)), Target(random.normal(size=300)), {})
    train, stopped = rows.take(np.arange(200)), SMALL["real_mlp"]()
    stopped.learn(train, rows.take(np.arange(200, 300)), FitBudget())
    assert stopped.rounds_ < 8
    settled = learnt(SMALL["real_mlp"](n_rounds=stopped.rounds_), train.X, train.target.values)
    np.testing.assert_array_equal(settled.infer(rows.X), stopped.infer(rows.X))


@pytest.fixture
def clock(monkeypatch):
    """Each look at it takes a second."""

    class Clock:
        monotonic = itertools.count().__next__

    monkeypatch.setattr(mlp, "time", Clock)
    monkeypatch.setattr(learner_module, "time", Clock)
    return Clock.monotonic


def test_the_schedule_is_paced_to_end_at_the_deadline(clock):
    X, y = smooth(2_000)
    long = SMALL["real_mlp"](max_steps=10**6, epochs=10**6)
    learnt(long, X, y, budget=FitBudget(deadline=200))
    assert 180 < clock() <= 200
    assert long.rounds_ == 16
    assert r2_score(y, long.infer(X)) > 0.95


def test_a_far_deadline_changes_nothing_and_a_past_one_still_gives_a_model(clock):
    X, y = smooth(500)
    free, far, past = (
        learnt(SMALL["real_mlp"](), X, y, budget=FitBudget(deadline=deadline)).infer(X)
        for deadline in (np.inf, 1e4, -1)
    )
    np.testing.assert_array_equal(far, free)
    assert 0.1 < r2_score(y, past) < r2_score(y, free)


def test_plain_networks_stop_at_the_deadline(clock):
    assert learnt(MLP(n_rounds=10**6), *smooth(100), budget=FitBudget(deadline=3)).rounds_ == 5


@pytest.mark.parametrize("wrong", [{"width": 0}, {"dropout": 1}, {"depth": 1.5}, {"epochs": "x"}])
def test_impossible_parameters_are_named(wrong):
    with pytest.raises(ValueError, match=f"{next(iter(wrong))} is a"):
        RealMLP(**wrong).check()


def test_a_file_whose_weights_do_not_fit_is_refused():
    X, y = smooth(50)
    learner = learnt(SMALL["real_mlp"](n_rounds=1), X, y)
    np.testing.assert_array_equal(
        codec.loads(codec.dumps(learner), False).infer(X), learner.infer(X)
    )
    learner.network_ = replace(learner.network_, mixes=learner.network_.mixes[1:])
    with pytest.raises(ValueError, match="do not fit"):
        codec.loads(codec.dumps(learner), False)

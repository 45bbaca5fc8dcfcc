"""Each library's trees, as arrays run by ONNX Runtime, against the library's own predictions."""

import copy
import itertools
import pickle
from dataclasses import replace

import lightgbm
import numpy as np
import pytest
from sklearn import ensemble

from autoflow import onnx
from autoflow.components.base.component import BUILT_IN
from autoflow.components.base.learner import FitBudget, Rows
from autoflow.components.learners.trees import boosting, catboost_trees, xgboost_trees
from autoflow.components.learners.trees.tree_arrays import MAX_DEPTH, Nodes, Trees
from autoflow.pipeline import component
from autoflow.task.losses import Pinball, SquaredError, Tweedie
from autoflow.task.target import Target
from autoflow.task.task import Task

NATIVE = {3: 3, 4: 20, 5: 70}
BOOSTERS = ["lightgbm", "hist_gradient_boosting", "xgboost", "catboost"]
SHALLOW = {name: {"depth" if name == "catboost" else "max_depth": 2} for name in BOOSTERS}
FORESTS = ["random_forest", "extra_trees"]


def table(rows=500, seed=0):
    """Three numbers and three categories, most with gaps, and a target that needs them all."""
    random = np.random.default_rng(seed)
    codes = random.integers(0, list(NATIVE.values()), (rows, 3))
    X = np.column_stack([random.normal(size=(rows, 3)), codes])
    y = X[:, 0] + np.sin(3 * X[:, 1]) + np.sin(codes * 7.0).sum(axis=1) + (X[:, 2] > 0) * X[:, 3]
    X[:, 1:][random.random((rows, 5)) < 0.1] = np.nan
    return X, y + random.normal(0, 0.2, rows)


def new_rows():
    X = table(300, seed=1)[0]
    X[:20, 0], X[20:30, 4], X[30:35, 1], X[35:40, 2] = np.nan, 200, 1e30, 0
    return X


def target_of(y, classes):
    if not classes:
        return Target(y)
    labels = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes))
    return Target(labels, Task.of_classes(np.arange(classes)))


def fitted(name, train, rounds=40, budget=FitBudget(), **parameters):  # noqa: B008
    if extra := BUILT_IN[name].extra:
        pytest.importorskip(extra)
    learner = component(name, **parameters)
    learner.set_params(**{learner.rounds_parameter or "n_estimators": rounds})
    learner.learn(train, None, budget)
    learner.trees_.check_saved()
    return learner


def test_boosting_stops_once_the_rows_cannot_show_a_lower_loss():
    X = np.repeat([[0.0], [1.0], [2.0]], 100, axis=0)
    rows = Rows(X, Target(X[:, 0].astype(int), Task.of_classes(np.arange(3))), {})
    learner = component("lightgbm", reg_lambda=0.0, min_child_weight=0.0)
    learner.learn(rows, rows, FitBudget())
    assert 0.05 / 300 < (1 - learner.infer(X).max(axis=1)).mean() < 0.1 / 300


def loaded(learner):
    return pickle.loads(pickle.dumps(learner))


@pytest.mark.parametrize("classes", [0, 2, 3])
def test_lightgbm_trees_score_as_lightgbm(classes):
    X, y = table()
    target = target_of(y, classes)
    settings = {"min_data_per_group": 3, "cat_smooth": 1, "num_threads": 1, "verbosity": -1}
    data = lightgbm.Dataset(X, target.values, categorical_feature=list(NATIVE))
    booster = lightgbm.train(settings | target.task.objective("lightgbm"), data, 25)
    trees, new = Trees.from_lightgbm(booster.model_to_string()), new_rows()
    assert trees.members.max() > 32
    expected = booster.predict(new, raw_score=True).reshape(len(new), -1)
    np.testing.assert_allclose(trees(new), expected, atol=1e-6)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("name", ["xgboost", "catboost"])
def test_other_boosters_predict_as_their_library(name, classes, monkeypatch):
    models = []
    module, reader = (xgboost_trees, "trees_of")
    if name == "catboost":
        module, reader = (catboost_trees, "read_catboost")
    read = getattr(module, reader)
    monkeypatch.setattr(module, reader, lambda model: models.append(model) or read(model))
    X, y = table()
    # CatBoost combines categories only from 200 rounds on.
    options = {"rounds": 200, "depth": 3} if name == "catboost" else {"rounds": 15}
    learner, new = fitted(name, Rows(X, target_of(y, classes), NATIVE), **options), new_rows()
    if name == "catboost":
        assert learner.derived_.elements.shape[1] > 1
        learner.derived_.check_saved()
        scores = models[0].predict(catboost_trees._pool(new, list(NATIVE)), "RawFormulaVal")
    else:
        scores = models[0].inplace_predict(new, predict_type="margin")
    expected = learner.link_(scores.reshape(len(new), -1).astype(float))
    np.testing.assert_allclose(learner.infer(new), expected, atol=1e-5)
    np.testing.assert_allclose(onnx.Compiled(learner.infer)(new), expected, atol=1e-5)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("name", FORESTS)
def test_forests_predict_as_scikit_learn(name, classes):
    X, y = table()
    X[:, 2] += 2**24  # Here a double must be rounded as scikit-learn rounds it.
    target, new = target_of(y, classes), np.vstack([new_rows(), X.round()])
    learner = fitted(name, Rows(X, target, {}), 12)
    kind = getattr(ensemble, learner.sklearn_prefix + ("Classifier" if classes else "Regressor"))
    forest = kind(**learner.get_params(), random_state=0).fit(X, learner.link_.labels(target))
    if classes:
        expected = (12 * forest.predict_proba(new) + 0.1 / classes) / 12.1
    else:
        expected = learner.link_(forest.predict(new)[:, None])
    np.testing.assert_allclose(learner.infer(new), expected, atol=2e-3)
    np.testing.assert_allclose(loaded(learner).infer(new), learner.infer(new), atol=1e-12)


@pytest.mark.parametrize("name", BOOSTERS + FORESTS)
def test_a_tree_of_one_leaf_and_no_rows(name):
    X = np.array([[0.0], [0], [0], [0], [0], [1]])
    learner = loaded(fitted(name, Rows(X, Target(np.array([1.0, 3, 1, 3, 2, 2])), {}), 3))
    np.testing.assert_allclose(learner.infer(X), 2, atol=0.7)
    assert learner.infer(X[:0]).shape == (0, 1)


def test_trees_of_one_leaf_among_others_add_their_own_value():
    """ONNX Runtime 1.23 to 1.29 reads another tree's leaf if a root has one leaf on both sides."""
    random = np.random.default_rng(0)
    flags = (random.random((400, 6)) < 0.06).astype(float)
    y = flags @ np.arange(1.0, 7) + random.normal(size=400)
    # A flag that is too rare in a round's sample of rows cannot be split on.
    train = Rows(flags, target_of(y, 3), {})
    learner = fitted("lightgbm", train, 30, subsample=0.6, colsample_bytree=0.2)
    roots_split = learner.trees_.is_split[: len(learner.trees_.output)]
    assert roots_split.any() and not roots_split.all()
    expected = learner._booster.predict(flags)
    np.testing.assert_allclose(loaded(learner).infer(flags), expected, atol=1e-6)


@pytest.mark.parametrize("huge", [1e9, -1e15])
@pytest.mark.parametrize("name", FORESTS)
def test_one_huge_target_leaves_a_forests_other_rows_alone(name, huge):
    X = np.linspace(0, 1, 400)[:, None]
    y = np.append(100 * X[:-1, 0], huge)
    learner = loaded(fitted(name, Rows(X, Target(y), {}), 10, min_samples_leaf=1))
    assert np.abs(learner.infer(X[:300])[:, 0] - y[:300]).mean() < 0.3


@pytest.mark.parametrize("monotone", [{}, {0: 1}])
@pytest.mark.parametrize("name", FORESTS)
def test_a_forest_is_the_same_for_columns_in_tiny_units(name, monotone):
    (X, y), new, unit = table(200), new_rows(), 2.0**-40
    usual = fitted(name, Rows(X, Target(y), {}, monotone), 5).infer(new)
    learner = fitted(name, Rows(X * unit, Target(y), {}, monotone), 5)
    np.testing.assert_allclose(learner.infer(new * unit), usual, atol=1e-9)
    np.testing.assert_allclose(loaded(learner).infer(new * unit), usual, atol=1e-9)


@pytest.mark.parametrize("name", BOOSTERS + FORESTS)
def test_one_model_in_any_unit(name):
    X, y = table(200)
    usual = fitted(name, Rows(X, Target(y), {}), 8).infer(X)
    for scale, shift in [(2.0**-17, 0), (1, 1e9)]:
        other = fitted(name, Rows(X, Target(y * scale + shift), {}), 8).infer(X)
        assert np.abs((other - shift) / scale - usual).mean() < 0.05 * y.std()


@pytest.mark.parametrize("monotone", [{}, {0: 1}])
@pytest.mark.parametrize("name", BOOSTERS)
def test_boosters_learn_a_quantile(name, monotone):
    random = np.random.default_rng(0)
    X = random.random((1200, 1))
    y = 1e4 * (5 * X[:, 0] + random.exponential(size=len(X)))
    train = Rows(X, Target(y, Task(loss=Pinball(0.9))), {}, monotone)
    grid = np.linspace(0.1, 0.9, 30)[:, None]
    predicted = fitted(name, train, 100, learning_rate=0.2, **SHALLOW[name]).infer(grid) / 1e4
    # The mean lies 1.3 below the quantile.
    assert np.abs(predicted - 5 * grid - np.log(10)).mean() < 0.5


CONSTRAINED = [(name, loss) for name in BOOSTERS for loss in (Pinball(0.8), Tweedie(1.5))]
CONSTRAINED += [(name, loss) for name in BOOSTERS + FORESTS for loss in (SquaredError(), None)]


@pytest.mark.parametrize(("name", "loss"), CONSTRAINED, ids=str)
def test_constraints_hold_against_the_data(name, loss):
    X, y = table(400)
    target = Target(np.exp(y / 2), Task(loss=loss)) if loss else target_of(y, 2)
    train = Rows(X, target, {} if name in FORESTS else NATIVE, {0: 1, 1: -1})
    learner, new = loaded(fitted(name, train, 20)), new_rows()[:60]
    grid = np.concatenate([[-1e9], np.linspace(-3, 3, 40), [1e9]])
    for at, direction in train.monotone.items():
        rows = np.repeat(new, len(grid), axis=0)
        rows[:, at] = np.tile(grid, len(new))
        steps = np.diff(learner.infer(rows)[:, -1].reshape(len(new), -1)) * direction
        assert steps.min() >= 0
        assert at == 1 or steps.max() > 0


@pytest.mark.parametrize("objective", ["poisson", "huber", "xentropy", "xentlambda"])
def test_an_objective_of_the_users(objective):
    X, y = table(200)
    y = 1 / (1 + np.exp(-y))
    learner = fitted("lightgbm", Rows(X, Target(y, Task(loss=Tweedie())), {}), objective=objective)
    expected = learner._booster.predict(X)
    np.testing.assert_allclose(loaded(learner).infer(X)[:, 0], expected, rtol=1e-5)
    assert np.corrcoef(expected, y)[0, 1] > 0.8


@pytest.mark.parametrize("name", BOOSTERS + FORESTS)
def test_a_spent_deadline_leaves_one_round(name):
    X, y = table(200)
    learner = fitted(name, Rows(X, Target(y), {}), 10**6, FitBudget(deadline=0))
    assert len(learner.trees_.output) == 1


def test_a_fold_is_binned_once(monkeypatch):
    X, y = table(300)
    train, made, dataset = Rows(X, Target(y), NATIVE, key=object()), [], lightgbm.Dataset.__init__
    fresh = fitted("lightgbm", train._replace(key=None), min_child_samples=2).infer(X)
    monkeypatch.setattr(boosting, "_DATASETS", copy.copy(boosting._DATASETS))
    monkeypatch.setattr(lightgbm.Dataset, "__init__", lambda *a, **k: made.append(dataset(*a, **k)))
    fitted(
        "lightgbm", train._replace(monotone={0: -1}), 5, FitBudget(seed=3), min_child_samples=100
    )
    np.testing.assert_array_equal(fitted("lightgbm", train, min_child_samples=2).infer(X), fresh)
    assert len(made) == 1
    other = fitted("lightgbm", train._replace(target=Target(-y)), min_child_samples=2).infer(X)
    np.testing.assert_allclose(other, -fresh, atol=0.5)


def chain(depth):
    """One tree that leans right."""
    at = np.arange(2 * depth + 1)
    left = np.where((at % 2 == 0) & (at < 2 * depth), at + 1, -1)
    nodes = Nodes(at[:1], left, left + 1, 0 * at, at / 2, at < 0, at // 2 * 1.0)
    return Trees.of(nodes, 1, np.zeros(1))


def test_the_deepest_tree_runs():
    trees = chain(MAX_DEPTH)
    trees.check_saved()
    assert trees(np.array([[0.0], [6.5], [np.nan]])).ravel().tolist() == [0, 7, MAX_DEPTH]


@pytest.mark.parametrize(
    ("damage", "fault"),
    [
        ({"feature": np.array([0, 1], np.uint8)}, "unknown column"),
        ({"feature": np.array([0, -1])}, "wrong type"),
        ({"output": np.array([1], np.uint8)}, "unknown output"),
        ({"is_split": np.array([1, 0, 0, 1, 0], bool)}, "before its parent"),
        ({"is_split": np.ones(5, bool)}, "missing"),
        ({"set_size": np.array([0, 2], np.uint8)}, "members"),
        ({"value": np.zeros(2)}, "leaves"),
        ({"value": np.arange(3, dtype=np.uint8), "vectors": np.ones((2, 1))}, "unknown vector"),
        (vars(chain(MAX_DEPTH + 1)), "too deep"),
    ],
)
def test_damaged_trees_are_refused(damage, fault):
    with pytest.raises(ValueError, match=fault):
        replace(chain(2), **damage).check_saved()


def test_small_trees_of_every_shape_add_up_their_own_leaves():
    """Some roots have a leaf and a split of the same number, which older runtimes misread."""
    X = np.array([[-1.0], [0.5], [2.0]])
    # Each shape has its nodes' left children, thresholds and values, and what it gives for X.
    shapes = [
        ([-1], [0], [7], [7, 7, 7]),
        ([1, -1, -1], [0, 0, 0], [0, 1, 2], [1, 2, 2]),
        ([1, -1, 3, -1, -1], [0, 0, 1, 0, 0], [0, 3, 0, 4, 5], [3, 4, 5]),
        ([1, 3, -1, -1, -1], [1, 0, 0, 0, 0], [0, 0, 6, 8, 9], [8, 9, 6]),
    ]
    for chosen in itertools.product([shapes[1]], shapes, shapes, shapes):
        parts = []
        for place, (left, threshold, value, _) in enumerate(chosen):
            left, value = np.array(left), np.array(value, float) * 10**place
            zeros = np.zeros(len(left), int)
            threshold = np.array(threshold, float)
            parts.append(Nodes(zeros[:1], left, left + 1, zeros, threshold, zeros > 0, value))
        expected = sum(np.array(shape[-1]) * 10**place for place, shape in enumerate(chosen))
        found = Trees.of(Nodes.joined(parts), 1, np.zeros(1))(X)
        np.testing.assert_array_equal(found[:, 0], expected)

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import balanced_accuracy_score
from support import quick

from autoflow.ensemble.objective import Objective
from autoflow.ensemble.selection import select
from autoflow.ensemble.stacking import fit_stack
from autoflow.task.target import Target
from autoflow.task.task import Task
from autoflow.training import latency

pytestmark = pytest.mark.usefixtures("few_rounds")

RANDOM = np.random.default_rng


def test_selection_takes_members_that_differ_and_are_worth_their_price():
    errors = RANDOM(0).normal(size=(3, 2000)).astype(np.float32) * np.float32([[1], [1], [30]])
    loss = Objective(Target(RANDOM(1).normal(size=2000)))
    assert select(errors, loss, 3, np.zeros(3), 0) == pytest.approx([0.5, 0.5, 0], abs=0.06)
    assert select(errors, loss, 3, np.array([0, 0.9, 0]), 0).tolist() == [1, 0, 0]
    assert np.count_nonzero(select(errors, loss, 1, np.zeros(3), 0)) == 1


def test_a_second_level_is_kept_only_where_it_wins():
    logits = RANDOM(0).normal(0, 2, 4000)
    loss = Objective(
        Target((RANDOM(1).random(4000) < expit(logits)).astype(int), Task.of_classes(np.arange(2)))
    )
    right, timid = (np.column_stack([expit(-z), expit(z)]) for z in (logits, logits / 3))
    assert fit_stack(right, [right], loss) is None
    assert fit_stack(timid, [timid], loss)(timid, [timid]) == pytest.approx(right, abs=0.05)


def test_rows_without_an_error_do_not_make_a_blend_certain():
    labels = np.repeat([0, 1, 2], [400, 90, 10])
    loss = Objective(Target(labels, Task.of_classes(np.arange(3))))
    certain, sure = (np.eye(3)[labels] * (1 - 3 * rest) + rest for rest in (1e-8, 3e-4))
    columns = np.array([loss.column(certain), loss.column(sure)])
    assert select(columns, loss, 2, np.zeros(2), 0)[1] > 0.9
    calibrated = fit_stack(certain, [certain], loss)(certain, [certain])
    assert 0.1 / 500 < (1 - calibrated.max(axis=1)).mean() < 1 / 500


def test_the_threshold_is_tuned_for_a_metric_on_labels():
    X = pd.DataFrame({"a": RANDOM(0).normal(size=6000)})
    y = RANDOM(1).random(6000) < expit(1.5 * X.a - 3.5)
    model = quick({"num->target": "linear"}, metric="balanced_accuracy").fit(X[:3000], y[:3000])
    at_half = model.predict_proba(X[3000:])[:, 1] > 0.5
    assert (
        balanced_accuracy_score(y[3000:], model.predict(X[3000:]))
        > balanced_accuracy_score(y[3000:], at_half) + 0.1
    )


def test_one_member_is_the_best_workflow(table):
    board = (
        quick("seed", regression=True, max_trials=4, max_ensemble_size=1).fit(*table).leaderboard_
    )
    assert board.weight.tolist() == [1, 0, 0, 0]


def test_the_ensemble_is_drawn(regressor):
    members = regressor.leaderboard_.query("weight > 0")
    source = regressor.draw().source
    assert len(members) > 1
    assert all(
        f"trial {m.trial}" in source and f"{m.weight:.0%}" in source for m in members.itertuples()
    )


def test_max_predict_ms_gives_up_fold_models(table, monkeypatch):
    # A clock on which each fold model takes 100 ms.
    monkeypatch.setattr(
        latency,
        "_one_row_seconds",
        lambda model, _: 0.1 * sum(len(m.folds) for m in model.members),
    )
    model = quick("seed", regression=True, max_trials=4, cv=6, max_predict_ms=400).fit(*table)
    assert sum(len(member.folds) for member in model._fitted.model.members) <= 3
    assert model.score(*table) > 0.8
    with pytest.warns(UserWarning, match="too slow for max_predict_ms"):
        quick("seed", regression=True, max_predict_ms=1).fit(*table)


def test_intervals_cover_and_widen_with_the_error():
    X = pd.DataFrame({"a": RANDOM(0).normal(size=6000), "noise": RANDOM(1).uniform(0.1, 2, 6000)})
    y = X.a + X.noise * RANDOM(2).normal(size=6000)
    model = quick({"num->target": "linear"}, regression=True).fit(X[:3000], y[:3000])
    X, y = X[3000:], y[3000:]
    for coverage in (0.5, 0.9):
        low, high = model.predict_interval(X, coverage).T
        assert ((low <= y) & (y <= high)).mean() == pytest.approx(coverage, abs=0.03)
    assert (high - low)[X.noise > 1.5].mean() > 2 * (high - low)[X.noise < 0.5].mean()
    with pytest.raises(ValueError, match="between 0 and 1"):
        model.predict_interval(X, 90)

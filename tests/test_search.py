import logging
import threading

import numpy as np
import psutil
import pytest
from sklearn.linear_model import LogisticRegression
from support import (
    Crashes,
    Dawdles,
    Hangs,
    Hoards,
    Raises,
    numbers,
    output_of,
    python,
    quick,
)

from autoflow import load
from autoflow.components.learners.linear.linear_model import Linear
from autoflow.components.learners.trees.boosting import LightGBM
from autoflow.exceptions import SearchWarning
from autoflow.search import fallback, limits
from autoflow.search.execution import choosing, pools
from autoflow.search.execution.pools import InlinePool


def test_parallel_runs_are_equal(table):
    X, y = table
    space = {"_extends": "seed", "num->target": ["linear", "kernel"]}
    first, second = (quick(space, max_trials=30, n_jobs=2, cv=4).fit(X, y > 0) for _ in range(2))
    np.testing.assert_array_equal(first.predict_proba(X), second.predict_proba(X))
    board = first.leaderboard_
    assert {"optuna", "portfolio", "default"} <= set(board.origin)
    pruned = board[board.status == "pruned"]
    assert len(pruned) and pruned.score.isna().all() and not pruned.weight.any()
    assert pruned.index.min() > board[board.status == "complete"].index.max()


def test_conditions_and_defaults_reach_the_trials():
    solver = {"_type": "choice", "_value": ["lbfgs", "liblinear"]}
    scaling = {
        "_type": "quniform",
        "_value": [1, 5, 0.5],
        "_default": 2,
        "_when": {"solver": ["liblinear"]},
    }
    space = {
        "num->target": {
            "_name": LogisticRegression(),
            "solver": solver,
            "intercept_scaling": scaling,
        }
    }
    asked = [trial.params for trial in quick(space, max_trials=50).fit(*numbers()).study_.trials]
    assert asked[0] == {"LogisticRegression: solver": "lbfgs"}
    assert 5 < len(asked) <= 10
    assert all(len(params) == 2 for params in asked[1:])


def test_a_choice_that_changes_nothing_is_pruned():
    idle = {"_type": "int_uniform", "_value": [500, 900]}
    space = {"num->target": {"_name": "lightgbm", "_vanilla": True, "max_bin": idle}}
    board = quick(space, max_trials=6).fit(*numbers()).leaderboard_.sort_values("trial")
    assert board.status.tolist() == ["complete"] + 5 * ["pruned"]


@pytest.mark.parametrize(
    ("faulty", "settings", "cause"),
    [
        (Hangs(), {"n_jobs": 2, "trial_time_limit": 3}, "trial_time_limit"),
        (Crashes(), {"n_jobs": 2}, "crashed"),
        (Hoards(), {"n_jobs": 1, "trial_time_limit": 60, "memory_limit": "800MB"}, "memory_limit"),
    ],
)
def test_a_trial_that_hangs_crashes_or_hoards_is_one_failed_row(faulty, settings, cause):
    X, y = numbers()
    before = set(psutil.Process().children())
    model = quick({"num->target": [faulty, "linear"]}, max_trials=6, **settings).fit(X, y)
    (failed,) = model.leaderboard_.dropna(subset="error").itertuples()
    assert failed.learner == type(faulty).__name__ and cause in failed.error
    assert model.score(X, y) > 0.9
    left = set(psutil.Process().children()) - before
    assert not [child for child in left if "autoflow" in str(child.cmdline())]


def test_time_limit_ends_a_hang_on_one_core():
    with pytest.warns(UserWarning, match="too short"):
        model = quick({"num->target": Hangs()}, time_limit=3, max_trials=None).fit(*numbers())
    assert model.score(*numbers()) > 0.8


@pytest.mark.parametrize("blocked", [[Linear], [Linear, LightGBM]])
def test_time_limit_ends_a_built_in_learner_that_never_returns(monkeypatch, blocked):
    """The fallback model is a LightGBM. A brief search runs in this process, as the block does."""
    release = threading.Event()
    monkeypatch.setattr(pools, "_SECONDS_TO_STOP", 0)
    for learner in blocked:
        monkeypatch.setattr(learner, "learn", lambda *_: release.wait())
    model = quick({"num->target": "linear"}, time_limit=0.5, max_trials=None)
    try:
        if LightGBM in blocked:
            monkeypatch.setattr(fallback, "MAX_WAIT_SECONDS", 0.1)
            with pytest.raises(ValueError, match="No trial finished a fold"):
                model.fit(*numbers())
        else:
            with pytest.warns(SearchWarning, match="too short"):
                assert model.fit(*numbers()).score(*numbers()) > 0.8
    finally:
        release.set()


@pytest.mark.parametrize(
    ("space", "settings", "processes"),
    [
        ("linear", {"time_limit": 20}, 1),
        ("linear", {"time_limit": 60}, 2),
        ("linear", {"time_limit": 20, "memory_limit": "2GB"}, 2),
        (Dawdles(), {"time_limit": 20}, 2),
    ],
)
def test_this_process_is_a_worker_only_in_a_short_search_with_nothing_to_guard(
    monkeypatch, space, settings, processes
):
    sizes = []
    monkeypatch.setattr(limits.joblib, "cpu_count", lambda: 2)
    monkeypatch.setattr(
        choosing, "ProcessPool", lambda size, _: sizes.append(size) or InlinePool(detached=True)
    )
    model = quick({"num->target": space}, n_jobs=2, **settings).fit(*numbers())
    assert sizes == [processes] and model.score(*numbers()) > 0.9


def test_the_logger_tells_of_trials_and_tracebacks(caplog):
    with caplog.at_level(logging.DEBUG, "autoflow"):
        quick({"num->target": [Raises(), "linear"]}, max_trials=2).fit(*numbers())
    assert 'raise RuntimeError("no luck")' in caplog.text
    assert "Trial 1 continues" in caplog.text and "Trial 1 (linear) is complete" in caplog.text


def test_progress_is_a_few_plain_lines_outside_a_terminal(capsys):
    quick({"num->target": "linear"}, max_trials=8, verbose=1).fit(*numbers())
    said = capsys.readouterr().err
    assert 1 <= said.count("\n") <= 4 and "\r" not in said and "\x1b" not in said
    assert "AutoFlow 100%" in said and "8 trials" in said


def test_start_from_tries_the_earlier_winners_first(tmp_path):
    X, y = numbers()
    space = {"num->target": ["knn", "linear"]}
    earlier = quick(space, max_trials=8).fit(X, y)
    earlier.save(tmp_path / "earlier")
    winner = earlier.leaderboard_.sort_values("weight").iloc[-1]
    assert winner.origin != "default"
    for given in (earlier, tmp_path / "earlier"):
        first = quick(space).fit(*numbers(seed=1), start_from=given).leaderboard_.iloc[0]
        assert (first.origin, first.parameters) == ("start_from", winner.parameters)
    other = quick({"num->target": "lightgbm"}).fit(X, y, start_from=earlier)
    assert other.leaderboard_.origin.tolist() == ["default"]
    with pytest.raises(ValueError, match="start_from is a fitted AutoFlow model"):
        quick().fit(X, y, start_from=LogisticRegression())


def test_a_tiny_budget(table):
    X, y = table
    with pytest.warns(UserWarning, match="time_limit=1 "):
        model = quick(time_limit=1, max_trials=None, n_jobs=2).fit(X, y > 0)
    assert model.score(X, y > 0) > 0.8


def test_cores_keep_to_the_quota(monkeypatch):
    monkeypatch.setattr(limits.joblib, "cpu_count", lambda: 3)
    assert list(map(limits.cores_for, [-1, -2, 2, 64])) == [3, 2, 2, 3]


def test_a_script_with_no_guard_and_its_own_classes(tmp_path):
    code = """
import sys
import lightgbm
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.metrics import make_scorer
from support import numbers, quick
from autoflow import register

class Power(TransformerMixin, BaseEstimator):
    def __init__(self, power=1):
        self.power = power
    def fit(self, X, y=None):
        return self
    def transform(self, X):
        return X ** self.power

register("power", Power, {"power": {"_type": "choice", "_value": [2, 3]}})
lightgbm.LGBMClassifier(verbose=-1).fit(*numbers())
metric = make_scorer(lambda y, predicted: (y == predicted).mean())
space = {"num->num": "power", "num->target": "lightgbm"}
quick(space, metric=metric, n_jobs=2, max_trials=4).fit(*numbers()).save(sys.argv[1])
"""
    (tmp_path / "script.py").write_text(code)
    output_of(
        python(
            "import runpy, sys; sys.argv.pop(0); runpy.run_path(sys.argv[0], run_name='__main__')",
            tmp_path / "script.py",
            tmp_path / "m",
        )
    )
    model = load(tmp_path / "m", trusted=True)
    assert model.best_workflow_.steps_["num->num"].power == 3
    assert model.score(*numbers()) > 0.9

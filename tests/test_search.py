import os
import signal

import numpy as np
import pandas as pd
import psutil
import pytest
from sklearn.linear_model import LogisticRegression
from support import Crashes, Hangs, Hoards, numbers, output_of, python, quick, wait_until

from autoflow import load
from autoflow.search import limits
from autoflow.search.folds import plan_folds
from autoflow.task.target import Target
from autoflow.task.task import Task


def test_parallel_runs_are_equal(table):
    X, y = table
    space = {"_extends": "seed", "num->target": ["lightgbm", "linear", "knn"]}
    first, second = (quick(space, max_trials=45, n_jobs=2, cv=4).fit(X, y > 0) for _ in range(2))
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


def test_a_choice_that_changes_nothing_is_run_on_one_fold():
    idle = {"_type": "loguniform", "_value": [1, 100]}
    space = {"num->target": {"_name": "lightgbm", "_vanilla": True, "cat_smooth": idle}}
    board = quick(space, max_trials=6).fit(*numbers()).leaderboard_.sort_values("trial")
    assert board.folds.tolist() == [3, 3, 3, 1, 1, 1]


def test_folds_follow_the_tables_size():
    def plan(rows):
        return plan_folds(
            None,
            pd.DataFrame(np.zeros((rows, 20))),
            Target(np.arange(rows) % 2, Task.of_classes(np.arange(2))),
            None,
            120,
            0,
        )

    small, medium, large = map(plan, (500, 20_000, 500_000))
    assert len(small.cuts) == 2 * small.first
    assert sorted(medium.rows(range(medium.first))) == list(range(20_000))
    assert large.first == 2 and len(large.cuts[0].train) > 450_000


@pytest.mark.parametrize(
    ("faulty", "settings", "cause"),
    [
        (Hangs(), {"n_jobs": 1, "trial_time_limit": 3}, "trial_time_limit"),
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
    assert not [child for child in left if "LokyProcess" in str(child.cmdline())]


def test_time_limit_ends_a_hang_on_one_core():
    with pytest.warns(UserWarning, match="too short"):
        model = quick({"num->target": Hangs()}, time_limit=3, max_trials=None).fit(*numbers())
    assert model.score(*numbers()) > 0.8


def test_a_tiny_budget(table):
    X, y = table
    with pytest.warns(UserWarning, match="time_limit=1 "):
        model = quick(time_limit=1, max_trials=None, n_jobs=2).fit(X, y > 0)
    assert model.score(X, y > 0) > 0.8


def test_cores_keep_to_the_quota(monkeypatch):
    monkeypatch.setattr(limits.loky, "cpu_count", lambda: 3)
    assert list(map(limits.cores_for, [-1, -2, 2, 64])) == [3, 2, 2, 3]


def test_ctrl_c_keeps_the_best_model(tmp_path):
    code = """
import signal, sys
from support import *
signal.signal(signal.SIGINT, signal.default_int_handler)
model = quick(DAWDLING, time_limit=600, max_trials=None, n_jobs=2, store=sys.argv[1])
print(model.fit(*numbers()).score(*numbers()))
"""
    process = python(code, tmp_path, start_new_session=True)
    wait_until((tmp_path / "trials" / "000001.pkl").exists)
    os.killpg(process.pid, signal.SIGINT)
    assert float(output_of(process)) > 0.9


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
    model = load(tmp_path / "m")
    assert model.best_workflow_.steps_["num->num"].power == 3
    assert model.score(*numbers()) > 0.9

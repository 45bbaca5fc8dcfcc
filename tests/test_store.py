import errno
import os
from dataclasses import replace

import numpy as np
import optuna
import psutil
import pytest
from optuna.storages.journal import JournalFileBackend
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from support import DAWDLING, numbers, python, quick, wait_until
from test_saving import Marks

from autoflow.exceptions import SearchWarning
from autoflow.saving import codec

LINEAR = {"num->target": "linear"}


def test_a_later_call_extends_the_search(tmp_path):
    first = quick(LINEAR, max_trials=3, store=tmp_path).fit(*numbers()).leaderboard_
    X, y = numbers()
    board = (
        quick(LINEAR, max_trials=6, store=tmp_path, random_state=5)
        .fit(X.iloc[:, ::-1].set_axis(X.index + 9), y)
        .leaderboard_
    )
    assert len(board) == 6
    assert board.set_index("trial").fit_time[first.trial].tolist() == first.fit_time.tolist()
    storage = optuna.storages.JournalStorage(JournalFileBackend(str(tmp_path / "optuna.journal")))
    assert len(optuna.load_study(study_name="autoflow", storage=storage).trials) == 6


def test_another_search_is_refused(tmp_path):
    X, y = numbers()
    right = make_scorer(lambda a, b: (a == b).mean())
    quick(LINEAR, store=tmp_path, metric=right).fit(X, y)
    for rows, target, settings, what in (
        (X.assign(b=X.b.shift(1, fill_value=0)), y, {}, r"table \(columns \['b'\]\)"),
        (X, 1 - y, {}, "target"),
        (X, y, {"metric": make_scorer(lambda a, b: (a != b).mean())}, "metric"),
        (X, y, {"cv": 4}, "cv"),
    ):
        with pytest.raises(ValueError, match=f"made for another {what}\\."):
            quick(**{"space": LINEAR, "store": tmp_path, "metric": right} | settings).fit(
                rows, target
            )


def fit_times(model):
    """A trial that was kept, and not run again, has the very same measured time."""
    return set(model.leaderboard_.fit_time)


def test_an_edited_space_keeps_the_trials_that_apply_and_loses_none(tmp_path):
    def fitted(learners, trials):
        return quick({"num->target": learners}, max_trials=trials, store=tmp_path).fit(*numbers())

    first = fitted(["knn", "linear"], 8)
    board = first.leaderboard_
    linear = board[board.learner == "linear"]
    assert 0 < len(linear) < 8

    second = fitted(["linear", "extra_trees"], len(linear) + 2)
    assert set(linear.fit_time) <= fit_times(second)
    assert set(second.leaderboard_.learner) == {"linear", "extra_trees"}
    assert len(second.study_.trials) == len(linear) + 2

    both = fitted(["extra_trees", "knn", "linear"], 1)
    assert len(both.leaderboard_) == 10 and fit_times(second) <= fit_times(both)

    again = fitted(["knn", "linear"], 1)
    assert fit_times(first) <= fit_times(again)
    assert again.score(*numbers()) > 0.9


def test_a_new_edge_or_a_narrower_range_keeps_what_computes_the_same(tmp_path):
    def learner(high):
        strength = {"_type": "loguniform", "_value": [0.01, high]}
        return {"_name": LogisticRegression(), "C": strength}

    def fitted(space):
        return quick(space, store=tmp_path).fit(*numbers())

    first = quick({"num->target": learner(100)}, max_trials=8, store=tmp_path).fit(*numbers())
    strengths = first.leaderboard_.parameters.map(lambda values: values["LogisticRegression: C"])
    limit = float(strengths.median())
    narrower = fitted({"num->target": learner(limit)})
    assert sorted(one["LogisticRegression: C"] for one in narrower.leaderboard_.parameters) == (
        sorted(strengths[strengths <= limit])
    )
    wider = {
        "num->num": ["scale.standard", "operate.keep_going"],
        "num->extra": ["reduce.pca", "operate.drop"],
        "num,extra->target": ["linear", learner(100)],
    }
    kept = fitted(wider)
    assert len(kept.leaderboard_) == 8 and set(kept.leaderboard_["num->extra"]) == {"operate.drop"}
    best = first.leaderboard_.iloc[0]
    assert kept.leaderboard_.iloc[0][["score", "fit_time"]].equals(best[["score", "fit_time"]])
    kept.save(tmp_path / "model")
    assert "operate.drop" in kept.best_workflow_.to_code()

    for changed in (
        {"num->num": "scale.standard", "num->target": learner(100)},
        {"num->target": learner(100) | {"_name": LogisticRegression(fit_intercept=False)}},
    ):
        with pytest.warns(SearchWarning, match="None of the .* trials"):
            assert not fit_times(fitted(changed)) & fit_times(first)


def test_a_trial_that_was_pruned_runs_again_once_its_betters_are_gone(tmp_path):
    X, y = numbers()
    weak = {"_name": "knn", "_vanilla": True, "n_neighbors": 100}
    quick({"num->target": ["linear", weak]}, max_trials=2, store=tmp_path).fit(X, y)
    path = tmp_path / "trials" / "000001.trial"
    path.write_bytes(codec.dumps(replace(codec.loads(path.read_bytes()), status="pruned")))
    for model in tmp_path.glob("trials/000001.*.model"):
        model.unlink()
    resumed = quick({"num->target": weak}, store=tmp_path).fit(X, y)
    assert resumed.leaderboard_.status.tolist() == ["complete"]
    fresh = quick({"num->target": weak}).fit(X, y)
    np.testing.assert_array_equal(resumed.predict_proba(X), fresh.predict_proba(X))


def test_removing_ones_own_step_keeps_the_other_trials_and_unpickles_nothing(tmp_path):
    first = quick({"num->target": [Marks(), "linear"]}, max_trials=2, store=tmp_path)
    board = first.fit(*numbers()).leaderboard_.set_index("learner")
    before = Marks.unpickled
    assert fit_times(quick(LINEAR, store=tmp_path).fit(*numbers())) == {board.fit_time["linear"]}
    assert Marks.unpickled == before


def test_an_edit_that_moves_columns_to_other_groups_is_refused(table, tmp_path):
    X, y = table[0][["size", "day"]], table[1] > 0
    quick("seed", store=tmp_path).fit(X, y)
    with pytest.raises(ValueError, match=r"column groups \(columns \['day'\]\).*'date' or 'text'"):
        quick({"_extends": "seed", "date->num": "encode.datetime"}, store=tmp_path).fit(X, y)


def test_an_edited_metric_is_refused(tmp_path):
    factor = 1
    scorer = make_scorer(lambda a, b: factor * (a == b).mean())
    quick(LINEAR, store=tmp_path, metric=scorer).fit(*numbers())
    factor = 2
    with pytest.raises(ValueError, match="another metric"):
        quick(LINEAR, store=tmp_path, metric=scorer).fit(*numbers())


def test_a_store_changes_no_trial_and_holds_no_pickle(tmp_path):
    plain, stored = (quick("seed", max_trials=8, store=s).fit(*numbers()) for s in (None, tmp_path))
    columns = ["trial", "score", "status", "parameters", "weight"]
    assert plain.leaderboard_[columns].equals(stored.leaderboard_[columns])
    for path in [tmp_path / "setup.data", *tmp_path.glob("trials/*")]:
        codec.loads(path.read_bytes(), trusted=False)


def test_a_store_is_unpickled_only_for_a_space_with_steps_of_the_users(tmp_path):
    own = quick({"num->target": Marks()}, store=tmp_path / "own").fit(*numbers())
    quick(LINEAR, store=tmp_path / "plain").fit(*numbers())
    model = "trials/000000.0.model"
    (tmp_path / "plain" / model).write_bytes((tmp_path / "own" / model).read_bytes())
    before = Marks.unpickled
    with pytest.raises(ValueError, match="holds a pickle"):
        quick(LINEAR, store=tmp_path / "plain").fit(*numbers())
    with pytest.warns(SearchWarning, match="None of the 1 trials"):
        quick(LINEAR, store=tmp_path / "own").fit(*numbers())
    assert Marks.unpickled == before
    assert len(own.set_params(max_trials=1).fit(*numbers()).leaderboard_) == 1


def test_kill_9_loses_nothing_and_leaves_no_process(tmp_path):
    code = (
        "import sys; from support import *; "
        "quick(DAWDLING, max_trials=999, n_jobs=2, store=sys.argv[1]).fit(*numbers())"
    )
    process = python(code, tmp_path)
    wait_until((tmp_path / "trials" / "000003.0.model").exists)
    with pytest.raises(ValueError, match="in use by another search"):
        quick(DAWDLING, store=tmp_path).fit(*numbers())
    children = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.wait()
    wait_until(
        lambda: all(
            not child.is_running() or child.status() == psutil.STATUS_ZOMBIE for child in children
        )
    )
    stored = [codec.loads(path.read_bytes()) for path in sorted(tmp_path.glob("trials/*.trial"))]
    with open(tmp_path / "optuna.journal", "a") as journal:
        journal.write('{"op_code": 4, "torn')
    model = quick(DAWDLING, max_trials=len(stored) + 1, store=tmp_path).fit(*numbers())
    assert len(model.leaderboard_) == len(stored) + 1
    assert set(model.leaderboard_.status) <= {"complete", "pruned"}
    for before, after in zip(stored, model._searched.trials):
        assert before.fold_scores.items() <= after.fold_scores.items()
        assert before.fit_time == after.fit_time or not before.status


def test_a_full_disk_harms_nothing(tmp_path, monkeypatch):
    (tmp_path / "mine.txt").write_text("keep")
    quick(LINEAR, max_trials=2, store=tmp_path).fit(*numbers())
    before = sorted(tmp_path.rglob("*"))

    def full(_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with (
        monkeypatch.context() as patch,
        pytest.raises(OSError, match="cannot be written: No space"),
    ):
        patch.setattr(os, "fsync", full)
        quick(LINEAR, max_trials=4, store=tmp_path).fit(*numbers())
    assert sorted(tmp_path.rglob("*")) == before
    assert len(quick(LINEAR, max_trials=4, store=tmp_path).fit(*numbers()).leaderboard_) == 4

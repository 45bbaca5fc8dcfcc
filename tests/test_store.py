import errno
import os

import optuna
import psutil
import pytest
from optuna.storages.journal import JournalFileBackend
from sklearn.metrics import make_scorer
from support import DAWDLING, numbers, python, quick, wait_until
from test_saving import Marks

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
        (X, y, {"space": "seed"}, "space"),
        (X, y, {"metric": make_scorer(lambda a, b: (a != b).mean())}, "metric"),
        (X, y, {"cv": 4}, "cv"),
    ):
        with pytest.raises(ValueError, match=f"made for another {what}\\."):
            quick(**{"space": LINEAR, "store": tmp_path, "metric": right} | settings).fit(
                rows, target
            )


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
    for folder in ("own", "plain"):
        with pytest.raises(ValueError, match="another space, with steps of a user's own"):
            quick(LINEAR, store=tmp_path / folder).fit(*numbers())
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

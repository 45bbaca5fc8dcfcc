"""Workers, threads and signals: nothing hangs, and nothing outlives `fit`."""

import math
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
from sklearn.linear_model import LogisticRegression
from support import Crashes, never_ending, numbers, output_of, python, quick, wait_until

from autoflow import AutoFlowClassifier, load
from autoflow.components.learners.linear.linear_model import Linear
from autoflow.exceptions import SearchWarning
from autoflow.search.evaluation.fold_task import FoldTask
from autoflow.search.execution.pools import InlinePool
from autoflow.search.execution.process_trees import ProcessTrees
from autoflow.search.execution.signals import SigtermAsInterrupt
from autoflow.search.execution.threads import BackgroundCall

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and signals")


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class ForksAndCrashes(Crashes):
    def fit(self, X, y):
        if not (child := os.fork()):
            time.sleep(600)
            os._exit(0)
        Path(os.environ["CHILD_FILE"]).write_text(str(child))
        super().fit(X, y)


def test_a_crash_in_the_only_trial_behind_a_noisy_launcher_gives_the_fallback_model(
    tmp_path, monkeypatch
):
    # The banner is more than a pipe holds, and has no line end.
    (tmp_path / "sitecustomize.py").write_text("print('ready ' * 20_000, end='', flush=True)")
    launcher = tmp_path / "launcher"
    launcher.write_text(f'#!/bin/sh\necho launching\n"{sys.executable}" "$@"\nexit $?\n')
    launcher.chmod(0o700)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "executable", str(launcher))
    monkeypatch.setenv("CHILD_FILE", str(tmp_path / "child"))
    model = quick({"num->target": [ForksAndCrashes(), "linear"]}, trial_time_limit=100)
    with pytest.warns(SearchWarning, match="(?s)quick lightgbm.*crashed.*exit code 3"):
        model.fit(*numbers())
    assert model.leaderboard_.sort_values("trial").origin.tolist() == ["default", "fallback"]
    assert model.score(*numbers()) > 0.8
    wait_until(lambda: has_ended(int((tmp_path / "child").read_text())))


def test_memory_is_counted_over_a_tree_of_processes_and_shared_pages_once():
    code = """
import os, sys
held = b"x" * 100_000_000
for _ in range(3):
    if not os.fork():
        break
else:
    print(flush=True)
sys.stdin.read()
"""
    command = ["sh", "-c", '"$0" -S -c "$1"; exit', sys.executable, code]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as launcher:
        launcher.stdout.readline()
        assert ProcessTrees().uses_more_than(launcher.pid, 90e6)
        assert not ProcessTrees().uses_more_than(launcher.pid, 200e6)
    assert not ProcessTrees().uses_more_than(launcher.pid, 0)


def test_a_fold_that_ran_out_of_time_in_this_process_is_stopped(monkeypatch):
    threads = []
    monkeypatch.setattr(Linear, "learn", never_ending(threads))
    with pytest.warns(SearchWarning, match="too short"):
        quick({"num->target": "linear"}, time_limit=1.2, max_trials=None).fit(*numbers())
    wait_until(lambda: not any(thread.is_alive() for thread in threads))


def test_a_stopped_thread_gets_no_work_until_it_returns():
    entered, release, pool = threading.Event(), threading.Event(), InlinePool(detached=True)
    pool.install(SimpleNamespace(run=lambda _: entered.set() or release.wait()))
    pool.submit(FoldTask(b"", 0))
    entered.wait()
    pool.restart()
    assert not pool.ready()
    release.set()
    wait_until(lambda: pool.ready() == [pool])


def test_a_thread_is_not_stopped_in_the_middle_of_an_import(tmp_path, monkeypatch):
    source = "import time\nfor _ in range(20): time.sleep(0.01)\nis_whole = True"
    (tmp_path / "slow_to_import.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)

    def import_and_go_on():
        import slow_to_import  # noqa: F401

        while True:
            time.sleep(0.01)

    call = BackgroundCall(import_and_go_on)
    wait_until(lambda: "slow_to_import" in sys.modules)
    call.stop()
    wait_until(lambda: not call.is_running())
    assert sys.modules.pop("slow_to_import").is_whole


def test_ctrl_c_keeps_the_best_model(tmp_path):
    code = """
import signal, sys
from support import *
signal.signal(signal.SIGINT, signal.default_int_handler)
model = quick(DAWDLING, time_limit=600, max_trials=None, n_jobs=2, store=sys.argv[1])
print(model.fit(*numbers()).score(*numbers()))
"""
    process = python(code, tmp_path, start_new_session=True)
    wait_until((tmp_path / "trials" / "000003.trial").exists)
    os.killpg(process.pid, signal.SIGINT)
    assert float(output_of(process)) > 0.9


@pytest.fixture
def sigterms():
    """The signals that a handler of the caller's has got. That handler must be back at the end."""
    received = []

    def handler(number, _):
        received.append(number)

    before = signal.signal(signal.SIGTERM, handler)
    yield received
    assert signal.signal(signal.SIGTERM, before) is handler


class Terminates(LogisticRegression):
    def fit(self, X, y):
        assert list(Path(os.environ["TMPDIR"]).iterdir())
        signal.raise_signal(signal.SIGTERM)


def test_sigterm_keeps_the_best_model_and_leaves_no_folder(table, sigterms, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setattr("tempfile.tempdir", None)
    X, y = table[0][["size", "note"]], table[1] > 0
    space = {"text->num": "operate.drop", "num->target": ["linear", Terminates()]}
    with pytest.warns(SearchWarning, match="interrupted"):
        model = quick(space, max_trials=50).fit(X, y)
    assert len(model.leaderboard_) == 2 and model.score(X, y) > 0.7
    assert sigterms == [signal.SIGTERM] and not list(tmp_path.iterdir())


def test_only_the_first_sigterm_interrupts(sigterms):
    with SigtermAsInterrupt():
        with pytest.raises(KeyboardInterrupt, match="SIGTERM"):
            signal.raise_signal(signal.SIGTERM)
        signal.raise_signal(signal.SIGTERM)
    assert len(sigterms) == 2


def test_fit_works_outside_the_main_thread_where_no_handler_can_be_set():
    call = BackgroundCall(lambda: quick({"num->target": "linear"}).fit(*numbers()))
    assert call.future.result().score(*numbers()) > 0.9


def test_the_default_timed_search_from_end_to_end(table, tmp_path):
    """Only `max_trials` is set, to end it. A slow machine has the whole default time limit."""
    X, y = table
    before = set(psutil.Process().children())
    model = AutoFlowClassifier(max_trials=5, verbose=0).fit(X[:180], y[:180] > 0)
    assert math.isfinite(model.time_limit)
    board = model.leaderboard_
    assert set(board.origin) <= {"portfolio", "longer", "optuna"} and board.error.isna().all()
    assert board.weight[board.status == "complete"].sum() == pytest.approx(1)
    assert model.score(X[180:], y[180:] > 0) > 0.75
    model.save(tmp_path / "model")
    assert (load(tmp_path / "model").predict_proba(X) == model.predict_proba(X)).all()
    assert set(psutil.Process().children()) <= before

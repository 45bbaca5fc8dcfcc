import os
import signal
import threading

import pandas as pd
import pytest
from distributed import Client, LocalCluster
from sklearn.base import clone
from support import DAWDLING, Hangs, never_ending, numbers, quick, wait_until, workflow_for

from autoflow import load
from autoflow.exceptions import SearchWarning
from autoflow.manager.target import read_target
from autoflow.search.evaluation.fold_task import FoldTask, SharedData, sendable
from autoflow.search.execution.cluster import DaskPool


@pytest.fixture(scope="module")
def cluster():
    options = {
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
        "silence_logs": 50,
    }
    with LocalCluster(n_workers=2, **options) as started:
        yield started


@pytest.fixture
def client(cluster):
    with Client(cluster) as connected:
        connected.wait_for_workers(2)
        yield connected


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs two cores")
def test_dask_and_local_runs_agree(client, table, tmp_path):
    X, y = table
    local = quick("seed", max_trials=4, n_jobs=2).fit(X, y > 0)
    remote = clone(quick("seed", max_trials=4, client=client)).fit(X, y > 0)
    pd.testing.assert_frame_equal(
        *(
            m.leaderboard_.drop(columns=["fit_time", "predict_time", "finish_time"])
            for m in (local, remote)
        )
    )
    remote.save(tmp_path / "model")
    assert load(tmp_path / "model").client is None


def test_several_targets_agree_with_a_local_run(client):
    X, _ = numbers()
    y = pd.DataFrame({"sum": X.a + X.b, "product": (X.a * X.c).where(X.b < 1)})
    space = {"num->target": [{"_name": "extra_trees", "n_estimators": 10}, "linear"]}
    settings = {"regression": True, "max_trials": 2, "cv": 2}
    remote = quick(space, client=client, **settings).fit(X, y)
    assert set(remote.leaderboard_.joint) == {True, False}
    assert remote.predict(X) == pytest.approx(quick(space, **settings).fit(X, y).predict(X))


def test_a_lost_worker_costs_only_its_trial(client, tmp_path):
    victim = next(iter(client.run(os.getpid).values()))

    def kill():
        wait_until((tmp_path / "trials" / "000002.trial").exists)
        os.kill(victim, signal.SIGKILL)

    threading.Thread(target=kill, daemon=True).start()
    model = quick(DAWDLING, max_trials=20, client=client, store=tmp_path).fit(*numbers())
    assert len(model.leaderboard_) == 20
    assert model.leaderboard_.error.notna().sum() <= 2
    assert victim not in client.run(os.getpid).values()


def test_a_hung_worker_is_restarted(client):
    before = set(client.nthreads())
    model = quick(
        {"num->target": [Hangs(), "linear"]}, max_trials=3, client=client, trial_time_limit=2
    ).fit(*numbers())
    assert model.leaderboard_.dropna(subset="error").learner.tolist() == ["Hangs"]
    wait_until(lambda: set(client.nthreads()) - before)


def test_closing_the_pool_stops_the_fold_on_its_worker(monkeypatch):
    threads = []
    monkeypatch.setattr(Hangs, "fit", never_ending(threads))
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with LocalCluster(n_workers=1, processes=False, **options) as local, Client(local) as client:
        pool = DaskPool(client)
        X, y = numbers()
        workflow = workflow_for({"num->target": Hangs()}, X, y)
        target = read_target(y, "classification")
        pool.install(SharedData(workflow.schema.read(X), ("num",), target, (), 0))
        wait_until(pool.ready)
        pool.ready()[0].submit(FoldTask(sendable(workflow.workflow), None))
        wait_until(lambda: threads)
        pool.close()
        wait_until(lambda: not threads[0].is_alive())
        assert client.submit(sum, [1, 2]).result() == 3


def test_a_hung_worker_with_no_nanny_is_named_and_the_trials_are_kept(monkeypatch):
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    release = threading.Event()
    monkeypatch.setattr(Hangs, "fit", lambda *_: release.wait())
    space = {"num->target": ["linear", Hangs()]}
    with LocalCluster(n_workers=1, processes=False, **options) as local, Client(local) as client:
        try:
            with pytest.warns(SearchWarning, match="hung in a trial, and has no nanny"):
                model = quick(space, max_trials=5, client=client, trial_time_limit=3).fit(
                    *numbers()
                )
        finally:
            release.set()
    assert model.score(*numbers()) > 0.9

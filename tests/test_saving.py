"""The saved model, and pickles of estimators."""

import copy
import json
import os
import pickle
import pickletools
import runpy
import zipfile

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from support import ROOT, mixed_table, numbers, output_of, python, quick, rewrite

import hdl
from autoflow import AutoFlowClassifier, load
from autoflow.exceptions import AutoFlowWarning
from autoflow.pipeline import component, loss
from autoflow.saving.document import FORMAT


class Marks(LogisticRegression):
    """Tells when it is unpickled once fitted."""

    unpickled = 0
    is_broken = False

    def __setstate__(self, state):
        Marks.unpickled += 1
        if Marks.is_broken and "coef_" in state:
            raise ImportError("No module named 'gone'")
        super().__setstate__(state)


def with_manifest(path, **changes):
    rewrite(path, {"manifest.json": lambda data: json.dumps(json.loads(data) | changes)})


@pytest.fixture
def saved(classifier, tmp_path):
    classifier.save(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def with_own_step(tmp_path):
    quick({"num->target": Marks()}).fit(*numbers()).save(tmp_path / "own")
    return tmp_path / "own"


def test_round_trip_and_manifest(classifier, saved, table):
    model = load(saved, trusted=False)
    np.testing.assert_array_equal(model.predict_proba(table[0]), classifier.predict_proba(table[0]))
    pd.testing.assert_frame_equal(model.leaderboard_, classifier.leaderboard_)
    assert list(saved.parent.iterdir()) == [saved]
    archive = zipfile.ZipFile(saved)
    manifest = json.loads(archive.read("manifest.json"))
    assert manifest["format_version"] == FORMAT and manifest["pickles"] == []
    assert all(hdl.parse(workflow["hdl"]).edges for workflow in manifest["workflows"])
    assert not any(b"autoflow." in archive.read(name) for name in archive.namelist())


def test_saving_a_loaded_model_gives_the_same_file(saved, tmp_path):
    load(saved).save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


def test_a_new_process_loads_it_with_no_pickle(regressor, table, tmp_path):
    regressor.save(tmp_path / "model")
    code = """
import sys, autoflow, support
sys.addaudithook(lambda event, _: event == "pickle.find_class" and sys.exit(1))
model = autoflow.load(sys.argv[1], trusted=False)
print(model.predict_interval(support.mixed_table()[0]).sum())
"""
    total = float(output_of(python(code, tmp_path / "model")))
    assert total == pytest.approx(regressor.predict_interval(table[0]).sum())


@pytest.mark.filterwarnings("error", "ignore::autoflow.exceptions.LeakWarning")
def test_other_library_versions_matter_only_to_pickles(saved, with_own_step):
    for path in (saved, with_own_step):
        with_manifest(path, libraries={"scikit-learn": "0.3"})
    load(saved)
    with pytest.warns(AutoFlowWarning, match=r"Marks.*scikit-learn 0\.3"):
        load(with_own_step, trusted=True)


def test_a_file_that_cannot_be_read_names_the_cause(saved):
    with_manifest(saved, format_version=99)
    with pytest.raises(ValueError, match="newer"):
        load(saved)
    saved.write_bytes(saved.read_bytes()[:-500])
    with pytest.raises(ValueError, match="cut short"):
        load(saved)
    with pytest.raises(ValueError, match="no such file"):
        load(saved.parent)


def test_without_trust_a_pickle_is_refused_by_name(with_own_step):
    manifest = json.loads(zipfile.ZipFile(with_own_step).read("manifest.json"))
    assert {own["step"] for own in manifest["pickles"]} == {"Marks"}
    with_manifest(with_own_step, pickles=[])
    before = Marks.unpickled
    with pytest.raises(ValueError, match="Marks.*trusted=True"):
        load(with_own_step)
    with pytest.raises(ValueError, match="Marks.*trusted=True"):
        quick().fit(*numbers(), start_from=with_own_step)
    assert Marks.unpickled == before
    assert load(with_own_step, trusted=True).score(*numbers()) > 0.9 and Marks.unpickled > before


def test_refit_is_the_way_forward_when_fitted_objects_cannot_be_read(with_own_step, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(Marks, "is_broken", True)
        with pytest.raises(ValueError, match=r"Marks.*No module named 'gone'.*True\).refit"):
            load(with_own_step, trusted=True)
        model = load(with_own_step, fitted=False, trusted=True)
    X, y = numbers(seed=1)
    assert model.refit(X, 1 - y).score(X, 1 - y) > 0.9


def test_refit_keeps_the_members_and_their_weights(classifier, saved):
    X, y = mixed_table(seed=1)
    model = load(saved, fitted=False, trusted=False).refit(X, y < 0)
    assert model.score(X, y < 0) > 0.85 < model.best_workflow_.score(X, y < 0)
    assert model.leaderboard_.weight.tolist() == classifier.leaderboard_.weight.tolist()


def test_the_training_rows_are_not_saved(tmp_path):
    X, y = numbers(2000)
    X["who"] = [f"person {n}" for n in range(2000)]
    space = {"_extends": "auto", "num,extra->target": {"_name": "lightgbm", "n_estimators": 5}}
    quick(space).fit(X, y).save(tmp_path / "model")
    archive = zipfile.ZipFile(tmp_path / "model")
    data = b"".join(map(archive.read, archive.namelist()))
    assert b"person 17" not in data
    assert sum(v.tobytes() in data or str(v).encode() in data for v in X.a.to_numpy()) < 200


def test_a_failed_save_keeps_the_old_file(classifier, saved, monkeypatch):
    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", lambda _: open(saved.parent))  # noqa: SIM115
    with pytest.raises(OSError):
        classifier.save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


class Accuracy:
    """A metric that is only code, and tells when it is unpickled."""

    unpickled = 0
    is_broken = False

    def __call__(self, model, X, y):
        return np.mean(model.predict(X) == y)

    def __reduce__(self):
        return unpickle_accuracy, ()


def unpickle_accuracy():
    Accuracy.unpickled += 1
    if Accuracy.is_broken:
        raise ImportError("No module named 'gone'")
    return Accuracy()


@pytest.fixture(scope="module")
def with_own_metric(tmp_path_factory):
    model = quick({"num->target": "linear"}, metric=Accuracy()).fit(*numbers())
    model.save(path := tmp_path_factory.mktemp("metric") / "model")
    return path, model.predict(numbers()[0])


def test_a_metric_that_is_code_is_not_run_and_not_lost(with_own_metric, tmp_path):
    (path, predicted), (X, y), before = with_own_metric, numbers(), Accuracy.unpickled
    model = load(path)
    for same in (model, copy.deepcopy(model), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(same.predict(X), predicted)
        same.save(tmp_path / "again")
        assert (tmp_path / "again").read_bytes() == path.read_bytes()
    with pytest.warns(AutoFlowWarning, match="Accuracy.*not loaded.*trusted=True"):
        assert model.evaluate(X, y)["accuracy"] == np.mean(predicted == y)
    for train in (model.refit, model.fit, clone(model).fit, model.calibrate):
        with pytest.raises(ValueError, match="needs the model's metric.*trusted=True"):
            train(X, y)
    assert model.set_params(metric="accuracy").refit(X, y).score(X, y) > 0.9
    assert Accuracy.unpickled == before
    assert isinstance(load(tmp_path / "again", trusted=True).metric, Accuracy)


def test_a_metric_whose_code_is_gone_does_not_stop_predictions(with_own_metric, monkeypatch):
    monkeypatch.setattr(Accuracy, "is_broken", True)
    (path, predicted), (X, y) = with_own_metric, numbers()
    model = load(path, trusted=True)
    np.testing.assert_array_equal(model.predict(X), predicted)
    with pytest.raises(ValueError, match="metric.*No module named 'gone'"):
        model.refit(X, y)


def test_the_steps_of_an_untrusted_model_stay_untrusted_in_a_copy(saved):
    def trust_of(workflow):
        return workflow.steps_[workflow.workflow.learner_edge.key].trusted

    model = load(saved)
    copies = copy.deepcopy(model).best_workflow_, pickle.loads(pickle.dumps(model.best_workflow_))
    assert not any(map(trust_of, (model.best_workflow_, *copies)))
    assert trust_of(copy.deepcopy(load(saved, trusted=True)).best_workflow_)


class Tuned(AutoFlowClassifier):
    """A user's subclass."""


def test_a_subclass_is_pickled_as_itself_and_saved_as_its_base(tmp_path):
    model = Tuned(**quick({"num->target": "linear"}).get_params()).fit(*numbers())
    assert type(pickle.loads(pickle.dumps(model))) is Tuned
    model.save(tmp_path / "model")
    assert type(load(tmp_path / "model")) is AutoFlowClassifier


def modules_named(data):
    codes = pickletools.genops(data)
    return {name.split()[0] for code, name, _ in codes if code.name == "GLOBAL"}


def test_a_pickle_names_no_private_module(classifier, table):
    for model in (classifier, classifier.best_workflow_):
        data = pickle.dumps(model, protocol=3)
        assert modules_named(data) == {"autoflow"}
        for again in (pickle.loads(data), copy.deepcopy(model)):
            np.testing.assert_array_equal(*(m.predict_proba(table[0]) for m in (again, model)))
    exec(classifier.best_workflow_.to_code(), written := {})
    others = [
        *(classifier.data_manager_, classifier.workflow_space_, written["pipeline"]),
        *(classifier.best_workflow_.steps_, component("knn"), loss("pinball loss", level=0.9)),
    ]
    data = pickle.dumps(others, protocol=3)
    assert modules_named(data) == {"autoflow", "autoflow.pipeline", "sklearn.pipeline"}
    manager, space, *_, pinball = pickle.loads(data)
    assert manager.column2feature_groups == classifier.data_manager_.column2feature_groups
    assert space.to_dict() == classifier.workflow_space_.to_dict() and pinball == others[-1]


def test_a_pickle_keeps_a_lambda_and_attributes_of_the_users():
    model = quick(metric=make_scorer(lambda y, guess: 7.0))
    model.note = "mine"
    again = pickle.loads(pickle.dumps(model))
    assert again.note == "mine" and not hasattr(again, "classes_")
    assert again.metric(LogisticRegression().fit(*numbers()), *numbers()) == 7


def test_the_reference_of_the_format_is_up_to_date():
    written = (ROOT / "docs" / "format-reference.md").read_text(encoding="utf-8")
    tables = runpy.run_path(ROOT / "docs" / "format_tables.py")
    assert tables["reference"]() == written, "run docs/make.py"

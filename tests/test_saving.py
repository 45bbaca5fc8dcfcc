import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from golden.make import SEARCH, TARGETS
from support import mixed_table, numbers, quick

import hdl
from autoflow import DataManager, HDL_Constructor, load, pickling, read_table

GOLDEN = sorted((Path(__file__).parent / "golden").glob("format*"))


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        parts = {each: archive.read(each) for each in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for each, data in (parts | {name: change(parts[name])}).items():
            archive.writestr(each, data)


def with_manifest(path, **changes):
    rewrite(path, "manifest.json", lambda data: json.dumps(json.loads(data) | changes))


@pytest.fixture
def saved(classifier, tmp_path):
    classifier.save(tmp_path / "model")
    return tmp_path / "model"


def test_round_trip_and_manifest(classifier, saved, table):
    model = load(saved)
    np.testing.assert_array_equal(model.predict_proba(table[0]), classifier.predict_proba(table[0]))
    pd.testing.assert_frame_equal(model.leaderboard_, classifier.leaderboard_)
    assert list(saved.parent.iterdir()) == [saved]
    manifest = json.loads(zipfile.ZipFile(saved).read("manifest.json"))
    assert manifest["format_version"] == 1 and "lightgbm" in manifest["libraries"]
    assert all(hdl.parse(workflow["hdl"]).edges for workflow in manifest["workflows"])


def test_a_file_that_cannot_be_read_names_the_cause(saved):
    with_manifest(saved, libraries={"lightgbm": "1.0"})
    with pytest.warns(UserWarning, match="lightgbm 1.0"):
        load(saved)
    with_manifest(saved, format_version=99)
    with pytest.raises(ValueError, match="newer"):
        load(saved)
    saved.write_bytes(saved.read_bytes()[:-500])
    with pytest.raises(ValueError, match="cut short"):
        load(saved)


def test_refit_is_the_way_forward_when_fitted_objects_cannot_be_read(classifier, saved):
    rewrite(saved, "fitted.pkl", lambda _: b"cgone\nBooster\n.")
    with pytest.raises(ValueError, match=r"No module named 'gone'.*fitted=False\).refit"):
        load(saved)
    X, y = mixed_table(seed=1)
    model = load(saved, fitted=False).refit(X, y < 0)
    assert model.score(X, y < 0) > 0.85 < model.best_workflow_.score(X, y < 0)
    assert model.leaderboard_.weight.tolist() == classifier.leaderboard_.weight.tolist()


def test_the_training_rows_are_not_saved(tmp_path):
    X, y = numbers(2000)
    X["who"] = [f"person {n}" for n in range(2000)]
    quick().fit(X, y).save(tmp_path / "model")
    archive = zipfile.ZipFile(tmp_path / "model")
    data = b"".join(map(archive.read, archive.namelist()))
    assert b"person 17" not in data
    assert sum(value.tobytes() in data for value in X.a.to_numpy()) < 5


def test_a_failed_save_keeps_the_old_file(classifier, saved, monkeypatch):
    before = saved.read_bytes()
    monkeypatch.setattr(pickling.os, "fsync", lambda _: open(saved.parent))  # noqa: SIM115
    with pytest.raises(OSError):
        classifier.save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]


def test_a_renamed_class_still_loads(monkeypatch):
    monkeypatch.setitem(
        pickling.MOVED, ("autoflow.old", "Manager"), (DataManager.__module__, "DataManager")
    )
    assert pickling.loads(b"cautoflow.old\nManager\n.") is DataManager


@pytest.mark.filterwarnings("ignore:.*other library versions")
@pytest.mark.parametrize("folder", GOLDEN, ids=lambda path: path.name)
class TestGoldenFiles:
    @pytest.mark.parametrize("task", TARGETS)
    def test_model(self, folder, task, tmp_path):
        rows, model = pd.read_csv(folder / "rows.csv"), load(folder / f"{task}.autoflow")
        predicted = (
            model.predict_interval(rows) if task == "regression" else model.predict_proba(rows)
        )
        np.testing.assert_allclose(predicted, np.load(folder / f"{task}.npy"), rtol=1e-4, atol=1e-5)
        assert len(model.best_workflow_.predict(rows)) == len(rows)
        model.report(tmp_path / "report.html")

    def test_every_component(self, folder):
        rows = pd.read_csv(folder / "rows.csv")
        with zipfile.ZipFile(folder / "components.zip") as archive:
            for name in archive.namelist():
                workflow, expected = pickling.loads(archive.read(name))
                np.testing.assert_allclose(
                    workflow.predict(rows[:10]), expected, rtol=1e-3, atol=1e-3, err_msg=name
                )

    def test_store(self, folder, tmp_path):
        shutil.unpack_archive(folder / "store.zip", tmp_path)
        stored = {path: path.read_bytes() for path in tmp_path.glob("trials/*.pkl")}
        rows = read_table(folder / "rows.csv")
        model = quick(**SEARCH, max_trials=len(stored) + 1, store=tmp_path).fit(
            rows, TARGETS["classification"](rows.pop("y"))
        )
        assert len(model.leaderboard_) == len(stored) + 1
        assert stored and all(path.read_bytes() == data for path, data in stored.items())

    def test_space(self, folder):
        space = HDL_Constructor(folder / "space.yaml").build(DataManager(folder / "rows.csv", "y"))
        assert space.to_dict() == hdl.read(folder / "space.yaml")

"""The files of release 95a88aa open whole, and predict what they did."""

import json
import pickle
import shutil
import sys
import zipfile
from functools import partial
from importlib.util import find_spec

import joblib
import numpy as np
import pandas as pd
import pytest
from golden import cases
from golden.cases import OWN, assert_predicts
from sklearn.base import clone
from support import output_of, python, quick, rewrite
from typer.testing import CliRunner

import autoflow
import hdl
from autoflow import AutoFlowClassifier, DataManager, HDL_Constructor, read_table
from autoflow.cli import app
from autoflow.migrations.format1 import converting
from autoflow.pipeline import component
from autoflow.saving import codec
from autoflow.saving.document import FORMAT

pytestmark = pytest.mark.filterwarnings("ignore:.*other library versions", "ignore:Trying to unp")

load = partial(autoflow.load, trusted=True)
FOLDER = cases.HERE / "format1"
WORKFLOWS, MODELS, PANDAS2, STORES, STEPS = (
    cases.archive(FOLDER / f"{name}.tar.xz")
    for name in ("workflows", "models", "pandas2", "stores", "steps")
)
NEEDS = {"catboost": ["catboost"], "xgboost": ["xgboost"], "extras": ["catboost", "xgboost"]}
NEW_ROWS = cases.rows()[2]


def named(files, ending):
    """The cases, but for those whose library is not installed."""
    names = (name.removesuffix(ending) for name in files if name.endswith(ending))
    return [name for name in names if all(map(find_spec, NEEDS.get(name.partition("-")[0], ())))]


def assert_is_whole(model, name, files=MODELS):
    X = cases.models()[name][1](NEW_ROWS)
    assert_predicts(model, X, files[f"{name}.npy"])
    assert_predicts(model.best_workflow_, X, files[f"{name}.best.npy"])


@pytest.fixture
def written(tmp_path):
    def write(name, files=MODELS):
        (tmp_path / name).write_bytes(files[f"{name}.autoflow"])
        return tmp_path / name

    return write


@pytest.mark.parametrize("name", named(WORKFLOWS, ".pkl"))
def test_every_component(name):
    """It is converted to data, which then is written and read again."""
    workflow = codec.loads(codec.dumps(converting.loads(WORKFLOWS[f"{name}.pkl"])), trusted=False)
    assert_predicts(workflow, NEW_ROWS, WORKFLOWS[f"{name}.npy"])


@pytest.mark.parametrize("name", [n for n in named(WORKFLOWS, ".pkl") if "-0-regression" in n])
def test_every_component_in_a_plain_pickle(name):
    assert_predicts(pickle.loads(WORKFLOWS[f"{name}.pkl"]), NEW_ROWS, WORKFLOWS[f"{name}.npy"])


@pytest.mark.parametrize("name", named(STEPS, ".pkl"))
def test_a_plain_pickle_of_a_pipeline_or_a_step(name):
    step = pickle.loads(pickle.dumps(pickle.loads(STEPS[f"{name}.pkl"])))
    found = (cases.predictions if hasattr(step, "predict") else cases.numbers_from)(step, NEW_ROWS)
    np.testing.assert_allclose(found, cases.array(STEPS[f"{name}.npy"]), 1e-4, 1e-4)


def test_the_first_golden_components():
    rows = pd.read_csv(FOLDER / "rows.csv")[:10]
    with zipfile.ZipFile(FOLDER / "components.zip") as archive:
        for name in ("lightgbm", "encode.gap", "formula", "random_forest"):
            workflow, expected = converting.loads(archive.read(name))
            np.testing.assert_allclose(workflow.predict(rows), expected, 1e-3, 1e-3, err_msg=name)


@pytest.mark.parametrize("name", named(MODELS, ".autoflow"))
def test_a_model_opens_and_is_saved_as_data(name, written):
    if name == "notebook" and sys.version_info[:2] != (3, 11):
        with pytest.raises(ValueError, match=r"under Python 3\.11"):
            load(written(name))
        return
    load(path := written(name)).save(path)
    assert json.loads(zipfile.ZipFile(path).read("manifest.json"))["format_version"] == FORMAT
    if name in OWN:
        with pytest.raises(ValueError, match=OWN[name]):
            load(path, trusted=False)
    assert_is_whole(load(path, trusted=name in OWN), name)


@pytest.mark.parametrize("name", named(PANDAS2, ".autoflow"))
def test_time_zones_of_pandas_2(name, written):
    assert_is_whole(load(written(name, PANDAS2)), name, PANDAS2)
    assert_is_whole(pickle.loads(PANDAS2[f"{name}.pkl"]), name, PANDAS2)


def test_a_library_that_an_old_pickle_names_stays_as_absent_as_it_was():
    def installed():
        return [name for name in ("skrub", "pytz") if find_spec(name)]

    before, unfitted = installed(), (AutoFlowClassifier(), component("encode.label"))
    assert installed() == before and unfitted
    pickle.loads(WORKFLOWS["encode.gap-0-regression.pkl"])
    pickle.loads(PANDAS2["zone.pkl"])
    assert installed() == before
    assert not [hook for hook in sys.meta_path if hook.__module__.startswith("autoflow")]


@pytest.mark.parametrize("name", ["stack", "own_steps", "scorer", "labels", "zone"])
def test_a_plain_pickle_opens(name):
    model = pickle.loads(MODELS[f"{name}.pkl"])
    assert_is_whole(model, name)
    assert model.get_params().keys() == type(model)().get_params().keys()


def test_joblib_opens_one_in_a_new_process(tmp_path):
    (tmp_path / "old").write_bytes(MODELS["threshold.joblib"])
    code = "import joblib, sys; joblib.dump(joblib.load(sys.argv[1]), sys.argv[1])"
    output_of(python(code, tmp_path / "old"))
    assert b"autoflow.model" not in (tmp_path / "old").read_bytes()
    assert_is_whole(joblib.load(tmp_path / "old"), "threshold")


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_a_model_of_the_preset_can_do_all_that_it_could(task, tmp_path):
    rows, model = pd.read_csv(FOLDER / "rows.csv"), load(FOLDER / f"{task}.autoflow")
    predict = model.predict_interval if task == "regression" else model.predict_proba
    np.testing.assert_allclose(predict(rows), np.load(FOLDER / f"{task}.npy"), 1e-4, 1e-4)
    assert len(model.leaderboard_) == len(model.study_.trials) == 3
    assert model.best_score_ == model.leaderboard_.score.max()
    assert "size" in model.data_manager_.describe().column.tolist()
    assert "target" in model.workflow_space_.draw().source + model.draw().source
    compile(model.best_workflow_.to_code(), "workflow", "exec")
    model.report(tmp_path / "report.html")


def test_an_old_model_can_be_refitted(written):
    X, y, _ = cases.rows()
    model = load(written("stack"), fitted=False).refit(X, -y)
    assert model.score(X, -y) > 0.5


def test_format_1_is_refused_without_trust(written):
    with pytest.raises(ValueError, match="format 1.*trusted=True"):
        autoflow.load(written("array"))


def test_code_from_another_python_is_refused(written):
    def from_the_future(data):
        return json.dumps(json.loads(data) | {"libraries": {"python": "4.0.1"}})

    rewrite(path := written("notebook"), {"manifest.json": from_the_future})
    with pytest.raises(ValueError, match=r"Squares.*under Python 4\.0"):
        load(path)


def test_a_step_opens_in_a_new_process_that_lacks_the_libraries_that_it_names(tmp_path):
    (tmp_path / "old").write_bytes(STEPS["encode.gap.pkl"])
    code = """
import importlib.machinery, pickle, sys
find = importlib.machinery.PathFinder.find_spec
importlib.machinery.PathFinder.find_spec = lambda n, *more: None if n == "skrub" else find(n, *more)
print(pickle.load(open(sys.argv[1], "rb")).n_components, "skrub" in sys.modules)
"""
    assert output_of(python(code, tmp_path / "old")).split() == ["3", "False"]


def test_a_store_of_the_preset_resumes(tmp_path):
    shutil.unpack_archive(FOLDER / "store.zip", tmp_path)
    rows = read_table(FOLDER / "rows.csv")
    y = np.digitize(rows.pop("y"), [-1, 1])
    old = load(FOLDER / "classification.autoflow").leaderboard_.set_index("trial")
    files = {path: path.read_bytes() for path in tmp_path.glob("trials/*")}
    model = quick(cv=2, metric="balanced_accuracy", max_trials=4, store=tmp_path).fit(rows, y)
    assert all(path.read_bytes() == data for path, data in files.items())
    board = model.leaderboard_.set_index("trial")
    assert len(board) == 4 and board.finish_time[old.index].equals(old.finish_time)
    assert model.score(rows, y) > 0.7


@pytest.mark.parametrize("name", named(STORES, ".npy"))
def test_a_store_resumes(name, tmp_path):
    cases.unpack(STORES, tmp_path)
    model, arguments = cases.stores()[name]
    for trials in (3, 4):
        model.set_params(store=tmp_path / name, max_trials=trials).fit(**arguments)
        scores = model.leaderboard_.score
        assert len(scores) == trials and np.isin(cases.array(STORES[f"{name}.npy"]), scores).all()
        for fitted in (model, model.best_workflow_):
            assert fitted.score(arguments["X"], arguments["y"]) > 0.7
    model.to_onnx(tmp_path / "model.onnx")


def test_a_store_goes_on_with_an_edited_space(tmp_path):
    cases.unpack(STORES, tmp_path)
    cases.assert_resumes_with_an_edited_space(tmp_path, cases.array(STORES["binary.npy"]))


def test_a_store_that_was_made_for_another_search_is_refused_and_left_as_it_is(tmp_path):
    cases.unpack(STORES, tmp_path)
    model, arguments = cases.stores()["binary"]
    X = arguments["X"]
    for cause, settings, changes in [
        (r"table \(columns \['size'\]", {}, {"X": X.assign(size=X["size"] + 1)}),
        (r"table \(columns \['city'\]", {}, {"X": X.assign(city=X.city + "!")}),
        (r"table \(columns \['age'\]", {}, {"column_descriptions": {"ignore": "age"}}),
        ("column groups", {}, {"column_descriptions": {"cat": "code"}}),
        ("target", {}, {"y": arguments["y"][::-1]}),
        ("metric", {"metric": "roc_auc"}, {}),
        ("cv", {"cv": 3}, {}),
    ]:
        with pytest.raises(ValueError, match=f"another {cause}"):
            clone(model).set_params(store=tmp_path / "binary", **settings).fit(
                **arguments | changes
            )
    assert all((tmp_path / entry).read_bytes() == data for entry, data in STORES.items())


@pytest.mark.parametrize("name", ["os\nmkdir", "numpy\nload"])
def test_a_store_runs_no_code_for_a_space_of_built_in_steps(name, tmp_path):
    cases.unpack(STORES, tmp_path)
    (tmp_path / "binary/setup.pkl").write_text(f"c{name}\n(V{(tmp_path / 'ran').as_posix()}\ntR.")
    model, arguments = cases.stores()["binary"]
    with pytest.raises(ValueError, match="would run"):
        model.set_params(store=tmp_path / "binary").fit(**arguments)
    assert not (tmp_path / "ran").exists()


def test_a_command_resumes_a_store_only_with_trust(tmp_path):
    cases.unpack(STORES, tmp_path)
    command = ["fit", FOLDER / "rows.csv", "--target", "y", "--store", tmp_path / "binary"]
    result = CliRunner().invoke(app, [*map(str, command), "--output", str(tmp_path / "model")])
    assert result.exit_code == 1 and "format 1" in result.stderr and "--trusted" in result.stderr


def test_a_space_reads_as_it_was_written():
    space = HDL_Constructor(FOLDER / "space.yaml").build(DataManager(FOLDER / "rows.csv", "y"))
    assert space.to_dict() == hdl.read(FOLDER / "space.yaml")

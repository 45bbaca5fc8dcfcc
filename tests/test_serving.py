"""Predicting from threads and from a small process, and the ONNX file."""

import json
import multiprocessing
import os
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.preprocessing import StandardScaler
from support import TO_NUMBERS, mixed_table, numbers, output_of, python, quick, run_onnx
from threadpoolctl import threadpool_info, threadpool_limits

from autoflow import load
from autoflow.exceptions import AutoFlowWarning
from autoflow.model import model as model_module

LINEAR = {"highR_nan,nan,num,cat,date,text->target": f"{TO_NUMBERS}|linear"}
ONE_HOT = {"cat,nan->target": "encode.one_hot|linear"}


@pytest.fixture
def exported(tmp_path):
    def run(model, frame):
        model.to_onnx(tmp_path / "model.onnx")
        return run_onnx(tmp_path / "model.onnx", frame)

    return run


def test_threads_get_the_serial_answers_and_keep_their_settings(regressor, tmp_path):
    regressor.save(tmp_path / "model")
    model = load(tmp_path / "model").set_params(n_jobs=2)
    batches = [mixed_table(rows, seed)[0] for seed, rows in enumerate([300, 1, 250, 7] * 3)]
    with threadpool_limits(2), ThreadPoolExecutor(4) as pool:
        before = {library["filepath"]: library["num_threads"] for library in threadpool_info()}
        found = list(pool.map(model.predict, batches))
        after = {library["filepath"]: library["num_threads"] for library in threadpool_info()}
    assert before.items() <= after.items()
    for batch, predicted in zip(batches, found):
        np.testing.assert_allclose(predicted, regressor.predict(batch), atol=1e-5)


def test_a_row_is_predicted_alike_alone_and_in_any_batch(classifier, monkeypatch):
    X = mixed_table(150, seed=3)[0]
    together = classifier.predict_proba(X)
    alone = [classifier.predict_proba(X[at : at + 1])[0] for at in range(10)]
    np.testing.assert_allclose(alone, together[:10], atol=1e-6)
    monkeypatch.setattr(model_module, "_BATCH_ROWS", 40)
    np.testing.assert_allclose(classifier.predict_proba(X), together, atol=1e-6)


def test_the_session_predicts_what_the_members_own_code_does(classifier, table):
    model, rows = classifier._fitted.model, classifier._read(table[0])
    means = [np.mean([fold.predict(rows) for fold in m.folds], axis=0) for m in model.members]
    np.testing.assert_allclose(
        model.predict(rows, threads=2), model.combine(means, rows), atol=1e-5
    )


def test_serving_needs_no_training_library_no_home_folder_and_no_telemetry(
    regressor, table, tmp_path
):
    regressor.save(tmp_path / "model")
    table[0][:5].to_pickle(tmp_path / "rows")
    code = """if True:
        import json, os, sys
        os.environ["HOME"] = os.environ["USERPROFILE"] = sys.argv[1] + "/model/home"
        os.environ.pop("ORT_DISABLE_TELEMETRY")
        import autoflow, pandas
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1" and "onnxruntime" not in sys.modules
        model = autoflow.load(sys.argv[1] + "/model", trusted=False)
        rows = pandas.read_pickle(sys.argv[1] + "/rows")
        model.predict_interval(rows)
        print(json.dumps([model.predict(rows).tolist(), list(sys.modules)]))
    """
    predicted, modules = json.loads(output_of(python(code, tmp_path)))
    np.testing.assert_allclose(predicted, regressor.predict(table[0][:5]))
    unwanted = {"optuna", "matplotlib", "loky", "distributed", "lightgbm", "skrub", "torch"}
    assert not unwanted & set(modules)
    assert not [name for name in modules if name.startswith("autoflow") and "worker" in name]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_a_first_predict_can_predict(regressor, table, monkeypatch):
    model, started = pickle.loads(pickle.dumps(regressor)), threading.Event()
    build, parent = model_module.Predictor, os.getpid()

    def build_slowly(*arguments):
        if os.getpid() == parent:
            started.set()
            time.sleep(0.2)
        return build(*arguments)

    monkeypatch.setattr(model_module, "Predictor", build_slowly)
    first = threading.Thread(target=model.predict, args=(table[0][:1],))
    first.start()
    started.wait()
    child = multiprocessing.get_context("fork").Process(target=model.predict, args=(table[0][:1],))
    child.start()
    child.join(60)
    child.kill()
    first.join()
    assert child.exitcode == 0


def test_an_ensemble_is_exported_with_its_threshold(exported, tmp_path):
    X, y = mixed_table()
    model = quick("portable", max_trials=4, metric="f1", pos_label="yes")
    model.fit(X, (y > 1).map({True: "yes", False: "no"}))
    new = mixed_table(200, seed=1)[0]
    new.loc[::7, ["colour", "city"]] = "unseen"
    new = new.mask(np.random.default_rng(0).random(new.shape) < 0.1)
    usual, model.threshold_ = model.predict(new), 0.05
    probabilities, labels = exported(model, new)
    np.testing.assert_allclose(probabilities, model.predict_proba(new), atol=1e-4)
    assert labels.tolist() == model.predict(new).tolist() != usual.tolist()
    assert [len(output) for output in exported(model, new[:0])] == [0, 0]
    file = onnx.load(tmp_path / "model.onnx")
    onnx.checker.check_model(file, full_check=True)
    assert {node.domain for node in file.graph.node} <= {"", "ai.onnx.ml"}
    assert [output.name for output in file.graph.output] == ["probabilities", "label"]
    about = {entry.key: json.loads(entry.value) for entry in file.metadata_props}
    assert about["classes"] == ["no", "yes"]
    kinds = [about["inputs"][name] for name in ("size", "colour", "day", "note")]
    assert kinds == ["number", "category", "date", "text"]


@pytest.mark.parametrize("classes", [[False, True], [-1, 1], [1.0, 2.0, 4.0], ["é", "a b", "c"]])
def test_labels_keep_their_type(classes, exported):
    X = numbers(60)[0]
    y = np.array(classes)[np.digitize(X.a, [-0.4, 0.4][: len(classes) - 1])]
    model = quick({"num->target": "linear"}).fit(X, y)
    labels, expected = exported(model, X)[1].tolist(), model.predict(X).tolist()
    assert labels == expected and type(labels[0]) is type(expected[0])


def test_zoned_dates_are_fed_in_utc(exported):
    # Hours and half hours, on both sides of a change of the clocks.
    moments = pd.date_range("2024-03-30", periods=200, freq="30min", tz="Europe/Berlin")
    X = pd.DataFrame({"day": moments})
    model = quick(LINEAR, regression=True).fit(X, moments.hour.to_numpy(float))
    new = pd.DataFrame({"day": moments.append(moments + pd.Timedelta(days=209)).insert(0, pd.NaT)})
    np.testing.assert_allclose(exported(model, new)[0], model.predict(new), atol=1e-4)


def test_categories_are_spelled_as_for_predict(exported):
    X = pd.DataFrame({"kind": [" a", "b ", "c d", "7", "True", "007"] * 10})
    model = quick(ONE_HOT, regression=True).fit(X, np.tile(np.arange(6.0) ** 2, 10))
    new = pd.DataFrame({"kind": ["a", " b", " c d ", "7.0", "true", "007", "?", "NA", " ", "z"]})
    np.testing.assert_allclose(exported(model, new)[0], model.predict(new), atol=1e-4)


def test_a_column_may_have_an_outputs_name(exported):
    X, y = numbers(60)
    X.columns = ["label", "t1", "größe €"]
    model = quick({"num->target": "linear"}).fit(X, y)
    with pytest.warns(AutoFlowWarning, match="'label_'"):
        assert exported(model, X)[1].tolist() == model.predict(X).tolist()


@pytest.mark.parametrize(
    ("space", "named"),
    [
        ({"num->num": StandardScaler(), "num->target": "linear"}, "StandardScaler"),
        ({"num->target": Ridge()}, "Ridge"),
        ({"target->target": StandardScaler(), "num->target": "linear"}, "StandardScaler"),
    ],
)
def test_users_objects_predict_but_are_named_when_exported(space, named, tmp_path):
    X = numbers(60)[0]
    model = quick(space, regression=True).fit(X, X.a + X.b)
    assert model.score(X, X.a + X.b) > 0.9
    with pytest.raises(ValueError, match=f'{named} has no ONNX form.*"portable"'):
        model.to_onnx(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())

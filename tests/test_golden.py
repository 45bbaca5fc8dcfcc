"""The files of each released format from 2 on still open, and predict what they did."""

import importlib
import json
import pickle
import pickletools
import sys
from contextlib import nullcontext

import numpy as np
import pytest
from golden import cases, options
from golden.cases import archive, assert_predicts

import hdl
from autoflow import DataManager, HDL_Constructor, load
from autoflow.components.catalogue import BUILT_IN
from autoflow.migrations.old_names import OLD_NAMES

NEW_ROWS = cases.rows()[2]
FOLDERS = sorted(cases.HERE.glob("format[2-9]"))
pytestmark = [
    pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: path.name),
    pytest.mark.filterwarnings("ignore::autoflow.exceptions.DataWarning"),
    pytest.mark.filterwarnings("ignore:.*other library versions", "ignore:Trying to unpickle"),
]


def entries(path, ending):
    """Each case's name, its file, and what it gave."""
    files = archive(path)
    names = [name.removesuffix(ending) for name in files if name.endswith(ending)]
    assert names
    return [(name, files[name + ending], files[f"{name}.npy"]) for name in names]


@pytest.mark.parametrize("kind", ["workflows", "upgraded"])
def test_every_component(folder, kind):
    for name, data, expected in entries(folder / f"{kind}.tar.xz", ".pkl"):
        assert_predicts(pickle.loads(data), NEW_ROWS, expected, name)


def test_pipelines_and_single_steps(folder):
    for name, data, expected in entries(folder / "steps.tar.xz", ".pkl"):
        run = cases.predictions if name.startswith("pipeline") else cases.numbers_from
        found = run(pickle.loads(data), NEW_ROWS)
        np.testing.assert_allclose(found, cases.array(expected), 1e-4, 1e-4, err_msg=name)


@pytest.mark.parametrize("kind", ["models", "jobs", "upgraded"])
def test_models(folder, kind, tmp_path):
    tables = {name: table(NEW_ROWS) for name, (_, table, _) in cases.models().items()}
    for name, data, expected in entries(folder / f"{kind}.tar.xz", ".autoflow"):
        (tmp_path / name).write_bytes(data)
        is_foreign_code = name == "notebook" and sys.version_info[:2] != (3, 11)
        with pytest.raises(ValueError, match="under Python") if is_foreign_code else nullcontext():
            model = load(tmp_path / name, trusted=name in cases.OWN)
            assert_predicts(model, tables.get(name, NEW_ROWS), expected, name)


def test_a_store_goes_on_with_an_edited_space(folder, tmp_path):
    cases.unpack(files := archive(folder / "stores.tar.xz"), tmp_path)
    cases.assert_resumes_with_an_edited_space(tmp_path, cases.array(files["binary.npy"]))


def test_stores(folder, tmp_path):
    cases.unpack(files := archive(folder / "stores.tar.xz"), tmp_path)
    for name, (model, arguments) in cases.stores().items():
        model.set_params(store=tmp_path / name, max_trials=4).fit(**arguments)
        assert np.isin(cases.array(files[f"{name}.npy"]), model.leaderboard_.score).all()
        assert len(model.leaderboard_) == 4


@pytest.mark.parametrize("name", options.models())
def test_models_with_each_option(folder, name, tmp_path, monkeypatch):
    if name.startswith("sentence"):
        pytest.importorskip("tokenizers")
    files = archive(folder / "option_models.tar.xz")
    needed = (f"{name}.", f"{options.ENCODER_FOLDER}/")
    cases.unpack({path: data for path, data in files.items() if path.startswith(needed)}, tmp_path)
    monkeypatch.chdir(tmp_path)
    model = load(f"{name}.autoflow", trusted=name in options.NEED_TRUST)
    found = options.observed(name, model, options.models()[name].table(NEW_ROWS))
    expected = options.arrays(files[f"{name}.npz"])
    for what in found:
        np.testing.assert_allclose(found[what], expected[what], 1e-4, 1e-4, err_msg=what)
    if name.startswith("bad_"):
        # Contributions are sampled, so a release may estimate them better. Their sum is fixed.
        reasons = model.contributions(NEW_ROWS[:2], n_orders=2)
        explained = expected["predictions"][:2, list(model.classes_).index(reasons.attrs["class"])]
        total = reasons.sum(axis=1) + reasons.attrs["baseline"]
        np.testing.assert_allclose(total, explained, atol=1e-4)


@pytest.mark.parametrize("name", options.plain_objects())
def test_plain_pickles_of_other_objects(folder, name):
    files = archive(folder / "plain_objects.tar.xz")
    describe = options.plain_objects()[name][1]
    found = describe(pickle.loads(files[f"{name}.pkl"]))
    assert json.loads(json.dumps(found)) == json.loads(files[f"{name}.json"])


def first_module_named(data):
    """A pickle of protocol 4 begins with the module and the name of its outermost class."""
    texts = (argument for _, argument, _ in pickletools.genops(data) if isinstance(argument, str))
    return next(texts)


def test_the_first_module_that_a_pickle_names_is_a_file(folder):
    """It leads to the migrations, which supply the other old modules only from then on."""
    modules = {
        first_module_named(data)
        for kind in ("models", "workflows", "steps", "plain_objects")
        for name, data in archive(folder / f"{kind}.tar.xz").items()
        if name.endswith(".pkl") and name != "scorer.pkl"
    }
    for module, classes in OLD_NAMES.items():
        if BUILT_IN.keys() & classes.values():
            modules.add(module)
    assert [name for name in modules if not importlib.import_module(name).__spec__.origin] == []


@pytest.mark.parametrize("name", ["own.json", "portable.yaml"])
def test_hdl_files(folder, name, tmp_path):
    if name == "portable.yaml":
        # The file was written where these extras were installed, and so it names their learners.
        pytest.importorskip("catboost")
        pytest.importorskip("xgboost")
    cases.unpack(archive(folder / "plain_objects.tar.xz"), tmp_path)
    X, y, _ = cases.rows()
    table = options.few_columns()[0] if name == "own.json" else X
    space = HDL_Constructor(tmp_path / "hdl" / name).build(DataManager(table, y))
    assert list(space.to_dict()) == list(hdl.read(tmp_path / "hdl" / name))


@pytest.mark.parametrize("name", options.stores())
def test_stores_with_each_option(folder, name, tmp_path):
    cases.unpack(files := archive(folder / "option_stores.tar.xz"), tmp_path)
    model, arguments = options.stores()[name]
    model.set_params(store=tmp_path / name, max_trials=3)
    if name == "bad" and folder.name == "format2":
        # The signs were about "good" then, and are about `pos_label` now.
        with pytest.raises(ValueError, match="another monotonic_cst"):
            model.fit(**arguments)
        model.set_params(monotonic_cst={"size": 1})
    model.fit(**arguments)
    assert np.isin(cases.array(files[f"{name}.npy"]), model.leaderboard_.score).all()
    assert len(model.leaderboard_) == 3

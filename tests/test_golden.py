"""The files of each released format from 2 on still open, and predict what they did."""

import pickle
import sys
from contextlib import nullcontext

import numpy as np
import pytest
from golden import cases
from golden.cases import archive, assert_predicts

from autoflow import load

NEW_ROWS = cases.rows()[2]
FOLDERS = sorted(cases.HERE.glob("format[2-9]"))
pytestmark = [
    pytest.mark.parametrize("folder", FOLDERS, ids=lambda path: path.name),
    pytest.mark.filterwarnings("ignore:.*other library versions", "ignore:Trying to unpickle"),
]


def entries(path, ending):
    """Each case's name, its file, and what it gave."""
    files = archive(path)
    names = [name.removesuffix(ending) for name in files if name.endswith(ending)]
    assert names
    return [(name, files[name + ending], files[f"{name}.npy"]) for name in names]


def test_every_component(folder):
    for name, data, expected in entries(folder / "workflows.tar.xz", ".pkl"):
        assert_predicts(pickle.loads(data), NEW_ROWS, expected, name)


def test_pipelines_and_single_steps(folder):
    for name, data, expected in entries(folder / "steps.tar.xz", ".pkl"):
        run = cases.predictions if name.startswith("pipeline") else cases.numbers_from
        found = run(pickle.loads(data), NEW_ROWS)
        np.testing.assert_allclose(found, cases.array(expected), 1e-4, 1e-4, err_msg=name)


@pytest.mark.parametrize("kind", ["models", "jobs"])
def test_models(folder, kind, tmp_path):
    tables = {name: table(NEW_ROWS) for name, (_, table, _) in cases.models().items()}
    for name, data, expected in entries(folder / f"{kind}.tar.xz", ".autoflow"):
        (tmp_path / name).write_bytes(data)
        is_foreign_code = name == "notebook" and sys.version_info[:2] != (3, 11)
        with pytest.raises(ValueError, match="under Python") if is_foreign_code else nullcontext():
            model = load(tmp_path / name, trusted=name in cases.OWN)
            assert_predicts(model, tables.get(name, NEW_ROWS), expected, name)


def test_stores(folder, tmp_path):
    cases.unpack(files := archive(folder / "stores.tar.xz"), tmp_path)
    for name, (model, arguments) in cases.stores().items():
        model.set_params(store=tmp_path / name, max_trials=4).fit(**arguments)
        assert np.isin(cases.array(files[f"{name}.npy"]), model.leaderboard_.score).all()
        assert len(model.leaderboard_) == 4

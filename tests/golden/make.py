"""Writes the golden files of a new format: PYTHONPATH=tests python tests/golden/make.py

Run it with the extras catboost and xgboost. It writes only the archives that the
current format lacks: an archive is never written again.
"""

import contextlib
import io
import json
import pickle
import tarfile
import tempfile
import warnings
from pathlib import Path

import joblib
import numpy as np
from golden import cases, options
from tiny_encoder import write_encoder

from autoflow import DataManager, HDL_Constructor
from autoflow.components import catalogue
from autoflow.pipeline import component
from autoflow.saving.document import FORMAT


def workflows():
    X, y, new = cases.rows()
    for name, (task, space, arguments) in cases.workflows().items():
        if name.startswith("encode.sentence"):  # Its file would need a download.
            continue
        model = cases.estimator(task, space)
        positive = np.exp(y / 3) if name == "lightgbm-4-regression" else cases.TASKS[task](y)
        model.fit(X, positive, **arguments)
        assert (model.leaderboard_.status == "complete").all(), name
        yield f"{name}.pkl", pickle.dumps(model.best_workflow_)
        yield f"{name}.npy", _written(np.save, cases.predictions(model.best_workflow_, new))


def models():
    X, y, new = cases.rows()
    for name, (model, table, target) in cases.models().items():
        model.fit(table(X), target(y))
        yield f"{name}.autoflow", _saved(model)
        yield f"{name}.npy", _written(np.save, cases.predictions(model, table(new)))
        best = cases.predictions(model.best_workflow_, table(new))
        yield f"{name}.best.npy", _written(np.save, best)
        if name != "notebook":
            yield f"{name}.pkl", pickle.dumps(model, protocol=2 if name == "scorer" else 4)
        if name == "threshold":
            yield f"{name}.joblib", _written(lambda file, it: joblib.dump(it, file), model)


def jobs():
    for name, (model, arguments) in cases.jobs().items():
        yield f"{name}.autoflow", _saved(model.fit(**arguments))
        yield f"{name}.npy", _written(np.save, cases.predictions(model, cases.rows()[2]))


def steps():
    """Plain pickles of what `to_code` builds, and of steps that were fitted on their own."""
    X, y, new = cases.rows()
    for name in ("threshold", "stack"):
        model, _, target = cases.models()[name]
        exec(model.fit(X, target(y)).best_workflow_.to_code(), written := {})
        pipeline = written["pipeline"].fit(X, target(y))
        yield f"pipeline-{name}.pkl", pickle.dumps(pipeline)
        yield f"pipeline-{name}.npy", _written(np.save, cases.predictions(pipeline, new))
    for name, about in catalogue.BUILT_IN.items():
        needs_more = about.extra or about.needs_time or name.startswith("series.")
        if about.role == "step" and not needs_more and name != "formula":
            step = component(name, **cases.SMALL.get(name, {})).fit(X, y)
            yield f"{name}.pkl", pickle.dumps(step)
            yield f"{name}.npy", _written(np.save, cases.numbers_from(step, new))


def option_models():
    X, y, new = cases.rows()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        write_encoder(Path(options.ENCODER_FOLDER))
        for path in sorted(filter(Path.is_file, Path(options.ENCODER_FOLDER).rglob("*"))):
            yield path.as_posix(), path.read_bytes()
        for name, case in options.models().items():
            model = case.fit(case.table(X), y)
            yield f"{name}.autoflow", _saved(model)
            seen = options.observed(name, model, case.table(new))
            yield f"{name}.npz", _written(lambda file, arrays: np.savez(file, **arrays), seen)


def plain_objects():
    """Plain pickles of everything else that is public, and HDL files."""
    for name, (make, describe) in options.plain_objects().items():
        yield f"{name}.pkl", pickle.dumps(made := make())
        yield f"{name}.json", json.dumps(describe(made)).encode()
    X, y, _ = cases.rows()
    with tempfile.TemporaryDirectory() as folder:
        for name, space in {"own.json": options.SPACE, "portable.yaml": "portable"}.items():
            table = options.few_columns()[0] if name == "own.json" else X
            HDL_Constructor(space).build(DataManager(table, y)).save(Path(folder, name))
            yield f"hdl/{name}", Path(folder, name).read_bytes()


def upgraded():
    """Files of format 1 that were opened and written again. They hold records that no fit makes."""
    old = cases.archive(cases.HERE / "format1" / "workflows.tar.xz")
    for step in ("encode.gap", "encode.min_hash", "encode.tfidf", "encode.target"):
        name = f"{step}-0-regression"
        yield f"{name}.pkl", pickle.dumps(pickle.loads(old[f"{name}.pkl"]))
        yield f"{name}.npy", old[f"{name}.npy"]
    old = cases.archive(cases.HERE / "format1" / "models.tar.xz")
    yield "scorer.autoflow", _saved(pickle.loads(old["scorer.pkl"]))
    yield "scorer.npy", old["scorer.npy"]


def stores():
    return _stores(cases.stores())


def option_stores():
    return _stores(options.stores())


def _stores(searches):
    for name, (model, arguments) in searches.items():
        with tempfile.TemporaryDirectory() as folder:
            model.set_params(store=folder).fit(**arguments)
            for path in sorted(filter(Path.is_file, Path(folder).rglob("*"))):
                yield f"{name}/{path.relative_to(folder)}", path.read_bytes()
        yield f"{name}.npy", _written(np.save, model.leaderboard_.score.to_numpy())


def _saved(model):
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model"))
        return Path(folder, "model").read_bytes()


def _written(write, value):
    write(file := io.BytesIO(), value)
    return file.getvalue()


def main(folder):
    folder.mkdir(exist_ok=True)
    makers = workflows, models, jobs, steps, stores, option_models, plain_objects, option_stores
    for make in (*makers, upgraded):
        if (folder / f"{make.__name__}.tar.xz").exists():
            continue
        with warnings.catch_warnings(action="ignore"):
            files = dict(make())
        with tarfile.open(folder / f"{make.__name__}.tar.xz", "x:xz") as archive:
            for name, data in files.items():
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))


if __name__ == "__main__":
    main(cases.HERE / f"format{FORMAT}")

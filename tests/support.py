"""Tables, estimators and faulty learners that several test files use."""

import json
import os
import subprocess
import sys
import threading
import time
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from autoflow import AutoFlowClassifier, AutoFlowRegressor, DataManager, HDL_Constructor
from autoflow.components import catalogue
from autoflow.components.base.component import LEARNER, SPLIT, TARGET_STEP
from autoflow.manager.target import read_target
from autoflow.task.task import REGRESSION
from autoflow.workflow.workflow import WorkflowClassifier, WorkflowRegressor
from hdl.walk import defaults

ROOT = Path(__file__).parent.parent
TITANIC = ROOT / "examples" / "data" / "titanic.csv"
WORDS = ["red", "green", "blue", "tall", "short", "wide", "old", "new"]


def mixed_table(rows=240, seed=0):
    """A column for each first group, and a numeric target that depends on several."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "size": random.normal(size=rows),
            "code": random.integers(0, 5, rows),
            "age": np.where(random.random(rows) < 0.2, np.nan, random.normal(40, 9, rows)),
            "sparse": np.where(random.random(rows) < 0.7, np.nan, random.random(rows)),
            "colour": random.choice(WORDS[:3], rows),
            "port": random.choice(np.array(["S", "C", None], object), rows),
            "city": [f"town {n}" for n in random.integers(0, 60, rows)],
            "day": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(random.integers(0, 20_000, rows), "h"),
            "note": [" ".join(random.choice(WORDS, 6)) for _ in range(rows)],
        }
    )
    y = 2 * X["size"] + 2 * (X.colour == "red") - 0.6 + random.normal(0, 0.4, rows)
    return X, y.rename("y")


def numbers(rows=200, seed=0):
    X = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 3)), columns=["a", "b", "c"])
    return X, (X.a + 0.3 * X.b > 0).astype(int).rename("y")


def quick(space="auto", regression=False, **settings):
    """A repeatable estimator that runs in this process."""
    usual = {"time_limit": None, "max_trials": 1, "cv": 3, "n_jobs": 1, "verbose": 0}
    return (AutoFlowRegressor if regression else AutoFlowClassifier)(space, **usual | settings)


def workflow_for(description, X, y, chooser=defaults, **about):
    """An unfitted workflow from a space, under a task with these fields."""
    manager = DataManager(X, y, task=REGRESSION if "loss" in about else None)
    task = replace(read_target(pd.Series(y), manager.task).task, **about)
    space = HDL_Constructor(description).build(manager, task)
    kind = task.pick(WorkflowClassifier, WorkflowRegressor)
    return kind(space._pick(chooser), space._schema, task=task)


def random_workflow(X, y, seed, **about):
    """Any candidates that need no download, with their parameters at an end of their ranges."""
    random = np.random.default_rng(seed)

    def choose(question):
        parameter = question.parameter
        if question.step and question.edge.is_learner:
            return parameter.default
        options = question.allowed or parameter.values[: 9 if parameter.type == "choice" else 2]
        return options[random.integers(len(options))]

    workflow = workflow_for("portable", X, y, choose, **about)
    # A learner that works in rounds gets only a few.
    learner = workflow.workflow.learner_edge.candidates[0].steps[-1]
    if rounds := learner.component.factory.rounds_parameter:
        learner.parameters[rounds] = 10
    return workflow


def pipeline_of(code):
    names = {}
    exec(code, names)
    assert isinstance(names["pipeline"], Pipeline)
    return names["pipeline"]


TO_NUMBERS = "encode.datetime|encode.label|impute.fill_num|scale.standard"


def space_around(name):
    role, every = catalogue.BUILT_IN[name].role, "highR_nan,nan,num,cat,date,text"
    if role == LEARNER:
        return {f"{every}->target": f"{TO_NUMBERS}|{name}"}
    if role == SPLIT:
        return {f"{every}->a,b": name, "a,b->target": f"{TO_NUMBERS}|linear"}
    if role == TARGET_STEP:
        return {"target->target": name, f"{every}->target": f"{TO_NUMBERS}|linear"}
    return {
        f"{every}->a": f"encode.datetime|{name}" if name == "formula" else name,
        "a->target": f"{TO_NUMBERS}|lightgbm",
    }


def run_onnx(file, frame):
    """The outputs of an ONNX file, or of its bytes, fed as a service without AutoFlow would."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, options)
    feed = {}
    for name, kind in json.loads(session.get_modelmeta().custom_metadata_map["inputs"]).items():
        if kind == "date":
            since = pd.to_datetime(frame[name], utc=True) - pd.Timestamp(0, tz="UTC")
            feed[name] = since.dt.total_seconds().to_numpy()
        elif kind == "number":
            feed[name] = frame[name].astype(float).to_numpy()
        else:
            feed[name] = frame[name].astype(object).fillna("").astype(str).to_numpy(object)
    return session.run(None, feed)


def rewrite(path, changes):
    """Change entries of a zip file, each by a function of its bytes."""
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in entries.items():
            archive.writestr(name, changes.get(name, bytes)(data))


def python(code, *arguments, **options):
    """Run code in a new process, which can import this file."""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True, **options)


def output_of(process):
    text = process.communicate(timeout=120)[0]
    assert process.returncode == 0
    return text


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Hangs(LogisticRegression):
    def fit(self, X, y):
        time.sleep(3600)


class Crashes(LogisticRegression):
    def fit(self, X, y):
        os._exit(3)


class Hoards(LogisticRegression):
    def fit(self, X, y):
        self.hoard = np.ones(150_000_000)
        time.sleep(3600)


class Raises(LogisticRegression):
    def fit(self, X, y):
        raise RuntimeError("no luck")


class Dawdles(LogisticRegression):
    def fit(self, X, y):
        time.sleep(0.05)
        return super().fit(X, y)


DAWDLING = {"num->target": {"_name": Dawdles(), "C": {"_type": "loguniform", "_value": [1e-3, 10]}}}


def never_ending(threads):
    """A method that runs until it is stopped, and adds its thread to the list."""

    def method(*_):
        threads.append(threading.current_thread())
        while True:
            time.sleep(0.01)

    return method

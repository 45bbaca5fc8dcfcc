"""Saves models under one set of libraries, and checks their predictions under another.

usage: python .ci/across_versions.py save|check FOLDER
"""

import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import autoflow
from autoflow.components import catalogue
from autoflow.components.base.component import LEARNER, LOCAL
from autoflow.exceptions import AutoFlowWarning

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from support import ROOT, mixed_table, quick

SALES = ROOT / "examples" / "data" / "sales"


def table(seed):
    X, y = mixed_table(400, seed)
    zoned = X.day.dt.tz_localize("UTC").dt.tz_convert("Europe/Berlin")
    amounts = X["size"].map("{:.1f} kg".format)
    return X.assign(day=zoned, written=X.day.dt.strftime("%d/%m/%Y"), amount=amounts), y


def outputs(model, X):
    if isinstance(model, autoflow.AutoFlowForecaster):
        forecast = model.predict(SALES / "history.csv", SALES / "planned.csv", quantiles=[0.9])
        return np.log1p(forecast[["prediction", "q0.9"]].to_numpy())
    if hasattr(model, "classes_"):
        return model.predict_proba(X)
    return np.column_stack([model.predict(X), model.predict_interval(X).reshape(len(X), -1)])


def models():
    """Whole searches for each kind of target, and each learner of flat tables alone."""
    X, y = table(0)
    ignored = {"ignore": "note"}  # or the extra `text` would download an encoder
    yield "two classes", quick(max_trials=12).fit(X, y > 0, column_descriptions=ignored)
    labels = pd.qcut(y, 3, ["low", "middle", "high"])
    yield "three classes", quick(max_trials=6).fit(X, labels, column_descriptions=ignored)
    dated = quick(regression=True, max_trials=6)
    yield "later rows", dated.fit(X, y, column_descriptions=ignored, time_column="day")
    both = pd.DataFrame({"plain": y, "squared": y**2})
    several = quick(regression=True, max_trials=3)
    yield "two targets", several.fit(X, both, column_descriptions=ignored)
    forecaster = autoflow.AutoFlowForecaster(horizon=8, time_limit=None, max_trials=11, verbose=0)
    columns = {"time_column": "week", "series": ["store", "item"], "known": "price"}
    yield "forecast", forecaster.fit(SALES / "history.csv", "units", **columns)
    for name, component in catalogue.BUILT_IN.items():
        if component.role == LEARNER and component.family != LOCAL:
            space = {"_extends": "auto", "text->num": "encode.tfidf", "num->target": name}
            yield name, quick(space, regression=True, cv=2).fit(X, y)


def save(folder):
    X = table(1)[0]
    X.to_parquet(folder / "rows.parquet")
    for name, model in models():
        model.save(folder / f"{name}.autoflow")
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(model))
        np.save(folder / f"{name}.npy", outputs(model, X))


def check(folder):
    X, paths = pd.read_parquet(folder / "rows.parquet"), sorted(folder.glob("*.autoflow"))
    assert paths, f"{folder} holds no models."
    for path in paths:
        expected = np.load(path.with_suffix(".npy"))
        unpickled = pickle.loads(path.with_suffix(".pickle").read_bytes())
        for model in (autoflow.load(path, trusted=False), unpickled):
            np.testing.assert_allclose(outputs(model, X), expected, atol=1e-4, err_msg=path.stem)
    print(f"{len(paths)} models predict the same.")


if __name__ == "__main__":
    warnings.simplefilter("ignore", AutoFlowWarning)
    {"save": save, "check": check}[sys.argv[1]](Path(sys.argv[2]))

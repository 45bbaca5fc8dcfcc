"""Writes the golden files of a new format: PYTHONPATH=tests python tests/golden/make.py

Run it in a core install. The folders of older formats are never written again.
"""

import shutil
import tempfile
import zipfile
from pathlib import Path

import numpy as np
from support import mixed_table, quick, space_around

from autoflow import pickling, read_table
from autoflow.components.catalogue import BUILT_IN
from autoflow.persistence import FORMAT

SEARCH = {"space": "auto", "cv": 2, "metric": "balanced_accuracy"}
TARGETS = {"classification": lambda y: np.digitize(y, [-1, 1]), "regression": lambda y: y}


def main():
    folder = Path(__file__).with_name(f"format{FORMAT}")
    folder.mkdir()
    X, y = mixed_table(90)
    X.join(y).round({"size": 2, "age": 1, "sparse": 2, "y": 2}).to_csv(
        folder / "rows.csv", index=False
    )
    X = read_table(folder / "rows.csv")
    y = X.pop("y")
    with tempfile.TemporaryDirectory() as store:
        model = quick(**SEARCH, max_trials=3, store=store).fit(X, TARGETS["classification"](y))
        shutil.make_archive(folder / "store", "zip", store)
    model.save(folder / "classification.autoflow")
    np.save(folder / "classification.npy", model.predict_proba(X))
    model = quick(regression=True, max_trials=3, cv=2).fit(X, y)
    model.save(folder / "regression.autoflow")
    np.save(folder / "regression.npy", model.predict_interval(X))
    model.workflow_space_.save(folder / "space.yaml")
    with zipfile.ZipFile(folder / "components.zip", "w", zipfile.ZIP_LZMA) as archive:
        for name in (name for name, about in BUILT_IN.items() if not about.extra):
            workflow = quick(space_around(name), regression=True, cv=2).fit(X, y).best_workflow_
            archive.writestr(name, pickling.dumps((workflow, workflow.predict(X[:10]))))


if __name__ == "__main__":
    main()

"""What stands in one row of a nearly distinct column, and odd cells, stay out of a model."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from support import quick

from autoflow.exceptions import DataWarning

RANDOM = np.random.default_rng(0)
SECRETS = ["".join(RANDOM.choice(list("abcdefghijklmnopqrstuvwxyz"), 9)) for _ in range(40)]
# Half of the rows hold a placeholder, and one person stands in two rows.
X = pd.DataFrame({"x": RANDOM.normal(size=81), "who": [*SECRETS, SECRETS[0], *["nobody"] * 40]})
LEARNER = {"num->target": "linear"}


def saved_bytes(model, folder):
    model.save(folder / "model")
    with zipfile.ZipFile(folder / "model") as archive:
        return b"".join(map(archive.read, archive.namelist()))


@pytest.mark.parametrize(
    "encoder", ["label", "one_hot", "embedding", "target", "similarity", "tfidf", "ngrams"]
)
def test_no_encoder_keeps_a_value_of_one_row(tmp_path, encoder):
    model = quick({"cat->num": f"encode.{encoder}", **LEARNER}, cv=2).fit(X, X.x > 0)
    model.to_onnx(tmp_path / "model.onnx")
    held = saved_bytes(model, tmp_path) + (tmp_path / "model.onnx").read_bytes()
    assert [secret for secret in SECRETS if secret.encode() in held] == SECRETS[:1]


def test_an_odd_cell_is_quoted_only_to_the_caller(tmp_path):
    ages = X[["x"]].assign(age=["ask Jane Roe", *map(str, range(20, 100))])
    with pytest.warns(DataWarning, match="ask Jane Roe"):
        model = quick({"nan->num": "impute.fill_num", **LEARNER}, cv=2).fit(ages, X.x > 0)
    held = saved_bytes(model, tmp_path)
    assert b"one value cannot be read" in held and b"Jane" not in held

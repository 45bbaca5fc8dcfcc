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
    "step",
    [
        *("encode.label", "encode.one_hot", "encode.embedding", "encode.target", "formula"),
        *("encode.similarity", "encode.tfidf", "encode.ngrams"),
    ],
)
def test_no_encoder_keeps_a_value_of_one_row(tmp_path, step):
    model = quick({"cat->num": step, **LEARNER}, cv=2).fit(X, X.x > 0)
    model.to_onnx(tmp_path / "model.onnx")
    held = saved_bytes(model, tmp_path) + (tmp_path / "model.onnx").read_bytes()
    assert [secret for secret in SECRETS if secret.encode() in held] == SECRETS[:1]


@pytest.mark.parametrize("step", ["encode.string", "encode.gap"])
def test_no_run_of_characters_of_one_row_is_kept(tmp_path, step):
    held = saved_bytes(quick({"cat->num": step, **LEARNER}, cv=2).fit(X, X.x > 0), tmp_path)
    assert b'"nobo"' in held
    assert not [secret for secret in SECRETS[1:] if f'"{secret[:4]}"'.encode() in held]


def test_a_formula_takes_a_column_with_no_level_left(tmp_path):
    rows = X[:40].assign(who=[f"{secret} jr" for secret in SECRETS])
    model = quick({"num,cat->all": "formula", "all->target": "linear"}, cv=2).fit(rows, rows.x > 0)
    model.to_onnx(tmp_path / "model.onnx")
    assert model.score(rows, rows.x > 0) > 0.8


def test_an_odd_cell_is_quoted_only_to_the_caller(tmp_path):
    ages = X[["x"]].assign(age=["ask Jane Roe", *map(str, range(20, 100))])
    with pytest.warns(DataWarning, match="ask Jane Roe"):
        model = quick({"nan->num": "impute.fill_num", **LEARNER}, cv=2).fit(ages, X.x > 0)
    held = saved_bytes(model, tmp_path)
    assert b"one value cannot be read" in held and b"Jane" not in held

"""The ONNX file gives what `predict` gives, whatever the cells hold."""

import json

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support import quick

from autoflow.onnx import WHITESPACE

LEVELS = ["North", "new york", "Größe", "007", "7", "True", "Å", "kelvin"]
WORDS = [
    "straße",
    "kelvin",
    "ångström",
    "ωmega",
    "ΟΔΟΣ",
    "İstanbul",
    "图书馆",
    "a_b",
    "x-1",
    "ǆ" * 30,
]
ODD_WORDS = ["STRAẞE", "\u212aelvin", "\u212bngström", "\u2126mega", "ǅ" * 30, "A\u030a", "7.0"]
MARKS = ["", "?", "NA", "null", "true", "NORTH", "north"]
SPACE = {
    "text->a": "encode.min_hash",
    "text->b": "encode.ngrams",
    "cat,nan->c": "encode.one_hot|impute.fill_num",
    "cat->d": "encode.string",
    "date->e": "encode.datetime",
    "price->f": {"_name": "formula", "formula": "I(price % 0.1) + I(price // -0.1) + price"},
    "a,b,c,d,e,f,num->target": "linear",
}

# These are control characters, Latin, Greek, Cyrillic, punctuation, letterlike symbols and emoji.
CODE_POINTS = [*range(0x370), *range(0x3A3, 0x500), *range(0x2000, 0x2060), *range(0x2100, 0x2189)]
CHARACTERS = [*map(chr, CODE_POINTS), "😀"]

padding = st.lists(st.sampled_from(WHITESPACE), max_size=3).map("".join)
noise = st.lists(st.sampled_from(CHARACTERS), max_size=4).map("".join)
word = st.sampled_from(LEVELS + WORDS + ODD_WORDS + MARKS) | noise
cell = st.tuples(padding, word, padding).map("".join)
sentence = st.lists(cell | st.just(" "), max_size=8).map("".join)
number = st.floats() | st.integers(-50, 50).map(lambda n: n / 10) | st.just(-999.0)
seconds = st.integers(0, 4 * 10**9).map(float) | st.just(np.nan)
row = st.fixed_dictionaries(
    {"note": sentence, "shop": cell, "kind": cell, "price": number, "age": number, "day": seconds}
)


def session_of(model, path):
    model.to_onnx(path)
    return onnxruntime.InferenceSession(path)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    random, n = np.random.default_rng(0), 160
    X = pd.DataFrame(
        {
            "note": [" ".join(random.choice(WORDS, 5)) for _ in range(n)],
            "shop": random.choice(LEVELS, n),
            "kind": random.choice([*LEVELS, None], n),
            "price": random.uniform(-5, 5, n),
            "age": np.where(np.arange(n) % 20, random.uniform(20, 60, n), -999),
            "day": pd.date_range("2024-01-01", periods=n, freq="55h", tz="Europe/Berlin"),
        }
    )
    groups = {"text": ["note"], "price": ["price"]}
    model = quick(SPACE, regression=True, cv=2)
    model.fit(X, random.normal(size=n), column_descriptions=groups)
    return model, session_of(model, tmp_path_factory.mktemp("onnx") / "model.onnx")


@pytest.mark.filterwarnings("ignore::autoflow.exceptions.AutoFlowWarning")
@settings(max_examples=20)
@given(st.lists(row, min_size=1, max_size=12))
@example(
    [
        {"note": w, "shop": "\xa0 \tNorth\n", "kind": w, "price": 1.0, "age": -999.0, "day": 0.0}
        for w in ODD_WORDS
    ]
)
def test_the_file_equals_predict_on_odd_cells(served, rows):
    model, session = served
    raw = {
        name: np.array([row[name] for row in rows], object if isinstance(cell, str) else float)
        for name, cell in rows[0].items()
    }
    X = pd.DataFrame(raw).assign(day=pd.to_datetime(raw["day"], unit="s", utc=True))
    expected = model.predict(X)
    for inputs in (raw, model.onnx_inputs(X)):
        np.testing.assert_allclose(session.run(None, inputs)[0], expected, rtol=1e-5, atol=1e-6)


def test_onnx_inputs_reads_cells_as_predict_does_and_the_json_file_says_how(tmp_path):
    X = pd.DataFrame(
        {
            "": np.resize([10, 20, 30], 90),
            "rate": [f"{n},5 %" for n in range(90)],
            "day": pd.date_range("2024-01-13", periods=90).strftime("%d.%m.%Y"),
        }
    )
    space = {"cat,date,num->target": "encode.datetime|encode.one_hot|linear"}
    model = quick(space, pos_label="bad")
    model.fit(
        X,
        np.where((X[""] == 10) ^ (X.index % 7 == 6), "bad", "good"),
        column_descriptions={"cat": [""]},
    )
    model.threshold_ = 0.25
    session = session_of(model, tmp_path / "model.onnx")
    onnx.checker.check_model(tmp_path / "model.onnx", full_check=True)

    new = pd.DataFrame({"": [10.0, None], "rate": ["1,5 %", None], "day": ["02.01.1970", None]})
    inputs = model.onnx_inputs(new)
    expected = {"unnamed": ["10", ""], "rate": [1.5, np.nan], "day": [86_400, np.nan]}
    np.testing.assert_equal({name: array.tolist() for name, array in inputs.items()}, expected)
    np.testing.assert_allclose(session.run(None, inputs)[0], model.predict_proba(new), atol=1e-6)
    assert session.run(["label"], model.onnx_inputs(X.iloc[0].to_dict()))[0].tolist() == ["bad"]

    about = json.loads((tmp_path / "model.onnx.json").read_text())
    assert about["inputs"]["unnamed"] == {"column": "", "kind": "category", "type": "string"}
    assert (about["inputs"]["rate"]["unit"], about["inputs"]["rate"]["decimal"]) == ("%", ",")
    assert about["inputs"]["day"]["date_format"] == "%d.%m.%Y"
    decision = about["classes"], about["pos_label"], about["threshold"]
    assert decision == (["bad", "good"], "bad", 0.25)

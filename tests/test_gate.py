import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, root_mean_squared_error
from support import quick, run_onnx

from autoflow import load

SPACE = {
    "cat->unused": "operate.drop",
    "num->target": ["linear", {"_name": "lightgbm", "num_leaves": 4, "n_estimators": 30}],
}


def rows(count, seed, with_kinds=True):
    """A line suits rows where `a` is low, and only trees suit the others."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.normal(size=(count, 8)), columns=list("abcdefgh"))
    line = X.iloc[:, 1:].sum(axis=1)
    y = line + with_kinds * (X.a > 1) * 8 * np.sign(X.b) * np.sign(X.b - 1)
    X["kind"] = np.where(X.a > 1, "steps", "line")
    return X, y + random.normal(0, 0.3, count)


def fitted(X, y, space=SPACE, regression=True, **settings):
    return quick(space, regression, max_trials=2, **settings).fit(X, y)


def columns_of_the_gate(model):
    inner = model._fitted.model
    return {column.name for column in inner.blank_row().select(inner.gate.columns).columns}


@pytest.mark.parametrize("regression", [True, False])
def test_weights_that_vary_by_row_win_and_are_saved_and_exported(regression, tmp_path):
    (X, y), (new, truth) = rows(3000, 0), rows(1000, 1)
    y, truth = (y, truth) if regression else (y > 0, truth > 0)
    space = {"cat->num": "encode.label", "num->target": SPACE["num->target"]}
    model = fitted(X, y, space, regression)
    new.loc[:9, "kind"], new.loc[5:15, "c"] = [f"unseen {n}" for n in range(10)], np.nan
    method, error = (
        ("predict", root_mean_squared_error) if regression else ("predict_proba", log_loss)
    )
    predicted = getattr(model, method)(new)
    inner = model._fitted.model
    fixed = inner.changed(gate=None).predict(inner.schema.read(new)).squeeze()
    assert error(truth, predicted) < 0.95 * error(truth, fixed)
    assert "weights vary by row" in model.draw().source
    model.save(tmp_path / "model")
    model.to_onnx(tmp_path / "model.onnx")
    assert getattr(load(tmp_path / "model", trusted=False), method)(new) == pytest.approx(predicted)
    assert run_onnx(tmp_path / "model.onnx", new)[0] == pytest.approx(predicted, abs=1e-5)
    assert getattr(model, method)(new[7:8]) == pytest.approx(predicted[7:8], abs=1e-5)


def test_the_gate_reads_no_column_that_the_space_drops():
    assert columns_of_the_gate(fitted(*rows(3000, 0))) == set("abcdefgh")


@pytest.mark.filterwarnings("ignore::autoflow.exceptions.DriftWarning")
def test_a_constrained_column_does_not_move_the_weights():
    model = fitted(*rows(3000, 0), monotonic_cst={"c": 1})
    assert columns_of_the_gate(model) == set("abdefgh")
    new = rows(200, 1)[0]
    swept = np.array([model.predict(new.assign(c=c)) for c in np.linspace(-3, 3, 15)])
    assert (np.diff(swept, axis=0) >= -1e-9).all()


@pytest.mark.parametrize(("count", "with_kinds"), [(3000, False), (1000, True)])
def test_there_is_no_gate_where_it_gains_nothing_or_rows_are_few(count, with_kinds):
    assert fitted(*rows(count, 0, with_kinds))._fitted.model.gate is None

import pickle
import warnings
from copy import copy
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import mixed_table, quick

from autoflow.exceptions import DriftWarning

pytestmark = pytest.mark.usefixtures("few_rounds")

NEW = mixed_table(400, seed=1)[0]


def unwarned(model):
    """The same model, which has not yet warned of anything."""
    other = copy(model)
    other._record = replace(model._record, summary=replace(model._record.summary))
    return other


def heard(call, X):
    with warnings.catch_warnings(record=True, action="always") as caught:
        call(X)
    return [str(w.message) for w in caught if w.category is DriftWarning]


def test_rows_like_the_training_rows_raise_nothing_in_batches_of_any_size(regressor):
    model = unwarned(regressor)
    for size in (2, 5, 12, 40, 400):
        for start in range(0, min(400, 4 * size), size):
            assert not model.drift(NEW[start : start + size]).drifted.any()
            assert not heard(model.predict, NEW[start : start + size])


@pytest.mark.parametrize(
    ("column", "values", "why"),
    [
        ("size", NEW["size"] + 1, "higher"),
        ("size", NEW["size"] * 4, "spread differently"),
        ("age", NEW.age * 100, "outside the training range"),
        ("code", NEW.code.where(NEW.index % 5 > 0), "missing in 20%"),
        ("sparse", np.nan, "missing in 100%"),
        ("colour", NEW.colour.replace("red", "pink"), "'pink'"),
        ("port", NEW.port.replace("C", "S"), "of values, against"),
        ("day", NEW.day + pd.Timedelta(days=300), "later"),
        ("note", "short", "shorter"),
    ],
)
def test_a_changed_column_comes_first_and_alone(regressor, column, values, why):
    found = regressor.drift(NEW.assign(**{column: values}))
    assert found.index[found.drifted].tolist() == [found.index[0]] == [column]
    assert why in found.why[column]


def test_a_small_batch_is_flagged_only_for_a_gross_change(regressor):
    few = NEW[:12].assign(size=NEW["size"] + 0.5, age=NEW.age * 100)
    assert regressor.drift(few).query("drifted").index.tolist() == ["age"]


@pytest.mark.parametrize(
    ("column", "values"),
    [
        ("age", NEW.age * 100),
        ("size", NEW["size"] / 100),
        ("size", np.nan),
        ("colour", ""),
        ("port", None),
        ("colour", "light " + NEW.colour),
    ],
)
def test_predict_warns_once_of_a_gross_change_and_never_for_one_row(regressor, column, values):
    model, changed = unwarned(regressor), NEW.assign(**{column: values})[:40]
    assert not heard(model.predict, changed[:1])
    (warning,) = heard(model.predict, changed)
    assert f"column {column!r}" in warning
    assert not heard(model.predict, changed)


def test_a_column_of_its_typical_value_is_not_taken_for_missing(regressor):
    typical = {name: regressor._fitted.model.schema.fills[name] for name in ("colour", "code")}
    assert not heard(unwarned(regressor).predict, NEW[:40].assign(**typical))


def test_later_rows_are_warned_of_once_unless_they_are_the_task(regressor, table):
    later, model = NEW[:40].assign(day=NEW.day + pd.Timedelta(days=900)), unwarned(regressor)
    assert not heard(model.predict, pd.concat([later, NEW[:1]]))
    (warning,) = heard(model.predict, later)
    assert "time_column" in warning and not heard(model.predict, later)
    space = {"date,num->target": "encode.datetime|linear"}
    timed = quick(space, regression=True).fit(
        table[0][["day", "size"]], table[1], time_column="day"
    )
    assert not heard(timed.predict, later) and not timed.drift(later).drifted.any()


def test_the_summary_is_saved_and_a_refit_renews_it(table):
    X, y = table
    model = quick({"num->target": "linear"}, regression=True).fit(X[["size"]], y)
    moved = NEW.assign(size=NEW["size"] + 2)
    assert pickle.loads(pickle.dumps(model)).drift(moved).drifted.all()
    model._record = replace(model._record, summary=None, leaks=None)
    with pytest.raises(ValueError, match="refit"):
        model.drift(moved)
    assert not model.refit(X[["size"]] + 2, y).drift(moved).drifted.any()

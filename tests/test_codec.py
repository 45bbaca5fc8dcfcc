"""Values as bytes."""

import datetime as dt
import math
import threading
from decimal import Decimal
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from sklearn import metrics, model_selection
from sklearn.linear_model import Ridge
from support import numbers

from autoflow import DataManager, HDL_Constructor
from autoflow.components import catalogue
from autoflow.saving import codec, user_objects
from autoflow.task.task import Task

LEAVES = st.one_of(
    st.none(), st.booleans(), st.integers(), st.floats(), st.text(max_size=4), st.binary(max_size=4)
)
KEYS = st.one_of(st.text(max_size=4), st.sampled_from(["tuple", "object", 1, (2, "a"), None]))
NESTED = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=3) | st.tuples(inner) | st.dictionaries(KEYS, inner),
    max_leaves=8,
)
BERLIN = ZoneInfo("Europe/Berlin")
LABELS = [
    *(np.float32(0.1), np.int8(-3), np.bool_(True), np.str_("a"), np.float64("inf"), 2j, "\ud800"),
    *(np.datetime64("2020-01-02"), np.timedelta64(3, "ns"), pd.NA, pd.NaT, Decimal("1.10")),
    *(pd.Timestamp("2020-01-02 03:04:05.000000006"), pd.Timestamp("2020-07-01", tz=BERLIN)),
    *(pd.Timedelta("1h"), pd.Period("2020Q3"), pd.Interval(0.5, 2.0), dt.date(2020, 1, 2)),
    *(dt.datetime(2020, 1, 2, tzinfo=dt.UTC), dt.time(3, 4), dt.timedelta(1, 2), BERLIN),
    *(Path("a/b"), range(3), frozenset({1, "a"}), {(1, 2)}),
]


def again(value):
    return codec.loads(codec.dumps(value), trusted=False)


@given(NESTED)
def test_nested_values_come_back(value):
    assert repr(again(value)) == repr(value)


@given(arrays.arrays(arrays.scalar_dtypes(), arrays.array_shapes(min_dims=0, min_side=0)))
def test_arrays_come_back(array):
    if array.dtype.itemsize <= 8:
        back = again(array.T)
        np.testing.assert_array_equal(back, array.T)
        assert back.dtype == array.dtype.newbyteorder("=") and back.flags.writeable


@pytest.mark.parametrize("label", LABELS)
def test_odd_labels_come_back(label):
    alone, held = again([label, np.array([label, None], object) if np.ndim(label) == 0 else None])
    assert type(alone) is type(label) and (repr(alone) == repr(label) or alone == label)
    assert held is None or type(held[0]) is type(label)


def test_equal_values_give_equal_bytes_and_are_written_once():
    def task():
        return Task.of_classes(np.arange(1000))

    shared = task()
    assert codec.dumps([shared, shared]) == codec.dumps([task(), task()])
    assert len(codec.dumps([task(), task()])) < 1.1 * len(codec.dumps(shared))


def test_shared_components_stay_shared_and_others_apart():
    one, other = (catalogue.BUILT_IN["linear"].factory(C=3.0) for _ in range(2))
    back = again([one, one, other])
    assert back[0] is back[1] is not back[2] and back[2].get_params() == other.get_params()


def test_a_space_is_data():
    space = HDL_Constructor("auto").build(DataManager(*numbers()))._space
    back = again(space)
    assert back == space and back.learner_edge.candidates[0].steps[0].component.role == "learner"


def test_scorers_and_splitters_of_scikit_learn_are_data():
    X, y = numbers(60)
    model = Ridge().fit(X, y)
    pinball = metrics.make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False)
    for scorer in (pinball, metrics.get_scorer("r2")):
        assert again(scorer)(model, X, y) == scorer(model, X, y)
    for splitter in (
        model_selection.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=4),
        model_selection.KFold(3, shuffle=True, random_state=np.random.RandomState(1)),
        model_selection.TimeSeriesSplit(3, gap=2),
        model_selection.ShuffleSplit(2, test_size=0.3, random_state=1),
        model_selection.PredefinedSplit(np.arange(60) % 3),
    ):
        np.testing.assert_equal(list(again(splitter).split(X, y)), list(splitter.split(X, y)))


def test_user_objects_are_pickled_and_named():
    value = {"metric": lambda: 3, "steps": [Ridge(), math.pi]}
    assert codec.pickled(value) == ["metric (<lambda>)", "Ridge"]
    assert codec.loads(codec.dumps(value))["metric"]() == 3
    with pytest.raises(ValueError, match="Ridge.*trusted=True"):
        again(value)
    with pytest.raises(ValueError, match="metric.*cannot be pickled"):
        codec.dumps({"metric": threading.Lock()})


def test_only_saved_code_is_held_to_its_python(monkeypatch):
    code, named = codec.dumps({"metric": lambda: 3}), codec.dumps(Ridge())
    monkeypatch.setattr(user_objects, "PYTHON", "4.0")
    assert isinstance(codec.loads(named), Ridge)
    with pytest.raises(ValueError, match=r"metric.*under Python 3\.\d+.*under 4\.0"):
        codec.loads(code)


def test_damaged_bytes_are_refused():
    data = codec.dumps(np.arange(9))
    for damaged in (b"", data[:-1], data[:-1] + b"\1", data + b"\0"):
        with pytest.raises(ValueError, match="damaged"):
            codec.loads(damaged)

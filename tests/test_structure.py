from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from autoflow import DataManager
from autoflow.components.encoders.cross_fitting import CrossFitting
from autoflow.diagnostics.structure.names import is_id_name
from autoflow.manager.gaps import read_gap
from autoflow.manager.problem import FitArguments, Problem
from autoflow.manager.table import STRING, Block, Column
from autoflow.task.target import Target
from autoflow.task.task import Task
from autoflow.task.validation import Validation
from autoflow.training.structure import with_structure
from autoflow.training.validating import with_unseen

DAY = 86_400


def random():
    return np.random.default_rng(0)


def structure_of(frame, **arguments):
    kind = "regression" if frame.y.dtype.kind == "f" else "classification"
    problem = Problem.read(FitArguments(frame, "y", **arguments), kind)
    profiles = DataManager(frame, None, problem.descriptions)._profiles
    problem, structure = with_structure(problem, profiles)
    return problem.target.validation, structure


def panel(outcomes, step="MS", key="who"):
    """`outcomes` has a row for each entity and a column for each period."""
    count, periods = outcomes.shape
    return pd.DataFrame(
        {
            key: np.repeat([f"e{n}" for n in range(count)], periods),
            "date": np.tile(pd.date_range("2023-01-01", periods=periods, freq=step), count),
            "y": outcomes.ravel(),
        }
    ).sample(frac=1, random_state=0)


def over_next(events, window):
    return np.lib.stride_tricks.sliding_window_view(events, window, axis=1).sum(axis=2)


def autoregressive(count, periods, memory):
    values = random().normal(size=(count, periods + 30))
    for at in range(1, values.shape[1]):
        values[:, at] += memory * values[:, at - 1]
    return values[:, 30:]


@pytest.mark.parametrize(
    ("count", "periods", "step", "window", "rate", "days"),
    [
        (500, 6, "MS", 3, 0.25, 89),
        (500, 8, "MS", 2, 0.25, 59),
        (4_000, 6, "MS", 3, 0.005, 89),
        (100, 60, "W", 8, 0.1, 56),
        (300, 8, "MS", 1, 0.3, 0),
    ],
)
def test_the_gap_is_the_outcomes_window(count, periods, step, window, rate, days):
    rates = rate * 2 * random().random((count, 1))
    events = np.random.default_rng(1).random((count, periods + window - 1)) < rates
    table = panel(over_next(events, window) > 0, step)
    assert structure_of(table, time_column="date")[0].gap == pytest.approx(days * DAY, rel=0.13)
    assert structure_of(table, time_column="date", gap=0)[0].gap == 0


def test_the_gap_of_a_single_series_and_of_a_key_of_two_columns():
    returns = over_next(random().normal(size=(1, 3_000)), 20)
    gap = structure_of(panel(returns, "D").drop(columns="who"), time_column="date")[0].gap
    assert gap == pytest.approx(20 * DAY, rel=0.15)
    table = panel(over_next(random().normal(size=(36, 60)), 4), "W")
    number = table.pop("who").str[1:].astype(int)
    table = table.assign(a=number // 6, b=number % 6, flag=random().integers(0, 2, len(table)))
    assert structure_of(table, time_column="date")[0].gap == 28 * DAY


@pytest.mark.parametrize(
    "outcomes",
    [
        autoregressive(300, 24, 0.5),
        autoregressive(300, 24, 0.8),
        autoregressive(300, 24, 1.0),
        random().normal(size=(300, 1)) * np.sin(np.arange(36) * np.pi / 6),
        random().normal(size=(1, 450)) + 9.0 * (np.arange(450) > 350),
    ],
    ids=["short memory", "long memory", "random walk", "seasons", "one jump"],
)
def test_a_target_that_drifts_has_no_gap(outcomes):
    assert structure_of(panel(outcomes), time_column="date")[0].gap == 0


def test_an_unnamed_whole_number_is_an_entity_only_if_it_is_no_quantity():
    draw = random()
    who = draw.permutation(np.arange(2_000) // 8)
    noise, level = draw.normal(size=2_000), draw.normal(size=250)

    def entity(y, values=who, name="c7"):
        return structure_of(pd.DataFrame({name: values, "y": y}))[1].entity

    assert entity(level[who] + noise).label == "c7"
    assert entity(level[who] + 0.5 * noise > 2).is_small
    assert entity(noise) is None
    assert entity(who / 70 + noise) is None
    assert entity(level[who] + noise, 100 * who, "loan") is None


@pytest.mark.parametrize("name", ["MGR_ID", "customerID", "userid", "Id", "account_no", "id_shop"])
def test_names_of_ids(name):
    assert is_id_name(name)


@pytest.mark.parametrize(
    "name", ["paid", "valid", "key", "num_orders", "grid", "zip_code", "id_count", "n_user_id", 3]
)
def test_names_of_other_columns(name):
    assert not is_id_name(name)


def encoded(codes, y, validation):
    levels = ([str(code) for code in range(codes.max() + 1)],)
    block = Block(STRING, (Column("who", "who", ("who",)),), codes[:, None], levels)
    fitting = CrossFitting(block, Target(y, Task(entity_column="who"), None, validation), 0)
    counts = np.bincount(codes)[codes][:, None].astype(float)
    return fitting.means(y, False, 1.0)[0][:, 0, 0], fitting.other_rows(counts)[:, 0]


def test_an_encoder_trains_as_if_a_third_of_the_entities_were_new():
    who = np.arange(3_000) // 10
    y = random().normal(size=300)[who]
    means, others = encoded(who, y, Validation(entities=who, new_share=1 / 3))
    assert (others == 0).mean() == pytest.approx(1 / 3, abs=0.01)
    assert np.abs(means[others == 0]).max() < 0.15
    assert np.corrcoef(means[others > 0], y[others > 0])[0, 1] > 0.99
    assert np.abs(encoded(who, y, Validation(groups=who))[0]).max() < 0.15


def test_an_encoder_knows_only_the_outcomes_from_before_the_gap():
    who, times = np.arange(60) // 10, np.arange(60.0) % 10
    y = random().normal(size=60)
    means, others = encoded(who, y, Validation(times, 3.0, entities=who, new_share=1e-9))
    assert others[:10].tolist() == [0, 0, 0, 1, 2, 3, 4, 5, 6, 7]
    assert means[15] == pytest.approx((y[10:13].sum() + y.mean()) / 4)


@pytest.mark.parametrize(
    ("gap", "kind", "read"),
    [
        ("60D", "date", 60 * DAY),
        (timedelta(hours=2), "date", 7_200),
        (np.timedelta64(3, "D"), "date", 3 * DAY),
        (pd.offsets.Day(2), "date", 2 * DAY),
        ("3", "num", 3),
        (0, "date", 0),
        (None, None, None),
    ],
)
def test_gaps_are_read(gap, kind, read):
    assert read_gap(gap, kind) == read


@pytest.mark.parametrize(
    ("gap", "kind", "remedy"),
    [
        (60, "date", "such as '60D'"),
        ("2 months", "date", "months and years in days"),
        (pd.DateOffset(months=2), "date", "months and years in days"),
        ("-3D", "date", "0 or more"),
        ("60D", "num", "in the same units"),
        (-1, "num", "0 or more"),
        ([3], "num", "in the same units"),
        ("60D", None, "needs time_column"),
    ],
)
def test_other_gaps_are_refused(gap, kind, remedy):
    with pytest.raises(ValueError, match=remedy):
        read_gap(gap, kind)


def test_a_new_entity_has_a_spelling_for_the_encoders_that_read_one():
    levels = (np.array(["a", "b"], object),)
    block = Block(STRING, (Column("who", "", ()),), np.array([[0], [1], [1]]), levels)
    marked = with_unseen(block, "who", np.array([False, True, False]))
    assert marked.texts(0).tolist() == ["a", "<unseen>", "b"]
    assert block.texts(0).tolist() == ["a", "b", "b"]


@pytest.mark.parametrize("dtype", ["int64", "Int64"])
def test_serial_numbers_too_long_for_a_float_stay_apart(dtype):
    serials = 10**18 + np.arange(300) % 100
    frame = pd.DataFrame({"serial": serials, "nanoseconds": serials + np.arange(300) * 10**9})
    manager = DataManager(frame.astype(dtype), np.arange(300.0))
    found = [(profile.kind, profile.cardinality) for profile in manager._profiles]
    assert found == [("cat", 100), ("num", 300)]

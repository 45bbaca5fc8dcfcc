import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss
from support import pipeline_of, quick, run_onnx, workflow_for

from autoflow import DataManager, HDL_Constructor, load
from autoflow.pipeline import component
from autoflow.task.target import Target
from autoflow.task.task import Task
from autoflow.task.validation import Validation

TREES = {"_name": "lightgbm", "n_estimators": 60, "learning_rate": 0.2}
DAYS = pd.date_range("2015-01-01", "2020-12-31")


def fitted(edges, X, y):
    space = {"_extends": "auto", "num,extra->target": TREES, **edges}
    return workflow_for(space, X, y, time_column="day").fit(X, y)


@pytest.mark.parametrize("in_percent", [False, True])
def test_a_trend_is_carried_beyond_the_history(in_percent):
    random, t = np.random.default_rng(0), np.arange(600)
    X = pd.DataFrame({"day": DAYS[t], "big": random.integers(0, 2, 600)})
    y = np.exp(t / 200) * (1 + X.big) if in_percent else 100 + t / 2 + 40 * X.big
    noisy = y * random.normal(1, 0.01, 600) if in_percent else y + random.normal(0, 2, 600)
    workflow = fitted({"target->target": "target.trend"}, X[:400], noisy[:400])
    assert workflow.steps_["target->target"].in_percent_ == in_percent
    np.testing.assert_allclose(workflow.predict(X[400:]), y[400:], rtol=0.12)
    assert np.isfinite(workflow.predict({"day": ["2200-01-01", None], "big": [0, 1]})).all()


def test_a_season_is_not_taken_for_a_trend():
    seconds = np.arange(550) * 86_400.0
    trend = component("target.trend", growth="linear")
    trend.learn(
        Target(-np.cos(2 * np.pi * np.arange(550) / 365.25), validation=Validation(seconds))
    )
    assert trend.slope_ == pytest.approx(0, abs=1e-6)


def test_a_damped_trend_follows_the_latest_rise_and_levels_off():
    times = np.arange(1_001.0)
    trend = component("target.damped_trend", growth="linear", memory=0.01)
    trend.learn(Target(np.abs(times - 700), validation=Validation(times)))
    ahead = trend.restore(np.zeros((3, 1)), np.array([[1_000], [1_010], [5_000]]))
    assert ahead.ravel() == pytest.approx([0, 10, 120], abs=0.1)


def test_a_short_memory_does_not_take_a_season_for_a_boom():
    days = np.arange(730)
    peak = np.exp(2 * np.cos(2 * np.pi * days / 365.25))
    trend = component("target.damped_trend", growth="linear")
    trend.learn(Target(peak, validation=Validation(days * 86_400.0)))
    assert abs(trend.restore(np.zeros((1, 1)), np.array([[2_000 * 86_400.0]]))) < 0.02


@pytest.mark.parametrize("learner", ["real_mlp", "mlp", "tabular_nn", "kernel", "knn"])
def test_a_network_or_a_kernel_keeps_the_last_level_for_later_rows(learner):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"day": np.arange(400) + 0.5, "a": random.normal(size=400)})
    new = pd.DataFrame({"day": [399.5, 450, 900, 900], "a": [0, 0, 0, 1]})
    X, new = (rows.assign(years_left=3 - rows.day / 365) for rows in (X, new))
    y = 10 * np.sin(X.day / 50) + 3 * X.a
    last, later, latest, other = fitted({"num,extra->target": learner}, X, y).predict(new)
    assert [later, latest] == pytest.approx([last, last], abs=1e-3)
    assert last > 5 and other > last + 1


def test_a_saved_or_exported_network_predicts_later_rows_alike(tmp_path):
    random = np.random.default_rng(0)
    X = pd.DataFrame(
        {"day": DAYS[:500], "a": random.normal(size=500), "w": 1.0 + np.arange(500) % 2}
    )
    y = np.exp(np.sin(np.arange(500) / 50) + X.a / 4 + random.normal(0, 0.2, 500))
    edges = {"target->target": "target.log|target.damped_trend", "num,extra->target": "real_mlp"}
    model = quick({"_extends": "auto", **edges}, regression=True)
    model.fit(X[:400], y[:400], time_column="day", sample_weight="w").save(tmp_path / "model")
    later = X[400:].assign(a=X.a.mask(X.a > 1))
    predicted = model.predict(later)
    np.testing.assert_array_equal(load(tmp_path / "model").predict(later), predicted)
    model.to_onnx(tmp_path / "model.onnx")
    exported = run_onnx(str(tmp_path / "model.onnx"), later)[0]
    np.testing.assert_allclose(exported.ravel(), predicted, rtol=1e-4)


def test_weights_halve_with_age():
    recent = component("target.recent", half_life=0.5)
    target = Target(
        np.zeros(3), Task(), np.array([1.0, 1, 3]), Validation(np.array([10.0, 15, 20]))
    )
    recent.learn(target)
    assert recent.apply(target).weights.tolist() == [0.25, 0.5, 3]


def test_a_classifier_follows_the_recent_rule():
    X = pd.DataFrame({"day": DAYS[:500], "a": np.random.default_rng(0).normal(size=500)})
    y = (X.a > 0) ^ (X.index < 380)
    recent = {"target->target": {"_name": "target.recent", "half_life": 0.05}}
    edges = {"date->num": "operate.drop", "num,extra->target": "linear"}
    assert fitted(edges | recent, X, y).score(X[380:], y[380:]) > 0.9
    assert fitted(edges, X, y).score(X[380:], y[380:]) < 0.2


def test_a_network_does_not_overfit_rows_in_time_order():
    random = np.random.default_rng(0)
    X = pd.DataFrame(random.normal(size=(900, 20))).add_prefix("x").assign(day=DAYS[:900])
    y = random.random(900) < 0.5
    space = {"_extends": "auto", "num,extra->target": "real_mlp"}
    model = quick(space, max_trials=1).fit(X[:600], y[:600], time_column="day")
    assert log_loss(y[600:], model.predict_proba(X[600:])) < 0.8


def shops(days=200):
    """Shop "a" sells less than "b", and in the last quarter more."""
    X = pd.DataFrame({"day": DAYS[:days].repeat(4), "shop": ["a", "b"] * 2 * days})
    late = X.index >= 3 * days
    y = 10 + 5.0 * ((X.shop == "a") == late) + np.random.default_rng(0).random(4 * days)
    return X, y


def test_a_recent_level_is_the_latest():
    edge = {"highC_cat,lowR_cat,num->extra": "encode.recent"}
    new = {"day": ["2030-01-01"] * 3, "shop": ["a", "b", "new"]}
    levels = fitted(edge, *shops()).encoded(new, "shop")["shop_recent"]
    np.testing.assert_allclose(levels, np.log(15.5 / 10.5) * np.array([0.5, -0.5, 0]), atol=0.03)


@pytest.mark.parametrize("name", ["encode.recent", "feature.holidays"])
def test_no_row_sees_its_own_time_or_a_later_one(name):
    X, y = shops(900)
    X, y = X.sample(frac=1, random_state=0), y.sample(frac=1, random_state=0).to_numpy()
    table = DataManager(X)._schema.read(X, training=True)
    times = X.day.to_numpy("datetime64[s]").astype(float)

    def made(values):
        step = component(name, **({"horizon": 0.0} if name == "encode.recent" else {}))
        return step.learn(
            table, Target(values, Task(time_column="day"), None, Validation(times)), 0
        ).blocks[-1]

    middle = np.sort(times)[2_000]
    changed = np.where(times >= middle, y + np.random.default_rng(1).random(len(y)) * 50, y)
    same = (made(y).values == made(changed).values).all(axis=1)
    assert same[times <= middle].all()
    assert not same[times > middle].all()


def test_holidays_are_learnt_from_earlier_years():
    thanksgiving = (DAYS.month == 11) & (DAYS.day_of_week == 3) & ((DAYS.day - 1) // 7 == 3)
    christmas = (DAYS.month == 12) & (DAYS.day == 25)
    good_friday = DAYS.isin(
        pd.to_datetime(["2015-04-03", "2016-03-25", "2017-04-14", "2018-03-30", "2019-04-19"])
    ) | (DAYS == "2020-04-10")
    closed = thanksgiving | christmas | good_friday
    y = 100 - 20 * (DAYS.day_of_week > 4) - 60 * closed + np.random.default_rng(0).random(len(DAYS))
    X, past = pd.DataFrame({"day": DAYS}), DAYS.year < 2020
    workflow = fitted({"date->num": "feature.holidays|encode.datetime"}, X[past], y[past])
    effects = workflow.encoded(X[~past], "day")[["day_fixed", "day_movable"]].min(axis=1)
    assert set(effects.nsmallest(3).index) == set(np.flatnonzero(closed & ~past))


def test_time_steps_need_a_time_column():
    X, y = shops(20)
    manager = DataManager(X, y)
    for task in (None, Task()):
        assert "recent" not in str(HDL_Constructor().build(manager, task).to_dict())
    dated = HDL_Constructor().build(manager, Task(time_column="day")).draw().source
    assert all(name in dated for name in ("target.trend", "encode.recent", "feature.holidays"))
    with pytest.raises(ValueError, match="target.trend needs .* time_column"):
        HDL_Constructor({"_extends": "auto", "target->target": "target.trend"}).build(
            manager, Task()
        )


def test_a_time_column_that_is_no_feature_still_orders_the_rows():
    X, y = shops(30)
    how = {"time_column": "day", "column_descriptions": {"ignore": ["day"]}}
    space = {"_extends": "auto", "target->target": ["target.trend", "target.recent"]}
    workflow = quick(space, regression=True).fit(X, y, **how).best_workflow_
    assert "target.recent" in repr(workflow)
    again = pipeline_of(workflow.to_code()).fit(X, y).predict(X[["shop"]])
    np.testing.assert_allclose(again, workflow.predict(X[["shop"]]), rtol=1e-5)
    with pytest.raises(ValueError, match="target.trend reads the time column 'day' at predict"):
        quick(space | {"target->target": "target.trend"}, regression=True).fit(X, y, **how)

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_iris
from sklearn.metrics import roc_auc_score
from support import TITANIC, quick

from autoflow import read_table
from autoflow.exceptions import LeakWarning

ROWS = 300
RANDOM = np.random.default_rng(0)
X = pd.DataFrame(RANDOM.normal(size=(ROWS, 4)), columns=list("abcd"))
NUMBER = (X.a + RANDOM.normal(size=ROWS)).to_numpy()
LABEL, NOISE = NUMBER > 0.7, RANDOM.normal(size=ROWS)
THREE = np.digitize(NUMBER, [-1, 1])
CUSTOMER = np.arange(ROWS) // 10


def alarms(X, y, cv=2, **arguments):
    """The leak warnings of a fit that learns as little as it can."""
    every = {"highR_nan,nan,num,cat->target": "encode.label|impute.fill_num|linear"}
    model = quick(every, regression=np.asarray(y).dtype.kind == "f", cv=cv)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(X, y, **arguments)
    return [str(w.message) for w in caught if w.category is LeakWarning]


@pytest.mark.parametrize(
    ("leak", "y", "said"),
    [
        (np.where(LABEL, NOISE, np.nan), LABEL, "whether it is missing"),
        (np.where(THREE == 2, "x", None), THREE, "the class 2"),
        (np.where(LABEL, NOISE, np.nan), np.where(LABEL, NUMBER, 0), "the target is 0"),
        (np.where(LABEL, 9 + NOISE, 0), LABEL, "alone"),
        (np.array(["b", "c", "a"])[THREE], THREE, "alone"),
        (np.exp(NUMBER + 0.05 * NOISE), NUMBER, "alone"),
    ],
    ids=["gaps", "gaps of one class", "gaps of a number", "zeros", "renamed", "noisy"],
)
def test_a_column_that_gives_the_target_away_is_named(leak, y, said):
    (alarm,) = alarms(X.assign(after=leak), y)
    assert "'after'" in alarm and said in alarm


def test_titanics_boat_is_its_only_leak():
    (alarm,) = alarms(read_table(TITANIC).drop(columns=["name", "home.dest"]), "survived")
    assert "'boat'" in alarm


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (X, LABEL),
        (X.assign(close=NUMBER + 0.4 * NOISE), NUMBER),
        load_iris(return_X_y=True),
        (X.round().clip(-1, 1), X.a.round() + X.b.round() > 0),
        (X.assign(customer=CUSTOMER), LABEL),
    ],
    ids=["plain", "a strong column", "iris", "rows that repeat by chance", "entities that differ"],
)
def test_an_honest_table_raises_no_alarm(X, y):
    assert not alarms(X, y)


def test_repeated_rows_are_found_with_one_small_holdout():
    rows, every = np.tile(np.arange(ROWS), 3), np.arange(3 * ROWS)
    holdout = [(every[every % 49 > 0], every[::49])]
    assert "Repeated rows" in alarms(X.iloc[rows], NUMBER[rows], cv=holdout)[0]


@pytest.mark.parametrize("jitter", [0, 0.01])
def test_repeated_rows_are_told_of_unless_they_are_grouped(jitter):
    rows = np.tile(np.arange(ROWS // 3), 3)
    repeated = X.iloc[rows] + jitter * X.to_numpy()[::-1]
    (alarm,) = alarms(repeated, NUMBER[rows], cv=3)
    assert "Repeated rows" in alarm and "groups" in alarm
    assert not alarms(repeated, NUMBER[rows], groups=rows)


@pytest.mark.parametrize("descriptions", [None, {"id": "customer"}])
def test_an_entity_is_named_and_its_attributes_are_not_blamed(descriptions):
    visits = X.iloc[CUSTOMER].assign(hour=NOISE, customer=[f"c{n}" for n in CUSTOMER])
    (alarm,) = alarms(visits, LABEL[CUSTOMER], column_descriptions=descriptions)
    assert "groups='customer'" in alarm
    assert not alarms(visits, LABEL[CUSTOMER], groups=CUSTOMER)


def test_with_a_time_column_each_shop_may_have_its_level_but_a_copy_is_a_leak():
    shop = np.arange(ROWS) % 15
    panel, sales = X.assign(shop=shop * 7 % 15, week=np.arange(ROWS) // 15), shop + 0.1 * NOISE
    (alarm,) = alarms(panel.assign(tax=0.2 * sales), sales, time_column="week")
    assert "'tax'" in alarm


def test_a_column_far_above_the_rest_is_named_with_its_roc_auc():
    random = np.random.default_rng(1)
    loans = pd.DataFrame(random.normal(size=(2_000, 3)), columns=["income", "debt", "age"])
    default = loans.debt - 0.5 * loans.income + 1.5 * random.normal(size=2_000) > 2
    loans["score"] = random.normal(size=2_000) - 2.4 * default
    (alarm,) = alarms(loans, default)
    area = roc_auc_score(default, -loans.score)
    assert "'score' may be a leak" in alarm and f"ROC AUC of {area:.3f}" in alarm
    assert not alarms(loans.assign(score=loans.score + 1.2 * default), default)


def test_each_columns_strength_is_held_out():
    columns = X[["a", "b"]].assign(bent=np.abs(X.c), name=[f"n {n % 150}" for n in range(ROWS)])
    y = X.a + X.c**2 + 0.1 * NOISE
    model = quick({"num,cat->target": "encode.label|linear"}, True, cv=2).fit(columns, y)
    strength = model.column_strength_
    assert list(strength.index[:2]) == ["bent", "a"] and strength.name == "r2"
    assert strength["a"] == pytest.approx(X.a.corr(y) ** 2, abs=0.02)
    assert strength["name"] < 0.05 and strength["b"] < 0.05


@pytest.mark.parametrize("shops", [1, 5, 30])
def test_a_lag_is_no_leak_but_a_copy_is(shops):
    weeks = 600 // shops
    steps = np.random.default_rng(0).normal(0, 0.02, (shops, weeks))
    sales = np.geomspace(1, 1_000, shops)[:, None] * np.exp(steps.cumsum(axis=1))
    sales *= np.exp(np.arange(weeks) / 100)
    table = pd.DataFrame({"sales": sales.ravel(), "week": np.arange(600) % weeks})
    table["place"] = [f"p{n // weeks}" for n in range(600)]
    past = table.groupby("place").sales.shift()
    table = table.assign(lag=past, mean=(past + past.groupby(table.place).shift()) / 2).dropna()
    y = table.pop("sales")
    assert not alarms(table, y, time_column="week")
    (alarm,) = alarms(table.assign(tax=0.2 * y), y, time_column="week")
    assert "'tax'" in alarm and "R² of" in alarm


def test_the_lag_of_a_state_that_seldom_changes_is_no_leak():
    months, states = np.arange(9), np.zeros((60, 9), bool)
    states[:30] = True
    states[25:35] ^= months > 1
    table = pd.DataFrame({"customer": np.arange(60).repeat(8), "month": np.tile(months[1:], 60)})
    y = states[:, 1:].ravel()
    assert not alarms(table.assign(before=states[:, :-1].ravel() * 1.0), y, time_column="month")
    for leak in (y, states[:, -1].repeat(8)):
        (alarm,) = alarms(table.assign(after=leak * 1.0), y, time_column="month")
        assert "'after'" in alarm


def test_a_class_of_one_row_does_not_weaken_a_copy_of_the_target():
    (alarm,) = alarms(X.assign(after=THREE), np.append(9, THREE[1:]))
    assert float(alarm.split("ROC AUC of ")[1][:5]) > 0.99

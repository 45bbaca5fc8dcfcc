"""Planted features are found, no label leaks, and the graph computes what NumPy does."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score
from support import quick, run_onnx

from autoflow.pipeline import component
from autoflow.saving import codec

ROWS = 2400


def noise(seed=0):
    random = np.random.default_rng(seed)
    X = pd.DataFrame(random.uniform(1, 3, (ROWS, 6)), columns=list("abcdef"))
    for name in ("p", "q", "r", "s"):
        X[name] = random.choice(list("uvwxy"), ROWS)
    return X, random


def test_arithmetic_of_three_columns_is_found():
    X, random = noise()
    y = np.sin(2 * (X.a * X.b - X.c)) + random.normal(0, 0.3, ROWS)
    made = component("feature.search", max_arithmetic=4).fit_transform(X, y)
    assert made.iloc[:, :4].corrwith(X.a * X.b - X.c).abs().max() > 0.999
    first = made.columns[0]
    np.testing.assert_allclose(made[first], X.eval(first))


def test_a_sum_of_five_columns_is_found():
    X, random = noise()
    total = X[list("abcde")].sum(axis=1)
    made = component("feature.search").fit_transform(X, total + random.normal(0, 0.3, ROWS) > 10)
    best = made.corrwith(total).idxmax()
    assert sorted(best.split("+")) == list("abcde")
    np.testing.assert_allclose(made[best], total)


def test_like_named_columns_are_summed_however_little_one_of_them_matters():
    X, random = noise()
    spreads = {"day_charge": 9, "eveCharge": 4, "night charge": 2, "ABROAD_CHARGE": 0.1}
    charges = pd.DataFrame({name: random.normal(20, sd, ROWS) for name, sd in spreads.items()})
    step = component("feature.search", max_columns=3)
    made = step.fit_transform(X.join(charges), (charges.sum(axis=1) > 88) | (X.a + X.b > 5))
    np.testing.assert_allclose(made["+".join(spreads)], charges.sum(axis=1))


def test_a_cross_of_three_categories_is_found():
    X, random = noise()
    effects = [random.normal(size=(5, 5)), random.normal(size=(5, 5, 5))]
    p, q, s = (X[name].map("uvwxy".index) for name in "pqs")
    y = effects[0][p, q] + effects[1][p, q, s] + random.normal(0, 0.3, ROWS)
    step = component("feature.search", max_crosses=3).fit(X[:2000], y[:2000])
    assert np.corrcoef(step.transform(X[2000:])["p&q&s_target0"], y[2000:])[0, 1] > 0.9


def test_a_distance_from_a_groups_mean_is_found():
    X, random = noise()
    shop = random.integers(0, 60, ROWS)
    y = X.a + random.normal(0, 0.2, ROWS)
    X = X.assign(shop=[f"shop {n}" for n in shop], a=X.a + random.normal(0, 5, 60)[shop])
    made = component("feature.search").fit_transform(X, y)
    assert made["a_above_mean_by_shop"].corr(y) > 0.9


def town():
    X, random = noise()
    return X, np.sin(7 * X.b + 4 * X.e) * np.sin(6 * X.e) + X.a + random.normal(0, 0.2, ROWS)


def test_coordinates_are_found_by_their_values():
    X, y = town()
    X.loc[0, "b"] = np.nan
    step = component("feature.places").fit(X[:2000], y[:2000])
    made = step.transform(X[2000:])
    assert made["b&e_near1"].corr((y - X.a)[2000:]) > 0.8
    assert made["b&e_turned+45"].corr(X.b + X.e) > 0.999
    assert step.transform(X[:1]).isna().all(axis=None)
    assert component("feature.places").fit_transform(X, X.a + np.sin(np.arange(ROWS) ** 2)).empty


@pytest.mark.parametrize("name", ["feature.search", "feature.places"])
def test_a_rows_own_label_does_not_reach_it(name):
    X, y = town()
    X["shop"] = (X.b * 12).astype(int).astype(str) + "-" + (X.e * 12).astype(int).astype(str)
    luck = pd.Series(np.random.default_rng(1).normal(size=ROWS))
    step = component(name)
    own, later = step.fit_transform(X, y + luck), step.transform(X)
    assert own.corrwith(luck).abs().max() < 0.08 < 0.2 < later.corrwith(luck).max()


@pytest.mark.parametrize("name", ["feature.search", "feature.places"])
def test_features_survive_a_file_and_an_export(name, tmp_path):
    X, y = town()
    X = X.assign(size=(X.f * 3).round(), c=X.c.where(X.c > 1.2))
    y = y + (X.p == X.q) * X["size"] / 6
    learner = {"_name": "lightgbm", "n_estimators": 60, "learning_rate": 0.2}
    space = {"nan->num": "operate.keep_going", "cat,num->more": name, "more,num->target": learner}
    model = quick(space, regression=True, cv=2).fit(X[:2000], y[:2000])
    assert r2_score(y[2000:], model.predict(X[2000:])) > 0.6
    new = X[2000:].reset_index(drop=True)
    new.loc[:5, "p"], new.loc[3:9, "b"], new.loc[12, ["a", "e", "size"]] = "new", np.nan, 1e25
    model.to_onnx(tmp_path / "model.onnx")
    exported = run_onnx(tmp_path / "model.onnx", new)[0]
    np.testing.assert_allclose(exported, model.predict(new), atol=1e-6)
    step = component(name).fit(X[:2000], y[:2000])
    read = codec.loads(codec.dumps(step), trusted=False)
    pd.testing.assert_frame_equal(read.transform(new), step.transform(new))
    pd.testing.assert_frame_equal(read.transform(new[12:13]), step.transform(new)[12:13])


def test_a_spent_deadline_screens_nothing():
    X, y = town()
    step = component("feature.search")
    step.deadline = 0
    assert step.fit_transform(X, y).empty

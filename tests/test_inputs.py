import copy
import warnings

import numpy as np
import pandas as pd
import polars
import pytest
from support import mixed_table, numbers, quick

pytestmark = pytest.mark.usefixtures("few_rounds")


def predictions(X, y, new=None, space="auto"):
    return quick(space, cv=2).fit(X, y).predict_proba(X if new is None else new)


def test_any_column_names(table):
    X, y = table
    names = ['a:{"x"}', "b[0],", "größe €", 7, ("t", 1), None, "<script>", 'a"->b', "7"]
    odd = X.set_axis(pd.Index(names, dtype=object, tupleize_cols=False), axis=1)
    np.testing.assert_array_equal(predictions(odd, y > 0), predictions(X, y > 0))


def test_duplicate_names():
    X, y = numbers()
    with pytest.raises(ValueError, match=r"\['twice'\]"):
        quick().fit(X.set_axis(["twice", "twice", "c"], axis=1), y)


def test_rows_go_by_position(table):
    X, y = table
    np.testing.assert_array_equal(
        predictions(X.set_axis(["same"] * len(X)), (y > 0)[::-1].set_axis(y.index)[::-1]),
        predictions(X, y > 0),
    )


def test_containers_and_dtypes():
    random = np.random.default_rng(0)
    plain = pd.DataFrame(
        {
            "n": random.choice([1, 2, 3, np.nan], 120),
            "s": random.choice(np.array(["a", "b", None]), 120),
            "b": random.choice([0, 1, np.nan], 120),
            "t": random.integers(0, 50, 120).astype(float),
        }
    )
    y = (plain.n > 1) ^ (plain.s == "a")
    expected = predictions(plain, y, space="seed")
    typed = plain.astype({"n": "Int32", "s": "string", "b": "boolean"}).assign(
        t=pd.to_timedelta(plain.t, "s")
    )
    for X in (
        typed,
        typed.astype({"s": "category", "b": object}),
        plain.convert_dtypes(dtype_backend="pyarrow"),
        plain.to_numpy(object),
        plain.to_numpy(object).tolist(),
        polars.from_pandas(plain),
    ):
        np.testing.assert_array_equal(predictions(X, y, space="seed"), expected)


def test_a_path_is_read(tmp_path):
    X, y = numbers()
    X.join(y).to_csv(tmp_path / "t.csv", index=False, sep=";", decimal=",")
    np.testing.assert_allclose(predictions(tmp_path / "t.csv", "y"), predictions(X, y))


@pytest.mark.parametrize("learner", ["lightgbm", "extra_trees", "linear", "kernel", "knn", "mlp"])
def test_extreme_values(learner):
    X, y = numbers()
    wild = X.copy()
    wild.loc[:3, "a"] = [np.inf, -np.inf, 1e300, -1e300]
    for train in (X, wild):
        assert np.isfinite(
            predictions(train, y, wild, {"_extends": "auto", "num->target": learner})
        ).all()


@pytest.mark.parametrize("encoder", ["one_hot", "native", "target", "tfidf"])
def test_many_levels_have_a_bounded_width(encoder):
    X = pd.DataFrame({"name": [f"name {n}" for n in range(100_000)]})
    space = {
        "cat->num": f"encode.{encoder}",
        "num->target": {"_name": "lightgbm", "n_estimators": 1},
    }
    model = quick(space, cv=[(range(90_000), range(90_000, 100_000))]).fit(
        X, np.arange(100_000) % 2
    )
    assert model.best_workflow_.encoded(X[:5], "name").shape[1] <= 100


@pytest.mark.parametrize(
    "labels",
    [
        np.array([False, True]),
        np.array([-1, 1]),
        np.array(["no", "yes"], object),
        pd.Categorical(["b", "z"], ["z", "b"]),
    ],
    ids=str,
)
def test_labels_come_back(labels):
    X, y = numbers()
    y = labels[y.to_numpy()]
    model = quick({"num->target": "linear"}, metric="f1").fit(X, y)
    assert model.predict(X).dtype == np.asarray(y).dtype
    assert (model.predict(X) == y).mean() > 0.9
    assert (model.classes_[model.predict_proba(X).argmax(axis=1)] == y).mean() > 0.9


def test_a_class_of_one_row():
    X, y = numbers()
    y[0] = 9
    with pytest.warns(UserWarning, match=r"only one row each: \[9\]"):
        model = quick(max_trials=4, cv=None).fit(X, y)
    assert model.classes_.tolist() == [0, 1, 9]
    assert model.leaderboard_.error.isna().all()


def test_bad_targets():
    X, y = numbers()
    for rows, target, message in (
        (X, y.where(y.index >= 13), "13 missing"),
        (X, y * 0, "only one class"),
        (X[:0], y[:0], "no rows"),
        (pd.concat([X] * 6), np.arange(1200), "limit is 1,000"),
    ):
        with pytest.raises(ValueError, match=message):
            quick().fit(rows, target)


def test_the_class_beats_inference():
    X, y = numbers()
    assert len(set(quick(regression=True).fit(X, y).predict(X))) > 2
    assert len(quick({"num->target": "linear"}).fit(X, X.index % 28).classes_) == 28


def test_a_leak_is_named():
    X, y = numbers()
    with pytest.warns(UserWarning, match="'answer' looks like a copy"):
        quick().fit(X.assign(answer=y.map({0: "n", 1: "y"})), y)


def test_a_predict_table_may_differ(classifier, table):
    X = table[0]
    expected = classifier.predict_proba(X)
    changed = X.iloc[:, ::-1].assign(
        extra=1, code=X.code.astype(str), day=X.day.astype(str), colour=X.colour.astype("category")
    )
    np.testing.assert_array_equal(classifier.predict_proba(changed), expected)
    assert np.isfinite(
        classifier.predict_proba(X.assign(colour="new", size=np.nan, note=None))
    ).all()
    with pytest.raises(ValueError, match=r"lacks these columns.*\['age'\]"):
        classifier.predict(X.drop(columns="age"))


def test_a_row_is_the_same_in_any_batch(regressor):
    X = mixed_table(4200, seed=1)[0]
    together = regressor.predict(X)
    for row in (0, 7, 4199):
        assert regressor.predict(X.iloc[[row]])[0] == pytest.approx(together[row], abs=1e-6)
    assert regressor.predict(X[:0]).shape == (0,)


def test_the_callers_state_is_unchanged(table, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = table
    space, descriptions = {"_extends": "auto", "cat->num": ["encode.one_hot"]}, {"ignore": ["note"]}
    quick(space).fit(X, y > 0)

    def state():
        return copy.deepcopy(
            [X.to_csv(), y.tolist(), space, descriptions, np.random.get_state()[1].tolist()]
        ), list(warnings.filters)

    before = state()
    quick(space).fit(X, y > 0, column_descriptions=descriptions).predict(X)
    assert state() == before
    assert not list(tmp_path.iterdir())

from copy import copy
from dataclasses import replace
from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import get_scorer
from support import mixed_table, numbers, quick

from autoflow.exceptions import DataWarning

LINEAR = {"num->target": "linear"}
NEW, NEW_Y = mixed_table(seed=1)


@pytest.fixture(scope="module")
def of_three_classes():
    X = numbers()[0]
    y = pd.cut(X.a + 0.5 * X.b, [-9, -0.5, 0.7, 9], labels=["low", "mid", "top"]).astype(str)
    return quick(LINEAR, metric="roc_auc_ovr").fit(X, y), X, y


def test_edge_worth_finds_the_edge_that_matters(table):
    X, y = table
    space = {
        "cat->num": ["encode.one_hot", "operate.drop"],
        "num->target": {"_name": "linear", "_vanilla": True},
    }
    model = quick(space, regression=True, max_trials=2, cv=5).fit(X[["size", "colour"]], y)
    (row,) = model.edge_worth().itertuples()
    assert (row.edge, row.alternative, row.method, row.verdict) == (
        "cat->num",
        "operate.drop",
        "one edge changed",
        "clear",
    )
    assert row.worth == pytest.approx(np.ptp(model.leaderboard_.score))


def test_an_edge_is_compared_with_its_best_alternative(table):
    X, y = table
    space = {
        "cat->num": ["operate.drop", "encode.one_hot", "encode.label"],
        "num->target": {"_name": "linear", "_vanilla": True},
    }
    # The colour that matters sorts between the others, so numbering them helps only a little.
    X = X[["size"]].assign(colour=X.colour.replace({"green": "white"}))
    model = quick(space, regression=True, max_trials=3).fit(X, y + (X.colour == "white"))
    (row,), board = model.edge_worth().itertuples(), model.leaderboard_
    assert (row.chosen, row.alternative) == ("encode.one_hot", "encode.label")
    assert row.worth == pytest.approx(board.score[0] - board.score[1])


def test_an_edge_gets_no_credit_for_a_change_of_learner(table):
    X, y = table
    space = {
        "num->num": [
            {"_name": "scale.standard", "_for": ["linear"]},
            {"_name": "scale.robust", "_for": ["linear"]},
            {"_name": "operate.keep_going", "_for": ["knn"]},
        ],
        "num->target": ["linear", "knn"],
    }
    model = quick(space, regression=True, max_trials=2).fit(X[["size", "code"]], y)
    worth = model.edge_worth().set_index("edge")
    assert "num->num" not in worth.index
    assert worth.alternative["num->target"] == "knn"


def test_permutation_importance_is_in_the_users_columns(classifier):
    X, y = mixed_table(seed=1)
    found = classifier.permutation_importance(X, np.where(y > 0, "yes", "no"), n_repeats=3)
    assert list(found.index[:2]) == ["size", "colour"]
    assert set(found.index) == set(X.columns)
    assert found["std"]["size"] > 0


def test_permutation_importance_follows_the_weights():
    X = numbers()[0]
    model = quick(LINEAR, regression=True).fit(X, X.a + X.b)
    # The weighted rows have a target that ignores b, so shuffling b costs them little.
    y, weights = X.a + X.b * (X.c > 0), (X.c <= 0) * 1.0
    plain, weighted = (
        model.permutation_importance(X, y, n_repeats=2, sample_weight=w).importance["b"]
        for w in (None, weights)
    )
    assert plain > 0.3 > 0.15 > abs(weighted)


def test_rows_that_lack_a_class_are_scored_as_far_as_they_can_be(of_three_classes):
    model, X, y = of_three_classes
    X, y = X[y != "top"], y[y != "top"]
    with pytest.warns(DataWarning, match="log loss"):
        found = model.permutation_importance(X, y, n_repeats=1).importance
    assert found["a"] > found["b"] > 0.1 > found["c"]
    assert model.evaluate(X, y)["accuracy"] == (model.predict(X) == y).mean()


def test_evaluate_agrees_with_scikit_learns_scorers(regressor, of_three_classes):
    X, y = numbers()
    two = quick(LINEAR, metric="f1").fit(X[["a", "c"]], y)
    two.threshold_ = 0.8
    for model, rows, truth in (two, X, y), of_three_classes, (regressor, NEW, NEW_Y + 9):
        weights = np.arange(len(rows)) % 3
        scores = model.evaluate(rows, truth, sample_weight=weights)
        assert scores.index[0] == (model.metric or "neg_root_mean_squared_error")
        for name, score in scores.items():
            expected = get_scorer(name)(model, rows, truth, sample_weight=weights)
            assert score == pytest.approx(expected, rel=1e-5), name


def test_evaluate_takes_a_file_and_scores_the_pos_label(tmp_path):
    X, y = numbers()
    rows = X[["a"]].assign(kind=y.map({0: "fraud", 1: "ok"}))
    rows.to_csv(tmp_path / "rows.csv", index=False)
    model = quick(LINEAR, pos_label="fraud").fit(rows, "kind")
    found = (model.predict(rows) == "fraud")[y == 0].mean()
    assert model.evaluate(tmp_path / "rows.csv")["recall"] == pytest.approx(found)
    with pytest.raises(ValueError, match="no column 'kind'"):
        model.evaluate(X)


def test_contributions_add_up_from_the_base_rate(regressor, classifier, table):
    rows = NEW[:4].set_axis(list("wxyz")).assign(city=["town 1", "Atlantis", None, "Mu"])
    for model, predicted, base_rate in (
        (regressor, regressor.predict(rows), table[1].mean()),
        (classifier, classifier.predict_proba(rows)[:, 1], (table[1] > 0).mean()),
    ):
        found = model.contributions(rows)
        assert (list(found.index), list(found.columns)) == (list("wxyz"), list(rows.columns))
        np.testing.assert_allclose(found.sum(axis=1) + found.attrs["baseline"], predicted, 1e-9)
        assert found.attrs["baseline"] == pytest.approx(base_rate, abs=0.02)
        assert set(found.abs().mean().nlargest(2).index) == {"size", "colour"}
    alone = classifier.explain(rows.iloc[3].to_dict(), label="yes").contribution
    np.testing.assert_allclose(alone[found.columns], found.iloc[3], atol=1e-5)
    against = classifier.explain(rows.iloc[3], label="no").contribution
    np.testing.assert_allclose(against[alone.index], -alone, atol=1e-5)


def test_contributions_are_shapley_values():
    X = numbers()[0]
    model = quick({"num->target": "knn"}, regression=True).fit(X, X.a * X.b + X.c)
    row, other = X.iloc[0], X.iloc[1]
    exact = pd.Series(0.0, X.columns)
    for order in permutations(X.columns):
        steps = pd.DataFrame([row.where(X.columns.isin(order[:n]), other) for n in range(4)])
        exact[list(order)] += np.diff(model.predict(steps)) / 6
    found = model.contributions(X[:1], background=X[1:2], n_orders=2_000).iloc[0]
    np.testing.assert_allclose(found, exact, atol=0.02 * exact.abs().max())


def test_among_many_classes_each_rows_own_is_explained(of_three_classes):
    model, X, y = of_three_classes
    found, probabilities = model.contributions(X[:20]), model.predict_proba(X[:20])
    assert found.attrs["class"] == list(model.predict(X[:20]))
    np.testing.assert_allclose(found.sum(axis=1) + found.attrs["baseline"], probabilities.max(1))
    top = model.contributions(X[:20], label="top")
    assert top.attrs["baseline"] == pytest.approx((y == "top").mean(), abs=0.02)


def test_a_model_with_no_summary_is_explained_from_a_typical_row(regressor):
    model, row = copy(regressor), NEW.iloc[[NEW["size"].argmax()]]
    model._record = replace(model._record, summary=None)
    found = model.explain(row)
    assert found.index[0] == "size"
    assert found.attrs["baseline"] + found.contribution.sum() == pytest.approx(
        model.predict(row)[0]
    )


def test_many_rows_show_their_progress(of_three_classes, capsys):
    model, X, _ = of_three_classes
    copy(model).set_params(verbose=1).contributions(X)
    assert capsys.readouterr().err.endswith("Explained 200 of 200 rows (100%)\n")


def test_the_time_column_is_no_reason_for_a_decision():
    X = numbers(300)[0].assign(month=np.arange(300) // 10)
    y = X.a + X.c + (X.month - 15) / 8 > 0
    model = quick(LINEAR).fit(X.drop(columns="c"), y, time_column="month")
    rows = X.iloc[[0, 0]].assign(month=[2, 28])
    found, predicted = model.contributions(rows), model.predict_proba(rows)[:, 1]
    assert list(found.columns) == ["a", "b"] and "month" not in model.explain(rows[:1]).index
    np.testing.assert_allclose(found.sum(axis=1) + found.attrs["baseline"], predicted)
    early, late = found.attrs["baseline"]
    assert early < 0.3 < 0.7 < late


def test_a_few_representatives_stand_for_a_large_background():
    X = numbers(600)[0]
    model = quick(LINEAR, regression=True).fit(X, X.a + X.b - X.c)
    background = X[X.b > 0]
    # A linear model's exact contributions are its slopes times the distances from the mean.
    exact = (X[:5] - background.mean()) * [1, 1, -1]
    found = model.contributions(X[:5], background=background, n_orders=32)
    np.testing.assert_allclose(found, exact, atol=0.05)
    assert found.attrs["baseline"] == pytest.approx(model.predict(background).mean(), abs=0.01)

import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score, root_mean_squared_error
from support import pipeline_of, quick, run_onnx

from autoflow import load
from autoflow.ensemble.blend import Blend
from autoflow.ensemble.cross_fitting import cross_fit
from autoflow.exceptions import AutoFlowWarning, LeakWarning
from autoflow.model.intervals import Intervals
from autoflow.task.metric import Metric
from autoflow.task.target import Target
from autoflow.task.task import Task
from autoflow.task.validation import Validation

pytestmark = pytest.mark.usefixtures("few_rounds")

SPACE = {
    "cat->num": {"_name": "encode.target", "counts": True},
    "date->num": "encode.datetime",
    "num->target": {"_name": "lightgbm", "learning_rate": 0.3, "num_leaves": 8},
}


def fitted(model, *arguments, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        model.fit(*arguments, **options)
    return model, [w for w in caught if issubclass(w.category, AutoFlowWarning)]


def visits(customers, seed):
    """Each customer has a level of their own, which only their id tells."""
    random = np.random.default_rng(seed)
    level, x = 2 * np.random.default_rng(9).normal(size=2_000), random.normal(size=len(customers))
    y = x + level[customers] + 0.5 * random.normal(size=len(x))
    return pd.DataFrame({"customer_id": 1_000 + customers, "x": x, "y": y})


def snapshots(customers=400, months=9):
    """Churn is no purchase in three months. Purchases are coin flips, so nothing predicts it."""
    random = np.random.default_rng(0)
    buys = random.random((customers, months + 2)) < 0.25
    return pd.concat(
        pd.DataFrame(
            {
                "customer": [f"C{n}" for n in range(customers)],
                "month": pd.Timestamp("2023-01-01") + pd.DateOffset(months=month),
                "x": random.normal(size=customers),
                "churn": ~buys[:, month : month + 3].any(axis=1),
            }
        )
        for month in range(months)
    ).reset_index(drop=True)


@pytest.fixture(scope="module")
def of_visits():
    return fitted(quick(SPACE, True), visits(np.arange(2_400) // 8, 0), "y")


@pytest.fixture(scope="module")
def of_snapshots():
    return fitted(
        quick(SPACE, metric="roc_auc", cv=None), snapshots(), "churn", time_column="month"
    )


def test_known_and_new_customers_are_both_served_and_both_measured(of_visits):
    model, (warning,) = of_visits
    assert warning.category is LeakWarning and "groups='customer_id'" in str(warning.message)
    table = model.validation_
    assert list(table.columns) == ["score", "std", "baseline", "rows"]
    assert table.rows.to_dict() == {"rows like these": 1_600, "new customer_id": 800}
    known, new = visits(np.arange(1_500) // 5, 1), visits(np.arange(300, 2_000), 2)
    for (_, said), rows, most in zip(table.iterrows(), (known, new), (0.9, 2.3)):
        true = model.evaluate(rows).iloc[0]
        assert -true < most and abs(said.score - true) < 2 * said["std"] + 0.1
        assert said.baseline < said.score
        lower, upper = model.predict_interval(rows, 0.9).T
        assert 0.85 < ((lower <= rows.y) & (rows.y <= upper)).mean() < 0.97
    # A known customer's own mean is the rule to beat.
    assert -table.baseline.iloc[0] < 1.4


def test_an_id_is_no_quantity(of_visits, tmp_path):
    model = of_visits[0]
    new = pd.DataFrame({"customer_id": [3, 5_000, 10**9], "x": 0.0})
    assert np.ptp(model.predict(new)) == 0
    model.to_onnx(tmp_path / "m.onnx")
    rows = visits(np.arange(290, 310), 3)
    found = run_onnx(str(tmp_path / "m.onnx"), rows)[0]
    np.testing.assert_allclose(np.ravel(found), model.predict(rows), atol=1e-4)


def test_ids_are_left_alone_where_the_user_has_a_say():
    rows = visits(np.arange(120) // 4, 0).assign(order_id=np.arange(120) * 7)

    def groups(space, **options):
        model = fitted(quick(space, True, cv=2), rows, "y", **options)[0]
        return model.data_manager_.column2feature_groups

    linear = {"num,cat->target": "encode.target|linear"}
    assert groups(linear) == {"customer_id": "cat", "x": "num"}
    described = groups(linear, column_descriptions={"num": ["customer_id", "order_id"]})
    assert set(described.values()) == {"num"} and len(described) == 3
    assert groups({"num->target": "linear"}) == {"customer_id": "num", "x": "num"}


def test_out_of_fold_predictions_give_the_score_and_are_not_saved(of_visits, tmp_path):
    model, rows = of_visits[0], visits(np.arange(2_400) // 8, 0)
    table = model.validation_
    pooled = np.sqrt(np.average(table.score**2, weights=table.rows))
    assert root_mean_squared_error(rows.y, model.oof_predictions_) == pytest.approx(pooled)
    model.save(tmp_path / "m")
    again = load(tmp_path / "m")
    pd.testing.assert_frame_equal(again.validation_, table)
    pd.testing.assert_series_equal(again.column_strength_, model.column_strength_)
    with pytest.raises(AttributeError, match="not saved"):
        _ = again.oof_predictions_
    assert np.isfinite(again.refit(rows).oof_predictions_).all()


def test_overlapping_outcomes_are_no_skill_and_each_row_counts_once(of_snapshots):
    model, rows = of_snapshots[0], snapshots()
    assert model.gap_ == pd.Timedelta("89D") and not of_snapshots[1]
    later = model.validation_.loc["later rows"]
    assert list(model.validation_.index) == ["later rows", "new customer"]
    assert later.score < 0.55 and model.best_score_ < 0.55
    scored = ~np.isnan(model.oof_predictions_[:, 1])
    assert later.rows == scored.sum() and not scored[rows.month < "2023-06-01"].any()
    area = roc_auc_score(rows.churn[scored], model.oof_predictions_[scored, 1])
    assert later.score == pytest.approx(area)


@pytest.mark.parametrize("y", ["churn", ["churn", "stays"]])
def test_refit_keeps_a_gap_of_0_without_a_time_column(y, tmp_path):
    rows = snapshots().assign(stays=lambda rows: ~rows.churn)
    rows = rows.drop(columns="stays") if y == "churn" else rows
    model, _ = fitted(quick(SPACE, cv=2), rows, y, gap=0)
    model.save(tmp_path / "model")
    again = load(tmp_path / "model").refit(rows)
    assert again.validation_.rows.tolist() == model.validation_.rows.tolist()


def test_the_workflow_and_its_code_keep_the_gap_and_the_entity(of_snapshots):
    workflow, rows = of_snapshots[0].best_workflow_, snapshots(100)
    X, y = rows.drop(columns="churn"), rows.churn
    wanted = clone(workflow).fit(X, y).predict_proba(X)
    np.testing.assert_allclose(pipeline_of(workflow.to_code()).fit(X, y).predict_proba(X), wanted)


def test_a_given_gap_is_kept_by_saving_refit_and_the_store(tmp_path):
    rows, model = snapshots(60), quick(SPACE, cv=None, store=tmp_path / "store")
    model.fit(rows, "churn", time_column="month", gap="120D").save(tmp_path / "m")
    assert load(tmp_path / "m").refit(rows).gap_ == pd.Timedelta("120D")
    model.fit(rows, "churn", time_column="month", gap=pd.Timedelta(days=120))
    with pytest.raises(ValueError, match="made for another gap"):
        model.fit(rows, "churn", time_column="month", gap=0)


def test_snapshots_with_no_time_column_keep_each_customer_in_one_fold():
    model, (warning,) = fitted(quick(SPACE, metric="roc_auc"), snapshots(), "churn")
    assert "'customer'" in str(warning.message) and "time_column='month'" in str(warning.message)
    assert list(model.validation_.index) == ["rows like these", "later rows", "new customer"]
    assert model.validation_.score.max() < 0.57 and model.gap_ is None


def test_groups_that_all_recur_work_with_a_time_column():
    model = quick(SPACE, cv=None).fit(
        snapshots(150), "churn", time_column="month", groups="customer"
    )
    assert list(model.validation_.index) == ["later rows", "new customer"]
    assert (model.validation_.rows > 100).all()


@pytest.mark.parametrize("metric", ["roc_auc", "accuracy"])
def test_choosing_among_noise_is_not_scored_as_skill(metric):
    random, rows = np.random.default_rng(0), np.arange(300)
    target = Target(rows % 2, Task.of_classes(np.arange(2)))
    guesses = [np.column_stack([1 - p, p]) for p in random.uniform(0.4, 0.6, (60, 300))]
    scorer = Metric(metric, target, pd.DataFrame(index=rows))
    guesses.sort(key=lambda guess: -scorer(guess, rows))
    predicted, decided = cross_fit(Blend(np.ones(1)), guesses, None, scorer, rows, 12)
    honest = scorer(np.eye(2)[decided] if scorer.counts_labels else predicted, rows)
    assert honest < 0.54 < scorer(guesses[0], rows)


def test_stopping_early_on_small_folds_is_not_scored_as_skill():
    reported, best = [], []
    for seed in range(3):
        random = np.random.default_rng(seed)
        model = quick({"num->target": "lightgbm"}, metric="roc_auc", cv=8)
        model.fit(random.normal(size=(240, 8)), random.random(240) < 0.5)
        reported.append(model.validation_.score.iloc[0])
        best.append(model.best_score_)
    assert np.mean(reported) < min(0.54, np.mean(best) - 0.02)


@pytest.mark.parametrize("case", ["groups", "weights"])
def test_intervals_cover_under_groups_and_weights(case):
    def draw(random, rows, each):
        farm = np.arange(rows) // each
        if case == "groups":
            features, errors = random.normal(size=(rows, 2))[farm], random.normal(size=rows)[farm]
            return features, Target(errors, validation=Validation(groups=farm))
        is_heavy = random.random(rows) < 0.2
        errors = random.normal(size=rows) * np.where(is_heavy, 5, 1)
        return random.normal(size=(rows, 2)), Target(errors, weights=np.where(is_heavy, 20.0, 1))

    shares = []
    for seed in range(6):
        random = np.random.default_rng(seed)
        (features, target), (new, truth) = draw(random, 1_600, 20), draw(random, 2_000, 1)
        widths = Intervals.learn(features, np.zeros(1_600), target).half_widths(new, 0.9)
        shares.append(np.average(np.abs(truth.values) <= widths, weights=truth.weights))
    assert 0.87 < np.mean(shares) < 0.93

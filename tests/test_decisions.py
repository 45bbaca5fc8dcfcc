"""The positive class, costs, calibration, segments and the drift of predictions."""

import pickle
import warnings
from copy import copy

import numpy as np
import pandas as pd
import pytest
from golden import cases
from golden.cases import archive
from scipy.special import expit
from sklearn import metrics
from sklearn.base import clone
from support import numbers, pipeline_of, quick, run_onnx

from autoflow import load
from autoflow.diagnostics.drift.predictions import PredictionSummary, prediction_drift
from autoflow.exceptions import DataWarning
from autoflow.task.task import Task

pytestmark = pytest.mark.usefixtures("few_rounds")

LINEAR = {"num->target": "linear"}
COSTS = {"false_positive": 1, "false_negative": 4}


def loans(rows=1500, seed=0, shift=0.0):
    """The bad outcome sorts first. `shift` makes it likelier in a way that no column shows."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 2)), columns=["debt", "income"])
    risk = expit(1.2 * table.debt - 0.5 * table.income - 1.8 + shift)
    return table.assign(status=np.where(random.random(rows) < risk, "bad", "good"))


TRAIN, TEST, WORSE = loans(), loans(seed=1), loans(3000, seed=2, shift=1.0)


@pytest.fixture(scope="module")
def credit():
    model = quick(LINEAR, pos_label="bad", costs=COSTS, monotonic_cst={"debt": 1, "income": -1})
    with warnings.catch_warnings(action="error", category=DataWarning):
        return model.fit(TRAIN, "status")


def flags_above(model, rows, threshold):
    flagged = model.predict(rows) == "bad"
    return flagged.any() and (flagged == (model.predict_proba(rows)[:, 0] > threshold)).all()


def risk_rises_with_debt(model):
    low, high = (model.predict_proba(TEST.assign(debt=d))[:, 0].mean() for d in (-1.0, 1.0))
    return high > low + 0.2


def test_constraints_and_costs_are_about_pos_label_in_every_form_of_the_model(credit, tmp_path):
    credit.save(tmp_path / "model")
    workflow, y = credit.best_workflow_, TRAIN.status
    assert credit.threshold_ == workflow.threshold_ == 0.2
    for model in (
        credit,
        load(tmp_path / "model", trusted=False),
        pickle.loads(pickle.dumps(credit)),
        copy(credit).refit(TEST),
        workflow,
        clone(workflow).fit(TRAIN, y),
        pipeline_of(workflow.to_code()).fit(TRAIN, y),
    ):
        assert risk_rises_with_debt(model) and flags_above(model, TEST, 0.2)
    assert "monotonic_cst={'debt': 1, 'income': -1}" in workflow.to_code()
    assert "threshold 0.2 for 'bad'" in credit.draw().source
    assert all("debt (+1)" in each.draw().source for each in (workflow, credit.workflow_space_))


def test_a_threshold_that_is_set_is_about_pos_label(credit, tmp_path):
    model = copy(credit)
    model.threshold_ = threshold = float(model.predict_proba(TEST)[7, 0])
    assert model.threshold_ == threshold and flags_above(model, TEST, threshold)
    model.threshold_ = 0.35
    assert model.refit(TRAIN).threshold_ == 0.35
    model.report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "<b>bad</b> when that class's probability is above the threshold <b>0.35" in page


def test_reasons_are_about_pos_label(credit):
    indebted = TEST.nlargest(3, "debt")
    parts = credit.contributions(indebted)
    assert parts.attrs["class"] == "bad" and (parts.debt > 0.3).all()
    safe = credit.explain(TEST.nsmallest(1, "debt"))
    assert safe.attrs["class"] == "bad" and safe.contribution["debt"] < 0


def test_an_assumed_class_and_a_contradicted_constraint_are_named():
    with pytest.warns(DataWarning) as caught:
        model = quick(LINEAR, monotonic_cst={"debt": 1, "income": 1}).fit(TRAIN, "status")
    assumed, contradicted = (str(warning.message) for warning in caught)
    assert "taken to be 'good' for monotonic_cst" in assumed and "pos_label='bad'" in assumed
    assert "'good' never falls as 'debt' grows" in contradicted
    with pytest.warns(DataWarning, match="'good' for threshold_"):
        model.threshold_ = 0.8
    with pytest.warns(DataWarning, match="'good' for contributions"):
        model.contributions(TEST[:1])
    with pytest.raises(ValueError, match="pos_label that it is about, has changed"):
        model.set_params(pos_label="bad").refit(TRAIN)


@pytest.mark.parametrize("slope", [-1, 0])
def test_a_constraint_that_holds_with_all_else_equal_is_not_warned_of(slope):
    X = numbers(600)[0]
    X["b"] = X.a + X.b
    with warnings.catch_warnings(action="error", category=DataWarning):
        quick(LINEAR, True, monotonic_cst={"b": -1}).fit(X[["a", "b"]], 3 * X.a + slope * X.b + X.c)


def test_a_twin_column_does_not_hide_a_reversed_constraint():
    X = numbers(300)[0]
    with pytest.warns(DataWarning, match="never rises as 'a' grows"):
        quick(LINEAR, True, monotonic_cst={"a": -1}).fit(X[["a"]].assign(b=2 * X.a), X.a + X.c)


@pytest.mark.parametrize(
    ("costs", "classes", "message"),
    [
        ((1, 5), 2, "costs is a dict"),
        ({"false_positive": 1}, 2, "costs is a dict"),
        (COSTS | {"false_negative": 0}, 2, "'false_negative' 0"),
        (COSTS, 3, "needs two classes, and the target has 3"),
    ],
)
def test_wrong_costs_are_refused(costs, classes, message):
    with pytest.raises(ValueError, match=message):
        quick(LINEAR, costs=costs).fit(numbers(60)[0], np.arange(60) % classes)


def test_evaluate_counts_the_costs(credit):
    bad, flagged = TEST.status == "bad", credit.predict(TEST) == "bad"
    cost = np.mean(4 * (bad & ~flagged) + (~bad & flagged))
    assert credit.evaluate(TEST)["neg_cost"] == pytest.approx(-cost)


def test_calibration_reaches_the_threshold_the_saved_file_and_onnx(credit, tmp_path):
    model, later = copy(credit).calibrate(WORSE), loans(3000, seed=3, shift=1.0)
    before, after = (m.predict_proba(later)[:, 0] for m in (credit, model))
    rate = (later.status == "bad").mean()
    assert before.mean() < rate - 0.1 and after.mean() == pytest.approx(rate, abs=0.02)
    assert (np.diff(after[np.argsort(before)]) >= -1e-12).all()
    assert model.threshold_ == 0.2 and flags_above(model, later, 0.2)
    assert model.evaluate(later)["neg_cost"] > credit.evaluate(later)["neg_cost"] + 0.03
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model", trusted=False)
    np.testing.assert_allclose(loaded.predict_proba(later)[:, 0], after)
    model.to_onnx(tmp_path / "model.onnx")
    probabilities, labels = run_onnx(tmp_path / "model.onnx", later)
    np.testing.assert_allclose(probabilities[:, 0], after, atol=1e-5)
    assert (labels == model.predict(later)).all()
    # A second calibration replaces the first, and a refit undoes it.
    np.testing.assert_allclose(loaded.calibrate(WORSE).predict_proba(later)[:, 0], after)
    np.testing.assert_allclose(loaded.refit(TRAIN).predict_proba(later)[:, 0], before, atol=1e-3)


def test_calibration_tunes_a_metrics_threshold_again():
    model = quick(LINEAR, pos_label="bad", metric="balanced_accuracy").fit(TRAIN, "status")
    # The best threshold for balanced accuracy is the base rate, which rises from 20% to 36%.
    assert model.threshold_ < 0.27 < model.calibrate(WORSE).threshold_ < 0.45


def test_calibration_of_many_classes_follows_the_weights():
    X = numbers(900)[0]
    y = np.digitize(X.a + X.b, [-0.6, 0.6])
    model, weights = quick(LINEAR).fit(X[["a"]], y), np.where(y == 2, 4.0, 1.0)
    probabilities = model.calibrate(X, y, sample_weight=weights).predict_proba(X)
    shares = np.bincount(y, weights) / weights.sum()
    np.testing.assert_allclose(np.average(probabilities, 0, weights), shares, atol=0.01)


def test_calibration_restores_the_coverage_of_intervals():
    def sample(seed, noise):
        X = numbers(1000, seed)[0]
        return X[["a", "b"]], X.a + noise * X.c

    model, (X, y) = quick(LINEAR, True).fit(*sample(0, 0.3)), sample(2, 0.9)
    predicted = model.predict(X)

    def coverage():
        low, high = model.predict_interval(X).T
        return np.mean((low <= y) & (y <= high))

    assert coverage() < 0.5
    model.calibrate(*sample(1, 0.9))
    assert 0.87 < coverage() < 0.93 and (model.predict(X) == predicted).all()


def test_rows_that_cannot_calibrate_are_refused(credit):
    with pytest.raises(ValueError, match="at least 20 rows"):
        copy(credit).calibrate(TEST[:5])
    with pytest.raises(ValueError, match="of the class 'good'"):
        copy(credit).calibrate(TEST[TEST.status == "good"])


def test_each_segment_is_scored_as_it_would_be_alone(credit):
    rows = TEST.set_axis(TEST.index[::-1]).assign(region=["south", None, "north"] * 500)
    rows.loc[rows.index[rows.status == "good"][:2], "region"] = "tiny"
    found = credit.evaluate(rows, by="region")
    assert list(found.index[:3]) == ["north", "south", "tiny"] and found.rows.sum() == len(rows)
    for position, part in ((0, rows[rows.region == "north"]), (3, rows[rows.region.isna()])):
        alone, line = credit.evaluate(part), found.iloc[position]
        np.testing.assert_allclose(line[alone.index], alone, rtol=1e-5)
        assert line.observed_rate == pytest.approx((part.status == "bad").mean())
        assert line.share_flagged == pytest.approx((credit.predict(part) == "bad").mean())
    assert np.isnan(found.roc_auc["tiny"])
    crossed = credit.evaluate(rows.assign(high=rows.debt > 0), by=["high", "region"])
    assert crossed.rows[True, "north"] == ((rows.debt > 0) & (rows.region == "north")).sum()
    with pytest.raises(ValueError, match="regoin"):
        credit.evaluate(rows, by="regoin")


def test_evaluate_follows_the_weight_column():
    rows = numbers()[0].assign(w=np.arange(200) % 3, y=lambda t: t.a + t.b**2)
    model = quick(LINEAR, True).fit(rows, "y", sample_weight="w")
    weighted = metrics.r2_score(rows.y, model.predict(rows), sample_weight=rows.w)
    assert model.evaluate(rows)["r2"] == pytest.approx(weighted)
    by_weight = model.evaluate(rows, by="w")
    assert np.isnan(by_weight.r2[0]) and by_weight.rows[0] == 67
    with pytest.warns(DataWarning, match="lacks the column 'w'"):
        assert model.evaluate(rows.drop(columns="w"))["r2"] != pytest.approx(weighted)


def test_the_score_and_the_share_flagged_drift(credit):
    model = copy(credit)
    for threshold in (0.2, 0.6):
        model.threshold_ = threshold
        same = model.prediction_drift(TEST.drop(columns="status"))
        assert not same.drifted.any()
        np.testing.assert_allclose(same.expected, same.now, atol=0.025)
    riskier = TEST.assign(debt=TEST.debt + 0.5)
    moved = credit.prediction_drift(riskier)
    assert list(moved.index[moved.drifted]) == ["mean score", "share flagged"]
    assert moved.now["share flagged"] == (credit.predict(riskier) == "bad").mean()
    assert not credit.prediction_drift(riskier[:10]).drifted.any()
    assert not copy(credit).calibrate(WORSE).prediction_drift(TEST).drifted.any()


def test_the_narrower_spread_of_an_ensemble_is_no_drift():
    random, task = np.random.default_rng(0), Task.of_classes(np.arange(2))

    def predictions(mean, spread):
        risk = expit(random.normal(mean, spread, 20_000))
        return np.column_stack([1 - risk, risk]), (risk > 0.4).astype(int)

    out_of_fold, decided = predictions(-1.2, 0.4)
    before = PredictionSummary.of(out_of_fold, decided, decided, task)
    narrower = prediction_drift(before, *predictions(-1.2, 0.32), task, 0.4)
    assert narrower.now.iloc[1] < narrower.expected.iloc[1] / 2 and not narrower.drifted.any()
    assert prediction_drift(before, *predictions(-1.2, 0.6), task, 0.4).drifted["share flagged"]


def test_a_model_of_the_last_release_keeps_its_meaning_through_a_refit(tmp_path):
    """It has pos_label="bad", and its constraint and threshold are about "good"."""
    files = archive(cases.HERE / "format2" / "option_models.tar.xz")
    (tmp_path / "model").write_bytes(files["bad_constrained.autoflow"])
    model, (X, y, _) = load(tmp_path / "model"), cases.rows()
    model.threshold_, labels = 0.8, np.where(y > 0.8, "bad", "good")
    model.refit(X, labels)
    small, large = (model.predict_proba(X.assign(size=size))[:, 1].mean() for size in (-2, 2))
    assert small > large + 0.3
    predicted = model.predict(X)
    assert ((predicted == "good") == (model.predict_proba(X)[:, 1] > 0.8)).all()
    recall = metrics.recall_score(labels, predicted, pos_label="bad")
    assert model.evaluate(X, labels)["recall"] == pytest.approx(recall)

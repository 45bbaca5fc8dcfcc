import warnings

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import make_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import numbers, quick, workflow_for

from autoflow import load
from autoflow.exceptions import DataWarning
from autoflow.manager.target import read_target
from autoflow.task.losses import PercentageError, Pinball, SquaredError, SquaredLogError, Tweedie
from autoflow.task.metric import Metric
from autoflow.task.scorers import OF_POSITIVE_CLASS
from autoflow.task.target import Target
from autoflow.task.task import Task

pytestmark = pytest.mark.usefixtures("few_rounds")

RANDOM = np.random.default_rng
LINEAR = {"num->target": "linear"}
P90 = make_scorer(metrics.mean_pinball_loss, alpha=0.9, greater_is_better=False)


def skewed(rows=1500, seed=0):
    X = pd.DataFrame(RANDOM(seed).normal(size=(rows, 2)), columns=["a", "b"])
    return X, np.exp(X.a + RANDOM(seed + 9).normal(0, 0.8, rows))


def frauds(rows=2000, seed=0):
    X = pd.DataFrame(RANDOM(seed).normal(size=(rows, 2)), columns=["a", "b"])
    return X, np.where(X.a + RANDOM(seed + 9).normal(size=rows) > 2, "fraud", "ok")


@pytest.mark.parametrize(
    ("metric", "loss", "is_exact"),
    [
        ("r2", SquaredError(), True),
        ("neg_mean_absolute_error", Pinball(), True),
        ("neg_median_absolute_error", Pinball(), False),
        ("neg_mean_absolute_percentage_error", PercentageError(), True),
        ("neg_root_mean_squared_log_error", SquaredLogError(), True),
        ("neg_mean_poisson_deviance", Tweedie(1), True),
        ("neg_mean_gamma_deviance", Tweedie(2), True),
        (make_scorer(metrics.d2_tweedie_score, power=1.3), Tweedie(1.3), True),
        (P90, Pinball(0.9), True),
        (make_scorer(lambda y, p: -np.maximum(3 * (y - p), p - y).mean()), Pinball(0.75), True),
    ],
)
def test_the_metric_picks_the_loss(metric, loss, is_exact):
    X, y = skewed(50)
    found = Metric(metric, Target(y.to_numpy()), X)
    assert (found.loss, found.is_its_loss) == (loss, is_exact)


@pytest.mark.parametrize("learner", ["lightgbm", "linear", "extra_trees"])
def test_a_quantile_is_predicted_by_any_learner(learner):
    model = quick({"num->target": learner}, regression=True, metric=P90).fit(*skewed())
    X, y = skewed(seed=1)
    assert 0.86 < (y <= model.predict(X)).mean() < 0.94


@pytest.mark.parametrize("metric", [None, "neg_mean_poisson_deviance"])
def test_counts_get_no_negative_prediction_or_bound(metric):
    X, y = skewed(400)
    model = quick(LINEAR, regression=True, metric=metric).fit(X, RANDOM(0).poisson(y))
    far = X - 9
    assert np.isfinite(model.best_score_)
    assert model.predict(far).min() >= (1e-9 if metric else 0)
    assert model.predict_interval(far).min() >= 0 <= model.best_workflow_.predict(far).min()


@pytest.mark.parametrize(
    ("metric", "value"),
    [
        ("neg_mean_poisson_deviance", -1),
        ("neg_mean_gamma_deviance", 0),
        ("neg_mean_squared_log_error", -2),
        ("neg_mean_absolute_percentage_error", 0),
    ],
)
def test_a_target_outside_the_domain_is_refused(metric, value):
    X, y = skewed()
    y[7] = value
    with pytest.raises(ValueError, match="not defined where the target is .* in 1 rows"):
        quick(regression=True, metric=metric).fit(X, y)


def test_a_bare_function_is_told_of_make_scorer():
    def miss(truth, guess, sample_weight=None):
        return np.abs(truth - guess).mean()

    with pytest.raises(ValueError, match=r"make_scorer\(miss\)"):
        quick(regression=True, metric=miss).fit(*skewed(50))


def test_pos_label_names_the_class_that_is_scored():
    X, y = frauds()
    with pytest.warns(DataWarning, match="taken to be 'ok' for the metric f1.*pos_label='fraud'"):
        assert quick(LINEAR, metric="f1").fit(X, y).best_score_ > 0.9
    model = quick(LINEAR, metric="f1", pos_label="fraud").fit(X, y)
    delivered = metrics.f1_score(y, model.predict(X), pos_label="fraud")
    assert model.best_score_ == pytest.approx(delivered, abs=0.04) and delivered < 0.7
    ranked = quick(LINEAR, metric="average_precision", pos_label="fraud").fit(X, y)
    truth = metrics.average_precision_score(y == "fraud", ranked.predict_proba(X)[:, 0])
    assert ranked.best_score_ == pytest.approx(truth, abs=0.04)
    with pytest.raises(ValueError, match="is no class"):
        quick(LINEAR, pos_label="Fraud").fit(X, y)


def test_trials_are_ranked_with_their_threshold_tuned():
    def gain(y, said):
        return -np.mean(20 * ((y == "fraud") & (said == "ok")) + (y == "ok") * (said == "fraud"))

    X, y = frauds()
    model = quick(LINEAR, metric=make_scorer(gain)).fit(X, y)
    untuned = gain(y, model.classes_[model.predict_proba(X).argmax(axis=1)])
    assert model.best_score_ > untuned / 2
    for tuned in (model, model.best_workflow_):
        assert gain(y, tuned.predict(X)) == pytest.approx(model.best_score_, rel=0.2)


def test_the_threshold_can_be_set_and_is_saved(tmp_path):
    X, y = frauds(300)
    model = quick(LINEAR).fit(X, y)
    assert model.threshold_ == 0.5
    model.threshold_ = 0.93
    model.save(tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.threshold_ == 0.93
    assert ((loaded.predict(X) == "ok") == (loaded.predict_proba(X)[:, 1] > 0.93)).all()
    with pytest.raises(ValueError, match="from 0 to 1"):
        model.threshold_ = 2


def masked_percentage(y, predicted):
    return np.mean(np.abs(1 - predicted[y != 0] / y[y != 0]))


def huber(y, predicted):
    errors = np.abs(y - predicted)
    return np.mean(np.where(errors < 100, errors**2 / 2, 100 * (errors - 50)))


def test_a_users_metric_may_leave_out_the_rows_that_its_loss_cannot_take():
    X, y = skewed(200)[:2]
    scorer = make_scorer(masked_percentage, greater_is_better=False)
    assert -5 < quick(LINEAR, True, metric=scorer).fit(X, np.round(y)).best_score_ < 0


@pytest.mark.parametrize(("size", "loss"), [(1, SquaredError), (2e5, Pinball)])
def test_a_loss_is_recognised_at_the_targets_size(size, loss):
    target = Target(size * np.arange(1.0, 5))
    found = Metric(
        make_scorer(huber, greater_is_better=False), target, pd.DataFrame({"a": [0] * 4})
    )
    assert isinstance(found.loss, loss)


def test_rows_to_score_may_lie_outside_the_domain():
    X, y = skewed(200)[:2]
    model = quick(LINEAR, True, metric="neg_mean_gamma_deviance").fit(X, y + 1)
    scores = model.evaluate(X[:3], [0, 1, 2])
    assert np.isnan(scores.iloc[0]) and scores["neg_mean_absolute_error"] < 0


def test_a_metric_on_labels_need_not_take_weights():
    X, y = numbers()
    assert quick(LINEAR, metric="adjusted_rand_score").fit(X, y).best_score_ > 0.8


def test_refit_keeps_a_threshold_that_was_set():
    X, y = numbers()
    model = quick(LINEAR).fit(X, y)
    model.threshold_ = 0.2
    assert model.refit(X, y).threshold_ == pytest.approx(0.2)


def test_rows_of_no_weight_count_for_nothing_in_intervals_and_after_refit():
    X = numbers()[0].assign(w=np.arange(200) % 2)
    y = X.a + 100 * (1 - X.w) + RANDOM(1).normal(0, 0.1, 200)
    model = quick(LINEAR, True).fit(X, y, sample_weight="w").refit(X, y)
    assert np.abs(model.predict_interval(X) - X[["a"]].to_numpy()).max() < 2


def test_intervals_of_counts_reach_zero():
    X = numbers(600)[0]
    y = RANDOM(1).poisson(np.exp(X.a - 1))
    model = quick(LINEAR, True, metric="neg_mean_poisson_deviance").fit(X, y)
    low, high = model.predict_interval(X, 0.9).T
    assert low.min() == 0 < model.predict(X).min() and np.mean((low <= y) & (y <= high)) > 0.85


def metric_for(name, labels, pos_label=None):
    target = read_target(pd.Series(labels), "classification")
    return Metric(name, target, pd.DataFrame(index=range(len(labels))), pos_label)


@pytest.mark.parametrize("grades", [[1, 2, 10], [5, 6]])
def test_every_named_metric_scores_classes_as_scikit_learn_does(grades):
    X = numbers(90)[0]
    y = np.array(grades)[pd.qcut(X.a + X.b, len(grades), labels=False)]
    model = GaussianNB().fit(X[["a"]], y)
    # scikit-learn has no default positive class for these labels, so it is given them as 0 and 1.
    numbered = GaussianNB().fit(X[["a"]], y == grades[0])
    compared = []
    for name in metrics.get_scorer_names():
        is_of_one_class = len(grades) == 2 and name in OF_POSITIVE_CLASS
        theirs = (numbered, X[["a"]], y == 5) if is_of_one_class else (model, X[["a"]], y)
        try:
            with warnings.catch_warnings(action="ignore"):
                expected = metrics.get_scorer(name)(*theirs)
        except ValueError:
            continue
        metric = metric_for(name, y, 5 if len(grades) == 2 else None)
        found = metric(model.predict_proba(X[["a"]]), np.arange(90))
        assert found == pytest.approx(expected), name
        compared.append(name)
    assert {"neg_root_mean_squared_error", "neg_mean_absolute_error", "f1_macro"} < set(compared)


def test_a_distance_between_words_is_refused():
    with pytest.raises(ValueError, match="the classes are not numbers"):
        metric_for("mae", ["low", "high"] * 5)


@pytest.mark.parametrize("labels", [[1, 2], ["a", "b"]])
def test_a_users_learner_is_given_the_users_labels(labels):
    X, y = numbers()[0], np.resize(labels, 200)
    for learner in (
        make_pipeline(StandardScaler(), LogisticRegression(class_weight={labels[0]: 20})),
        DummyClassifier(strategy="constant", constant=labels[0]),
    ):
        workflow = workflow_for({"num->target": learner}, X, y).fit(X, y)
        np.testing.assert_allclose(workflow.predict_proba(X), learner.fit(X, y).predict_proba(X))


def test_a_learner_that_takes_only_numbered_classes_gets_them():
    xgboost = pytest.importorskip("xgboost")
    X, y = frauds(200)
    workflow = workflow_for({"num->target": xgboost.XGBClassifier(n_estimators=5)}, X, y)
    assert (workflow.fit(X, y).predict(X) == y).mean() > 0.9


def test_metrics_that_count_one_kind_of_mistake_are_recognised():
    def specificity(y, said):
        return np.mean(said[y == "ok"] == "ok")

    y = frauds(200)[1]
    one_sided = ["recall", "precision", "precision_macro", make_scorer(specificity)]
    one_sided += ["positive_likelihood_ratio", "neg_negative_likelihood_ratio"]
    two_sided = ["f1", "accuracy", "recall_macro", "jaccard", "matthews_corrcoef", "roc_auc"]
    for name in one_sided + two_sided:
        assert metric_for(name, y, "fraud").is_one_sided == (name in one_sided), name


def test_recall_does_not_tune_the_threshold_to_flag_every_row():
    X, y = frauds(600)
    with pytest.warns(DataWarning, match="metric recall .* pass costs"):
        model = quick(LINEAR, metric="recall", pos_label="fraud").fit(X, y)
    assert model.threshold_ == model.best_workflow_.threshold_ == 0.5 and model.best_score_ < 0.6
    model.set_params(costs={"false_positive": 1, "false_negative": 9}).fit(X, y)
    assert model.threshold_ == pytest.approx(0.1) and 0.6 < model.best_score_ < 0.95


@pytest.mark.parametrize(("classes", "pos_label"), [([0, 1], 0), (["bad", "good"], "bad")])
def test_a_scorer_that_names_no_class_scores_the_positive_one(classes, pos_label):
    y, said, classes = np.array([0, 0, 0, 1, 1]), np.array([0, 0, 1, 1, 1]), np.array(classes)
    target, frame = Target(y, Task.of_classes(classes)), pd.DataFrame(index=y)
    for named, recall in (({}, 2 / 3), ({"pos_label": classes[1]}, 1)):
        metric = Metric(make_scorer(metrics.recall_score, **named), target, frame, pos_label)
        assert metric(np.eye(2)[said], np.arange(5)) == pytest.approx(recall)

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.metrics import make_scorer
from support import numbers, quick

from autoflow import load
from autoflow.exceptions import DataWarning
from autoflow.task.losses import PercentageError, Pinball, SquaredError, SquaredLogError, Tweedie
from autoflow.task.metric import Metric
from autoflow.task.target import Target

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
    with pytest.warns(DataWarning, match="scores the class 'ok'.*pos_label='fraud'"):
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

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.model_selection import GroupKFold, KFold, TimeSeriesSplit, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import TITANIC, Raises, numbers, quick

from autoflow import read_table
from autoflow.search.evaluation import scoring

pytestmark = pytest.mark.usefixtures("few_rounds")

# Repeating a row is not the same as weighting it, once rows are dealt into folds.
NOT_EQUIVALENT = {"check_sample_weight_equivalence_on_dense_data": "folds differ"}
FEW_TREES = {
    "_extends": "auto",
    "num,extra->target": {"_name": "lightgbm", "n_estimators": 20, "learning_rate": 0.3},
}
PLAIN = {"num->target": LogisticRegression()}


@parametrize_with_checks(
    [quick(FEW_TREES, cv=None), quick(FEW_TREES, regression=True, cv=None)],
    expected_failed_checks=lambda _: NOT_EQUIVALENT,
)
def test_scikit_learn_checks(estimator, check, two_folds):
    check(estimator)


def test_the_seed_space_learns_titanic():
    rows = read_table(TITANIC).sample(frac=1, random_state=0)
    model = quick("seed", max_trials=6).fit(
        rows[:900], "survived", column_descriptions={"ignore": ["boat", "body"]}
    )
    assert roc_auc_score(rows.survived[900:], model.predict_proba(rows[900:])[:, 1]) > 0.83
    assert set(model.leaderboard_.learner) == {"lightgbm", "random_forest"}


def test_fitted_attributes(classifier):
    board = classifier.leaderboard_
    assert len(board) == len(classifier.study_.trials) == 12
    assert board.error.isna().all()
    assert board.score[0] == classifier.best_score_ == classifier.study_.best_value
    assert board.weight.sum() == pytest.approx(1)
    assert classifier.data_manager_.column2feature_groups["day"] == "date"


def test_in_a_pipeline_and_in_parallel_cross_validation():
    pipeline = make_pipeline(StandardScaler(), quick({"num->target": "linear"}, n_jobs=2))
    assert cross_val_score(pipeline, *numbers(), cv=2, n_jobs=2).min() > 0.8


def test_pickle_and_clone(classifier, table):
    assert (
        pickle.loads(pickle.dumps(classifier)).predict_proba(table[0])
        == classifier.predict_proba(table[0])
    ).all()
    assert not hasattr(clone(classifier), "leaderboard_")


@pytest.mark.parametrize(
    "metric", ["neg_log_loss", "roc_auc", "f1", "balanced_accuracy", "neg_brier_score"]
)
@pytest.mark.parametrize(
    "cv", [KFold(3), TimeSeriesSplit(3), [(np.arange(120), np.arange(120, 200))]]
)
def test_scores_are_scikit_learns(metric, cv, monkeypatch):
    monkeypatch.setattr(scoring, "choose_class_scales", lambda *_: None)
    X, y = numbers()
    y = y ^ (X.c > 1)
    expected = cross_val_score(LogisticRegression(), X, y, cv=cv, scoring=metric).mean()
    assert quick(PLAIN, metric=metric, cv=cv).fit(X, y).best_score_ == pytest.approx(
        expected, abs=1e-6
    )


def test_weights_and_groups_follow_their_rows_by_position():
    X, y = numbers()
    random = np.random.default_rng(0)
    weights, groups = (
        pd.Series(random.integers(1, 9, 200), random.permutation(200)) for _ in range(2)
    )
    w, scores = weights.to_numpy(), []
    for train, valid in GroupKFold(3).split(X, y, groups.to_numpy()):
        fitted = LogisticRegression().fit(X.iloc[train], y[train], w[train])
        scores.append(
            roc_auc_score(y[valid], fitted.decision_function(X.iloc[valid]), sample_weight=w[valid])
        )
    model = quick(PLAIN, metric="roc_auc", cv=GroupKFold(3))
    assert model.fit(X, y, sample_weight=weights, groups=groups).best_score_ == pytest.approx(
        np.mean(scores)
    )
    model.fit(X.assign(w=w, g=groups.to_numpy()), y, sample_weight="w", groups="g")
    assert model.best_score_ == pytest.approx(np.mean(scores))
    assert list(model.data_manager_.column2feature_groups) == ["a", "b", "c"]


def test_a_failed_trial_is_a_row_and_all_failing_is_an_error():
    board = quick({"num->target": [Raises(), "linear"]}, max_trials=3).fit(*numbers()).leaderboard_
    assert board.error.dropna().tolist() == ["RuntimeError: no luck"]
    with pytest.raises(ValueError, match="(?s)All 1 trials failed.*no luck"):
        quick({"num->target": Raises()}).fit(*numbers())


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_trials": None}, "needs max_trials"),
        ({"time_limit": -1}, "time_limit must be"),
        ({"max_ensemble_size": 0}, "max_ensemble_size"),
        ({"memory_limit": "lots"}, "memory_limit"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"metric": "log_loss"}, "Did you mean 'neg_log_loss'"),
        ({"metric": f1_score}, "make_scorer"),
        ({"cv": 1}, "cv is a count"),
        ({"cv": [([0, 1], [1, 2])]}, "both sides"),
    ],
)
def test_a_bad_setting_is_named(settings, message):
    with pytest.raises(ValueError, match=message):
        quick(**settings).fit(*numbers())


def test_the_progress_bar(capsys):
    quick(PLAIN).fit(*numbers())
    assert capsys.readouterr() == ("", "")
    quick(PLAIN, verbose=1).fit(*numbers())
    assert "best neg_log_loss" in capsys.readouterr().err

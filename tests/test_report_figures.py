"""The report's deciles, cut-offs and alarms, against scikit-learn and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit
from sklearn import metrics

from autoflow.diagnostics.cutoffs import Cutoffs, ks_statistic
from autoflow.diagnostics.rates import decile_rates, overall_rates, rates_by_part
from autoflow.task.losses import Pinball
from autoflow.task.target import Target
from autoflow.task.task import Task
from autoflow.task.validation import Validation

TWO_CLASSES = Task.of_classes(np.array(["bad", "good"]))


def scored_loans(rows=2_000, seed=0, level=-2.0, shift=0.0):
    """Probabilities and outcomes. The first class is positive, and `shift` makes it likelier."""
    random = np.random.default_rng(seed)
    log_odds = random.normal(level, 1, rows)
    is_bad = random.random(rows) < expit(log_odds + shift)
    return np.column_stack([expit(log_odds), expit(-log_odds)]), (~is_bad).astype(int)


def test_ks_is_scipys_and_a_weight_is_a_repeated_row():
    predicted, y = scored_loans()
    scores, weights = predicted[:, 0].round(2), np.arange(len(y)) % 3
    repeated, outcomes = scores.repeat(weights), y.repeat(weights)
    expected = stats.ks_2samp(repeated[outcomes == 0], repeated[outcomes == 1]).statistic
    assert ks_statistic(scores, Target(y, TWO_CLASSES, weights), 0) == pytest.approx(expected)
    assert np.isnan(ks_statistic(scores, Target(0 * y, TWO_CLASSES), 0))


@pytest.mark.parametrize("threshold", [0.02, 1 / 6, 0.3])
def test_cutoffs_count_as_scikit_learn_does(threshold):
    predicted, y = scored_loans()
    # Rounding puts some scores exactly on a threshold, where they are not flagged.
    scores, weights = predicted[:, 0].round(2), 1.0 + np.arange(len(y)) % 3
    found = Cutoffs.of(scores, Target(y, TWO_CLASSES, weights), 0, 1 / 6).at(np.array([threshold]))
    both = y == 0, scores > threshold
    matrix = metrics.confusion_matrix(*both, sample_weight=weights, normalize="all")
    (true_negatives, false_positives), (false_negatives, _) = matrix
    assert found.recall == pytest.approx(metrics.recall_score(*both, sample_weight=weights))
    assert found.precision == pytest.approx(metrics.precision_score(*both, sample_weight=weights))
    assert found.flagged == pytest.approx(matrix[:, 1].sum())
    assert found.rate_among_passed == pytest.approx(
        false_negatives / (false_negatives + true_negatives)
    )
    cost = found.cost({"false_positive": 2, "false_negative": 7})
    assert cost == pytest.approx(2 * false_positives + 7 * false_negatives)


def test_deciles_are_those_of_qcut():
    predicted, y = scored_loans()
    table = pd.DataFrame({"predicted": predicted[:, 0], "observed": y == 0})
    expected = table.groupby(pd.qcut(-table.predicted, 10, labels=False)).mean()
    deciles = decile_rates(predicted, Target(y, TWO_CLASSES), 0)
    assert deciles.rows.tolist() == [200] * 10
    np.testing.assert_allclose(deciles.predicted, expected.predicted)
    np.testing.assert_allclose(deciles.observed, expected.observed)


def test_deciles_hold_equal_weight_and_keep_ties_together():
    predicted, y = scored_loans()
    weights = np.where(predicted[:, 0] > 0.2, 9.0, np.arange(len(y)) % 2)
    deciles = decile_rates(predicted, Target(y, TWO_CLASSES, weights), 0)
    np.testing.assert_allclose(deciles.weight, weights.sum() / 10, atol=9)
    tied = np.where(predicted > 0.5, 0.9, 0.1)
    assert decile_rates(tied, Target(y, TWO_CLASSES), 0).predicted == pytest.approx([0.9, 0.1])


@pytest.mark.parametrize(("rows", "level"), [(300, -2), (2_000, -5)])
def test_true_probabilities_seldom_raise_an_alarm(rows, level):
    alarms = 0
    for seed in range(200):
        predicted, y = scored_loans(rows, seed, level)
        target = Target(y, TWO_CLASSES)
        checks = overall_rates(predicted, target, 0), decile_rates(predicted, target, 0)
        alarms += any(rates.disagrees.any() for rates in checks)
    assert alarms <= 3


def test_an_alarm_needs_a_difference_that_is_large_and_beyond_chance():
    def alarms(rows, shift):
        predicted, y = scored_loans(rows, shift=shift)
        return overall_rates(predicted, Target(y, TWO_CLASSES), 0).disagrees[0]

    assert alarms(2_000, 0.5) and alarms(2_000, -0.5)
    assert not alarms(60, 0.5) and not alarms(200_000, 0.08)


def test_the_rows_of_an_entity_count_as_one():
    predicted, y = (values.repeat(40, axis=0) for values in scored_loans(60, shift=0.7))
    customers = Validation(entities=np.arange(60).repeat(40))
    assert overall_rates(predicted, Target(y, TWO_CLASSES), 0).disagrees[0]
    assert not overall_rates(predicted, Target(y, TWO_CLASSES, None, customers), 0).disagrees[0]


def test_means_are_compared_unless_the_model_aims_at_a_quantile():
    y = np.random.default_rng(0).exponential(size=2_000)
    predicted, halves = np.repeat([[1.0], [0.7]], 1_000, axis=0), np.repeat([0, 1], 1_000)
    rates = rates_by_part(predicted, Target(y), None, halves)
    assert rates.disagrees.tolist() == [False, True]
    np.testing.assert_allclose(rates.std_error, stats.sem(y.reshape(2, -1), axis=1, ddof=0))
    of_median = Target(y, Task(loss=Pinball(0.5)))
    assert not rates_by_part(predicted, of_median, None, halves).disagrees.any()

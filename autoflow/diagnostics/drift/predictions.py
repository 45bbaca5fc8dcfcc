"""Compares a model's predictions for new rows with those for rows that it was validated on.

Validation rows are each predicted by one fold's model, and new rows by the mean of all folds'
models, which spreads less. So the score is judged by its mean, which that does not move, and
the share flagged is allowed the change that a narrower spread would bring.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from autoflow.diagnostics import wording
from autoflow.diagnostics.drift.comparison import MIN_ROWS, SIGNIFICANCE, rate_p_value
from autoflow.records import record
from autoflow.task.task import Task

# The quantiles that are kept. They lie closest in the tails, where thresholds for rare classes are.
_LEVELS = expit(np.linspace(-9, 9, 181))
# A mean prediction has drifted far once it moves by this many standard deviations of the scores.
_LARGE_STANDARD_SHIFT = 0.2
# A mean probability or a share has drifted far once it changes by so much, or by this factor.
_LARGE_MEAN_CHANGE, _LARGE_MEAN_FACTOR = 0.05, 1.25
_LARGE_SHARE_CHANGE, _LARGE_SHARE_FACTOR = 0.1, 1.5
# The mean of the folds' models keeps at least this share of one model's spread in log odds.
_MIN_ENSEMBLE_SPREAD = 0.75
# Of more than two classes only the shares are kept, so they are given this much more room.
_LARGE_CLASS_FACTOR = 2
# A weak model's predictions hardly vary, so their spread counts as at least this of the target's.
_MIN_SPREAD = 0.25


@record("summary of predictions")
@dataclass(frozen=True)
class PredictionSummary:
    """The distribution of a model's predictions for rows that it had not been trained on."""

    rows: int
    # Of the score, which is the predicted number or the positive class's probability.
    mean: float = 0.0
    std: float = 0.0
    quantiles: tuple[float, ...] = ()
    # In place of those for more than two classes: the share of rows that were given each label.
    label_shares: tuple[float, ...] = ()

    @classmethod
    def of(
        cls, predicted: np.ndarray, decided: np.ndarray, y: np.ndarray, task: Task
    ) -> PredictionSummary:
        """`predicted` has the shape (rows, classes) or (rows, 1); `decided` is its labels."""
        if task.n_classes > 2:
            shares = np.bincount(decided, minlength=task.n_classes) / len(decided)
            return cls(len(decided), label_shares=tuple(shares.tolist()))
        scores = _scores(predicted, task)
        std = float(max(scores.std(), _MIN_SPREAD * y.std()))
        quantiles = tuple(np.quantile(scores, _LEVELS).tolist())
        return cls(len(scores), float(scores.mean()), std, quantiles)

    def share_above(self, threshold: float) -> float:
        return 1 - float(np.interp(threshold, self.quantiles, _LEVELS, left=0, right=1))

    def share_above_if_narrower(self, threshold: float) -> float:
        """Return the share above the threshold if the probabilities lay nearer to their mean."""
        centre = logit(np.clip(self.mean, 1e-9, 1 - 1e-9))
        return self.share_above(expit(centre + (logit(threshold) - centre) / _MIN_ENSEMBLE_SPREAD))

    def check_saved(self) -> None:
        if len(self.quantiles) != (0 if self.label_shares else len(_LEVELS)) or self.rows < 1:
            raise ValueError("A summary of predictions has the wrong number of quantiles.")


class _Comparison(NamedTuple):
    name: str
    expected: float
    now: float
    is_large: bool
    p_value: float
    description: str


def prediction_drift(
    before: PredictionSummary,
    predicted: np.ndarray,
    decided: np.ndarray,
    task: Task,
    threshold: float,
) -> pd.DataFrame:
    """Return a row for the score, and one for the share flagged or for each class's share."""
    comparisons = []
    if task.n_classes <= 2:
        comparisons.append(_compare_scores(before, _scores(predicted, task), task))
    if task.n_classes == 2:
        comparisons.append(_compare_flagged(before, decided == task.positive, task, threshold))
    elif task.classes is not None:
        for position, label in enumerate(task.classes.tolist()):
            comparisons.append(_compare_label(before, decided == position, position, label))
    significance = SIGNIFICANCE / len(comparisons) if len(predicted) >= MIN_ROWS else -1
    verdicts = []
    for comparison in comparisons:
        has_drifted = bool(comparison.is_large and comparison.p_value <= significance)
        why = comparison.description
        if comparison.is_large and not has_drifted:
            why += "; too few rows to tell that from chance"
        verdicts.append((has_drifted, comparison.expected, comparison.now, why))
    names = pd.Index([comparison.name for comparison in comparisons], name="prediction")
    return pd.DataFrame(verdicts, names, ["drifted", "expected", "now", "why"])


def _scores(predicted: np.ndarray, task: Task) -> np.ndarray:
    return predicted[:, task.pick(task.positive, 0)].astype(float)


def _compare_scores(before: PredictionSummary, scores: np.ndarray, task: Task) -> _Comparison:
    mean = float(scores.mean())
    shift = abs(mean - before.mean)
    standard_error = math.sqrt(
        max(float(scores.var()), before.std**2) / len(scores) + before.std**2 / before.rows
    )
    p_value = math.erfc(shift / (standard_error or 1) / math.sqrt(2))
    if task.classes is None:
        subject, is_large = "prediction", shift > _LARGE_STANDARD_SHIFT * before.std
    else:
        subject = f"probability of {task.pos_label!r}"
        is_large = _differ(before.mean, mean, _LARGE_MEAN_CHANGE, _LARGE_MEAN_FACTOR)
    description = (
        f"the mean {subject} is {wording.number(mean)}, against {wording.number(before.mean)} "
        "in validation"
    )
    return _Comparison("mean score", before.mean, mean, is_large, p_value, description)


def _compare_flagged(
    before: PredictionSummary, is_flagged: np.ndarray, task: Task, threshold: float
) -> _Comparison:
    share, expected = float(is_flagged.mean()), before.share_above(threshold)
    lowest, highest = sorted([expected, before.share_above_if_narrower(threshold)])
    nearest = min(max(share, lowest), highest)
    return _Comparison(
        "share flagged",
        expected,
        share,
        _differ(nearest, share, _LARGE_SHARE_CHANGE, _LARGE_SHARE_FACTOR),
        _share_p_value(is_flagged, nearest, before.rows),
        _describe_share(task.pos_label, share, expected),
    )


def _compare_label(
    before: PredictionSummary, has_label: np.ndarray, position: int, label: object
) -> _Comparison:
    share, expected = float(has_label.mean()), before.label_shares[position]
    return _Comparison(
        f"share of {label!r}",
        expected,
        share,
        _differ(expected, share, _LARGE_SHARE_CHANGE, _LARGE_CLASS_FACTOR),
        _share_p_value(has_label, expected, before.rows),
        _describe_share(label, share, expected),
    )


def _share_p_value(mask: np.ndarray, expected: float, rows_before: int) -> float:
    return rate_p_value(int(mask.sum()), len(mask), round(expected * rows_before), rows_before)


def _describe_share(label: object, share: float, expected: float) -> str:
    return f"{share:.1%} of rows are predicted {label!r}, against {expected:.1%} in validation"


def _differ(first: float, second: float, by_difference: float, by_factor: float) -> bool:
    """Tell whether two rates differ by so much, or they or their complements by this factor."""
    low, high = sorted([first, second])
    return high - low >= by_difference or high > by_factor * low or 1 - low > by_factor * (1 - high)

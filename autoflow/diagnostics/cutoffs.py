"""What each threshold on the positive class's probability would flag, and what it would cost."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from autoflow.diagnostics.rates import weights_of
from autoflow.records import record
from autoflow.task.target import Target
from autoflow.task.task import FALSE_NEGATIVE, FALSE_POSITIVE

# The steps are finer near zero, where the thresholds for a rare class lie.
_THRESHOLDS = np.union1d(np.arange(201) / 200, np.arange(100) / 2_000)


@record("cut-offs")
@dataclass(frozen=True)
class Cutoffs:
    """The mistakes made by flagging the rows above each threshold, as shares of all weight."""

    # The position of the positive class among the two.
    positive: int
    # These three have the shape (thresholds,), and the thresholds rise.
    thresholds: np.ndarray
    false_positives: np.ndarray
    false_negatives: np.ndarray
    # The positive class's share of the weight.
    positives: float

    @classmethod
    def of(cls, scores: np.ndarray, target: Target, positive: int, threshold: float) -> Cutoffs:
        """Count the mistakes on a grid that includes `threshold`. `scores` has shape (rows,)."""
        distinct, positives, negatives = _cumulative_shares(scores, target, positive)
        thresholds = np.union1d(_THRESHOLDS, [threshold])
        passed = distinct.searchsorted(thresholds, side="right")
        false_positives = negatives[-1] - negatives[passed]
        return cls(positive, thresholds, false_positives, positives[passed], float(positives[-1]))

    def at(self, thresholds: np.ndarray) -> Cutoffs:
        """Return the figures at these thresholds, interpolated where the grid lacks one."""
        return replace(
            self,
            thresholds=thresholds,
            false_positives=np.interp(thresholds, self.thresholds, self.false_positives),
            false_negatives=np.interp(thresholds, self.thresholds, self.false_negatives),
        )

    @property
    def flagged(self) -> np.ndarray:
        return self.false_positives + self._true_positives

    @property
    def recall(self) -> np.ndarray:
        return _ratio(self._true_positives, self.positives)

    @property
    def precision(self) -> np.ndarray:
        return _ratio(self._true_positives, self.flagged)

    @property
    def rate_among_passed(self) -> np.ndarray:
        """The positive class's share of the rows that are not flagged."""
        return _ratio(self.false_negatives, 1 - self.flagged)

    def cost(self, costs: Mapping[str, float]) -> np.ndarray:
        """Return the mean cost of a row at each threshold."""
        false_positives = costs[FALSE_POSITIVE] * self.false_positives
        return false_positives + costs[FALSE_NEGATIVE] * self.false_negatives

    def scores_at(self, threshold: float, costs: Mapping[str, float] | None) -> dict[str, float]:
        """Return the usual scores that count decisions, under the names of their scorers."""
        point = self.at(np.array([threshold]))
        mistakes, found = point.false_positives + point.false_negatives, point._true_positives
        specificity = 1 - _ratio(point.false_positives, 1 - self.positives)
        scores = {
            "accuracy": 1 - mistakes,
            "balanced_accuracy": (point.recall + specificity) / 2,
            "precision": point.precision,
            "recall": point.recall,
            "f1": _ratio(2 * found, 2 * found + mistakes),
        }
        if costs:
            scores["neg_cost"] = -point.cost(costs)
        return {name: score.item() for name, score in scores.items()}

    def check_saved(self) -> None:
        arrays = (self.thresholds, self.false_positives, self.false_negatives)
        if set(map(np.shape, arrays)) != {(len(self.thresholds),)}:
            raise ValueError("The cut-offs need a share of mistakes for each threshold.")

    @property
    def _true_positives(self) -> np.ndarray:
        return self.positives - self.false_negatives


def ks_statistic(scores: np.ndarray, target: Target, positive: int) -> float:
    """Return the widest gap between the classes' distributions of scores. It needs both."""
    _, positives, negatives = _cumulative_shares(scores, target, positive)
    return float(np.abs(_ratio(negatives, negatives[-1]) - _ratio(positives, positives[-1])).max())


def _cumulative_shares(scores: np.ndarray, target: Target, positive: int) -> list[np.ndarray]:
    """Return the distinct scores, and for each class the share of all weight below each of them.

    The shares have one more element, which is the class's whole share.
    """
    weights, is_positive = weights_of(target), target.values == positive
    distinct, ranks = np.unique(scores, return_inverse=True)
    sums = (np.bincount(ranks, weights * mask).cumsum() for mask in (is_positive, ~is_positive))
    return [distinct, *(np.append(0, each) / weights.sum() for each in sums)]


def _ratio(parts: np.ndarray, wholes: np.ndarray | float) -> np.ndarray:
    """Divide, with NaN where the whole is zero but for rounding."""
    return parts / np.where(wholes > 1e-12, wholes, np.nan)

"""How the model did out of fold, summed up so that no training row is kept."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from autoflow.ensemble.blend import Blend
from autoflow.ensemble.objective import Measure
from autoflow.task.target import Target

_CURVE_POINTS = 101
_MOST_CURVES = 10
_CALIBRATION_BINS = 10
_RESIDUAL_BINS = 30


@dataclass(frozen=True)
class Evidence:
    metric: str
    rows: int
    score: float
    # The score of always predicting the mean, or the classes' shares.
    baseline: float
    # Classes. A ROC curve is the true positive rate at evenly spaced false positive rates.
    roc: dict[int, np.ndarray] | None = None
    calibration: tuple[np.ndarray, np.ndarray] | None = None
    confusion: np.ndarray | None = None
    # Numbers: counts, and the bins' edges along the prediction and along the residual.
    residuals: tuple[np.ndarray, ...] | None = None


def evidence_of(
    predicted: np.ndarray, blend: Blend, target: Target, measure: Measure, metric: str
) -> Evidence:
    y, classes = target.values, target.n_classes
    naive = np.tile(np.average(target.as_matrix(), axis=0, weights=target.weights), (len(y), 1))
    scales = 1 if blend.class_scales is None else blend.class_scales
    figures = metric, len(y), measure(predicted * scales), measure(naive)
    if not classes:
        residuals = y - predicted[:, 0]
        ends = [np.quantile(values, [0.002, 0.998]) for values in (predicted[:, 0], residuals)]
        bounds = [(low, max(high, low + 1e-6 * (1 + abs(low)))) for low, high in ends]
        return Evidence(
            *figures, residuals=np.histogram2d(predicted[:, 0], residuals, _RESIDUAL_BINS, bounds)
        )
    counts = np.bincount(y, minlength=classes)
    shown = (
        [1] if classes == 2 else sorted(np.argsort(-counts, kind="stable")[:_MOST_CURVES].tolist())
    )
    roc = {at: _roc(predicted[:, at], y == at) for at in shown if 0 < counts[at] < len(y)}
    confusion = np.bincount(y * classes + blend.decide(predicted), minlength=classes**2)
    # With more than two classes, it is the confidence in the likeliest that is checked.
    picked = np.ones(len(y), int) if classes == 2 else predicted.argmax(axis=1)
    confidence = predicted[np.arange(len(y)), picked]
    bins = np.array_split(np.argsort(confidence), min(_CALIBRATION_BINS, 1 + len(y) // 20))
    said, found = np.array([(confidence[b].mean(), (y == picked)[b].mean()) for b in bins]).T
    return Evidence(*figures, roc, (said, found), confusion.reshape(classes, classes))


def _roc(scores: np.ndarray, positive: np.ndarray) -> np.ndarray:
    from sklearn.metrics import roc_curve

    false_rates, true_rates, _ = roc_curve(positive, scores)
    return np.interp(np.linspace(0, 1, _CURVE_POINTS), false_rates, true_rates)

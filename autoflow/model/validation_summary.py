"""How the model did on rows that it had not seen, summed up so that no training row is kept."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np

from autoflow.diagnostics.cutoffs import Cutoffs, ks_statistic
from autoflow.diagnostics.drift.predictions import PredictionSummary
from autoflow.diagnostics.rates import Rates, decile_rates, overall_rates, weights_of
from autoflow.diagnostics.scores import usual_scores
from autoflow.diagnostics.timeline import Timeline, timeline_of
from autoflow.ensemble.blend import Blend
from autoflow.manager.table import Table
from autoflow.model.situations import Situation
from autoflow.records import record
from autoflow.task.metric import Metric
from autoflow.task.target import Target

_CURVE_POINTS = 101
_MOST_CURVES = 10
_CALIBRATION_BINS = 10
_RESIDUAL_BINS = 30


@record("evidence")
@dataclass(frozen=True)
class ValidationSummary:
    """The scores and curves of one set of predictions."""

    metric: str
    rows: int
    score: float
    # The score of always predicting the best constant, or the classes' shares.
    baseline: float
    # Classes. A ROC curve is the true positive rate at evenly spaced false positive rates.
    roc: dict[int, np.ndarray] | None = None
    calibration: tuple[np.ndarray, np.ndarray] | None = None
    confusion: np.ndarray | None = None
    # Numbers: counts, and the bins' edges along the prediction and along the residual.
    residuals: tuple[np.ndarray, ...] | None = None
    # The task's usual metrics, by their scorers' names.
    scores: dict[str, float] = field(default_factory=dict)
    # Two classes: the threshold at which labels were counted.
    threshold: float | None = None
    timeline: Timeline | None = None
    # What new predictions are compared with. `calibrate` replaces it with that of its own rows.
    predictions: PredictionSummary | None = None
    # The rows of `validation_`. Release 0.2 did not measure them.
    situations: tuple[Situation, ...] = ()
    # Observed against predicted: in all rows or for each of many classes, and else also by decile.
    rates: Rates | None = None
    deciles: Rates | None = None
    # Two classes: the Kolmogorov-Smirnov statistic.
    ks: float | None = None
    # Two classes. `calibrate` replaces them with those of its own rows.
    cutoffs: Cutoffs | None = None
    # Whether the rows had weights. Only `confusion` and `predictions` ignore them.
    is_weighted: bool = False


def evidence_of(
    predicted: np.ndarray,
    blend: Blend,
    metric: Metric,
    table: Table,
    rows: np.ndarray,
    decided: np.ndarray | None = None,
) -> ValidationSummary:
    """Sum up the predictions for these `rows` of `table` and of the metric's target.

    `decided` holds each row's position in the classes, by default as `blend` decides it.
    """
    target = metric.target.take(rows)
    naive = np.tile(target.best_constant(), (len(rows), 1))
    decided = blend.decide(predicted) if decided is None else decided
    score = metric(np.eye(predicted.shape[1])[decided] if metric.counts_labels else predicted, rows)
    baseline = score_of(naive, blend, metric, rows)
    common = ValidationSummary(
        metric.name,
        len(rows),
        score,
        baseline,
        scores=usual_scores(predicted, decided, target, metric.positive),
        timeline=timeline_of(predicted, target, table, rows, metric.positive),
        predictions=PredictionSummary.of(predicted, decided, target.values, target.task),
        rates=overall_rates(predicted, target, metric.positive),
        deciles=decile_rates(predicted, target, metric.positive) if target.n_classes < 3 else None,
        is_weighted=target.weights is not None,
    )
    if target.classes is None:
        return replace(common, residuals=_residuals(predicted[:, 0], target))
    if (positive := metric.positive) is not None:
        scores = predicted[:, positive]
        common = replace(
            common,
            threshold=blend.cutoff_for(blend.positive),
            ks=ks_statistic(scores, target, positive),
            cutoffs=Cutoffs.of(scores, target, positive, blend.cutoff_for(positive)),
        )
    return _with_classes(common, predicted, decided, target)


def score_of(predicted: np.ndarray, blend: Blend, metric: Metric, rows: np.ndarray) -> float:
    """Return the metric's score. One that counts labels is given those that `blend` decides."""
    if metric.counts_labels:
        predicted = np.eye(predicted.shape[1])[blend.decide(predicted)]
    return metric(predicted, rows)


def _residuals(predicted: np.ndarray, target: Target) -> tuple[np.ndarray, ...]:
    y = target.values
    ends = [np.quantile(values, [0.002, 0.998]) for values in (predicted, y - predicted)]
    bounds = [(low, max(high, low + 1e-6 * (1 + abs(low)))) for low, high in ends]
    return np.histogram2d(predicted, y - predicted, _RESIDUAL_BINS, bounds, weights=target.weights)


def _with_classes(
    common: ValidationSummary, predicted: np.ndarray, decided: np.ndarray, target: Target
) -> ValidationSummary:
    y, weights, classes = target.values, weights_of(target), predicted.shape[1]
    counts = np.bincount(y, weights, classes)
    shown = (
        [1] if classes == 2 else sorted(np.argsort(-counts, kind="stable")[:_MOST_CURVES].tolist())
    )
    shown = [at for at in shown if 0 < counts[at] < counts.sum()]
    roc = {at: _roc(predicted[:, at], y == at, weights) for at in shown}
    confusion = np.bincount(y * classes + decided, minlength=classes**2)
    # With more than two classes, it is the confidence in the likeliest that is checked.
    picked = np.ones(len(y), int) if classes == 2 else predicted.argmax(axis=1)
    confidence = predicted[np.arange(len(y)), picked]
    order = np.argsort(confidence)
    order = order[weights[order] > 0]
    bins = np.array_split(order, min(_CALIBRATION_BINS, 1 + len(order) // 20))
    said, found = (
        np.array([np.average(values[rows], weights=weights[rows]) for rows in bins])
        for values in (confidence, y == picked)
    )
    square = confusion.reshape(classes, classes).astype(np.int32)
    return replace(common, roc=roc, calibration=(said, found), confusion=square)


def _roc(scores: np.ndarray, positive: np.ndarray, weights: np.ndarray) -> np.ndarray:
    from sklearn.metrics import roc_curve

    false_rates, true_rates, _ = roc_curve(positive, scores, sample_weight=weights)
    return np.interp(np.linspace(0, 1, _CURVE_POINTS), false_rates, true_rates)

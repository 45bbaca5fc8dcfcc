"""`calibrate`: correct a fitted model's probabilities or intervals on recent rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from autoflow.diagnostics.cutoffs import Cutoffs
from autoflow.diagnostics.drift.predictions import PredictionSummary
from autoflow.ensemble.calibration import Calibration
from autoflow.ensemble.threshold import choose_class_scales
from autoflow.manager.table import Table
from autoflow.model.model import interval_features
from autoflow.outcome import Fitted, SearchResult
from autoflow.task.metric import Metric
from autoflow.task.target import Target

MIN_ROWS = 20
# With fewer rows of some class, a threshold that was tuned at fit is not tuned again.
_MIN_CLASS_ROWS_TO_TUNE = 30


def calibrate(
    record: SearchResult,
    fitted: Fitted,
    table: Table,
    target: Target,
    metric: Metric | None,
    threads: int,
) -> tuple[SearchResult, Fitted]:
    """Return the corrected model, whose predictions are from now on compared with these rows'.

    `metric` scores these rows. It is given if the model's threshold was tuned to it.
    """
    model = fitted.model
    n_rows = table.rows if target.weights is None else np.count_nonzero(target.weights)
    if n_rows < MIN_ROWS:
        raise ValueError(f"calibrate needs at least {MIN_ROWS} rows, and was given {n_rows}.")
    # A second calibration replaces the first.
    blend = replace(model.blend, calibration=None)
    predicted = model.changed(blend=blend).predict(table, threads).astype(float)
    if target.classes is None:
        assert model.intervals is not None
        features = interval_features(table, predicted)
        model = model.changed(
            intervals=model.intervals.calibrated(features, predicted[:, 0], target)
        )
    else:
        _check_classes(target)
        calibration = Calibration.fit(predicted, target)
        predicted, blend = calibration(predicted), replace(blend, calibration=calibration)
        counts = np.bincount(target.values, minlength=target.n_classes)
        if metric is not None and counts.min() >= _MIN_CLASS_ROWS_TO_TUNE:
            scales = choose_class_scales(predicted, metric, np.arange(table.rows))
            blend = blend if scales is None else replace(blend, class_scales=scales)
        model = model.changed(blend=blend)
        if record.summary is not None:
            # Explanations start from the base rate, which has changed.
            base_rate = tuple(target.best_constant().tolist())
            record = replace(record, summary=replace(record.summary, base_rate=base_rate))
    decided = model.blend.decide(predicted)
    predictions = PredictionSummary.of(predicted, decided, target.values, model.task)
    evidence = replace(record.evidence, predictions=predictions)
    if target.n_classes == 2:
        positive = model.blend.positive
        threshold = model.blend.cutoff_for(positive)
        cutoffs = Cutoffs.of(predicted[:, positive], target, positive, threshold)
        evidence = replace(evidence, cutoffs=cutoffs)
    return replace(record, evidence=evidence), replace(fitted, model=model)


def _check_classes(target: Target) -> None:
    assert target.classes is not None
    present = target.classes[np.bincount(target.values, target.weights, target.n_classes) > 0]
    if len(present) < 2:
        raise ValueError(
            f"All rows given to calibrate are of the class {present.tolist()[0]!r}. Give it a "
            "sample of all recent rows whose outcome is known."
        )

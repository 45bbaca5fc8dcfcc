"""Measures the model on the new rows that a report is given."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from autoflow.diagnostics.drift.predictions import prediction_drift
from autoflow.diagnostics.rates import Rates, rates_by_part, weights_of
from autoflow.diagnostics.scores import usual_scores
from autoflow.diagnostics.segments import segments_of
from autoflow.diagnostics.timeline import errors_of
from autoflow.manager.frames import locate
from autoflow.manager.table import Table
from autoflow.model.model import Model
from autoflow.model.validation_summary import ValidationSummary, evidence_of, score_of
from autoflow.outcome import SearchResult
from autoflow.task.metric import Metric
from autoflow.task.target import Target
from autoflow.task.validation import Validation

# The page calls the two sources of its figures by these names.
VALIDATION, NEW_ROWS = "validation", "new rows"

_MIN_TYPICAL_ROWS = 50
_MAX_SEGMENTS = 40


class Segments(NamedTuple):
    """The largest segments of the new rows."""

    # What they are split by, if it has a name.
    by: str
    labels: list[str]
    # For each shown segment: the positions of its rows.
    rows: list[np.ndarray]
    n_hidden: int

    @classmethod
    def of(cls, frame: pd.DataFrame, by: Any) -> Segments:
        sizes, codes = segments_of(frame, by)
        shown = np.sort(np.argsort(-sizes.to_numpy(), kind="stable")[:_MAX_SEGMENTS])
        keys = sizes.index.to_frame().astype(object).iloc[shown].itertuples(index=False)
        return cls(
            by=" and ".join(str(name) for name in sizes.index.names if name is not None),
            labels=[", ".join(map(_segment_label, key)) for key in keys],
            rows=[np.flatnonzero(codes == code) for code in shown],
            n_hidden=len(sizes) - len(shown),
        )


def _segment_label(value: Any) -> str:
    if pd.isna(value):
        return "(missing)"
    if isinstance(value, float):
        return f"{value:.15g}"
    return str(value).removesuffix(" 00:00:00") if isinstance(value, pd.Timestamp) else str(value)


class NewRows(NamedTuple):
    table: Table
    # It holds the rows' target, and is None if they came without one.
    metric: Metric | None
    # It is None if the model has no summary of its training columns.
    drift: pd.DataFrame | None
    segments: Segments | None = None

    @property
    def are_typical(self) -> bool:
        """Whether they can show each column's effect. One that went missing would show none."""
        has_drifted = self.drift is not None and self.drift.drifted.any()
        return self.table.rows >= _MIN_TYPICAL_ROWS and not has_drifted


class Measured(NamedTuple):
    """What the model did on the new rows. The fields with defaults need their target."""

    # Of shape (rows, classes) or (rows, 1).
    predicted: np.ndarray
    # It is None if the model has no summary of its predictions.
    prediction_drift: pd.DataFrame | None
    evidence: ValidationSummary | None = None
    # The standard error of the mean log loss or absolute error.
    std_error: float = np.nan
    # For each shown segment: its scores by their scorers' names.
    segment_scores: tuple[dict[str, float], ...] = ()
    # It is None for more than two classes.
    segment_rates: Rates | None = None


def with_entities(target: Target, frame: pd.DataFrame, record: SearchResult) -> Target:
    """Tell the target which rows are of one group or entity, since their errors go together."""
    entity = record.task.entity_column if record.task else None
    labels = [profile.label for profile in record.manager._profiles if profile.name == entity]
    if "groups" in (named := record.named or {}):
        labels = [named["groups"]]
    if not labels or (position := locate(frame, labels)[0]) is None:
        return target
    codes = pd.factorize(frame.iloc[:, position], use_na_sentinel=False)[0]
    return replace(target, validation=Validation(entities=codes))


def measure(
    model: Model, validation: ValidationSummary, new: NewRows, predicted: np.ndarray
) -> Measured:
    """Compare the predictions with those in validation, and with the rows' target if known."""
    blend, metric, rows = model.blend, new.metric, np.arange(new.table.rows)
    decided, drift = blend.decide(predicted), None
    if validation.predictions is not None:
        threshold = blend.cutoff_for(blend.positive)
        drift = prediction_drift(validation.predictions, predicted, decided, model.task, threshold)
    if metric is None:
        return Measured(predicted, drift)
    target = metric.target.take(rows)
    errors, weights = errors_of(predicted, target), weights_of(target)
    deviations = weights * (errors - np.average(errors, weights=weights))
    measured = Measured(
        predicted,
        drift,
        evidence_of(predicted, blend, metric, new.table, rows),
        std_error=float(np.linalg.norm(deviations) / weights.sum()),
    )
    if new.segments is None:
        return measured

    def scores_of(part: np.ndarray) -> dict[str, float]:
        if not weights[part].any():
            return {}
        usual = usual_scores(predicted[part], decided[part], target.take(part), metric.positive)
        return {metric.name: score_of(predicted[part], blend, metric, part)} | usual

    rates, parts = None, new.segments.rows
    if target.n_classes <= 2:
        shown = np.concatenate(parts)
        codes = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        rates = rates_by_part(predicted[shown], target.take(shown), metric.positive, codes)
    return measured._replace(segment_scores=tuple(map(scores_of, parts)), segment_rates=rates)

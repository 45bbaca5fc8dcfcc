"""Prepares the scores and the ranking of columns for the report's first screen."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from autoflow.diagnostics.drift.summary import Summary
from autoflow.diagnostics.explanations.background import drawn_rows
from autoflow.diagnostics.explanations.effects import MISSING_LABEL, Effect, effects
from autoflow.diagnostics.explanations.mixing import Predict
from autoflow.diagnostics.report.metrics import MetricWords, words_for
from autoflow.manager.table import Table
from autoflow.model.model import Model
from autoflow.model.validation_summary import ValidationSummary

_SHOWN_COLUMNS = 10
# The width and height in pixels of the sketch of a column's curve.
_SKETCH = 64, 22


class ScoreLine(NamedTuple):
    words: MetricWords
    # The score in validation, and then perhaps on the new rows. Errors are positive.
    values: list[float]


class ColumnLine(NamedTuple):
    name: str
    # The size of its effect as a share of the largest, and in the unit of the prediction.
    share: float
    size: float
    direction: str
    # The points of a sketch of its curve, of which the first `joined` lie on a line.
    points: list[tuple[float, float]]
    joined: int
    # The curve's values as text, which a browser shows under the pointer.
    hint: str


def score_lines(evidences: list[ValidationSummary]) -> list[ScoreLine]:
    """Return a line for each metric, the model's own first, with a value from each summary."""
    scores = list(map(_all_scores, evidences))
    # The new rows set the order, since they may have more metrics than an old model kept.
    names = dict.fromkeys(name for some in reversed(scores) for name in some)
    return [
        ScoreLine(words, [words.shown(some.get(name, math.nan)) for some in scores])
        for name, words in zip(names, map(words_for, names))
    ]


def recounted(validation: ValidationSummary, model: Model) -> ValidationSummary | None:
    """Return the scores at a threshold that was set after training, if there is one to count at."""
    blend, cutoffs = model.blend, validation.cutoffs
    if cutoffs is None or blend.calibration or blend.threshold in (None, validation.threshold):
        return None
    scores = cutoffs.scores_at(blend.cutoff_for(cutoffs.positive), model.task.costs)
    own_score = scores.get(validation.metric, validation.score)
    return replace(validation, score=own_score, scores=validation.scores | scores)


def _all_scores(evidence: ValidationSummary) -> dict[str, float]:
    scores = {evidence.metric: evidence.score}
    for name, score in evidence.scores.items():
        scores.setdefault(name, score)
        if name == "roc_auc":
            scores["gini"] = 2 * score - 1
            if evidence.ks is not None:
                scores["ks"] = evidence.ks
    return scores


def column_lines(
    model: Model, predict: Predict, summary: Summary | None, rows: Table | None, output: int | None
) -> list[ColumnLine] | None:
    """Rank the columns on `rows`, or on rows drawn from `summary`. With neither, return None."""
    if rows is None:
        if summary is None:
            return None
        rows = drawn_rows(model.schema, summary)
    found = effects(predict, rows, output, _SHOWN_COLUMNS)
    # All sketches share one scale, so that a faint curve looks faint.
    span = max((np.ptp(effect.curve) for effect in found if len(effect.curve)), default=0)
    lines = []
    for effect in found:
        direction = effect.direction
        if output is None and model.classes is not None and len(effect.curve) > 1:
            direction = f"for class {model.classes.tolist()[effect.output]!r}, {direction}"
        # Only numbers and dates lie on a line. A missing value is a dot of its own.
        joined = sum(value != MISSING_LABEL for value in effect.values)
        lines.append(
            ColumnLine(
                effect.profile.name,
                effect.size / found[0].size,
                effect.size,
                direction,
                _points(effect, span),
                0 if effect.profile.style is None else joined,
                ", ".join(f"{value}: {y:.3g}" for value, y in zip(effect.values, effect.curve)),
            )
        )
    return lines


def _points(effect: Effect, span: float) -> list[tuple[float, float]]:
    if len(effect.curve) < 2:
        return []
    (width, height), middle = _SKETCH, (effect.curve.max() + effect.curve.min()) / 2
    across = np.linspace(3, width - 3, len(effect.curve))
    down = height / 2 - (height - 6) * (effect.curve - middle) / (span or 1)
    return list(zip(across.round(1).tolist(), down.round(1).tolist()))

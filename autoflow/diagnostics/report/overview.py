"""The scores and the columns on the report's first screen, ready for its template."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from autoflow.diagnostics.drift.summary import Summary
from autoflow.diagnostics.explanations.background import drawn_rows
from autoflow.diagnostics.explanations.effects import MISSING_LABEL, Effect, effects
from autoflow.diagnostics.explanations.mixing import Predict
from autoflow.manager.table import Table
from autoflow.model.model import Model
from autoflow.model.validation_summary import ValidationSummary

_SHOWN_COLUMNS = 8
# In a box of this width and height.
_SKETCH = 64, 22
_TITLES = {
    "roc_auc": "ROC AUC",
    "roc_auc_ovr": "ROC AUC, mean of classes",
    "neg_brier_score": "Brier score",
    "neg_root_mean_squared_error": "RMSE",
    "neg_mean_absolute_percentage_error": "mean relative error",
    "r2": "R²",
    "f1": "F1",
    "f1_macro": "F1, mean of classes",
}


class ScoreLine(NamedTuple):
    name: str
    title: str
    # An error is shown without the minus that its scorer gives it.
    is_error: bool
    values: list[float]


class ColumnLine(NamedTuple):
    name: str
    # Its effect, over that of the column with the largest.
    share: float
    size: float
    direction: str
    # The points of a sketch of its curve, of which the first `joined` are on a line.
    points: list[tuple[float, float]]
    joined: int
    hint: str


def score_lines(evidences: list[ValidationSummary]) -> list[ScoreLine]:
    """The model's own metric first, with a value from each of `evidences`."""
    scores = [{e.metric: e.score} | e.scores | {e.metric: e.score} for e in evidences]
    lines = []
    for name in dict.fromkeys(name for some in scores for name in some):
        is_error = name.startswith("neg_")
        title = _TITLES.get(name, name.removeprefix("neg_").replace("_", " "))
        values = [some.get(name, math.nan) * (-1 if is_error else 1) for some in scores]
        lines.append(ScoreLine(name, title, is_error, values))
    return lines


def column_lines(
    model: Model, predict: Predict, summary: Summary | None, rows: Table | None, output: int | None
) -> list[ColumnLine] | None:
    """Measured on `rows`, or on rows drawn from the summary. None if there are neither."""
    if rows is None:
        if summary is None:
            return None
        rows = drawn_rows(model.schema, summary)
    found = effects(predict, rows, output, _SHOWN_COLUMNS)
    # One scale for all sketches, so that a faint curve looks faint.
    span = max((np.ptp(effect.curve) for effect in found if len(effect.curve)), default=0)
    lines = []
    for effect in found:
        direction = effect.direction
        if output is None and model.classes is not None and len(effect.curve) > 1:
            direction = f"for class {model.classes.tolist()[effect.output]!r}, {direction}"
        joined = 0 if effect.profile.style is None else len(effect.values)
        lines.append(
            ColumnLine(
                effect.profile.name,
                effect.size / found[0].size,
                effect.size,
                direction,
                _points(effect, span),
                joined - (joined > 0 and effect.values[-1] == MISSING_LABEL),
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

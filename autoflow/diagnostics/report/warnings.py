"""What should worry the reader of a report, and what was checked to say so."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from autoflow.diagnostics.report.rows import NewRows, Scored
from autoflow.diagnostics.timeline import Timeline
from autoflow.model.model import Model
from autoflow.model.validation_summary import ValidationSummary
from autoflow.outcome import SearchResult

_SHOWN_COLUMNS = 4
_FEW_ROWS = 100
_FEW_ROWS_OF_A_CLASS = 20
# An error differs if it is this many times another, and by this many standard errors.
_TIMES_THE_ERROR = 1.15
_STANDARD_ERRORS = 3
_TIMES_THE_EARLY_ERROR = 1.5
_FEWEST_PERIODS = 6
_HARDLY_BETTER = {"roc_auc": 0.55, "roc_auc_ovr": 0.55, "r2": 0.02}
_TOO_GOOD = {"roc_auc": 0.9995, "r2": 0.9995}


class ReportWarning(NamedTuple):
    topic: str
    text: str
    is_grave: bool = False


def worries(
    record: SearchResult, model: Model, new: NewRows | None, scored: Scored | None
) -> list[ReportWarning]:
    """The gravest first."""
    alarms = record.leaks.alarms if record.leaks else ()
    found = [ReportWarning("Leak", alarm, is_grave=True) for alarm in alarms]
    if scored:
        found += _of_new_scores(record.evidence, scored)
        found += _of_timeline(scored.evidence.timeline, "new rows")
    if new and new.drift is not None:
        drifted = new.drift.why[new.drift.drifted]
        found += [
            ReportWarning("Drift", f"Column {label!r}: {why}.", is_grave=True)
            for label, why in drifted.head(_SHOWN_COLUMNS).items()
        ]
        if (more := len(drifted) - _SHOWN_COLUMNS) > 0:
            found.append(ReportWarning("Drift", f"{more:,} more columns drifted; see below.", True))
    found += _of_evidence(record.evidence, model, has_alarm=bool(alarms))
    found += [ReportWarning("At fit", text) for text in record.warnings if text not in alarms]
    return sorted(found, key=lambda worry: not worry.is_grave)


def checked(record: SearchResult, new: NewRows | None) -> list[str]:
    old = "This model was saved by a release that checked only for exact copies of the target."
    lines = [*record.leaks.checked] if record.leaks else [f"{old} A refit runs all checks."]
    if new is None:
        lines.append("Drift was not checked: the report was given no new rows.")
    elif new.drift is None:
        lines.append("Drift was not checked: the model has no summary until it is refitted.")
    else:
        lines.append(
            f"Whether each column's distribution, gaps, categories or range differ between the "
            f"{new.table.rows:,} new rows and the training rows."
        )
    return lines


def _of_new_scores(before: ValidationSummary, scored: Scored) -> Iterator[ReportWarning]:
    name, words = ("neg_log_loss", "log loss")
    if name not in before.scores:
        name, words = ("neg_mean_absolute_error", "absolute error")
    if name not in before.scores:
        return
    then, now = -before.scores[name], -scored.evidence.scores[name]
    doubt = scored.doubt * math.sqrt(1 + scored.evidence.rows / before.rows)
    if scored.evidence.rows < _FEW_ROWS_OF_A_CLASS or abs(now - then) < _STANDARD_ERRORS * doubt:
        return
    compared = f"The {words} is {now:,.4g} on the new rows, against {then:,.4g} out of fold."
    if now > _TIMES_THE_ERROR * then:
        yield ReportWarning("Worse on new rows", compared, is_grave=True)
    elif now * _TIMES_THE_ERROR**2 < then:
        yield ReportWarning("Better on new rows", f"{compared} Was the model trained on them?")


def _of_evidence(
    evidence: ValidationSummary, model: Model, has_alarm: bool
) -> Iterator[ReportWarning]:
    scores = evidence.scores
    if any(scores.get(name, 1) < least for name, least in _HARDLY_BETTER.items()):
        yield ReportWarning(
            "Weak", "The model is hardly better than a constant guess.", is_grave=True
        )
    if not has_alarm and any(scores.get(name, 0) > most for name, most in _TOO_GOOD.items()):
        yield ReportWarning(
            "Almost perfect",
            "Real problems are seldom this easy. Make sure that no columns together give the "
            "target away.",
        )
    if evidence.timeline and model.task.time_column is None:
        yield ReportWarning(
            "Dated rows",
            f"The rows have dates ({evidence.timeline.column!r}), but no time_column was named. "
            "If the model is for later rows, these scores may be too hopeful.",
        )
    yield from _of_timeline(evidence.timeline, "training rows")
    if evidence.rows < _FEW_ROWS:
        yield ReportWarning(
            "Few rows", f"The scores rest on {evidence.rows} rows, so they are rough."
        )
    elif evidence.confusion is not None and model.classes is not None:
        rare = model.classes[evidence.confusion.sum(axis=1) < _FEW_ROWS_OF_A_CLASS].tolist()
        if rare:
            yield ReportWarning(
                "Rare classes",
                f"Under {_FEW_ROWS_OF_A_CLASS} rows were scored of {len(rare)} of the classes, "
                f"such as {rare[0]!r}. The scores say little about them.",
            )


def _of_timeline(timeline: Timeline | None, rows: str) -> Iterator[ReportWarning]:
    if timeline is None or len(timeline.errors) < _FEWEST_PERIODS:
        return
    first, _, last = (third.mean() for third in np.array_split(timeline.errors, 3))
    if last > _TIMES_THE_EARLY_ERROR * first > 0:
        yield ReportWarning(
            "Error over time",
            f"The error in the latest third of the {rows} is {last / first:.1f} times that in the "
            "first.",
        )

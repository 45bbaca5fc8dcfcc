"""Lists what should worry the reader of a report, and which checks were run."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from autoflow.diagnostics import wording
from autoflow.diagnostics.rates import Rates
from autoflow.diagnostics.report.metrics import words_for
from autoflow.diagnostics.report.rows import Measured, NewRows
from autoflow.diagnostics.report.tables import percentage
from autoflow.diagnostics.timeline import Timeline
from autoflow.model.model import Model
from autoflow.model.validation_summary import ValidationSummary
from autoflow.outcome import SearchResult
from autoflow.task.situations import LATER

_SHOWN_COLUMNS = 4
_SHOWN_PARTS = 2
_FEW_ROWS = 100
_FEW_ROWS_OF_A_CLASS = 20
# Two errors differ if one is this many times the other, and by this many standard errors.
_TIMES_THE_ERROR = 1.15
_STANDARD_ERRORS = 3
_TIMES_THE_EARLY_ERROR = 1.5
_MIN_PERIODS = 6
_HARDLY_BETTER = {"roc_auc": 0.55, "roc_auc_ovr": 0.55, "r2": 0.02}
_TOO_GOOD = {"roc_auc": 0.9995, "r2": 0.9995}


class ReportWarning(NamedTuple):
    topic: str
    text: str
    is_serious: bool = False


def report_warnings(
    record: SearchResult,
    model: Model,
    positive: int | None,
    new: NewRows | None,
    measured: Measured | None,
) -> list[ReportWarning]:
    """Return the warnings, the serious ones first. `positive` is a position among two classes."""
    validation, alarms = record.evidence, record.leaks.alarms if record.leaks else ()
    found = [ReportWarning("Leak", alarm, is_serious=True) for alarm in alarms]
    if new and measured:
        if measured.evidence:
            found += _of_rates(measured.evidence, model, positive, are_new=True)
            found += _of_segments(new, measured, model)
            found += _of_new_scores(validation, measured.evidence, measured.std_error)
            found += _of_timeline(measured.evidence.timeline, "new rows")
        found += _of_drift(new, measured)
    # A calibration has since corrected the probabilities that were validated.
    if model.blend.calibration is None:
        found += _of_rates(validation, model, positive, are_new=False)
    found += _of_validation(validation, model, has_leak=bool(alarms))
    found += [ReportWarning("In training", text) for text in record.warnings if text not in alarms]
    return sorted(found, key=lambda warning: not warning.is_serious)


def checks_run(record: SearchResult, model: Model, new: NewRows | None) -> list[str]:
    """Return a sentence for each check that ran, and for each that could not."""
    old = "This model was saved by a release that checked only for exact copies of the target."
    lines = [*record.leaks.checked] if record.leaks else [f"{old} A refit runs all checks."]
    sources = ["in validation"] if record.evidence.rates and not model.blend.calibration else []
    sources += ["on the new rows"] if new and new.metric else []
    if sources and (model.task.n_classes or model.task.loss.is_mean):
        figure = model.task.pick("rates", "means")
        lines.append(f"Whether the predicted and observed {figure} agree {' and '.join(sources)}.")
    if new is None:
        lines.append("Drift was not checked: the report was given no new rows.")
    elif new.drift is None:
        lines.append("Drift was not checked: the model has no summary until it is refitted.")
    else:
        lines.append(
            "Drift: whether each column's distribution, missing values, categories or range differ "
            f"between the {wording.count(new.table.rows, 'new row')} and the training rows."
        )
    return lines


def _of_rates(
    evidence: ValidationSummary, model: Model, positive: int | None, are_new: bool
) -> Iterator[ReportWarning]:
    """Warn of all rows or of each class. If those agree, warn more mildly of the deciles."""
    rates, deciles, task = evidence.rates, evidence.deciles, model.task
    labels = [] if model.classes is None else model.classes.tolist()
    where = "On the new rows" if are_new else "In validation"
    if rates is not None and rates.disagrees.any():
        names = [f"the share of {label!r}" for label in labels] or ["the mean"]
        names = names if positive is None else [f"the rate of {labels[positive]!r}"]
        text = f"{where}, {_disagreements(rates, names, bool(labels))}."
        if are_new:
            text += task.pick(
                " Calibrate the model on recent rows, or refit it.", " Refit the model."
            )
        yield ReportWarning("Predicted and observed differ", text, is_serious=are_new)
    elif deciles is not None and deciles.disagrees.any():
        subject = task.pick("rate", "mean")
        names = [f"the {subject} in decile {at + 1}" for at in range(len(deciles.rows))]
        text = f"{where}, {_disagreements(deciles, names, bool(labels))}."
        yield ReportWarning("Misjudged deciles", text)


def _of_segments(new: NewRows, measured: Measured, model: Model) -> Iterator[ReportWarning]:
    rates = measured.segment_rates
    if new.segments and rates is not None and rates.disagrees.any():
        subject = model.task.pick("rate", "mean")
        names = [f"the {subject} for {wording.level(label)}" for label in new.segments.labels]
        comparison = _disagreements(rates, names, model.classes is not None)
        by = f"By {new.segments.by}" if new.segments.by else "By segment"
        yield ReportWarning("Misjudged segments", f"{by}, {comparison}.", is_serious=True)


def _disagreements(rates: Rates, names: Sequence[str], of_classes: bool) -> str:
    """Describe the parts whose predicted and observed figures lie furthest apart."""
    written = percentage if of_classes else wording.number
    parts = np.flatnonzero(rates.disagrees)
    parts = parts[np.argsort(-np.abs(rates.observed - rates.predicted)[parts], kind="stable")]
    clauses = [
        f"{names[at]} was {written(rates.observed[at])} where {written(rates.predicted[at])} "
        "was predicted"
        for at in parts[:_SHOWN_PARTS]
    ]
    if len(parts) > _SHOWN_PARTS:
        clauses.append(f"the table below marks {len(parts) - _SHOWN_PARTS} more")
    return "; ".join(clauses)


def _of_drift(new: NewRows, measured: Measured) -> Iterator[ReportWarning]:
    if (changes := measured.prediction_drift) is not None and changes.drifted.any():
        reasons = "; ".join(changes.why[changes.drifted].head(_SHOWN_PARTS))
        yield ReportWarning("Drift", f"The predictions have moved: {reasons}.", is_serious=True)
    if new.drift is not None:
        drifted = new.drift.why[new.drift.drifted]
        for label, why in drifted.head(_SHOWN_COLUMNS).items():
            yield ReportWarning("Drift", f"Column {label!r}: {why}.", is_serious=True)
        if (more := len(drifted) - _SHOWN_COLUMNS) > 0:
            text = f"{wording.count(more, 'more column')} drifted; see below."
            yield ReportWarning("Drift", text, is_serious=True)


def _of_new_scores(
    validation: ValidationSummary, new: ValidationSummary, std_error: float
) -> Iterator[ReportWarning]:
    name = "neg_log_loss" if "neg_log_loss" in new.scores else "neg_mean_absolute_error"
    if name not in validation.scores or new.rows < _FEW_ROWS_OF_A_CLASS:
        return
    before, now = -validation.scores[name], -new.scores[name]
    if abs(now - before) < _STANDARD_ERRORS * std_error * math.sqrt(1 + new.rows / validation.rows):
        return
    compared = (
        f"The {words_for(name).title} is {wording.number(now)} on the new rows, against "
        f"{wording.number(before)} in validation."
    )
    if now > _TIMES_THE_ERROR * before:
        yield ReportWarning("Worse on new rows", compared, is_serious=True)
    elif now * _TIMES_THE_ERROR**2 < before:
        yield ReportWarning("Better on new rows", f"{compared} Was the model trained on them?")


def _of_validation(
    evidence: ValidationSummary, model: Model, has_leak: bool
) -> Iterator[ReportWarning]:
    scores = evidence.scores
    if any(scores.get(name, 1) < least for name, least in _HARDLY_BETTER.items()):
        text = "The model is hardly better than a constant guess."
        yield ReportWarning("Weak", text, is_serious=True)
    if not has_leak and any(scores.get(name, 0) > most for name, most in _TOO_GOOD.items()):
        yield ReportWarning(
            "Almost perfect",
            "Real problems are seldom this easy. Make sure that no columns together give the "
            "target away.",
        )
    has_later_score = any(each.name == LATER and each.rows for each in evidence.situations)
    if evidence.timeline and model.task.time_column is None and not has_later_score:
        yield ReportWarning(
            "Dated rows",
            f"The rows have dates ({evidence.timeline.column!r}), but were validated in a random "
            "order. If the model is for later rows, these scores may be too hopeful: fit it with "
            "time_column.",
        )
    yield from _of_timeline(evidence.timeline, "validation rows")
    if evidence.rows < _FEW_ROWS:
        text = f"The scores rest on {evidence.rows} rows, so they are rough."
        yield ReportWarning("Few rows", text)
    elif evidence.confusion is not None and model.classes is not None:
        rare = model.classes[evidence.confusion.sum(axis=1) < _FEW_ROWS_OF_A_CLASS].tolist()
        if rare:
            others = f" and {len(rare) - 1} more" if len(rare) > 1 else ""
            yield ReportWarning(
                "Rare classes",
                f"The scores say little about the class {rare[0]!r}{others}, with fewer than "
                f"{_FEW_ROWS_OF_A_CLASS} validation rows.",
            )


def _of_timeline(timeline: Timeline | None, rows: str) -> Iterator[ReportWarning]:
    if timeline is None or len(timeline.errors) < _MIN_PERIODS:
        return
    first, _, last = (third.mean() for third in np.array_split(timeline.errors, 3))
    if last > _TIMES_THE_EARLY_ERROR * first > 0:
        yield ReportWarning(
            "Error over time",
            f"The error in the latest third of the {rows} is {last / first:.1f} times that in the "
            "first third.",
        )

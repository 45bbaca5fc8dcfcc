"""Lays out the report's tables. Each is a DataFrame whose headings and cells are ready to show."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from autoflow.diagnostics.cutoffs import Cutoffs
from autoflow.diagnostics.rates import Rates
from autoflow.diagnostics.report.metrics import words_for
from autoflow.diagnostics.report.rows import Measured, Segments
from autoflow.hdl.titles import candidate_title, group_title
from autoflow.model.model import Model
from autoflow.model.validation_summary import ValidationSummary
from autoflow.outcome import SearchResult
from hdl.drawing import titled
from hdl.space import Space

_SHOWN_CLASSES = 32
_ROUND_CUTOFFS = np.array(
    [0.001, 0.002, 0.005, 0.01, 0.02, 0.03, 0.05, 0.075, 0.15, *np.arange(1, 10) / 10]
)
# A round cut-off is listed if it flags a share of the rows between these.
_USEFUL_FLAGGED = 0.002, 0.8
_SEGMENT_METRICS = ("neg_cost", "roc_auc", "precision", "recall", "accuracy")
_ROLES = {"sample_weight": "the rows' weights", "groups": "names the rows that belong together"}
_KINDS = {"num": "numbers", "cat": "categories", "date": "dates", "text": "free text"}


class MarkedTable(NamedTuple):
    frame: pd.DataFrame
    # For each row: whether it is highlighted.
    marked: Sequence[bool] = ()


def decile_table(deciles: Rates, of_classes: bool) -> MarkedTable:
    """Return the deciles, highest predictions first. Lift needs an outcome that adds up."""
    totals = deciles.observed * deciles.weight
    columns = {"decile": range(1, len(totals) + 1), "rows": deciles.rows}
    columns |= _rate_columns(deciles, of_classes)
    if (totals >= 0).all() and totals.any():
        lift = deciles.observed / (totals.sum() / deciles.weight.sum())
        columns["lift"] = [f"{value:.2f}" for value in lift]
        columns["found so far"] = _percentages(totals.cumsum() / totals.sum())
    return MarkedTable(pd.DataFrame(columns), deciles.disagrees.tolist())


def class_table(evidence: ValidationSummary, labels: Sequence[str]) -> MarkedTable:
    """Return the commonest of many classes, and any whose predicted and observed shares differ."""
    rates, counts = evidence.rates, evidence.confusion
    assert rates is not None and counts is not None
    with np.errstate(invalid="ignore"):
        frame = pd.DataFrame(
            {
                "class": labels,
                "rows": counts.sum(axis=1),
                "predicted share": _percentages(rates.predicted),
                "observed share": _percentages(rates.observed),
                "precision": _percentages(counts.diagonal() / counts.sum(axis=0)),
                "recall": _percentages(counts.diagonal() / counts.sum(axis=1)),
            }
        )
    shown = np.union1d(_commonest_classes(counts), np.flatnonzero(rates.disagrees))
    return MarkedTable(frame.iloc[shown], rates.disagrees[shown].tolist())


def confusion_table(
    counts: np.ndarray, labels: Sequence[str]
) -> list[tuple[str, list[tuple[int, float]]]]:
    """Return each of the commonest true classes, with each cell's count and share of its row."""
    shown = _commonest_classes(counts)
    return [
        (labels[at], [(n, n / max(1, counts[at].sum())) for n in counts[at, shown]]) for at in shown
    ]


def cutoff_table(
    cutoffs: Cutoffs, threshold: float, costs: Mapping[str, float] | None
) -> MarkedTable:
    """Return some round cut-offs, and the model's own, which is marked."""
    flagged, (low, high) = cutoffs.at(_ROUND_CUTOFFS).flagged, _USEFUL_FLAGGED
    is_listed = (low <= flagged) & (flagged <= high) & ~np.isclose(_ROUND_CUTOFFS, threshold)
    listed = cutoffs.at(np.sort([*_ROUND_CUTOFFS[is_listed], threshold]))
    columns = {
        "cut-off": [f"{value:.4g}" for value in listed.thresholds],
        "flagged": _percentages(listed.flagged),
        "recall": _percentages(listed.recall),
        "precision": _percentages(listed.precision),
        "rate among passed": _percentages(listed.rate_among_passed),
    }
    if costs:
        columns["cost per row"] = _aligned(listed.cost(costs))
    return MarkedTable(pd.DataFrame(columns), (listed.thresholds == threshold).tolist())


def segment_table(
    segments: Segments, measured: Measured, model: Model, positive: int | None, weights: np.ndarray
) -> MarkedTable:
    """Return each segment's predictions, and its outcomes and scores if the target is known."""

    def means(values: np.ndarray) -> np.ndarray:
        with np.errstate(invalid="ignore"):
            return np.array([values[at] @ weights[at] / weights[at].sum() for at in segments.rows])

    rates, predicted, n_classes = measured.segment_rates, measured.predicted, model.task.n_classes
    columns = {"segment": segments.labels, "rows": [len(rows) for rows in segments.rows]}
    if rates is not None:
        columns |= _rate_columns(rates, bool(n_classes))
    elif positive is not None:
        columns["predicted rate"] = _percentages(means(predicted[:, positive]))
    elif not n_classes:
        columns["predicted mean"] = _aligned(means(predicted[:, 0]))
    if positive is not None:
        columns["flagged"] = _percentages(means(model.blend.decide(predicted) == positive))
    if measured.evidence:
        scores = pd.DataFrame(measured.segment_scores)
        for name in [measured.evidence.metric, *_SEGMENT_METRICS, "neg_mean_absolute_error"]:
            if name in scores:
                words = words_for(name)
                columns[words.title] = _aligned(words.shown(scores[name]))
    return MarkedTable(pd.DataFrame(columns), () if rates is None else rates.disagrees.tolist())


def situation_table(evidence: ValidationSummary) -> pd.DataFrame:
    """Return `validation_` with errors as positive numbers."""
    words = words_for(evidence.metric)
    lines = []
    for situation in evidence.situations:
        figures = [words.shown(situation.score), situation.std, words.shown(situation.baseline)]
        score, spread, baseline = _aligned(figures, like=[evidence.score])
        shown = f"{score} ± {spread}" if spread else score or "not measured"
        lines.append((situation.name, shown, baseline, situation.rows))
    return pd.DataFrame(lines, columns=["validated on", words.title, "baseline", "rows"])


def column_table(record: SearchResult) -> pd.DataFrame:
    """Return the training table's columns in their order, with the groups that pictures show."""
    described = record.manager.describe()
    columns = {
        "column": described.column.map(str),
        "holds": described.kind.map(_KINDS).fillna(""),
        "missing": _percentages(described.missing_ratio),
        "distinct values": described.cardinality,
    }
    if record.leaks and record.leaks.strengths:
        strengths = dict(record.leaks.strengths)
        title = "ROC AUC alone" if record.evidence.confusion is not None else "R² alone"
        alone = (strengths.get(label, np.nan) for label in described.column)
        columns[title] = ["" if np.isnan(value) else f"{value:z.2f}" for value in alone]
    columns["groups"] = [
        " → ".join(titled(group_title(name), name) for name in [first, *later.split(" > ")] if name)
        for first, later in zip(described.group, described.after_splits)
    ]
    roles = {label: _ROLES[role] for role, label in (record.named or {}).items() if role in _ROLES}
    if record.task and record.task.time_column:
        labels = {profile.name: profile.label for profile in record.manager._profiles}
        roles[labels[record.task.time_column]] = "the time column"
    columns["why"] = [roles.get(label, why) for label, why in zip(described.column, described.why)]
    return pd.DataFrame(columns)


def drift_table(drift: pd.DataFrame) -> pd.DataFrame:
    """Return the columns that drifted, the worst first."""
    drifted = drift[drift.drifted]
    columns = {
        "column": list(map(str, drifted.index)),
        "rows touched": _percentages(drifted["size"]),
        "change": drifted.why.to_numpy(),
    }
    return pd.DataFrame(columns)


def worth_table(worth: pd.DataFrame, best: Space) -> pd.DataFrame:
    """Return `edge_worth` for the best workflow, with groups and steps in plain words."""
    edges, lines = {edge.key: edge for edge in best.edges}, []
    for row in worth.itertuples():
        edge = edges[row.edge]
        tails = "; ".join(group_title(group) or group for group in edge.tails)
        gain, spread = _aligned([row.worth, row.std_error])
        lines.append(
            {
                "choice for": titled("The learner" if edge.is_learner else tails, row.edge),
                "chosen": titled_candidate(row.chosen),
                "best other tried": titled_candidate(row.alternative),
                "gain": f"{gain} ± {spread}" if spread else gain,
                "folds": row.folds,
                "verdict": row.verdict,
            }
        )
    return pd.DataFrame(lines)


def titled_candidate(label: str) -> str:
    return titled(candidate_title(label), label)


def _rate_columns(rates: Rates, of_classes: bool) -> dict[str, list[str]]:
    if of_classes:
        return {
            "predicted rate": _percentages(rates.predicted),
            "observed rate": _percentages(rates.observed),
        }
    both = _aligned([*rates.predicted, *rates.observed])
    return {"predicted mean": both[: len(rates.rows)], "observed mean": both[len(rates.rows) :]}


def _commonest_classes(counts: np.ndarray) -> np.ndarray:
    return np.sort(np.argsort(-counts.sum(axis=1), kind="stable")[:_SHOWN_CLASSES])


def percentage(share: float) -> str:
    """Format a share with one decimal, or with two if it is under 1%. NaN is left blank."""
    if np.isnan(share):
        return ""
    return f"{share:.2%}" if 1e-12 < share < 0.01 else f"{share:z.1%}"


def _percentages(shares: Iterable[float]) -> list[str]:
    return list(map(percentage, shares))


def _aligned(values: Iterable[float], like: Sequence[float] = ()) -> list[str]:
    """Use for all the decimals that give the largest of them, or of `like`, three digits."""
    numbers = list(values)
    largest = max(map(abs, filter(np.isfinite, like or numbers)), default=0) or 1
    decimals = max(0, 2 - int(np.floor(np.log10(largest))))
    return [f"{number:z,.{decimals}f}" if np.isfinite(number) else "" for number in numbers]

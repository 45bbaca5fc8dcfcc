"""What each edge of the best workflow was worth, from trials that chose otherwise."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from autoflow.outcome import SearchResult
from autoflow.search.trial import COMPLETE, Trial
from hdl.edges import Edge

ONE_EDGE, ESTIMATED, UNTRIED = "one edge changed", "estimated from trials", "no alternative tried"
_MOST_ANCHORS = 20


class _Worth(NamedTuple):
    edge: str
    chosen: str
    alternative: str | None = None
    worth: float = math.nan
    std_error: float = math.nan
    verdict: str = "unknown"
    method: str = UNTRIED
    folds: int = 0
    other_changes: int = 0


def edge_worth(record: SearchResult) -> pd.DataFrame:
    comparer = _Comparer(record)
    best = record.trials[record.best]
    rows = [
        comparer.worth(edge)
        for edge in best.workflow.edges
        if ("learner" if edge.is_learner else f"{best.learner}: {edge.key}") in best.answers
    ]
    return pd.DataFrame(rows, columns=_Worth._fields).astype({"worth": float, "std_error": float})


def remarks(worth: pd.DataFrame) -> dict[str, str]:
    """A line for each edge of the picture."""
    return {
        row.edge: f"{'worth' if row.method == ONE_EDGE else 'estimated worth'} "
        + _rounded(row.worth, sign=True)
        + (f" ± {_rounded(row.std_error)}" if row.std_error >= 0 else "")
        for row in worth.dropna(subset="worth").itertuples()
    }


class _Comparer:
    def __init__(self, record: SearchResult) -> None:
        self._best = record.trials[record.best]
        self._scored = [trial for trial in record.trials if not math.isnan(trial.partial_score)]
        self._settings = {
            trial.number: {edge.key: repr(edge.to_dict()) for edge in trial.workflow.edges}
            for trial in self._scored
        }
        complete = (trial for trial in self._scored if trial.status == COMPLETE)
        self._anchors = sorted(complete, key=lambda t: -t.score)[:_MOST_ANCHORS] or [self._best]

    def _pairs(self, edge: Edge) -> list[tuple[Trial, Trial]]:
        """A trial that has the edge's candidate, and one that has another."""
        label, best = edge.candidates[0].label, self._best
        others = [t for t in self._scored if dict(t.choices).get(edge.key, label) != label]
        keeping = [best]
        if not edge.is_learner:
            # A change of learner would drown what any other edge is worth.
            others = [t for t in others if t.learner == best.learner]
            keeping = [
                t
                for t in self._anchors
                if t.learner == best.learner and (edge.key, label) in t.choices
            ]
        return [(a, b) for a in keeping for b in others if len(_differences(a, b))]

    def worth(self, edge: Edge) -> _Worth:
        def rank(pair: tuple[Trial, Trial]) -> tuple[Any, ...]:
            """The nearest pair, then the strongest alternative. A learner keeps its features."""
            differences = _differences(*pair)
            apart = 0 if edge.is_learner else self._other_changes(edge, *pair)
            return apart, pair[0] is not self._best, -len(differences), differences.mean()

        unknown, pairs = _Worth(edge.key, edge.candidates[0].label), self._pairs(edge)
        if not pairs:
            return unknown
        kept, other = min(pairs, key=rank)
        differences, apart = _differences(kept, other), self._other_changes(edge, kept, other)
        return unknown._replace(
            alternative=dict(other.choices)[edge.key],
            worth=differences.mean(),
            std_error=stats.sem(differences) if len(differences) > 1 else math.nan,
            verdict=_verdict(differences, is_alone=edge.is_learner or not apart),
            method=ONE_EDGE if kept is self._best and not apart else ESTIMATED,
            folds=len(differences),
            other_changes=apart,
        )

    def _other_changes(self, edge: Edge, kept: Trial, other: Trial) -> int:
        ours, theirs = self._settings[kept.number], self._settings[other.number]
        keys = (ours.keys() | theirs.keys()) - {edge.key}
        return sum(ours.get(key) != theirs.get(key) for key in keys)


def _verdict(differences: np.ndarray, is_alone: bool) -> str:
    if len(differences) == 1:
        return "one fold only"
    if abs(differences.mean()) <= stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences):
        return "within noise"
    return "clear" if is_alone else "mixed with other changes"


def _differences(kept: Trial, other: Trial) -> np.ndarray:
    differences = np.array(
        [kept.fold_scores.get(fold, np.nan) - score for fold, score in other.fold_scores.items()]
    )
    return differences[np.isfinite(differences)]


def _rounded(number: float, sign: bool = False) -> str:
    return np.format_float_positional(number, 2, fractional=False, sign=sign, trim="-")

"""Measures what each choice of the best workflow gained over the best alternative that ran."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from autoflow.outcome import SearchResult
from autoflow.search.trial import COMPLETE, Trial
from hdl.edges import Edge

ONE_EDGE, ESTIMATED = "one edge changed", "estimated from trials"
CLEAR, WITHIN_NOISE, ONE_FOLD = "clear", "within noise", "one fold only"


class _Worth(NamedTuple):
    edge: str
    chosen: str
    alternative: str
    worth: float
    std_error: float
    verdict: str
    method: str
    folds: int
    other_changes: int


class _Comparison(NamedTuple):
    """Holds a trial that made the best workflow's choice, and a trial that made another."""

    chosen: Trial
    alternative: Trial
    # Of shape (folds,): the first trial's score minus the second's, on the folds that both ran.
    gains: np.ndarray


def edge_worth(record: SearchResult) -> pd.DataFrame:
    """Return a row for each edge of the best workflow whose worth the trials can tell.

    A step is judged only by two trials that differ in nothing else. A learner is judged together
    with its own preprocessing, since each learner needs other steps.
    """
    best = record.trials[record.best]
    scored = [trial for trial in record.trials if not math.isnan(trial.partial_score)]
    settings = {trial.number: _settings(trial) for trial in [*scored, best]}
    rows = []
    for edge in best.workflow.edges:
        if edge.is_learner:
            found = _against_best_other_learner(best, scored)
        else:
            found = _against_best_other_step(edge, best, scored, settings)
        if found is not None:
            rows.append(_worth(edge, found, best, settings))
    return pd.DataFrame(rows, columns=_Worth._fields).astype({"worth": float, "std_error": float})


def remarks(worth: pd.DataFrame) -> dict[str, str]:
    """Return, by edge, the line that the workflow's picture shows under the chosen step."""
    return {
        row.edge: f"gain {_rounded(row.worth, sign=True)}"
        + ("" if math.isnan(row.std_error) else f" ± {_rounded(row.std_error)}")
        + " over the best other tried"
        for row in worth.itertuples()
    }


def _settings(trial: Trial) -> dict[str, str]:
    """Return each edge's candidate with its parameters, as text that can be compared."""
    return {edge.key: repr(edge.to_dict()) for edge in trial.workflow.edges}


def _against_best_other_learner(best: Trial, scored: list[Trial]) -> _Comparison | None:
    found = list(_comparisons([best], [t for t in scored if t.learner != best.learner]))
    # Among many trials that stopped early, the best on its few folds is mostly the luckiest.
    complete = [each for each in found if each.alternative.status == COMPLETE]
    return _closest(complete or found)


def _against_best_other_step(
    edge: Edge, best: Trial, scored: list[Trial], settings: dict[int, dict[str, str]]
) -> _Comparison | None:
    label = edge.candidates[0].label
    alike_elsewhere: dict[object, list[Trial]] = {}
    for trial in scored:
        if trial.learner == best.learner and edge.key in settings[trial.number]:
            elsewhere = [item for item in settings[trial.number].items() if item[0] != edge.key]
            alike_elsewhere.setdefault((trial.train_rows, *elsewhere), []).append(trial)
    by_alternative: dict[str, list[_Comparison]] = {}
    for trials in alike_elsewhere.values():
        same = [trial for trial in trials if (edge.key, label) in trial.choices]
        for found in _comparisons(same, [trial for trial in trials if trial not in same]):
            by_alternative.setdefault(dict(found.alternative.choices)[edge.key], []).append(found)
    # Where an alternative ran within the best workflow itself, that is the comparison to trust.
    candidates = []
    for comparisons in by_alternative.values():
        candidates += [each for each in comparisons if each.chosen is best] or comparisons
    return _closest(candidates)


def _comparisons(chosen: list[Trial], alternatives: list[Trial]) -> Iterator[_Comparison]:
    """Yield each pair of trials that has a fold in common."""
    for first in chosen:
        for second in alternatives:
            scores = second.fold_scores.items()
            gains = np.array([first.fold_scores.get(fold, np.nan) - s for fold, s in scores])
            if np.isfinite(gains).any():
                yield _Comparison(first, second, gains[np.isfinite(gains)])


def _closest(comparisons: list[_Comparison]) -> _Comparison | None:
    """Return the one whose alternative did best. A single fold counts only if there is no more."""
    reliable = [each for each in comparisons if len(each.gains) > 1] or comparisons
    return min(reliable, key=lambda each: each.gains.mean(), default=None)


def _worth(
    edge: Edge, found: _Comparison, best: Trial, settings: dict[int, dict[str, str]]
) -> _Worth:
    ours, theirs = settings[found.chosen.number], settings[found.alternative.number]
    other_edges = (ours.keys() | theirs.keys()) - {edge.key}
    other_changes = sum(ours.get(key) != theirs.get(key) for key in other_edges)
    worth, folds = found.gains.mean(), len(found.gains)
    std_error, verdict = math.nan, ONE_FOLD
    if folds > 1:
        std_error = stats.sem(found.gains)
        is_clear = abs(worth) > stats.t.ppf(0.975, folds - 1) * std_error
        verdict = CLEAR if is_clear else WITHIN_NOISE
    return _Worth(
        edge=edge.key,
        chosen=edge.candidates[0].label,
        alternative=dict(found.alternative.choices)[edge.key],
        worth=worth,
        std_error=std_error,
        verdict=verdict,
        method=ONE_EDGE if found.chosen is best and not other_changes else ESTIMATED,
        folds=folds,
        other_changes=other_changes,
    )


def _rounded(number: float, sign: bool = False) -> str:
    """Format a number with two significant digits."""
    return np.format_float_positional(number, 2, fractional=False, sign=sign, trim="-")

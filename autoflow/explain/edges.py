"""What each edge of the best workflow was worth, from trials that chose otherwise."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from autoflow.model.outcome import Record
from autoflow.search.trial import COMPLETE, Trial

ONE_EDGE, ESTIMATED, UNTRIED = "one edge changed", "estimated from trials", "no alternative tried"
COLUMNS = [
    "edge",
    "chosen",
    "alternative",
    "worth",
    "std_error",
    "verdict",
    "method",
    "folds",
    "other_changes",
]
_MOST_ANCHORS = 20


def edge_worth(record: Record) -> pd.DataFrame:
    best = record.trials[record.best]
    scored = [trial for trial in record.trials if not math.isnan(trial.partial_score)]
    settings = {trial.number: _settings(trial) for trial in scored}
    anchors = sorted((t for t in scored if t.status == COMPLETE), key=lambda t: -t.score)[
        :_MOST_ANCHORS
    ] or [best]
    rows = []
    for edge in best.workflow.edges:
        label = edge.candidates[0].label
        others = [t for t in scored if dict(t.choices).get(edge.key, label) != label]
        asked = "learner" if edge.is_learner else f"{best.learner}: {edge.key}"
        if others:
            keeping = (
                [best]
                if edge.is_learner
                else [t for t in anchors if (edge.key, label) in t.choices]
            )
            rows.append(_compare(edge.key, best, keeping, others, settings, edge.is_learner))
        elif asked in best.answers:
            rows.append(
                {
                    "edge": edge.key,
                    "chosen": label,
                    "verdict": "unknown",
                    "method": UNTRIED,
                    "folds": 0,
                }
            )
    return pd.DataFrame(rows, columns=COLUMNS).astype({"worth": float, "std_error": float})


def remarks(worth: pd.DataFrame) -> dict[str, str]:
    """A line for each edge of the picture."""
    return {
        row.edge: f"worth {row.worth:+.2g}"
        + (f" ± {row.std_error:.1g}" if row.std_error >= 0 else "")
        for row in worth.dropna(subset="worth").itertuples()
    }


def _compare(
    key: str,
    best: Trial,
    keeping: Sequence[Trial],
    others: Sequence[Trial],
    settings: dict[int, dict[str, Any]],
    is_learner: bool,
) -> dict[str, Any]:
    def distance(kept: Trial, other: Trial) -> int:
        ours, theirs = settings[kept.number], settings[other.number]
        differing = sum(
            ours.get(edge) != theirs.get(edge)
            for edge in ours.keys() | theirs.keys()
            if edge != key
        )
        return differing + (2 if kept.learner != other.learner and not is_learner else 0)

    def rank(pair: tuple[Trial, Trial]) -> tuple[Any, ...]:
        """The nearest pair, then the strongest alternative. A learner keeps its own features."""
        differences = _differences(*pair)
        nearness = (0,) if is_learner else (distance(*pair), pair[0] is not best)
        return *nearness, -len(differences), differences.mean()

    pairs = [
        (kept, other) for kept in keeping for other in others if len(_differences(kept, other))
    ]
    chosen = dict(best.choices)[key]
    if not pairs:
        return {"edge": key, "chosen": chosen, "verdict": "unknown", "method": UNTRIED, "folds": 0}
    kept, other = min(pairs, key=rank)
    differences, apart = _differences(kept, other), distance(kept, other)
    count, worth = len(differences), differences.mean()
    error = stats.sem(differences) if count > 1 else math.nan
    is_clear = count > 1 and abs(worth) > stats.t.ppf(0.975, count - 1) * error
    method = ONE_EDGE if kept is best and not apart else ESTIMATED
    verdict = "clear" if is_clear else "within noise" if count > 1 else "one fold only"
    return dict(
        zip(
            COLUMNS,
            [key, chosen, dict(other.choices)[key], worth, error, verdict, method, count, apart],
        )
    )


def _differences(kept: Trial, other: Trial) -> np.ndarray:
    differences = np.array(
        [kept.fold_scores.get(fold, np.nan) - score for fold, score in other.fold_scores.items()]
    )
    return differences[np.isfinite(differences)]


def _settings(trial: Trial) -> dict[str, Any]:
    return {edge.key: repr(edge.to_dict()) for edge in trial.workflow.edges}

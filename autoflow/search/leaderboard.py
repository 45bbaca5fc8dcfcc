"""The trials as a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import pandas as pd

from autoflow.search.trial import COMPLETE, Trial


def leaderboard(trials: Sequence[Trial], weights: Mapping[int, float]) -> pd.DataFrame:
    """Return a row for each trial, best first. Only a trial that ran on all folds has a `score`."""
    edges = dict.fromkeys(
        edge.key for trial in trials for edge in trial.workflow.edges[:-1] if len(edge.heads) == 1
    )
    rows = []
    for trial in trials:
        chosen = dict(trial.choices)
        rows.append(
            {
                "trial": trial.number,
                "score": trial.score,
                "weight": weights.get(trial.number, 0.0),
                "learner": trial.learner,
                "status": trial.status,
                **{key: chosen.get(key) for key in edges},
                "parameters": {
                    name: value
                    for name, (_, value) in trial.answers.items()
                    if _is_parameter(name, chosen)
                },
                "origin": trial.origin,
                "folds": len(trial.fold_scores),
                "partial_score": float("nan") if trial.status == COMPLETE else trial.partial_score,
                "fit_time": trial.fit_time,
                "predict_time": trial.predict_time,
                "finish_time": trial.finish_time,
                "error": trial.error or None,
            }
        )
    board = pd.DataFrame(rows).sort_values(
        ["score", "weight", "folds", "trial"], ascending=[False, False, False, True]
    )
    return board.reset_index(drop=True)


def _is_parameter(question: str, edges: Mapping[str, str]) -> bool:
    return question != "learner" and not any(question.endswith(f": {key}") for key in edges)

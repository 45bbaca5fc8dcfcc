"""Checks that a stored search is the one that is asked for."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from autoflow.search.evaluation.scoring import Scoring
from autoflow.search.storage.identity import differences
from autoflow.search.storage.store import FORMAT, Stored
from autoflow.task.metric import Metric

_TRIALS_TO_SCORE_AGAIN = 5


def check_is_same_search(stored: Stored, asked: Stored, metric: Metric, folder: Path) -> None:
    made_for = dict(stored.identity)
    if stored.format != FORMAT:
        made_for |= {"time_column": None, "monotonic_cst": {}}
        del made_for["space"]
    found = differences(made_for, asked.identity)
    if not found and not _scores_alike(stored, Scoring(stored.plan, metric)):
        found = ["metric"]
    if found:
        raise ValueError(
            f"The store {folder} was made for another {' and '.join(found)}. "
            "Pass what it was made for, or name a new folder."
        )


def _scores_alike(stored: Stored, scoring: Scoring) -> bool:
    """Neither a metric's name nor its code tells whether it is the same. Its scores do."""
    scored = [trial for trial in stored.trials if trial.predicted][:_TRIALS_TO_SCORE_AGAIN]
    folds = [(trial, fold) for trial in scored for fold in trial.fold_scores]
    then = [trial.fold_scores[fold] for trial, fold in folds]
    now = [scoring.of_fold(trial, fold) for trial, fold in folds]
    return bool(np.allclose(now, then, rtol=1e-6, atol=0, equal_nan=True))

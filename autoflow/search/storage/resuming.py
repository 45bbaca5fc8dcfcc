"""Checks that a stored search is the one that is asked for."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import pandas as pd

from autoflow.saving import lookup
from autoflow.search.evaluation.scoring import Scoring
from autoflow.search.storage.identity import differences
from autoflow.search.storage.store import FORMAT, Stored
from autoflow.task.metric import Metric

_TRIALS_TO_SCORE_AGAIN = 5


def resumed(
    stored: Stored, asked: Stored, frame: pd.DataFrame, metric: Metric, folder: Path
) -> Stored:
    """Return the stored search, under the identity that this release gives it."""
    if stored.format == FORMAT:
        _refuse_other(differences(stored.identity, asked.identity), stored, metric, folder)
        return stored
    earlier = lookup.migration("stores")
    _refuse_other(earlier.differences_from(stored, asked, frame), stored, metric, folder)
    return earlier.upgraded(stored, asked, frame)


def _refuse_other(found: list[str], stored: Stored, metric: Metric, folder: Path) -> None:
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

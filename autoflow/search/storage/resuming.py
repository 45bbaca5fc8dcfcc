"""Checks that a stored search is the one that is asked for, and carries it to an edited space."""

from __future__ import annotations

import logging
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from autoflow.exceptions import SearchWarning
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.saving import lookup
from autoflow.search.evaluation.scoring import Scoring
from autoflow.search.storage import matching
from autoflow.search.storage.identity import differences
from autoflow.search.storage.store import FORMAT, Stored
from autoflow.task.metric import Metric

logger = logging.getLogger("autoflow")

# This many of the first trials, and of the last, are scored again.
_TRIALS_TO_SCORE_AGAIN = 3


def resumed(
    stored: Stored, asked: Stored, frame: pd.DataFrame, metric: Metric, folder: Path
) -> Stored:
    """Return the stored search as it goes on. Only its space may differ from the asked one's."""
    if stored.format == FORMAT:
        changed = differences(stored.identity, asked.identity)
    else:
        changed = lookup.migration("stores").differences_from(stored, asked, frame)
    has_new_space = "space" in changed
    changed = [name for name in changed if name != "space"]
    if not changed and not _scores_alike(stored, Scoring(stored.plan, metric)):
        changed = ["metric"]
    if changed:
        hint = ""
        if has_new_space and changed[0].startswith("column groups"):
            hint = " Adding or removing all edges from 'date' or 'text' moves columns too."
        raise ValueError(
            f"The store {folder} was made for another {' and '.join(changed)}.{hint} "
            "Pass what it was made for, or name a new folder."
        )
    if stored.format != FORMAT:
        stored = lookup.migration("stores").upgraded(stored, asked, frame)
    if has_new_space or stored.is_edited:
        return _with_space(stored, asked.space, folder)
    return stored


def _with_space(stored: Stored, asked: WorkflowSpace, folder: Path) -> Stored:
    """Keep the trials that the asked space contains, and set the others aside."""
    # The stored models read the table by the stored schema, whose columns may be in another order.
    space = WorkflowSpace(asked._space, stored.space._schema, asked._task, asked._monotonic)
    kept, set_aside = [], dict(stored.set_aside)
    for trial in stored.trials:
        if matched := matching.in_space(trial, space):
            kept.append(matched)
        else:
            set_aside[trial.number] = trial
    logger.info("%d stored trial(s) apply to this space, and %d do not.", len(kept), len(set_aside))
    if set_aside and not kept:
        warnings.warn(
            f"None of the {len(set_aside)} trials in the store {folder} is a workflow of this "
            "space, so the search starts afresh. They stay there for a space that contains them.",
            SearchWarning,
            stacklevel=2,
        )
    if set_aside:
        kept = matching.with_new_leaders_reopened(kept)
    return replace(stored, space=space, trials=kept, is_edited=True, set_aside=set_aside)


def _scores_alike(stored: Stored, scoring: Scoring) -> bool:
    """Neither a metric's name nor its code tells whether it is the same. Its scores do."""
    scored = [trial for trial in stored.trials if trial.predicted]
    del scored[_TRIALS_TO_SCORE_AGAIN:-_TRIALS_TO_SCORE_AGAIN]
    folds = [(trial, fold) for trial in scored for fold in trial.fold_scores]
    then = [trial.fold_scores[fold] for trial, fold in folds]
    now = [scoring.of_fold(trial, fold) for trial, fold in folds]
    return bool(np.allclose(now, then, rtol=1e-6, atol=0, equal_nan=True))

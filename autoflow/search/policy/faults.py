"""Which choices have worked, and which are not to be tried again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from autoflow.search.trial import FAILED, Choice, Trial

# A choice is dropped at a blame of 1: for one fatal trial, or four that raised. One that has
# worked before is dropped after three fatal trials.
_FOR_RAISING, _AFTER_WORKING = 0.25, 0.34


def proven(trials: Iterable[Trial]) -> set[Choice]:
    return {choice for trial in trials if trial.fold_scores for choice in trial.choices}


def banned(trials: list[Trial]) -> set[Choice]:
    """A fault is laid on the choices that have never worked, and on users' code before ours."""
    worked = proven(trials)
    blame: dict[Choice, float] = defaultdict(float)
    for trial in trials:
        if trial.status != FAILED and not trial.fatal:
            continue
        suspects = trial.user_choices - worked or trial.choices - worked
        for choice in suspects:
            blame[choice] += (1 if trial.fatal else _FOR_RAISING) / len(suspects)
        if trial.fatal and not suspects:
            learner = (trial.workflow.learner_edge.key, trial.learner)
            for choice in trial.user_choices or {learner}:
                blame[choice] += _AFTER_WORKING
    return {choice for choice, share in blame.items() if share >= 1}

"""Which choices have worked, and which are not to be tried again."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

from autoflow.search.trial import FAILED, Choice, Trial

# A choice is banned at a blame of 1. That takes one fatal trial or four that raised, or three fatal
# trials if the choice has worked before.
_BLAME_IF_FATAL, _BLAME_IF_RAISED, _BLAME_IF_PROVEN = 1.0, 0.25, 0.34


def proven(trials: Iterable[Trial]) -> set[Choice]:
    """Return the choices of the trials that have finished a fold."""
    return {choice for trial in trials if trial.fold_scores for choice in trial.choices}


def banned(trials: list[Trial]) -> set[Choice]:
    """Blame each failure on the choices that have never worked, and on users' code before ours."""
    worked = proven(trials)
    blame: dict[Choice, float] = defaultdict(float)
    for trial in trials:
        if trial.status != FAILED and not trial.fatal:
            continue
        suspects = (trial.user_choices - worked) or (trial.choices - worked)
        for choice in suspects:
            blame[choice] += (_BLAME_IF_FATAL if trial.fatal else _BLAME_IF_RAISED) / len(suspects)
        if trial.fatal and not suspects:
            learner = (trial.workflow.learner_edge.key, trial.learner)
            for choice in trial.user_choices or {learner}:
                blame[choice] += _BLAME_IF_PROVEN
    return {choice for choice, total in blame.items() if total >= 1}

"""What to tell the user when a search could not do all that was asked."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from autoflow.search.execution.choosing import BRIEF_SECONDS
from autoflow.search.policy.state import State
from autoflow.search.trial import FAILED, Trial


def commonest_errors(trials: Sequence[Trial]) -> str:
    """List the three commonest errors, each on a line of its own; "" if no trial failed."""
    errors = Counter(f"{t.learner}: {t.error}" for t in trials if t.status == FAILED)
    return "".join(f"\n- {error}" for error, _ in errors.most_common(3))


def is_space_broken(state: State, ran_out_of_time: bool) -> bool:
    """Tell whether the failures call for an error, and not for the fallback model.

    They do if every trial failed, unless a crash or the time limit ended the search while a
    candidate that could take the failing one's place was still untried.
    """
    trials = state.trials
    if not trials or any(trial.status != FAILED for trial in trials):
        return False
    if not ran_out_of_time and not any(trial.fatal for trial in trials):
        return True
    tried = {choice for trial in trials for choice in trial.choices}
    suspected_edges = {key for trial in trials for key, _ in trial.user_choices or trial.choices}
    return all(
        (edge.key, candidate.label) in tried
        for edge in state.context.space._space.edges
        if edge.key in suspected_edges
        for candidate in edge.candidates
    )


def warning_for(state: State, ended_by: BaseException | None) -> str:
    """Return the warning for a search that has a model, or "" if it went as planned."""
    limits = state.context.limits
    if isinstance(ended_by, KeyboardInterrupt):
        return "The search was interrupted. The model is made of the trials so far."
    if ended_by:
        return f"The search ended early, with the trials so far. {ended_by}"
    if not state.ranked:
        best = state.shortlist()[0]
        learner = best.workflow.learner_edge.candidates[0].steps[-1].name
        errors = commonest_errors(state.trials)
        model = f"The model is a quick {learner}, on {len(best.models)} of them."
        if not limits.is_timed:
            return f"No trial ran on all folds. {model} Raise max_trials, or mend these:{errors}"
        return (
            f"time_limit={limits.time:g} was too short for a trial to run on all folds. {model} "
            f"Raise time_limit.{errors}"
        )
    if limits.time <= BRIEF_SECONDS and len(state.trials) < limits.trials:
        return (
            f"time_limit={limits.time:g} was enough for only {len(state.ranked)} complete "
            "trial(s). Raise it."
        )
    return ""

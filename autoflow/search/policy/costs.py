"""What a trial will cost: its time on other tables, corrected by the times seen on this one."""

from __future__ import annotations

import math
import statistics

from autoflow.search.policy.proposal import Proposal
from autoflow.search.policy.state import State
from autoflow.search.trial import Trial


def fold_seconds(proposal: Proposal, state: State) -> float:
    """Predict the seconds that one fold of the proposal takes."""
    if not math.isnan(proposal.seconds):
        return proposal.seconds
    context, learner, prior = state.context, proposal.trial.learner, proposal.prior
    if prior is None:
        if seen := [t.fold_time for t in state.trials if t.learner == learner and t.fold_time > 0]:
            return statistics.median(seen)
        family = proposal.trial.component.family
        alike = [entry for entry in context.portfolio if entry.learner == learner]
        alike += [entry for entry in context.portfolio if entry.family == family]
        prior = (alike or context.portfolio)[0].seconds(context.shape)
    # The errors of this learner's priors are shrunk toward those of all, and those toward zero.
    errors = _log_errors_of_priors(state)
    own = [error for other, error in errors if other == learner]
    overall = sum(error for _, error in errors) / (len(errors) + 2)
    return prior * math.exp((sum(own) + overall) / (len(own) + 1))


def setup_seconds(trial: Trial, state: State) -> float:
    """Predict the core seconds of its steps' one-off work that no earlier trial has done."""
    steps = state.context.setup_seconds(trial)
    if not steps:
        return 0.0
    done = {name for other in state.trials if other.fold_scores for name in other.steps}
    return sum(seconds for name, seconds in steps.items() if name not in done)


def _log_errors_of_priors(state: State) -> list[tuple[str, float]]:
    """For each timed trial on all rows: its learner, and the log of measured over expected time."""
    errors = []
    for proposal in state.proposals.values():
        trial = proposal.trial
        if proposal.prior and trial.fold_time > 0 and not trial.train_rows:
            expected = min(proposal.prior / proposal.speed_up, state.context.fold_seconds)
            errors.append((trial.learner, math.log(trial.fold_time / expected)))
    return errors

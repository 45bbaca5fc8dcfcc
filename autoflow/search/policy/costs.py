"""What a trial will cost: its time on other tables, corrected by the times seen on this one."""

from __future__ import annotations

import math
import statistics

from autoflow.search.policy.proposal import Proposal
from autoflow.search.policy.state import State
from autoflow.search.trial import Trial


def fold_seconds(proposal: Proposal, state: State) -> float:
    if not math.isnan(proposal.seconds):
        return proposal.seconds
    context, learner, prior = state.context, proposal.trial.learner, proposal.prior
    if prior is None:
        if seen := [t.fold_time for t in state.trials if t.learner == learner and t.fold_time > 0]:
            return statistics.median(seen)
        alike = [entry for entry in context.portfolio if entry.learner == learner]
        prior = (alike or context.portfolio)[0].seconds(context.shape)
    misses = [
        (
            p.trial.learner,
            math.log(p.trial.fold_time / min(p.prior / p.speed_up, context.fold_seconds)),
        )
        for p in state.proposals.values()
        if p.prior and p.trial.fold_time > 0 and not p.trial.train_rows
    ]
    own = [miss for other, miss in misses if other == learner]
    usual = sum(miss for _, miss in misses) / (len(misses) + 2)
    return prior * math.exp((sum(own) + usual) / (len(own) + 1))


def setup_seconds(trial: Trial, state: State) -> float:
    """Core seconds for the one-off work of its steps, unless an earlier trial has done it."""
    steps = state.context.setup_seconds(trial)
    done = (
        {name for other in state.trials if other.fold_scores for name in other.steps}
        if steps
        else ()
    )
    return sum(seconds for name, seconds in steps.items() if name not in done)

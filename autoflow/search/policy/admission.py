"""Fits a proposal into its share of the time and into memory, or refuses it."""

from __future__ import annotations

from dataclasses import replace

from autoflow.search.policy import budget, costs
from autoflow.search.policy.proposal import DEFAULT, LONGER, Proposal, with_effort
from autoflow.search.policy.state import State


def admitted(proposal: Proposal, state: State, now: float) -> Proposal | None:
    context, rules, shape = state.context, state.context.rules, state.context.shape
    rows = proposal.trial.train_rows or shape.rows
    if not proposal.trial.component.accepts_native:
        rows = min(rows, rules.most_dense_cells // shape.width)
    if not context.limits.is_timed:
        return _with_rows(proposal, rows, shape.rows)
    room = budget.room(state, now) - costs.setup_seconds(proposal.trial, state)
    fits = max(context.folds + context.refits_members, context.workers)
    share = max(min(context.fold_seconds, rules.safe_share * room / fits), 1e-3)
    proposal = replace(proposal, seconds=costs.fold_seconds(proposal, state))
    proposal = _faster(proposal, proposal.seconds / share, state)
    if proposal.trial.origin == LONGER and proposal.speed_up >= rules.least_lengthening:
        return None
    overrun = rules.overrun_in_rounds if proposal.trial.works_in_rounds else 1
    if (over := proposal.seconds / (overrun * share)) > 1:
        # The model needs a member, and the cost of a user's own candidate is only a guess.
        if not state.ranked and not state.open:
            rows = min(rows, max(rules.least_rows, int(rows / over)))
        elif room <= 0 or not (proposal.trial.origin == DEFAULT and proposal.trial.user_choices):
            return None
    return _with_rows(replace(proposal, seconds=min(proposal.seconds, share)), rows, shape.rows)


def _with_rows(proposal: Proposal, rows: int, all_rows: int) -> Proposal:
    """A copy, since proposals are shared and the trial will be filled in."""
    blank = proposal.trial.blank()
    blank.train_rows = rows if rows < all_rows else None
    return replace(proposal, trial=blank)


def _faster(proposal: Proposal, factor: float, state: State) -> Proposal:
    factor = min(factor, state.context.rules.most_speed_up)
    faster = factor > 1 and with_effort(state.context.space, proposal.trial, 1 / factor)
    if not faster:
        return proposal
    trial, share = faster
    return replace(proposal, trial=trial, seconds=proposal.seconds * share, speed_up=1 / share)

"""Fits a proposal into its share of the time and into memory, or refuses it."""

from __future__ import annotations

from dataclasses import replace

from autoflow.search.policy import budget, costs
from autoflow.search.policy.proposal import DEFAULT, LONGER, Proposal, with_training_scaled
from autoflow.search.policy.state import State


def admitted(proposal: Proposal, state: State, now: float) -> Proposal | None:
    """Return the proposal, sped up or on fewer rows if need be, or None if it is too expensive."""
    context, rules, shape = state.context, state.context.rules, state.context.shape
    trial = proposal.trial
    rows = trial.train_rows or shape.rows
    if not trial.component.accepts_native:
        rows = min(rows, rules.max_dense_cells // shape.width)
    if not context.limits.is_timed:
        return _with_rows(proposal, rows, shape.rows)
    available = budget.unclaimed_seconds(state, now) - costs.setup_seconds(trial, state)
    n_fits = max(context.folds + context.refits_members, context.workers)
    allowance = max(min(context.fold_seconds, rules.safe_share * available / n_fits), 1e-3)
    proposal = replace(proposal, seconds=costs.fold_seconds(proposal, state))
    proposal = _sped_up(proposal, proposal.seconds / allowance, state)
    if trial.origin == LONGER and proposal.speed_up >= rules.min_lengthening:
        return None
    excess = proposal.seconds / (budget.tolerated_overrun(state, trial) * allowance)
    is_first_member = not state.ranked and not state.open
    if not state.trials and now > rules.late_start_share * context.limits.time:
        excess = max(excess, now / (rules.share_for_steps * allowance))
    if excess > 1:
        # The cost of a user's own candidate is only a guess, so it gets its one trial.
        is_users_candidate = trial.origin == DEFAULT and bool(trial.user_choices)
        if is_first_member:
            rows = min(rows, max(rules.min_rows, int(rows / excess)))
        elif available <= 0 or not is_users_candidate:
            return None
    proposal = replace(proposal, seconds=min(proposal.seconds, allowance))
    return _with_rows(proposal, rows, shape.rows)


def _with_rows(proposal: Proposal, rows: int, all_rows: int) -> Proposal:
    """Return a copy, since proposals are shared and the trial will be filled in."""
    trial = proposal.trial.blank()
    trial.train_rows = rows if rows < all_rows else None
    return replace(proposal, trial=trial)


def _sped_up(proposal: Proposal, factor: float, state: State) -> Proposal:
    factor = min(factor, state.context.rules.max_speed_up)
    if factor <= 1:
        return proposal
    faster = with_training_scaled(state.context.space, proposal.trial, 1 / factor)
    if faster is None:
        return proposal
    trial, scale = faster
    return replace(proposal, trial=trial, seconds=proposal.seconds * scale, speed_up=1 / scale)

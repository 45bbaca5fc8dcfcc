"""How much time there is, once what is promised and what is needed to finish is taken off."""

from __future__ import annotations

import math
from collections.abc import Iterable

from autoflow.search.policy.state import State
from autoflow.search.trial import Trial

# A member whose fold models are large enough to matter is slow, and so keeps few of them.
_LARGE_FOLDS_KEPT = 3


def seconds_left(state: State, now: float) -> float:
    """Until the search must end."""
    context = state.context
    if not context.limits.is_timed:
        return math.inf
    members = [state.trials[number] for number in state.final.weights]
    to_assemble = assembly_seconds(state)
    if context.refits_members:
        promised = [trial for trial in state.open if trial.number in state.continued]
        to_refit = _refit_seconds(state, {*members, *state.ranked[:1], *promised})
        return context.limits.time - now - to_assemble - to_refit
    to_refit = _refit_seconds(state, state.ranked[:1])
    if to_refit > context.rules.share_for_best_refit * context.limits.time:
        to_refit = 0
    most, per_row = context.rules.gate_seconds
    to_gate = min(context.rules.share_for_gate * context.limits.time, most)
    to_assemble += min(to_gate, per_row * context.plan.validated)
    return context.limits.time - now - max(to_assemble, to_refit)


def assembly_seconds(state: State) -> float:
    context = state.context
    least, per_cell, per_byte = context.rules.assembly_seconds
    cells = context.plan.validated * context.shape.outputs
    size = sum(state.trials[number].size for number in state.final.weights)
    kept = min(1 if context.refits_members else _LARGE_FOLDS_KEPT, context.folds) / context.folds
    return least + min(per_cell * cells, 1) + per_byte * size * kept


def room(state: State, now: float) -> float:
    """Core seconds that no continued trial has a claim on."""
    claimed = sum(cost(state, trial) for trial in state.open if trial.number in state.continued)
    return seconds_left(state, now) * state.context.workers - claimed


def cost(state: State, trial: Trial) -> float:
    """Core seconds for the folds that it has still to start."""
    return len(state.folds_to_start(trial)) * state.fold_seconds(trial)


def refit_seconds(state: State, trial: Trial) -> float:
    return state.context.rules.refit_factor * state.fold_seconds(trial)


def _refit_seconds(state: State, trials: Iterable[Trial]) -> float:
    each = [refit_seconds(state, trial) for trial in trials]
    return max([*each, sum(each) / state.context.workers])

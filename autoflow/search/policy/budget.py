"""The time that is left for new work, after continued trials and the building of the model."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from autoflow.components.base.component import LOCAL
from autoflow.search.policy.state import State
from autoflow.search.trial import Trial

# A member whose fold models are large enough to matter is slow, so a short search keeps few.
_LARGE_FOLDS_KEPT = 3
# The final members and their times differ from those expected, so both leave a margin.
_WEIGHT_TO_RUN, _MARGIN = 0.75, 1.5


def seconds_left(state: State, now: float) -> float:
    """Return the seconds until the search must end, if the model is to be built in time."""
    context = state.context
    if not context.limits.is_timed:
        return math.inf
    members = [state.trials[number] for number in state.on_all_folds.weights]
    to_assemble = assembly_seconds(state)
    now += _extra_fold_seconds(state)
    if context.refits_members:
        continued = [trial for trial in state.open if trial.number in state.continued]
        to_refit = _parallel_refit_seconds(state, {*members, *state.ranked[:1], *continued})
        return context.limits.time - now - to_assemble - to_refit
    to_refit = _parallel_refit_seconds(state, state.ranked[:1])
    if to_refit > context.rules.share_for_best_refit * context.limits.time:
        to_refit = 0
    max_seconds, per_row = context.rules.gate_seconds
    to_gate = min(context.rules.share_for_gate * context.limits.time, max_seconds)
    to_assemble += min(to_gate, per_row * context.plan.validated)
    return context.limits.time - now - max(to_assemble, to_refit)


def assembly_seconds(state: State) -> float:
    """Predict the seconds that it takes to build the model from the trials."""
    context = state.context
    constant, per_cell, per_byte = context.rules.assembly_seconds
    share, most = context.rules.validation_seconds
    constant += min(share * context.limits.time, most)
    cells = context.plan.validated * context.shape.outputs
    size = sum(state.trials[number].size for number in state.on_all_folds.weights)
    most_kept = _LARGE_FOLDS_KEPT if context.limits.haste == 1 else context.folds
    kept_folds = 1 if context.refits_members else min(most_kept, context.folds)
    if not context.refits_members:
        # A long search keeps even the slowest members, which take long to compile.
        to_compile = (1 - context.limits.haste) * context.rules.compiling_seconds_per_byte * size
        constant += min(to_compile, context.rules.share_for_compiling * context.limits.time)
    return constant + min(per_cell * cells, 1) + per_byte * size * kept_folds / context.folds


def extra_runs(
    state: State, weights: Mapping[Trial, float], seconds: float
) -> list[tuple[Trial, int]]:
    """Return the folds that members of these weights can run for `validation_` in `seconds`.

    A fold is a place in the plan's own folds followed by its extra ones. The extra ones come first.
    Then, where folds are small, a member that stopped early runs its own again, with fixed rounds.
    """
    plan = state.context.plan
    # If the time ends early, as much of the weight as possible should have run.
    members = sorted(weights, key=lambda t: (state.fold_seconds(t) / weights[t], -weights[t]))
    own, extra = range(len(plan)), range(len(plan), len(plan) + len(plan.extra))
    wanted = [(trial, extra) for trial in members]
    if plan.flatters_early_stopping:
        wanted += [(trial, own) for trial in members if trial.rounds]
    runs: list[tuple[Trial, int]] = []
    for trial, folds in wanted:
        more = [*runs, *((trial, fold) for fold in folds)]
        if _parallel_seconds(state, more) <= seconds:
            runs = more
    return runs


def _extra_fold_seconds(state: State) -> float:
    """Return the seconds to set aside for the likely members' `extra_runs`."""
    context, rules, plan = state.context, state.context.rules, state.context.plan
    weights = {state.trials[n]: weight for n, weight in state.on_all_folds.weights.items()}
    members = sorted(weights, key=weights.__getitem__, reverse=True)
    usual = extra_runs(state, weights, rules.share_for_extra_folds * context.limits.time)
    # A situation is scored only if members with most of the weight have run its fold.
    before = accumulate((weights[trial] for trial in members), initial=0.0)
    enough = _WEIGHT_TO_RUN * sum(weights.values())
    heaviest = [trial for trial, weight in zip(members, before) if weight < enough]
    runs = [(trial, fold) for trial in heaviest for fold in range(len(plan.extra))]
    needed = _MARGIN * _parallel_seconds(state, runs)
    most = rules.max_share_for_extra_folds * context.limits.time
    return max(_parallel_seconds(state, usual), needed if needed <= most else 0.0)


def _parallel_seconds(state: State, runs: Sequence[tuple[Trial, int]]) -> float:
    each = [state.fold_seconds(trial) for trial, _ in runs]
    return max([*each, sum(each) / state.context.workers])


def unclaimed_seconds(state: State, now: float) -> float:
    """Return the core seconds that are left once the continued trials have run all folds."""
    claimed = sum(
        remaining_cost(state, trial) for trial in state.open if trial.number in state.continued
    )
    return seconds_left(state, now) * state.context.workers - claimed


def remaining_cost(state: State, trial: Trial) -> float:
    """Predict the core seconds of the folds that the trial has still to start."""
    return len(state.folds_to_start(trial)) * state.fold_seconds(trial)


def tolerated_overrun(state: State, trial: Trial) -> float:
    """Return by what factor the trial may be expected to exceed its time, and still be run."""
    return state.context.rules.iterative_overrun if trial.is_iterative else 1


def refit_seconds(state: State, trial: Trial) -> float:
    """Predict the seconds of the trial's fit on all rows."""
    needs_training = trial.component.family != LOCAL
    return state.context.rules.refit_factor * state.fold_seconds(trial) if needs_training else 0.0


def _parallel_refit_seconds(state: State, trials: Iterable[Trial]) -> float:
    each = [refit_seconds(state, trial) for trial in trials]
    return max([*each, sum(each) / state.context.workers])

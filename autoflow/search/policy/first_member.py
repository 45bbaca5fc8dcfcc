"""Rules that get one trial complete, on fewer rows, when the table costs more than predicted."""

from __future__ import annotations

import math

from autoflow.search.policy import budget
from autoflow.search.policy.actions import Action, Subsample
from autoflow.search.policy.state import State
from autoflow.search.trial import Trial


def restart_overdue_fold(state: State, now: float) -> list[Action]:
    """While no fold at all has finished, start one that is far overdue again on fewer rows."""
    context, rules = state.context, state.context.rules
    has_result = any(trial.fold_scores for trial in state.trials)
    if has_result or state.has_restarted or not context.limits.is_timed:
        return []
    left = budget.seconds_left(state, now)
    waves = math.ceil(context.folds / context.workers)
    share = max(rules.share_for_first_fold, rules.first_fold_overrun * rules.safe_share / waves)
    for (number, _), started in state.running.items():
        trial, elapsed = state.trials[number], now - started
        if trial.status or elapsed <= max(0, share * (elapsed + left)):
            continue
        if rows := _fewer_rows(state, trial, rules.rows_after_overrun / waves):
            return [Subsample(number, rows, "its first fold is overdue", restart=True)]
    return []


def subsample_to_finish(state: State, now: float) -> list[Action]:
    """While no trial is complete, cut the continued one's rows if its folds would end too late."""
    context = state.context
    if state.ranked or not context.limits.is_timed:
        return []
    for number in sorted(state.continued):
        trial = state.trials[number]
        waves = math.ceil(len(state.folds_to_start(trial)) / context.workers)
        if not waves or not trial.models:
            continue
        affordable = budget.seconds_left(state, now) / (waves * trial.fold_time)
        # An iterative learner can stop early, so it keeps its rows until it is far too slow.
        if affordable * budget.tolerated_overrun(state, trial) >= 1:
            continue
        if rows := _fewer_rows(state, trial, context.rules.safe_share * affordable):
            return [Subsample(number, rows, "its other folds would not finish in time")]
    return []


def _fewer_rows(state: State, trial: Trial, share: float) -> int | None:
    """Return this share of the trial's training rows, or None if it has too few to spare any."""
    rules, shape = state.context.rules, state.context.shape
    current = trial.train_rows or shape.rows
    min_rows = max(rules.min_rows_to_finish, rules.min_rows_per_class * shape.outputs)
    rows = max(min_rows, int(share * current))
    return rows if rows < current else None

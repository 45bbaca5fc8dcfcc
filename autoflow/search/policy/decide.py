"""The policy: a trial runs its first folds, and gets the others if it is worth their time."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable

from autoflow.search.policy import budget, faults, first_member
from autoflow.search.policy.actions import Action, Continue, Finish, Run, Start, Stop
from autoflow.search.policy.admission import admitted
from autoflow.search.policy.context import SearchContext
from autoflow.search.policy.proposal import ASKED_FOR, Proposal
from autoflow.search.policy.proposer import Proposer
from autoflow.search.policy.state import State
from autoflow.search.trial import FAILED, PRUNED, STOPPED, Trial


class Policy:
    """Equal states at equal times give equal actions. `now` counts from the start of `fit`."""

    def __init__(self, context: SearchContext, proposer: Proposer | None = None) -> None:
        self._context, self._rules = context, context.rules
        self._proposer = proposer or Proposer(context)

    def decide(self, state: State, now: float) -> list[Action]:
        """Return the actions of the first rule that has any. With none, wait for a result."""
        if budget.seconds_left(state, now) <= 0:
            return [Finish("the time is up")]
        rules: list[Callable[[State, float], Iterable[Action]]] = [
            self._kill_stalled_folds,
            first_member.restart_overdue_fold,
        ]
        if state.idle:
            rules += [
                self._decide_without_screening,
                self._review,
                first_member.subsample_to_finish,
                self._run_a_fold,
                self._explore,
                self._continue_the_best,
                self._tune,
                self._finish_if_done,
            ]
        for rule in rules:
            if actions := list(rule(state, now)):
                return actions
        return []

    def _kill_stalled_folds(self, state: State, now: float) -> Iterable[Action]:
        context = self._context
        for (number, _), started in state.running.items():
            trial, elapsed = state.trials[number], now - started
            trial_seconds = elapsed + trial.fit_time / context.workers
            if trial_seconds > context.limits.trial_time:
                why = f"it ran past the trial_time_limit of {context.limits.trial_time:g} s."
                return [Stop(number, FAILED, f"TimeoutError: {why}", trial_seconds)]
            setup = sum(context.setup_seconds(trial).values())
            if elapsed <= context.stall_seconds + self._rules.stall_factor * setup:
                continue
            if trial.user_choices - self._proposer.unavoidable:
                why = f"a fold was killed after {elapsed:.0f} s, far past its share."
                remedy = "Raise time_limit, or set trial_time_limit."
                return [Stop(number, FAILED, f"TimeoutError: {why} {remedy}", elapsed)]
            if state.ranked:
                return [Stop(number, STOPPED, "a fold ran far past its share", elapsed)]
        return []

    def _decide_without_screening(self, state: State, now: float) -> Iterable[Action]:
        """Continue what the user asked for, and prune what predicts as an earlier trial does."""
        for trial in _waiting(state):
            if trial.origin in ASKED_FOR and self._can_finish(state, trial, now):
                yield Continue(trial.number, "the user asked for it")
                return
            if trial.number in state.on_first_folds.repeats:
                yield Stop(trial.number, PRUNED, "it predicts just as an earlier trial")

    def _review(self, state: State, now: float) -> Iterable[Action]:
        """Prune a continued trial whose next folds show that its first ones flattered it."""
        review, members = state.on_review_folds, list(state.on_all_folds.weights)
        if not review or not members:
            return
        for trial in state.open:
            is_due = trial.number in review.losses and trial.origin not in ASKED_FOR
            # A trial that is nearly complete has little time left to save.
            is_due = is_due and len(state.folds_to_start(trial)) >= self._context.review_folds
            if is_due and review.gain(trial.number, members) < self._rules.min_gain_on_review:
                yield Stop(trial.number, PRUNED, "it adds nothing on further folds")

    def _run_a_fold(self, state: State, now: float) -> Iterable[Action]:
        """Run a due fold. A trial that is screened has one worker, so a hang cannot take all."""
        context, busy = self._context, {number for number, _ in state.running}
        for trial in sorted(state.open, key=lambda trial: trial.number not in state.continued):
            folds = state.folds_to_start(trial)
            # This many of its folds must still run one after another.
            waves = math.ceil(len(folds) / context.workers)
            if trial.number not in state.continued:
                if trial.number in busy:
                    continue
                folds = [fold for fold in folds if fold < context.screening_folds]
            if not folds:
                continue
            left, worker = budget.seconds_left(state, now), state.idle[0]
            needed = waves * state.fold_seconds(trial)
            if state.ranked and needed > budget.tolerated_overrun(state, trial) * left:
                return [Stop(trial.number, STOPPED, "it cannot finish in time")]
            # The review must wait for its folds, so they go first.
            folds = [fold for fold in folds if fold < context.review_folds] or folds
            # A worker that gets the same folds again has their steps in its cache.
            fold = min(folds, key=lambda fold: (fold - worker) % context.workers)
            to_predict = trial.predict_time / max(1, len(trial.models))
            seconds = self._rules.safe_share * left / waves - to_predict
            return [Run(trial.number, fold, worker, context.fold_seconds, seconds)]
        return []

    def _explore(self, state: State, now: float) -> Iterable[Action]:
        """Start a planned workflow, so that many are screened before any runs in full."""
        rules, losses = self._rules, state.on_first_folds.losses
        screened = (trial for trial in state.open if trial.number not in state.continued)
        leader = min(screened, key=lambda trial: losses.get(trial.number, math.inf), default=None)
        leader_cost = budget.remaining_cost(state, leader) if leader else 0
        if now > rules.exploring_share * self._context.limits.time:
            return []
        if budget.unclaimed_seconds(state, now) < rules.members_to_finish * leader_cost:
            return []
        return self._start(self._proposer.planned(state), state, now)

    def _continue_the_best(self, state: State, now: float) -> Iterable[Action]:
        """Prune the waiting trials that add nothing, or continue the best for its time."""
        early, waiting = state.on_first_folds, _waiting(state)
        members = [
            n for n in (*state.on_all_folds.weights, *sorted(state.continued)) if n in early.losses
        ]
        if not members:
            return [] if state.continued else self._continue_the_first(state, now)
        available = budget.unclaimed_seconds(state, now)
        gain_per_second, useless = {}, []
        for trial in waiting:
            gain, cost = early.gain(trial.number, members), budget.remaining_cost(state, trial)
            if gain < self._rules.min_gain:
                useless.append(Stop(trial.number, PRUNED, "it adds nothing to the ensemble"))
            elif self._can_finish(state, trial, now):
                overhead = self._rules.overhead_of_continuing * min(available, 1e9)
                gain_per_second[trial.number] = gain / (cost + overhead + 1e-9)
        if useless or not gain_per_second:
            return useless
        best = max(gain_per_second, key=gain_per_second.__getitem__)
        return [Continue(best, f"it may gain {early.gain(best, members):.2%}")]

    def _continue_the_first(self, state: State, now: float) -> Iterable[Action]:
        """With no member yet, continue the best trial that can finish, even if unscreened."""
        worked, losses = faults.proven(state.trials), state.on_first_folds.losses
        safe = [trial for trial in state.open if trial.user_choices <= worked]
        first = min(
            safe,
            key=lambda t: (not self._can_finish(state, t, now), losses.get(t.number, math.inf)),
            default=None,
        )
        return [Continue(first.number, "the model needs a first member")] if first else []

    def _tune(self, state: State, now: float) -> Iterable[Action]:
        return self._start(self._proposer.all(state), state, now)

    def _finish_if_done(self, state: State, now: float) -> Iterable[Action]:
        return [] if state.running else [Finish("nothing more can be tried within the limits")]

    def _start(self, proposals: Iterable[Proposal], state: State, now: float) -> Iterable[Action]:
        if len(state.trials) < self._context.limits.trials:
            for proposal in proposals:
                if accepted := admitted(proposal, state, now):
                    return [Start(accepted)]
        return []

    def _can_finish(self, state: State, trial: Trial, now: float) -> bool:
        """Tell whether there is time for the trial's other folds, and for its refit if due."""
        refit = budget.refit_seconds(state, trial) if self._context.refits_members else 0
        fits_a_worker = state.fold_seconds(trial) + refit <= budget.seconds_left(state, now)
        return fits_a_worker and budget.remaining_cost(
            state, trial
        ) + refit <= budget.unclaimed_seconds(state, now)


def _waiting(state: State) -> list[Trial]:
    """Return the trials that have run their first folds, and wait to be continued or pruned."""
    return [
        trial
        for trial in state.open
        if trial.number in state.on_first_folds.losses and trial.number not in state.continued
    ]

"""The portfolio's workflows and their variants, in order of promised gain for the time."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from autoflow.search.policy import costs
from autoflow.search.policy.context import SearchContext
from autoflow.search.policy.proposal import LONGER, PORTFOLIO, Proposal, like, walk, with_effort
from autoflow.search.policy.state import State
from autoflow.search.trial import Trial
from hdl.walk import Question

# Lent steps are dearer than the defaults, and serve another learner less than their own.
_COST_OF_LENT_STEPS, _SHARE_OF_THEIR_GAIN = 3, 0.2


class PortfolioRanking:
    def __init__(self, context: SearchContext) -> None:
        self._context, self._rules = context, context.rules
        learners = {candidate.name for candidate in context.space._space.learner_edge.candidates}
        # By key, with their gains on other tables.
        self._entries: dict[str, tuple[Proposal, float]] = {}
        self._firsts: dict[str, Proposal] = {}
        for entry in context.portfolio:
            if entry.learner in learners:
                proposal = walk(context.space, entry.answer, PORTFOLIO)
                if entry.suits(proposal.trial, context.target.task):
                    proposal = replace(proposal, prior=entry.seconds(context.shape))
                    self._entries.setdefault(proposal.key, (proposal, entry.gain(context.shape)))
                    self._firsts.setdefault(proposal.trial.learner, proposal)

    def proposals(self, state: State) -> Iterator[Proposal]:
        if not state.trials:
            # The first entry is quick and sound on any table, and the others are measured by it.
            yield from (proposal for proposal, _ in self._entries.values())
            return
        offers = [*self._with_lent_steps(state), *self._longer(state), *self._as_recorded(state)]
        offers.sort(key=lambda offer: -offer[1] / self._cost(offer[0], state))
        yield from (proposal for proposal, _ in offers)

    def _cost(self, proposal: Proposal, state: State) -> float:
        context = self._context
        if not context.limits.is_timed:
            return 1.0
        seconds = min(costs.fold_seconds(proposal, state), context.fold_seconds) * context.folds
        seconds += costs.setup_seconds(proposal.trial, state)
        return seconds + self._rules.overhead_of_starting * context.core_seconds

    def _as_recorded(self, state: State) -> Iterator[tuple[Proposal, float]]:
        """An entry promises less, the further its learner has fallen behind on this table."""
        losses, rules = state.early.losses, self._rules
        least: dict[str, float] = {}
        for number in sorted(losses, key=losses.__getitem__):
            least.setdefault(state.trials[number].learner, losses[number])
        best = min(least.values(), default=1.0)
        lags = {learner: abs(loss / best - 1) for learner, loss in least.items()}
        for proposal, gain in self._entries.values():
            lag = lags.get(proposal.trial.learner, rules.lag_of_the_untried)
            yield proposal, math.sqrt(gain * rules.usual_gain) / (1 + lag / rules.lag_to_halve)

    def _longer(self, state: State) -> Iterator[tuple[Proposal, float]]:
        """The heavy members again, learning for longer, while a trial's share allows it."""
        context, rules = self._context, self._rules
        for number, weight in state.final.weights.items() if context.limits.is_timed else ():
            parent = state.trials[number]
            if weight < rules.weight_to_lengthen or parent.has_peaked:
                continue
            factor = min(rules.most_speed_up, context.fold_seconds / parent.fold_time)
            if found := with_effort(context.space, parent, factor):
                trial, factor = found
                if factor >= rules.least_lengthening:
                    proposal = walk(context.space, like(trial, {}), LONGER)
                    seconds = factor * parent.fold_time
                    yield replace(proposal, seconds=seconds), weight * rules.gain_of_lengthening

    def _with_lent_steps(self, state: State) -> Iterator[tuple[Proposal, float]]:
        """Steps that served the first learner far better than its defaults may serve the rest."""
        plain, losses = state.trials[0], state.early.losses
        alike = [state.trials[n] for n in losses if state.trials[n].learner == plain.learner]
        if plain not in alike:
            return
        best = min(alike, key=lambda trial: losses[trial.number])
        margin = 1 - losses[best.number] / losses[plain.number]
        steps = dict(best.choices - plain.choices)
        if steps and margin > self._rules.margin_to_lend + state.early.noise:
            gain = _SHARE_OF_THEIR_GAIN * margin * state.early.weights.get(best.number, 0)
            for learner, first in self._firsts.items():
                if learner != plain.learner and first.prior:
                    lent = self._with_steps(first.trial, steps)
                    yield replace(lent, prior=_COST_OF_LENT_STEPS * first.prior), gain

    def _with_steps(self, trial: Trial, steps: dict[str, str]) -> Proposal:
        own = like(trial, {})

        def choose(question: Question) -> Any:
            label = steps.get(question.edge.key)
            return label if label in question.allowed else own(question)

        return walk(self._context.space, choose, PORTFOLIO)

"""The portfolio's workflows, in order of the gain that each promises for its time here."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from autoflow.search.policy import costs
from autoflow.search.policy.proposal import PORTFOLIO, Proposal, like, walk
from autoflow.search.policy.setting import Setting
from autoflow.search.policy.state import State
from autoflow.search.trial import Trial
from hdl.walk import Question

# Lent steps are dearer than the defaults, and serve another learner less than their own.
_COST_OF_LENT_STEPS, _SHARE_OF_THEIR_GAIN = 3, 0.2


class PortfolioRanking:
    def __init__(self, setting: Setting) -> None:
        self._setting, self._rules = setting, setting.rules
        learners = {candidate.name for candidate in setting.space._space.learner_edge.candidates}
        # By key, with their gains on other tables.
        self._entries: dict[str, tuple[Proposal, float]] = {}
        self._firsts: dict[str, Proposal] = {}
        for entry in setting.portfolio:
            if entry.learner in learners:
                proposal = walk(setting.space, entry.answer, PORTFOLIO)
                if entry.suits(proposal.trial, setting.target.task):
                    proposal = replace(proposal, prior=entry.seconds(setting.shape))
                    self._entries.setdefault(proposal.key, (proposal, entry.gain(setting.shape)))
                    self._firsts.setdefault(proposal.trial.learner, proposal)

    def proposals(self, state: State) -> Iterator[Proposal]:
        if not state.trials:
            # The first entry is quick and sound on any table, and the others are measured by it.
            yield from (proposal for proposal, _ in self._entries.values())
            return
        offers = list(self._with_lent_steps(state))
        usual = self._rules.usual_gain
        offers += [(proposal, math.sqrt(gain * usual)) for proposal, gain in self._entries.values()]
        offers.sort(key=lambda offer: -offer[1] / self._cost(offer[0], state))
        yield from (proposal for proposal, _ in offers)

    def _cost(self, proposal: Proposal, state: State) -> float:
        setting = self._setting
        if not setting.limits.is_timed:
            return 1.0
        seconds = min(costs.fold_seconds(proposal, state), setting.fold_seconds) * setting.folds
        seconds += costs.setup_seconds(proposal.trial, state)
        return seconds + self._rules.overhead_of_starting * setting.core_seconds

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

        return walk(self._setting.space, choose, PORTFOLIO)

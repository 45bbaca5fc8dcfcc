"""The portfolio's workflows and their variants, in order of expected gain per second."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from autoflow.components.base.component import BOOSTING
from autoflow.search.policy import costs
from autoflow.search.policy.context import SearchContext
from autoflow.search.policy.proposal import (
    LONGER,
    PORTFOLIO,
    Proposal,
    like,
    walk,
    with_training_scaled,
)
from autoflow.search.policy.state import State
from autoflow.search.trial import Trial
from hdl.walk import Question

# Preprocessing that is transferred to another learner costs more than that learner's defaults, and
# gains only a share of what it gained for the first.
_COST_FACTOR_IF_TRANSFERRED, _SHARE_OF_GAIN_IF_TRANSFERRED = 3, 0.2
_LEARNER_FOR_MANY_CLASSES = "real_mlp"


class _Offer(NamedTuple):
    proposal: Proposal
    gain: float
    # The step that its portfolio entry is for, if any.
    needs: str = ""


class PortfolioRanking:
    def __init__(self, context: SearchContext) -> None:
        self._context, self._rules = context, context.rules
        learners = {candidate.name for candidate in context.space._space.learner_edge.candidates}
        # The entries that suit this space and task, by key, with their gains on other tables.
        self._entries: dict[str, _Offer] = {}
        self._first_of_learner: dict[str, Proposal] = {}
        for entry in context.portfolio:
            if entry.learner not in learners:
                continue
            proposal = walk(context.space, entry.answer, PORTFOLIO)
            if entry.suits(proposal.trial, context.target.task, context.space._schema):
                proposal = replace(proposal, prior=entry.seconds(context.shape))
                offer = _Offer(proposal, entry.gain(context.shape), entry.needs)
                self._entries.setdefault(proposal.key, offer)
                self._first_of_learner.setdefault(proposal.trial.learner, proposal)

    def proposals(self, state: State) -> Iterator[Proposal]:
        if not state.trials:
            yield from self._for_first_trial()
            return
        offers = [*self._transferred(state), *self._longer(state), *self._as_recorded(state)]
        offers.sort(key=lambda offer: -offer.gain / self._cost(offer.proposal, state))
        yield from (offer.proposal for offer in offers)

    def _for_first_trial(self) -> list[Proposal]:
        """The first entry is quick and sound on most tables, and the others are measured by it."""
        context, rules = self._context, self._rules
        proposals = [offer.proposal for offer in self._entries.values()]
        if not proposals or context.shape.outputs < rules.many_classes:
            return proposals
        # Boosting grows a tree for each class in every round. A network shares its work among them.
        first, allowance = proposals[0], rules.iterative_overrun * context.fold_seconds
        if first.trial.component.family != BOOSTING or (first.prior or 0) <= allowance:
            return proposals
        network = self._first_of_learner.get(_LEARNER_FOR_MANY_CLASSES)
        if network is None:
            return proposals
        # Target encoding would make a column for each class, too.
        embedding = self._with_steps(network.trial, {"highC_cat->num": "encode.native"})
        return [replace(embedding, prior=network.prior), *proposals]

    def _cost(self, proposal: Proposal, state: State) -> float:
        context = self._context
        if not context.limits.is_timed:
            return 1.0
        seconds = min(costs.fold_seconds(proposal, state), context.fold_seconds) * context.folds
        seconds += costs.setup_seconds(proposal.trial, state)
        return seconds + self._rules.overhead_of_starting * context.core_seconds

    def _as_recorded(self, state: State) -> Iterator[_Offer]:
        """Offer each entry, at a gain that falls as its learner falls behind on this table."""
        losses, rules = state.on_first_folds.losses, self._rules
        best_of_learner: dict[str, float] = {}
        ranked = [state.trials[number] for number in sorted(losses, key=losses.__getitem__)]
        for trial in ranked:
            best_of_learner.setdefault(trial.learner, losses[trial.number])
        best = min(best_of_learner.values(), default=1.0)
        # A learner may lag only for want of a step, such as a sentence encoder, that the best has.
        leading_steps = ranked[0].steps - ranked[-1].steps if ranked else set()
        lags = {learner: abs(loss / best - 1) for learner, loss in best_of_learner.items()}
        for proposal, recorded_gain, needs in self._entries.values():
            lag = lags.get(proposal.trial.learner, rules.lag_if_untried)
            lag = 0 if needs in leading_steps else lag
            gain = math.sqrt(recorded_gain * rules.typical_gain)
            yield _Offer(proposal, gain / (1 + lag / rules.lag_to_halve))

    def _longer(self, state: State) -> Iterator[_Offer]:
        """Offer the members of high weight again, trained for as long as a trial's share allows."""
        context, rules = self._context, self._rules
        if not context.limits.is_timed:
            return
        for number, weight in state.on_all_folds.weights.items():
            parent = state.trials[number]
            if weight < rules.weight_to_lengthen or parent.has_peaked:
                continue
            wanted = min(rules.max_speed_up, context.fold_seconds / parent.fold_time)
            if longer := with_training_scaled(context.space, parent, wanted):
                trial, factor = longer
                if factor >= rules.min_lengthening:
                    proposal = walk(context.space, like(trial, {}), LONGER)
                    proposal = replace(proposal, seconds=factor * parent.fold_time)
                    yield _Offer(proposal, weight * rules.gain_of_lengthening)

    def _transferred(self, state: State) -> Iterator[_Offer]:
        """Offer other learners the preprocessing that improved a learner's first trial by far."""
        early = state.on_first_folds
        trials_of: dict[str, list[Trial]] = {}
        weight_of: defaultdict[str, float] = defaultdict(float)
        for number in sorted(early.losses):
            trial = state.trials[number]
            trials_of.setdefault(trial.learner, []).append(trial)
            weight_of[trial.learner] += early.weights.get(number, 0)
        for giver, trials in trials_of.items():
            baseline, best = trials[0], min(trials, key=lambda trial: early.losses[trial.number])
            margin = 1 - early.losses[best.number] / early.losses[baseline.number]
            steps = dict(best.choices - baseline.choices)
            if not steps or not margin > self._rules.margin_to_transfer + early.noise:
                continue
            for learner, first in self._first_of_learner.items():
                if learner != giver and first.prior:
                    # An untried learner is taken to matter as much as the giver.
                    weight = weight_of[learner if learner in trials_of else giver]
                    proposal = self._with_steps(first.trial, steps)
                    prior = _COST_FACTOR_IF_TRANSFERRED * first.prior
                    gain = _SHARE_OF_GAIN_IF_TRANSFERRED * margin * weight
                    yield _Offer(replace(proposal, prior=prior), gain)

    def _with_steps(self, trial: Trial, steps: dict[str, str]) -> Proposal:
        """Propose the trial with other candidates. `steps` maps edges' keys to labels."""
        as_before = like(trial, {})

        def choose(question: Question) -> Any:
            label = steps.get(question.edge.key)
            return label if label in question.allowed else as_before(question)

        return walk(self._context.space, choose, PORTFOLIO)

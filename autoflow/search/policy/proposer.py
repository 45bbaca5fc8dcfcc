"""Which workflows to propose, in order: the user's own choices, the portfolio, and optuna's."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain
from typing import Any

from autoflow.search.policy import faults
from autoflow.search.policy.context import SearchContext
from autoflow.search.policy.portfolio import Entry
from autoflow.search.policy.proposal import DEFAULT, START_FROM, Proposal, defaults_but, like, walk
from autoflow.search.policy.ranking import PortfolioRanking
from autoflow.search.policy.state import State
from autoflow.search.policy.tuning import Tuner
from autoflow.search.trial import Trial
from hdl.walk import Question, defaults


class Proposer:
    def __init__(self, context: SearchContext) -> None:
        self._context, self._space = context, context.space
        self._first, self._last = self._default_trials()
        self._first = [*filter(None, map(self._again, context.earlier)), *self._first]
        self._portfolio, self._tuner = PortfolioRanking(context), Tuner(context)
        # The choices that every workflow makes, since their edges have one candidate.
        only = (edge for edge in self._space._space.edges if len(edge.candidates) == 1)
        self.unavoidable = {(edge.key, edge.candidates[0].label) for edge in only}

    def planned(self, state: State) -> Iterator[Proposal]:
        """Propose what the user asked for, and what has a known gain on other tables."""
        return _new(self._planned(state), state)

    def all(self, state: State) -> Iterator[Proposal]:
        """Propose the planned workflows, then untried learners, and then optuna's."""
        tried = {trial.learner for trial in state.trials}
        untried = (proposal for proposal in self._last if proposal.trial.learner not in tried)
        return _new(chain(self._planned(state), untried, self._tuner.proposals(state)), state)

    def _planned(self, state: State) -> Iterator[Proposal]:
        yield from self._first
        # The portfolio knows nothing of users' own parameters, so they get every other turn.
        with_user_code = [trial for trial in state.ranked if trial.user_choices]
        if with_user_code and len(state.trials) % 2 == 1:
            yield self._tuner.with_user_parameters_changed(with_user_code[0], state)
        yield from self._portfolio.proposals(state)

    def _again(self, old: Trial) -> Proposal | None:
        """Propose another search's workflow, as far as this space contains it."""
        entry = Entry(old.workflow)

        def choose(question: Question) -> Any:
            answer = old.answers.get(question.name)
            if answer and question.admits(answer.value):
                return answer.value
            return entry.answer(question)

        proposal = walk(self._space, choose, START_FROM)
        is_contained = proposal.trial.workflow.learner_edge.candidates[0].name == entry.learner
        return replace(proposal, seconds=old.fold_time) if is_contained else None

    def _default_trials(self) -> tuple[list[Proposal], list[Proposal]]:
        """Propose each candidate once, with all else at its default.

        Return those to run before the portfolio, and those to run after it.
        """
        space, small = self._space, self._context.rules.small_space
        learners = [
            walk(space, defaults_but({"learner": candidate.label}), DEFAULT)
            for candidate in space._space.learner_edge.candidates
        ]
        others: dict[tuple[str, str], Proposal] = {}
        for learner in learners:
            for name, question in learner.questions.items():
                if name == "learner":
                    continue
                for label in question.allowed:
                    choice = question.edge.key, label
                    if label != question.parameter.default and choice not in others:
                        others[choice] = walk(space, like(learner.trial, {name: label}), DEFAULT)
        default = walk(space, defaults, DEFAULT)
        every = [default, *learners, *others.values()]
        if len(every) <= small + 1:
            return every, []
        with_user_code = [proposal for proposal in every if proposal.trial.user_choices]
        known = {entry.learner for entry in self._context.portfolio}
        if default.trial.learner in known and len(learners) > small / 2:
            return [default, *with_user_code] if with_user_code else [], learners
        return [default, *learners, *with_user_code], []


def _new(proposals: Iterable[Proposal], state: State) -> Iterator[Proposal]:
    """Leave out the proposals that were tried, and those with a banned choice."""
    tried = {trial.key for trial in state.trials} | {p.key for p in state.proposals.values()}
    # A user's code that runs for the first time may hang, and must not take a second worker.
    in_progress = {c for trial in state.open for c in trial.user_choices}
    banned = faults.banned(state.trials) | (in_progress - faults.proven(state.trials))
    return (p for p in proposals if p.key not in tried and not p.trial.choices & banned)

"""Proposals from optuna's TPE: mostly an ensemble member with a few of its choices drawn again."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from autoflow.components.base.component import USER
from autoflow.search.policy.context import SearchContext
from autoflow.search.policy.proposal import OPTUNA, RANDOM, Proposal, like, walk
from autoflow.search.policy.state import State
from autoflow.search.trial import Trial
from hdl.walk import Question

if TYPE_CHECKING:
    from autoflow.search.study import Sampler, Studies

# A learner's parameter is this many times as likely to be drawn again as a step's.
_LEARNER_PARAMETER_WEIGHT = 3.0
_MAX_CHANGED_PARAMETERS = 3


class Tuner:
    """The draws are seeded by the number of trials, so equal states get equal proposals."""

    def __init__(self, context: SearchContext) -> None:
        self._context, self._space = context, context.space
        self._studies: Studies | None = None

    def proposals(self, state: State) -> Iterator[Proposal]:
        rules, sampler = self._context.rules, self._sampler(state)
        for _ in range(rules.guided_attempts):
            draw = sampler.random.random()
            if not state.on_all_folds.weights or draw < rules.fresh_share:
                yield self._fresh(sampler)
                continue
            edges = 1 if draw < rules.fresh_share + rules.new_edge_share else 0
            min_parameters = 0 if edges else 1
            parameters = int(sampler.random.integers(min_parameters, _MAX_CHANGED_PARAMETERS + 1))
            yield self._changed(self._parent(state, sampler), sampler, edges, parameters)
        for _ in range(rules.random_attempts):
            yield walk(self._space, sampler.at_random, RANDOM)

    def with_user_parameters_changed(self, parent: Trial, state: State) -> Proposal:
        return self._changed(
            parent, self._sampler(state), edges=0, parameters=2, only_user_code=True
        )

    def _sampler(self, state: State) -> Sampler:
        # A short search never gets here, and is spared the import.
        from autoflow.search.study import Sampler, Studies

        self._studies = self._studies or Studies()
        self._studies.update(state.trials, state.ranked[0] if state.ranked else None)
        return Sampler(
            self._studies, np.random.default_rng([self._context.seed, len(state.trials)])
        )

    def _parent(self, state: State, sampler: Sampler) -> Trial:
        """Draw a member to change. Those of high weight and low cost are the likeliest."""
        members = [state.trials[number] for number in state.on_all_folds.weights]
        seconds = np.array([state.fold_seconds(member) for member in members])
        odds = np.sqrt(
            list(state.on_all_folds.weights.values()) / (seconds + 0.5 * seconds.mean() + 1e-9)
        )
        return members[sampler.random.choice(len(members), p=odds / odds.sum())]

    def _fresh(self, sampler: Sampler) -> Proposal:
        """Propose a workflow of which TPE chooses everything."""
        learner: str | None = None

        def choose(question: Question) -> Any:
            nonlocal learner
            answer = sampler.ask(question, learner)
            if question.name == "learner":
                learner = answer
            return answer if question.admits(answer) else question.parameter.default

        return walk(self._space, choose, OPTUNA)

    def _changed(
        self,
        parent: Trial,
        sampler: Sampler,
        edges: int,
        parameters: int,
        only_user_code: bool = False,
    ) -> Proposal:
        """Propose the parent with this many of its candidates and parameters drawn again."""
        questions = walk(self._space, like(parent, {}), OPTUNA).questions.values()
        on_edges = [q for q in questions if q.allowed and q.name != "learner"]
        on_steps = [
            q for q in questions if q.step and (q.step.component.role == USER or not only_user_code)
        ]
        changes: dict[str, Any] = {}
        for question in _draw_questions(on_edges, edges, sampler) + _draw_questions(
            on_steps, parameters, sampler
        ):
            answer, old = sampler.ask(question, parent.learner), parent.answers.get(question.name)
            is_useless = not question.admits(answer) or (old and answer == old.value)
            if is_useless and question.parameter.type == "choice":
                answer = sampler.at_random(question, but=[old.value] if old else [])
            changes[question.name] = answer
        proposal = walk(self._space, like(parent, changes), OPTUNA)
        proposal.trial.train_rows = parent.train_rows
        return replace(proposal, seconds=parent.fold_time)


def _draw_questions(questions: Sequence[Question], count: int, sampler: Sampler) -> list[Question]:
    count = min(count, len(questions))
    if not count:
        return []
    odds = np.array([_LEARNER_PARAMETER_WEIGHT if q.edge.is_learner else 1.0 for q in questions])
    drawn = sampler.random.choice(len(questions), count, replace=False, p=odds / odds.sum())
    return [questions[at] for at in drawn]

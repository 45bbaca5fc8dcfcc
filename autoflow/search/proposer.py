"""Which workflow to try next: the user's own choices, the portfolio, and then optuna's."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autoflow.components.component import BOOSTING, FOREIGN
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.search.agenda import Agenda
from autoflow.search.costs import Costs
from autoflow.search.ledger import Ledger
from autoflow.search.portfolio import entries
from autoflow.search.proposal import Proposal, defaults_but, like, walk
from autoflow.search.study import Sampler
from autoflow.search.trial import STOPPED, Trial
from hdl.walk import Chooser, Question, defaults

# A space with no more candidates than this has each tried once before anything else.
_SMALL_SPACE = 8
_GUIDED_ATTEMPTS = 6
_RANDOM_ATTEMPTS = 40
_MOST_HASTE = 3.0


class Proposer:
    """With no `core_seconds`, nothing here depends on a time that was measured."""

    def __init__(
        self,
        space: WorkflowSpace,
        ledger: Ledger,
        costs: Costs,
        core_seconds: float | None,
        seed: int,
    ) -> None:
        self._space, self._ledger = space, ledger
        self._costs, self._core_seconds = costs, core_seconds
        self._random = np.random.default_rng([seed, len(ledger.trials)])
        self._sampler = Sampler(int(self._random.integers(2**31)))
        self._tried = {trial.key for trial in ledger.trials if trial.status != STOPPED}
        self._turn = len(ledger.trials)
        self._first, self._last = self._introductions()
        self._agenda = Agenda(space, ledger, costs, core_seconds)
        for trial in ledger.trials:
            self.tell(Proposal(trial, {}))

    @property
    def has_agenda(self) -> bool:
        """Whether it has workflows to propose that need no complete trial to start from."""
        return bool(self._first or self._agenda)

    def preview(self, proposal: Proposal, seconds: float) -> None:
        """Take in the trial's first fold. Only the first call for a trial counts."""
        if preview := self._ledger.previews.add(proposal.trial):
            self._agenda.follow_up(proposal, preview, seconds)
            if self._core_seconds:
                self._costs.observe(proposal, seconds)

    def tell(self, proposal: Proposal) -> None:
        self._sampler.tell(proposal.trial)
        self.preview(proposal, proposal.trial.fold_time)

    def propose(self, admit: Callable[[Proposal], Proposal | None]) -> Proposal | None:
        """The first new workflow that `admit` lets in, perhaps after making it cheaper."""
        for proposal in self._candidates():
            key = proposal.trial.key
            if key in self._tried or not self._ledger.allows(proposal.trial):
                continue
            proposal.seconds = self._costs.fold_seconds(proposal)
            if admitted := admit(proposal):
                self._agenda.begin(admitted.trial)
                self._turn += 1
                self._tried |= {key, admitted.trial.key}
                return admitted
        return None

    def hastened(self, proposal: Proposal, factor: float) -> Proposal:
        """A boosted model that needs fewer rounds, as far as the space lets it learn faster."""
        name = f"{proposal.trial.learner}: learning_rate"
        answer = proposal.trial.answers.get(name)
        if (
            proposal.trial.family != BOOSTING
            or not answer
            or answer.parameter.type not in ("uniform", "loguniform")
        ):
            return proposal
        rate = min(answer.value * min(factor, _MOST_HASTE), answer.parameter.values[1])
        faster = self._walk(like(proposal.trial, {name: rate}), proposal.trial.origin)
        faster.seconds = proposal.seconds * answer.value / rate if rate else proposal.seconds
        return faster

    def _candidates(self) -> Iterator[Proposal]:
        while self._first:
            yield self._first.pop(0)
        # The portfolio knows nothing of users' own parameters, so they get every other turn.
        if self._agenda and self._turn % 2 and (parent := self._best_with_own_code()):
            yield self._changed(parent, edges=0, parameters=2, only_foreign=True)
        yield from iter(self._agenda.pop, None)
        while self._last:
            proposal = self._last.pop(0)
            if all(trial.learner != proposal.trial.learner for trial in self._ledger.trials):
                yield proposal
        for _ in range(_GUIDED_ATTEMPTS):
            yield self._guided()
        for _ in range(_RANDOM_ATTEMPTS):
            yield self._walk(self._at_random, "random")

    def _introductions(self) -> tuple[list[Proposal], list[Proposal]]:
        """A trial for each candidate, all else at its default: those to run first, and last."""
        space = self._space._space
        learners = [
            self._walk(defaults_but({"learner": c.label}), "default")
            for c in space.learner_edge.candidates
        ]
        others, seen = [], set()
        for learner in learners:
            for name, question in learner.questions.items():
                for label in question.allowed if name != "learner" else ():
                    if (
                        label != question.parameter.default
                        and (question.edge.key, label) not in seen
                    ):
                        seen.add((question.edge.key, label))
                        others.append(self._walk(like(learner.trial, {name: label}), "default"))
        default = self._walk(defaults, "default")
        every = [default, *learners, *others]
        if len(every) <= _SMALL_SPACE + 1:
            return every, []
        foreign = [proposal for proposal in every if proposal.trial.foreign_choices]
        known = {entry.learner for entry in entries()}
        is_ours = default.trial.learner in known and len(learners) > _SMALL_SPACE / 2
        first = [default, *foreign] if foreign else []
        return first if is_ours else [default, *learners, *foreign], learners

    def _best_with_own_code(self) -> Trial | None:
        return next((trial for trial in self._ledger.ranked if trial.foreign_choices), None)

    def _guided(self) -> Proposal:
        draw, ledger = self._random.random(), self._ledger
        if not ledger.weights or draw < 0.12:
            return self._by_tpe()
        if draw < 0.3:
            return self._changed(ledger.ranked[0], edges=1, parameters=0)
        members = [ledger.trials[number] for number in ledger.weights]
        shares = np.sqrt(list(ledger.weights.values()))
        if self._core_seconds:
            shares /= np.sqrt([member.fold_time + 1e-3 * self._core_seconds for member in members])
        parent = members[self._random.choice(len(members), p=shares / shares.sum())]
        return self._changed(
            parent, edges=int(draw < 0.55), parameters=int(self._random.integers(1, 4))
        )

    def _by_tpe(self) -> Proposal:
        learner: list[str] = []

        def choose(question: Question) -> Any:
            answer = self._sampler.ask(question, learner[0] if learner else None)
            if question.name == "learner":
                learner.append(answer)
            return answer if question.admits(answer) else question.parameter.default

        return self._walk(choose, "optuna")

    def _changed(
        self, parent: Trial, edges: int, parameters: int, only_foreign: bool = False
    ) -> Proposal:
        """A good trial with a few of its answers drawn anew."""
        questions = self._walk(like(parent, {}), "").questions
        changes: dict[str, Any] = {}
        on_edges = [q for q in questions.values() if q.allowed and q.name != "learner"]
        on_steps = [
            q
            for q in questions.values()
            if q.step and (q.step.component.role == FOREIGN or not only_foreign)
        ]
        weights = np.array([3.0 if q.edge.is_learner else 1.0 for q in on_steps])
        drawn = [on_edges[at] for at in self._random.permutation(len(on_edges))[:edges]]
        if count := min(parameters, len(on_steps)):
            drawn += [
                on_steps[at]
                for at in self._random.choice(len(on_steps), count, False, weights / weights.sum())
            ]
        for question in drawn:
            answer, old = (
                self._sampler.ask(question, parent.learner),
                parent.answers[question.name].value,
            )
            if question.parameter.type == "choice" and (
                answer == old or not question.admits(answer)
            ):
                others = [v for v in question.allowed or question.parameter.values if v != old] or [
                    old
                ]
                answer = others[self._random.integers(len(others))]
            changes[question.name] = answer
        proposal = self._walk(like(parent, changes), "optuna")
        proposal.trial.train_rows = parent.train_rows
        proposal.seconds = 1.2 * parent.fold_time
        return proposal

    def _at_random(self, question: Question) -> Any:
        if question.parameter.type != "choice":
            return self._sampler.at_random(question)
        options = question.allowed or question.parameter.values
        return options[self._random.integers(len(options))]

    def _walk(self, chooser: Chooser, origin: str) -> Proposal:
        return walk(self._space, chooser, origin)

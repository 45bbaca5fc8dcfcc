"""The portfolio's workflows still to try, and the variants of them that this table asks for."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

from autoflow.components.component import FORESTS
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.search.costs import Costs
from autoflow.search.ledger import Ledger
from autoflow.search.portfolio import entries
from autoflow.search.previews import Preview
from autoflow.search.proposal import Proposal, like, walk
from autoflow.search.trial import Choice, Trial
from hdl.walk import Question

# Gains are shares of the loss. Other tables say little of a choice that is new to this one.
_GAIN_OF_A_NEW_LEARNER = 0.012
_GAIN_OF_A_NEW_STEP = 0.003
_USUAL_GAIN = 0.005
_GAIN_OF_MORE_ROWS = 0.1
_COST_OF_MORE_ROWS = 4.5
_COST_OF_LENT_STEPS = 3
# A learner that is so many times worse than the leader, and no help to it, goes to the back.
_FAR_BEHIND = 1.3


@dataclass(eq=False)
class _Item:
    proposal: Proposal
    gain: float
    # The trial whose promise it rests on, if it is not the portfolio's own.
    source: Preview | None = None


class Agenda:
    """With no `core_seconds`, the order depends on no time that was measured."""

    def __init__(
        self, space: WorkflowSpace, ledger: Ledger, costs: Costs, core_seconds: float | None
    ) -> None:
        self._space, self._ledger, self._costs = space, ledger, costs
        self._core_seconds, self._previews = core_seconds, ledger.previews
        self._seen: set[Choice] = {c for trial in ledger.trials for c in trial.choices}
        self._families = {trial.family for trial in ledger.trials}
        self._items: dict[str, _Item] = {}
        # Each learner's first workflow.
        self._firsts: dict[str, Proposal] = {}
        learners = {candidate.name for candidate in space._space.learner_edge.candidates}
        for entry in entries():
            if entry.learner in learners:
                proposal = walk(space, entry.answer, "portfolio")
                proposal.prior = entry.seconds(costs.shape)
                self._items.setdefault(proposal.trial.key, _Item(proposal, entry.gain(costs.shape)))
                self._firsts.setdefault(proposal.trial.learner, proposal)

    def pop(self) -> Proposal | None:
        if not self._items:
            return None
        key = max(self._items, key=lambda key: self._priority(self._items[key]))
        if not self._priority(self._items[key]):
            self._items.clear()
            return None
        return self._items.pop(key).proposal

    def __len__(self) -> int:
        return len(self._items)

    def begin(self, trial: Trial) -> None:
        self._seen |= trial.choices
        self._families.add(trial.family)

    def follow_up(self, proposal: Proposal, preview: Preview, seconds: float) -> None:
        """`seconds` is what its first fold took."""
        trial = proposal.trial
        if trial.origin == "portfolio" and self._previews.of_learner(trial.learner)[0] is preview:
            self._give_more_rows(proposal, preview, seconds)
            self._lend_steps(preview)

    def _give_more_rows(self, proposal: Proposal, preview: Preview, seconds: float) -> None:
        """A learner that helps from a sample of the rows may help more from all of them."""
        name = f"{preview.trial.learner}: max_rows"
        answer = preview.trial.answers.get(name)
        if answer and answer.parameter.type == "choice" and answer.value < self._costs.shape.rows:
            changes = {name: max(answer.parameter.values)}
            larger = walk(self._space, like(proposal.trial, changes), "portfolio")
            larger.seconds = _COST_OF_MORE_ROWS * seconds
            self._items[name] = _Item(larger, _GAIN_OF_MORE_ROWS, preview)

    def _lend_steps(self, preview: Preview) -> None:
        """Steps that served the first learner far better than its defaults may serve the rest."""
        anchor = next(iter(self._firsts.values())).trial
        plain = self._previews.by_key.get(anchor.key)
        if not plain or preview.trial.learner != anchor.learner:
            return
        margin = 1 - preview.loss / plain.loss
        if margin < 0.01 + self._previews.noise:
            return
        steps = dict(preview.trial.choices - anchor.choices)
        for learner, first in self._firsts.items():
            if learner != anchor.learner and steps:
                lent = self._with_steps(first, steps)
                self._items[f"{learner}: lent"] = _Item(lent, margin / 5, preview)

    def _with_steps(self, proposal: Proposal, steps: dict[str, str]) -> Proposal:
        own = like(proposal.trial, {})

        def choose(question: Question) -> Any:
            label = steps.get(question.edge.key)
            return label if label in question.allowed else own(question)

        changed = walk(self._space, choose, "portfolio")
        changed.prior = _COST_OF_LENT_STEPS * proposal.prior if proposal.prior else None
        return changed

    def _priority(self, item: _Item) -> float:
        """Expected gain for each second."""
        proposal, gain = item.proposal, self._gain(item)
        if not self._core_seconds:
            return gain
        seconds = self._costs.fold_seconds(proposal) * self._ledger.plan.first
        seconds += 2 * self._costs.setup_seconds(proposal.trial)
        return gain / (seconds + 0.03 * self._core_seconds)

    def _gain(self, item: _Item) -> float:
        trial = item.proposal.trial
        if item.source:
            return item.gain * item.source.share * min(1, len(self._previews.by_key) / 5) ** 2
        if not self._seen:
            return item.gain
        new = {key for key, _ in trial.choices - self._seen}
        gain = math.sqrt(item.gain * _USUAL_GAIN)
        # With time for only a few trials, new steps and more trees are not worth a gamble.
        is_pressed = self._core_seconds and self._ledger.plan.first <= 2
        gain += 0 if is_pressed else _GAIN_OF_A_NEW_STEP * len(new)
        # One forest says much of another.
        is_known = trial.family == FORESTS and (is_pressed or FORESTS in self._families)
        if trial.workflow.learner_edge.key in new and not is_known:
            return gain + _GAIN_OF_A_NEW_LEARNER
        own = self._previews.of_learner(trial.learner)
        if not own:
            return gain / 2
        share = sum(preview.share for preview in own)
        is_far = not share and own[0].loss > _FAR_BEHIND * self._previews.least_loss
        return gain * (0.1 if is_far else 0.4 + 1.2 * share)

"""What a trial will cost, before it starts."""

from __future__ import annotations

import math
import statistics
from collections import defaultdict

from autoflow.manager.schema import Schema
from autoflow.search.portfolio import Shape, entries
from autoflow.search.proposal import Proposal
from autoflow.search.trial import Trial

# Seconds for each distinct string, and to load the library. Each worker pays them once.
_SPELLING = {
    "encode.gap": (2e-3, 2.0),
    "encode.min_hash": (6e-4, 1.0),
    "encode.similarity": (3e-4, 1.0),
    "encode.string": (2e-4, 1.0),
    "encode.tfidf": (5e-5, 0.0),
}
NEED_SKRUB = frozenset(name for name, (_, to_load) in _SPELLING.items() if to_load)


class Costs:
    """Starts from times on other tables, and corrects them by the times on this one."""

    def __init__(self, shape: Shape, schema: Schema) -> None:
        self.shape = shape
        self._strings = sum(p.cardinality for p in schema.profiles if p.style is None)
        self._times: dict[str, list[float]] = defaultdict(list)
        self._misses: dict[str, list[float]] = defaultdict(list)

    def observe(self, proposal: Proposal, fold_seconds: float) -> None:
        trial = proposal.trial
        if fold_seconds > 0:
            self._times[trial.learner].append(fold_seconds)
            if proposal.prior and not trial.train_rows:
                self._misses[trial.learner].append(math.log(fold_seconds / proposal.prior))

    def fold_seconds(self, proposal: Proposal) -> float:
        trial, prior = proposal.trial, proposal.prior
        if not math.isnan(proposal.seconds):
            return proposal.seconds
        if prior is None and self._times[trial.learner]:
            return statistics.median(self._times[trial.learner])
        if prior is None:
            alike = [entry for entry in entries() if entry.learner == trial.learner]
            prior = (alike or entries())[0].seconds(self.shape)
        own, every = (
            self._misses[trial.learner],
            [m for misses in self._misses.values() for m in misses],
        )
        return prior * math.exp((sum(own) + sum(every) / (len(every) + 2)) / (len(own) + 1))

    def setup_seconds(self, trial: Trial) -> float:
        costs = (_SPELLING[name] for name in trial.steps & _SPELLING.keys())
        return sum(self._strings * each + once for each, once in costs)

"""What a trial will cost: its time on other tables, corrected by the times seen on this one."""

from __future__ import annotations

import math
import statistics

from autoflow.search.policy.proposal import Proposal
from autoflow.search.policy.setting import Setting
from autoflow.search.policy.state import State
from autoflow.search.trial import Trial

# Seconds for each distinct string. Each worker pays them once.
_SPELLING = {
    "encode.gap": 2e-3,
    "encode.min_hash": 6e-4,
    "encode.similarity": 3e-4,
    "encode.string": 2e-4,
    "encode.tfidf": 5e-5,
}


def fold_seconds(proposal: Proposal, state: State) -> float:
    if not math.isnan(proposal.seconds):
        return proposal.seconds
    setting, learner, prior = state.setting, proposal.trial.learner, proposal.prior
    if prior is None:
        if seen := [t.fold_time for t in state.trials if t.learner == learner and t.fold_time > 0]:
            return statistics.median(seen)
        alike = [entry for entry in setting.portfolio if entry.learner == learner]
        prior = (alike or setting.portfolio)[0].seconds(setting.shape)
    misses = [
        (p.trial.learner, math.log(p.trial.fold_time / min(p.prior, setting.fold_seconds)))
        for p in state.proposals.values()
        if p.prior and p.trial.fold_time > 0 and not p.trial.train_rows
    ]
    own = [miss for other, miss in misses if other == learner]
    usual = sum(miss for _, miss in misses) / (len(misses) + 2)
    return prior * math.exp((sum(own) + usual) / (len(own) + 1))


def setup_seconds(setting: Setting, trial: Trial) -> float:
    strings = sum(p.cardinality for p in setting.space._schema.profiles if p.style is None)
    return strings * sum(_SPELLING.get(name, 0) for name in trial.steps)

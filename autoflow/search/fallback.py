"""A quick model, fitted in this process while the workers start, in case no trial ends in time."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import hdl
from autoflow import pickling
from autoflow.hdl.binding import bind
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.search.attempt import Attempt
from autoflow.search.costs import Costs
from autoflow.search.job import Job, Task
from autoflow.search.ledger import Ledger
from autoflow.search.proposal import walk
from autoflow.search.trial import Trial
from autoflow.task.metric import Metric
from hdl.walk import Question, defaults

_QUICKEST = (
    "lightgbm",
    "linear",
    "extra_trees",
    "random_forest",
    "encode.native",
    "encode.label",
    "encode.target",
)
_MOST_CELLS = 60_000
_SECONDS = 0.1


def quick_trial(
    space: WorkflowSpace, job: Job, ledger: Ledger, costs: Costs, metric: Metric
) -> Trial:
    """From the user's space if that has something safe and quick. It runs on one fold."""
    proposal = walk(space, _quickest, "fallback")
    if proposal.trial.foreign_choices or costs.setup_seconds(proposal.trial) > 0.3:
        proposal = walk(_plain_space(space), defaults, "fallback")
    proposal.trial.train_rows = max(200, min(3_000, _MOST_CELLS // costs.shape.columns))
    attempt = Attempt(proposal, ledger, metric, may_prune=False)
    task = Task(
        pickling.dumps(proposal.trial.workflow),
        0,
        proposal.trial.train_rows,
        learner_seconds=_SECONDS,
    )
    attempt.record(0, replace(job).run(task))
    attempt.close()
    return attempt.trial


def _quickest(question: Question) -> Any:
    return next(
        (name for name in _QUICKEST if name in question.allowed), question.parameter.default
    )


def _plain_space(space: WorkflowSpace) -> WorkflowSpace:
    groups = list(space._schema.groups) or ["num"]
    last = {"_chain": ["encode.datetime", "encode.label", "lightgbm"]}
    plain = bind(hdl.parse({f"{','.join(groups)}->target": last}), {}, space._task)
    return WorkflowSpace(plain, space._schema, space._task)

"""Fits chosen workflows on new rows, with no search."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from threadpoolctl import threadpool_limits

from autoflow.search.attempt import Attempt
from autoflow.search.job import Job, Task
from autoflow.search.ledger import Ledger
from autoflow.search.proposal import Proposal
from autoflow.search.trial import FAILED, Trial
from autoflow.task.metric import Metric


def retrained(
    trials: Sequence[Trial], job: Job, ledger: Ledger, metric: Metric, threads: int
) -> list[Trial]:
    fresh = []
    for old in trials:
        # The rounds stay as they were found, or a model that met a deadline would now run on.
        blank = Trial(
            old.settled(), old.answers, old.origin, old.train_rows and max(old.train_rows, 20_000)
        )
        attempt = Attempt(Proposal(blank, {}), ledger, metric, may_prune=False)
        with threadpool_limits(threads):
            for fold in range(len(job.cuts)):
                attempt.record(
                    fold, job.run(Task(attempt.payload, fold, blank.train_rows, threads))
                )
        attempt.close()
        if blank.status == FAILED:
            raise ValueError(
                f"The workflow of trial {old.number} cannot be fitted on these rows: {blank.error}"
            )
        fresh.append(replace(blank, number=old.number))
    return fresh

"""A quick model, fitted in this process if time runs out before any fold has finished."""

from __future__ import annotations

from concurrent.futures import Future, wait
from dataclasses import replace
from typing import Any

import hdl
from autoflow.hdl.binding import bind
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.search.evaluation.fold_task import FoldTask, SharedData, sendable
from autoflow.search.evaluation.scoring import Scoring
from autoflow.search.execution.pools import InlinePool
from autoflow.search.policy.proposal import walk
from autoflow.search.trial import STOPPED, Trial
from autoflow.workflow.fitter import FoldResult
from hdl.walk import defaults

FALLBACK = "fallback"
_MOST_CELLS, _LEAST_ROWS, _MOST_ROWS = 60_000, 200, 3_000
_SECONDS = 0.1
# How long it is waited for. It is the last resort, so a busy machine gets some grace.
PATIENCE_SECONDS = 10.0


class QuickModel:
    """It runs none of the user's code, on few rows, in a thread that can be left behind."""

    def __init__(self, space: WorkflowSpace, shared: SharedData) -> None:
        schema, task = space._schema, shared.target.task
        last = {"_chain": ["encode.datetime", "encode.label", "lightgbm"]}
        plain = bind(
            hdl.parse({f"{','.join(schema.groups) or 'num'}->target": last}), {}, task.kind
        )
        self._trial = walk(WorkflowSpace(plain, schema, task.kind), defaults, FALLBACK).trial
        rows = _MOST_CELLS // max(1, len(schema.profiles))
        self._trial.train_rows = max(_LEAST_ROWS, min(_MOST_ROWS, rows))
        pool = InlinePool(detached=True)
        pool.install(replace(shared))
        fold_task = FoldTask(sendable(self._trial.workflow), 0, self._trial.train_rows, _SECONDS)
        self._future: Future[Any] = pool.submit(fold_task)

    def trial(self, scoring: Scoring) -> Trial | None:
        if not wait([self._future], PATIENCE_SECONDS).done:
            return None
        if not isinstance(result := self._future.result(), FoldResult):
            return None
        scoring.enter(self._trial, 0, result)
        self._trial.status = STOPPED
        scoring.close(self._trial)
        return self._trial

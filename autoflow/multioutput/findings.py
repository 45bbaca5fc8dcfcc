"""What the training rows show of each target, for its record."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from autoflow.diagnostics.drift.summary import Summary
from autoflow.diagnostics.leakage.checks import LeakChecks, check_leaks
from autoflow.manager.schema import Schema
from autoflow.manager.table import Table
from autoflow.model.validation_summary import ValidationSummary
from autoflow.multioutput.outcome import TargetsFitted, TargetsSearch
from autoflow.multioutput.problem import Problems, naming_warnings
from autoflow.outcome import Fitted, now

_NOT_CHECKED = LeakChecks(("There was no time to check this target for leaks.",), (), ())


def check_targets_for_leaks(
    problems: Problems, schema: Schema, table: Table, seconds: float
) -> list[LeakChecks]:
    """Check as many targets as there is time for, each on the rows that have it."""
    deadline, found = time.monotonic() + seconds, list[LeakChecks]()
    for own in problems.each:
        if found and time.monotonic() > deadline:
            found.append(_NOT_CHECKED)
            continue
        rows, place = np.flatnonzero(own.known), np.cumsum(own.known) - 1
        frame, series = own.problem.frame, problems.structure.series
        given = (table, own.target, frame)
        if len(rows) < table.rows:
            given, series = (table.take(rows), own.target.take(rows), frame.iloc[rows]), None
        folds = [
            cut._replace(train=place[cut.train], valid=place[cut.valid]) for cut in own.plan.cuts
        ]
        with naming_warnings(own.name):
            found.append(check_leaks(schema, *given, folds, series))
    return found


def with_findings(
    record: TargetsSearch,
    problems: Problems,
    finished: Sequence[tuple[Fitted, ValidationSummary]],
    summary: Summary,
    leaks: Sequence[LeakChecks],
) -> tuple[TargetsSearch, TargetsFitted]:
    """Enter what the training rows showed in each target's record."""
    parts = TargetsFitted(tuple(fitted for fitted, _ in finished))
    fitted_at = now()
    summary, each = summary.of_columns(parts.schema), []
    for before, own, (_, evidence), checks in zip(record.each, problems.each, finished, leaks):
        base_rate = own.target.take(np.flatnonzero(own.known)).best_constant()
        own_summary = replace(summary, base_rate=tuple(base_rate.tolist()))
        each.append(
            replace(
                before,
                evidence=evidence,
                summary=own_summary,
                leaks=checks,
                task=own.target.task,
                fitted_at=fitted_at,
            )
        )
    return replace(record, each=tuple(each)), parts

"""What `fit` leaves behind, in two parts: what was searched and chosen, and what was fitted."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from datetime import UTC, datetime

from autoflow.diagnostics.drift.summary import Summary
from autoflow.diagnostics.leakage.checks import LeakChecks
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.manager.data_manager import DataManager
from autoflow.model.model import Model
from autoflow.model.situations import OutOfFold
from autoflow.model.validation_summary import ValidationSummary
from autoflow.records import record
from autoflow.search.trial import Trial
from autoflow.task.task import Task
from autoflow.workflow.workflow import Workflow


@record("search")
@dataclass(frozen=True, eq=False)
class SearchResult:
    manager: DataManager
    space: WorkflowSpace
    # Without their predictions and models. A trial's number is its position.
    trials: tuple[Trial, ...]
    best: int
    # By trial, the heaviest first: its weight, and how many fold models it has.
    members: dict[int, tuple[float, int]]
    evidence: ValidationSummary
    target_name: Hashable
    id_columns: tuple[Hashable, ...]
    warnings: tuple[str, ...]
    # A model of format 1 has none of these, until it is refitted.
    summary: Summary | None = None
    leaks: LeakChecks | None = None
    task: Task | None = None
    # The columns that `sample_weight` and `groups` named.
    named: dict[str, Hashable] | None = None
    # When `fit` or the last `refit` ended, in ISO 8601 and UTC. Release 0.2 did not keep it.
    fitted_at: str | None = None
    # The `gap` that `fit` was given. Without a time column it is 0 or unset, and `task` has none.
    given_gap: float | None = None

    def __post_init__(self) -> None:
        self.manager.space = self.space

    @property
    def weights(self) -> dict[int, float]:
        return {trial: weight for trial, (weight, _) in self.members.items()}


@record("fitted")
@dataclass(frozen=True, eq=False)
class Fitted:
    model: Model
    best_workflow: Workflow
    out_of_fold: OutOfFold = field(default_factory=OutOfFold)


def members_of(model: Model) -> dict[int, tuple[float, int]]:
    """Return each member's weight and number of fold models, by trial number."""
    members = zip(model.members, model.blend.weights)
    return {member.trial: (float(weight), len(member.folds)) for member, weight in members}


def now() -> str:
    """Return the time as `fitted_at` holds it."""
    return datetime.now(UTC).isoformat(timespec="seconds")

"""What `fit` leaves behind, in two parts: one outlives a change of libraries, and one may not."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.manager.data_manager import DataManager
from autoflow.model.evidence import Evidence
from autoflow.model.model import Model
from autoflow.search.trial import Trial
from autoflow.trust.leaks import LeakChecks
from autoflow.trust.summary import Summary
from autoflow.workflow.workflow import Workflow


@dataclass(frozen=True, eq=False)
class Record:
    """What was searched and chosen. It holds no fitted object of another library."""

    manager: DataManager
    space: WorkflowSpace
    # Without their predictions and models. A trial's number is its position.
    trials: tuple[Trial, ...]
    best: int
    # By trial, the heaviest first: its weight, and how many fold models it has.
    members: dict[int, tuple[float, int]]
    evidence: Evidence
    target_name: Hashable
    id_columns: tuple[Hashable, ...]
    warnings: tuple[str, ...]
    # A model of format 1 has neither, until it is refitted.
    summary: Summary | None = None
    leaks: LeakChecks | None = None

    @property
    def weights(self) -> dict[int, float]:
        return {trial: weight for trial, (weight, _) in self.members.items()}


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Model
    best_workflow: Workflow

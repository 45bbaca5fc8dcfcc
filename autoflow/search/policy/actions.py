"""What the policy can ask for."""

from __future__ import annotations

from typing import NamedTuple

from autoflow.search.policy.proposal import Proposal


class Start(NamedTuple):
    proposal: Proposal


class Continue(NamedTuple):
    """Let the trial run all its folds."""

    trial: int
    why: str


class Run(NamedTuple):
    trial: int
    fold: int
    worker: int
    # For the learner, and for all of the fold.
    learner_seconds: float
    seconds: float


class Stop(NamedTuple):
    trial: int
    status: str
    why: str
    # Set if its running folds are to be killed: the seconds that it has had.
    killed_after: float | None = None


class Finish(NamedTuple):
    why: str


Action = Start | Continue | Run | Stop | Finish

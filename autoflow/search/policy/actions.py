"""What the policy can ask for."""

from __future__ import annotations

from typing import NamedTuple

from autoflow.search.policy.proposal import Proposal


class Start(NamedTuple):
    """Begin a new trial."""

    proposal: Proposal


class Continue(NamedTuple):
    """Let the trial run all its folds."""

    trial: int
    why: str


class Run(NamedTuple):
    """Run one fold of a trial on a worker."""

    trial: int
    fold: int
    worker: int
    # The seconds allowed for the learner alone, and for the whole fold.
    learner_seconds: float
    seconds: float


class Subsample(NamedTuple):
    """Train the trial's remaining folds on this many rows."""

    trial: int
    rows: int
    why: str
    # Whether its running folds are killed, to start again on these rows.
    restart: bool = False


class Stop(NamedTuple):
    """End a trial before it is complete."""

    trial: int
    status: str
    why: str
    # If its running folds are to be killed, this is the seconds that it has had.
    killed_after: float | None = None


class Finish(NamedTuple):
    """End the search."""

    why: str


Action = Start | Continue | Run | Subsample | Stop | Finish

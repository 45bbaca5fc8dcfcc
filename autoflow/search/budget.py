"""How the time is shared out: what each trial may take, and what is held back to finish."""

from __future__ import annotations

import math
import time
from itertools import islice

import numpy as np

from autoflow.search.folds import share_of_budget
from autoflow.search.ledger import Ledger
from autoflow.search.limits import Limits
from autoflow.search.portfolio import Shape
from autoflow.search.trial import Trial

_MOST_FOR_REFIT = 0.08
_SHARE_FOR_SCOUTING = 0.45
_SECONDS_TO_UNPACK_A_BYTE = 2e-8
# A member whose fold models are large enough to matter is slow, and so keeps few of them.
_LARGE_FOLDS_KEPT = 3


class Budget:
    def __init__(
        self,
        limits: Limits,
        started: float,
        workers: int,
        ledger: Ledger,
        shape: Shape,
        is_stored: bool,
    ) -> None:
        self.limits, self.started, self.workers, self.ledger = limits, started, workers, ledger
        self.core_seconds = limits.time * workers
        folds = ledger.plan.first
        # On a table where one good model takes most of the time, that is the best use of it.
        needed = folds * share_of_budget(shape.rows, shape.columns, 1, self.core_seconds)
        # A trial that waits after its first fold is not yet in the store, and a kill would lose it.
        self.scouts = limits.is_timed and folds > 2 and needed < 0.2 and not is_stored
        share = float(np.clip(2 * needed, 0.22, 0.7))
        share = max(share, 0.9 / limits.trials)
        self.fold_seconds = share * self.core_seconds / max(folds, workers)
        if limits.is_timed:
            self.fold_seconds = min(
                self.fold_seconds, 0.6 * limits.trial_time / math.ceil(folds / workers)
            )
        cells = len(ledger.plan.rows(range(folds))) * shape.outputs
        self._to_assemble = min(0.25 + 2e-6 * cells, 1.2)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.started

    @property
    def left(self) -> float:
        """Seconds until the search must end."""
        if not self.limits.is_timed:
            return math.inf
        ledger = self.ledger
        refit = self.refit_seconds(ledger.ranked[0]) if ledger.ranked else 0
        refit = refit if refit < _MOST_FOR_REFIT * self.limits.time else 0
        kept = (islice(ledger.trials[n].models.values(), _LARGE_FOLDS_KEPT) for n in ledger.weights)
        size = sum(len(model.head) for models in kept for model in models)
        to_assemble = self._to_assemble + _SECONDS_TO_UNPACK_A_BYTE * size
        return self.limits.time - self.elapsed - max(refit, to_assemble)

    @property
    def is_scouting(self) -> bool:
        """Whether new workflows on one fold still come before the other folds of the best."""
        return self.elapsed < _SHARE_FOR_SCOUTING * self.limits.time

    @staticmethod
    def refit_seconds(trial: Trial) -> float:
        return 0.1 + 1.3 * trial.fold_time if trial.train_rows is None else math.inf

    def kill_after(self, setup_seconds: float) -> float:
        """A fold that runs so much longer than its share is taken to hang."""
        return 3 + 2 * self.fold_seconds + 2 * setup_seconds

"""A store's trials in optuna's own storage, for its dashboard and its plots."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from autoflow.search.study import frozen, study_of, tell
from autoflow.search.trial import Trial


class _NoLock:
    """optuna's own lock outlives a killed holder by 30 s. The store's dies with its process."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class Journal:
    def __init__(self, path: Path, trials: Sequence[Trial]) -> None:
        path.write_bytes(b"")
        backend = JournalFileBackend(str(path), _NoLock())  # type: ignore[arg-type]
        self._study, self._count = study_of(trials, JournalStorage(backend)), len(trials)

    def keep(self, trial: Trial) -> None:
        if trial.number == self._count:
            self._study.add_trial(frozen(trial))
            self._count += 1
        elif trial.status:
            tell(self._study, trial)

"""A folder that keeps a search, so that it can go on after a kill or with more time.

    search.json         the format, and what the search was made for
    setup.pkl           the space and the folds
    trials/N.pkl        a finished trial, with its predictions
    trials/N.models     its fitted steps and learners, while it is a likely member
    optuna.journal      the study, in optuna's own storage

Every file but the journal is replaced whole. The journal follows trials/, and is mended from it.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import filelock
from optuna.storages import JournalStorage
from optuna.storages.journal import JournalFileBackend

from autoflow import pickling
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.search.folds import FoldPlan
from autoflow.search.identity import differences
from autoflow.search.study import frozen, study_of
from autoflow.search.trial import Trial

FORMAT = 1
_DRAFT = re.compile(r"\.(search\.json|setup\.pkl|\d+\.pkl|\d+\.models)\.[0-9a-f]{8}\.draft")


class _NoLock:
    """optuna's own lock outlives a killed holder by 30 s. The store's dies with its process."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        if self.folder.is_file():
            raise ValueError(f"The store {self.folder} is a file. Name a folder.")
        self._manifest, self._trials = self.folder / "search.json", self.folder / "trials"
        with self._writing():
            self.folder.mkdir(parents=True, exist_ok=True)
            self._lock = filelock.FileLock(self.folder / "writer.lock", blocking=False)
            try:
                self._lock.acquire()
            except filelock.Timeout:
                raise ValueError(
                    f"The store {self.folder} is in use by another search. "
                    "Wait for it to end, or name another folder."
                ) from None

    def close(self) -> None:
        self._lock.release()

    def adopt(
        self, identity: Mapping[str, Any], space: WorkflowSpace, plan: FoldPlan
    ) -> tuple[WorkflowSpace, FoldPlan]:
        """The space and the folds to go on with: the store's, if it has any."""
        if self._manifest.exists():
            self._check(identity)
        elif clashes := [
            n for n in ("setup.pkl", "trials", "optuna.journal") if (self.folder / n).exists()
        ]:
            raise ValueError(
                f"{self.folder} is no store, but holds {clashes[0]}. Name another folder."
            )
        with self._writing():
            if not self._manifest.exists():
                self._write(
                    self._manifest, json.dumps({"format": FORMAT, "identity": identity}).encode()
                )
            if (self.folder / "setup.pkl").exists():
                return self._read(self.folder / "setup.pkl")
            self._write(self.folder / "setup.pkl", pickling.dumps((space, plan)))
        return space, plan

    def trials(self) -> list[Trial]:
        """Those that are stored. What a kill left half done is cleared away."""
        trials: list[Trial] = []
        while (path := self._path(len(trials), "pkl")).exists():
            models = path.with_suffix(".models")
            trials.append(
                replace(self._read(path), models=self._read(models) if models.exists() else {})
            )
        with self._writing():
            self._trials.mkdir(exist_ok=True)
            for draft in [*self.folder.glob(".*.draft"), *self._trials.glob(".*.draft")]:
                if _DRAFT.fullmatch(draft.name):
                    draft.unlink()
            self._path(len(trials), "models").unlink(missing_ok=True)
            journal = self.folder / "optuna.journal"
            with open(journal, "a+b") as file:
                file.seek(0)
                file.truncate(file.read().rfind(b"\n") + 1)
            backend = JournalFileBackend(str(journal), _NoLock())  # type: ignore[arg-type]
            self._study = study_of(trials, JournalStorage(backend))
        return trials

    def add(self, trial: Trial, let_go: Sequence[Trial]) -> None:
        with self._writing():
            if trial.models:
                self._write(self._path(trial.number, "models"), pickling.dumps(trial.models))
            self._write(self._path(trial.number, "pkl"), pickling.dumps(replace(trial, models={})))
            self._study.add_trial(frozen(trial))
            for other in let_go:
                self._path(other.number, "models").unlink(missing_ok=True)

    def _check(self, identity: Mapping[str, Any]) -> None:
        try:
            stored = json.loads(self._manifest.read_bytes())
            version, made_for = stored["format"], stored["identity"]
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{self._manifest} is not a store's. Name another folder.") from None
        if version > FORMAT:
            raise ValueError(
                f"The store {self.folder} has the newer format {version}. Upgrade AutoFlow."
            )
        if found := differences(made_for, identity):
            raise ValueError(
                f"The store {self.folder} was made for another {' and '.join(found)}. "
                "Pass what it was made for, or name a new folder."
            )

    def _path(self, number: int, suffix: str) -> Path:
        return self._trials / f"{number:06}.{suffix}"

    def _read(self, path: Path) -> Any:
        try:
            return pickling.loads(path.read_bytes())
        except Exception as error:
            raise ValueError(
                f"{path} cannot be read ({type(error).__name__}: {error}). It is damaged, or needs "
                "the library versions that wrote it. Restore either, or name a new folder."
            ) from error

    @staticmethod
    def _write(path: Path, data: bytes) -> None:
        with pickling.replacing(path) as file:
            file.write(data)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise OSError(
                error.errno,
                f"The store {self.folder} cannot be written: {error.strerror or error}. "
                "The trials in it are unharmed. "
                "Make room on the disk or mend the permissions, then repeat the call.",
            ) from error

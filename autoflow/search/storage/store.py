"""A folder that keeps a search, so that it can go on after a kill or with more time.

    search.json         the format, and what the search was made for
    setup.data          the space and the folds
    trials/N.trial      a trial with its predictions, written anew after each fold
    trials/N.F.model    the fitted steps and learner of its fold F, while they may be needed
    optuna.journal      the study, in optuna's own storage

Every file but the journal is replaced whole. The journal is made anew from trials/ at each opening.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.saving import codec, lookup
from autoflow.saving.document import FORMAT, Document
from autoflow.search.evaluation.folds import FoldPlan
from autoflow.search.storage.journal import Journal
from autoflow.search.trial import Trial
from hdl.writing import write_bytes

_DRAFTS = r"\.(search\.json|setup\.data|\d+\.trial|\d+\.\d+\.model)\.\w+\.draft"


@dataclass(frozen=True)
class Stored:
    identity: Mapping[str, Any]
    space: WorkflowSpace
    plan: FoldPlan
    trials: Sequence[Trial] = ()
    format: int = FORMAT


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = Path(folder)
        if self.folder.is_file():
            raise ValueError(f"The store {self.folder} is a file. Name a folder.")
        self._manifest, self._setup = self.folder / "search.json", self.folder / "setup.data"
        self._trials = self.folder / "trials"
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

    def read(self, space: WorkflowSpace, classes: np.ndarray | None) -> Stored | None:
        """Return the search that it holds, or None if there is none yet. Nothing is changed.

        `space` and `classes` are those of the search that is asked for. Only if they hold objects
        of the user's can the store need pickles, and only then is anything unpickled.
        """
        if not self._manifest.exists():
            own = ("setup.data", "trials", "optuna.journal")
            if clashes := [name for name in own if (self.folder / name).exists()]:
                raise ValueError(
                    f"{self.folder} is no store, but holds {clashes[0]}. Name another folder."
                )
            return None
        version, identity = self._read_manifest()
        if version == 1:
            return lookup.migration("stores").read_format1(self.folder, identity, classes)
        if not self._setup.exists():
            return None
        read = partial(self._read, trusted=bool(codec.pickled((space, classes))))
        stored_space, plan = read(self._setup)
        trials: list[Trial] = []
        while (path := self._trial_path(len(trials))).exists():
            trial = read(path)
            paths = {fold: self._model_path(trial, fold) for fold in trial.predicted}
            models = {fold: read(path) for fold, path in paths.items() if path.exists()}
            # A kill may have come while an ended trial's models were being removed.
            trials.append(replace(trial, models=models if len(models) == len(paths) else {}))
        return Stored(identity, stored_space, plan, trials, version)

    def open(self, search: Stored) -> None:
        """Make this the search that it keeps, and clear away what a kill left half done."""
        manifest = json.dumps({"format": FORMAT, "identity": search.identity}).encode()
        with self._writing():
            if not self._manifest.exists():
                write_bytes(self._manifest, manifest)
            self._trials.mkdir(exist_ok=True)
            if search.format != FORMAT or not search.trials:
                # The manifest is last: until it is replaced, an older store is still whole.
                write_bytes(self._setup, codec.dumps((search.space, search.plan)))
                for trial in search.trials:
                    self._write(trial, list(trial.models))
                write_bytes(self._manifest, manifest)
            for path in [*self.folder.iterdir(), *self._trials.iterdir()]:
                if re.fullmatch(_DRAFTS, path.name):
                    path.unlink()
            self._journal = Journal(self.folder / "optuna.journal", search.trials)

    def keep(self, trial: Trial, fold: int | None = None) -> None:
        with self._writing():
            self._write(trial, [fold] if fold in trial.models else [])
            self._journal.keep(trial)
        if not trial.models:
            self.forget_models(trial)

    def forget_models(self, trial: Trial) -> None:
        with self._writing():
            for path in self._trials.glob(f"{trial.number:06}.*.model"):
                path.unlink()

    def _write(self, trial: Trial, folds: Sequence[Any]) -> None:
        for fold in folds:
            write_bytes(self._model_path(trial, fold), codec.dumps(trial.models[fold]))
        write_bytes(self._trial_path(trial.number), codec.dumps(replace(trial, models={})))

    def format(self) -> int:
        """Return the format that it is in, which is today's if it is empty."""
        return self._read_manifest()[0] if self._manifest.exists() else FORMAT

    def _read_manifest(self) -> tuple[int, dict[str, Any]]:
        try:
            stored = json.loads(self._manifest.read_bytes())
            version, identity = int(stored["format"]), dict(stored["identity"])
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{self._manifest} is not a store's. Name another folder.") from None
        if version > FORMAT:
            raise ValueError(
                f"The store {self.folder} has the newer format {version}. Upgrade AutoFlow."
            )
        return version, identity

    def _trial_path(self, number: int) -> Path:
        return self._trials / f"{number:06}.trial"

    def _model_path(self, trial: Trial, fold: int) -> Path:
        return self._trials / f"{trial.number:06}.{fold}.model"

    def _read(self, path: Path, trusted: bool) -> Any:
        try:
            data = path.read_bytes()
            if trusted or not Document.from_bytes(data).holds_pickles:
                return codec.loads(data, trusted)
        except ValueError as error:
            raise ValueError(
                f"{path} cannot be read: {error} Restore it, or name a new folder."
            ) from error
        raise ValueError(
            f"The store {self.folder} was made for another space, with steps of a user's own. "
            "Pass what it was made for, or name a new folder."
        )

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

"""A folder that keeps a search, so that it can go on after a kill or with more time.

    search.json         the format, and what the search was made for
    setup.data          the space and the folds
    trials/N.trial      a trial with its predictions, written again after each fold
    trials/N.F.model    the fitted steps and learner of its fold F, while they may be needed
    optuna.journal      the study, in optuna's own storage

Every file but the journal is replaced whole. The journal is rebuilt from trials/ at each opening.
No trial is ever deleted: those that an edited space does not contain are set aside, in place.
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import filelock
import numpy as np

from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.saving import codec, lookup
from autoflow.saving.decoding import decode
from autoflow.saving.document import FORMAT, Document
from autoflow.search.evaluation.folds import FoldPlan
from autoflow.search.storage.journal import Journal
from autoflow.search.trial import Trial
from hdl.writing import write_bytes

_DRAFTS = r"\.(search\.json|setup\.data|\d+\.trial|\d+\.\d+\.model)\.\w+\.draft"


@dataclass(frozen=True)
class Stored:
    """A search as a store keeps it."""

    identity: Mapping[str, Any]
    space: WorkflowSpace
    plan: FoldPlan
    trials: Sequence[Trial] = ()
    format: int = FORMAT
    # Whether it was ever continued with another space. Then its trials may come from several.
    is_edited: bool = False
    # The trials that the space does not contain, by the numbers of their files. None stands for
    # one that was not read, since it holds pickles.
    set_aside: Mapping[int, Trial | None] = field(default_factory=dict)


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
        of the user's can the search need pickles, and only then is anything unpickled. Each
        trial's `number` is that of its file.
        """
        if not self._manifest.exists():
            own = ("setup.data", "trials", "optuna.journal")
            if clashes := [name for name in own if (self.folder / name).exists()]:
                raise ValueError(
                    f"{self.folder} is no store, but holds {clashes[0]}. Name another folder."
                )
            return None
        version, identity, is_edited = self._read_manifest()
        trusted = bool(codec.pickled((space, classes)))
        if version == 1:
            return lookup.migration("stores").read_format1(self.folder, identity, classes, trusted)
        if not self._setup.exists():
            return None
        (stored_space, plan), skipped_pickles = self._read(self._setup, trusted)
        trials: list[Trial] = []
        unread: dict[int, Trial | None] = {}
        while self._trial_path(number := len(trials) + len(unread)).exists():
            if trial := self._read_trial(number, trusted):
                trials.append(trial)
            else:
                unread[number] = None
        is_edited = is_edited or skipped_pickles or bool(unread)
        return Stored(identity, stored_space, plan, trials, version, is_edited, unread)

    def open(self, search: Stored) -> None:
        """Make this the search that it keeps, and clear away what a kill left half done."""
        self._set_aside = sorted(search.set_aside)
        about = {"format": FORMAT, "identity": search.identity, "edited": search.is_edited}
        manifest = json.dumps(about).encode()
        is_empty = not search.trials and not search.set_aside
        with self._writing():
            if not self._manifest.exists():
                write_bytes(self._manifest, manifest)
            self._trials.mkdir(exist_ok=True)
            # Under an edited space, the stored one still gives the columns that the models read.
            keeps_setup = search.is_edited and self._setup.exists()
            if (search.format != FORMAT or is_empty) and not keeps_setup:
                write_bytes(self._setup, codec.dumps((search.space, search.plan)))
            if search.format != FORMAT:
                self._upgrade_trials(search)
            # The manifest is last: until it is replaced, an older store is still whole.
            if search.format != FORMAT or is_empty or search.is_edited:
                write_bytes(self._manifest, manifest)
            for path in [*self.folder.iterdir(), *self._trials.iterdir()]:
                if re.fullmatch(_DRAFTS, path.name):
                    path.unlink()
            self._journal = Journal(self.folder / "optuna.journal", search.trials)

    def keep(self, trial: Trial, fold: int | None = None) -> None:
        with self._writing():
            self._write(self._file_number(trial), trial, [fold] if fold in trial.models else [])
            self._journal.keep(trial)
        if not trial.models:
            self.forget_models(trial)

    def forget_models(self, trial: Trial) -> None:
        with self._writing():
            for path in self._trials.glob(f"{self._file_number(trial):06}.*.model"):
                path.unlink()

    def format(self) -> int:
        """Return the format that it is in, which is today's if it is empty."""
        return self._read_manifest()[0] if self._manifest.exists() else FORMAT

    def _read_manifest(self) -> tuple[int, dict[str, Any], bool]:
        try:
            stored = json.loads(self._manifest.read_bytes())
            version, identity = int(stored["format"]), dict(stored["identity"])
        except (ValueError, KeyError, TypeError):
            raise ValueError(f"{self._manifest} is not a store's. Name another folder.") from None
        if version > FORMAT:
            raise ValueError(
                f"The store {self.folder} has the newer format {version}. Upgrade AutoFlow."
            )
        return version, identity, bool(stored.get("edited"))

    def _trial_path(self, number: int) -> Path:
        return self._trials / f"{number:06}.trial"

    def _model_path(self, number: int, fold: int) -> Path:
        return self._trials / f"{number:06}.{fold}.model"

    def _file_number(self, trial: Trial) -> int:
        """The search numbers its trials from 0 up, and their files skip those set aside."""
        number = trial.number
        for taken in self._set_aside:
            if taken <= number:
                number += 1
        return number

    def _upgrade_trials(self, search: Stored) -> None:
        by_file = {self._file_number(trial): trial for trial in search.trials}
        for number, trial in {**by_file, **search.set_aside}.items():
            if trial:
                self._write(number, trial, list(trial.models))

    def _write(self, number: int, trial: Trial, folds: Sequence[Any]) -> None:
        for fold in folds:
            write_bytes(self._model_path(number, fold), codec.dumps(trial.models[fold]))
        write_bytes(self._trial_path(number), codec.dumps(replace(trial, models={})))

    def _read_trial(self, number: int, trusted: bool) -> Trial | None:
        """Return None for a trial with steps of a user's own that may not be unpickled."""
        trial, skipped_pickles = self._read(self._trial_path(number), trusted)
        if skipped_pickles:
            return None
        models = {}
        for fold in trial.predicted:
            path = self._model_path(number, fold)
            # A kill may have come while an ended trial's models were being removed.
            if not path.exists():
                return replace(trial, number=number)
            models[fold], skipped_pickles = self._read(path, trusted)
            if skipped_pickles:
                raise ValueError(
                    f"{path} holds a pickle, though its trial has no step of a user's own. "
                    "Restore it, or name a new folder."
                )
        return replace(trial, number=number, models=models)

    def _read(self, path: Path, trusted: bool) -> tuple[Any, bool]:
        """Return the file's value, and whether it holds pickles that were left unread."""
        try:
            document = Document.from_bytes(path.read_bytes())
            skips_pickles = not trusted and document.holds_pickles
            return decode(document, trusted, skip_pickles=skips_pickles), skips_pickles
        except ValueError as error:
            raise ValueError(
                f"{path} cannot be read: {error} Restore it, or name a new folder."
            ) from error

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

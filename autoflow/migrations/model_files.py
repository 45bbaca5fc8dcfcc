"""Readers for saved models of earlier formats."""

from __future__ import annotations

from typing import Any

from autoflow.saving import user_objects
from autoflow.saving.archive import Archive
from autoflow.saving.document import Unreadable
from autoflow.saving.model_file import Reader
from autoflow.task.task import CLASSIFICATION


def reader_for(version: int, file: Archive, trusted: bool) -> Reader:
    if version == 2:
        return _Format2Reader(file, trusted)
    if not trusted:
        error = user_objects.not_trusted(["every step, as it is of format 1"])
        raise Unreadable(f"{error} Saving it again then writes it as data.")
    return _Format1Reader(file, trusted)


class _Format2Reader(Reader):
    """Format 2 is today's with fewer records and fields, and does not name its estimator."""

    def kind(self, record: Any) -> str:
        task = getattr(getattr(record, "manager", None), "task", None)
        return "AutoFlowClassifier" if task == CLASSIFICATION else "AutoFlowRegressor"


class _Format1Reader(_Format2Reader):
    """Format 1 kept each part as one pickle of that release's private classes."""

    def settings_and_record(self) -> tuple[Any, Any]:
        return self._converted("record.pkl")

    def fitted(self) -> Any:
        return self._converted("fitted.pkl")

    def _converted(self, name: str) -> Any:
        from autoflow.migrations.format1.converting import loads

        libraries = self.file.manifest.get("libraries")
        version = libraries.get("python") if isinstance(libraries, dict) else None
        python = ".".join(version.split(".")[:2]) if version else None
        return loads(self.file.unchecked_entry(name), python)

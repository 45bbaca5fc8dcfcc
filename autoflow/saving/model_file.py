"""A saved model: one zip file.

manifest.json             the format, library versions, checksums, and an outline for people
record.json, record.bin   the estimator's parameters, and what was searched and chosen
fitted.json, fitted.bin   the fitted steps and learners
record.N.pkl, fitted.N.pkl   users' own objects
"""

from __future__ import annotations

import os
import platform
import warnings
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from autoflow.exceptions import AutoFlowWarning
from autoflow.hdl.workflow_space import written
from autoflow.manager.data_manager import DataManager
from autoflow.outcome import Fitted, SearchResult
from autoflow.saving import archive, codec, own_objects
from autoflow.saving.decoding import decode
from autoflow.saving.document import FORMAT, Document, Unreadable, check_format
from autoflow.saving.encoding import Encoder
from autoflow.saving.trying import try_out

_ITSELF = "autoflow-tabular"
# Those that users' pickles are most likely to depend on.
_LIBRARIES = (
    *(_ITSELF, "catboost", "lightgbm", "numpy", "pandas", "scikit-learn", "scipy"),
    *("skrub", "xgboost", "xgboost-cpu"),
)
_WAY_FORWARD = "load(path, fitted=False).refit(X, y) trains the same workflows anew."


class Saved(NamedTuple):
    settings: dict[str, Any]
    record: SearchResult
    fitted: Fitted | None


def save(
    path: str | os.PathLike[str], settings: Mapping[str, Any], record: SearchResult, fitted: Fitted
) -> None:
    entries: dict[str, Any] = {}
    pickles = []
    parts = {"record": {"settings": dict(settings), "record": record}, "fitted": fitted}
    for part, value in parts.items():
        encoder = Encoder()
        document = encoder.document(value)
        entries |= {f"{part}.json": document.text, f"{part}.bin": document.arrays}
        for own, data in zip(encoder.own, document.pickles):
            entries[name := f"{part}.{own['pickle']}.pkl"] = data
            pickles.append({"entry": name, "step": own["step"], "python": own["python"]})
    manifest = {"format_version": FORMAT, "libraries": _versions(), "pickles": pickles}
    archive.write(Path(path), manifest | _outline(record, fitted), entries)


def load(path: str | os.PathLike[str], fitted: bool, trusted: bool) -> Saved:
    if not Path(path).is_file():
        raise ValueError(f"{path}: there is no such file.")
    saved_with, has_record = "", False
    try:
        with archive.opened(Path(path), trusted) as file:
            reader = _reader_of(file, trusted)
            saved_with = _other_versions(file.manifest.get("libraries"))
            settings, record = reader.record()
            has_record = True
            saved = Saved(settings, record, reader.fitted() if fitted else None)
        _check(saved, trusted)
    except Unreadable as error:
        way_forward = f" Or else {_WAY_FORWARD}" if has_record else ""
        raise ValueError(f"{path} cannot be loaded. {error}{saved_with}{way_forward}") from error
    except ValueError as error:
        raise ValueError(
            f"{path} is cut short or damaged, or is no AutoFlow model "
            f"({str(error).rstrip('.')}). Copy it again, or save it anew."
        ) from error
    if saved_with and (own := codec.pickled(saved.fitted)):
        warnings.warn(
            f"{path} holds pickles of {', '.join(own)} from other library versions.{saved_with} "
            f"If it misbehaves, {_WAY_FORWARD}",
            AutoFlowWarning,
            stacklevel=3,
        )
    return saved


class _Reader(NamedTuple):
    file: archive.Archive
    trusted: bool

    def record(self) -> tuple[Any, Any]:
        value = self._part("record")
        if not isinstance(value, dict) or value.keys() != {"settings", "record"}:
            raise ValueError("record.json holds no settings and record")
        return value["settings"], value["record"]

    def fitted(self) -> Any:
        if not isinstance(fitted := self._part("fitted"), Fitted):
            raise ValueError("fitted.json holds no fitted model")
        return fitted

    def _part(self, part: str) -> Any:
        text, arrays = self.file.entry(f"{part}.json"), self.file.entry(f"{part}.bin")
        pickles: list[bytes] = []
        while (name := f"{part}.{len(pickles)}.pkl") in self.file.manifest["entries"]:
            pickles.append(self.file.entry(name))
        return decode(Document(text, arrays, pickles), self.trusted)


def _reader_of(file: archive.Archive, trusted: bool) -> Any:
    if check_format(file.manifest.get("format_version")) > 1:
        return _Reader(file, trusted)
    if not trusted:
        error = own_objects.not_trusted(["every step, as it is of format 1"])
        raise Unreadable(f"{error} Saving it again then writes it as data.")
    from autoflow.migrations.format1.models import Reader

    return Reader(file)


def _check(saved: Saved, trusted: bool) -> None:
    """Each part has checked itself. Whether they fit together shows when rows go through."""
    settings, record, fitted = saved
    if not isinstance(record, SearchResult) or not isinstance(record.manager, DataManager):
        raise ValueError("it holds no record of a search")
    if not isinstance(settings, dict) or not all(isinstance(name, str) for name in settings):
        raise ValueError("it holds no settings")
    if trusted or fitted is None:
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            _outline(record, fitted)
            try_out(fitted)
    except Exception as error:
        raise ValueError(f"its parts do not fit together: {error!s:.200}") from error


def _outline(record: SearchResult, fitted: Fitted) -> dict[str, Any]:
    classes = fitted.model.classes
    return {
        "task": record.manager.task,
        "target": str(record.target_name),
        "classes": None if classes is None else classes.tolist(),
        "metric": record.evidence.metric,
        "schema": [
            {"column": p.name, "kind": p.kind, "group": p.group}
            for p in fitted.model.schema.profiles
        ],
        "workflows": [
            {
                "trial": n,
                "weight": record.weights.get(n, 0),
                "best": n == record.best,
                "hdl": written(record.trials[n].settled()),
            }
            for n in dict.fromkeys([*record.members, record.best])
        ],
    }


def _other_versions(libraries: Any) -> str:
    now, then = _versions(), libraries if isinstance(libraries, dict) else {}
    changed = ", ".join(
        f"{name} {then[name]} (now {version})"
        for name, version in now.items()
        if name != _ITSELF and str(then.get(name, version)).split(".")[:2] != version.split(".")[:2]
    )
    return f" It was saved with {changed}." if changed else ""


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions

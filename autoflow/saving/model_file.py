"""Writes and reads a saved model, which is one zip file.

manifest.json                the format, library versions, checksums, and an outline for people
record.json, record.bin      the estimator's parameters, and what was searched and chosen
fitted.json, fitted.bin      the fitted steps and learners
record.N.pkl, fitted.N.pkl   users' objects
"""

from __future__ import annotations

import os
import platform
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

from autoflow.exceptions import AutoFlowWarning
from autoflow.saving import archive, codec, lookup
from autoflow.saving.decoding import decode
from autoflow.saving.document import FORMAT, Document, Unreadable, check_format
from autoflow.saving.encoding import Encoder

# Only training reads these settings, so a model predicts even if they cannot be unpickled.
TRAINING_SETTINGS = ("metric", "cv")

_OWN_PACKAGE = "autoflow-tabular"
# Users' pickles are most likely to depend on these.
_LIBRARIES = (
    *(_OWN_PACKAGE, "catboost", "lightgbm", "numpy", "pandas", "scikit-learn", "scipy"),
    *("skrub", "xgboost", "xgboost-cpu"),
)
_REFIT_HINT = "load(path, fitted=False, trusted=True).refit(X, y) trains the same workflows anew."


class Contents(NamedTuple):
    """What a file holds. `kind` is the estimator's name in `autoflow`."""

    kind: str
    settings: dict[str, Any]
    record: Any
    fitted: Any


def write(path: str | os.PathLike[str], contents: Contents, outline: Mapping[str, Any]) -> None:
    parts = {
        "record": {"settings": contents.settings, "record": contents.record},
        "fitted": contents.fitted,
    }
    entries: dict[str, Any] = {}
    pickles = []
    for part, value in parts.items():
        encoder = Encoder(as_pickles=True)
        document = encoder.document(value)
        entries |= {f"{part}.json": document.text, f"{part}.bin": document.arrays}
        for entry, data in zip(encoder.pickle_entries, document.pickles):
            name = f"{part}.{entry['pickle']}.pkl"
            entries[name] = data
            pickles.append({"entry": name, "step": entry["step"], "python": entry["python"]})
    manifest = {
        "format_version": FORMAT,
        "estimator": contents.kind,
        "libraries": _installed_versions(),
        "pickles": pickles,
    }
    archive.write(Path(path), manifest | dict(outline), entries)


def read(path: str | os.PathLike[str], fitted: bool, trusted: bool) -> tuple[Contents, Any]:
    """Return the contents, and the versions of the libraries that saved them."""
    if not Path(path).is_file():
        raise ValueError(f"{path}: there is no such file.")
    with explaining_errors(path), archive.opened(Path(path), trusted) as file:
        version = check_format(file.manifest.get("format_version"))
        libraries = file.manifest.get("libraries")
        if version == FORMAT:
            reader = Reader(file, trusted)
        else:
            reader = lookup.migration("model_files").reader_for(version, file, trusted)
        hint = ""
        try:
            settings, record = reader.settings_and_record()
            hint = f" Or else {_REFIT_HINT}"
            parts = reader.fitted() if fitted else None
        except Unreadable as error:
            raise Unreadable(f"{error}{_other_versions(libraries)}{hint}") from error
        return Contents(reader.kind(record), settings, record, parts), libraries


class Reader:
    """Reads the parts of a file of today's format."""

    def __init__(self, file: archive.Archive, trusted: bool) -> None:
        self.file, self.trusted = file, trusted

    def kind(self, record: Any) -> str:
        return str(self.file.manifest.get("estimator"))

    def settings_and_record(self) -> tuple[Any, Any]:
        value = decode(self._document("record"), self.trusted, TRAINING_SETTINGS)
        if value.keys() != {"settings", "record"}:
            raise ValueError("record.json holds no settings and record")
        return value["settings"], value["record"]

    def fitted(self) -> Any:
        if (fitted := decode(self._document("fitted"), self.trusted)) is None:
            raise ValueError("fitted.json holds no fitted model")
        return fitted

    def _document(self, part: str) -> Document:
        text, arrays = self.file.entry(f"{part}.json"), self.file.entry(f"{part}.bin")
        pickles: list[bytes] = []
        while (name := f"{part}.{len(pickles)}.pkl") in self.file.manifest["entries"]:
            pickles.append(self.file.entry(name))
        return Document(text, arrays, pickles)


@contextmanager
def explaining_errors(path: str | os.PathLike[str]) -> Iterator[None]:
    """Add the file's name to an error, and say whether the file is damaged or only unreadable."""
    try:
        yield
    except Unreadable as error:
        raise ValueError(f"{path} cannot be loaded. {error}") from error
    except ValueError as error:
        raise ValueError(
            f"{path} is cut short or damaged, or is no AutoFlow model "
            f"({str(error).rstrip('.')}). Copy it again, or save it anew."
        ) from error


def warn_of_other_libraries(
    path: str | os.PathLike[str], libraries: Any, contents: Contents
) -> None:
    """Data do not depend on library versions, but fitted objects of the user's may."""
    if (saved_with := _other_versions(libraries)) and (steps := codec.pickled(contents.fitted)):
        warnings.warn(
            f"{path} holds pickles of {', '.join(steps)} from other library versions.{saved_with} "
            f"If it misbehaves, {_REFIT_HINT}",
            AutoFlowWarning,
            stacklevel=3,
        )


def _other_versions(libraries: Any) -> str:
    """Return a sentence on the libraries whose minor version has changed, or "" if none has."""
    saved = libraries if isinstance(libraries, dict) else {}
    changed = ", ".join(
        f"{name} {saved[name]} (now {version})"
        for name, version in _installed_versions().items()
        if name != _OWN_PACKAGE and name in saved and _minor(saved[name]) != _minor(version)
    )
    return f" It was saved with {changed}." if changed else ""


def _minor(version: Any) -> list[str]:
    return str(version).split(".")[:2]


def _installed_versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions

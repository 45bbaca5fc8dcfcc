"""A saved model: one zip file.

manifest.json   the format, library versions, the schema, and the workflows as HDL
record.pkl      the estimator's parameters, and what was searched and chosen
fitted.pkl      the fitted steps and learners
"""

from __future__ import annotations

import json
import os
import platform
import warnings
import zipfile
import zlib
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from autoflow import pickling
from autoflow.hdl.workflow_space import written
from autoflow.outcome import Fitted, Record

FORMAT = 1
_LIBRARIES = (
    "autoflow-tabular",
    "catboost",
    "formulaic",
    "lightgbm",
    "numpy",
    "pandas",
    "scikit-learn",
    "scipy",
    "skrub",
    "xgboost",
    "xgboost-cpu",
)
_WAY_FORWARD = "load(path, fitted=False).refit(X, y) trains the same workflows anew."


def save(
    path: str | os.PathLike[str], settings: Mapping[str, Any], record: Record, fitted: Fitted
) -> None:
    parts = {
        "manifest.json": json.dumps(_manifest(record, fitted), indent=1, default=repr).encode(),
        "record.pkl": pickling.dumps((dict(settings), record)),
        "fitted.pkl": pickling.dumps(fitted),
    }
    with (
        pickling.replacing(Path(path)) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=3) as archive,
    ):
        for name, data in parts.items():
            archive.writestr(name, data)


def load(
    path: str | os.PathLike[str], fitted: bool
) -> tuple[dict[str, Any], Record, Fitted | None]:
    manifest, parts = _read(Path(path))
    now = _versions()
    changed = ", ".join(
        f"{name} {then} (now {now[name]})"
        for name, then in manifest["libraries"].items()
        if name != "autoflow-tabular" and now.get(name, then).split(".")[:2] != then.split(".")[:2]
    )
    saved_with = f" It was saved with {changed}." if changed else ""
    remedy = "Install the libraries, and define the classes, that it was saved with."
    try:
        settings, record = pickling.loads(parts["record.pkl"])
        remedy = f"Install the libraries that it was saved with, or let {_WAY_FORWARD}"
        model = pickling.loads(parts["fitted.pkl"]) if fitted else None
    except Exception as error:
        raise ValueError(
            f"{path} cannot be loaded ({type(error).__name__}: {error}).{saved_with} {remedy}"
        ) from error
    if changed and fitted:
        warnings.warn(
            f"{path} comes from other library versions.{saved_with} "
            f"If it misbehaves, {_WAY_FORWARD}",
            stacklevel=3,
        )
    return settings, record, model


def _read(path: Path) -> tuple[dict[str, Any], dict[str, bytes]]:
    if not path.is_file():
        raise ValueError(f"{path}: there is no such file.")
    try:
        with zipfile.ZipFile(path) as archive:
            manifest = json.loads(archive.read("manifest.json"))
            if manifest["format_version"] > FORMAT:
                raise ValueError(
                    f"{path} has format version {manifest['format_version']}, newer than this "
                    f"release's {FORMAT}. Upgrade AutoFlow."
                )
            return manifest, {name: archive.read(name) for name in ("record.pkl", "fitted.pkl")}
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, json.JSONDecodeError):
        raise ValueError(
            f"{path} is cut short or damaged, or is no AutoFlow model. "
            "Copy it again, or save it anew."
        ) from None


def _manifest(record: Record, fitted: Fitted) -> dict[str, Any]:
    classes = fitted.model.classes
    return {
        "format_version": FORMAT,
        "libraries": _versions(),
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


def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for name in _LIBRARIES:
        with suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions

"""A zip file whose manifest gives the size and checksum of each other entry."""

from __future__ import annotations

import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from typing import Any

from hdl.writing import replacing

MANIFEST = "manifest.json"
# An untrusted file may unpack to this many times its size, plus `_ALWAYS_BYTES`.
_MOST_INFLATION = 100
_ALWAYS_BYTES = 32_000_000
_ZIP_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, RuntimeError, OSError)


def write(path: Path, manifest: Mapping[str, Any], entries: Mapping[str, Any]) -> None:
    """Write the file whole or not at all. Equal contents give an equal file."""
    checksums = {
        name: {"bytes": len(data), "sha256": sha256(data).hexdigest()}
        for name, data in entries.items()
    }
    text = json.dumps({**manifest, "entries": checksums}, indent=1, default=_described)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, data in {MANIFEST: text.encode(), **entries}.items():
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, compresslevel=6)


class Archive:
    """Reads the entries, and raises ValueError for all that is wrong with the file."""

    def __init__(self, archive: zipfile.ZipFile, most_bytes: float) -> None:
        self._archive, self._bytes_left = archive, most_bytes
        try:
            self.manifest: dict[str, Any] = {**json.loads(self.unchecked_entry(MANIFEST))}
        except (TypeError, RecursionError):
            raise ValueError("its manifest is no table of names and values") from None

    def entry(self, name: str) -> bytes:
        try:
            size, checksum = (self.manifest["entries"][name][key] for key in ("bytes", "sha256"))
        except (KeyError, TypeError):
            raise ValueError(f"its manifest does not list {name}") from None
        if size != self._info(name).file_size:
            raise ValueError(f"{name} is not of the size that the manifest gives")
        data = self.unchecked_entry(name)
        if checksum != sha256(data).hexdigest():
            raise ValueError(f"{name} does not match its checksum")
        return data

    def unchecked_entry(self, name: str) -> bytes:
        info = self._info(name)
        self._bytes_left -= info.file_size
        if self._bytes_left < 0:
            raise ValueError(f"{name} claims {info.file_size:,} bytes, far more than the file has")
        if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError(f"{name} is not compressed as AutoFlow does it")
        # With no size, a read would unpack all that is there, whatever the header says.
        with _as_value_error(), self._archive.open(info) as entry:
            return entry.read(info.file_size + 1)

    def _info(self, name: str) -> zipfile.ZipInfo:
        try:
            return self._archive.getinfo(name)
        except KeyError:
            raise ValueError(f"it has no {name}") from None


@contextmanager
def opened(path: Path, trusted: bool) -> Iterator[Archive]:
    # Deflate cannot shrink anything by more than 1,032 to 1.
    most = _ALWAYS_BYTES + path.stat().st_size * (1_032 if trusted else _MOST_INFLATION)
    with path.open("rb") as file:
        with _as_value_error():
            archive = zipfile.ZipFile(file)
        yield Archive(archive, most)


@contextmanager
def _as_value_error() -> Iterator[None]:
    try:
        yield
    except _ZIP_ERRORS as error:
        raise ValueError(str(error) or "it ends too early") from error


def _described(value: Any) -> str:
    try:
        return repr(value)
    except AttributeError:  # A user's estimator, pickled before its library gave it a parameter.
        return type(value).__name__

"""Finds the files of a pretrained sentence encoder, in a folder or from the Hugging Face Hub."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from hashlib import blake2b, file_digest
from pathlib import Path
from typing import NamedTuple

from autoflow import extras
from autoflow.components.base import hub
from autoflow.components.base.hub import Unavailable
from autoflow.components.text.recipe import POOLING_FILE, SETTINGS_FILES

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"
DEFAULT_COMMIT = "751bff37182d3f1213fa05d7196b954e230abad9"
TOKENIZER_FILE = "tokenizer.json"
# The places where a repository or a folder may keep the network, in order of preference.
_NETWORK_FILES = ("onnx/model.onnx", "model.onnx")
# A large ONNX file keeps its weights in other files, and names each in such a protobuf entry.
_EXTERNAL_DATA = re.compile(rb"\n\x08location\x12([\x01-\x7f])")
# This keeps a folder's revision from being taken for a commit on the hub.
_FOLDER_PREFIX = "folder-"


class EncoderFiles(NamedTuple):
    folder: Path
    network: Path
    # The commit on the hub, or a digest of a folder's files.
    revision: str


def find(model: str, revision: str | None = None, with_settings: bool = True) -> EncoderFiles:
    """Look in a folder, then in the hub's cache, and only then on the hub.

    `with_settings` demands the pooling settings too, which a fitted step has saved already.
    """
    _require_extra()
    if Path(model).is_dir():
        return _in_folder(Path(model), revision)
    if model == DEFAULT_MODEL:
        # It has no pooling settings. A copy of `main` in the cache spares a download.
        with_settings = False
        if revision is None and (_in_cache(model, DEFAULT_COMMIT) or not _in_cache(model, None)):
            revision = DEFAULT_COMMIT
    files = _in_cache(model, revision)
    if files and (not with_settings or hub.is_settled(model, files.revision, POOLING_FILE)):
        return files
    # A revision that is partly in the cache is completed at the same commit.
    if folder := hub.cached(model, revision, TOKENIZER_FILE):
        revision = folder.name
    return _downloaded(model, revision)


def check_is_here(model: str, revision: str) -> None:
    """Refuse an absent model whose name may be a folder's, and so must not go to the hub."""
    _require_extra()
    if not Path(model).is_dir() and not _in_cache(model, revision):
        raise Unavailable(
            f"The sentence encoder {model!r} is neither a folder, seen from {str(Path.cwd())!r}, "
            "nor in the Hugging Face cache. If it is a model on the hub, download it once: "
            f"hf download {model} --revision {revision}"
        )


def _require_extra() -> None:
    if not extras.is_installed("text"):
        raise Unavailable(f"encode.sentence {extras.install_hint('text')}")


def _in_folder(folder: Path, revision: str | None) -> EncoderFiles:
    network = _network_in(folder)
    needed = [network or folder / _NETWORK_FILES[1], folder / TOKENIZER_FILE]
    needed += _external_data(network) if network else []
    if missing := [path.name for path in needed if not path.is_file()]:
        raise Unavailable(f"The sentence encoder in {str(folder)!r} lacks {' and '.join(missing)}.")
    found = _FOLDER_PREFIX + _digest(needed)
    # A revision with no prefix is the digest that format 2 saved, of the first two files.
    if revision not in (None, found) and revision != _digest(needed[:2]):
        raise Unavailable(
            f"The sentence encoder in {str(folder)!r} has changed: its revision is {found}, not "
            f"{revision}. Put the earlier files back, or fit the model again."
        )
    return EncoderFiles(folder, needed[0], found)


def _in_cache(model: str, revision: str | None) -> EncoderFiles | None:
    folder = hub.cached(model, revision, TOKENIZER_FILE)
    network = _network_in(folder) if folder else None
    if folder and network and all(path.is_file() for path in _external_data(network)):
        return EncoderFiles(folder, network, folder.name)
    return None


def _downloaded(model: str, revision: str | None) -> EncoderFiles:
    hub.download(model, revision, _files_to_download(model, revision))
    if files := _in_cache(model, revision):
        return files
    raise Unavailable(
        f"{model!r} on the Hugging Face Hub lacks {_NETWORK_FILES[0]} or {TOKENIZER_FILE}. "
        "Choose a model that has both, or export this one to ONNX in a folder."
    )


def _files_to_download(model: str, revision: str | None) -> Iterator[str]:
    """Yield the files to download. Each choice depends on the files that have arrived so far."""
    yield from SETTINGS_FILES
    for network in _NETWORK_FILES:
        yield network
        if folder := hub.cached(model, revision, network):
            for path in _external_data(folder / network):
                yield path.relative_to(folder).as_posix()
            break
    # The tokenizer comes last, so that an interrupted download does not count as complete.
    yield TOKENIZER_FILE


def _network_in(folder: Path) -> Path | None:
    return next((folder / name for name in _NETWORK_FILES if (folder / name).is_file()), None)


def _external_data(network: Path) -> list[Path]:
    """Return the files that hold the network's weights, if it does not hold them itself."""
    names = _external_names(network.resolve(), network.stat().st_mtime_ns)
    return [network.parent / name for name in names]


def _digest(files: list[Path]) -> str:
    digests = (_file_digest(path.resolve(), path.stat().st_mtime_ns) for path in files)
    return blake2b(b"".join(digests), digest_size=20).hexdigest()


# In these two, the time of modification is only part of the cache's key.
@lru_cache(maxsize=8)
def _external_names(network: Path, modified: int) -> list[str]:
    data = network.read_bytes()
    entries = _EXTERNAL_DATA.finditer(data)
    names = {data[entry.end() : entry.end() + ord(entry[1])] for entry in entries}
    return sorted(name.decode(errors="replace") for name in names)


@lru_cache(maxsize=1_024)
def _file_digest(path: Path, modified: int) -> bytes:
    with path.open("rb") as file:
        return file_digest(file, "sha256").digest()

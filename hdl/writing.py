"""The one way in which a file is written: whole or not at all, and text as UTF-8."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[IO[bytes]]:
    """Open a file that takes the place of `path` only once it is whole and on disk."""
    if Path(path).exists() and not Path(path).is_file():  # A device or pipe cannot be replaced.
        with open(path, "wb") as file:
            yield file
        return
    target = Path(path).resolve()  # A symbolic link stays a link.
    if not target.parent.is_dir():
        raise FileNotFoundError(f"{path}: the folder does not exist.")
    draft = target.with_name(f".{target.name[:50]}.{uuid.uuid4().hex[:8]}.draft")
    try:
        with open(draft, "xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def write_bytes(path: str | os.PathLike[str], data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def write_text(path: str | os.PathLike[str], text: str) -> None:
    write_bytes(path, text.encode())

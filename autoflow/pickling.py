"""Pickles that outlive a rename, and files that are never half written."""

from __future__ import annotations

import io
import os
import pickle
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import cloudpickle

# Where a class or function that stored files mention now lives: (module, name) -> (module, name).
# The golden files in the tests fail to load until a rename is entered here.
MOVED: dict[tuple[str, str], tuple[str, str]] = {
    ("autoflow.model.outcome", name): ("autoflow.outcome", name) for name in ("Record", "Fitted")
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(*MOVED.get((module, name), (module, name)))


def dumps(value: Any) -> bytes:
    """Takes lambdas, and classes that were defined in a notebook."""
    return cloudpickle.dumps(value, protocol=5)


def loads(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` only once it is whole and on disk."""
    draft = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.draft")
    try:
        with open(draft, "xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)

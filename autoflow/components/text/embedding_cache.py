"""Embeds each distinct text once in a search, for all its trials, folds and workers.

The vectors are in an SQLite file. A worker claims a batch before it embeds it, so workers that need
the same texts share the work, and what a stopped trial had embedded is not lost.
"""

from __future__ import annotations

import sqlite3
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from contextvars import ContextVar
from hashlib import blake2b
from pathlib import Path

import numpy as np

from autoflow.components.text.pretrained import Network

_LOCK_SECONDS = 60

_folder: ContextVar[str | None] = ContextVar("embeddings", default=None)


@contextmanager
def kept() -> Iterator[str]:
    """Cache vectors until the block ends. Other processes pass the yielded folder to `using`."""
    temporary = tempfile.TemporaryDirectory(prefix="autoflow-", ignore_cleanup_errors=True)
    with temporary as folder, using(folder):
        yield folder


@contextmanager
def using(folder: str | None) -> Iterator[None]:
    """Use the cache in `folder`. A worker on another machine cannot see it, and caches nothing."""
    token = _folder.set(folder if folder and Path(folder).is_dir() else None)
    try:
        yield
    finally:
        _folder.reset(token)


def embed(network: Network, texts: Sequence[str]) -> np.ndarray:
    """Return the (n_texts, width) vectors of `texts`, from the cache where it has them."""
    vectors: dict[str, np.ndarray] = {}
    # A single row is embedded afresh, since the search times one to learn what predicting costs.
    if (folder := _folder.get()) and len(texts) > 1:
        file = Path(folder, "vectors.db")
        with closing(sqlite3.connect(file, timeout=_LOCK_SECONDS)) as connection:
            vectors = _SharedVectors(connection, network).embed(texts)
    # This includes the batch that another worker has claimed and not finished.
    for batch in network.batches([text for text in texts if text not in vectors]):
        vectors.update(zip(batch, network(list(batch.values()))))
    return np.array([vectors[text] for text in texts])


class _SharedVectors:
    """The table of vectors. A worker claims a text by adding its row with no vector yet."""

    def __init__(self, connection: sqlite3.Connection, network: Network) -> None:
        self.connection, self.network = connection, network
        connection.execute("PRAGMA synchronous = OFF")
        connection.execute("CREATE TABLE IF NOT EXISTS vectors (key BLOB PRIMARY KEY, vector BLOB)")

    def embed(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        """Embed the texts that nobody has claimed, and return all vectors that are ready."""
        found = self._read(texts)
        missing = [text for text in texts if text not in found]
        for batch in self.network.batches(missing):
            if claimed := self._claim(list(batch)):
                self._write(claimed, self.network([batch[text] for text in claimed]))
        return found | self._read(missing)

    def _read(self, texts: Sequence[str]) -> dict[str, np.ndarray]:
        query = "SELECT vector FROM vectors WHERE key = ? AND vector IS NOT NULL"
        with self.connection:
            self.connection.execute("BEGIN")
            rows = [self.connection.execute(query, [self._key(t)]).fetchone() for t in texts]
        return {text: np.frombuffer(row[0], np.float32) for text, row in zip(texts, rows) if row}

    def _claim(self, texts: Sequence[str]) -> list[str]:
        query = "INSERT OR IGNORE INTO vectors VALUES (?, NULL)"
        with self.connection:
            return [t for t in texts if self.connection.execute(query, [self._key(t)]).rowcount]

    def _write(self, texts: Sequence[str], vectors: np.ndarray) -> None:
        rows = [(vector.tobytes(), self._key(text)) for text, vector in zip(texts, vectors)]
        with self.connection:
            self.connection.executemany("UPDATE vectors SET vector = ? WHERE key = ?", rows)

    def _key(self, text: str) -> bytes:
        identity = f"{self.network.key} {text}".encode(errors="replace")
        return blake2b(identity, digest_size=16).digest()

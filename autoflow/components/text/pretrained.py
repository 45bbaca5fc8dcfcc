"""Finds, downloads and runs a pretrained sentence encoder. It needs the extra `text`."""

from __future__ import annotations

import json
import logging
from collections.abc import Iterator, Sequence
from functools import lru_cache
from hashlib import blake2b, file_digest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from autoflow import extras

# Where repositories and folders keep the network, in order of preference.
_NETWORKS = ("onnx/model.onnx", "model.onnx")
_TOKENIZER, _POOLING, _CONFIG = "tokenizer.json", "1_Pooling/config.json", "config.json"
_HUB_SECONDS = 10
_TOKENS_AT_ONCE = 512
_ONLY_FATAL_MESSAGES = 4

logger = logging.getLogger("autoflow")


class Unavailable(ValueError):
    """The encoder is not on this machine, and cannot be fetched."""


class Files(NamedTuple):
    folder: Path
    # The hub's commit, or a digest of a folder's files.
    revision: str


def find(model: str, revision: str | None = None) -> Files:
    """The network is used only for a model that is neither a folder nor in the hub's cache."""
    if not extras.is_installed("text"):
        raise Unavailable(f"encode.sentence {extras.install_hint('text')}")
    if Path(model).is_dir():
        return _in_folder(Path(model), revision)
    try:
        return _in_cache(model, revision) or _downloaded(model, revision)
    except Unavailable:
        raise
    except Exception as error:  # the hub's client raises those of its HTTP library too
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
        raise Unavailable(
            f"The sentence encoder {model!r} is no folder, is not in the Hugging Face cache, and "
            f"could not be downloaded ({cause}). Connect once, or give a folder as `model`."
        ) from error


def _in_folder(folder: Path, revision: str | None) -> Files:
    network = _network_in(folder)
    if network is None or not (folder / _TOKENIZER).is_file():
        raise Unavailable(f"The folder {str(folder)!r} needs {_TOKENIZER} and {_NETWORKS[1]}.")
    files = (network.resolve(), (folder / _TOKENIZER).resolve())
    found = _digest(tuple((file, file.stat().st_mtime_ns) for file in files))
    if revision not in (None, found):
        raise Unavailable(
            f"The sentence encoder in {str(folder)!r} has changed: its revision is {found}, not "
            f"{revision}. Put the earlier files back, or fit the model again."
        )
    return Files(folder, found)


def _in_cache(model: str, revision: str | None) -> Files | None:
    from huggingface_hub import try_to_load_from_cache

    # It is fetched last, so the other files are there if it is.
    tokenizer = try_to_load_from_cache(model, _TOKENIZER, revision=revision)
    if not isinstance(tokenizer, str) or not _network_in(folder := Path(tokenizer).parent):
        return None
    return Files(folder, folder.name)


def _downloaded(model: str, revision: str | None) -> Files:
    from huggingface_hub import hf_hub_download, model_info
    from rich.console import Console

    about = model_info(model, revision=revision, timeout=_HUB_SECONDS)
    held = {file.rfilename for file in about.siblings or ()}
    networks = [name for name in _NETWORKS if name in held]
    if not networks or _TOKENIZER not in held:
        raise Unavailable(
            f"{model!r} on the Hugging Face Hub lacks {_NETWORKS[0]} or {_TOKENIZER}. "
            "Choose a model that has both, or export this one to ONNX in a folder."
        )
    notice = f"Downloading the sentence encoder {model} from the Hugging Face Hub, into its cache."
    logger.info(notice)
    Console(stderr=True, markup=False, highlight=False, soft_wrap=True).print(notice)
    for name in (*held & {_POOLING, _CONFIG, f"{networks[0]}_data"}, networks[0], _TOKENIZER):
        folder = Path(hf_hub_download(model, name, revision=revision)).parent
    return Files(folder, folder.name)


def _network_in(folder: Path) -> Path | None:
    return next((folder / name for name in _NETWORKS if (folder / name).is_file()), None)


@lru_cache(maxsize=8)
def _digest(files: tuple[tuple[Path, int], ...]) -> str:
    whole = blake2b(digest_size=20)
    for path, _ in files:
        with path.open("rb") as file:
            whole.update(file_digest(file, "sha256").digest())
    return whole.hexdigest()


class Network:
    """Runs in the calling thread, and any number of threads may call it at once."""

    def __init__(self, files: Files, max_tokens: int) -> None:
        import onnxruntime as ort
        from tokenizers import Tokenizer, Truncation

        options = ort.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = _ONLY_FATAL_MESSAGES
        options.enable_mem_pattern = False
        self._session = ort.InferenceSession(
            _network_in(files.folder), options, providers=["CPUExecutionProvider"]
        )
        self._by_first_token = _settings(files.folder / _POOLING).get("pooling_mode_cls_token")
        # RoBERTa and its kin keep two of their positions for padding.
        positions = _settings(files.folder / _CONFIG).get("max_position_embeddings", np.inf) - 2
        self._max_tokens = int(min(max_tokens, positions))
        tokenizer = Tokenizer.from_file(files.folder / _TOKENIZER)
        tokenizer.padding, tokenizer.truncation = None, Truncation(self._max_tokens)
        self._tokenizer = tokenizer.compile()
        self.key = f"{files.revision} {self._max_tokens}"

    def batches(self, texts: Sequence[str]) -> Iterator[dict[str, list[int]]]:
        """Texts with their tokens. A batch is of one length, so that no row has padding."""
        by_length: dict[int, list[tuple[str, list[int]]]] = {}
        for text in texts:
            start = text[: 20 * self._max_tokens].encode(errors="replace").decode()
            tokens = self._tokenizer.encode(start).ids or [0]
            by_length.setdefault(len(tokens), []).append((text, tokens))
        for length, alike in by_length.items():
            size = max(1, _TOKENS_AT_ONCE // length)
            yield from (dict(alike[at : at + size]) for at in range(0, len(alike), size))

    def __call__(self, tokens: Sequence[list[int]]) -> np.ndarray:
        """A vector of length 1 for each row."""
        ids = np.array(tokens, np.int64)
        given = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        inputs = {i.name: given.get(i.name, np.zeros_like(ids)) for i in self._session.get_inputs()}
        names = [output.name for output in self._session.get_outputs()]
        wanted = "sentence_embedding" if "sentence_embedding" in names else names[0]
        vectors = self._session.run([wanted], inputs)[0].astype(np.float32)
        if vectors.ndim == 3:
            vectors = vectors[:, 0] if self._by_first_token else vectors.mean(axis=1)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


@lru_cache(maxsize=2)
def network(files: Files, max_tokens: int) -> Network:
    """One for all the steps of a process that use the same encoder."""
    return Network(files, max_tokens)


def _settings(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}

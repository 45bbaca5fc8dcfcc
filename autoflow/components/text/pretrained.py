"""Runs a pretrained sentence encoder on ONNX Runtime. It needs the extra `text`."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np

from autoflow import onnx
from autoflow.components.base.hub import Unavailable
from autoflow.components.text.encoder_files import TOKENIZER_FILE, EncoderFiles
from autoflow.components.text.recipe import Recipe

_TOKENS_PER_BATCH = 512
# A text is cut to this many characters for each token before it is tokenized, to bound the work.
_MAX_CHARACTERS_PER_TOKEN = 20
_POOLED_OUTPUT = "sentence_embedding"
_KNOWN_INPUTS = {"input_ids", "attention_mask", "token_type_ids", "position_ids"}


class Network:
    """A tokenizer and its network. It runs in the calling thread, and threads may share it."""

    def __init__(self, files: EncoderFiles, recipe: Recipe) -> None:
        from tokenizers import Tokenizer, Truncation

        self._recipe = recipe
        self._session = onnx.inference_session(files.network, optimize=True)
        self._inputs = [node.name for node in self._session.get_inputs()]
        outputs = [node.name for node in self._session.get_outputs()]
        self._output = _POOLED_OUTPUT if _POOLED_OUTPUT in outputs else outputs[0]
        tokenizer = Tokenizer.from_file(files.folder / TOKENIZER_FILE)
        tokenizer.padding, tokenizer.truncation = None, Truncation(recipe.max_tokens)
        self._tokenizer = tokenizer.compile()
        # Networks with equal keys give equal vectors.
        self.key = f"{files.revision} {recipe}"

    def check(self) -> None:
        """Refuse a network whose vectors would differ from those of sentence-transformers."""
        if unknown := set(self._inputs) - _KNOWN_INPUTS:
            raise Unavailable(
                f"The sentence encoder needs the input {min(unknown)!r}, which encode.sentence "
                "cannot give. Export it to ONNX for feature extraction, with no cache of past keys."
            )
        if self._recipe.other_modules and self._output != _POOLED_OUTPUT:
            raise Unavailable(
                f"The sentence encoder has a module {self._recipe.other_modules[0]} that its ONNX "
                f"file lacks. Export the whole model, with the output {_POOLED_OUTPUT!r}."
            )

    def batches(self, texts: Sequence[str]) -> Iterator[dict[str, list[int]]]:
        """Yield texts with their token ids, in batches of equal length that need no padding."""
        by_length: dict[int, list[tuple[str, list[int]]]] = {}
        for text in texts:
            tokens = self._tokenize(text)
            by_length.setdefault(len(tokens), []).append((text, tokens))
        for length, pairs in by_length.items():
            size = max(1, _TOKENS_PER_BATCH // length)
            for start in range(0, len(pairs), size):
                yield dict(pairs[start : start + size])

    def _tokenize(self, text: str) -> list[int]:
        recipe = self._recipe
        text = recipe.prompt + text[: _MAX_CHARACTERS_PER_TOKEN * recipe.max_tokens]
        text = text.lower() if recipe.lowercase else text
        # The tokenizer refuses lone surrogates, and the network refuses a text of no tokens.
        return self._tokenizer.encode(text.encode(errors="replace").decode()).ids or [0]

    def __call__(self, tokens: Sequence[list[int]]) -> np.ndarray:
        """Map (n_texts, n_tokens) token ids to (n_texts, width) vectors of length 1."""
        ids = np.array(tokens, np.int64)
        zeros = np.zeros_like(ids)
        arrays = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
        if self._recipe.first_position is not None:
            arrays["position_ids"] = zeros + self._recipe.first_position + np.arange(ids.shape[1])
        inputs = {name: arrays.get(name, zeros) for name in self._inputs}
        vectors = self._session.run([self._output], inputs)[0].astype(np.float32)
        if vectors.ndim == 3:
            vectors = self._recipe.pool(vectors)
        return vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)


@lru_cache(maxsize=2)
def network(files: EncoderFiles, recipe: Recipe) -> Network:
    """Return the one `Network` that all steps of this process share for an encoder."""
    return Network(files, recipe)

"""How a pretrained network's token vectors become one vector, as sentence-transformers does it."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from autoflow.components.base.hub import Unavailable
from autoflow.records import record

POOLING_FILE = "1_Pooling/config.json"
_MODULES, _NETWORK = "modules.json", "config.json"
_TRANSFORMER, _PROMPTS = "sentence_bert_config.json", "config_sentence_transformers.json"
SETTINGS_FILES = (_MODULES, _NETWORK, _TRANSFORMER, _PROMPTS, POOLING_FILE)

# Each maps (n_texts, n_tokens, width) to (n_texts, width). A batch never has padding.
_POOLERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "cls": lambda tokens: tokens[:, 0],
    "max": lambda tokens: tokens.max(axis=1),
    "mean": lambda tokens: tokens.mean(axis=1),
    "mean_sqrt_len_tokens": lambda tokens: tokens.sum(axis=1) / tokens.shape[1] ** 0.5,
    "weightedmean": lambda tokens: np.average(tokens, 1, np.arange(1, tokens.shape[1] + 1)),
    "lasttoken": lambda tokens: tokens[:, -1],
}
# Older pooling files have a flag `pooling_mode_<key>` for each mode.
_POOLING_FLAGS = {
    "cls_token": "cls",
    "max_tokens": "max",
    "mean_tokens": "mean",
    "mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "weightedmean_tokens": "weightedmean",
    "lasttoken": "lasttoken",
}
_STANDARD_MODULES = {"Transformer", "Pooling", "Normalize"}
# These architectures count positions from just after the padding token's id.
_POSITIONS_AFTER_PADDING = ("roberta", "camembert", "mpnet", "longformer", "data2vec-text", "xmod")


@record("sentence recipe")
@dataclass(frozen=True)
class Recipe:
    """An encoder's settings. A fitted step saves them, so that it never depends on their files."""

    max_tokens: int
    # The results of several modes are concatenated.
    pooling: tuple[str, ...]
    # The first of the `position_ids`, for a network that takes them. With None they are all zero.
    first_position: int | None = None
    prompt: str = ""
    lowercase: bool = False
    # Modules after the pooling, such as "Dense". They work only if the network includes them.
    other_modules: tuple[str, ...] = ()

    @classmethod
    def read(cls, folder: Path, max_tokens: int) -> Recipe:
        """Read the settings files of sentence-transformers, any of which may be absent."""
        network, transformer = _settings(folder / _NETWORK), _settings(folder / _TRANSFORMER)
        modules = {m["type"].rpartition(".")[2]: m["path"] for m in _settings(folder / _MODULES)}
        pooling_file = folder / POOLING_FILE
        if "Pooling" in modules:
            pooling_file = folder / modules["Pooling"] / "config.json"
            if not pooling_file.is_file():
                raise Unavailable(f"The sentence encoder lacks its file {str(pooling_file)!r}.")
        pooling, prompts = _settings(pooling_file), _settings(folder / _PROMPTS)
        prompt = (prompts.get("prompts") or {}).get(prompts.get("default_prompt_name")) or ""
        if prompt and not pooling.get("include_prompt", True):
            raise Unavailable(
                "The sentence encoder leaves its prompt out of the pooling, which encode.sentence "
                "cannot do. Choose another model."
            )
        first_position = 0
        if any(name in network.get("model_type", "") for name in _POSITIONS_AFTER_PADDING):
            first_position = network.get("pad_token_id", 1) + 1
        recipe = cls(
            min(max_tokens, transformer.get("max_seq_length") or _max_length(network)),
            _pooling_modes(pooling),
            first_position,
            prompt,
            bool(transformer.get("do_lower_case")),
            tuple(sorted(modules.keys() - _STANDARD_MODULES)),
        )
        recipe.check_saved()
        return recipe

    @classmethod
    def of_format_2(cls, folder: Path, max_tokens: int) -> Recipe:
        """Return the settings that a step was fitted with if its file holds none."""
        uses_first_token = _settings(folder / POOLING_FILE).get("pooling_mode_cls_token")
        max_tokens = min(max_tokens, _max_length(_settings(folder / _NETWORK)))
        return cls(max_tokens, ("cls",) if uses_first_token else ("mean",))

    def check_saved(self) -> None:
        if not self.pooling or not set(self.pooling) <= _POOLERS.keys():
            raise Unavailable(
                f"The sentence encoder's pooling is {self.pooling}, and encode.sentence knows only "
                f"{', '.join(_POOLERS)}."
            )

    def pool(self, tokens: np.ndarray) -> np.ndarray:
        return np.hstack([_POOLERS[mode](tokens) for mode in self.pooling], dtype=np.float32)


def _pooling_modes(settings: dict[str, Any]) -> tuple[str, ...]:
    flagged = [mode for key, mode in _POOLING_FLAGS.items() if settings.get(f"pooling_mode_{key}")]
    modes = settings.get("pooling_mode") or flagged or "mean"
    return (modes,) if isinstance(modes, str) else tuple(modes)


def _max_length(network: dict[str, Any]) -> int:
    """RoBERTa and similar architectures reserve two of their positions for padding."""
    return int(network.get("max_position_embeddings", 2**31)) - 2


def _settings(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}

"""From one workflow's probabilities to its labels."""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np


def decide(probabilities: np.ndarray, scales: np.ndarray | None) -> np.ndarray:
    """Each row's position in the classes: that of the highest probability times its scale."""
    if probabilities.shape[1] == 2:
        return (probabilities[:, 1] > threshold_of(scales, 2)).astype(int)
    return (probabilities if scales is None else probabilities * scales).argmax(axis=1)


def threshold_of(scales: np.ndarray | None, n_classes: int) -> float:
    if n_classes != 2:
        raise AttributeError(f"A threshold is for two classes, and there are {n_classes}.")
    return 0.5 if scales is None else float(scales[0] / np.sum(scales))


def scales_at(threshold: Any, n_classes: int) -> np.ndarray:
    if n_classes != 2:
        raise ValueError(f"A threshold is for two classes, and there are {n_classes}.")
    if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
        raise ValueError(f"A threshold is a probability from 0 to 1, not {threshold!r}.")
    return np.array([float(threshold), 1 - float(threshold)])

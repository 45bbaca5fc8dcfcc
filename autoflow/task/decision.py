"""Turns probabilities into labels. Every estimator, pipeline and ONNX file decides here.

A decision rule is held as class scales: a row's label is the class whose probability, times its
scale, is highest. For two classes that is the same as a threshold. `positive` is the position of
the class that the threshold is about.
"""

from __future__ import annotations

from numbers import Real
from typing import Any

import numpy as np


def decide(probabilities: np.ndarray, scales: np.ndarray | None, positive: int) -> np.ndarray:
    """Return each row's position in the classes, from probabilities of shape (rows, classes)."""
    if probabilities.shape[1] != 2:
        return np.argmax(probabilities if scales is None else probabilities * scales, axis=1)
    is_flagged = (probabilities[:, positive] > threshold_of(scales, 2, positive)).astype(np.int64)
    return is_flagged if positive == 1 else 1 - is_flagged


def threshold_of(scales: np.ndarray | None, n_classes: int, positive: int) -> float:
    """Return the probability of the positive class above which it is predicted."""
    if n_classes != 2:
        raise AttributeError(f"A threshold needs two classes, and there are {n_classes}.")
    return 0.5 if scales is None else float(scales[1 - positive] / np.sum(scales))


def scales_at(threshold: Any, n_classes: int, positive: int) -> np.ndarray:
    """Return the class scales that predict the positive class above this probability."""
    if n_classes != 2:
        raise ValueError(f"A threshold needs two classes, and there are {n_classes}.")
    if not isinstance(threshold, Real) or not 0 <= float(threshold) <= 1:
        raise ValueError(f"A threshold is a probability from 0 to 1, not {threshold!r}.")
    scales = np.full(2, float(threshold))
    scales[positive] = 1 - float(threshold)
    return scales

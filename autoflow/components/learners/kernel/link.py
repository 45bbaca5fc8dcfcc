"""Calibrates a kernel's least-squares scores into class probabilities."""

from __future__ import annotations

import numpy as np

from autoflow.task.task import softmax


def linked(scores: np.ndarray, softness: float, power: float) -> np.ndarray:
    """Map scores of shape (rows, classes) to probabilities.

    A small `softness` clips the scores at zero and normalises them. A large one takes their
    softmax.
    """
    return softmax(power * np.log(_softplus(np.maximum(scores / softness, -30))))


def _softplus(values: np.ndarray) -> np.ndarray:
    # ONNX has no log1p, and far below zero the plain sum would lose the digits that matter.
    return np.where(values < -15, np.exp(np.minimum(values, 0)), np.logaddexp(0.0, values))


def fit_link(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """Find the softness and the power of `linked` that minimise the log loss."""
    from scipy.optimize import minimize

    def loss(logs: np.ndarray) -> float:
        truth = linked(scores, *np.exp(logs))[np.arange(len(labels)), labels]
        return -np.average(np.log(truth + 1e-6), weights=weights)

    options = {
        "xatol": 0.05,
        "fatol": 1e-4,
        "initial_simplex": [[-2.3, 0.3], [-1.5, 0.3], [-2.3, 0.9]],
    }
    found = minimize(
        loss, [-2.3, 0.3], method="Nelder-Mead", bounds=[(-4, 1), (-2, 3)], options=options
    )
    return float(np.exp(found.x[0])), float(np.exp(found.x[1]))

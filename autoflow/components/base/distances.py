"""Distances to kept rows, which the kernel, the neighbours and places share."""

from __future__ import annotations

from typing import Any

import numpy as np

from autoflow import onnx


def padded(points: np.ndarray) -> np.ndarray:
    """With two more columns, one matrix product gives squared distances."""
    return np.column_stack([-2 * points, (points**2).sum(axis=1), np.ones(len(points))])


def squared_distances(rows: Any, padded_points: np.ndarray) -> Any:
    """Rounding may leave them a little below zero."""
    lengths = (rows * rows).sum(axis=1, keepdims=True)
    return np.hstack([rows, np.ones_like(lengths), lengths]) @ padded_points.T


def nearest(rows: Any, points: np.ndarray, count: int) -> tuple[Any, Any]:
    """For each row, the distances and positions of its nearest points, in no set order."""
    squared, positions = onnx.smallest(squared_distances(rows, padded(points)), count)
    return np.sqrt(np.maximum(squared, 0.0)), positions


def closeness(distances: Any) -> Any:
    """Falls to zero at the last neighbour, so that rounding cannot make a prediction jump."""
    farthest = np.maximum(distances.max(axis=1, keepdims=True), 1e-6)
    return np.maximum(1 - 1e-5 - distances / farthest, 0.0)

"""Euclidean distances from new rows to stored points, in code that can be traced to ONNX."""

from __future__ import annotations

from typing import Any

import numpy as np

from autoflow import onnx


def padded(points: np.ndarray) -> np.ndarray:
    """Prepare points for `squared_distances`, which then needs only one matrix product."""
    return np.column_stack([-2 * points, (points**2).sum(axis=1), np.ones(len(points))])


def squared_distances(rows: Any, padded_points: np.ndarray) -> Any:
    """Return a matrix of shape (rows, points). Rounding may leave entries slightly negative."""
    lengths = (rows * rows).sum(axis=1, keepdims=True)
    return np.hstack([rows, np.ones_like(lengths), lengths]) @ padded_points.T


def nearest(rows: Any, points: np.ndarray, count: int) -> tuple[Any, Any]:
    """Return the distances and positions of each row's nearest points, unsorted: (rows, count)."""
    squared, positions = onnx.smallest(squared_distances(rows, padded(points)), count)
    return np.sqrt(np.maximum(squared, 0.0)), positions


def closeness(distances: Any) -> Any:
    """Weights that fall to zero at the farthest neighbour, so that a prediction cannot jump."""
    farthest = np.maximum(distances.max(axis=1, keepdims=True), 1e-6)
    return np.maximum(1 - 1e-5 - distances / farthest, 0.0)

"""Computations that only models of earlier releases need, to predict exactly as they did."""

from __future__ import annotations

from typing import Any

import numpy as np
from sklearn.impute import KNNImputer

from autoflow import onnx
from autoflow.components.preprocessing.impute import FillFromNeighbours


def impute_with_loose_ties(step: FillFromNeighbours, scaled: Any) -> np.ndarray:
    """Format 1 left the choice among equally near rows to scikit-learn."""
    if isinstance(scaled, onnx.Tensor):
        raise onnx.NoOnnxForm("it was fitted by a release that left ties to chance")
    imputer = KNNImputer(n_neighbors=step.n_neighbors).fit(step.rows_)
    return imputer.transform(scaled) if len(scaled) else scaled

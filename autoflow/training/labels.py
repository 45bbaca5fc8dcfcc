"""Keeps a classifier's labels the same through a refit."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from autoflow.manager.frames import locate
from autoflow.manager.target import read_target_as


def with_fitted_labels(frame: pd.DataFrame, y: Any, classes: np.ndarray | None) -> pd.DataFrame:
    """Return the table with its target column `y` in the type that the classes had at fit.

    A file's columns that are no features are read as text, so the class 1 arrives as "1".
    """
    if classes is None or pd.api.types.is_list_like(y) or hasattr(y, "__array__"):
        return frame
    (position,) = locate(frame, [y])
    if position is None or classes.dtype.kind not in "biuf":
        return frame
    values = frame.iloc[:, position]
    if values.dtype.kind != "O":
        return frame
    try:
        labels = classes[read_target_as(values, classes).values]
    except ValueError:
        # There is a class that the model has not met. If that is a number too, all are numbers.
        labels = pd.to_numeric(values, errors="coerce").to_numpy()
        if pd.isna(labels).any():
            return frame
    frame = frame.copy(deep=False)
    frame.isetitem(position, labels)
    return frame

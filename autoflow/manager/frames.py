"""Any container becomes a DataFrame, and columns are found in it by name."""

from __future__ import annotations

import os
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.exceptions import DataConversionWarning

from autoflow.manager.files import read_table
from autoflow.manager.limits import check_width
from hdl.errors import nearest


def as_frame(X: Any) -> pd.DataFrame:
    """The caller's own object if it is a DataFrame, so it must never be changed."""
    if isinstance(X, str | os.PathLike):
        X = read_table(X)
    elif sparse.issparse(X):
        raise ValueError("Sparse input is not supported. Pass a dense table: X.toarray().")
    elif hasattr(X, "to_pandas"):
        X = X.to_pandas()
    if not isinstance(X, pd.DataFrame):
        X = _from_plain(X)
    check_width(X.shape[1])
    if not X.columns.is_unique:
        twice = list(X.columns[X.columns.duplicated()].unique())
        raise ValueError(f"These column names stand more than once: {twice}. Rename or drop them.")
    return X


def has_names(frame: pd.DataFrame) -> bool:
    return not frame.columns.equals(pd.RangeIndex(frame.shape[1]))


def locate(frame: pd.DataFrame, labels: Sequence[Hashable]) -> list[int | None]:
    """Each label's position. A file turns 1 into "1" and trims spaces, so those match too."""
    exact = {label: at for at, label in enumerate(frame.columns.tolist())}
    if all(label in exact for label in labels):
        return [exact[label] for label in labels]
    spelled = {str(label).strip(): at for label, at in exact.items()}
    return [exact.get(label, spelled.get(str(label).strip())) for label in labels]


def find_label(frame: pd.DataFrame, label: Any, role: str) -> Hashable:
    position = locate(frame, [label])[0] if isinstance(label, Hashable) else None
    if position is None:
        raise ValueError(
            f"The table has no column {label!r} for {role}. {nearest(label, frame.columns)}"
        )
    return frame.columns[position]


def column_or_values(
    frame: pd.DataFrame, given: Any, role: str
) -> tuple[pd.Series, list[Hashable]]:
    """The values of an argument that is a column's name or an array, and the column it used up."""
    is_tuple_name = isinstance(given, tuple) and given in frame.columns.tolist()
    if is_tuple_name or not (pd.api.types.is_list_like(given) or hasattr(given, "__array__")):
        label = find_label(frame, given, role)
        return frame.iloc[:, locate(frame, [label])[0]], [label]
    given = given.to_pandas() if hasattr(given, "to_pandas") else given
    if not isinstance(given, pd.Series | pd.api.extensions.ExtensionArray):
        given = np.asarray(given, dtype=object if isinstance(given, list) else None)
        if given.shape[1:] == (1,) and role == "the target":
            message = (
                "A column-vector y was passed when a 1d array was expected. It is read as one."
            )
            warnings.warn(message, DataConversionWarning, stacklevel=2)
            given = given[:, 0]
        if given.ndim != 1:
            raise ValueError(
                f"Expected one column for {role}, not an array of shape {given.shape}."
            )
    if len(given) != len(frame):
        raise ValueError(
            f"Found inconsistent numbers of samples: the table has {len(frame):,} rows, "
            f"and {role} has {len(given):,}."
        )
    return pd.Series(given).infer_objects(), []


def _from_plain(X: Any) -> pd.DataFrame:
    if isinstance(X, Mapping) or (isinstance(X, list) and X and isinstance(X[0], Mapping)):
        return pd.DataFrame(X)
    array = np.asarray(X, dtype=object if isinstance(X, list | tuple) else None)
    if array.dtype.names:
        return pd.DataFrame(array)
    if array.ndim != 2:
        raise ValueError(
            f"Expected a 2D table, not an array of shape {array.shape}. Reshape your data with "
            "reshape(-1, 1) if it is one column, or reshape(1, -1) if it is one row."
        )
    check_width(array.shape[1])
    return pd.DataFrame(array, copy=False).infer_objects()

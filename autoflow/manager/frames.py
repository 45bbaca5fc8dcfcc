"""Any container becomes a DataFrame, and columns are found in it by name."""

from __future__ import annotations

import os
import warnings
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from autoflow.io.files import TableFile, to_pandas
from autoflow.io.limits import check_width
from hdl.errors import nearest

# The roles and groups whose columns keep their spelling, though it be that of a number.
_SPELLED = {"id", "cat", "cat_nan", "highC_cat", "lowR_cat", "text", "date"}


def as_frame(X: Any, descriptions: Any = None) -> pd.DataFrame:
    """Return `X` as a DataFrame. That may be the caller's own object, so never change it.

    `descriptions` are `column_descriptions`, which say how a file's columns are to be read.
    """
    if file := as_file(X):
        X = file.read(_described_as_text(descriptions))
    elif hasattr(type(X), "toarray"):
        raise ValueError("Sparse input is not supported. Pass a dense table: X.toarray().")
    elif hasattr(type(X), "to_pandas"):
        X = to_pandas(X)
    if not isinstance(X, pd.DataFrame):
        X = _from_plain(X)
    check_width(X.shape[1])
    _check_names(X.columns)
    return X


def as_file(X: Any) -> TableFile | None:
    if isinstance(X, str | os.PathLike):
        return TableFile(X)
    return X if isinstance(X, TableFile) else None


def as_row(X: Any) -> tuple[list[Hashable], Sequence[Any]] | None:
    """Return the labels and the cells if `X` is one row, and else None."""
    if isinstance(X, pd.DataFrame) and len(X) == 1:
        _check_names(X.columns)
        cells = X.iloc[0]  # This is the quickest way, but among floats a long integer loses digits.
        cells = X.to_numpy(object)[0] if cells.dtype.kind == "f" else cells
        return X.columns.tolist(), cells.tolist()
    if isinstance(X, pd.Series):
        _check_names(X.index)
        return X.index.tolist(), X.tolist()
    if isinstance(X, np.ndarray) and X.ndim == 2 and len(X) == 1 and X.dtype.kind in "biufO":
        return list(range(X.shape[1])), X.tolist()[0]
    if isinstance(X, list) and len(X) == 1:
        X = X[0]
    return (list(X), list(X.values())) if _is_row(X) else None


def has_names(frame: pd.DataFrame) -> bool:
    return not frame.columns.equals(pd.RangeIndex(frame.shape[1]))


def locate(frame: pd.DataFrame, labels: Sequence[Hashable]) -> list[int | None]:
    return positions_among(frame.columns.tolist(), labels)


def positions_among(present: Sequence[Hashable], labels: Sequence[Hashable]) -> list[int | None]:
    """Return each label's position, or None. Labels also match as trimmed text, as in a file."""
    exact = {label: at for at, label in enumerate(present)}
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
    """Return the values of an argument that is a column's name or an array, and any such column."""
    is_tuple_name = isinstance(given, tuple) and given in frame.columns.tolist()
    if is_tuple_name or not (pd.api.types.is_list_like(given) or hasattr(given, "__array__")):
        label = find_label(frame, given, role)
        return frame.iloc[:, locate(frame, [label])[0]], [label]
    given = given.to_pandas() if hasattr(given, "to_pandas") else given
    if not isinstance(given, pd.Series | pd.api.extensions.ExtensionArray):
        given = np.asarray(given, dtype=object if isinstance(given, list) else None)
        if given.shape[1:] == (1,) and role == "the target":
            from sklearn.exceptions import DataConversionWarning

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


def _check_names(labels: pd.Index) -> None:
    if not labels.is_unique:
        twice = list(labels[labels.duplicated()].unique())
        raise ValueError(f"These column names stand more than once: {twice}. Rename or drop them.")


def _described_as_text(descriptions: Any) -> set[str]:
    places = descriptions if isinstance(descriptions, Mapping) else {}
    return {
        str(name).strip()
        for place, given in places.items()
        if place in _SPELLED
        for name in (given if pd.api.types.is_list_like(given) else [given])
    }


def _is_row(X: Any) -> bool:
    """Tell whether `X` is a dict of cells, and not of columns."""
    return (
        isinstance(X, Mapping) and bool(X) and not any(map(pd.api.types.is_list_like, X.values()))
    )


def _is_table(value: Any) -> bool:
    is_frame = isinstance(value, pd.DataFrame) or hasattr(value, "to_pandas")
    return (is_frame and len(getattr(value, "shape", ())) == 2) or type(value).__name__ == "Related"


def _from_plain(X: Any) -> pd.DataFrame:
    if isinstance(X, Mapping) and (tables := [name for name in X if _is_table(X[name])]):
        raise ValueError(
            f"X is a dict of tables ({tables}). Pass the main table as X, and the others as "
            'related={"orders": Related(orders, on="customer_id")}.'
        )
    if _is_row(X):
        return pd.DataFrame([X])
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

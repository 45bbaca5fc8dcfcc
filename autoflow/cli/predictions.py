"""The tables that `predict` and `explain` give: the rows' ids, then what was asked for."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from autoflow.cli import targets
from autoflow.manager.frames import locate
from autoflow.manager.table import unique_names


def prediction_table(
    model: Any, frame: pd.DataFrame, proba: bool, coverage: float | None
) -> pd.DataFrame:
    """Return the predictions under the target's name, with probabilities or bounds if asked."""
    is_classifier = hasattr(model, "predict_proba")
    if proba and not is_classifier:
        raise ValueError(
            "--proba is for classification, and this model predicts numbers. Try --interval 0.9."
        )
    if coverage is not None and is_classifier:
        raise ValueError(
            "--interval is for regression, and this model predicts classes. Try --proba."
        )
    shape = len(frame), len(model.target_names_)
    if is_classifier:
        predicted = model.predict_proba(frame)
        predicted = predicted if targets.has_several(model) else [predicted]
    else:
        predicted = model.predict(frame).reshape(shape).T
    if coverage is not None:
        bounds = model.predict_interval(frame, coverage).reshape(*shape, 2)
    columns: list[tuple[str, Any]] = []
    for at, (own, values) in enumerate(zip(targets.each(model), predicted)):
        name = str(own._searched.target_name)
        columns.append((name, own._labels(values) if is_classifier else values))
        if proba:
            columns += zip([f"{name}_{label}" for label in own.classes_], values.T)
        if coverage is not None:
            columns += zip([f"{name}_lower", f"{name}_upper"], bounds[:, at].T)
    return _beside_ids(model, frame, columns)


def contribution_table(
    model: Any,
    frame: pd.DataFrame,
    label: str | None,
    background: pd.DataFrame | None,
    n_reasons: int | None,
) -> pd.DataFrame:
    """Return each feature's contribution, and the baseline with which they add up to a prediction.

    With `n_reasons`, the names of the largest contributions take the place of both. Several
    targets follow one another, and a column says which each row is about.
    """
    if label is not None and not hasattr(model, "classes_"):
        raise ValueError("--label names a class, and this model predicts numbers.")
    if targets.has_several(model):
        tables = [
            contribution_table(own, frame, label, background, n_reasons)
            for own in targets.each(model)
        ]
        joined = pd.concat(tables, ignore_index=True)
        heading = unique_names([*joined.columns, "target"])[-1]
        joined.insert(0, heading, np.repeat(list(map(str, model.target_names_)), len(frame)))
        return joined
    parts = model.contributions(frame, background=background, label=label)
    if n_reasons is None:
        columns = [(str(name), values.to_numpy()) for name, values in parts.items()]
        columns.append(("baseline", parts.attrs["baseline"]))
    else:
        columns = _reason_codes(parts, n_reasons)
    columns.append(("prediction", parts.to_numpy().sum(axis=1) + parts.attrs["baseline"]))
    if "class" in parts.attrs:
        columns.append(("class", parts.attrs["class"]))
    return _beside_ids(model, frame, columns)


def _reason_codes(parts: pd.DataFrame, count: int) -> list[tuple[str, Any]]:
    """Name the columns that raise each row's prediction the most. A row may have fewer such."""
    order = np.argsort(-parts.to_numpy(), axis=1, kind="stable")[:, :count]
    raises = np.take_along_axis(parts.to_numpy(), order, axis=1) > 0
    names = np.array([str(name) for name in parts.columns], object)
    reasons = np.where(raises, names[order], "")
    return [(f"reason_{rank}", column) for rank, column in enumerate(reasons.T, 1)]


def _beside_ids(model: Any, frame: pd.DataFrame, more: Iterable[tuple[str, Any]]) -> pd.DataFrame:
    labels = targets.first(model)._searched.id_columns
    found = zip(labels, locate(frame, labels))
    ids = [(str(label), _as_written(frame.iloc[:, at])) for label, at in found if at is not None]
    names, values = zip(*ids, *more)
    return pd.DataFrame(dict(zip(unique_names(names), values)), index=pd.RangeIndex(len(frame)))


def _as_written(ids: pd.Series) -> Any:
    """Return the ids as they were written, or as integers if that changes none of them."""
    is_whole = (
        ids.dtype.kind == "O" and ids.astype(str).str.fullmatch(r"0|-?[1-9][0-9]{0,14}").all()
    )
    return ids.astype("int64").array if is_whole and ids.notna().all() else ids.array

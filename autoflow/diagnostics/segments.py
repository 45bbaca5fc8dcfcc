"""Scores a model on each segment of a table."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from autoflow.manager.frames import column_or_values
from autoflow.task.target import Target

MAX_SEGMENTS = 10_000


def scores_by_segment(
    frame: pd.DataFrame,
    by: Any,
    score_rows: Callable[[np.ndarray], dict[str, float]],
    target: Target,
    predicted: np.ndarray,
    decided: np.ndarray,
) -> pd.DataFrame:
    """Return a row for each value of `by`: its count of rows, its scores, and its mean outcomes.

    `by` is as for `segments_of`.
    """
    sizes, codes = segments_of(frame, by)
    order = np.argsort(codes, kind="stable")
    outcomes = _outcomes(target, predicted, decided)
    weights = np.ones(len(frame)) if target.weights is None else target.weights
    lines = []
    for rows in np.split(order, sizes.cumsum().to_numpy()[:-1]):
        line = {}
        if weights[rows].any():
            means = {
                name: np.average(v[rows], weights=weights[rows]) for name, v in outcomes.items()
            }
            line = score_rows(rows) | means
        lines.append(line)
    scores = pd.DataFrame(lines, sizes.index)
    scores.insert(0, "rows", sizes.to_numpy())
    return scores


def segments_of(frame: pd.DataFrame, by: Any) -> tuple[pd.Series, np.ndarray]:
    """Return the number of rows in each segment, and each row's position among the segments.

    `by` is a column's name, a list of names, or a value for each row. Missing values are a segment.
    """
    keys = _keys(frame, by)
    grouped = pd.Series(np.arange(len(frame))).groupby(keys, dropna=False, observed=True)
    sizes = grouped.size()
    if len(sizes) > MAX_SEGMENTS:
        raise ValueError(
            f"by makes {len(sizes):,} segments, and the limit is {MAX_SEGMENTS:,}. Put its values "
            "into bins, as pandas.qcut does."
        )
    return sizes, grouped.ngroup().to_numpy()


def _keys(frame: pd.DataFrame, by: Any) -> list[pd.Series]:
    # A list holds names unless it is as long as the table and one of its items is no column.
    are_names = isinstance(by, list) and by
    if are_names and len(by) == len(frame):
        are_names = pd.Series(by, dtype=object).isin(frame.columns).all()
    given = by if are_names else [by]
    return [column_or_values(frame, key, "by")[0].reset_index(drop=True) for key in given]


def _outcomes(target: Target, predicted: np.ndarray, decided: np.ndarray) -> dict[str, np.ndarray]:
    """Return the values for each row whose means show whether a segment is over- or underrated."""
    task = target.task
    if task.classes is None:
        return {"observed_mean": target.values, "predicted_mean": predicted[:, 0]}
    if task.n_classes > 2:
        return {}
    return {
        "observed_rate": target.values == task.positive,
        "predicted_rate": predicted[:, task.positive],
        "share_flagged": decided == task.positive,
    }

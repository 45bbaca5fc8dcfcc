"""What an estimator holds after `fit`, and the one way from new rows to its predictions."""

from __future__ import annotations

import os
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from autoflow.diagnostics.drift.watch import Watch
from autoflow.exceptions import AutoFlowWarning, DataWarning, DriftWarning
from autoflow.manager.frames import column_or_values, locate
from autoflow.manager.table import Table
from autoflow.manager.target import read_target_as, read_weights
from autoflow.outcome import Fitted, SearchResult
from autoflow.related.schema import with_features
from autoflow.saving.user_objects import Unloaded
from autoflow.search.limits import cores_for
from autoflow.task.metric import Metric
from autoflow.task.positive_class import is_affirmative, scored_label, warn_of_assumed_class
from autoflow.task.target import Target


class FittedState:
    metric: Any
    n_jobs: int
    _record: SearchResult
    _parts: Fitted | None

    @property
    def _searched(self) -> SearchResult:
        if not hasattr(self, "_record"):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self._record

    @property
    def _fitted(self) -> Fitted:
        if not self._searched or self._parts is None:
            raise NotFittedError("This model was loaded with fitted=False. Call refit(X, y) first.")
        return self._parts

    @property
    def _threads(self) -> int:
        return cores_for(self.n_jobs)

    @property
    def _scored_label(self) -> Any:
        return scored_label(self._fitted.model.task, getattr(self, "pos_label", None))

    def _warn_of_assumed_class(self, dependent: str, stacklevel: int = 3) -> None:
        """Name the positive class, if the user did not choose it and its name leaves doubt."""
        task = self._fitted.model.task
        is_assumed = task.pos_label_index is not None and getattr(self, "pos_label", None) is None
        if is_assumed and not is_affirmative(task):
            warn_of_assumed_class(task, [dependent], stacklevel=stacklevel)

    def _with_features(self, X: Any, related: Any) -> Any:
        """Return the rows with the features that the model makes from related tables, if any."""
        return with_features(self._fitted.model.schema, X, related)

    def _frame(self, X: Any, related: Any = None) -> pd.DataFrame:
        frame = self._fitted.model.schema.frame(self._with_features(X, related))
        if not len(frame):
            raise ValueError("The table has no rows. Pass at least one.")
        return frame

    def _target_of(self, frame: pd.DataFrame, y: Any, sample_weight: Any) -> Target:
        """Read the target and the weights of new rows. Both default to their columns at fit."""
        task, name = self._fitted.model.task, self._searched.target_name
        if y is None and not _has_column(frame, name):
            raise ValueError(f"The table has no column {name!r}. Add the target, or pass it as y.")
        values = column_or_values(frame, name if y is None else y, "the target")[0]
        named = self._searched.named or {}
        if sample_weight is None and "sample_weight" in named:
            if _has_column(frame, named["sample_weight"]):
                sample_weight = named["sample_weight"]
            else:
                warnings.warn(
                    f"The table lacks the column {named['sample_weight']!r}, which held the "
                    "weights at fit, so all its rows count equally.",
                    DataWarning,
                    stacklevel=3,
                )
        weights = None
        if sample_weight is not None:
            weights = read_weights(column_or_values(frame, sample_weight, "sample_weight")[0])
        return Target(read_target_as(values, task.classes).values, task, weights)

    def _metric_for(self, target: Target, frame: pd.DataFrame, metric: Any = None) -> Metric:
        """Return the model's own metric, or another one. Its first rows are those of `frame`."""
        # A metric is first tried on all classes, so each absent one gets a row, never scored.
        absent = np.setdiff1d(np.arange(target.n_classes), target.values)
        if len(absent):
            rows = np.append(np.arange(len(frame)), np.zeros(len(absent), int))
            frame = frame.iloc[rows]
            target = replace(target.take(rows), values=np.append(target.values, absent))
        metric = self.metric if metric is None else metric
        if isinstance(metric, Unloaded):
            warnings.warn(
                f"The model's {metric.step} was not loaded, so the default metric is used. "
                f"{metric.reason}",
                AutoFlowWarning,
                stacklevel=4,
            )
            metric = None
        return Metric(metric, target, frame, self._scored_label)

    def _read(self, X: Any) -> Table:
        """Read rows to predict, and warn of a batch that is far from the training rows."""
        schema, summary = self._fitted.model.schema, self._record.summary
        X = schema.frame(X) if isinstance(X, str | os.PathLike) else X
        table = schema.read(X)
        if summary is not None and table.rows > 1:
            for message in Watch(summary, schema, X).news(table):
                warnings.warn(message, DriftWarning, stacklevel=4)
        return table

    def _predict(self, X: Any, related: Any = None) -> np.ndarray:
        model = self._fitted.model
        with model.first_use():
            table = self._read(with_features(model.schema, X, related, row_as_dict=True))
        return self._fitted.model.predict(table, self._threads if table.rows > 1 else 1)


def _has_column(frame: pd.DataFrame, label: Any) -> bool:
    return locate(frame, [label]) != [None]

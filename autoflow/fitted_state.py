"""What an estimator holds after `fit`, and the one way from new rows to its predictions."""

from __future__ import annotations

import os
import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from autoflow.diagnostics.drift.watch import Watch
from autoflow.exceptions import DriftWarning
from autoflow.manager.table import Table
from autoflow.outcome import Fitted, SearchResult
from autoflow.search.limits import cores_for
from autoflow.task.metric import Metric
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

    def _metric_for(self, target: Target, frame: pd.DataFrame, metric: Any = None) -> Metric:
        """The model's own metric, or another, for these rows."""
        metric = self.metric if metric is None else metric
        return Metric(metric, target, frame, getattr(self, "pos_label", None))

    def _read(self, X: Any) -> Table:
        """Rows to predict. A batch that is grossly unlike the training rows is warned of."""
        schema, summary = self._fitted.model.schema, self._record.summary
        X = schema.frame(X) if isinstance(X, str | os.PathLike) else X
        table = schema.read(X)
        if summary is not None and table.rows > 1:
            for message in Watch(summary, schema, X).news(table):
                warnings.warn(message, DriftWarning, stacklevel=4)
        return table

    def _predict(self, X: Any) -> np.ndarray:
        table = self._read(X)
        return self._fitted.model.predict(table, self._threads if table.rows > 1 else 1)

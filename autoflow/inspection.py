"""What can be asked of a fitted estimator, beside its predictions."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from autoflow.explain import columns, edges
from autoflow.fitted_state import FittedState
from autoflow.manager.frames import as_frame, column_or_values
from autoflow.manager.target import read_target_as
from autoflow.model.drawing import draw_ensemble
from autoflow.search.limits import positive
from autoflow.task.metric import Metric
from hdl.picture import Picture


class Inspection(FittedState):
    def draw(self) -> Picture:
        """The ensemble as a `graphviz.Digraph`: members, their shared steps and their weights."""
        return draw_ensemble(self._fitted.model, self._searched.trials)

    def report(self, path: str | os.PathLike[str]) -> None:
        """Write one HTML file that shows what was searched, chosen and measured."""
        from autoflow.report.page import write_report

        write_report(path, self._searched, self._fitted)

    def edge_worth(self) -> pd.DataFrame:
        """For each edge of the best workflow, how much higher it scored than another choice."""
        return edges.edge_worth(self._searched)

    def permutation_importance(self, X: Any, y: Any = None, *, n_repeats: int = 5) -> pd.DataFrame:
        """How far the score on unseen rows falls when a column is shuffled, with its spread."""
        positive("n_repeats", n_repeats, whole=True)
        frame, model = as_frame(X), self._fitted.model
        values = column_or_values(
            frame, self._searched.target_name if y is None else y, "the target"
        )[0]
        metric = Metric(self.metric, read_target_as(values, model.classes), frame)
        return columns.permutation_importance(
            model, self._read(frame), metric, n_repeats, 0, self._threads
        )

    def explain(self, row: Any, *, background: Any = None, label: Any = None) -> pd.DataFrame:
        """Each column's Shapley `contribution` to one row's prediction. Needs the extra `shap`.

        They add up from `attrs["baseline"]`, the prediction for a typical row or the mean over the
        `background` rows, to `attrs["prediction"]`. A classifier explains the probability of
        `label`, by default the predicted class.
        """
        model = self._fitted.model
        is_one = isinstance(row, pd.Series) or (
            isinstance(row, Mapping) and not any(map(np.ndim, row.values()))
        )
        frame = as_frame([dict(row)] if is_one else row)
        if len(frame) != 1:
            raise ValueError(f"explain takes one row, not {len(frame)}. Pass X.iloc[[position]].")
        output = (
            None
            if label is None or model.classes is None
            else int(read_target_as(pd.Series([label]), model.classes).values[0])
        )
        return columns.contributions(
            model,
            frame,
            None if background is None else as_frame(background),
            output,
            0,
            self._threads,
        )

"""What can be asked of a fitted estimator, beside its predictions."""

from __future__ import annotations

import math
import os
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from autoflow.diagnostics.columns import labels_of
from autoflow.diagnostics.drift.comparison import drift
from autoflow.diagnostics.explanations import columns, edges, shapley
from autoflow.diagnostics.explanations.progress import progress
from autoflow.diagnostics.scores import usual_scores
from autoflow.exceptions import DataWarning
from autoflow.fitted_state import FittedState
from autoflow.manager.frames import column_or_values, locate
from autoflow.manager.table import Table
from autoflow.manager.target import read_target_as, read_weights
from autoflow.model.validation_summary import score_of
from autoflow.search.limits import positive
from autoflow.task.metric import Metric
from autoflow.task.scorers import LOG_LOSS
from autoflow.task.target import Target
from hdl.picture import Picture


class Inspection(FittedState):
    verbose: int

    def draw(self) -> Picture:
        """The ensemble as a `graphviz.Digraph`: members, their shared steps and their weights."""
        from autoflow.diagnostics.report.page import ensemble_picture

        return ensemble_picture(self._searched, self._fitted)

    def report(self, path: str | os.PathLike[str], X: Any = None, y: Any = None) -> None:
        """Write one HTML file: how good the model is, what it goes by, and what should worry you.

        With rows that it has not seen, the page also shows their drift; and with their target,
        as `y` or as a column, their scores and each column's importance.
        """
        from autoflow.diagnostics.report.page import write_report
        from autoflow.diagnostics.report.rows import NewRows

        rows = None
        if X is not None:
            frame = self._frame(X)
            has_target = y is not None or locate(frame, [self._searched.target_name]) != [None]
            rows = NewRows(
                self._fitted.model.schema.read(frame),
                self._metric_of(frame, y, None) if has_target else None,
                self.drift(frame) if self._searched.summary else None,
            )
        elif y is not None:
            raise ValueError("report was given y without X. Pass the rows too.")
        chosen = getattr(self, "pos_label", None)
        write_report(path, self._searched, self._fitted, self._run, rows, chosen)

    def edge_worth(self) -> pd.DataFrame:
        """For each edge of the best workflow, how much higher it scored than another choice."""
        return edges.edge_worth(self._searched)

    def evaluate(self, X: Any, y: Any = None, *, sample_weight: Any = None) -> pd.Series:
        """Scores on these rows: the model's own metric, then the task's usual ones.

        They go by the names of scikit-learn's scorers, so higher is better. One that these rows
        do not define is NaN. `y` defaults to the column that held the target at fit.
        """
        frame, blend = self._frame(X), self._fitted.model.blend
        metric, rows = self._metric_of(frame, y, sample_weight), np.arange(len(frame))
        predicted, target = self._predict(frame), metric.target.take(rows)
        usual = usual_scores(predicted, blend.decide(predicted), target, metric.positive)
        own = score_of(predicted, blend, metric, rows)
        if math.isnan(own):
            own = usual.get(metric.name, own)
        return pd.Series({metric.name: own} | usual | {metric.name: own}, name="score")

    def drift(self, X: Any) -> pd.DataFrame:
        """How each column of these rows differs from the training rows, the worst first.

        `drifted` is true for a change that is both large and beyond chance. `size` is about the
        share of rows that it touches, and `why` says what changed.
        """
        schema, summary = self._fitted.model.schema, self._searched.summary
        if summary is None:
            raise ValueError(
                "This model was saved by a release that kept no summary of its training table. "
                "Call refit(X, y) with the training rows, which makes one."
            )
        return drift(summary, replace(schema, fills={}).read(self._frame(X)))

    def permutation_importance(
        self, X: Any, y: Any = None, *, n_repeats: int = 5, sample_weight: Any = None
    ) -> pd.DataFrame:
        """How far the score on unseen rows falls when a column is shuffled, with its spread."""
        positive("n_repeats", n_repeats, whole=True)
        frame, blend = self._frame(X), self._fitted.model.blend
        metric, table = self._metric_of(frame, y, sample_weight), self._read(frame)
        found = columns.permutation_importance(self._run, blend, table, metric, n_repeats)
        if metric.target.n_classes and len(found) and found.importance.isna().all():
            warnings.warn(
                f"The metric {metric.name} is not defined on these rows, which may lack a class. "
                "Importance is measured in log loss.",
                DataWarning,
                stacklevel=2,
            )
            metric = self._metric_of(frame, y, sample_weight, LOG_LOSS)
            found = columns.permutation_importance(self._run, blend, table, metric, n_repeats)
        return found

    def contributions(
        self, X: Any, *, background: Any = None, label: Any = None, n_orders: int | None = None
    ) -> pd.DataFrame:
        """Each column's Shapley contribution to each row's prediction, as rows by columns.

        A row's contributions and `attrs["baseline"]` add up to its prediction.

        Parameters
        ----------
        background : table, optional
            Up to 20 of its rows are what a row is compared with. By default, made-up typical
            rows whose mean prediction is near the base rate.
        label : optional
            The class whose probability is explained. By default the second of two; among more,
            each row's predicted class, and then `attrs["class"]` and `attrs["baseline"]` are lists.
        n_orders : int, optional
            How many orders of the columns are sampled. More are slower and more exact.
        """
        orders = None if n_orders is None else int(positive("n_orders", n_orders, whole=True))
        model, frame = self._fitted.model, self._fitted.model.schema.frame(X)
        task, table = model.task, self._read(frame)
        output = task.width - 1 if label is None and task.width <= 2 else self._output(label)
        found = self._shapley(table, background, output, orders)
        result = pd.DataFrame(found.values, frame.index, labels_of(table))
        result = result.iloc[:, locate(result, [p.label for p in model.schema.profiles])]
        if output is None:
            result.attrs["baseline"] = found.baselines.tolist()
        else:
            result.attrs["baseline"] = float(found.baselines[0]) if table.rows else math.nan
        if task.classes is not None:
            names = task.classes.tolist()
            each = [names[at] for at in found.outputs]
            result.attrs["class"] = each if output is None else names[output]
        return result

    def explain(self, row: Any, *, background: Any = None, label: Any = None) -> pd.DataFrame:
        """Each column's `value` and Shapley `contribution` for one row, the largest first.

        They add up from `attrs["baseline"]` to `attrs["prediction"]`. A classifier explains the
        probability of `label`, by default the predicted class. See `contributions`.
        """
        model = self._fitted.model
        frame = model.schema.frame(row)
        if len(frame) != 1:
            raise ValueError(
                f"explain takes one row, not {len(frame)}. Pass X.iloc[[position]], or call "
                "contributions(X)."
            )
        table, features = model.schema.read(frame), model.schema.features(frame)
        found, labels = self._shapley(table, background, self._output(label)), labels_of(table)
        cells = dict(zip(features.columns, features.astype(object).iloc[0]))
        values = pd.Series([cells[label] for label in labels], labels, object)
        result = pd.DataFrame({"value": values, "contribution": found.values[0]})
        result = result.sort_values("contribution", key=abs, ascending=False, kind="stable")
        result.attrs = {
            "baseline": float(found.baselines[0]),
            "prediction": float(found.predictions[0]),
        }
        if model.classes is not None:
            result.attrs["class"] = model.classes.tolist()[found.outputs[0]]
        return result

    def _shapley(
        self, table: Table, background: Any, output: int | None, orders: int | None = None
    ) -> shapley.Contributions:
        model = self._fitted.model
        others = None if background is None else model.schema.read(self._frame(background))
        with progress(table.rows, bool(self.verbose)) as advance:
            return shapley.contributions(
                model, self._run, self._searched.summary, table, others, output, orders, advance
            )

    def _output(self, label: Any) -> int | None:
        """The position of a class among the columns of a prediction."""
        classes = self._fitted.model.classes
        if classes is None:
            return 0
        return None if label is None else int(read_target_as(pd.Series([label]), classes).values[0])

    def _run(self, table: Table) -> np.ndarray:
        """The numbers that `predict` or `predict_proba` gives."""
        predicted = self._fitted.model.predict(table, self._threads).astype(float)
        is_number = self._fitted.model.classes is None
        return predicted if is_number else predicted / predicted.sum(axis=1, keepdims=True)

    def _frame(self, X: Any) -> pd.DataFrame:
        frame = self._fitted.model.schema.frame(X)
        if not len(frame):
            raise ValueError("The table has no rows. Pass at least one.")
        return frame

    def _metric_of(self, frame: pd.DataFrame, y: Any, weights: Any, name: Any = None) -> Metric:
        """A metric whose first rows are those of `frame`."""
        task, named = self._fitted.model.task, self._searched.target_name
        if y is None and locate(frame, [named]) == [None]:
            raise ValueError(f"The table has no column {named!r}. Add the target, or pass it as y.")
        values = column_or_values(frame, named if y is None else y, "the target")[0]
        target = Target(read_target_as(values, task.classes).values, task)
        if weights is not None:
            weights = read_weights(column_or_values(frame, weights, "sample_weight")[0])
            target = replace(target, weights=weights)
        # A metric is first tried on all classes, so each absent one gets a row, never scored.
        absent = np.setdiff1d(np.arange(task.n_classes), target.values)
        if len(absent):
            rows = np.append(np.arange(len(frame)), np.zeros(len(absent), int))
            frame = frame.iloc[rows]
            target = replace(target.take(rows), values=np.append(target.values, absent))
        return self._metric_for(target, frame, name)

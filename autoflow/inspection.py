"""The methods that score, check and explain a fitted estimator."""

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
from autoflow.diagnostics.drift.predictions import prediction_drift
from autoflow.diagnostics.explanations import columns, edges, shapley
from autoflow.diagnostics.explanations.progress import progress
from autoflow.diagnostics.scores import usual_scores
from autoflow.diagnostics.segments import scores_by_segment
from autoflow.exceptions import DataWarning
from autoflow.fitted_state import FittedState
from autoflow.manager.frames import locate
from autoflow.manager.table import Table
from autoflow.manager.target import read_target_as
from autoflow.model.identity import model_id
from autoflow.model.validation_summary import score_of
from autoflow.search.limits import positive
from autoflow.task.scorers import LOG_LOSS
from autoflow.task.target import Target
from hdl.picture import Picture


class Inspection(FittedState):
    verbose: int

    def draw(self) -> Picture:
        """Draw the ensemble's workflows, with their weights, as a `graphviz.Digraph`."""
        from autoflow.diagnostics.report.page import ensemble_picture

        return ensemble_picture(self._searched, self._fitted)

    @property
    def model_id_(self) -> str:
        """Sixteen hexadecimal digits that name the model in its report, file and ONNX file.

        They survive `save` and `load`, and change with a refit, a calibration or a threshold.
        """
        return model_id(self._fitted.model)

    def report(
        self,
        path: str | os.PathLike[str],
        X: Any = None,
        y: Any = None,
        by: Any = None,
        *,
        sample_weight: Any = None,
        related: Any = None,
    ) -> None:
        """Write one HTML page for whoever signs the model off. It opens offline.

        It has the scores, deciles, thresholds, constraints, important columns and any warnings.

        Parameters
        ----------
        path : str or path
            The file to write.
        X : table or path, optional
            Rows that the model has not seen. The page then shows their drift and, if they come with
            their target, their scores.
        y, sample_weight : column name or array, optional
            By default, the column that held it at fit.
        by : column name, list of names or array, optional
            Adds the scores of each segment of `X`, as in `evaluate`.
        related : dict, optional
            The related tables by name, if `fit` had any.
        """
        from autoflow.diagnostics.report.page import write_report
        from autoflow.diagnostics.report.rows import NewRows, Segments, with_entities

        record, rows = self._searched, None
        if X is None:
            for name, value in {"y": y, "by": by, "sample_weight": sample_weight}.items():
                if value is not None:
                    raise ValueError(f"report was given {name} without X. Pass the rows too.")
        else:
            frame, metric = self._frame(X, related), None
            has_target = y is not None or locate(frame, [record.target_name]) != [None]
            if has_target or sample_weight is not None:
                target = with_entities(self._target_of(frame, y, sample_weight), frame, record)
                metric = self._metric_for(target, frame)
            rows = NewRows(
                self._fitted.model.schema.read(frame),
                metric,
                self.drift(frame) if record.summary else None,
                None if by is None else Segments.of(frame, by),
            )
        write_report(path, record, self._fitted, self._run, rows, self._scored_label)

    def features(self, X: Any, *, related: Any = None) -> pd.DataFrame:
        """Return the columns that the model makes from the related tables, for these rows.

        Their names, such as "sum of orders.amount, last 30 days", are those of the explanations.
        """
        schema = self._fitted.model.schema
        frame = schema.frame(self._with_features(X, related))
        return frame[list(schema.related.features) if schema.related else []]

    def edge_worth(self) -> pd.DataFrame:
        """Measure what each choice of the best workflow gained over the best other one that ran.

        Returns
        -------
        DataFrame
            A row for each edge that the trials can judge. `worth` is the gain in score of `chosen`
            over `alternative`. `std_error` and `verdict` say how sure that is.
        """
        return edges.edge_worth(self._searched)

    def evaluate(
        self,
        X: Any,
        y: Any = None,
        by: Any = None,
        *,
        sample_weight: Any = None,
        related: Any = None,
    ) -> Any:
        """Score these rows: by the model's own metric first, and then by the task's usual ones.

        The scores have the names of scikit-learn's scorers, so higher is better. One that is
        undefined on these rows is NaN. With `costs`, `neg_cost` is minus the mean cost of a row.

        Parameters
        ----------
        X : table or path
            Rows that the model has not seen.
        y, sample_weight : column name or array, optional
            By default, the column that held it at fit.
        by : column name, list of names or array, optional
            Splits the rows into segments. The column need not be a feature.
        related : dict, optional
            The related tables by name, if `fit` had any.

        Returns
        -------
        Series or DataFrame
            The scores by name. With `by`, a DataFrame with a row for each segment, which also has
            its `rows`, its observed and predicted mean, and for two classes its `share_flagged`.
        """
        frame = self._frame(X, related)
        target, predicted = self._target_of(frame, y, sample_weight), self._predict(frame)
        self._warn_of_assumed_class("precision, recall and F1")
        return self._scores(frame, target, predicted, by)

    def _scores(self, frame: pd.DataFrame, target: Target, predicted: np.ndarray, by: Any) -> Any:
        metric, blend = self._metric_for(target, frame), self._fitted.model.blend
        decided = blend.decide(predicted)

        def score_rows(rows: np.ndarray) -> dict[str, float]:
            part = metric.target.take(rows)
            usual = usual_scores(predicted[rows], decided[rows], part, metric.positive)
            own = score_of(predicted[rows], blend, metric, rows)
            usual_own = usual.pop(metric.name, own)
            return {metric.name: usual_own if math.isnan(own) else own, **usual}

        if by is None:
            return pd.Series(score_rows(np.arange(len(frame))), name="score")
        if metric.positive is not None:
            target = replace(target, task=replace(target.task, pos_label_index=metric.positive))
        return scores_by_segment(frame, by, score_rows, target, predicted, decided)

    def drift(self, X: Any, *, related: Any = None) -> pd.DataFrame:
        """Compare each column of these rows with the training rows. It needs no target.

        Returns
        -------
        DataFrame
            A row for each column, the worst first. `drifted` is true for a change that is large and
            unlikely to be chance. `size` is roughly the share of rows that it affects, and `why`
            says what changed.
        """
        schema, summary = self._fitted.model.schema, self._searched.summary
        if summary is None:
            raise ValueError(
                "This model was saved by a release that kept no summary of its training table. "
                "Call refit(X, y) with the training rows, which makes one."
            )
        return drift(summary, replace(schema, fills={}).read(self._frame(X, related)))

    def prediction_drift(self, X: Any, *, related: Any = None) -> pd.DataFrame:
        """Compare the predictions for these rows with those in validation. It needs no target.

        Returns
        -------
        DataFrame
            A row for the mean predicted number or probability, and one for the share of rows that
            are predicted positive. With more classes, a row for each class's share. `drifted` is
            true if the change from `expected` to `now` is large and unlikely to be chance.
        """
        model, before = self._fitted.model, self._searched.evidence.predictions
        if before is None:
            raise ValueError(
                "This model was saved by a release that kept no summary of its predictions. "
                "Call refit or calibrate, which make one."
            )
        predicted = self._run(model.schema.read(self._frame(X, related)))
        threshold = 0.5 if model.blend.threshold is None else model.blend.threshold
        decided = model.blend.decide(predicted)
        return prediction_drift(before, predicted, decided, model.task, threshold)

    def permutation_importance(
        self,
        X: Any,
        y: Any = None,
        *,
        n_repeats: int = 5,
        sample_weight: Any = None,
        related: Any = None,
    ) -> pd.DataFrame:
        """Measure how far the score falls when each column is shuffled.

        Parameters
        ----------
        X : table or path
            Rows that the model has not seen.
        y, sample_weight : column name or array, optional
            By default, the column that held it at fit.
        n_repeats : int
            How often each column is shuffled.
        related : dict, optional
            The related tables by name, if `fit` had any.

        Returns
        -------
        DataFrame
            A row for each column, the most important first, with its `importance` and the `std` of
            that over the repeats.
        """
        positive("n_repeats", n_repeats, whole=True)
        frame, blend = self._frame(X, related), self._fitted.model.blend
        target = self._target_of(frame, y, sample_weight)
        metric, table = self._metric_for(target, frame), self._read(frame)
        found = columns.permutation_importance(self._run, blend, table, metric, n_repeats)
        if metric.target.n_classes and len(found) and found.importance.isna().all():
            warnings.warn(
                f"The metric {metric.name} is not defined on these rows, which may lack a class. "
                "Importance is measured in log loss.",
                DataWarning,
                stacklevel=2,
            )
            metric = self._metric_for(target, frame, LOG_LOSS)
            found = columns.permutation_importance(self._run, blend, table, metric, n_repeats)
        return found

    def contributions(
        self,
        X: Any,
        *,
        background: Any = None,
        label: Any = None,
        n_orders: int | None = None,
        related: Any = None,
    ) -> pd.DataFrame:
        """Explain many predictions by each column's Shapley contribution.

        A row's contributions and `attrs["baseline"]` add up to its prediction. A classifier's
        `time_column` is never a reason: it is left out, and the baseline is then a list that holds,
        for each row, the prediction for a typical row at that time.

        Parameters
        ----------
        X : table or path
            The rows to explain.
        background : table, optional
            The rows that a row is compared with; pass all that you have. By default, they are
            made-up typical rows whose mean prediction is near the base rate.
        label : class label, optional
            The class whose probability is explained. By default it is the positive one of two.
            Among more, it is each row's predicted class, and then `attrs["class"]` and
            `attrs["baseline"]` are lists.
        n_orders : int, optional
            How many orderings of the columns are sampled. More are slower and more exact.
        related : dict, optional
            The related tables by name, if `fit` had any.

        Returns
        -------
        DataFrame of shape (n_rows, n_columns)
            The contributions, under the index of `X`.
        """
        orders = None if n_orders is None else int(positive("n_orders", n_orders, whole=True))
        model, frame = (
            self._fitted.model,
            self._fitted.model.schema.frame(self._with_features(X, related)),
        )
        task, table = model.task, self._read(frame)
        output = self._output(label)
        if label is None and task.n_classes == 2:
            self._warn_of_assumed_class("contributions")
            output = task.positive
        found = self._shapley(table, background, related, output, orders)
        result = pd.DataFrame(found.values, frame.index, labels_of(table)[found.columns])
        positions = locate(result, [profile.label for profile in model.schema.profiles])
        result = result.iloc[:, [position for position in positions if position is not None]]
        if output is None or len(found.columns) < len(table.columns):
            result.attrs["baseline"] = found.baselines.tolist()
        else:
            result.attrs["baseline"] = float(found.baselines[0]) if table.rows else math.nan
        if task.classes is not None:
            names = task.classes.tolist()
            each = [names[at] for at in found.outputs]
            result.attrs["class"] = each if output is None else names[output]
        return result

    def explain(
        self, row: Any, *, background: Any = None, label: Any = None, related: Any = None
    ) -> pd.DataFrame:
        """Explain one row's prediction by each column's Shapley contribution.

        Parameters
        ----------
        row : dict, Series, or table of one row
            The row to explain.
        background : table, optional
            As for `contributions`.
        label : class label, optional
            The class whose probability is explained. By default it is `pos_label` if that was
            given, and otherwise the predicted class.
        related : dict, optional
            The related tables by name, if `fit` had any.

        Returns
        -------
        DataFrame
            A row for each column, with its `value` and `contribution`, the largest first. They add
            up from `attrs["baseline"]` to `attrs["prediction"]`.
        """
        model = self._fitted.model
        frame = model.schema.frame(self._with_features(row, related))
        if len(frame) != 1:
            raise ValueError(
                f"explain takes one row, not {len(frame)}. Pass X.iloc[[position]], or call "
                "contributions(X)."
            )
        if label is None and model.task.pos_label_index is not None:
            label = getattr(self, "pos_label", None)
        table, features = model.schema.read(frame), model.schema.features(frame)
        found = self._shapley(table, background, related, self._output(label))
        labels = labels_of(table)[found.columns]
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
        self,
        table: Table,
        background: Any,
        related: Any,
        output: int | None,
        orders: int | None = None,
    ) -> shapley.Contributions:
        model = self._fitted.model
        others = None if background is None else model.schema.read(self._frame(background, related))
        with progress(table.rows, bool(self.verbose)) as advance:
            return shapley.contributions(
                model, self._run, self._searched.summary, table, others, output, orders, advance
            )

    def _output(self, label: Any) -> int | None:
        """Return the position of a class among the columns of a prediction."""
        classes = self._fitted.model.classes
        if classes is None:
            return 0
        return None if label is None else int(read_target_as(pd.Series([label]), classes).values[0])

    def _run(self, table: Table) -> np.ndarray:
        """Return what `predict` or `predict_proba` gives, as (rows, 1) or (rows, classes)."""
        predicted = self._fitted.model.predict(table, self._threads).astype(float)
        is_number = self._fitted.model.classes is None
        return predicted if is_number else predicted / predicted.sum(axis=1, keepdims=True)

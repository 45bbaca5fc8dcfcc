"""The methods that score, check and explain a model of several targets."""

from __future__ import annotations

import os
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import r2_score

from autoflow.diagnostics.drift.predictions import prediction_drift
from autoflow.manager.frames import column_or_values
from autoflow.manager.target import read_target_as, read_weights
from autoflow.multioutput.columns import (
    naming_target,
    side_by_side,
    target_index,
)
from autoflow.multioutput.view import TargetsView, of_first_target, stacked


class TargetsInspection(TargetsView):
    drift = of_first_target("drift")
    features = of_first_target("features")

    @property
    def model_id_(self) -> str:
        return self.parts.model_id

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, related: Any = None) -> float:
        """Return the targets' mean R², or the share of rows in which every label is right."""
        frame = self.single(0)._frame(X, related)
        is_right, has_a_value, scores = np.ones(len(frame), bool), np.zeros(len(frame), bool), []
        for own, predicted in zip(self.labelled(frame, y, sample_weight), self.predicted(frame)):
            if not own.known.any():
                continue
            model, predicted = own.estimator._fitted.model, predicted[own.known]
            with naming_target(own.y.name):
                true = read_target_as(own.y, model.classes).values
            has_a_value |= own.known
            if model.classes is None:
                scores.append(r2_score(true, predicted[:, 0], sample_weight=own.sample_weight))
            else:
                is_right[own.known] &= model.blend.decide(predicted) == true
        if not has_a_value.any():
            raise ValueError("Every value of y is missing.")
        if scores:
            return float(np.mean(scores))
        weights = has_a_value.astype(float)
        if sample_weight is not None:
            weights *= read_weights(column_or_values(frame, sample_weight, "sample_weight")[0])
        return float(np.average(is_right, weights=weights))

    def evaluate(
        self,
        X: Any,
        y: Any = None,
        by: Any = None,
        *,
        sample_weight: Any = None,
        related: Any = None,
    ) -> pd.DataFrame:
        frame, scores = self.single(0)._frame(X, related), {}
        for own, predicted in zip(self.labelled(frame, y, sample_weight), self.predicted(frame)):
            if not own.known.any():
                continue
            with naming_target(own.y.name):
                target = own.estimator._target_of(own.frame, own.y, own.sample_weight)
                own.estimator._warn_of_assumed_class("precision, recall and F1")
                segments = _of_rows(by, own.known)
                found = own.estimator._scores(own.frame, target, predicted[own.known], segments)
            found = found.rename_axis("metric", axis=found.ndim - 1)
            scores[own.y.name] = found if by is None else found.stack(future_stack=True)
        if not scores:
            raise ValueError("Every value of y is missing.")
        table = side_by_side(list(scores), scores.values())
        return table.reindex(columns=target_index(self.record.names))

    def permutation_importance(
        self,
        X: Any,
        y: Any = None,
        *,
        n_repeats: int = 5,
        sample_weight: Any = None,
        related: Any = None,
    ) -> pd.DataFrame:
        found = {
            own.y.name: own.estimator.permutation_importance(
                own.frame, own.y, n_repeats=n_repeats, sample_weight=own.sample_weight
            )
            for own in self.labelled(self.single(0)._frame(X, related), y, sample_weight)
            if own.known.any()
        }
        return stacked(list(found), list(found.values()))

    def contributions(self, X: Any, **options: Any) -> pd.DataFrame:
        return self.for_each(lambda single: single.contributions(X, **options), axis=1)

    def explain(self, row: Any, **options: Any) -> pd.DataFrame:
        return self.for_each(lambda single: single.explain(row, **options))

    def edge_worth(self) -> pd.DataFrame:
        return self.for_each(lambda single: single.edge_worth()).droplevel(1)

    def prediction_drift(self, X: Any, *, related: Any = None) -> pd.DataFrame:
        first, found = self.single(0), []
        table = self.parts.schema.read(first._frame(X, related))
        predicted = self.parts.predict(table, first._threads)
        for record, model, own in zip(self.record.each, self.parts.models, predicted):
            blend, before = model.blend, record.evidence.predictions
            assert before is not None
            threshold = blend.cutoff_for(blend.positive)
            found.append(prediction_drift(before, own, blend.decide(own), model.task, threshold))
        return stacked(self.record.names, found)

    def draw(self) -> Any:
        from autoflow.multioutput.drawing import draw_targets

        return draw_targets(self.record)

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
        from autoflow.multioutput.report import write_report

        if by is not None:
            raise ValueError(
                "by is not supported in the report of several targets. Use evaluate(X, by=...), "
                "or model.for_target(name).report(...)."
            )
        if X is None and (y is not None or sample_weight is not None):
            raise ValueError("report was given y or sample_weight without X. Pass the rows too.")
        frame = None if X is None else self.single(0)._frame(X, related)
        write_report(path, self, frame, y, sample_weight)


def _of_rows(by: Any, known: np.ndarray) -> Any:
    """Narrow `by` to the known rows if it has a value for each row. Names stay as they are."""
    has_values = pd.api.types.is_list_like(by) and len(by) == len(known)
    return pd.Series(by)[known] if has_values and not known.all() else by

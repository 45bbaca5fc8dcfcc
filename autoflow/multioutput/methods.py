"""The estimators' methods and attributes for several targets.

Each has the name and the arguments of the one that it stands in for, whose docstring describes it.
"""

from __future__ import annotations

import os
import warnings
from collections.abc import Hashable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from autoflow.exceptions import DataWarning
from autoflow.manager.frames import positions_among
from autoflow.manager.problem import FitArguments
from autoflow.model import export
from autoflow.multioutput.columns import (
    naming_target,
    side_by_side,
)
from autoflow.multioutput.export import export_targets
from autoflow.multioutput.inspection import TargetsInspection
from autoflow.multioutput.outcome import TargetsFitted
from autoflow.multioutput.view import of_first_target
from autoflow.saving.dry_run import can_run_offline, check_prediction, rows_with_every_level
from autoflow.saving.outline import outline
from autoflow.search.leaderboard import leaderboard
from autoflow.task.task import REGRESSION
from hdl.errors import nearest


class SeveralTargets(TargetsInspection):
    """Stands in for an estimator that was fitted to several targets."""

    data_manager_ = of_first_target("data_manager_")
    workflow_space_ = of_first_target("workflow_space_")
    n_features_in_ = of_first_target("n_features_in_")
    feature_names_in_ = of_first_target("feature_names_in_")
    gap_ = of_first_target("gap_")
    onnx_inputs = of_first_target("onnx_inputs")
    to_sql = of_first_target("to_sql")

    @property
    def target_names_(self) -> list[Hashable]:
        return self.record.names

    def for_target(self, name: Hashable) -> Any:
        (at,) = positions_among(self.record.names, [name])
        if at is None:
            raise ValueError(
                f"The model has no target {name!r}. {nearest(name, self.record.names)}"
            )
        return self.single(at)

    def refit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        related: Any = None,
    ) -> Any:
        from autoflow.multioutput.refitting import refit_targets
        from autoflow.training.params import EstimatorParams

        estimator = self.estimator
        given = FitArguments(X, y, None, sample_weight, groups, related=related)
        with estimator._training():
            estimator._record, estimator._parts = refit_targets(
                EstimatorParams.of(estimator, estimator._task), self.record, estimator._parts, given
            )
        return estimator

    def calibrate(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, related: Any = None
    ) -> Any:
        records, parts = [], []
        for own in self.labelled(self.single(0)._frame(X, related), y, sample_weight):
            if own.known.any():
                with naming_target(own.y.name):
                    own.estimator.calibrate(own.frame, own.y, sample_weight=own.sample_weight)
            else:
                message = f"Target {own.y.name!r} has no value in these rows, so it stays as it is."
                warnings.warn(message, DataWarning, stacklevel=2)
            records.append(own.estimator._record)
            parts.append(own.estimator._parts)
            # Its session holds the joint learners once more, so it is let go at once.
            parts[-1] = replace(parts[-1], model=replace(parts[-1].model))
        self.estimator._parts = self.parts.with_same_members(parts)
        self.estimator._record = replace(self.record, each=tuple(records))
        return self.estimator

    def predict(self, X: Any, *, related: Any = None) -> np.ndarray:
        predicted = self.predicted(X, related)
        if self.estimator._task == REGRESSION:
            return np.hstack(predicted)
        classes = self.classes_
        labels = [
            own[model.blend.decide(probabilities)]
            for own, model, probabilities in zip(classes, self.parts.models, predicted)
        ]
        kinds = {own.dtype.kind for own in classes}
        # NumPy would turn numbers beside words into text.
        is_alike = len(kinds) == 1 or kinds <= set("iuf")
        return np.column_stack(labels if is_alike else [own.astype(object) for own in labels])

    def predict_proba(self, X: Any, *, related: Any = None) -> list[np.ndarray]:
        return [own / own.sum(axis=1, keepdims=True) for own in self.predicted(X, related)]

    def predict_interval(self, X: Any, coverage: float = 0.9, *, related: Any = None) -> np.ndarray:
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise ValueError(f"coverage is a share between 0 and 1, such as 0.9; not {coverage!r}.")
        first = self.single(0)
        table = first._read(first._with_features(X, related))
        predicted = zip(self.parts.models, self.parts.predict(table, first._threads))
        return np.stack([m.interval_around(own, table, float(coverage)) for m, own in predicted], 1)

    @property
    def classes_(self) -> list[np.ndarray]:
        return [np.asarray(model.classes) for model in self.parts.models]

    @property
    def threshold_(self) -> np.ndarray:
        thresholds = [s.threshold_ if len(s.classes_) == 2 else np.nan for s in self.singles()]
        # A change to one of its items would not reach the model.
        array = np.array(thresholds)
        array.flags.writeable = False
        return array

    @threshold_.setter
    def threshold_(self, value: Any) -> None:
        names, singles = self.record.names, list(self.singles())
        if isinstance(value, Mapping | pd.Series):
            by_name = {
                self.for_target(name)._record.target_name: own for name, own in value.items()
            }
        elif np.ndim(value) == 0:
            by_name = dict.fromkeys(names, value)
        elif len(value) == len(names):
            given = zip(names, value, self.classes_)
            by_name = {n: own for n, own, classes in given if len(classes) == 2 or not pd.isna(own)}
        else:
            raise ValueError(
                f"threshold_ is one number, {len(names)} numbers, or a dict of them by target."
            )
        for name, single in zip(names, singles):
            if name in by_name:
                with naming_target(name):
                    single.threshold_ = by_name[name]
        self.estimator._parts = self.parts.with_same_members([own._parts for own in singles])

    @property
    def validation_(self) -> pd.DataFrame:
        table = self.for_each(lambda single: single.validation_)
        table.attrs = {"metric": self.record.each[0].evidence.metric}
        return table

    @property
    def oof_predictions_(self) -> Any:
        each = [single.oof_predictions_ for single in self.singles()]
        return np.column_stack(each) if self.estimator._task == REGRESSION else each

    @property
    def column_strength_(self) -> pd.DataFrame:
        each = [single.column_strength_ for single in self.singles()]
        table = side_by_side(self.record.names, each)
        return table.iloc[np.argsort(-table.mean(axis=1).to_numpy(), kind="stable")]

    @property
    def leaderboard_(self) -> pd.DataFrame:
        board = leaderboard(self.record.trials, self.record.weights)
        ran_on = [
            sum(bool(own.trials[n].fold_scores) for own in self.record.each) for n in board.trial
        ]
        board.insert(board.columns.get_loc("status"), "joint", board.trial.isin(self.record.joint))
        board.insert(board.columns.get_loc("status"), "targets", ran_on)
        return board

    @property
    def best_score_(self) -> float:
        board = self.leaderboard_
        return float(board.score.max() if board.score.notna().any() else board.partial_score.max())

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        export.write_files(*export_targets(self.record.names, self.parts), path)

    def _repr_html_(self) -> str:
        from autoflow.multioutput.report import notebook_view

        return notebook_view(self)

    def _outline(self) -> dict[str, Any]:
        each = [outline(record, own) for record, own in zip(self.record.each, self.parts.each)]
        common = {key: each[0][key] for key in ("fitted_at", "task", "metric", "schema")}
        targets = [{key: own[key] for key in own.keys() - common.keys()} for own in each]
        return common | {
            "model_id": self.parts.model_id,
            "targets": [dict(sorted(own.items())) for own in targets],
        }

    def _check_saved(self) -> None:
        parts = self.estimator._parts
        is_whole = isinstance(parts, TargetsFitted) and len(parts.each) == len(self.record.each)
        if parts is not None and not is_whole:
            raise ValueError("it holds no model for each of its targets")
        for single in self.singles():
            single._check_saved()

    def _try_out(self) -> None:
        if can_run_offline(fold for member in self.parts.members for fold in member.folds):
            table = self.parts.schema.read(rows_with_every_level(self.parts.schema))
            for model, predicted in zip(self.parts.models, self.parts.predict(table, 1)):
                check_prediction(model, predicted, table)

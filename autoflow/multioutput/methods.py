"""The estimators' methods and attributes for several targets.

Each has the name and the arguments of the one that it stands in for, whose docstring describes it.
"""

from __future__ import annotations

import copy
import os
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError
from sklearn.metrics import r2_score

from autoflow.diagnostics.drift.predictions import prediction_drift
from autoflow.manager.frames import column_or_values, positions_among
from autoflow.manager.problem import FitArguments
from autoflow.manager.target import read_target_as, read_weights
from autoflow.model import export
from autoflow.multioutput.columns import (
    known_rows,
    naming_target,
    target_index,
    targets_of_new_rows,
)
from autoflow.multioutput.export import export_targets
from autoflow.multioutput.outcome import TargetsFitted, TargetsSearch
from autoflow.saving.dry_run import rows_with_every_level
from autoflow.saving.outline import outline
from autoflow.search.leaderboard import leaderboard
from autoflow.task.task import REGRESSION
from hdl.errors import nearest


class OneTargetOnly(ValueError, AttributeError):
    """It is an AttributeError too, so that `hasattr` and the like can probe an estimator."""


class Labelled(NamedTuple):
    """One target's estimator, and those of some new rows that have a value of it."""

    estimator: Any
    # A mask over all the new rows.
    known: np.ndarray
    frame: pd.DataFrame
    y: pd.Series
    sample_weight: Any


def _of_first_target(name: str) -> property:
    """What concerns only the table is the same for every target."""
    return property(lambda self: getattr(self.single(0), name))


class SeveralTargets:
    """A view of an estimator whose `_record` is a `TargetsSearch`."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        self.record: TargetsSearch = estimator._record

    @property
    def parts(self) -> TargetsFitted:
        if self.estimator._parts is None:
            raise NotFittedError("This model was loaded with fitted=False. Call refit(X, y) first.")
        return self.estimator._parts

    @property
    def _searched(self) -> Any:
        """Whatever this class does not stand in for ends here."""
        raise OneTargetOnly(
            "This is for one target, and the model has several. Ask one of them, as in "
            f"model.for_target({self.record.names[0]!r})."
        )

    data_manager_ = _of_first_target("data_manager_")
    workflow_space_ = _of_first_target("workflow_space_")
    n_features_in_ = _of_first_target("n_features_in_")
    feature_names_in_ = _of_first_target("feature_names_in_")
    gap_ = _of_first_target("gap_")
    drift = _of_first_target("drift")
    features = _of_first_target("features")
    onnx_inputs = _of_first_target("onnx_inputs")
    to_sql = _of_first_target("to_sql")

    @property
    def target_names_(self) -> list[Hashable]:
        return self.record.names

    @property
    def model_id_(self) -> str:
        return self.parts.model_id

    def for_target(self, name: Hashable) -> Any:
        (at,) = positions_among(self.record.names, [name])
        if at is None:
            raise ValueError(
                f"The model has no target {name!r}. {nearest(name, self.record.names)}"
            )
        return self.single(at)

    def single(self, at: int) -> Any:
        """Return an estimator of the target at this position. It shares the fitted members."""
        single = copy.copy(self.estimator)
        single._record = self.record.each[at]
        if self.estimator._parts is not None:
            # The copy of the model builds a session of its own, which goes when it does.
            single._parts = replace(own := self.parts.each[at], model=replace(own.model))
        return single

    def singles(self) -> Iterator[Any]:
        return map(self.single, range(len(self.record.each)))

    def refit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        related: Any = None,
    ) -> Any:
        from autoflow.multioutput.training import refit_targets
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
            with naming_target(own.y.name):
                own.estimator.calibrate(own.frame, own.y, sample_weight=own.sample_weight)
            records.append(own.estimator._record)
            parts.append(own.estimator._parts)
            parts[-1] = replace(parts[-1], model=replace(parts[-1].model))
        self.estimator._parts = self.parts.with_same_members(parts)
        self.estimator._record = replace(self.record, each=tuple(records))
        return self.estimator

    def predicted(self, X: Any, related: Any = None) -> list[np.ndarray]:
        """Return each target's numbers as (rows, 1), or its probabilities as (rows, classes)."""
        first = self.single(0)
        with self.parts.first_use():
            table = first._read(first._with_features(X, related))
        return self.parts.predict(table, first._threads if table.rows > 1 else 1)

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
        return self.predicted(X, related)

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

    def labelled(self, frame: pd.DataFrame, y: Any, sample_weight: Any) -> Iterator[Labelled]:
        """Split new rows by target. The targets and the weights default to their columns at fit."""
        targets = targets_of_new_rows(frame, y, self.record.names)
        if sample_weight is not None:
            sample_weight = read_weights(column_or_values(frame, sample_weight, "sample_weight")[0])
        for single, (_, values) in zip(self.singles(), targets.items()):
            known = known_rows(values, single._task)
            weights = None if sample_weight is None else sample_weight[known]
            rows = frame if known.all() else frame[known]
            yield Labelled(single, known, rows, values[known].infer_objects(), weights)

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
        table = pd.concat(scores.values(), axis=1, keys=target_index(list(scores)), sort=False)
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
        return _stacked(list(found), list(found.values()))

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
        return _stacked(self.record.names, found)

    def for_each(self, ask: Callable[[Any], pd.DataFrame], axis: int = 0) -> pd.DataFrame:
        """Join the targets' answers under their names."""
        answers = []
        for name, single in zip(self.record.names, self.singles()):
            with naming_target(name):
                answers.append(ask(single))
        return _stacked(self.record.names, answers, axis)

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
        table = pd.concat(each, axis=1, keys=target_index(self.record.names))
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
        folds = [fold for member in self.parts.members for fold in member.folds]
        # Such a step reads a pretrained encoder, and loading fetches nothing.
        if not all(node.step.step.component.portable for fold in folds for node in fold.nodes):
            return
        table = self.parts.schema.read(rows_with_every_level(self.parts.schema))
        for model, predicted in zip(self.parts.models, self.parts.predict(table, 1)):
            if predicted.shape != (table.rows, model.task.width):
                raise ValueError("a prediction has the wrong shape")
            if model.classes is None:
                model.interval_around(predicted, table, 0.5)
            else:
                model.classes.take(model.blend.decide(predicted))


def _stacked(names: Sequence[Hashable], tables: list[pd.DataFrame], axis: int = 0) -> pd.DataFrame:
    """Join tables under the targets' names. Each of their `attrs` becomes a dict by target."""
    joined = pd.concat(tables, axis=axis, keys=target_index(names))
    keys = dict.fromkeys(key for table in tables for key in table.attrs)
    joined.attrs = {key: {n: t.attrs.get(key) for n, t in zip(names, tables)} for key in keys}
    return joined


def _of_rows(by: Any, known: np.ndarray) -> Any:
    """Narrow `by` to the known rows if it has a value for each row. Names stay as they are."""
    has_values = pd.api.types.is_list_like(by) and len(by) == len(known)
    return pd.Series(by)[known] if has_values and not known.all() else by

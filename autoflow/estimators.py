"""The scikit-learn estimators."""

from __future__ import annotations

import copy
import os
import time
from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin, RegressorMixin

from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.inspection import Inspection
from autoflow.manager.data_manager import DataManager
from autoflow.manager.frames import positions_among
from autoflow.manager.problem import FitArguments
from autoflow.model import export, onnx_inputs
from autoflow.model.situations import situations_frame
from autoflow.multioutput.columns import split_off_targets
from autoflow.multioutput.dispatch import takes_several_targets
from autoflow.outcome import Fitted, SearchResult
from autoflow.related import sql
from autoflow.related.links import Related
from autoflow.related.schema import RelatedScore, main_labels
from autoflow.saving.dry_run import dry_run
from autoflow.saving.outline import outline
from autoflow.saving.saveable import Saveable, load
from autoflow.search.leaderboard import leaderboard
from autoflow.search.trial import Trial
from autoflow.task import decision
from autoflow.task.task import CLASSIFICATION, REGRESSION
from autoflow.workflow.workflow import Workflow

if TYPE_CHECKING:
    import optuna

_PARAMETERS = """

    Parameters
    ----------
    DAG_workflow : "auto", "portable", "seed", dict, or the path of a JSON or YAML file
        The search space: the steps and learners to choose among.
    time_limit : float or None
        Wall-clock seconds for all of `fit`. None needs `max_trials`, and makes runs repeatable.
    max_trials : int, optional
        The most workflows to try, those in the `store` included. The search stops at whichever
        limit comes first.
    metric : scikit-learn scorer or its name, optional
        What the search maximises. By default it is log loss for classes, and RMSE for a number.
        It also picks the loss that learners minimise.
    monotonic_cst : dict, optional
        {"duration": 1, "income": -1}: with all else equal, the prediction (for two classes, the
        probability of `pos_label`) never falls (1) or never rises (-1) as the column grows.
    cv : int, splitter or list of (train, valid) positions, optional
        The folds that score each workflow. By default they suit the table's size and the time.
    max_ensemble_size : int
        The most workflows in the final model. 1 keeps the best alone.
    max_predict_ms : float, optional
        The most milliseconds that predicting one row may take on this machine.
    n_jobs : int
        The number of cores, threads included. -1 is all that the machine or container allows.
    random_state : int
        The seed of the folds, the search and the learners.
    store : path, optional
        A folder that keeps the search, so that it can resume.
    client : dask.distributed.Client, optional
        Runs the trials on its cluster.
    trial_time_limit : float, optional
        The seconds after which a trial is killed. By default, a trial is killed once it is far
        past its share of `time_limit`.
    memory_limit : float (MB) or str such as "4GB", optional
        The memory that each worker process may use. By default, its share of what is free.
    highR_nan_threshold : float
        A column with a higher share of missing values goes to the group `highR_nan`.
    highC_cat_threshold : float
        A column of categories with more distinct values per row goes to the group `highC_cat`.
    verbose : int
        1 shows a progress bar; 0 is silent.
    """
_POS_LABEL = """pos_label : label, optional
        The positive one of two classes; by default `classes_[1]`. Metrics, `costs`,
        `monotonic_cst`, `threshold_`, explanations and the report are all about it.
    costs : dict, optional
        {"false_positive": 1, "false_negative": 5}: what each kind of mistake costs. `threshold_`
        becomes the probability above which flagging a row is the cheaper choice, here 1/6.
    """


class _AutoFlow(Inspection, Saveable):
    _task: str

    def __init__(
        self,
        DAG_workflow: str | os.PathLike[str] | Mapping[str, Any] = "auto",
        *,
        time_limit: float | None = 60,
        max_trials: int | None = None,
        metric: Any = None,
        monotonic_cst: Mapping[Any, int] | None = None,
        cv: Any = None,
        max_ensemble_size: int = 12,
        max_predict_ms: float | None = None,
        n_jobs: int = -1,
        random_state: int | None = 0,
        store: str | os.PathLike[str] | None = None,
        client: Any = None,
        trial_time_limit: float | None = None,
        memory_limit: float | str | None = None,
        highR_nan_threshold: float = 0.5,
        highC_cat_threshold: float = 0.5,
        verbose: int = 1,
    ) -> None:
        self.DAG_workflow = DAG_workflow
        self.time_limit = time_limit
        self.max_trials = max_trials
        self.metric = metric
        self.monotonic_cst = monotonic_cst
        self.cv = cv
        self.max_ensemble_size = max_ensemble_size
        self.max_predict_ms = max_predict_ms
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.store = store
        self.client = client
        self.trial_time_limit = trial_time_limit
        self.memory_limit = memory_limit
        self.highR_nan_threshold = highR_nan_threshold
        self.highC_cat_threshold = highC_cat_threshold
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        column_descriptions: Mapping[str, Any] | None = None,
        sample_weight: Any = None,
        groups: Any = None,
        time_column: Any = None,
        gap: Any = None,
        related: Mapping[str, Related] | None = None,
        start_from: Any = None,
    ) -> Self:
        """Search the space, and keep the best ensemble.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns), or the path of a CSV, TSV, Parquet or xlsx file
            The training rows. Strings, dates and missing values need no preparation.
        y : column name, or array of shape (n_rows,)
            The target. Arrays are matched to the rows by position. Several targets are a list of
            names, a DataFrame or an array of shape (n_rows, n_targets). Their values may be
            missing, and each method then answers for every target.
        column_descriptions : dict, optional
            Columns that are not features, as in `{"id": "loan_id", "ignore": ["fee"]}`, and
            columns to put in a feature group, as in `{"cat": ["zip"]}`.
        sample_weight : column name, or array of shape (n_rows,), optional
            How much each row counts, in training and in scores.
        groups : column name, or array of shape (n_rows,), optional
            Rows with the same value are never on both sides of a fold.
        time_column : column name, optional
            The dates or numbers that order the rows. The model is validated on, and made for, rows
            later than those that it learns from.
        gap : duration or number, optional
            With `time_column`: how long an outcome takes to be known, such as "60D" or a timedelta,
            or a number if the times are numbers. No fold trains on rows nearer than this to those
            that it is scored on. By default it is estimated; 0 is none. `refit` keeps it.
        related : dict, optional
            Other tables by name, each as a `Related`. Features are made from them, using only
            their rows from before each row's `time_column`. Every method that takes rows then
            takes these tables too, as `related`.
        start_from : fitted model or its path, optional
            The workflows of its ensemble are tried first, if this space contains them. A path is
            not trusted: for a model with steps of your own, pass `load(path, trusted=True)`.
        """
        started = time.monotonic()
        # Imported here, so that a process that only predicts never loads the search.
        from autoflow.training.fitting import search_and_fit
        from autoflow.training.params import EstimatorParams

        given = FitArguments(
            X, y, column_descriptions, sample_weight, groups, time_column, related=related, gap=gap
        )
        with self._training():
            settings, earlier = EstimatorParams.of(self, self._task), _winners_of(start_from)
            given, targets = split_off_targets(given)
            if targets is None:
                self._record, self._parts = search_and_fit(settings, given, earlier, started)
            else:
                from autoflow.multioutput.fitting import fit_targets

                # By these records, `takes_several_targets` knows where to send later calls.
                fitted: Any = fit_targets(settings, given, targets, earlier, started)
                self._record, self._parts = fitted
        return self

    def refit(
        self,
        X: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        groups: Any = None,
        related: Any = None,
    ) -> Self:
        """Train the chosen workflows on new rows, with no search, and return the model.

        A `threshold_` that you set is kept.

        Parameters
        ----------
        X : table or path
            The rows to train on, with the columns that `fit` had.
        y, sample_weight, groups : column name or array, optional
            As for `fit`. By default, the column that held it there.
        related : dict, optional
            The related tables by name, if `fit` had any.
        """
        from autoflow.training.params import EstimatorParams
        from autoflow.training.retraining import fit_again

        given = FitArguments(X, y, None, sample_weight, groups, related=related)
        with self._training():
            self._record, self._parts = fit_again(
                EstimatorParams.of(self, self._task), self._searched, self._parts, given
            )
        return self

    def calibrate(
        self, X: Any, y: Any = None, *, sample_weight: Any = None, related: Any = None
    ) -> Self:
        """Correct the probabilities or the intervals on recent rows, and return the model.

        A classifier's probabilities get a new slope and intercept. A threshold from `costs`, or one
        that you set, stays, and applies to the corrected probabilities; one that was tuned to the
        metric is tuned again. A regressor's intervals get a new width, and its predictions stay.
        A second call replaces the first, and `refit` undoes it.

        Parameters
        ----------
        X : table or path
            At least 20 rows that the model was not trained on.
        y, sample_weight : column name or array, optional
            By default, the column that held it at fit.
        related : dict, optional
            The related tables by name, if `fit` had any.
        """
        from autoflow.training.calibrating import calibrate

        frame, model = self._frame(X, related), self._fitted.model
        target = self._target_of(frame, y, sample_weight)
        blend = model.blend
        is_tuned = blend.class_scales is not None and not (blend.is_set_by_hand or model.task.costs)
        metric = None
        if is_tuned:
            self._require_loaded("metric")
            metric = self._metric_for(target, frame)
        table = model.schema.read(frame)
        self._record, self._parts = calibrate(
            self._searched, self._fitted, table, target, metric, self._threads
        )
        return self

    def to_onnx(self, path: str | os.PathLike[str]) -> None:
        """Write the whole model as one ONNX file, with an input for each column that it reads.

        A second file, whose name is `path` with ".json" added, describes the inputs, the classes
        and the threshold. A step with no ONNX form raises a ValueError that names it. The preset
        "portable" has no such step.
        """
        export.write_onnx(self._fitted.model, path)

    def onnx_inputs(self, X: Any, *, related: Any = None) -> dict[str, np.ndarray]:
        """Return the arrays that the file of `to_onnx` takes for these rows, by input name.

        `X` is anything that `predict` takes, and its cells are read in the same way. Each array
        has the shape (n_rows,).
        """
        return onnx_inputs.arrays_for(self._fitted.model.schema, self._with_features(X, related))

    def to_sql(self) -> str:
        """Return one DuckDB query that makes the features from the related tables.

        It reads the table `main` and the related tables under their names. It gives the main
        table's columns and the features, which together are the inputs of the `to_onnx` file.
        """
        return sql.to_sql(self._fitted.model.schema.related)

    def for_target(self, name: Any) -> Self:
        """Return the model of one of the targets, as a fitted estimator of its own.

        Parameters
        ----------
        name : column name
            One of `target_names_`.

        Returns
        -------
        estimator
            It shares the fitted members, so it costs nothing to make. What you change in it, such
            as its `threshold_`, does not change this model.
        """
        if positions_among(self.target_names_, [name]) == [None]:
            raise ValueError(f"The model's target is {self.target_names_[0]!r}, not {name!r}.")
        return copy.copy(self)

    @property
    def target_names_(self) -> list[Any]:
        """The targets' names, in the order of the columns of `predict` if there are several."""
        return [self._searched.target_name]

    @property
    def leaderboard_(self) -> pd.DataFrame:
        """A DataFrame with a row for each trial, best first.

        It has the trial's `score`, its `weight` in the ensemble, its `learner`, its choice on each
        edge, its `parameters`, its times and any `error`. A trial that did not run on all folds has
        a `partial_score` in place of a `score`.
        """
        return leaderboard(self._searched.trials, self._searched.weights)

    @property
    def validation_(self) -> pd.DataFrame:
        """The ensemble's score on held-out rows, in each situation that the table allows.

        The situations are rows like these, later rows, and a new value of an entity such as a
        customer. `score` is the model's metric, and `std` is how far it typically lies from the
        score on other rows. `baseline` is the best naive rule's score, and `rows` were scored.
        """
        evidence = self._searched.evidence
        if not evidence.situations:
            raise _not_kept("validation_")
        return situations_frame(evidence.situations, evidence.metric)

    @property
    def oof_predictions_(self) -> np.ndarray:
        """The ensemble's out-of-fold prediction for each training row, or NaN if it has none.

        The shape is that of `predict_proba`, or for a regressor of `predict`. They are not saved.
        """
        predictions = self._fitted.out_of_fold.predictions
        if predictions is None:
            raise AttributeError(
                "oof_predictions_ is not saved with a model, since it tells of the training rows. "
                "Read it after fit, or call refit(X, y)."
            )
        if self._fitted.model.classes is None:
            return predictions[:, 0].copy()
        return predictions / predictions.sum(axis=1, keepdims=True)

    @property
    def column_strength_(self) -> pd.Series:
        """Each column's score alone on held-out rows, strongest first: ROC AUC, or R²."""
        leaks = self._searched.leaks
        if leaks is None or leaks.strengths is None:
            raise _not_kept("column_strength_")
        labels = pd.Index(
            [label for label, _ in leaks.strengths], name="column", tupleize_cols=False
        )
        name = "roc_auc" if self._task == CLASSIFICATION else "r2"
        strengths = pd.Series([score for _, score in leaks.strengths], labels, float, name)
        return strengths.sort_values(ascending=False, kind="stable")

    @property
    def gap_(self) -> pd.Timedelta | float | None:
        """The `gap` that was given or estimated, or None if there is no `time_column`."""
        task, profiles = self._searched.task, self._searched.manager._profiles
        if task is None or task.time_column is None:
            return None
        holds_dates = any(p.name == task.time_column and p.kind == "date" for p in profiles)
        return pd.Timedelta(seconds=task.gap) if holds_dates else task.gap

    @property
    def best_score_(self) -> float:
        """The cross-validated score of the best single workflow."""
        best = self._searched.trials[self._searched.best]
        return best.partial_score if np.isnan(best.score) else best.score

    @property
    def best_workflow_(self) -> Workflow:
        """The best single workflow, as a fitted estimator of its own."""
        return self._fitted.best_workflow

    @property
    def workflow_space_(self) -> WorkflowSpace:
        """The space that was searched, without the candidates that the task ruled out."""
        return self._searched.space

    @property
    def data_manager_(self) -> DataManager:
        """How the training table was read. Its `describe()` gives each column's group, and why."""
        return self._searched.manager

    @property
    def study_(self) -> optuna.Study:
        """The trials as an optuna study, in memory."""
        from autoflow.search.study import study_of

        return study_of(self._searched.trials)

    @property
    def n_features_in_(self) -> int:
        """The number of columns at fit, without the target."""
        return len(main_labels(self._searched.space._schema))

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The names of the columns at fit, without the target, if they are all strings."""
        labels = main_labels(self._searched.space._schema)
        if not all(isinstance(label, str) for label in labels):
            raise AttributeError("The columns had no string names at fit.")
        return np.array(labels, object)

    def __sklearn_is_fitted__(self) -> bool:
        return getattr(self, "_parts", None) is not None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        tags.target_tags.multi_output = True
        return tags

    def _repr_mimebundle_(self, **options: Any) -> Any:
        if not self.__sklearn_is_fitted__():
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _repr_html_(self) -> str:
        from autoflow.diagnostics.report.page import notebook_view

        return (
            notebook_view(self._searched, self._fitted)
            if self.__sklearn_is_fitted__()
            else super()._repr_html_()
        )

    def _outline(self) -> dict[str, Any]:
        return outline(self._searched, self._fitted)

    def _check_saved(self) -> None:
        record = self._record
        if not isinstance(record, SearchResult) or not isinstance(record.manager, DataManager):
            raise ValueError("it holds no record of a search")
        if record.manager.task != self._task or not isinstance(self._parts, Fitted | None):
            raise ValueError(f"it holds no fitted model for {self._task}")

    def _try_out(self) -> None:
        dry_run(self._fitted)


@takes_several_targets
class AutoFlowClassifier(RelatedScore, ClassifierMixin, _AutoFlow):
    __doc__ = (
        "A classifier that searches for its preprocessing and learners, and blends the best."
        + _PARAMETERS
        + _POS_LABEL
    )

    _task = CLASSIFICATION

    def __init__(
        self,
        DAG_workflow: str | os.PathLike[str] | Mapping[str, Any] = "auto",
        *,
        time_limit: float | None = 60,
        max_trials: int | None = None,
        metric: Any = None,
        pos_label: Any = None,
        costs: Mapping[str, float] | None = None,
        monotonic_cst: Mapping[Any, int] | None = None,
        cv: Any = None,
        max_ensemble_size: int = 12,
        max_predict_ms: float | None = None,
        n_jobs: int = -1,
        random_state: int | None = 0,
        store: str | os.PathLike[str] | None = None,
        client: Any = None,
        trial_time_limit: float | None = None,
        memory_limit: float | str | None = None,
        highR_nan_threshold: float = 0.5,
        highC_cat_threshold: float = 0.5,
        verbose: int = 1,
    ) -> None:
        super().__init__(
            DAG_workflow=DAG_workflow,
            time_limit=time_limit,
            max_trials=max_trials,
            metric=metric,
            monotonic_cst=monotonic_cst,
            cv=cv,
            max_ensemble_size=max_ensemble_size,
            max_predict_ms=max_predict_ms,
            n_jobs=n_jobs,
            random_state=random_state,
            store=store,
            client=client,
            trial_time_limit=trial_time_limit,
            memory_limit=memory_limit,
            highR_nan_threshold=highR_nan_threshold,
            highC_cat_threshold=highC_cat_threshold,
            verbose=verbose,
        )
        self.pos_label = pos_label
        self.costs = costs

    @property
    def classes_(self) -> np.ndarray:
        """The sorted class labels, in the order of the columns of `predict_proba`."""
        assert self._fitted.model.classes is not None
        return self._fitted.model.classes

    @property
    def threshold_(self) -> float:
        """`predict` gives the positive class where its probability is above this. It can be set.

        It follows from `costs`, or is tuned if the metric counts labels, and is otherwise 0.5.
        """
        blend = self._fitted.model.blend
        return decision.threshold_of(blend.class_scales, len(self.classes_), blend.positive)

    @threshold_.setter
    def threshold_(self, value: float) -> None:
        model = self._fitted.model
        scales = decision.scales_at(value, len(self.classes_), model.blend.positive)
        self._warn_of_assumed_class("threshold_", stacklevel=4)
        blend = replace(model.blend, class_scales=scales, is_set_by_hand=True)
        self._parts = replace(self._fitted, model=model.changed(blend=blend))

    def predict(self, X: Any, *, related: Any = None) -> np.ndarray:
        """Predict each row's class. Between two classes, `threshold_` decides.

        Parameters
        ----------
        X : table, path or single row
            Its columns are matched by name.
        related : dict, optional
            The related tables by name, if `fit` had any.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_targets)
            Labels from `classes_`.
        """
        return self._labels(self.predict_proba(X, related=related))

    def predict_proba(self, X: Any, *, related: Any = None) -> np.ndarray:
        """Predict the probability of each class.

        Parameters
        ----------
        X : table, path or single row
            Its columns are matched by name.
        related : dict, optional
            The related tables by name, if `fit` had any.

        Returns
        -------
        ndarray of shape (n_rows, n_classes)
            The columns are in the order of `classes_`. Several targets give a list of these.
        """
        probabilities = self._predict(X, related)
        return probabilities / probabilities.sum(axis=1, keepdims=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _labels(self, probabilities: np.ndarray) -> np.ndarray:
        return self.classes_[self._fitted.model.blend.decide(probabilities)]


@takes_several_targets
class AutoFlowRegressor(RelatedScore, RegressorMixin, _AutoFlow):
    __doc__ = (
        "A regressor that searches for its preprocessing and learners, and blends the best."
        + _PARAMETERS
    )

    _task = REGRESSION

    def predict(self, X: Any, *, related: Any = None) -> np.ndarray:
        """Predict each row's target.

        Parameters
        ----------
        X : table, path or single row
            Its columns are matched by name.
        related : dict, optional
            The related tables by name, if `fit` had any.

        Returns
        -------
        ndarray of shape (n_rows,), or (n_rows, n_targets)
            The mean, or the median or quantile if the `metric` asks for that.
        """
        return self._predict(X, related)[:, 0]

    def predict_interval(self, X: Any, coverage: float = 0.9, *, related: Any = None) -> np.ndarray:
        """Predict an interval for each row's target.

        Parameters
        ----------
        X : table, path or single row
            Its columns are matched by name.
        coverage : float
            The share of true values that the intervals should hold, between 0 and 1.
        related : dict, optional
            The related tables by name, if `fit` had any.

        Returns
        -------
        ndarray of shape (n_rows, 2), or (n_rows, n_targets, 2)
            The lower and the upper bounds.
        """
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise ValueError(f"coverage is a share between 0 and 1, such as 0.9; not {coverage!r}.")
        table = self._read(self._with_features(X, related))
        return self._fitted.model.interval(table, float(coverage), self._threads)


def _not_kept(attribute: str) -> AttributeError:
    return AttributeError(
        f"This model was saved by a release that did not measure {attribute}. "
        "Call refit(X, y) with the training rows, which does."
    )


def _winners_of(start_from: Any) -> list[Trial]:
    if start_from is None:
        return []
    is_path = isinstance(start_from, str | os.PathLike)
    model = load(start_from, fitted=False) if is_path else start_from
    if not isinstance(model, _AutoFlow):
        raise ValueError(f"start_from is a fitted AutoFlow model or its path, not {model!r}.")
    records = [model.for_target(name)._searched for name in model.target_names_]
    winners = {n: record.trials[n] for record in records for n in [*record.members, record.best]}
    return list(winners.values())

"""One chosen workflow as a scikit-learn estimator of its own."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from autoflow import downloads
from autoflow.components.aggregators import is_aggregator
from autoflow.components.base.learner import FitBudget
from autoflow.hdl.titles import titles_for
from autoflow.hdl.workflow_space import marked, written
from autoflow.manager.frames import column_or_values
from autoflow.manager.schema import Schema
from autoflow.manager.table import Table
from autoflow.manager.target import read_target
from autoflow.records import record
from autoflow.related.schema import RelatedScore, with_features
from autoflow.saving.pickles import PickledAsData
from autoflow.task.decision import decide, scales_at, threshold_of
from autoflow.task.task import CLASSIFICATION, REGRESSION, Task
from autoflow.workflow.code import write_code
from autoflow.workflow.fitted import FoldModel, gather
from autoflow.workflow.fitter import Fitter
from autoflow.workflow.plan import Plan, Ref, plan_of
from autoflow.workflow.retargeting import under_task
from autoflow.workflow.used_features import used_part
from hdl import drawing
from hdl.errors import nearest
from hdl.picture import Picture
from hdl.space import Space

_SAVED = ("workflow", "schema", "random_state", "task", "class_scales", "schema_", "model_")


class Workflow(PickledAsData, BaseEstimator):
    """One algorithm on each edge, with all its parameters fixed. A search makes it.

    Fitting it again keeps each column's group, each split, the loss, the time column, the
    constraints and the threshold, and learns everything else again.
    """

    _kind: str

    def __init__(
        self,
        workflow: Space,
        schema: Schema,
        random_state: int = 0,
        task: Task | None = None,
        class_scales: np.ndarray | None = None,
    ) -> None:
        self.workflow = workflow
        self.schema = schema
        self.random_state = random_state
        self.task = task
        self.class_scales = class_scales

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, related: Any = None) -> Workflow:
        """Fit the workflow on these rows, with no search, and return it.

        The columns' groups, the splits, the loss, the time column, the constraints and the
        threshold stay as they are. The arguments are as for the estimators' `fit`.
        """
        frame = self.schema.frame(with_features(self.schema, X, related))
        weights = None
        if sample_weight is not None:
            weights = column_or_values(frame, sample_weight, "sample_weight")[0]
        target = read_target(column_or_values(frame, y, "the target")[0], self._kind, weights)
        schema = self.schema.relearn(frame)
        table = schema.read(frame, training=True)
        target = under_task(self.task or target.task, target, schema, frame)
        fitter = Fitter(table, list(schema.groups), target, self.random_state)
        with downloads.only_if(self._is_trusted):
            result = fitter.fit(self.workflow, None, FitBudget(self.random_state))
            self.model_ = result.model.unpack({})
        self.schema_ = used_part(schema, [self.model_])
        return self

    def to_dict(self) -> dict[str, Any]:
        """Return the workflow as HDL. It can be edited and passed back as `DAG_workflow`."""
        return written(self.workflow)

    def to_code(self) -> str:
        """Return Python source that builds this workflow as a scikit-learn `pipeline`."""
        fitted = zip(self._plan.operations, self._fitted.nodes)
        firsts = {operation.edge: node.step.names[0] for operation, node in fitted}
        task, scales = self._fitted.head.task, self._scales
        picked: dict[str, list[str]] = {}
        for operation, node in zip(self._plan.operations, self._fitted.nodes):
            if is_aggregator(operation.step):
                picked.setdefault(operation.edge, []).extend(node.step.step.names_)
        schema = self.schema_ if self.schema.related else self.schema
        return write_code(self.workflow, schema, firsts, picked, task, scales, self.random_state)

    def draw(self) -> Picture:
        """Draw the workflow as a `graphviz.Digraph`. It shows in a notebook, and has `save`."""
        return self._draw({})

    def trace(self, X: Any, *, related: Any = None) -> dict[str, pd.DataFrame]:
        """Return the rows as they are after each edge.

        Returns
        -------
        dict of DataFrame
            The keys are the edges, and "data" for the rows as they were read. The columns have two
            levels: the group and the column's name.
        """
        frame = self.schema_.frame(self._with_features(X, related))
        table = self.schema_.read(frame)
        outputs = self._fitted.outputs(table, {})

        def after(groups: Mapping[str, Sequence[Ref]]) -> pd.DataFrame:
            tables = {group: gather(outputs, refs, table.rows) for group, refs in groups.items()}
            frames = {
                group: t.select(t.distinct()).to_frame(frame.index) for group, t in tables.items()
            }
            if not frames:
                return frame.iloc[:, :0]
            return pd.concat(frames, axis=1, names=["group", "column"])

        return {key: after(groups) for key, groups in self._plan.snapshots.items()}

    def encoded(self, X: Any, column: Hashable, *, related: Any = None) -> pd.DataFrame:
        """Return, as a DataFrame, the features that the learner gets from one column of `X`."""
        frame = self.schema_.frame(self._with_features(X, related))
        names = {profile.label: profile.name for profile in self.schema_.profiles}
        if column not in names:
            raise ValueError(f"{column!r} is no feature of this workflow. {nearest(column, names)}")
        table = self.schema_.read(frame)
        given = gather(self._fitted.outputs(table, {}), self._fitted.learner_inputs, table.rows)
        given = given.select(given.distinct())
        return given.select(given.where(lambda _, c: names[column] in c.sources)).to_frame(
            frame.index
        )

    @property
    def steps_(self) -> dict[str, Any]:
        """A dict from each edge to its fitted object, or to a list of them for a chain."""
        found: dict[str, list[Any]] = {}
        for operation, node in zip(self._plan.operations, self._fitted.nodes):
            found.setdefault(operation.edge, []).append(node.step.estimator)
        final = self._fitted.head
        if final.target_steps:
            found["target->target"] = [getattr(s, "estimator", s) for s in final.target_steps]
        learner = getattr(final.learner, "estimator", final.learner)
        found.setdefault(self.workflow.learner_edge.key, []).append(learner)
        return {key: steps[0] if len(steps) == 1 else steps for key, steps in found.items()}

    def __repr__(self, N_CHAR_MAX: int = 700) -> str:
        edges = ", ".join(f"{edge.key}: {edge.candidates[0].name}" for edge in self.workflow.edges)
        return f"{type(self).__name__}({edges})"

    def _repr_mimebundle_(self, **options: Any) -> Any:
        picture = self.draw()._repr_mimebundle_(**options) if hasattr(self, "model_") else {}
        return {**picture, "text/plain": repr(self)}

    @property
    def _repr_html_(self) -> Any:
        raise AttributeError("A workflow shows as its picture.")

    def _adopt(
        self, schema: Schema, model: FoldModel, task: Task, class_scales: np.ndarray | None = None
    ) -> Workflow:
        """Become fitted with what a search made."""
        self.schema_ = used_part(schema, [model])
        self.model_, self.task, self.class_scales = model, task, class_scales
        return self

    @property
    def _scales(self) -> np.ndarray | None:
        """The tuned class scales, unless the workflow was since fitted on other classes."""
        classes = self._fitted.head.task.classes
        tuned_for = classes if self.task is None else self.task.classes
        return self.class_scales if np.array_equal(tuned_for, classes) else None  # type: ignore[arg-type]

    def _draw(self, remarks: Mapping[str, str]) -> Picture:
        names = [[[p.name for p in profiles] for profiles in self.schema_.groups.values()]]
        names += [node.step.names for node in self._fitted.nodes]
        held = {
            group: refs
            for groups in self._plan.snapshots.values()
            for group, refs in groups.items()
        }
        columns = {
            group: list(dict.fromkeys(name for at, output in refs for name in names[at][output]))
            for group, refs in held.items()
        }
        # A side branch passes on what it does not use; show only what it adds.
        seen: set[str] = set()
        for group in filter(columns.__contains__, self.workflow.learner_edge.tails):
            columns[group] = [name for name in columns[group] if name not in seen]
            seen.update(columns[group])
        # An edge that drops a whole group is worth seeing. A branch that is turned off is not.
        edges = [e for e in self.workflow.edges if not self._is_turned_off(e)]
        drawn = {
            group
            for edge in edges
            if len(edge.heads) == 1 and not edge.is_learner
            for group in edge.heads
        }
        notes = {edge.key: drawing.parameter_lines(edge.candidates[0].steps) for edge in edges}
        for key in notes.keys() & remarks.keys():
            notes[key].append(remarks[key])
        shown = {group: listed for group, listed in columns.items() if listed or group in drawn}
        shown = marked(shown, self._fitted.head.task.monotonic_cst)
        return drawing.draw(edges, list(self.schema.groups), shown, titles_for(self.schema), notes)

    def _is_turned_off(self, edge: Any) -> bool:
        name = edge.candidates[0].name
        if edge.in_place:
            return name == "operate.keep_going"
        others = [
            e
            for e in self.workflow.edges
            if not e.in_place and e.candidates[0].name != "operate.drop"
        ]
        return name == "operate.drop" and bool(
            set(edge.tails) & {tail for e in others for tail in e.tails}
        )

    @property
    def _fitted(self) -> FoldModel:
        check_is_fitted(self, "model_")
        return self.model_

    @property
    def _is_trusted(self) -> bool:
        """Whether none of its fitted steps came from a file that `load` did not trust."""
        nodes = self.model_.nodes if hasattr(self, "model_") else ()
        return all(getattr(node.step.step, "trusted", True) for node in nodes)

    @property
    def _plan(self) -> Plan:
        return plan_of(self.workflow, list(self.schema.groups))

    def _with_features(self, X: Any, related: Any) -> Any:
        check_is_fitted(self, "model_")
        return with_features(self.schema_, X, related)

    def _predict(self, X: Any, related: Any = None) -> np.ndarray:
        model = self._fitted
        table: Table = self.schema_.read(self._with_features(X, related))
        return model.predict(table) if table.rows else np.empty((0, model.head.task.width))


@record("classifier workflow", _SAVED)
class WorkflowClassifier(RelatedScore, ClassifierMixin, Workflow):
    """One workflow of a classifier's search, with all its parameters fixed."""

    _kind = CLASSIFICATION

    @property
    def classes_(self) -> Any:
        """The sorted class labels, in the order of the columns of `predict_proba`."""
        return self._fitted.head.task.classes

    @property
    def threshold_(self) -> float:
        """Of two classes, `predict` gives the positive one where its probability is above this."""
        return threshold_of(self._scales, len(self.classes_), self._positive)

    @threshold_.setter
    def threshold_(self, value: float) -> None:
        self.class_scales = scales_at(value, len(self.classes_), self._positive)
        self.task = self._fitted.head.task

    def predict_proba(self, X: Any, *, related: Any = None) -> np.ndarray:
        """Return the probabilities, of shape (n_rows, n_classes)."""
        return self._predict(X, related)

    def predict(self, X: Any, *, related: Any = None) -> np.ndarray:
        """Return the labels, of shape (n_rows,)."""
        decided = decide(self._predict(X, related), self._scales, self._positive)
        return self.classes_[decided]

    @property
    def _positive(self) -> int:
        return self._fitted.head.task.positive


@record("regressor workflow", _SAVED)
class WorkflowRegressor(RelatedScore, RegressorMixin, Workflow):
    """One workflow of a regressor's search, with all its parameters fixed."""

    _kind = REGRESSION

    def predict(self, X: Any, *, related: Any = None) -> np.ndarray:
        """Return the predictions, of shape (n_rows,)."""
        return self._predict(X, related)[:, 0]

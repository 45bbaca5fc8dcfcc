"""Adapters that let a user's scikit-learn transformer or estimator stand on an edge."""

from __future__ import annotations

import copy
import inspect
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from autoflow.components.base.learner import FitBudget, Learner, Link, Rows, as_columns
from autoflow.components.base.step import MAX_CELLS, digest
from autoflow.manager.cells import finite, to_numbers
from autoflow.manager.codebook import Codebook
from autoflow.manager.dates import DateStyle
from autoflow.manager.numbers import NumberStyle
from autoflow.manager.profile import BUILT_IN_GROUPS
from autoflow.manager.table import (
    DATE,
    NATIVE,
    NUMBER,
    STRING,
    Block,
    Column,
    Selection,
    Table,
    concatenate,
)
from autoflow.records import record
from autoflow.task.target import Target
from autoflow.task.task import Task

_THREAD_COUNTS = ("n_jobs", "nthread", "num_threads", "thread_count")


def prepared(estimator: Any, seed: int, threads: int = 1) -> Any:
    """A copy that is seeded, unless its author seeded it, and keeps to its share of the cores."""
    if not hasattr(estimator, "get_params"):
        return copy.deepcopy(estimator)
    estimator = clone(estimator)
    changes, parameters = {}, estimator.get_params()
    # CatBoost lists only the parameters that were set.
    if "thread_count" in inspect.signature(type(estimator).__init__).parameters:
        parameters.setdefault("thread_count", None)
    for key, value in parameters.items():
        owner, _, name = key.rpartition("__")
        if name == "random_state" and value is None:
            changes[key] = seed
        elif name in _THREAD_COUNTS and not _is_one_thread(value, parameters.get(owner, estimator)):
            changes[key] = threads
    return estimator.set_params(**changes) if changes else estimator


def _is_one_thread(count: Any, owner: Any) -> bool:
    """Unset, it means one core in scikit-learn, and all of them in the boosting libraries."""
    in_sklearn = getattr(type(owner).__init__, "__module__", "").startswith("sklearn.")
    return count == 1 or (count is None and in_sklearn)


def _wants_one_column(estimator: Any) -> bool:
    """As scikit-learn's text vectorisers do, and skrub's encoders, alone or first in a Pipeline."""
    while steps := getattr(estimator, "steps", None):
        estimator = steps[0][1]
    if members := getattr(estimator, "transformer_list", None):
        return all(_wants_one_column(member) for _, member in members)
    if hasattr(estimator, "__single_column_transformer__"):
        return True
    try:
        tags = get_tags(estimator).input_tags
    except (AttributeError, TypeError):  # It does not derive from BaseEstimator.
        return False
    return not tags.two_d_array and (tags.string or tags.one_d_array)


@record("own step")
@dataclass(eq=False)
class UserStep:
    """Hands the transformer a DataFrame. Native categories go round it.

    One that wants a single column gets a Series, and a copy of it is fitted for each further one.
    """

    estimator: Any
    taken: Selection = ()
    passed: Selection = ()
    # The copies for the second column and those after it, or None if it takes a table.
    copies: list[Any] | None = None
    width: int = 0
    # For each kind of block that it makes: each column's position in its output, and its reader.
    layout: dict[str, list[tuple[int, Column, Any]]] = field(default_factory=dict)

    def learn(self, table: Table, target: Target | None, seed: int) -> Table:
        assert target is not None
        self.taken = table.where(lambda block, _: block.kind != NATIVE)
        self.passed = table.where(lambda block, _: block.kind == NATIVE)
        if not self.taken:
            return table
        taken = self._given(table)
        given, blank = taken.to_frame(), self.estimator
        self.estimator = prepared(blank, seed)
        if _wants_one_column(blank):
            self.copies = [prepared(blank, seed) for _ in given.columns[1:]]
        frames, names, sources = [], [], []
        for at, (estimator, X) in enumerate(self._calls(given)):
            if hasattr(estimator, "fit_transform"):
                output = estimator.fit_transform(X, target.values)
            else:
                estimator.fit(X, target.values)
                output = estimator.transform(X)
            frames.append(self._as_frame(output, table.rows))
            names += self._output_names(estimator, X, output, frames[-1])
            read = taken.columns if self.copies is None else [taken.columns[at]]
            own = tuple(dict.fromkeys(source for column in read for source in column.sources))
            sources += [own] * frames[-1].shape[1]
        frame = pd.concat(frames, axis=1)
        self._lay_out(frame, names, sources, taken)
        return concatenate([table.select(self.passed), self._read(frame)], table.rows)

    def apply(self, table: Table) -> Table:
        if not self.taken:
            return table
        calls = self._calls(self._given(table).to_frame())
        frames = [self._as_frame(estimator.transform(X), table.rows) for estimator, X in calls]
        frame = pd.concat(frames, axis=1)
        if frame.shape[1] != self.width:
            raise ValueError(
                f"{self._name} made {self.width} columns at fit and {frame.shape[1]} now. "
                "It must learn its columns in fit."
            )
        return concatenate([table.select(self.passed), self._read(frame)], table.rows)

    def _calls(self, given: pd.DataFrame) -> list[tuple[Any, Any]]:
        """Pair each estimator with its input. Vectorizers get "" for missing values."""
        if self.copies is None:
            return [(self.estimator, given)]
        columns = (own.fillna("") if own.dtype.kind == "O" else own for _, own in given.items())
        return list(zip([self.estimator, *self.copies], columns))

    def _given(self, table: Table) -> Table:
        """A date that was sorted in with numbers or categories is handed over as a number."""
        taken = table.select(self.taken)
        blocks = (b._replace(kind=NUMBER) if _is_stray_date(b) else b for b in taken.blocks)
        return Table(tuple(blocks), table.rows)

    @property
    def _name(self) -> str:
        return type(self.estimator).__name__

    def _as_frame(self, output: Any, rows: int) -> pd.DataFrame:
        if sparse.issparse(output):
            if output.shape[0] * output.shape[1] > MAX_CELLS:
                raise ValueError(
                    f"{self._name} made {output.shape[1]:,} columns, too many to hold densely. "
                    "Limit its width, or follow it with TruncatedSVD in a Pipeline."
                )
            output = output.toarray()
        frame = pd.DataFrame(output).infer_objects()
        if len(frame) != rows:
            raise ValueError(f"{self._name} was given {rows} rows and returned {len(frame)}.")
        return frame.reset_index(drop=True)

    def _lay_out(
        self, frame: pd.DataFrame, names: list[str], sources: list[tuple[str, ...]], taken: Table
    ) -> None:
        before = taken.to_frame()
        inputs = dict(zip(before.columns, taken.columns))
        self.width, self.layout = frame.shape[1], {}
        for at, (name, (_, series)) in enumerate(zip(names, frame.items())):
            kind = {"O": STRING, "M": DATE}.get(series.dtype.kind, NUMBER)
            hashes = pd.util.hash_pandas_object(series, index=False).to_numpy()
            column = Column(name, digest(name, hashes.tobytes()), sources[at])
            if name in inputs:
                old = inputs[name]
                same_kind = (kind == STRING) == (before[name].dtype.kind == "O")
                unchanged = (hashes == pd.util.hash_pandas_object(before[name], index=False)).all()
                column = column._replace(
                    sources=old.sources, profile=old.profile if same_kind else None
                )
                column = old if unchanged else column
            readers = {NUMBER: NumberStyle(), DATE: DateStyle()}
            self.layout.setdefault(kind, []).append(
                (at, column, readers.get(kind) or Codebook.learn(series))
            )

    def _output_names(self, estimator: Any, X: Any, output: Any, frame: pd.DataFrame) -> list[str]:
        if isinstance(output, pd.DataFrame | pd.Series):
            return list(map(str, frame.columns))
        prefix = f"{X.name}_" if isinstance(X, pd.Series) else ""
        try:
            names = [f"{prefix}{name}" for name in estimator.get_feature_names_out()]
        except (AttributeError, ValueError):
            names = list(pd.DataFrame(X).columns)
        width = frame.shape[1]
        return names if len(names) == width else [f"{prefix}{self._name}{n}" for n in range(width)]

    def _read(self, frame: pd.DataFrame) -> Table:
        blocks = []
        for kind, layout in self.layout.items():
            columns = tuple(column for _, column, _ in layout)
            if kind == STRING:
                codes, levels = zip(*(book.read(frame.iloc[:, at]) for at, _, book in layout))
                blocks.append(Block(kind, columns, np.column_stack(codes), levels))
            elif kind == NUMBER and all(dtype.kind in "biuf" for dtype in set(frame.dtypes)):
                # A vectoriser makes thousands of columns, too many to read one by one.
                numbers = frame.to_numpy(float, na_value=np.nan)[:, [at for at, _, _ in layout]]
                blocks.append(Block(kind, columns, finite(numbers)))
            else:
                values = [to_numbers(frame.iloc[:, at], style)[0] for at, _, style in layout]
                blocks.append(Block(kind, columns, np.column_stack(values)))
        return Table(tuple(blocks), len(frame))


@record("own learner")
@dataclass(eq=False)
class UserLearner:
    """Hands the estimator a DataFrame of numbers, with the safe names x0, x1, ..."""

    estimator: Any
    task: Task = field(default_factory=Task)

    stops_early = False
    precision = float
    takes = Learner.takes

    def learn(self, train: Rows, holdout: Rows | None, budget: FitBudget) -> None:
        blank = prepared(self.estimator, budget.seed, budget.threads)
        self.task = Link.of(train.target).task
        options = {}
        if train.target.weights is not None:
            if has_fit_parameter(self.estimator, "sample_weight"):
                options["sample_weight"] = train.target.weights
            else:
                # Drawing rows by their weight comes to the same, for a learner that takes none.
                shares = train.target.weights / train.target.weights.sum()
                drawn = np.random.default_rng(budget.seed).choice(
                    len(shares), len(shares), p=shares
                )
                train = train.take(np.append(drawn, train.target.firsts()))
        fitted = _fitted_on_labels(blank, train, options) if self.task.n_classes else None
        if fitted is None:
            blank.fit(_safely_named(train.X), train.target.values, **options)
        self.estimator = blank if fitted is None else fitted

    def infer(self, X: np.ndarray) -> np.ndarray:
        estimator, frame = self.estimator, _safely_named(X)
        if not self.task.n_classes:
            return np.asarray(estimator.predict(frame), float).reshape(len(X), 1)
        if hasattr(estimator, "predict_proba"):
            shares = np.asarray(estimator.predict_proba(frame), float)
            return as_columns(shares.reshape(len(X), -1), self.task)
        if hasattr(estimator, "decision_function"):
            scores = np.asarray(estimator.decision_function(frame), float)
            return self.task.from_scores(scores.reshape(len(X), -1))
        predicted = np.ravel(estimator.predict(frame))
        if hasattr(estimator, "classes_"):
            predicted = np.searchsorted(estimator.classes_, predicted)
        return np.eye(self.task.n_classes)[predicted.astype(int)]


def _fitted_on_labels(blank: Any, train: Rows, options: dict[str, Any]) -> Any:
    """Fit a copy on the user's own labels, which parameters such as `class_weight` refer to.

    Return None if the classifier, like XGBoost's, takes only classes that are numbered from 0.
    """
    classes = train.target.classes
    assert classes is not None
    if classes.tolist() == list(range(len(classes))):
        return None
    estimator = copy.deepcopy(blank)
    try:
        estimator.fit(_safely_named(train.X), classes[train.target.values], **options)
    except (ValueError, TypeError, LookupError):
        return None
    return estimator if np.array_equal(getattr(estimator, "classes_", ()), classes) else None


def _is_stray_date(block: Block) -> bool:
    group = getattr(block.columns[0].profile, "group", "date")
    return block.kind == DATE and group != "date" and group in BUILT_IN_GROUPS


def _safely_named(X: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(X, columns=[f"x{at}" for at in range(X.shape[1])], copy=True)

"""Adapters that let a user's scikit-learn transformer or estimator stand on an edge."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from autoflow.components.learner import Effort, Learner, Link, Rows, as_columns
from autoflow.components.step import MAX_CELLS, digest
from autoflow.manager.cells import to_numbers
from autoflow.manager.codebook import Codebook
from autoflow.manager.dates import DateStyle
from autoflow.manager.numbers import NumberStyle
from autoflow.manager.profile import BUILT_IN_GROUPS
from autoflow.manager.table import DATE, NATIVE, NUMBER, STRING, Block, Column, Table, concatenate
from autoflow.task.target import Target


def prepared(estimator: Any, seed: int, threads: int = 1) -> Any:
    """A copy that is seeded, unless its author seeded it, and keeps to its share of the cores."""
    if not hasattr(estimator, "get_params"):
        return copy.deepcopy(estimator)
    estimator = clone(estimator)
    changes = {}
    for key, value in estimator.get_params().items():
        name = key.rpartition("__")[2]
        if name == "random_state" and value is None:
            changes[key] = seed
        elif name == "n_jobs" and value not in (None, 1):
            changes[key] = threads
    return estimator.set_params(**changes) if changes else estimator


class ForeignStep:
    """Hands the transformer a DataFrame. Native categories go round it."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def learn(self, table: Table, target: Target | None, seed: int) -> Table:
        assert target is not None
        self.taken = table.where(lambda block, _: block.kind != NATIVE)
        self.passed = table.where(lambda block, _: block.kind == NATIVE)
        if not self.taken:
            return table
        taken = self._given(table)
        self.estimator = estimator = prepared(self.estimator, seed)
        if hasattr(estimator, "fit_transform"):
            output = estimator.fit_transform(taken.to_frame(), target.values)
        else:
            estimator.fit(taken.to_frame(), target.values)
            output = estimator.transform(taken.to_frame())
        frame = self._as_frame(output, table.rows)
        self._lay_out(frame, taken, named=isinstance(output, pd.DataFrame | pd.Series))
        return concatenate([table.select(self.passed), self._read(frame)], table.rows)

    def apply(self, table: Table) -> Table:
        if not self.taken:
            return table
        output = self.estimator.transform(self._given(table).to_frame())
        frame = self._as_frame(output, table.rows)
        if frame.shape[1] != self.width:
            raise ValueError(
                f"{self._name} made {self.width} columns at fit and {frame.shape[1]} now. "
                "It must learn its columns in fit."
            )
        return concatenate([table.select(self.passed), self._read(frame)], table.rows)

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
        return frame

    def _lay_out(self, frame: pd.DataFrame, taken: Table, named: bool) -> None:
        before = taken.to_frame()
        inputs = dict(zip(before.columns, taken.columns))
        sources = tuple(dict.fromkeys(s for column in taken.columns for s in column.sources))
        self.width = frame.shape[1]
        self.layout: dict[str, list[tuple[int, Column, Any]]] = {}
        names = list(map(str, frame.columns)) if named else self._output_names(list(inputs))
        for at, (name, (_, series)) in enumerate(zip(names, frame.items())):
            kind = {"O": STRING, "M": DATE}.get(series.dtype.kind, NUMBER)
            hashes = pd.util.hash_pandas_object(series, index=False).to_numpy()
            column = Column(name, digest(name, hashes.tobytes()), sources)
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

    def _output_names(self, inputs: list[str]) -> list[str]:
        try:
            names = list(map(str, self.estimator.get_feature_names_out()))
        except (AttributeError, ValueError):
            names = inputs
        return (
            names if len(names) == self.width else [f"{self._name}{at}" for at in range(self.width)]
        )

    def _read(self, frame: pd.DataFrame) -> Table:
        blocks = []
        for kind, layout in self.layout.items():
            columns = tuple(column for _, column, _ in layout)
            if kind == STRING:
                codes, levels = zip(*(book.read(frame.iloc[:, at]) for at, _, book in layout))
                blocks.append(Block(kind, columns, np.column_stack(codes), levels))
            else:
                values = [to_numbers(frame.iloc[:, at], style)[0] for at, _, style in layout]
                blocks.append(Block(kind, columns, np.column_stack(values)))
        return Table(tuple(blocks), len(frame))


class ForeignLearner:
    """Hands the estimator a DataFrame of numbers, with the safe names x0, x1, ..."""

    stops_early = False
    precision = float
    takes = Learner.takes

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    def learn(self, train: Rows, holdout: Rows | None, effort: Effort) -> None:
        self.estimator = prepared(self.estimator, effort.seed, effort.threads)
        self.task = Link.of(train.target).task
        options = {}
        if train.target.weights is not None:
            if has_fit_parameter(self.estimator, "sample_weight"):
                options["sample_weight"] = train.target.weights
            else:
                # Drawing rows by their weight comes to the same, for a learner that takes none.
                shares = train.target.weights / train.target.weights.sum()
                drawn = np.random.default_rng(effort.seed).choice(
                    len(shares), len(shares), p=shares
                )
                train = train.take(np.append(drawn, train.target.firsts()))
        self.estimator.fit(_safely_named(train.X), train.target.values, **options)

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
        return np.eye(self.task.n_classes)[np.asarray(estimator.predict(frame), int)]


def _is_stray_date(block: Block) -> bool:
    group = getattr(block.columns[0].profile, "group", "date")
    return block.kind == DATE and group != "date" and group in BUILT_IN_GROUPS


def _safely_named(X: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(X, columns=[f"x{at}" for at in range(X.shape[1])], copy=True)

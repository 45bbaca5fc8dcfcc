"""What an estimator of several targets holds, and the way from it to each target's own."""

from __future__ import annotations

import copy
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import NotFittedError

from autoflow.manager.frames import column_or_values
from autoflow.manager.target import read_weights
from autoflow.multioutput.columns import (
    known_rows,
    naming_target,
    target_index,
    targets_of_new_rows,
)
from autoflow.multioutput.outcome import TargetsFitted, TargetsSearch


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


def of_first_target(name: str) -> property:
    """What concerns only the table is the same for every target."""
    return property(lambda self: getattr(self.single(0), name))


class TargetsView:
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

    def predicted(self, X: Any, related: Any = None) -> list[np.ndarray]:
        """Return each target's numbers as (rows, 1), or its probabilities as (rows, classes)."""
        first = self.single(0)
        with self.parts.first_use():
            table = first._read(first._with_features(X, related))
        return self.parts.predict(table, first._threads if table.rows > 1 else 1)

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

    def for_each(self, ask: Callable[[Any], pd.DataFrame], axis: int = 0) -> pd.DataFrame:
        """Join the targets' answers under their names."""
        answers = []
        for name, single in zip(self.record.names, self.singles()):
            with naming_target(name):
                answers.append(ask(single))
        return stacked(self.record.names, answers, axis)


def stacked(names: Sequence[Hashable], tables: list[pd.DataFrame], axis: int = 0) -> pd.DataFrame:
    """Join tables under the targets' names. Each of their `attrs` becomes a dict by target."""
    # Given as keys, names that are tuples would become several levels.
    joined = pd.concat(tables, axis=axis, keys=range(len(names)), names=["target"])
    index = joined.axes[axis]
    joined = joined.set_axis(index.set_levels([target_index(names)], level=[0]), axis=axis)
    keys = dict.fromkeys(key for table in tables for key in table.attrs)
    joined.attrs = {key: {n: t.attrs.get(key) for n, t in zip(names, tables)} for key in keys}
    return joined

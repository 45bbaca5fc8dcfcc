"""Steps that only move columns: drop, keep and split."""

from __future__ import annotations

from autoflow.components.base.component import ROUTE, SPLIT, Algorithm, component
from autoflow.manager.profile import Profile
from autoflow.manager.table import CODED, DATE, Table
from autoflow.task.target import Target


@component("operate.drop", ROUTE, title="leave out")
class Drop(Algorithm):
    """Drops the columns. On a side branch, it turns the branch off."""


@component("operate.keep_going", ROUTE, title="pass on as is", keeps_input=True)
class KeepGoing(Algorithm):
    """Passes the columns on unchanged. Also spelled `operate.merge`."""


class Split(Algorithm):
    """Sends each column to one of two groups.

    It decides by the columns' profiles, which describe the whole training table, so all folds
    agree.
    """

    learnt = {"sides_": "the columns of each side: for each block its position, and theirs in it"}

    def goes_first(self, kind: str, profile: Profile | None) -> bool:
        raise NotImplementedError

    def learn(self, table: Table, target: Target | None, seed: int) -> list[Table]:
        first = table.where(lambda block, column: self.goes_first(block.kind, column.profile))
        second = table.where(lambda block, column: not self.goes_first(block.kind, column.profile))
        self.sides_ = (first, second)
        return self.apply(table)

    def apply(self, table: Table) -> list[Table]:
        return [table.select(side) for side in self.sides_]


@component("operate.split.nan", SPLIT, title="split by share missing")
class SplitByMissing(Split):
    """Sends columns with many missing values to the first group, and others to the second.

    Many is a share above `highR_nan_threshold`.
    """

    threshold: float = 0.5

    def goes_first(self, kind: str, profile: Profile | None) -> bool:
        return profile is not None and profile.missing_ratio > self.threshold


@component("operate.split.cat_num", SPLIT, title="split by type")
class SplitByKind(Split):
    """Sends categories to the first group, and numbers to the second."""

    def goes_first(self, kind: str, profile: Profile | None) -> bool:
        return kind in CODED or (kind == DATE and profile is not None and profile.is_categorical)


@component("operate.split.cat", SPLIT, title="split by number of levels")
class SplitByLevels(Split):
    """Sends categorical columns with many levels to the first group, and others to the second.

    Many is more than `highC_cat_threshold` levels per row, or more than `max_levels`.
    """

    threshold: float = 0.5
    max_levels: int | None = None

    def goes_first(self, kind: str, profile: Profile | None) -> bool:
        return profile is not None and profile.has_many_levels(self.threshold, self.max_levels)

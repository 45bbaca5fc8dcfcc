"""What one column of the training table is: its kind, its first group, and why."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

from autoflow.manager.dates import DateStyle
from autoflow.manager.numbers import ClockStyle, NumberStyle
from autoflow.manager.styles import Style
from autoflow.records import record

# The kind that a column gets when its user puts it in a built-in group.
KIND_OF_GROUP = {
    "num": "num",
    "num_nan": "num",
    "cat": "cat",
    "cat_nan": "cat",
    "highC_cat": "cat",
    "lowR_cat": "cat",
    "date": "date",
    "text": "text",
}
BUILT_IN_GROUPS = frozenset({*KIND_OF_GROUP, "nan", "highR_nan"})
GROUP_ALIASES = {"lowR_nan": "nan"}
_PERSONAL_SHARE, _PERSONAL_MIN_LEVELS = 0.8, 20


def are_nearly_all_single(singles: int, levels: int) -> bool:
    """Tell whether nearly all of a column's many levels stand in one row, as names do."""
    return levels >= _PERSONAL_MIN_LEVELS and singles >= _PERSONAL_SHARE * levels


@record("profile")
@dataclass(frozen=True)
class Profile:
    """What one column of the training table is, and how it is read."""

    label: Hashable
    name: str
    kind: str
    rows: int
    missing: int
    cardinality: int
    reason: str
    # How text becomes numbers; None for the kinds "cat" and "text".
    style: Style | None = None
    whole: bool = False
    holds_strings: bool = False
    useless: str = ""
    group: str = ""
    # The mean number of characters of its distinct strings.
    length: float = 0.0
    # Numbers such as -999 that stand for a missing value in this column.
    missing_codes: tuple[float, ...] = ()
    # Roughly the range of its dates, or of its numbers' sizes. It tells which form a new cell is
    # in, such as 0.3 for 30%. If it is empty, no other form is read.
    span: tuple[float, ...] = ()
    # How many distinct values could not be read.
    unreadable: int = 0
    # How many of its categories or texts stand in one row only.
    singles: int = 0
    # For a feature from a related table: the signatures of the aggregators that propose it.
    aggregators: tuple[str, ...] = ()
    # For ordered categories that are read as their ranks: the levels, from the lowest.
    ordered_levels: tuple[str, ...] = ()

    def check_saved(self) -> None:
        if self.group and self.kind not in KIND_OF_GROUP.values():
            raise ValueError(f"a column cannot be of the kind {self.kind!r}.")
        styles = {"num": NumberStyle | ClockStyle, "date": DateStyle}
        if not isinstance(self.style, styles.get(self.kind, type(None))):
            raise ValueError(f"a column of the kind {self.kind!r} has the wrong style.")
        if len(self.span) not in (0, 2):
            raise ValueError("a column's range needs two ends.")
        if self.rows < 1:
            raise ValueError("a column was fitted on no rows.")

    @property
    def missing_ratio(self) -> float:
        return self.missing / self.rows

    @property
    def may_be_codes(self) -> bool:
        """Whether it holds whole numbers that repeat, as the codes of categories do."""
        return self.whole and 2 < self.cardinality <= self.rows / 2

    @property
    def is_own_category(self) -> bool:
        """Whether it holds whole numbers that the user put in a new group, for their own step."""
        return self.whole and self.group not in BUILT_IN_GROUPS and not self.aggregators

    @property
    def is_personal(self) -> bool:
        """Whether a model must leave out the values that stand in one row, as telling of a person.

        Little is lost, since such a value seldom comes again. A step that is used alone has no
        groups, and keeps all values.
        """
        is_distinct = are_nearly_all_single(self.singles, self.cardinality)
        return bool(self.group) and (self.kind == "text" or is_distinct)

    def plain_group(self, nan_threshold: float) -> str:
        """Return the group by missing values and strings alone, as if it held no dates or text."""
        if self.missing:
            return "highR_nan" if self.missing_ratio > nan_threshold else "nan"
        return "cat" if self.is_categorical else "num"

    @property
    def is_categorical(self) -> bool:
        return self.style is None or (self.kind == "date" and self.holds_strings)

    def has_many_levels(self, threshold: float, max_levels: int | None = None) -> bool:
        is_over_limit = max_levels is not None and 0 < max_levels < self.cardinality
        return is_over_limit or self.cardinality / self.rows > threshold

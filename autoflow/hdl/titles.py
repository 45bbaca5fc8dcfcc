"""The plain words that pictures and the report put beside the HDL names of groups and steps."""

from __future__ import annotations

from autoflow.components.catalogue import ALIASES, BUILT_IN
from hdl.drawing import Titles
from hdl.edges import SOURCE, TARGET

_GROUP_TITLES = {
    SOURCE: "The table",
    "highR_nan": "Often missing",
    "nan": "With missing values",
    "cat_nan": "Categories, some missing",
    "num_nan": "Numbers, some missing",
    "cat": "Categories",
    "highC_cat": "Categories, many levels",
    "lowR_cat": "Categories, few levels",
    "num": "Numbers",
    "date": "Dates",
    "text": "Free text",
    "extra": "Added features",
    TARGET: "The prediction",
}


def group_title(group: str) -> str:
    """Return the title of a built-in group. A group that the user named has none."""
    return _GROUP_TITLES.get(group, "")


def candidate_title(label: str) -> str:
    """Return the titles of a candidate's steps in order. A user's step goes by its name.

    >>> candidate_title("impute.fill_num|scale.standard #2")
    'fill missing numbers, then standardise'
    """
    names = [ALIASES.get(name, name) for name in label.partition(" #")[0].split("|")]
    if not BUILT_IN.keys() & names:
        return ""
    return ", then ".join(BUILT_IN[name].title if name in BUILT_IN else name for name in names)


TITLES = Titles(group_title, candidate_title)

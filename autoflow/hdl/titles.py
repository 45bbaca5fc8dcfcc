"""The plain words that pictures and the report put beside the HDL names of groups and steps."""

from __future__ import annotations

from hdl.candidates import Candidate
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


def candidate_title(candidate: Candidate) -> str:
    """Return the titles of a candidate's steps in order. A user's step goes by its name."""
    if not any(step.component.title for step in candidate.steps):
        return ""
    return ", then ".join(step.component.title or step.name for step in candidate.steps)


TITLES = Titles(group_title, candidate_title)

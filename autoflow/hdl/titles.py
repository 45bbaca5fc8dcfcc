"""The plain words that pictures and the report put beside the HDL names of groups and steps."""

from __future__ import annotations

from autoflow.components.catalogue import ALIASES, BUILT_IN
from autoflow.components.series.pasts import SeriesProfile
from autoflow.manager.schema import Schema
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
_FORECAST_GROUP_TITLES = {
    "history": "Each series' past",
    "scaled": "The past, on one scale",
    "known": "Known in advance",
    "past": "Known only for the past",
    "static": "Constant in each series",
    "lags": "Latest values",
    "windows": "Recent averages",
    "seasons": "Earlier seasons",
    "covariates": "From known columns",
    "indicators": "From past columns",
    "calendar": "Calendar parts",
    "constants": "Static numbers",
    "categories": "Encoded categories",
    "date": "The time that is forecast",
    "features": "All features",
    TARGET: "The forecast",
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


def titles_for(schema: Schema) -> Titles:
    """A forecast's groups have titles only there: elsewhere a user may mean others by the names."""
    is_forecast = any(isinstance(profile, SeriesProfile) for profile in schema.profiles)
    own = _FORECAST_GROUP_TITLES if is_forecast else {}
    return Titles(lambda group: own.get(group) or group_title(group), candidate_title)

"""Converts spaces and workflows as HDL, and the time zones of other libraries."""

from __future__ import annotations

import datetime
from typing import Any
from zoneinfo import ZoneInfo

from autoflow.components import catalogue
from autoflow.components.base.component import Component
from autoflow.migrations.format1.converting import convert, converter, same_fields
from autoflow.migrations.format1.old import fields_of
from hdl.candidates import Candidate, Step
from hdl.edges import Edge
from hdl.parameters import Parameter
from hdl.space import Space

same_fields("hdl.candidates.Candidate", Candidate)
same_fields("hdl.candidates.Step", Step)
same_fields("hdl.edges.Edge", Edge)
same_fields("hdl.parameters.Parameter", Parameter)
same_fields("hdl.space.Space", Space)


@converter("autoflow.components.component.built_in")
def _built_in(old: Any) -> Component:
    return catalogue.BUILT_IN[old.recipe.args[0]]


@converter("autoflow.components.component.Component")
def _own_component(old: Any) -> Component:
    kept = ("name", "role", "factory", "space", "emits", "reads_target", "family", "accepts_gaps")
    return Component(**{name: convert(fields_of(old)[name]) for name in kept})


# pandas 2 took its zones from pytz, which pandas 3 does not install.
@converter("pytz._p")
def _named_zone(old: Any) -> datetime.tzinfo:
    return ZoneInfo(old.recipe.args[0])


@converter("pytz._UTC")
def _utc(old: Any) -> datetime.tzinfo:
    return datetime.UTC


@converter("pytz.FixedOffset")
def _offset(old: Any) -> datetime.tzinfo:
    return datetime.timezone(datetime.timedelta(minutes=old.recipe.args[0]))

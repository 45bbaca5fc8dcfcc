"""Drops from a schema the features of related tables that no fitted step picked."""

from __future__ import annotations

from collections.abc import Iterable

from autoflow.components.aggregators import Aggregator
from autoflow.manager.schema import Schema
from autoflow.manager.table import Table
from autoflow.related.schema import without_features
from autoflow.workflow.fitted import FoldModel
from autoflow.workflow.plan import Ref


def used_part(schema: Schema, models: Iterable[FoldModel]) -> Schema:
    """The schema with which these models predict the same, from fewer features.

    Aggregators find their features by name. Every other step goes by position, so a group that one
    of those reads stays whole, and every group keeps its first column.
    """
    if schema.related is None:
        return schema
    groups = list(schema.groups.values())
    used = {profiles[0].name for profiles in groups}
    read_whole: set[Ref] = set()
    for model in models:
        read_whole.update(model.learner_inputs)
        for node in model.nodes:
            if isinstance(node.step.step, Aggregator):
                used.update(node.step.step.names_)
            else:
                read_whole.update(node.inputs)
    unused = {
        profile.name
        for position, profiles in enumerate(groups)
        if (0, position) not in read_whole
        and profiles[0].group in schema.related.links
        and not schema.related.is_looked_up(profiles[0].group)
        for profile in profiles
        if profile.name not in used
    }
    return without_features(schema, unused)


def columns_of(schema: Schema, table: Table) -> Table:
    """The columns of a wider table that `schema` reads."""
    names = {profile.name for profile in schema.profiles}
    if schema.related is None:
        return table
    return table.select(table.where(lambda _, column: column.name in names))

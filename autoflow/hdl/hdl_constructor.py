"""Builds the workflow space for one table from a preset, a dict or a file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import hdl
from autoflow.hdl.binding import bind
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.manager.data_manager import DataManager
from autoflow.manager.profile import GROUP_ALIASES
from hdl.errors import nearest


@cache
def presets() -> dict[str, dict[str, Any]]:
    return {
        path.stem: hdl.read(path) for path in Path(__file__).with_name("presets").glob("*.yaml")
    }


class HDL_Constructor:
    """Reads a workflow space, and fits it to a table.

    Parameters
    ----------
    DAG_workflow : "auto", "seed", dict, or the path of a JSON or YAML file

    Examples
    --------
    >>> manager = DataManager({"a": [1.5, 3, 2], "b": ["x", "y", "x"]})
    >>> sorted(HDL_Constructor("seed").build(manager).graph)
    ['cat', 'data', 'highC_cat', 'num', 'target']
    """

    def __init__(self, DAG_workflow: str | os.PathLike[str] | Mapping[str, Any] = "auto") -> None:
        self.DAG_workflow = DAG_workflow

    def build(self, data_manager: DataManager) -> WorkflowSpace:
        """The space for that table. Any mistake in it is raised here, as a ValueError."""
        description = self._description()
        space = hdl.parse(description, presets(), GROUP_ALIASES)
        if description.get("_extends") != "auto":
            # Only "auto" gives way, by leaving out the learners that cannot run.
            space = replace(space, inherited=frozenset())
        thresholds = {
            "operate.split.nan": {"threshold": data_manager.highR_nan_threshold},
            "operate.split.cat": {"threshold": data_manager.highC_cat_threshold},
        }
        unserved = {"date", "text"} - {tail for edge in space.edges for tail in edge.tails}
        schema = data_manager._schema.without_groups(unserved, data_manager.highR_nan_threshold)
        return WorkflowSpace(bind(space, thresholds, data_manager.task), schema, data_manager.task)

    def _description(self) -> Any:
        given = self.DAG_workflow
        if isinstance(given, str) and given in presets():
            return {"_extends": given}
        if isinstance(given, str) and not Path(given).suffix:
            raise hdl.HDLError(f"{given!r} is no preset and no file. {nearest(given, presets())}")
        return hdl.read(given) if isinstance(given, str | os.PathLike) else given

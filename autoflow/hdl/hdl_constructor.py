"""Builds the workflow space for one table from a preset, a dict or a file."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import hdl
from autoflow.components import catalogue
from autoflow.hdl.binding import bind
from autoflow.hdl.narrowing import check_constraints, narrowed
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.manager.data_manager import DataManager
from autoflow.manager.profile import GROUP_ALIASES
from autoflow.task.task import Task
from hdl.candidates import Candidate
from hdl.errors import nearest


@cache
def presets() -> dict[str, dict[str, Any]]:
    written = {
        path.stem: hdl.read(path) for path in Path(__file__).with_name("presets").glob("*.yaml")
    }
    return written | {"portable": _with_onnx_form(written["auto"])}


def parse_space(description: Any) -> hdl.Space:
    return hdl.parse(description, presets(), GROUP_ALIASES)


def _with_onnx_form(description: Mapping[str, Any]) -> dict[str, Any]:
    def is_portable(candidate: Candidate) -> bool:
        return all(catalogue.find(step).portable for step in candidate.steps)

    edges = hdl.parse(description).edges
    kept = (replace(e, candidates=tuple(filter(is_portable, e.candidates))) for e in edges)
    return hdl.Space(tuple(kept)).to_dict()


class HDL_Constructor:
    """Reads a search space, and applies it to a table without fitting anything.

    Parameters
    ----------
    DAG_workflow : "auto", "portable", "seed", dict, or the path of a JSON or YAML file
        The search space: the steps and learners to choose among.

    Examples
    --------
    >>> manager = DataManager({"a": [1.5, 3, 2], "b": ["x", "y", "x"]})
    >>> sorted(HDL_Constructor("seed").build(manager).graph)
    ['cat', 'data', 'highC_cat', 'num', 'target']
    """

    def __init__(self, DAG_workflow: str | os.PathLike[str] | Mapping[str, Any] = "auto") -> None:
        self.DAG_workflow = DAG_workflow

    def build(self, data_manager: DataManager, task: Task | None = None) -> WorkflowSpace:
        """Apply the space to a table. A mistake in the space raises a ValueError here.

        Parameters
        ----------
        data_manager : DataManager
            The table's columns, sorted into groups.
        task : optional
            Leave it unset. The estimators pass their time column and constraints in it.

        Returns
        -------
        WorkflowSpace
            The space, which can be drawn, saved and edited.
        """
        description = self._description()
        space = parse_space(description)
        if description.get("_extends") not in ("auto", "portable"):
            # Only these two presets may silently lose the learners that cannot run.
            space = replace(space, inherited=frozenset())
        thresholds = {
            "operate.split.nan": {"threshold": data_manager.highR_nan_threshold},
            "operate.split.cat": {"threshold": data_manager.highC_cat_threshold},
        }
        groups_without_edge = {"date", "text"} - {
            tail for edge in space.edges for tail in edge.tails
        }
        schema = data_manager._schema.without_groups(
            groups_without_edge, data_manager.highR_nan_threshold
        )
        kind = task.kind if task else data_manager.task
        if task:
            check_constraints(task, data_manager._profiles)
        space = narrowed(bind(space, thresholds, kind), schema, task)
        return WorkflowSpace(space, schema, kind, task.monotonic_cst if task else None)

    def _description(self) -> Any:
        given = self.DAG_workflow
        if isinstance(given, str) and given in presets():
            return {"_extends": given}
        if isinstance(given, str) and not Path(given).suffix:
            raise hdl.HDLError(f"{given!r} is no preset and no file. {nearest(given, presets())}")
        return hdl.read(given) if isinstance(given, str | os.PathLike) else given

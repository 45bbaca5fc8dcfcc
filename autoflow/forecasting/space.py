"""A forecast's workflow space, and the portfolio that its search starts from."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import yaml

import hdl
from autoflow.components.series import chronos
from autoflow.components.series.pasts import Pasts
from autoflow.forecasting.layout import KNOWN, PAST
from autoflow.hdl.binding import bind
from autoflow.hdl.narrowing import narrowed
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.manager import table as tables
from autoflow.manager.schema import Schema
from autoflow.search.policy.portfolio import Entry, Shape
from autoflow.task.task import Task
from hdl.candidates import labelled

_FOLDER = Path(__file__).parent
_ROWS_OF_THE_PORTFOLIO = 50_000


@cache
def presets() -> dict[str, dict[str, Any]]:
    return {"auto": hdl.read(_FOLDER / "auto.yaml")}


def parse_space(given: Any) -> hdl.Space:
    """Parse the argument `DAG_workflow`: "auto", a dict, or the path of a file."""
    if isinstance(given, str) and not Path(given).suffix:
        if given not in presets():
            raise hdl.HDLError(f"{given!r} is no file, and a forecast's only preset is 'auto'.")
        given = {"_extends": given}
    return hdl.parse(hdl.read(given) if isinstance(given, str | os.PathLike) else given, presets())


def bind_space(
    space: hdl.Space,
    schema: Schema,
    task: Task,
    threshold: float,
    allowances: Sequence[tuple[Pasts, float]],
) -> WorkflowSpace:
    """Return the space for these series. `allowances` pairs rows with seconds to forecast them."""
    absent = {KNOWN, PAST} - set(schema.groups)
    edges = [edge for edge in space.edges if edge.is_learner or not _is_only_for(edge, absent)]
    affordable = chronos.most_accurate(
        lambda model: all(chronos.seconds(model, rows) < most for rows, most in allowances)
    )
    if not affordable and space.learner_edge.key in space.inherited:
        # It could not run, so it is not downloaded either.
        others = [c for c in space.learner_edge.candidates if c.name != "chronos"]
        edges[-1] = replace(space.learner_edge, candidates=labelled(others))
    constants: dict[str, dict[str, Any]] = {
        "operate.split.cat": {"threshold": threshold},
        "chronos": affordable or {"covariates": False},
    }
    bound = bind(replace(space, edges=tuple(edges)), constants, task.kind)
    found = WorkflowSpace(narrowed(bound, schema, task), schema, task.kind)
    last = space.learner_edge.key
    if not any(state.kind == tables.PAST for state in found._propagation.entering[last]):
        raise hdl.HDLError(
            f"Edge {last!r}: a forecast's learner also needs the series themselves, to scale its "
            "target. Add 'history', or the group of the scaled history, to the edge's tails."
        )
    return found


def _is_only_for(edge: Any, groups: set[str]) -> bool:
    """Tell whether the edge is there for covariates that the table does not have."""
    steps = {step.name for candidate in edge.candidates for step in candidate.steps}
    return bool(groups & set(edge.tails) and steps & {"series.known", "series.past"})


@dataclass(frozen=True, eq=False)
class _ForecastEntry(Entry):
    """Its `cost` is a constant number of seconds, and the seconds for each training row."""

    def seconds(self, shape: Shape) -> float:
        return self.cost[0] + self.cost[1] * shape.rows


def portfolio(space: WorkflowSpace, scored: Pasts) -> tuple[Entry, ...]:
    """Return the entries, with their costs for a backtest that forecasts the rows `scored`."""
    steps = [step for step in space._space.steps if step.name == "chronos"]
    entries = []
    for written in _portfolio():
        workflow, gain, seconds = (
            hdl.parse(written["workflow"]),
            written["gain"],
            written["seconds"],
        )
        cost = (0.05 + 0.1 * seconds, 0.9 * seconds / _ROWS_OF_THE_PORTFOLIO)
        if workflow.learner_edge.candidates[0].name == "chronos":
            cost = (chronos.seconds(steps[0].parameters if steps else {}, scored), 0)
        entries.append(_ForecastEntry(workflow, (gain, gain), cost))
    return tuple(entries)


@cache
def _portfolio() -> list[Mapping[str, Any]]:
    return yaml.safe_load((_FOLDER / "portfolio.yaml").read_text(encoding="utf-8"))

"""Converts a store, which held search.json, setup.pkl, trials/N.pkl and trials/N.models."""

from __future__ import annotations

import re
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from autoflow.components.base.component import USER
from autoflow.hdl.workflow_space import WorkflowSpace
from autoflow.migrations.format1.converting import convert, converter, loads, same_fields
from autoflow.migrations.format1.workflows import name_classes, task_of
from autoflow.saving import codec
from autoflow.search.evaluation.folds import FoldPlan
from autoflow.search.storage.identity import digest_of
from autoflow.search.trial import Trial
from autoflow.workflow.fitted import Packed
from autoflow.workflow.fitter import FoldIndices
from hdl.candidates import Step
from hdl.parameters import Parameter

# The parts of its identity that are digested today as they were then.
COMPARABLE = ("target", "sample_weight", "groups", "cv")

same_fields("autoflow.workflow.fitted.Packed", Packed)
same_fields("autoflow.workflow.fitter.Cut", FoldIndices)


@converter("autoflow.search.folds.FoldPlan")
def _plan(old: Any) -> FoldPlan:
    """The folds after the `first` were a repeat, which no score counted."""
    return FoldPlan(convert(old.cuts[: old.first]))


class OldStore(NamedTuple):
    space: WorkflowSpace
    plan: FoldPlan
    trials: list[Trial]


def read_store(folder: Path, classes: np.ndarray | None) -> OldStore | None:
    """Return the search, or None if there is none yet. Its models are given the `classes`."""
    if not (folder / "setup.pkl").exists():
        return None
    space, plan = _read(folder / "setup.pkl")
    trials: list[Trial] = []
    steps: dict[str, bytes] = {}
    while (path := folder / "trials" / f"{len(trials):06}.pkl").exists():
        trial, packed = _read(path), path.with_suffix(".models")
        models = _read(packed) if packed.exists() else {}
        folds = [fold for fold in sorted(trial.predicted) if fold < len(plan)]
        trial.predicted = {fold: trial.predicted[fold] for fold in folds}
        trial.models = {f: _repacked(models[f], steps, classes) for f in folds if f in models}
        trial.fold_rounds = dict.fromkeys(trial.models if trial.rounds else (), trial.rounds)
        if trial.error.startswith("TimeoutError") and trial.fatal:
            seconds = re.search(r"([\d.e+-]+) s\b", trial.error)
            trial.killed_after = float(seconds[1]) if seconds else trial.fit_time
        trials.append(trial)
    return OldStore(space, plan, trials)


def with_levels_spelled(space: WorkflowSpace, frame: pd.DataFrame) -> WorkflowSpace:
    """Replace the digests of categories by their text, which an ONNX file needs."""
    spelled = copy(space)
    spelled._schema = replace(space._schema.relearn(frame), fills=space._schema.fills)
    tables = space._schema.read(frame), spelled._schema.read(frame, training=True)
    pairs = zip(*(table.blocks for table in tables))
    is_same = all(np.array_equal(old.values, new.values, equal_nan=True) for old, new in pairs)
    return spelled if is_same else space


def _read(path: Path) -> Any:
    try:
        return loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(
            f"{path} cannot be read: {str(error).rstrip('.')}. Restore it, or name a new folder."
        ) from error


def _repacked(packed: Packed, steps: dict[str, bytes], classes: np.ndarray | None) -> Packed:
    for node in packed.nodes:
        if node.id not in steps:
            steps[node.id] = codec.dumps(loads(node.step))
    name_classes([head := loads(packed.head)], task_of(classes))
    nodes = tuple(node._replace(step=steps[node.id]) for node in packed.nodes)
    return Packed(nodes, packed.learner_inputs, codec.dumps(head))


def is_same_space(stored: WorkflowSpace, given: WorkflowSpace) -> bool:
    """Tell whether two spaces differ only by the presets and default ranges of two releases."""
    then, now = (
        {edge.key: edge for edge in space.edges if edge.key not in space.inherited}
        for space in (stored._space, given._space)
    )
    if then.keys() != now.keys() or _thresholds(stored) != _thresholds(given):
        return False
    for key, edge in now.items():
        if [c.label for c in edge.candidates] != [c.label for c in then[key].candidates]:
            return False
        for old, new in zip(then[key].candidates, edge.candidates):
            if not all(map(_is_alike, old.steps, new.steps)):
                return False
    return True


def _thresholds(space: WorkflowSpace) -> set[Any]:
    splits = (edge.candidates[0].steps[0] for edge in space._space.edges if len(edge.heads) > 1)
    return {(s.name, s.parameters["threshold"]) for s in splits if "threshold" in s.parameters}


def _is_alike(old: Step, new: Step) -> bool:
    """Tell whether two steps agree in all that their author set."""
    usual = {} if new.component.role == USER else new.component.space

    def is_authors(key: str) -> bool:
        value = new.parameters.get(key)
        options = usual.get(key, {}).get("_value")
        is_usual = isinstance(value, Parameter) and list(value.values) == options
        was_constant = key in old.parameters and not isinstance(old.parameters[key], Parameter)
        return was_constant or (key in new.parameters and not is_usual)

    keys = sorted(filter(is_authors, {*old.parameters, *new.parameters}))
    then, now = (
        [step.instance, step.component.role == USER and step.component.factory]
        + [step.parameters.get(key) for key in keys]
        for step in (old, new)
    )
    return digest_of(then) == digest_of(now)

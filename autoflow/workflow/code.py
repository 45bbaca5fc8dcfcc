"""Writes a workflow as Python. All that comes from users goes through repr, and so stays data."""

from __future__ import annotations

import keyword
import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from autoflow.components import catalogue
from autoflow.components.aggregators import is_aggregator
from autoflow.components.base.component import USER
from autoflow.hdl.workflow_space import changed_parameters
from autoflow.manager.profile import KIND_OF_GROUP
from autoflow.manager.schema import Schema
from autoflow.records import LAYOUTS
from autoflow.related.feature_set import RelatedFeatures
from autoflow.related.features import Age, Aggregate, Column
from autoflow.task.decision import threshold_of
from autoflow.task.losses import LogLoss, SquaredError
from autoflow.task.task import Task
from hdl.candidates import Step
from hdl.space import Space

WIDTH = 100
TEMPLATE = '''\
"""A workflow chosen by AutoFlow. Use it as any pipeline: pipeline.fit(X, y).predict(X_new)."""

{imports}

pipeline = {pipeline}
'''


def write_code(
    workflow: Space,
    schema: Schema,
    firsts: Mapping[str, Sequence[str]],
    picked: Mapping[str, Sequence[str]],
    task: Task,
    class_scales: np.ndarray | None,
    seed: int,
) -> str:
    """Return the source of a module.

    `firsts` has, by split, the columns of its first head. `picked` has, by edge, the features that
    its aggregators kept.
    """
    writer = _Writer()
    groups = {group: [p.name for p in profiles] for group, profiles in schema.groups.items()}
    kinds = {p.name: p.kind for p in schema.profiles if p.kind != KIND_OF_GROUP.get(p.group, "num")}
    loss = None
    if not isinstance(task.loss, SquaredError | LogLoss):
        loss = writer.call_ours("loss", LAYOUTS[type(task.loss)].name, **vars(task.loss))
    asked = {
        "kinds": kinds,
        "loss": loss,
        "time_column": task.time_column,
        "gap": task.gap,
        "entity_column": task.entity_column,
        "monotonic_cst": task.monotonic_cst,
        "orders": {p.name: list(p.ordered_levels) for p in schema.profiles if p.ordered_levels},
    }
    options: dict[str, Any] = {key: value for key, value in asked.items() if value}
    if task.positive == 0:
        options["pos_label"] = task.pos_label
    read = writer.call_ours("ReadTable", groups, **options, task=task.kind, random_state=seed)
    stages = [("read", read)]
    if schema.related:
        stages.insert(0, ("related", _add_features(writer, schema.related)))
    for edge in workflow.feature_edges:
        if len(edge.heads) > 1:
            stage = writer.call_ours("Split", edge.key, first=list(firsts[edge.key]))
        elif edge.key in picked:
            steps = [step for step in edge.candidates[0].steps if not is_aggregator(step)]
            columns = list(dict.fromkeys(picked[edge.key]))
            stage = writer.call_ours("Edge", edge.key, steps, columns=columns)
        else:
            stage = writer.call_ours("Edge", edge.key, list(edge.candidates[0].steps))
        # scikit-learn reads two underscores in a step's name as a path.
        stages.append((edge.key if "__" not in edge.key else f"edge {len(stages)}", stage))
    last, on_target = workflow.learner_edge, workflow.target_edge
    options = {"target": list(on_target.candidates[0].steps)} if on_target else {}
    if class_scales is not None and task.n_classes == 2:
        options["threshold"] = threshold_of(class_scales, 2, task.positive)
    elif class_scales is not None:
        options["class_scales"] = class_scales
    kind, steps = task.pick("Classifier", "Regressor"), list(last.candidates[0].steps)
    stages.append(("learner", writer.call_ours(kind, last.key, steps, **options)))
    if schema.related:
        pipeline = writer.call_ours("RelatedPipeline", stages)
    else:
        pipeline = writer.call("sklearn.pipeline", "Pipeline", [stages], {})
    imports = [
        f"from {module} import {', '.join(sorted(names))}"
        for module, names in sorted(writer.imports.items())
    ]
    return TEMPLATE.format(imports="\n".join(imports), pipeline=pipeline)


def _add_features(writer: _Writer, made: RelatedFeatures) -> _Code:
    links = {
        name: {
            "on": {key.parent_label: key.label for key in link.keys},
            "time": link.time and link.time.label,
            "to": link.parent,
        }
        for name, link in made.needed_links.items()
    }
    time_column = made.cutoff and made.cutoff.label
    return writer.call_ours("AddFeatures", links, made.features, time_column=time_column)


class _Code(str):
    """Source text that is written already."""


class _Writer:
    """Writes values as Python expressions, and collects the imports that those need."""

    def __init__(self) -> None:
        self.imports: dict[str, set[str]] = {}

    def call_ours(self, name: str, /, *arguments: Any, **keywords: Any) -> _Code:
        return self.call("autoflow.pipeline", name, arguments, keywords)

    def call(
        self, module: str, name: str, arguments: Sequence[Any], keywords: Mapping[str, Any]
    ) -> _Code:
        parts = list(map(self.write, arguments))
        for key, value in keywords.items():
            plain = key.isidentifier() and not keyword.iskeyword(key)
            parts.append(f"{key}={self.write(value)}" if plain else f"**{self.write({key: value})}")
        return _Code(_bracketed(f"{self._imported(module, name)}(", parts, ")"))

    def write(self, value: Any) -> str:
        value = value.tolist() if isinstance(value, np.generic | np.ndarray) else value
        if isinstance(value, _Code):
            return value
        if isinstance(value, float) and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or isinstance(value, str | int | float):
            return repr(value)
        if isinstance(value, Step):
            return self._step(value)
        if isinstance(value, Column | Age | Aggregate):
            options = {name: getattr(value, name) for name in value._field_defaults}
            given = {name: option for name, option in options.items() if option is not None}
            required = value[: len(value) - len(options)]
            return self.call_ours(type(value).__name__, *required, **given)
        if isinstance(value, Mapping):
            return _bracketed(
                "{", [f"{self.write(k)}: {self.write(v)}" for k, v in value.items()], "}"
            )
        if isinstance(value, list):
            return _bracketed("[", list(map(self.write, value)), "]")
        if isinstance(value, tuple) and len(value) == 1:
            return f"({self.write(value[0])},)"
        if isinstance(value, tuple):
            return _bracketed("(", list(map(self.write, value)), ")")
        if hasattr(value, "__name__"):
            return self._imported(
                getattr(value, "__module__", "numpy"),
                getattr(value, "__qualname__", value.__name__),
            )
        if hasattr(value, "fit"):
            return self.call(
                type(value).__module__, type(value).__qualname__, [], changed_parameters(value)
            )
        raise ValueError(f"A {type(value).__name__} object cannot be written as code.")

    def _step(self, step: Step) -> str:
        if step.component.role != USER:
            return self.call_ours("component", step.name, **step.parameters)
        estimator = catalogue.build(step)
        name = catalogue.registered_name(estimator)
        if name and "<" in type(estimator).__qualname__:
            return self.call_ours("component", name, **changed_parameters(estimator))
        return self.write(estimator)

    def _imported(self, module: str, name: str) -> str:
        if "<" in name:
            raise ValueError(
                f"{name} cannot be imported, so it cannot be written as code. "
                "Define it at the top of a module."
            )
        if module.startswith("sklearn."):
            module = module.partition("._")[0]
        self.imports.setdefault(module, set()).add(name.partition(".")[0])
        return name


def _bracketed(opening: str, parts: Sequence[str], closing: str) -> str:
    """Write the parts on one line if they fit, and else indented, with short ones sharing lines."""
    line = opening + ", ".join(parts) + closing
    if len(line) <= WIDTH - 12 and "\n" not in line:
        return line
    lines: list[str] = []
    for part in parts:
        if (
            lines
            and len(part) < 40
            and "\n" not in lines[-1] + part
            and len(lines[-1]) + len(part) < WIDTH - 26
        ):
            lines[-1] += f" {part},"
        else:
            lines.append(f"{part},")
    return "\n".join([opening, textwrap.indent("\n".join(lines), "    "), closing])

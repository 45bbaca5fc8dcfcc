"""Converts the neural networks, which kept their weights in one list."""

from __future__ import annotations

from typing import Any

import numpy as np

from autoflow.components.base.learner import Link, Range
from autoflow.components.learners.neural.inputs import Encoding
from autoflow.components.learners.neural.network import Network
from autoflow.migrations.format1.converting import as_component, converter
from autoflow.migrations.format1.old import fields_of
from autoflow.task.task import Task


@converter("autoflow.components.networks.MLP")
def _mlp(old: Any) -> Any:
    return as_component(old, "mlp", **_learnt(old))


@converter("autoflow.components.networks.TabularNetwork")
def _tabular_nn(old: Any) -> Any:
    return as_component(old, "tabular_nn", **_learnt(old))


def _learnt(old: Any) -> dict[str, Any]:
    """The list held each layer's matrix and bias in turn, then a table for each category."""
    if "weights_" not in fields_of(old):
        return {}
    arrays = [np.ascontiguousarray(array, np.float32) for array in old.weights_]
    layers, tables = arrays[: 2 * old.depth + 2], arrays[2 * old.depth + 2 :]
    if old.n_classes_ == 2 and len(layers[-1]) == 2:
        # Two classes now have one score: the second's less the first's.
        layers[-2:] = (np.diff(array) for array in layers[-2:])
    vectors = np.concatenate(tables) if tables else None
    task = Task.of_classes(np.arange(old.n_classes_)) if old.n_classes_ else Task()
    return {
        "encoding_": Encoding.within(Range(old.range_.low, old.range_.high), old.native_),
        "network_": Network(tuple(layers[::2]), tuple(layers[1::2]), vectors=vectors),
        "link_": Link(task, old.center_, old.scale_),
    }

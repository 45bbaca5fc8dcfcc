"""A whole model as one ONNX file, from raw columns to labels."""

from __future__ import annotations

import json
import warnings
from typing import Any, NoReturn

import numpy as np

from autoflow import onnx
from autoflow.exceptions import AutoFlowWarning
from autoflow.manager.table import Table
from autoflow.model import onnx_inputs
from autoflow.model.model import Model
from autoflow.model.tracing import member_means, name_of
from autoflow.workflow.fitted import FoldModel

# Protocol buffers hold no more.
_LARGEST_FILE = 2**31 - 1


def to_onnx(model: Model) -> bytes:
    schema = model.schema
    if not schema.profiles:
        raise ValueError("The model reads no column, so an ONNX file would have no input.")
    inputs = onnx_inputs.inputs_for(schema)
    table = onnx_inputs.read(schema, inputs, model.blank_row())
    means = member_means([member.folds for member in model.members], table, _Refusal())
    predicted = model.combine(means, table)
    about: dict[str, Any] = {"inputs": {p.name: onnx_inputs.KINDS[p.kind] for p in schema.profiles}}
    outputs: dict[str, Any] = {"prediction": predicted[:, 0]}
    if model.classes is not None:
        labels = _labels(model.classes)
        about["classes"] = labels.tolist()
        outputs = {
            "probabilities": predicted / predicted.sum(axis=1, keepdims=True),
            "label": onnx.take(labels, model.blend.decide(predicted)),
        }
    written = next(iter(inputs.values())).graph.write(
        {name: tensor.value for name, tensor in inputs.items()},
        {_free_name(name, inputs): tensor.value for name, tensor in outputs.items()},
        {key: json.dumps(value) for key, value in about.items()},
    )
    if len(written) > _LARGEST_FILE:
        raise ValueError("The model exceeds the 2 GB of an ONNX file. Lower max_ensemble_size.")
    return written


class _Refusal:
    """In a file, nothing can run outside the graph."""

    def keeps_out(self, part: Any, given: Table) -> bool:
        return False

    def step(self, fold: FoldModel, position: int, why: onnx.NoOnnxForm) -> NoReturn:
        self._refuse(fold.nodes[position - 1].step.step, why)

    def head(self, fold: FoldModel, why: onnx.NoOnnxForm) -> NoReturn:
        self._refuse(fold.head.learner, why)

    def _refuse(self, part: Any, why: onnx.NoOnnxForm) -> NoReturn:
        raise ValueError(
            f"The step {why.part or name_of(part)} has no ONNX form"
            f"{why.reason and ': ' + why.reason.rstrip('.')}. Fit with "
            'DAG_workflow="portable", which is "auto" without such steps, or leave this one out of '
            "your space."
        ) from None


def _labels(classes: np.ndarray) -> np.ndarray:
    """Booleans and numbers stay so, and anything else becomes text."""
    values = classes.tolist()
    if classes.dtype.kind in "biufO" and all(isinstance(v, int | float) for v in values):
        return np.array(values)
    return np.array([str(label) for label in classes], object)


def _free_name(output: str, inputs: dict[str, Any]) -> str:
    name = output
    while name in inputs:
        name += "_"
    if name != output:
        warnings.warn(
            f"A column is called {output!r}, so the ONNX file's output is called {name!r}.",
            AutoFlowWarning,
            stacklevel=4,
        )
    return name

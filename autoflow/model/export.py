"""Exports a whole model as one ONNX file, which goes from raw columns to labels."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Callable, Collection
from functools import partial
from typing import Any, NoReturn

import numpy as np

from autoflow import onnx
from autoflow.exceptions import AutoFlowWarning
from autoflow.manager.dates import DateStyle
from autoflow.manager.numbers import NumberStyle
from autoflow.manager.profile import Profile
from autoflow.manager.schema import Schema
from autoflow.manager.table import Table
from autoflow.model import onnx_inputs
from autoflow.model.identity import model_id
from autoflow.model.model import Model
from autoflow.model.tracing import member_means, name_of
from autoflow.workflow.fitted import FoldModel
from hdl.writing import write_bytes, write_text

# This is the limit of a protocol buffer.
_MAX_FILE_BYTES = 2**31 - 1


def write_onnx(model: Model, path: str | os.PathLike[str]) -> None:
    write_files(*_export(model), path)


def write_files(file: bytes, description: dict[str, Any], path: str | os.PathLike[str]) -> None:
    """Write the ONNX file, and a JSON file beside it for runtimes that cannot read metadata."""
    write_bytes(path, file)
    # Nothing can stand beside a pipe or a device.
    if os.path.isfile(path):
        write_text(f"{os.fspath(path)}.json", json.dumps(description, indent=2) + "\n")


def to_onnx(model: Model) -> bytes:
    return _export(model)[0]


def _export(model: Model) -> tuple[bytes, dict[str, Any]]:
    about = {"model_id": model_id(model), **describe_decision(model)}
    return export(model, partial(_outputs, model), about)


def export(
    model: Any,
    outputs_of: Callable[[Any], dict[str, Any]],
    decision: dict[str, Any],
) -> tuple[bytes, dict[str, Any]]:
    """Return the ONNX file, and a description of its inputs and outputs.

    `model` is a `Model`, or the models of several targets. `outputs_of` makes the file's outputs,
    by name, of what its `combine` gives.
    """
    schema = model.schema
    if not schema.profiles:
        raise ValueError("The model reads no column, so an ONNX file would have no input.")
    tensors, names = onnx_inputs.tensors_for(schema), onnx_inputs.input_names(schema)
    table = onnx_inputs.read(schema, tensors, model.blank_row())
    means = member_means([member.folds for member in model.members], table, _Refusal())
    outputs = outputs_of(model.combine(means, table))
    output_names = {role: _output_name(role, names.values()) for role in outputs}
    kinds = {names[profile.name]: onnx_inputs.kind_of(profile) for profile in schema.profiles}
    file = next(iter(tensors.values())).graph.write(
        {names[column]: tensor.value for column, tensor in tensors.items()},
        {output_names[role]: tensor.value for role, tensor in outputs.items()},
        {key: json.dumps(value) for key, value in {"inputs": kinds, **decision}.items()},
    )
    if len(file) > _MAX_FILE_BYTES:
        raise ValueError("The model exceeds the 2 GB of an ONNX file. Lower max_ensemble_size.")
    inputs = {names[profile.name]: _describe_input(profile, schema) for profile in schema.profiles}
    return file, {"inputs": inputs, "outputs": output_names, **decision}


def _outputs(model: Model, predicted: Any) -> dict[str, Any]:
    if model.classes is None:
        return {"prediction": predicted[:, 0]}
    return {
        "probabilities": predicted / predicted.sum(axis=1, keepdims=True),
        "label": onnx.take(portable_labels(model.classes), model.blend.decide(predicted)),
    }


def describe_decision(model: Model) -> dict[str, Any]:
    if model.classes is None:
        return {}
    labels, blend = portable_labels(model.classes).tolist(), model.blend
    if len(labels) != 2:
        scales = {} if blend.class_scales is None else {"class_scales": blend.class_scales.tolist()}
        return {"classes": labels, **scales}
    threshold = 0.5 if blend.threshold is None else blend.threshold
    return {"classes": labels, "pos_label": labels[blend.positive], "threshold": threshold}


def _describe_input(profile: Profile, schema: Schema) -> dict[str, Any]:
    """Say what an input holds, and how the training table wrote it."""
    style = profile.style
    about: dict[str, Any] = {
        "column": profile.name,
        "kind": onnx_inputs.kind_of(profile),
        "type": "string" if onnx_inputs.takes_text(profile) else "double",
    }
    if profile.ordered_levels:
        about["order"] = list(profile.ordered_levels)
    elif isinstance(style, DateStyle):
        unit = "seconds since 1970-01-01 UTC"
        about |= {"unit": unit, "date_format": style.format, "time_zone": style.zone}
        if style.other_formats:
            about["other_date_formats"] = list(style.other_formats)
        if any("%y" in spelling for spelling in (style.format, *style.other_formats)):
            about["last_two_digit_year"] = style.last_year
    elif isinstance(style, NumberStyle):
        # A column that came as numbers was parsed with its file's decimal mark.
        of_file = next(iter(schema.decimals.values()), style.decimal)
        about |= {
            "unit": style.unit,
            "decimal": style.decimal if profile.holds_strings else of_file,
        }
    elif style is not None:
        about["unit"] = "seconds"
    return about


class _Refusal:
    """Refuses every part with no ONNX form, since a file cannot run anything outside its graph."""

    def excludes(self, part: Any, given: Table) -> bool:
        return False

    def for_step(self, fold: FoldModel, position: int, error: onnx.NoOnnxForm) -> NoReturn:
        self._refuse(fold.nodes[position - 1].step.step, error)

    def for_learner(self, fold: FoldModel, error: onnx.NoOnnxForm) -> NoReturn:
        self._refuse(fold.head.learner, error)

    def _refuse(self, part: Any, error: onnx.NoOnnxForm) -> NoReturn:
        reason = f": {error.reason.rstrip('.')}" if error.reason else ""
        raise ValueError(
            f"The step {error.part or name_of(part)} has no ONNX form{reason}. Fit with "
            'DAG_workflow="portable", which is "auto" without such steps, or leave this one out of '
            "your space."
        ) from None


def portable_labels(classes: np.ndarray) -> np.ndarray:
    """Keep booleans and numbers as they are, and turn any other labels into text."""
    values = classes.tolist()
    if classes.dtype.kind in "biufO" and all(isinstance(v, int | float) for v in values):
        return np.array(values)
    return np.array([str(label) for label in classes], object)


def _output_name(role: str, inputs: Collection[str]) -> str:
    name = onnx_inputs.free_name(role, inputs)
    if name != role:
        warnings.warn(
            f"A column is called {role!r}, so the ONNX file's output is called {name!r}.",
            AutoFlowWarning,
            stacklevel=7,
        )
    return name

"""One ONNX file for all the targets."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from autoflow import onnx
from autoflow.model import export
from autoflow.multioutput.outcome import TargetsFitted


def export_targets(names: Sequence[Hashable], parts: TargetsFitted) -> tuple[bytes, dict[str, Any]]:
    """Return the file and its description, which lists the targets in the outputs' order."""
    targets = [
        {"name": str(name), **export.describe_decision(model)}
        for name, model in zip(names, parts.models)
    ]
    about = {"model_id": parts.model_id, "targets": targets}
    return export.export(parts, partial(_outputs, parts), about)


def _outputs(parts: TargetsFitted, predicted: list[Any]) -> dict[str, Any]:
    """`prediction` is rows by targets. `probabilities` has the targets' classes side by side."""
    models = parts.models
    if models[0].classes is None:
        return {"prediction": np.concatenate(predicted, axis=1)}
    classes = [np.asarray(model.classes) for model in models]
    labels = export.portable_labels(np.concatenate(classes, dtype=object))
    starts = np.cumsum([0, *map(len, classes[:-1])])
    decided = np.stack([model.blend.decide(own) for model, own in zip(models, predicted)], axis=1)
    return {
        "prediction": onnx.take(labels, decided + starts),
        "probabilities": np.concatenate(predicted, axis=1),
    }

"""Gives a fitted model an identifier, which its report, its saved file and its ONNX file share."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from autoflow.components.base.step import digest
from autoflow.model.model import Model
from autoflow.saving import codec
from autoflow.saving.encoding import Encoder
from autoflow.workflow.fitted import Packed

_LENGTH = 16


def fingerprint_of(model: Model, packed: Iterable[Packed]) -> str:
    """Return a digest of what was fitted. `packed` are the members' fold models as bytes."""
    folds = (digest(fold.head, *(node.step for node in fold.nodes)) for fold in packed)
    kept = [(member.trial, len(member.folds)) for member in model.members]
    columns = [profile.name for profile in model.schema.profiles]
    labels = [] if model.classes is None else model.classes.tolist()
    return digest(*folds, kept, columns, labels, codec.dumps((model.blend.stack, model.gate)))


def model_id(model: Model) -> str:
    """Return hexadecimal digits that change with whatever changes a prediction or a decision.

    They depend on no clock, so two fits that give the same model give the same identifier.
    """
    blend = model.blend
    adjustable: list[Any] = [blend.weights, blend.class_scales, blend.positive]
    if blend.calibration:
        adjustable += [blend.calibration.slope, blend.calibration.intercepts]
    if model.intervals:
        adjustable.append(model.intervals.scaled_errors)
    numbers = (np.asarray(values, "<f8").tobytes() for values in adjustable)
    return digest(model.fingerprint or _digest_of_data(model), *numbers)[:_LENGTH]


def _digest_of_data(model: Model) -> str:
    """Stand in for a missing fingerprint. Pickles are left out, since their bytes vary."""
    document = Encoder().document(model.members)
    return digest(document.text, bytes(document.arrays))

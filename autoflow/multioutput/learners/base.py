"""What the joint learners share.

Each is given rows whose target is a `JointTarget`, and predicts an array like its matrix: numbers
in their own units, or probabilities.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

from autoflow.components.base.learner import Rows
from autoflow.multioutput.joint_target import JointTarget
from autoflow.records import record

Class = TypeVar("Class", bound=type)

_SKETCH_COLUMNS = 20
_MAX_LOGIT = 30


def joint_learner(*learnt: str) -> Callable[[Class], Class]:
    """Save a subclass of a built-in learner as a record of its parameters and of `learnt`."""

    def add(cls: Any) -> Any:
        saved = (*(parameter.name for parameter in fields(cls)), *learnt)
        return record(f"joint {cls.component.name}", saved)(cls)

    return add


def joint_target_of(rows: Rows) -> JointTarget:
    assert isinstance(rows.target, JointTarget)
    return rows.target


def sketched(Y: np.ndarray, seed: int) -> np.ndarray:
    """Return at most 20 random mixtures of the columns, under which rows stay as far apart.

    Splits and metrics that are learnt from these cost the same for any number of targets (Joly et
    al., 2014).
    """
    if Y.shape[1] <= _SKETCH_COLUMNS:
        return Y
    mixtures = np.random.default_rng(seed).normal(size=(Y.shape[1], _SKETCH_COLUMNS))
    return Y @ mixtures / np.sqrt(Y.shape[1])


def sigmoid(scores: np.ndarray) -> np.ndarray:
    """SciPy's cannot be traced into an ONNX graph."""
    return 1 / (1 + np.exp(-np.clip(scores, -_MAX_LOGIT, _MAX_LOGIT)))

"""Describes a classifier or a regressor in its file's manifest, for people to read."""

from __future__ import annotations

from typing import Any

from autoflow.hdl.workflow_space import written
from autoflow.model.identity import model_id
from autoflow.outcome import Fitted, SearchResult


def outline(record: SearchResult, fitted: Fitted) -> dict[str, Any]:
    classes = fitted.model.classes
    return {
        "model_id": model_id(fitted.model),
        "fitted_at": record.fitted_at,
        "task": record.manager.task,
        "target": str(record.target_name),
        "classes": None if classes is None else classes.tolist(),
        "metric": record.evidence.metric,
        "schema": [
            {"column": profile.name, "kind": profile.kind, "group": profile.group}
            for profile in fitted.model.schema.profiles
        ],
        "workflows": [
            {
                "trial": number,
                "weight": record.weights.get(number, 0),
                "best": number == record.best,
                "hdl": written(record.trials[number].settled()),
            }
            for number in dict.fromkeys([*record.members, record.best])
        ],
    }

"""AutoFlow: tabular AutoML whose search you can read, edit and draw."""

from __future__ import annotations

import logging
import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from autoflow.components.catalogue import register
    from autoflow.estimators import AutoFlowClassifier, AutoFlowRegressor
    from autoflow.forecasting.forecaster import AutoFlowForecaster
    from autoflow.hdl.hdl_constructor import HDL_Constructor
    from autoflow.io.files import read_table
    from autoflow.manager.data_manager import DataManager
    from autoflow.related.links import Related
    from autoflow.saving.saveable import load

__version__ = "0.2.0"

__all__ = [
    "AutoFlowClassifier",
    "AutoFlowForecaster",
    "AutoFlowRegressor",
    "DataManager",
    "HDL_Constructor",
    "Related",
    "load",
    "read_table",
    "register",
]

logging.getLogger(__name__).addHandler(logging.NullHandler())

# ONNX Runtime reports its use to its maker unless this is set before it is first imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Imported on first use, so that workers and `autoflow --help` load only what they need.
_MODULES = {
    "AutoFlowClassifier": "estimators",
    "AutoFlowForecaster": "forecasting.forecaster",
    "AutoFlowRegressor": "estimators",
    "DataManager": "manager.data_manager",
    "HDL_Constructor": "hdl.hdl_constructor",
    "Related": "related.links",
    "load": "saving.saveable",
    "read_table": "io.files",
    "register": "components.catalogue",
    # Only pickles name this one.
    "unpickle": "saving.unpickling",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'autoflow' has no attribute {name!r}")
    return getattr(import_module(f"autoflow.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__

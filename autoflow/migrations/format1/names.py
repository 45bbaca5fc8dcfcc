"""The names that plain pickles of format 1 ask for. `pickle.loads` must find each."""

from __future__ import annotations

import sys
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

from autoflow.migrations.format1.old import old_name

_NAMES = {
    "autoflow.components.boosting": "CatBoost HistGradientBoosting LightGBM XGBoost",
    "autoflow.components.categories": (
        "CountEncoder LabelEncoder NativeEncoder OneHotEncoder RareEncoder"
    ),
    "autoflow.components.coded": "Lookup NumberCoder _Spelled",
    "autoflow.components.component": "Component built_in everything",
    "autoflow.components.dates": "DatetimeEncoder",
    "autoflow.components.features": "Aggregates Arithmetic CategoryPairs CodesAsCategories",
    "autoflow.components.foreign": "ForeignLearner ForeignStep",
    "autoflow.components.forests": "ExtraTrees RandomForest",
    "autoflow.components.formula": "Formula",
    "autoflow.components.impute": "FillCategories FillFromNeighbours FillNumbers",
    "autoflow.components.kernel": "KernelRidge",
    "autoflow.components.learner": "Range",
    "autoflow.components.linear": "Linear",
    "autoflow.components.neighbours": "Neighbours",
    "autoflow.components.networks": "MLP TabularNetwork",
    "autoflow.components.numbers": "PrincipalComponents SelectFeatures Splines",
    "autoflow.components.operate": "Drop KeepGoing SplitByGaps SplitByKind SplitByLevels",
    "autoflow.components.scale": (
        "MinMaxScaler PowerScaler QuantileScaler RobustScaler StandardScaler"
    ),
    "autoflow.components.strings": (
        "GapEncoder MinHashEncoder SimilarityEncoder StringEncoder TfidfEncoder"
    ),
    "autoflow.components.supervised": "EmbeddingEncoder TargetEncoder",
    "autoflow.components.targets": "LogTarget StandardTarget",
    "autoflow.ensemble.blend": "Blend",
    "autoflow.ensemble.intervals": "Intervals",
    "autoflow.ensemble.stack": "Stack",
    "autoflow.hdl.workflow_space": "WorkflowSpace",
    "autoflow.manager.codebook": "Codebook",
    "autoflow.manager.data_manager": "DataManager",
    "autoflow.manager.dates": "DateStyle",
    "autoflow.manager.numbers": "NumberStyle",
    "autoflow.manager.profile": "Profile",
    "autoflow.manager.schema": "Schema",
    "autoflow.manager.table": "Column",
    "autoflow.model.evidence": "Evidence",
    "autoflow.model.model": "Member Model",
    "autoflow.model.outcome": "Fitted Record",
    "autoflow.search.trial": "Answer Trial",
    "autoflow.workflow.fitted": "FittedStep FoldModel Node",
    "autoflow.workflow.head": "Head",
    "hdl.candidates": "Candidate Step",
    "hdl.edges": "Edge",
    "hdl.parameters": "Parameter",
    "hdl.space": "Space",
}


@cache
def make_findable(packages: tuple[str, ...]) -> dict[Any, tuple[str, str]]:
    """What stands under each old name in those packages, and that module and name.

    Where nothing does, an inert class is put. A class of today's that has an old name gets the old
    attributes from the pickle, and is only their carrier until `plain_pickles` has read them.
    """
    found = {}
    for module_name in (name for name in _NAMES if name.startswith(packages)):
        module = _module(module_name)
        for name in _NAMES[module_name].split():
            found[vars(module).setdefault(name, old_name(module_name, name))] = module_name, name
    return found


def _module(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        return sys.modules.setdefault(name, module_from_spec(ModuleSpec(name, None)))

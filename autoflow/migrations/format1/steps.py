"""Converts the steps that split, fill, scale, reduce and encode columns."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from autoflow.components.base.category_step import Lookup, NumberCoder
from autoflow.components.base.ragged import Ragged
from autoflow.migrations.format1.converting import as_component, converter, same_fields

_FOLDER = "autoflow.components"
_UNCHANGED = {
    "categories.LabelEncoder": "encode.label",
    "categories.OneHotEncoder": "encode.one_hot",
    "categories.NativeEncoder": "encode.native",
    "categories.RareEncoder": "encode.rare",
    "dates.DatetimeEncoder": "encode.datetime",
    "impute.FillCategories": "impute.fill_cat",
    "impute.FillNumbers": "impute.fill_num",
    "numbers.PrincipalComponents": "reduce.pca",
    "numbers.SelectFeatures": "reduce.select",
    "operate.Drop": "operate.drop",
    "operate.KeepGoing": "operate.keep_going",
    "operate.SplitByGaps": "operate.split.nan",
    "operate.SplitByKind": "operate.split.cat_num",
    "operate.SplitByLevels": "operate.split.cat",
    "scale.StandardScaler": "scale.standard",
    "scale.MinMaxScaler": "scale.min_max",
    "scale.RobustScaler": "scale.robust",
    "scale.PowerScaler": "scale.power",
    "supervised.TargetEncoder": "encode.target",
    "supervised.EmbeddingEncoder": "encode.embedding",
}


def _unchanged(name: str, old: Any) -> Any:
    return as_component(old, name)


for _class, _name in _UNCHANGED.items():
    converter(f"{_FOLDER}.{_class}")(partial(_unchanged, _name))
same_fields(f"{_FOLDER}.coded.Lookup", Lookup)


@converter(f"{_FOLDER}.coded.NumberCoder")
def _number_coder(old: Any) -> NumberCoder:
    return NumberCoder(Ragged.of(old.known))


@converter(f"{_FOLDER}.categories.CountEncoder")
def _counts(old: Any) -> Any:
    step = as_component(old, "encode.count")
    if step.log and hasattr(step, "lookup_"):
        step.lookup_ = replace(step.lookup_, table=np.log1p(step.lookup_.table))
    return step


@converter(f"{_FOLDER}.scale.QuantileScaler")
def _quantiles(old: Any) -> Any:
    step = as_component(old, "scale.quantile")
    if hasattr(old, "curves_"):
        step.knots_, step.ranks_ = map(Ragged.of, zip(*old.curves_))
    return step


@converter(f"{_FOLDER}.numbers.Splines")
def _splines(old: Any) -> Any:
    step = as_component(old, "expand.splines")
    if hasattr(old, "knots_"):
        step.knots_ = Ragged.of([own[old.degree : len(own) - old.degree] for own in old.knots_])
    return step


@converter(f"{_FOLDER}.impute.FillFromNeighbours")
def _neighbours(old: Any) -> Any:
    step = as_component(old, "impute.knn")
    if hasattr(old, "imputer_"):
        step.scale_, step.rows_, step.loose_ties_ = old.scaler_.scale_, old.imputer_._fit_X, True
    return step

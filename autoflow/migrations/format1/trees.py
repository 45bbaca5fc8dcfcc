"""Converts forests and boosters. scikit-learn's pickled states are read as plain arrays."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autoflow.components.base.learner import Link
from autoflow.components.learners.trees.boosting import activation_in
from autoflow.components.learners.trees.catboost_trees import read_catboost
from autoflow.components.learners.trees.forests import PRIOR_VOTES, leaf_values
from autoflow.components.learners.trees.tree_arrays import Nodes, Trees
from autoflow.components.learners.trees.xgboost_trees import trees_of
from autoflow.migrations.format1.converting import as_component, convert, converter
from autoflow.task.task import Task

Learnt = dict[str, Any]


def _learner(path: str, name: str) -> Callable[[Callable[[Any], Learnt]], Any]:
    """Register what gives a learner's learnt attributes. An unfitted one has only parameters."""

    def add(learnt: Callable[[Any], Learnt]) -> Any:
        converter(f"autoflow.components.{path}")(
            lambda old: as_component(
                old, name, **(learnt(old) if "n_classes_" in vars(old) else {})
            )
        )
        return learnt

    return add


def _link(old: Any, center: float = 0.0, scale: float = 1.0) -> Link:
    task = Task.of_classes(np.arange(old.n_classes_)) if old.n_classes_ else Task()
    return Link(task, center, scale)


@_learner("boosting.LightGBM", "lightgbm")
def _lightgbm(old: Any) -> Learnt:
    return {
        "trees_": Trees.from_lightgbm(old.model_, float),
        "link_": _link(old, old.offset_),
        "activation_": activation_in(old.model_) if old.objective else None,
    }


@_learner("boosting.XGBoost", "xgboost")
def _xgboost(old: Any) -> Learnt:
    return {"trees_": trees_of(convert(old.model_)), "link_": _link(old)}


@_learner("boosting.CatBoost", "catboost")
def _catboost(old: Any) -> Learnt:
    trees, derived = read_catboost(convert(old.model_))
    return {"trees_": trees, "derived_": derived, "link_": _link(old)}


@_learner("boosting.HistGradientBoosting", "hist_gradient_boosting")
def _histogram_boosting(old: Any) -> Learnt:
    model = old.model_
    columns, categories = np.arange(model.n_features_in_), []
    if model._preprocessor is not None:
        # It moved the categories to the front, and numbered those that it saw.
        columns = np.argsort(~model.is_categorical_, kind="stable")
        categories = model._preprocessor.transformers_[0][1].categories_
    grown = [tree for own in model._predictors for tree in own]
    nodes = Nodes.joined([_histogram_nodes(tree, columns, categories) for tree in grown])
    base = np.ravel(model._baseline_prediction)
    trees = Trees.of(nodes, len(columns), base, np.arange(len(grown)) % len(base))
    return {"trees_": trees, "link_": _link(old)}


def _histogram_nodes(tree: Any, columns: np.ndarray, categories: list[np.ndarray]) -> Nodes:
    nodes = tree.nodes
    is_leaf = nodes["is_leaf"] > 0
    is_set, gap_left = (nodes["is_categorical"] > 0) & ~is_leaf, nodes["missing_go_to_left"] > 0
    set_size, members = np.zeros(len(nodes), int), [np.zeros(0, int)]
    for at in np.flatnonzero(is_set):
        known = categories[nodes["feature_idx"][at]]
        known = known[~np.isnan(known)].astype(int)
        words = tree.raw_left_cat_bitsets[nodes["bitset_idx"][at]].astype("<u4")
        goes_left = np.unpackbits(words.view(np.uint8), bitorder="little")[: len(known)] > 0
        # Unknown categories went with missing values, so the set is the other side.
        members.append(known[goes_left != gap_left[at]])
        set_size[at] = len(members[-1])
    left, right, swapped = nodes["left"].astype(int), nodes["right"].astype(int), is_set & gap_left
    return Nodes(
        np.zeros(1, int),
        np.where(is_leaf, -1, np.where(swapped, right, left)),
        np.where(swapped, left, right),
        columns[nodes["feature_idx"]],
        np.where(is_set, -np.inf, nodes["num_threshold"]),
        gap_left & ~is_set,
        nodes["value"],
        set_size,
        np.concatenate(members),
    )


@_learner("forests.RandomForest", "random_forest")
@_learner("forests.ExtraTrees", "extra_trees")
def _forest(old: Any) -> Learnt:
    nodes = Nodes.joined([_forest_nodes(packed) for packed in old.nodes_])
    leaves = [own[packed["left_child"] == 0] for own, packed in zip(old.leaves_, old.nodes_)]
    votes, vectors = leaf_values(leaves)
    base = PRIOR_VOTES * old.prior_ if old.n_classes_ else np.zeros(1)
    return {
        "trees_": Trees.of(nodes.with_leaves(votes), old.n_features_in_, base, vectors=vectors),
        "votes_": float(len(leaves)),
        "link_": _link(old, old.center_, old.scale_),
    }


def _forest_nodes(packed: dict[str, np.ndarray]) -> Nodes:
    """Children were kept as distances, which are 0 in a leaf."""
    at = np.arange(len(packed["feature"]))
    left = np.where(packed["left_child"] > 0, at + packed["left_child"], -1)
    splits = packed["feature"], packed["threshold"], packed["missing_go_to_left"]
    return Nodes(at[:1], left, at + packed["right_child"], *splits, at)

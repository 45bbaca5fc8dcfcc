"""Extremely randomised trees whose splits serve all targets."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from scipy import sparse

from autoflow.components.base.learner import FitBudget, Link, Rows
from autoflow.components.learners.trees import forests
from autoflow.components.learners.trees.tree_arrays import Nodes, Trees
from autoflow.multioutput.learners.base import joint_learner, joint_target_of, sketched
from autoflow.task.target import Target
from autoflow.task.task import Task

# Leaves are made larger until all trees together hold at most about this many values.
_MAX_LEAF_VALUES = 3_000_000
# Beside a value this many deviations out, half precision would blur all the others.
_MAX_IN_HALF_PRECISION = 20


@joint_learner("trees_", "votes_", "center_", "scale_")
class JointExtraTrees(forests.ExtraTrees):
    """`extra_trees` for all targets. A leaf holds each target's mean, in units of `scale_`."""

    def learn(self, train: Rows, holdout: Rows | None, budget: FitBudget) -> None:
        target = joint_target_of(train)
        center, scale = target.units()
        Y = target.standardized(center, scale)
        sketch = Target(sketched(Y, budget.seed), weights=target.weights)
        prior = np.zeros(Y.shape[1])
        if target.holds_classes:
            Y, prior, center, scale = np.nan_to_num(target.matrix), center, prior, prior + 1
        self.center_, self.scale_ = center, scale
        weights = target.known * (1.0 if target.weights is None else target.weights[:, None])
        least_in_leaf = math.ceil(Y.size * self.n_estimators / _MAX_LEAF_VALUES / 1.5)
        if least_in_leaf > self.min_samples_leaf >= 1:
            self.min_samples_leaf = least_in_leaf
        self.link_ = Link(Task())
        self._exponents, self._imputes = forests.scaling_exponents(train.X), False
        grown = self._grow(train._replace(target=sketch), budget)

        X = self._for_sklearn(train.X)
        dtype = np.float16 if np.abs(Y).max() < _MAX_IN_HALF_PRECISION else np.float32
        means = [_leaf_means(tree, X, Y, weights).astype(dtype) for tree in grown]
        votes, vectors = forests.leaf_values(
            [values[tree.children_left < 0] for tree, values in zip(grown, means)]
        )
        nodes = Nodes.joined([self._nodes(tree) for tree in grown]).with_leaves(votes)
        self.trees_ = Trees.of(nodes, X.shape[1], forests.PRIOR_VOTES * prior, vectors=vectors)
        self.votes_ = len(grown) + forests.PRIOR_VOTES
        self._sklearn_trees = list(zip(grown, means))

    def infer(self, X: np.ndarray) -> np.ndarray:
        return self._votes(X) / self.votes_ * self.scale_ + self.center_


def _leaf_means(tree: Any, X: np.ndarray, Y: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return the weighted mean of each column of `Y` in each leaf, of shape (nodes, columns).

    `weights` has the shape of `Y`, and is zero where a value is missing. A leaf with no value of a
    column takes the mean of the nearest node above it that has one.
    """
    is_complete = weights.all()
    if is_complete:
        places = tree.apply(X), np.arange(len(X))
        in_node = sparse.csr_array((np.ones(len(X)), places), (tree.node_count, len(X)))
    else:
        in_node = tree.decision_path(X).T
    totals = in_node @ weights
    means = in_node @ (weights * Y) / np.where(totals > 0, totals, 1)
    splits = np.zeros(1, int)
    while not is_complete and len(splits := splits[tree.children_left[splits] >= 0]):
        children = np.append(tree.children_left[splits], tree.children_right[splits])
        above = np.tile(means[splits], (2, 1))
        means[children], splits = np.where(totals[children] > 0, means[children], above), children
    return means

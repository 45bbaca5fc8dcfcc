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
    """`extra_trees` for all targets. A leaf holds each target's mean, in units of `scale_`.

    If values were missing, it holds two halves: those means with zero for a missing value, and the
    shares of its rows that had a value. Their sums over the trees are divided by each other.
    """

    def learn(self, train: Rows, holdout: Rows | None, budget: FitBudget) -> None:
        target = joint_target_of(train)
        center, scale = target.units()
        Y = target.standardized(center, scale)
        sketch = Target(sketched(Y, budget.seed), weights=target.weights)
        prior = np.zeros(Y.shape[1])
        if target.holds_classes:
            Y, prior, center, scale = np.nan_to_num(target.matrix), center, prior, prior + 1
        self.center_, self.scale_ = center, scale
        base = forests.PRIOR_VOTES * prior
        if not target.known.all():
            Y, base = np.hstack([Y, target.known]), np.append(base, np.zeros(len(base)))
        least_in_leaf = math.ceil(Y.size * self.n_estimators / _MAX_LEAF_VALUES / 1.5)
        if least_in_leaf > self.min_samples_leaf >= 1:
            self.min_samples_leaf = least_in_leaf
        self.link_ = Link(Task())
        self._exponents, self._imputes = forests.scaling_exponents(train.X), False
        grown = self._grow(train._replace(target=sketch), budget)

        X = self._for_sklearn(train.X)
        dtype = np.float16 if np.abs(Y).max() < _MAX_IN_HALF_PRECISION else np.float32
        means = [_leaf_means(tree, X, Y, target.weights).astype(dtype) for tree in grown]
        votes, vectors = forests.leaf_values(
            [values[tree.children_left < 0] for tree, values in zip(grown, means)]
        )
        nodes = Nodes.joined([self._nodes(tree) for tree in grown]).with_leaves(votes)
        self.trees_ = Trees.of(nodes, X.shape[1], base, vectors=vectors)
        self.votes_ = float(len(grown))
        self._sklearn_trees = list(zip(grown, means))

    def infer(self, X: np.ndarray) -> np.ndarray:
        sums, outputs = self._votes(X), len(self.center_)
        votes = self.votes_ if sums.shape[1] == outputs else sums[:, outputs:]
        return sums[:, :outputs] / (votes + forests.PRIOR_VOTES) * self.scale_ + self.center_


def _leaf_means(tree: Any, X: np.ndarray, Y: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    """Return the weighted mean of `Y` in each leaf, of shape (nodes, columns)."""
    leaves, weights = tree.apply(X), np.ones(len(X)) if weights is None else weights
    totals = np.bincount(leaves, weights, tree.node_count)
    shares = weights / np.where(totals > 0, totals, 1)[leaves]
    return sparse.csr_array((shares, (leaves, np.arange(len(X)))), (len(totals), len(X))) @ Y

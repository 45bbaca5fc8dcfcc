"""Random forests and extra trees."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from autoflow.components.base.component import FORESTS, LEARNER, component, loguniform, uniform
from autoflow.components.base.learner import (
    FitBudget,
    Learner,
    Link,
    Rows,
    as_columns,
    relative_weights,
)
from autoflow.components.learners.trees.boosting import directions
from autoflow.components.learners.trees.tree_arrays import MAX_DEPTH, Nodes, Trees
from autoflow.task.target import Target

FOREST = {
    "family": FORESTS,
    "accepts_gaps": True,
    "keeps_order": True,
    "space": {"max_features": uniform(0.1, 1.0), "min_samples_leaf": loguniform(1, 20)},
}
# scikit-learn keeps about one node for each row, with a value for each class.
_MAX_BYTES_PER_TREE = 10_000_000
# The prior gets this many votes, so that a class that no tree voted for is still possible.
PRIOR_VOTES = 0.1
# Under monotonic constraints, this stands in for a missing value.
_BELOW_ALL = -(2.0**106)
# scikit-learn cannot split between values that are less than 1e-7 apart. So each column is
# multiplied by a power of two, which loses nothing, until its largest value is about 2**40.
_COLUMN_EXPONENT = 40


class _Forest(Learner):
    """Keeps only what prediction needs, which is a tenth of what scikit-learn's trees hold."""

    n_estimators: int = 60
    max_features: float | str = 0.4
    min_samples_leaf: int = 2
    max_depth: int | None = None
    max_leaf_nodes: int | None = None

    sklearn_prefix: ClassVar[str]
    precision = np.float32
    learnt = {
        "trees_": "the trees, whose sum is the votes; for two classes it may be only the second's",
        "votes_": "what a single column of votes is divided by",
        "link_": "the task, and the unit of a number's votes",
    }

    def learn(self, train: Rows, holdout: Rows | None, budget: FitBudget) -> None:
        self.link_ = _robust_link(train.target)
        task = self.link_.task
        self._exponents, self._imputes = scaling_exponents(train.X), bool(train.monotone)
        grown = self._grow(train, budget)
        # Half precision is finer than the noise in a forest's probabilities, but a regression
        # target can span many orders of magnitude.
        dtype = task.pick(np.float16, np.float32)
        node_values = [tree.value[:, 0, -task.n_outputs :].astype(dtype) for tree in grown]
        votes, vectors = leaf_values(
            [values[tree.children_left < 0] for tree, values in zip(grown, node_values)]
        )
        nodes = Nodes.joined([self._nodes(tree) for tree in grown])
        prior = train.target.best_constant()[-task.n_outputs :]
        base = task.pick(PRIOR_VOTES * prior, np.zeros(1))
        self.trees_ = Trees.of(nodes.with_leaves(votes), train.X.shape[1], base, vectors=vectors)
        self.votes_ = len(grown) + task.pick(PRIOR_VOTES, 0.0)
        self._sklearn_trees = list(zip(grown, node_values))

    def _grow(self, train: Rows, budget: FitBudget) -> list[Any]:
        """Fit scikit-learn's trees in batches, until all are grown or the time is up."""
        from sklearn import ensemble

        task, y = train.target.task, self.link_.labels(train.target)
        X = self._for_sklearn(train.X, order="F")
        params = self.get_params() | {"max_depth": min(self.max_depth or MAX_DEPTH, MAX_DEPTH)}
        if train.monotone:
            params["monotonic_cst"] = directions(train)
        max_rows = _MAX_BYTES_PER_TREE // (64 + 8 * task.width)
        if len(X) > max_rows:
            params |= {"bootstrap": True, "max_samples": max_rows}
        cls = getattr(ensemble, self.sklearn_prefix + task.pick("Classifier", "Regressor"))
        forest = cls(**params, random_state=budget.seed, n_jobs=budget.threads, warm_start=True)
        started, n_trees, batch = time.monotonic(), 0, min(budget.threads, self.n_estimators)
        while batch > 0:
            n_trees += batch
            forest.n_estimators = n_trees
            forest.fit(X, y, relative_weights(train.target))
            now = time.monotonic()
            seconds_per_tree = max(now - started, 1e-6) / n_trees
            # Only half of the time left is planned, since trees vary and must still be converted.
            affordable = (budget.deadline - now) / seconds_per_tree / 2
            batch = int(min(self.n_estimators - n_trees, affordable))
        return [estimator.tree_ for estimator in forest.estimators_]

    def _for_sklearn(self, X: np.ndarray, order: Any = "C") -> np.ndarray:
        """Return a scaled copy of `X` in single precision, as scikit-learn's trees read it."""
        with np.errstate(over="ignore"):
            scaled = np.array(X, np.float32, order=order)
            np.ldexp(scaled, self._exponents, out=scaled)
        # scikit-learn accepts constraints or missing values, but not both.
        return np.nan_to_num(scaled, copy=False, nan=_BELOW_ALL) if self._imputes else scaled

    def _nodes(self, tree: Any) -> Nodes:
        """Read one of scikit-learn's trees, with its thresholds in the columns' own units."""
        exact = np.ldexp(tree.threshold, -self._exponents[np.maximum(tree.feature, 0)])
        # Rounding down keeps every single-precision value on its side of the threshold.
        rounded = exact.astype(np.float32)
        threshold = np.where(rounded > exact, np.nextafter(rounded, -np.inf), rounded)
        missing_left = tree.threshold >= _BELOW_ALL if self._imputes else tree.missing_go_to_left
        left, right = tree.children_left, tree.children_right
        root, values = np.zeros(1, int), np.zeros(len(left))
        return Nodes(root, left, right, tree.feature, threshold, missing_left, values)

    def infer(self, X: np.ndarray) -> np.ndarray:
        votes, task = self._votes(X), self.link_.task
        if votes.shape[1] > 1:
            return votes / votes.sum(axis=1, keepdims=True)
        mean = votes / self.votes_
        return as_columns(mean, task) if task.n_classes else self.link_(mean)

    def _votes(self, X: np.ndarray) -> np.ndarray:
        if "_sklearn_trees" not in vars(self) or not isinstance(X, np.ndarray):
            return self.trees_(X)
        # Most fold models predict once and are dropped, which would not repay building a session.
        scaled, votes = self._for_sklearn(X), np.tile(self.trees_.base, (len(X), 1))
        for tree, values in self._sklearn_trees:
            votes += values.take(tree.apply(scaled), axis=0)
        return votes

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_sklearn_trees"}


@component("random_forest", LEARNER, title="random forest", **FOREST)
class RandomForest(_Forest):
    """scikit-learn's random forest."""

    sklearn_prefix = "RandomForest"


@component("extra_trees", LEARNER, title="randomised forest", **FOREST)
class ExtraTrees(_Forest):
    """scikit-learn's extremely randomised trees."""

    max_features: float | str = 0.6

    sklearn_prefix = "ExtraTrees"


def leaf_values(values: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray | None]:
    """Return `Trees.value` and `Trees.vectors`, given each tree's (n_leaves, n_outputs) values."""
    joined = np.concatenate(values)
    if joined.shape[1] == 1:
        return joined[:, 0], None
    # Many leaves are equal. A hash of each row is far quicker to sort than the rows themselves.
    multipliers = np.random.default_rng(0).integers(2**62, size=joined.view(np.int16).shape[1])
    hashes = np.concatenate([leaves.view(np.int16) @ multipliers for leaves in values])
    _, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return inverse, joined[first]


def _robust_link(target: Target) -> Link:
    """Standardise a regression target by medians, so that no outlier crowds the other rows."""
    link = Link.of(target)
    if target.task.n_classes:
        return link
    center = float(np.median(target.values))
    deviations = np.abs(target.values - center)
    typical = np.median(deviations[deviations > 0]) if deviations.any() else 1.0
    # The largest value must still fit in single precision.
    return replace(link, center=center, scale=float(max(typical, deviations.max() * 1e-30)))


def scaling_exponents(X: np.ndarray) -> np.ndarray:
    """Return the power of two, of shape (n_features,), that each column is multiplied by."""
    largest = np.fmax(np.fmax.reduce(X, axis=0), -np.fmin.reduce(X, axis=0))
    _, exponents = np.frexp(np.nan_to_num(largest))
    return np.maximum(_COLUMN_EXPONENT - exponents, 0)

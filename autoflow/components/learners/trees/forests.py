"""Random forests and extra trees."""

from __future__ import annotations

import time
from collections.abc import Sequence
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

FOREST = {
    "family": FORESTS,
    "accepts_gaps": True,
    "keeps_order": True,
    "space": {"max_features": uniform(0.1, 1.0), "min_samples_leaf": loguniform(1, 20)},
}
# scikit-learn keeps about a node for each row, with a value for each class.
_BYTES_A_TREE = 10_000_000
# No tree may have voted for a class, and still it is not impossible.
PRIOR_VOTES = 0.1
_BELOW_ALL = -(2.0**106)


class _Forest(Learner):
    """Keeps only what prediction reads, which is a tenth of what scikit-learn's trees hold."""

    n_estimators: int = 60
    max_features: float | str = 0.4
    min_samples_leaf: int = 2
    max_depth: int | None = None
    max_leaf_nodes: int | None = None

    stem: ClassVar[str]
    precision = np.float32
    learnt = {
        "trees_": "the trees, whose sum is the votes; for two classes it may be only the second's",
        "votes_": "what a single column of votes is divided by",
        "link_": "the task, and the unit of a number's votes",
    }

    def learn(self, train: Rows, holdout: Rows | None, effort: FitBudget) -> None:
        self.link_ = Link.of(train.target)
        task, y = self.link_.task, self.link_.labels(train.target)
        grown = self._grow(train, y, effort)
        leaves = [tree.children_left < 0 for tree in grown]
        # Half precision is far finer than a forest's own noise.
        values = [
            tree.value[is_leaf, 0, -task.n_outputs :].astype(np.float16)
            for tree, is_leaf in zip(grown, leaves)
        ]
        votes, vectors = leaf_values(values)
        nodes = Nodes.joined([_nodes(tree, bool(train.monotone)) for tree in grown])
        prior = train.target.best_constant()[-task.n_outputs :]
        base = task.pick(PRIOR_VOTES * prior, np.zeros(1))
        self.trees_ = Trees.of(nodes.with_leaves(votes), train.X.shape[1], base, vectors=vectors)
        self.votes_ = len(grown) + task.pick(PRIOR_VOTES, 0.0)
        self._grown = [(tree, _by_node(own, at)) for tree, own, at in zip(grown, values, leaves)]
        self._fills_gaps = bool(train.monotone)

    def _grow(self, train: Rows, y: np.ndarray, effort: FitBudget) -> list[Any]:
        from sklearn import ensemble

        task, X = train.target.task, np.asfortranarray(train.X, np.float32)
        settings = self.get_params() | {"max_depth": min(self.max_depth or MAX_DEPTH, MAX_DEPTH)}
        if train.monotone:
            # scikit-learn takes constraints or gaps, and not both.
            settings["monotonic_cst"], X = directions(train), np.nan_to_num(X, nan=_BELOW_ALL)
        if len(X) > (most := _BYTES_A_TREE // (64 + 8 * task.width)):
            settings |= {"bootstrap": True, "max_samples": most}
        kind = getattr(ensemble, self.stem + task.pick("Classifier", "Regressor"))
        forest = kind(**settings, random_state=effort.seed, n_jobs=effort.threads, warm_start=True)
        started, count, more = time.monotonic(), 0, min(effort.threads, self.n_estimators)
        while more > 0:
            forest.n_estimators = count = count + more
            forest.fit(X, y, relative_weights(train.target))
            now = time.monotonic()
            # Half of what the time left allows, since trees differ and must still be packed.
            affordable = (effort.deadline - now) / max(now - started, 1e-6) * count / 2
            more = int(min(self.n_estimators - count, affordable))
        return [estimator.tree_ for estimator in forest.estimators_]

    def infer(self, X: np.ndarray) -> np.ndarray:
        votes, task = self._votes(X), self.link_.task
        if votes.shape[1] > 1:
            return votes / votes.sum(axis=1, keepdims=True)
        mean = votes / self.votes_
        return as_columns(mean, task) if task.n_classes else self.link_(mean)

    def _votes(self, X: np.ndarray) -> np.ndarray:
        if "_grown" not in vars(self) or not isinstance(X, np.ndarray):
            return self.trees_(X)
        # Most folds predict once and are dropped, which would not repay building a session.
        X, votes = np.ascontiguousarray(X, np.float32), np.tile(self.trees_.base, (len(X), 1))
        X = np.nan_to_num(X, nan=_BELOW_ALL) if self._fills_gaps else X
        for tree, values in self._grown:
            votes += values.take(tree.apply(X), axis=0)
        return votes

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_grown"}


@component("random_forest", LEARNER, **FOREST)
class RandomForest(_Forest):
    """scikit-learn's random forest."""

    stem = "RandomForest"


@component("extra_trees", LEARNER, **FOREST)
class ExtraTrees(_Forest):
    """scikit-learn's extremely randomised trees."""

    max_features: float | str = 0.6

    stem = "ExtraTrees"


def leaf_values(values: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray | None]:
    """`Trees.value` and `Trees.vectors` from each tree's matrix of leaves, many of them alike."""
    joined = np.concatenate(values)
    if joined.shape[1] == 1:
        return joined[:, 0], None
    # One number for each row is far quicker to sort than the rows.
    mix = np.random.default_rng(0).integers(2**62, size=joined.shape[1])
    keys = np.concatenate([own.view(np.int16) @ mix for own in values])
    _, first, positions = np.unique(keys, return_index=True, return_inverse=True)
    return positions, joined[first]


def _by_node(values: np.ndarray, is_leaf: np.ndarray) -> np.ndarray:
    spread = np.zeros((len(is_leaf), values.shape[1]), values.dtype)
    spread[is_leaf] = values
    return spread


def _nodes(tree: Any, gaps_are_low: bool) -> Nodes:
    # Rounding down sends every single-precision value the same way as before.
    rounded = tree.threshold.astype(np.float32)
    threshold = np.where(rounded > tree.threshold, np.nextafter(rounded, -np.inf), rounded)
    gap_left = threshold >= _BELOW_ALL if gaps_are_low else tree.missing_go_to_left
    left, right = tree.children_left, tree.children_right
    return Nodes(
        np.zeros(1, int), left, right, tree.feature, threshold, gap_left, np.zeros(len(left))
    )

"""Random forests and extra trees."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from autoflow.components.component import FORESTS, LEARNER, component, loguniform, uniform
from autoflow.components.learner import Effort, Learner, Rows, center_and_scale, relative_weights

FOREST = {
    "family": FORESTS,
    "accepts_gaps": True,
    "space": {"max_features": uniform(0.1, 1.0), "min_samples_leaf": loguniform(1, 20)},
}
_TREES_AT_ONCE = 10
_NODE_FIELDS = {
    "left_child": np.int32,
    "right_child": np.int32,
    "feature": np.int32,
    "threshold": np.float32,
    "missing_go_to_left": np.uint8,
}


class _Forest(Learner):
    """Keeps only what prediction reads, which is a tenth of what scikit-learn's trees hold."""

    n_estimators: int = 60
    max_features: float | str = 0.4
    min_samples_leaf: int = 2
    max_depth: int | None = None
    max_leaf_nodes: int | None = None

    stem: ClassVar[str]
    precision = np.float32

    def learn(self, train: Rows, holdout: Rows | None, effort: Effort) -> None:
        from sklearn import ensemble

        self.n_classes_, self.n_features_in_ = train.target.n_classes, train.X.shape[1]
        kind = getattr(ensemble, self.stem + ("Classifier" if self.n_classes_ else "Regressor"))
        forest = kind(
            **self.get_params(), random_state=effort.seed, n_jobs=effort.threads, warm_start=True
        )
        X, y = np.asfortranarray(train.X, np.float32), train.target.values
        self.center_, self.scale_ = center_and_scale(train.target)
        y = y if self.n_classes_ else (y - self.center_) / self.scale_
        for grown in range(0, self.n_estimators, _TREES_AT_ONCE):
            forest.n_estimators = min(grown + _TREES_AT_ONCE, self.n_estimators)
            forest.fit(X, y, relative_weights(train.target))
            if effort.is_spent:
                break
        self._trees = [estimator.tree_ for estimator in forest.estimators_]
        self.nodes_ = [_packed(tree) for tree in self._trees]
        self.leaves_ = [
            np.where(tree.children_left[:, None] < 0, tree.value[:, 0], 0).astype(np.float16)
            for tree in self._trees
        ]
        self.prior_ = np.bincount(y) / len(y) if self.n_classes_ else None

    def infer(self, X: np.ndarray) -> np.ndarray:
        X = np.ascontiguousarray(X, np.float32)
        total = np.zeros((len(X), self.n_classes_ or 1))
        for tree, leaves in zip(self._trees, self.leaves_):
            total += leaves.take(tree.apply(X), axis=0)
        if self.prior_ is None:
            return total / len(self._trees) * self.scale_ + self.center_
        # No tree may have voted for a class, and still it is not impossible.
        total += 0.1 * self.prior_
        return total / total.sum(axis=1, keepdims=True)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_trees"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._trees = [_unpacked(nodes, self.n_features_in_) for nodes in state.get("nodes_", ())]


@component("random_forest", LEARNER, **FOREST)
class RandomForest(_Forest):
    """scikit-learn's random forest."""

    stem = "RandomForest"


@component("extra_trees", LEARNER, **FOREST)
class ExtraTrees(_Forest):
    """scikit-learn's extremely randomised trees."""

    max_features: float | str = 0.6

    stem = "ExtraTrees"


def _packed(tree: Any) -> dict[str, np.ndarray]:
    nodes = tree.__getstate__()["nodes"]
    packed = {name: nodes[name].astype(dtype) for name, dtype in _NODE_FIELDS.items()}
    # Rounding down sends every single-precision value the same way as before.
    rounded = packed["threshold"]
    packed["threshold"] = np.where(
        rounded > nodes["threshold"], np.nextafter(rounded, -np.inf), rounded
    )
    # Distances to the children repeat, and so compress well.
    for side in ("left_child", "right_child"):
        packed[side] = np.where(nodes[side] < 0, 0, nodes[side] - np.arange(len(nodes))).astype(
            np.int32
        )
    return packed


def _unpacked(packed: dict[str, np.ndarray], n_features: int) -> Any:
    from sklearn.tree._tree import NODE_DTYPE, Tree

    count = len(packed["feature"])
    nodes = np.zeros(count, NODE_DTYPE)
    for name, values in packed.items():
        nodes[name] = np.where(values, values + np.arange(count), -1) if "child" in name else values
    tree = Tree(n_features, np.ones(1, np.intp), 1)
    values = np.zeros((count, 1, 1))
    tree.__setstate__({"max_depth": 0, "node_count": count, "nodes": nodes, "values": values})
    return tree

"""The CatBoost learner, and the conversion of its trees to arrays.

CatBoost is an extra because it adds next to nothing to a blend of the other learners, and takes
about three times as long as LightGBM.
"""

from __future__ import annotations

import json
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from autoflow.components.base.component import LEARNER, choice, component, loguniform, uniform
from autoflow.components.base.learner import FitBudget, Rows, relative_weights
from autoflow.components.learners.trees.boosting import (
    BOOSTER,
    MAX_ROUNDS,
    Booster,
    Clock,
    directions,
    patience,
)
from autoflow.components.learners.trees.catboost_features import (
    N_CODES,
    CategoryFeatures,
    FeatureReader,
)
from autoflow.components.learners.trees.tree_arrays import (
    Nodes,
    Trees,
)
from autoflow.task.losses import Pinball

_MANY_CLASSES = 30


@component(
    "catboost",
    LEARNER,
    title="boosted trees",
    **BOOSTER,
    extra="catboost",
    native_only=("one_hot_max_size",),
    space={
        "learning_rate": loguniform(0.03, 0.25),
        "depth": uniform(3, 8),
        "l2_leaf_reg": loguniform(0.5, 30.0),
        "random_strength": loguniform(0.1, 10.0),
        "one_hot_max_size": choice(10, 2, 32),
    },
)
class CatBoost(Booster):
    """CatBoost. With `iterations` unset, early stopping finds it."""

    iterations: int | None = None
    learning_rate: float = 0.08
    depth: int = 6
    l2_leaf_reg: float = 3.0
    random_strength: float = 1.0
    one_hot_max_size: int = 10

    rounds_parameter = "iterations"
    precision = np.float32
    learnt = {"derived_": "the columns that it derives from categories, which the trees read too"}

    def learn(self, train: Rows, holdout: Rows | None, budget: FitBudget) -> None:
        import catboost

        class Deadline:
            def after_iteration(self, _: Any) -> bool:
                return not clock.is_up()

        def pool(rows: Rows) -> Any:
            y, weights = self.link_.labels(rows.target), relative_weights(rows.target)
            return _pool(rows.X, list(train.native), label=y, weight=weights)

        train = self._prepare(train, budget)
        params = self.get_params() | train.target.task.objective("catboost")
        params |= {
            "iterations": self.iterations or MAX_ROUNDS,
            "random_seed": budget.seed,
            "thread_count": budget.threads,
            "allow_writing_files": False,
            "logging_level": "Silent",
        }
        if train.target.n_outputs > _MANY_CLASSES:
            # By default a round computes a statistic for each class and a hessian for all pairs of
            # classes. That can take minutes, which no deadline could interrupt.
            params |= {"one_hot_max_size": N_CODES - 1, "leaf_estimation_method": "Gradient"}
            params |= {"leaf_estimation_iterations": 1, "border_count": 32}
        if train.monotone:
            # Combinations of features and exact leaf estimation both ignore the constraints.
            params |= {"monotone_constraints": directions(train), "max_ctr_complexity": 1}
            if isinstance(train.target.task.loss, Pinball):
                params["leaf_estimation_method"] = "Gradient"
        data, validation = pool(train), pool(holdout) if holdout else None
        model, clock = catboost.CatBoost(params), Clock(budget)
        wait = patience(self.learning_rate) if holdout else None
        model.fit(data, eval_set=validation, early_stopping_rounds=wait, callbacks=[Deadline()])
        self.rounds_ = model.tree_count_
        self.trees_, self.derived_ = read_catboost(model)

    def infer(self, X: np.ndarray) -> np.ndarray:
        return super().infer(X if self.derived_ is None else np.hstack([X, self.derived_(X)]))


def _pool(X: np.ndarray, native: list[int], **columns: Any) -> Any:
    import catboost
    import pandas as pd

    frame = pd.DataFrame(X)
    if native:
        frame[native] = np.nan_to_num(X[:, native], nan=-1).astype(int)
    return catboost.Pool(frame, cat_features=native, thread_count=1, **columns)


def read_catboost(fitted: Any) -> tuple[Trees, CategoryFeatures | None]:
    """Read a `catboost.CatBoost` through its JSON format. The trees give its raw scores."""
    native, n_features = fitted.get_cat_feature_indices(), len(fitted.feature_names_)
    # The file lists the hash of every category in the pool that is given.
    every_code = np.repeat(np.arange(-1.0, N_CODES)[:, None], n_features, axis=1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        fitted.save_model(str(path), "json", pool=_pool(every_code, native) if native else None)
        model = json.loads(path.read_bytes())

    # The file numbers its splits in this order: numeric borders, one-hot values, and the borders
    # of statistics. Each is listed here as a column and a threshold.
    info, reader = model["features_info"], FeatureReader(model, native, n_features)
    splits = [
        (feature["flat_feature_index"], border)
        for feature in info.get("float_features", ())
        for border in feature["borders"] or ()
    ]
    splits += [
        (n_features + reader.one_hot(feature["feature_index"], value), 0.5)
        for feature in info.get("categorical_features", ())
        for value in feature.get("values") or ()
    ]
    derived = reader.features() if native else None
    n_columns = n_features + (len(derived.tested) if derived else 0)
    for statistic in info.get("ctrs", ()):
        splits += [(n_columns, rank + 0.5) for rank in range(len(statistic["borders"]))]
        n_columns += 1
    return _oblivious_trees(model, splits, n_columns), derived if n_columns > n_features else None


def _oblivious_trees(model: dict[str, Any], splits: list[tuple[int, float]], width: int) -> Trees:
    """Expand trees in which all nodes of a level share one split into ordinary trees."""
    scale, bias = model["scale_and_bias"]
    trees = model["oblivious_trees"]
    n_outputs = len(trees[0]["leaf_values"]) // 2 ** len(trees[0]["splits"] or ())
    values = np.concatenate([tree["leaf_values"] for tree in trees]) * scale
    values = values.astype(np.float32).reshape(-1, n_outputs)
    # Leaves refer to the placeholder at the end.
    features, borders = np.array([*splits, (0, 0)]).T
    parts, first_leaf = [], 0
    for tree in trees:
        # The last split decides the highest bit of a leaf's index, so it becomes the root.
        by_level = [split["split_index"] for split in reversed(tree["splits"] or ())]
        split = np.repeat([*by_level, -1], 2 ** np.arange(len(by_level) + 1))
        node, n_splits = np.arange(len(split)), len(split) // 2
        leaf = first_leaf + np.maximum(node - n_splits, 0)
        left = np.where(node < n_splits, 2 * node + 1, -1)
        nodes = Nodes(
            roots=np.zeros(1, int),
            left=left,
            right=left + 1,
            feature=features[split],
            threshold=borders[split].astype(np.float32),
            missing_left=np.ones(len(node), bool),
            value=values[leaf, 0] if n_outputs == 1 else leaf,
        )
        parts.append(nodes)
        first_leaf += n_splits + 1
    base = np.broadcast_to(bias or 0, n_outputs).copy()
    return Trees.of(Nodes.joined(parts), width, base, vectors=None if n_outputs == 1 else values)

"""The XGBoost learner, and the conversion of its trees to arrays."""

from __future__ import annotations

import json
from dataclasses import replace
from typing import Any

import numpy as np

from autoflow.components.base.component import LEARNER, component, loguniform, uniform
from autoflow.components.base.learner import FitBudget, Rows, relative_weights
from autoflow.components.learners.trees.boosting import BOOSTER, Booster, directions
from autoflow.components.learners.trees.tree_arrays import Nodes, Trees


@component(
    "xgboost",
    LEARNER,
    title="boosted trees",
    **BOOSTER,
    extra="xgboost",
    space={
        "learning_rate": loguniform(0.02, 0.2),
        "max_depth": uniform(2, 10),
        "min_child_weight": loguniform(0.1, 30.0),
        "colsample_bytree": uniform(0.2, 1.0),
        "subsample": uniform(0.5, 1.0),
        "reg_lambda": loguniform(0.01, 30.0),
    },
)
class XGBoost(Booster):
    """XGBoost. With `n_estimators` unset, early stopping finds it."""

    n_estimators: int | None = None
    learning_rate: float = 0.06
    max_depth: int = 6
    min_child_weight: float = 1.0
    colsample_bytree: float = 0.6
    subsample: float = 0.9
    reg_lambda: float = 1.0
    reg_alpha: float = 0.0
    gamma: float = 0.0

    rounds_parameter = "n_estimators"
    precision = np.float32

    def learn(self, train: Rows, holdout: Rows | None, budget: FitBudget) -> None:
        import xgboost

        def matrix(rows: Rows, reference: Any = None) -> Any:
            columns = range(rows.X.shape[1])
            return xgboost.QuantileDMatrix(
                rows.X,
                self.link_.labels(rows.target),
                weight=relative_weights(rows.target),
                feature_types=["c" if column in rows.native else "q" for column in columns],
                enable_categorical=True,
                nthread=budget.threads,
                ref=reference,
            )

        train = self._prepare(train, budget)
        params = self._parameters_but("n_estimators") | train.target.task.objective("xgboost")
        params |= {"seed": budget.seed, "nthread": budget.threads}
        if train.monotone:
            params["monotone_constraints"] = tuple(directions(train))
        if objective := self._quantile_objective(train):
            params |= {
                "objective": "reg:squarederror",
                "eval_metric": "quantile",
                "base_score": 0,
            }
        data = matrix(train)
        validation = [matrix(holdout, data)] if holdout else []
        booster = xgboost.Booster(params, [data, *validation])

        def grow(done: int) -> float | None:
            booster.update(data, done, objective)
            return float(booster.eval(validation[0]).rpartition(":")[2]) if validation else None

        self._boost(grow, self.learning_rate, train, budget)
        self.trees_ = trees_of(booster[: self.rounds_])


def trees_of(booster: Any) -> Trees:
    """Read an `xgboost.Booster` through its JSON format. The trees give its raw scores."""
    import xgboost

    model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]
    nodes = Nodes.joined([_nodes(tree) for tree in model["trees"]])
    output, n_features = np.array(model["tree_info"]), booster.num_features()
    trees = Trees.of(nodes, n_features, np.zeros(output.max() + 1), output)
    # How the base score is stored differs by objective and release, so it is measured.
    all_missing = np.full((1, n_features), np.nan)
    row = xgboost.DMatrix(all_missing, feature_types=booster.feature_types, enable_categorical=True)
    margin = booster.predict(row, output_margin=True, iteration_range=(0, 1))
    leaves = booster.predict(row, pred_leaf=True, iteration_range=(0, 1)).ravel().astype(int)
    first_round = nodes.value[nodes.roots[: len(leaves)] + leaves]
    return replace(trees, base=margin.ravel().astype(float) - first_round)


def _nodes(tree: dict[str, Any]) -> Nodes:
    left, right = np.array(tree["left_children"]), np.array(tree["right_children"])
    conditions = np.array(tree["split_conditions"], np.float32)
    is_set = np.array(tree["split_type"], bool) & (left >= 0)
    set_size = np.zeros(len(left), int)
    set_size[tree["categories_nodes"]] = tree["categories_sizes"]
    # XGBoost sends a set's members to the right, and also a value that equals the threshold.
    return Nodes(
        np.zeros(1, int),
        np.where(is_set, right, left),
        np.where(is_set, left, right),
        np.array(tree["split_indices"]),
        np.where(is_set, np.float32(-np.inf), np.nextafter(conditions, np.float32(-np.inf))),
        np.array(tree["default_left"], bool) != is_set,
        conditions,
        set_size,
        np.array(tree["categories"], int),
    )

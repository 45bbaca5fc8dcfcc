"""Gradient-boosted trees."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from autoflow.components.component import BOOSTING, LEARNER, choice, component, loguniform, uniform
from autoflow.components.learner import (
    Effort,
    Learner,
    Rows,
    as_columns,
    from_scores,
    relative_weights,
)

BOOSTER = {"family": BOOSTING, "accepts_gaps": True, "accepts_native": True}
MAX_ROUNDS = 3_000
_TREES_AT_ONCE = 40
_BATCH_ROWS = 200


def _patience(learning_rate: float) -> int:
    return int(np.clip(2 / learning_rate, 20, 100))


@component(
    "lightgbm",
    LEARNER,
    **BOOSTER,
    space={
        "learning_rate": loguniform(0.02, 0.2),
        "num_leaves": loguniform(3, 200),
        "min_child_samples": loguniform(2, 100),
        "colsample_bytree": uniform(0.15, 1.0),
        "subsample": uniform(0.5, 1.0),
        "reg_lambda": loguniform(0.01, 30.0),
        "extra_trees": choice(False, True),
        "cat_smooth": loguniform(1.0, 100.0),
        "max_cat_to_onehot": choice(4, 32),
    },
)
class LightGBM(Learner):
    """LightGBM. With `n_estimators` unset, early stopping finds it."""

    n_estimators: int | None = None
    learning_rate: float = 0.06
    num_leaves: int = 24
    min_child_samples: int = 15
    colsample_bytree: float = 0.6
    subsample: float = 1.0
    reg_lambda: float = 1.0
    extra_trees: bool = False
    cat_smooth: float = 10.0
    max_cat_to_onehot: int = 4
    max_depth: int = -1
    reg_alpha: float = 0.0
    min_child_weight: float = 1e-3
    min_split_gain: float = 0.0
    min_data_per_group: int = 20
    max_bin: int = 255
    objective: str | None = None

    rounds_parameter = "n_estimators"

    def learn(self, train: Rows, holdout: Rows | None, effort: Effort) -> None:
        import lightgbm

        self.n_classes_ = train.target.n_classes
        objective = {0: "regression", 2: "binary"}.get(self.n_classes_, "multiclass")
        parameters = self._parameters_but("n_estimators") | {
            "objective": self.objective or objective,
            "num_class": train.target.n_outputs,
            "subsample_freq": int(self.subsample < 0.95 and len(train.X) > 20),
            "seed": effort.seed,
            "num_threads": effort.threads,
            "deterministic": True,
            "force_col_wise": True,
            "bin_construct_sample_cnt": 50_000,
            "verbosity": -1,
        }
        # Labels are held in single precision, which a large offset would use up.
        self.offset_ = (
            0.0 if self.n_classes_ or self.objective else float(train.target.values.mean())
        )

        def dataset(rows: Rows, reference: Any = None) -> Any:
            y, weights = rows.target.values - self.offset_, relative_weights(rows.target)
            native = list(rows.native)
            return lightgbm.Dataset(
                rows.X, y, reference, weights, categorical_feature=native, params=parameters
            )

        data = dataset(train)
        booster = lightgbm.Booster(parameters, data)
        if holdout:
            booster.add_valid(dataset(holdout, data), "holdout")
        best, self.rounds_, patience = np.inf, 1, _patience(self.learning_rate)
        for done in range(1, (self.n_estimators or MAX_ROUNDS) + 1):
            booster.update()
            loss = booster.eval_valid()[0][2] if holdout else -done
            # Rounds that gain next to nothing would only slow prediction.
            if loss < best - 2e-5 * abs(loss):
                best, self.rounds_ = loss, done
            if done - self.rounds_ >= patience or effort.is_spent:
                break
        self.model_ = booster.model_to_string(num_iteration=self.rounds_)
        self._booster = booster

    def infer(self, X: np.ndarray) -> np.ndarray:
        if self.objective or len(X) < _BATCH_ROWS:
            predicted = self._booster.predict(X, num_iteration=self.rounds_, num_threads=1)
            return as_columns(np.add(predicted, self.offset_), self.n_classes_)
        # A few trees at a time stay in the processor's cache, which nearly halves the time.
        step = max(
            1, max(_TREES_AT_ONCE, 2 * X.shape[1]) // self._booster.num_model_per_iteration()
        )
        rounds, X = min(self.rounds_, self._booster.current_iteration()), np.ascontiguousarray(X)
        parts: Iterable[Any] = (
            self._booster.predict(X, at, min(step, rounds - at), raw_score=True, num_threads=1)
            for at in range(0, rounds, step)
        )
        scores = sum(parts)
        return from_scores(np.reshape(scores, (len(X), -1)) + self.offset_, self.n_classes_)

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_booster"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        import lightgbm

        self.__dict__.update(state)
        if "model_" in state:
            self._booster = lightgbm.Booster(model_str=self.model_)


@component(
    "hist_gradient_boosting",
    LEARNER,
    **BOOSTER,
    space={
        "learning_rate": loguniform(0.04, 0.3),
        "max_leaf_nodes": loguniform(4, 100),
        "min_samples_leaf": loguniform(2, 100),
        "max_features": uniform(0.2, 1.0),
        "l2_regularization": loguniform(0.01, 30.0),
    },
)
class HistGradientBoosting(Learner):
    """scikit-learn's histogram boosting. With `max_iter` unset, early stopping finds it."""

    max_iter: int | None = None
    learning_rate: float = 0.1
    max_leaf_nodes: int = 31
    min_samples_leaf: int = 20
    max_features: float = 0.7
    l2_regularization: float = 1.0
    max_depth: int | None = None

    rounds_parameter = "max_iter"

    def learn(self, train: Rows, holdout: Rows | None, effort: Effort) -> None:
        from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor

        self.n_classes_ = train.target.n_classes
        kind = HistGradientBoostingClassifier if self.n_classes_ else HistGradientBoostingRegressor
        self.model_ = kind(
            **self._parameters_but("max_iter"),
            max_iter=self.max_iter or 500,
            categorical_features=list(train.native) or None,
            early_stopping=holdout is not None,
            random_state=effort.seed,
        )
        watched = {}
        if holdout:
            watched = {"X_val": holdout.X, "y_val": holdout.target.values}
            watched["sample_weight_val"] = relative_weights(holdout.target)  # type: ignore[assignment]
        # It cannot bin a column that holds nothing.
        X = np.where(np.isnan(train.X).all(axis=0), 0, train.X)
        self.model_.fit(X, train.target.values, relative_weights(train.target), **watched)
        self.rounds_ = self.model_.n_iter_

    def infer(self, X: np.ndarray) -> np.ndarray:
        predict = self.model_.predict_proba if self.n_classes_ else self.model_.predict
        return as_columns(predict(X), self.n_classes_)


@component(
    "xgboost",
    LEARNER,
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
class XGBoost(Learner):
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

    def learn(self, train: Rows, holdout: Rows | None, effort: Effort) -> None:
        import xgboost

        class Deadline(xgboost.callback.TrainingCallback):
            def after_iteration(self, *_: Any, **__: Any) -> bool:
                return effort.is_spent

        def matrix(rows: Rows) -> Any:
            types = ["c" if at in rows.native else "q" for at in range(rows.X.shape[1])]
            options = {
                "feature_types": types,
                "enable_categorical": True,
                "nthread": effort.threads,
            }
            return xgboost.DMatrix(
                rows.X, rows.target.values, weight=relative_weights(rows.target), **options
            )

        self.n_classes_ = train.target.n_classes
        objectives = {0: "reg:squarederror", 2: "binary:logistic"}
        parameters = self._parameters_but("n_estimators") | {
            "objective": objectives.get(self.n_classes_, "multi:softprob"),
            "num_class": self.n_classes_ if self.n_classes_ > 2 else 0,
            "seed": effort.seed,
            "nthread": effort.threads,
        }
        booster = xgboost.train(
            parameters,
            matrix(train),
            self.n_estimators or MAX_ROUNDS,
            evals=[(matrix(holdout), "holdout")] if holdout else None,
            early_stopping_rounds=_patience(self.learning_rate) if holdout else None,
            callbacks=[Deadline()],
            verbose_eval=False,
        )
        best = booster.attr("best_iteration")
        self.rounds_ = int(best) + 1 if best else booster.num_boosted_rounds()
        self.model_ = booster[: self.rounds_]
        self.model_.set_param("nthread", 1)

    def infer(self, X: np.ndarray) -> np.ndarray:
        return as_columns(self.model_.inplace_predict(X).astype(float), self.n_classes_)


@component(
    "catboost",
    LEARNER,
    **BOOSTER,
    extra="catboost",
    space={
        "learning_rate": loguniform(0.03, 0.25),
        "depth": uniform(3, 8),
        "l2_leaf_reg": loguniform(0.5, 30.0),
        "random_strength": loguniform(0.1, 10.0),
        "one_hot_max_size": choice(10, 2, 32),
    },
)
class CatBoost(Learner):
    """CatBoost. With `iterations` unset, early stopping finds it."""

    iterations: int | None = None
    learning_rate: float = 0.08
    depth: int = 6
    l2_leaf_reg: float = 3.0
    random_strength: float = 1.0
    one_hot_max_size: int = 10

    rounds_parameter = "iterations"

    def learn(self, train: Rows, holdout: Rows | None, effort: Effort) -> None:
        import catboost

        class Deadline:
            def after_iteration(self, _: Any) -> bool:
                return not effort.is_spent

        self.n_classes_, self.native_ = train.target.n_classes, list(train.native)
        kind = catboost.CatBoostClassifier if self.n_classes_ else catboost.CatBoostRegressor
        self.model_ = kind(
            **self._parameters_but("iterations"),
            iterations=self.iterations or MAX_ROUNDS,
            random_seed=effort.seed,
            thread_count=effort.threads,
            allow_writing_files=False,
            logging_level="Silent",
        )
        self.model_.fit(
            self._pool(train.X, train),
            eval_set=self._pool(holdout.X, holdout) if holdout else None,
            early_stopping_rounds=_patience(self.learning_rate) if holdout else None,
            callbacks=[Deadline()],
        )
        self.rounds_ = self.model_.tree_count_

    def infer(self, X: np.ndarray) -> np.ndarray:
        predict = self.model_.predict_proba if self.n_classes_ else self.model_.predict
        return as_columns(predict(self._pool(X), thread_count=1), self.n_classes_)

    def _pool(self, X: np.ndarray, rows: Rows | None = None) -> Any:
        import catboost

        if self.native_:
            codes = np.nan_to_num(X[:, self.native_], nan=-1).astype(int)
            X = X.astype(object)
            X[:, self.native_] = codes
        y, weights = (rows.target.values, relative_weights(rows.target)) if rows else (None, None)
        return catboost.Pool(X, y, cat_features=self.native_, weight=weights, thread_count=1)

"""Gradient-boosted trees: the base class of all boosters, and the two that use LightGBM."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import replace
from operator import itemgetter
from typing import Any

import numpy as np
from cachetools import LRUCache

from autoflow.components.base.component import (
    BOOSTING,
    LEARNER,
    choice,
    component,
    loguniform,
    uniform,
)
from autoflow.components.base.learner import (
    FitBudget,
    Learner,
    Link,
    Rows,
    as_columns,
    relative_weights,
)
from autoflow.components.base.step import digest, sample_rows
from autoflow.components.learners.trees.tree_arrays import MAX_DEPTH, Trees
from autoflow.task.losses import Loss, Pinball

BOOSTER = {
    "family": BOOSTING,
    "accepts_gaps": True,
    "accepts_native": True,
    "keeps_order": True,
    "cost_parameter": ("learning_rate", -1),
}
MAX_ROUNDS = 3_000
# A round cannot be interrupted, so rows are subsampled if too few rounds would fit in the time.
_CELLS_PER_SECOND = 3e8
_MIN_ROUNDS = 10
_MIN_ROWS = 2_000
_MAX_CACHED_BYTES = 100_000_000

# These turn raw scores into predictions when the user names a LightGBM objective.
_INVERSE_LINKS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": lambda scores: scores,
    "exp": lambda scores: np.exp(np.minimum(scores, 70)),
    "sigmoid": lambda scores: 1 / (1 + np.exp(np.minimum(-scores, 70))),
    "softplus": lambda scores: np.logaddexp(0.0, scores),
}
_INVERSE_LINK_OF = {
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    **dict.fromkeys(("binary", "multiclassova", "cross_entropy"), "sigmoid"),
    "cross_entropy_lambda": "softplus",
    "multiclass": None,
}

# Maps raw scores and the library's data set to gradients and hessians.
Objective = Callable[[np.ndarray, Any], tuple[np.ndarray, np.ndarray]]


class Booster(Learner):
    learnt = {
        "trees_": "the trees, whose sum is the scores",
        "link_": "from scores to predictions",
        "rounds_": "the number of rounds that were kept",
    }

    def takes(self, loss: Loss) -> bool:
        return True

    def infer(self, X: np.ndarray) -> np.ndarray:
        return self.link_(self.trees_(X))

    def _prepare(self, train: Rows, budget: FitBudget) -> Rows:
        """Set `link_`, and return as many of the rows as there is time for."""
        target = train.target
        self.link_ = Link.of(target)
        if isinstance(loss := target.task.loss, Pinball):
            center = loss.best_constant(target.values, target.weights)
            self.link_ = replace(self.link_, center=center)
        cells = (budget.deadline - time.monotonic()) * _CELLS_PER_SECOND / _MIN_ROUNDS
        max_rows = max(_MIN_ROWS, cells / (train.X.shape[1] * target.n_outputs))
        if len(train.X) <= max_rows:
            return train
        rows = sample_rows(len(train.X), int(max_rows), budget.seed)
        return train.take(np.union1d(rows, target.firsts()))

    def _boost(
        self, grow: Callable[[int], float | None], rate: float, train: Rows, budget: FitBudget
    ) -> None:
        """Boost with early stopping, and set `rounds_` to the best number of rounds.

        `grow` adds one round, and returns the loss on the holdout, or None if there is none.
        """
        best, self.rounds_ = np.inf, 1
        clock, wait = Clock(budget), patience(rate)
        # n rows cannot show that fewer than one in n is misclassified. So a loss of a tenth of that
        # is low enough, and further rounds would only add confidence.
        low_enough = train.target.task.pick(0.1 / len(train.X), -np.inf)
        for done in range(getattr(self, self.rounds_parameter) or MAX_ROUNDS):
            loss = grow(done)
            # Rounds that gain next to nothing would only slow prediction.
            if loss is None or loss < best - 2e-5 * abs(loss):
                best, self.rounds_ = loss or 0.0, done + 1
            is_done = done + 1 - self.rounds_ >= wait or (loss is not None and loss < low_enough)
            if is_done or clock.is_up():
                break

    def _quantile_objective(self, train: Rows) -> Objective | None:
        """Return a custom objective for a quantile under monotonic constraints, and else None.

        The libraries' own quantile objectives refit each leaf, which can break the constraints.
        """
        loss = train.target.task.loss
        if not (train.monotone and isinstance(loss, Pinball)):
            return None
        y, given = self.link_.labels(train.target), relative_weights(train.target)
        weights = np.ones(len(y)) if given is None else given

        def objective(scores: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
            # This is Newton's step if the errors follow an asymmetric Laplace distribution.
            mean_loss = np.average(loss.per_row(y, scores), weights=weights)
            step_size = mean_loss / (2 * loss.level * (1 - loss.level))
            return step_size * weights * loss.gradient(y, scores), weights

        return objective


def patience(learning_rate: float) -> int:
    """Return how many rounds without improvement stop the training."""
    return int(np.clip(2 / learning_rate, 20, 100))


def directions(train: Rows) -> list[int]:
    """Return each column's monotonic constraint: 1, -1, or 0 for none."""
    return [train.monotone.get(column, 0) for column in range(train.X.shape[1])]


class Clock:
    """Tells, after each round, whether another round would end after the deadline."""

    def __init__(self, budget: FitBudget) -> None:
        self.deadline, self.last = budget.deadline, time.monotonic()

    def is_up(self) -> bool:
        now = time.monotonic()
        round_seconds, self.last = now - self.last, now
        return now + round_seconds > self.deadline


class _LightGBMBooster(Booster):
    def _lightgbm_params(self) -> dict[str, Any]:
        """Return the learner's parameters under LightGBM's names."""
        raise NotImplementedError

    def learn(self, train: Rows, holdout: Rows | None, budget: FitBudget) -> None:
        self._grow(self._prepare(train, budget), holdout, budget)

    def _grow(self, train: Rows, holdout: Rows | None, budget: FitBudget) -> str:
        """Train, set `trees_`, and return the model in LightGBM's text format."""
        import lightgbm

        params = self._lightgbm_params()
        has_user_objective = "objective" in params
        if not has_user_objective:
            params = train.target.task.objective("lightgbm") | params
        params |= {
            "num_class": train.target.n_outputs,
            "seed": budget.seed,
            "num_threads": budget.threads,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        if params["num_leaves"] > MAX_DEPTH and params["max_depth"] <= 0:
            params["max_depth"] = MAX_DEPTH
        params["subsample_freq"] = int(params.get("subsample", 1) < 1 and len(train.X) > 20)
        if train.monotone:
            params["monotone_constraints"] = directions(train)
        objective = None if has_user_objective else self._quantile_objective(train)
        if objective:
            params |= {"objective": "none", "metric": "quantile"}
        data, validation = _datasets(train, holdout, self.link_, params["max_bin"], budget.threads)
        booster = lightgbm.Booster(params, data)
        if holdout:
            booster.add_valid(validation, "holdout")

        def grow(done: int) -> float | None:
            booster.update(fobj=objective)
            return booster.eval_valid()[0][2] if holdout else None

        self._boost(grow, params["learning_rate"], train, budget)
        text = booster.model_to_string(num_iteration=self.rounds_)
        self.trees_, self._booster = Trees.from_lightgbm(text), booster.free_dataset()
        return text

    def infer(self, X: np.ndarray) -> np.ndarray:
        return self.link_(self._scores(X))

    def _scores(self, X: np.ndarray) -> np.ndarray:
        if "_booster" not in vars(self) or not isinstance(X, np.ndarray) or not len(X):
            return self.trees_(X)
        # Most fold models predict once and are dropped, which would not repay building a session.
        scores = self._booster.predict(X, 0, self.rounds_, raw_score=True, num_threads=1)
        return np.reshape(scores, (len(X), -1))

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_booster"}


# An entry is the training set, the validation set and their size in bytes.
_DATASETS: LRUCache[Hashable, tuple[Any, Any, int]] = LRUCache(_MAX_CACHED_BYTES, itemgetter(2))
_DATASETS_LOCK = threading.Lock()


def _datasets(
    train: Rows, holdout: Rows | None, link: Link, max_bin: int, threads: int
) -> tuple[Any, Any]:
    """Return LightGBM's training and validation sets, cached for later trials on the same fold."""
    import lightgbm

    splits = [train, holdout] if holdout else [train]
    labels = [(link.labels(rows.target), relative_weights(rows.target)) for rows in splits]
    content = digest(*(array.tobytes() for pair in labels for array in pair if array is not None))
    key = (*(rows.key for rows in splits), content, max_bin, *train.native)
    with _DATASETS_LOCK:
        if key in _DATASETS:
            return _DATASETS[key][:2]
    params = {
        "max_bin": max_bin,
        "bin_construct_sample_cnt": 50_000,
        "data_random_seed": 0,
        # Otherwise the bins would depend on `min_child_samples`.
        "feature_pre_filter": False,
        "num_threads": threads,
        "verbosity": -1,
    }
    datasets: list[Any] = []
    for rows, (y, weights) in zip(splits, labels):
        options: Any = {"categorical_feature": list(train.native), "params": params}
        data = lightgbm.Dataset(rows.X, y, datasets[0] if datasets else None, weights, **options)
        datasets.append(data.construct())
    size = sum((len(rows.X) + 5_000) * (rows.X.shape[1] + 16) for rows in splits)
    if size <= _MAX_CACHED_BYTES and all(rows.key is not None for rows in splits):
        with _DATASETS_LOCK:
            _DATASETS[key] = datasets[0], datasets[-1], size
    return datasets[0], datasets[-1]


@component(
    "lightgbm",
    LEARNER,
    title="boosted trees",
    **BOOSTER,
    native_only=("cat_smooth", "max_cat_to_onehot"),
    space={
        "learning_rate": loguniform(0.01, 0.2),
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
class LightGBM(_LightGBMBooster):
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
    learnt = {"activation_": "with an `objective`, the function of the scores in the link's place"}

    def _lightgbm_params(self) -> dict[str, Any]:
        if self.objective:
            return self._parameters_but("n_estimators")
        return self._parameters_but("n_estimators", "objective")

    def learn(self, train: Rows, holdout: Rows | None, budget: FitBudget) -> None:
        train = self._prepare(train, budget)
        if self.objective:
            # The objective's domain and parameters are in the target's unit, so it is not scaled.
            self.link_ = Link(self.link_.task)
        text = self._grow(train, holdout, budget)
        self.activation_ = activation_in(text) if self.objective else None

    def check_learnt(self) -> None:
        if getattr(self, "activation_", None) not in (None, *_INVERSE_LINKS):
            raise ValueError(f"lightgbm has no activation {self.activation_!r}.")

    def infer(self, X: np.ndarray) -> np.ndarray:
        if self.activation_ is None:
            return super().infer(X)
        return as_columns(_INVERSE_LINKS[self.activation_](self._scores(X)), self.link_.task)


def activation_in(text: str) -> str | None:
    """Name the inverse link of a model in LightGBM's text format, which uses no aliases."""
    objective = text.partition("\nobjective=")[2].split(maxsplit=1)[0]
    return _INVERSE_LINK_OF.get(objective, "identity")


@component(
    "hist_gradient_boosting",
    LEARNER,
    title="boosted trees",
    **BOOSTER,
    space={
        "learning_rate": loguniform(0.04, 0.3),
        "max_leaf_nodes": loguniform(4, 100),
        "min_samples_leaf": loguniform(2, 100),
        "max_features": uniform(0.2, 1.0),
        "l2_regularization": loguniform(0.01, 30.0),
    },
)
class HistGradientBoosting(_LightGBMBooster):
    """LightGBM, with the parameter names of scikit-learn's histogram gradient boosting.

    It draws `max_features` afresh for each split.
    """

    max_iter: int | None = None
    learning_rate: float = 0.1
    max_leaf_nodes: int = 31
    min_samples_leaf: int = 20
    max_features: float = 0.7
    l2_regularization: float = 1.0
    max_depth: int | None = None

    rounds_parameter = "max_iter"

    def _lightgbm_params(self) -> dict[str, Any]:
        return {
            "learning_rate": self.learning_rate,
            "num_leaves": self.max_leaf_nodes or 4_096,
            "min_child_samples": self.min_samples_leaf,
            "feature_fraction_bynode": self.max_features,
            "reg_lambda": self.l2_regularization,
            "max_depth": self.max_depth or -1,
            "min_data_per_group": 10,
            "max_bin": 255,
        }

"""Gradient-boosted trees: what all boosters share, and those that LightGBM grows."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Hashable
from dataclasses import replace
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
    "effort": ("learning_rate", -1),
}
MAX_ROUNDS = 3_000
# A round cannot be interrupted, so rows are left out where even a fast core would do too few.
_CELLS_A_SECOND = 3e8
_LEAST_ROUNDS = 10
_LEAST_ROWS = 2_000
_BINNED_BYTES = 100_000_000

# How the scores of an objective that the user names become predictions.
_ACTIVATIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "identity": lambda scores: scores,
    "exp": lambda scores: np.exp(np.minimum(scores, 70)),
    "sigmoid": lambda scores: 1 / (1 + np.exp(np.minimum(-scores, 70))),
    "softplus": lambda scores: np.logaddexp(0.0, scores),
}
_ACTIVATION_OF = {
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    **dict.fromkeys(("binary", "multiclassova", "cross_entropy"), "sigmoid"),
    "cross_entropy_lambda": "softplus",
    "multiclass": None,
}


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

    def _prepared(self, train: Rows, effort: FitBudget) -> Rows:
        """Set the link, and give the rows that there is time for."""
        target = train.target
        self.link_ = Link.of(target)
        if isinstance(loss := target.task.loss, Pinball):
            center = loss.best_constant(target.values, target.weights)
            self.link_ = replace(self.link_, center=center)
        cells = (effort.deadline - time.monotonic()) * _CELLS_A_SECOND / _LEAST_ROUNDS
        most = max(_LEAST_ROWS, cells / (train.X.shape[1] * target.n_outputs))
        if len(train.X) <= most:
            return train
        rows = sample_rows(len(train.X), int(most), effort.seed)
        return train.take(np.union1d(rows, target.firsts()))

    def _boost(self, grow: Callable[[int], float | None], rate: float, effort: FitBudget) -> None:
        """Set `rounds_`. `grow` adds a round, and gives the holdout's loss if there is one."""
        best, self.rounds_, clock, wait = np.inf, 1, Clock(effort), patience(rate)
        for done in range(getattr(self, self.rounds_parameter) or MAX_ROUNDS):
            loss = grow(done)
            # Rounds that gain next to nothing would only slow prediction.
            if loss is None or loss < best - 2e-5 * abs(loss):
                best, self.rounds_ = loss or 0.0, done + 1
            if done + 1 - self.rounds_ >= wait or clock.is_up():
                break

    def _own_steps(self, train: Rows) -> Callable[..., tuple[np.ndarray, np.ndarray]] | None:
        """Gradients and hessians for a constrained quantile, else None.

        The libraries' own objective sets each leaf afresh, without regard to constraints.
        """
        loss = train.target.task.loss
        if not (train.monotone and isinstance(loss, Pinball)):
            return None
        y, given = self.link_.labels(train.target), relative_weights(train.target)
        weights = np.ones(len(y)) if given is None else given

        def steps(scores: np.ndarray, _: Any) -> tuple[np.ndarray, np.ndarray]:
            # Newton's step, if the errors followed the law whose likelihood this loss is.
            spread = np.average(loss.per_row(y, scores), weights=weights)
            size = spread / (2 * loss.level * (1 - loss.level))
            return size * weights * loss.gradient(y, scores), weights

        return steps


def patience(learning_rate: float) -> int:
    return int(np.clip(2 / learning_rate, 20, 100))


def directions(train: Rows) -> list[int]:
    return [train.monotone.get(at, 0) for at in range(train.X.shape[1])]


class Clock:
    """Asked after each round, it tells whether another would end after the deadline."""

    def __init__(self, effort: FitBudget) -> None:
        self.deadline, self.last = effort.deadline, time.monotonic()

    def is_up(self) -> bool:
        before, self.last = self.last, time.monotonic()
        return 2 * self.last - before > self.deadline


class _OnLightGBM(Booster):
    def _settings(self) -> dict[str, Any]:
        """Its parameters under LightGBM's names."""
        raise NotImplementedError

    def learn(self, train: Rows, holdout: Rows | None, effort: FitBudget) -> None:
        self._grow(self._prepared(train, effort), holdout, effort)

    def _grow(self, train: Rows, holdout: Rows | None, effort: FitBudget) -> str:
        import lightgbm

        own = self._settings()
        settings = {
            **({} if "objective" in own else train.target.task.objective("lightgbm")),
            **own,
            "num_class": train.target.n_outputs,
            "seed": effort.seed,
            "num_threads": effort.threads,
            "deterministic": True,
            "force_col_wise": True,
            "verbosity": -1,
        }
        if settings["num_leaves"] > MAX_DEPTH and settings["max_depth"] <= 0:
            settings["max_depth"] = MAX_DEPTH
        settings["subsample_freq"] = int(settings.get("subsample", 1) < 1 and len(train.X) > 20)
        if train.monotone:
            settings["monotone_constraints"] = directions(train)
        steps = None if "objective" in own else self._own_steps(train)
        if steps:
            settings |= {"objective": "none", "metric": "quantile"}
        data, watched = _binned(train, holdout, self.link_, settings["max_bin"], effort.threads)
        booster = lightgbm.Booster(settings, data)
        if holdout:
            booster.add_valid(watched, "holdout")

        def grow(done: int) -> float | None:
            booster.update(fobj=steps)
            return booster.eval_valid()[0][2] if holdout else None

        self._boost(grow, settings["learning_rate"], effort)
        text = booster.model_to_string(num_iteration=self.rounds_)
        self.trees_, self._booster = Trees.from_lightgbm(text), booster.free_dataset()
        return text

    def infer(self, X: np.ndarray) -> np.ndarray:
        return self.link_(self._scores(X))

    def _scores(self, X: np.ndarray) -> np.ndarray:
        if "_booster" not in vars(self) or not isinstance(X, np.ndarray) or not len(X):
            return self.trees_(X)
        # Most folds predict once and are dropped, which would not repay building a session.
        scores = self._booster.predict(X, 0, self.rounds_, raw_score=True, num_threads=1)
        return np.reshape(scores, (len(X), -1))

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key != "_booster"}


_BINNED: LRUCache[Hashable, tuple[Any, Any, int]] = LRUCache(_BINNED_BYTES, lambda kept: kept[2])
_BINNED_LOCK = threading.Lock()


def _binned(
    train: Rows, holdout: Rows | None, link: Link, max_bin: int, threads: int
) -> tuple[Any, Any]:
    """LightGBM's data sets, which are kept for the next trial on the same fold."""
    import lightgbm

    sides = [train, holdout] if holdout else [train]
    columns = [(link.labels(rows.target), relative_weights(rows.target)) for rows in sides]
    content = digest(*(array.tobytes() for pair in columns for array in pair if array is not None))
    key = (*(rows.key for rows in sides), content, max_bin, *train.native)
    with _BINNED_LOCK:
        if key in _BINNED:
            return _BINNED[key][:2]
    settings = {
        "max_bin": max_bin,
        "bin_construct_sample_cnt": 50_000,
        "data_random_seed": 0,
        # Or the bins would depend on the least size of a leaf.
        "feature_pre_filter": False,
        "num_threads": threads,
        "verbosity": -1,
    }
    made: list[Any] = []
    for rows, (y, weights) in zip(sides, columns):
        options: Any = {"categorical_feature": list(train.native), "params": settings}
        data = lightgbm.Dataset(rows.X, y, made[0] if made else None, weights, **options)
        made.append(data.construct())
    size = sum((len(rows.X) + 5_000) * (rows.X.shape[1] + 16) for rows in sides)
    if size <= _BINNED_BYTES and all(rows.key is not None for rows in sides):
        with _BINNED_LOCK:
            _BINNED[key] = made[0], made[-1], size
    return made[0], made[-1]


@component(
    "lightgbm",
    LEARNER,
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
class LightGBM(_OnLightGBM):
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

    def _settings(self) -> dict[str, Any]:
        return self._parameters_but("n_estimators", *([] if self.objective else ["objective"]))

    def learn(self, train: Rows, holdout: Rows | None, effort: FitBudget) -> None:
        train = self._prepared(train, effort)
        if self.objective:
            # Its domain and its own parameters are in the target's unit.
            self.link_ = Link(self.link_.task)
        text = self._grow(train, holdout, effort)
        self.activation_ = activation_in(text) if self.objective else None

    def check_learnt(self) -> None:
        if getattr(self, "activation_", None) not in (None, *_ACTIVATIONS):
            raise ValueError(f"lightgbm knows no activation {self.activation_!r}.")

    def infer(self, X: np.ndarray) -> np.ndarray:
        if self.activation_ is None:
            return super().infer(X)
        return as_columns(_ACTIVATIONS[self.activation_](self._scores(X)), self.link_.task)


def activation_in(text: str) -> str | None:
    """That of a model in LightGBM's text format, which knows each objective by one name."""
    objective = text.partition("\nobjective=")[2].split(maxsplit=1)[0]
    return _ACTIVATION_OF.get(objective, "identity")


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
class HistGradientBoosting(_OnLightGBM):
    """Boosting under scikit-learn's names, which draws `max_features` afresh for each split."""

    max_iter: int | None = None
    learning_rate: float = 0.1
    max_leaf_nodes: int = 31
    min_samples_leaf: int = 20
    max_features: float = 0.7
    l2_regularization: float = 1.0
    max_depth: int | None = None

    rounds_parameter = "max_iter"

    def _settings(self) -> dict[str, Any]:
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

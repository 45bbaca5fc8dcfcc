"""The linear learner."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from autoflow.components.base.component import DENSE, LEARNER, component, loguniform
from autoflow.components.base.learner import FitBudget, Learner, Link, Range, Rows, relative_weights
from autoflow.components.learners.linear.solver import LinearProblem
from autoflow.manager.table import WideMatrix
from autoflow.task.losses import Loss, SquaredError
from autoflow.task.target import Target

# A problem of more products than this is solved in single precision, and less exactly.
_LARGE = 5_000_000
_TOLERANCE, _TOLERANCE_IF_LARGE = 1e-5, 2e-3
# This is about the second derivative of log loss in a score, once the model fits.
_LOG_LOSS_CURVATURE = 0.1


@component(
    "linear",
    LEARNER,
    title="linear model",
    family=DENSE,
    accepts_sparse=True,
    keeps_order=True,
    space={"C": loguniform(0.003, 300.0)},
)
class Linear(Learner):
    """Logistic, ridge, quantile or Tweedie regression. A larger `C` is a weaker penalty."""

    C: float = 0.5
    max_iter: int = 150

    learnt = {
        "task_": "the classes or the loss, whose link turns scores into predictions",
        "range_": "what the dense columns are held within",
        "coef_": "for each score, the weight of each dense column",
        "intercept_": "for each score, its constant",
        "term_coef_": "for each sparse term, its weight in each score, in units of `term_unit_`",
        "term_unit_": "the size of the largest weight of a term",
    }

    def check(self) -> None:
        if not self.C > 0:
            raise ValueError(f"C must be above 0, not {self.C!r}.")

    def check_learnt(self) -> None:
        scores, columns = self.task_.n_outputs, len(self.range_.low)
        shapes = self.coef_.shape, self.intercept_.shape, self.term_coef_.shape[1:]
        if shapes != ((scores, columns), (scores,), (scores,)):
            raise ValueError("A linear model needs a weight for each column and score.")

    def takes(self, loss: Loss) -> bool:
        return True

    def learn(self, train: Rows, holdout: Rows | None, budget: FitBudget) -> None:
        self.check()
        X: Any = train.X
        if not isinstance(X, WideMatrix):
            X = WideMatrix(X, sparse.csr_array((len(X), 0), dtype=np.float32))
        link, self.range_ = Link.of(train.target), Range.of(X.dense)
        dense = self.range_.for_training(X.dense)
        means = np.average(dense, axis=0, weights=train.target.weights) if dense.size else 0.0
        dense -= means
        centred = WideMatrix(dense, X.terms)
        exact = isinstance(link.task.loss, SquaredError) and not (X.terms.nnz or train.monotone)
        solution = (self._ridge if exact else self._descend)(centred, train, link, budget)
        unit, shift = (1.0, 0.0) if link.task.n_classes else _target_units(link)
        constant, dense_weights, terms = np.split(
            unit * solution.astype(float), [1, 1 + dense.shape[1]]
        )
        self.task_, self.coef_ = link.task, np.ascontiguousarray(dense_weights.T)
        self.intercept_ = constant[0] + shift - (self.coef_ * means).sum(axis=1)
        self.term_unit_ = float(np.abs(terms).max(initial=0)) or 1.0
        self.term_coef_ = (terms / self.term_unit_).astype(np.float16)
        self.__dict__.pop("_term_weights", None)

    def infer(self, X: Any) -> np.ndarray:
        width = self.coef_.shape[1]
        dense, terms = (X.dense, X.terms) if isinstance(X, WideMatrix) else (X[:, :width], None)
        scores = self.range_(dense) @ self.coef_.T + self.intercept_ if width else self.intercept_
        if len(self.term_coef_):
            terms = X[:, width:].astype(np.float32) if terms is None else terms
            scores = scores + (terms @ self._term_weights).astype(float) * self.term_unit_
        return self.task_.from_scores(scores)

    @cached_property
    def _term_weights(self) -> np.ndarray:
        return self.term_coef_.astype(np.float32)

    def _ridge(self, X: WideMatrix, train: Rows, link: Link, budget: FitBudget) -> np.ndarray:
        """Fit in closed form. The result has the layout of `_descend`'s."""
        from sklearn.linear_model import Ridge

        model = Ridge(alpha=1 / self.C, copy_X=False)
        model.fit(X.dense, link.labels(train.target), relative_weights(train.target))
        term_weights = np.zeros(X.terms.shape[1])
        return np.concatenate([[model.intercept_], model.coef_, term_weights])[:, None]

    def _descend(self, X: WideMatrix, train: Rows, link: Link, budget: FitBudget) -> np.ndarray:
        """Fit by L-BFGS. The rows are the intercept, the dense columns, then the sparse terms."""
        target, outputs = train.target, link.task.n_outputs
        large = (X.dense.size + X.terms.nnz + X.shape[1]) * outputs > _LARGE
        dtype = np.float32 if large else np.float64
        # Columns of one size keep every product within single precision, whatever their units.
        spread = np.sqrt(np.einsum("ij,ij->j", X.dense, X.dense) / len(X))
        spread = np.append(1.0, np.maximum(spread, 1e-6))
        dense = np.ones((len(X), len(spread)), dtype)
        np.divide(X.dense, spread[1:], out=dense[:, 1:], casting="same_kind")
        terms, width = X.terms.astype(dtype), len(spread)
        by_term = terms.T.tocsr()
        spread = np.append(spread, np.ones(terms.shape[1]))[:, None]
        penalty = 1 / (self.C * spread**2)
        penalty[0] = 0
        squares = np.append(np.einsum("ij,ij->j", dense, dense), by_term.power(2).sum(axis=1))
        signs = np.zeros(spread.shape, dtype)
        for position, sign in train.monotone.items():
            signs[1 + position] = sign
        start = np.zeros((len(spread), outputs), dtype)
        start[0] = _best_constant(target, link)
        problem = LinearProblem(
            lambda weights: dense @ weights[:width] + terms @ weights[width:],
            lambda gradient: np.concatenate([dense.T @ gradient, by_term @ gradient]),
            _LossGradient(target, link, dtype),
            penalty.astype(dtype),
            (
                squares[:, None] * link.task.pick(_LOG_LOSS_CURVATURE / outputs, 1.0) + penalty
            ).astype(dtype),
            signs,
        )
        tolerance = _TOLERANCE_IF_LARGE if large else _TOLERANCE
        return problem.solve(start, self.max_iter, tolerance, lambda: budget.is_spent) / spread


class _LossGradient:
    """Computes the gradient of the weighted loss in the scores, of shape (rows, outputs)."""

    def __init__(self, target: Target, link: Link, dtype: type) -> None:
        weights = relative_weights(target)
        self.task, self.labels, self.dtype = link.task, link.labels(target), dtype
        self.weights: Any = None if weights is None else weights.astype(dtype)[:, None]

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        if self.task.n_outputs > 1:
            # The floor keeps clear of subnormal numbers, which are many times slower to multiply.
            gradient = np.exp(np.maximum(scores - scores.max(axis=1, keepdims=True), -30))
            gradient /= gradient.sum(axis=1, keepdims=True)
            gradient[np.arange(len(gradient)), self.labels] -= 1
        elif self.task.n_classes:
            gradient = (np.tanh(scores / 2) + 1) / 2 - self.labels[:, None]
        else:
            gradient = self.task.loss.gradient(self.labels[:, None], scores)
        gradient = gradient.astype(self.dtype, copy=False)
        return gradient if self.weights is None else gradient * self.weights


def _target_units(link: Link) -> tuple[float, float]:
    """The factor and the shift that turn standardised scores into the target's units."""
    # Scores of 0 and 1 fix it: under a log link the factor is 1, and the scale becomes a shift.
    at_zero, at_one = link.task.loss.to_scores(link(np.array([[0.0], [1.0]]))[:, 0])
    return at_one - at_zero, at_zero


def _best_constant(target: Target, link: Link) -> np.ndarray:
    if not target.n_classes:
        loss = link.task.loss
        return loss.to_scores(np.array([loss.best_constant(link.labels(target), target.weights)]))
    logs = np.log(np.maximum(target.best_constant(), 1e-9))
    return logs - logs.mean() if target.n_outputs > 1 else np.diff(logs)

"""The losses that models are fitted by. Each is one object, with its link and its domain.

A new loss needs a class here and an entry in `candidate_losses`.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from autoflow.records import record
from autoflow.saving.pickles import PickledAsData

# A metric takes true and predicted numbers, and is higher for better predictions.
Score = Callable[[np.ndarray, np.ndarray], float]

LEAST_PROBABILITY = 1e-6
# The least prediction under a log link, as a share of the target's mean.
_LEAST_SHARE_OF_MEAN = 1e-3


@dataclass(frozen=True)
class Loss(PickledAsData):
    """A loss function, with its link function and its domain.

    `y` and `predicted` have the shape (rows,). `scores` are predictions on the scale of the link.
    """

    # Whether the best prediction is the mean, which any least-squares learner estimates too.
    is_mean: ClassVar[bool] = True

    @property
    def name(self) -> str:
        raise NotImplementedError

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """Return each row's loss. `predicted` may also have the shape (candidates, rows)."""
        raise NotImplementedError

    def gradient(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        """Return the gradient of `per_row` with respect to the scores, up to a constant factor."""
        raise NotImplementedError

    def objective(self, library: str) -> dict[str, Any]:
        """Return the parameters that make "lightgbm", "xgboost" or "catboost" minimise it."""
        raise NotImplementedError

    def to_scores(self, predicted: np.ndarray) -> np.ndarray:
        return predicted

    def from_scores(self, scores: np.ndarray) -> np.ndarray:
        return scores

    def outside(self, y: np.ndarray) -> tuple[np.ndarray, str]:
        """Return a mask of the values outside the loss's domain, and a word for such values."""
        return np.zeros(len(y), bool), ""

    def floor(self, y: np.ndarray) -> float:
        """Return the lowest prediction that makes sense for such a target."""
        return 0.0 if y.min() >= 0 else -np.inf

    def units(self, y: np.ndarray) -> tuple[float, float]:
        """Return a centre and a scale, so that (y - centre) / scale is the same in any unit."""
        return float(y.mean()), float(y.std()) or 1.0

    def best_constant(self, y: np.ndarray, weights: np.ndarray | None) -> float:
        return float(np.average(y, weights=weights))

    def correction(
        self, y: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None
    ) -> tuple[float, float]:
        """Return a factor above 0 and a shift that adapt another loss's predictions to this."""
        return 1.0, 0.0

    def simplified(
        self, y: np.ndarray, weights: np.ndarray | None
    ) -> tuple[Loss, np.ndarray, np.ndarray | None]:
        """Return an equivalent loss with an `objective` and a `gradient`, its y and weights."""
        return self, y, weights

    def restored(self, predicted: np.ndarray) -> np.ndarray:
        """Turn predictions for the `simplified` problem into predictions for this one."""
        return predicted


@record("squared error")
@dataclass(frozen=True)
class SquaredError(Loss):
    @property
    def name(self) -> str:
        return "squared error"

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return np.square(predicted - y)

    def gradient(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return scores - y

    def objective(self, library: str) -> dict[str, Any]:
        return {
            "lightgbm": {"objective": "regression"},
            "xgboost": {"objective": "reg:squarederror"},
            "catboost": {"loss_function": "RMSE"},
        }[library]


@record("log loss")
@dataclass(frozen=True)
class LogLoss(Loss):
    """The loss for classes. Its link and objectives depend on their number, and are in `Task`."""

    @property
    def name(self) -> str:
        return "log loss"

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """`predicted` is the probability of each row's own class."""
        return -np.log(predicted)

    def floor(self, y: np.ndarray) -> float:
        return -np.inf

    def units(self, y: np.ndarray) -> tuple[float, float]:
        return 0.0, 1.0


@record("pinball loss")
@dataclass(frozen=True)
class Pinball(Loss):
    """Its best prediction is the quantile `level`. At 0.5 it is half the absolute error."""

    level: float = 0.5

    is_mean = False

    @property
    def name(self) -> str:
        return "absolute error" if self.level == 0.5 else f"pinball loss at {self.level:g}"

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        residuals = y - predicted
        return np.maximum(self.level * residuals, (self.level - 1) * residuals)

    def gradient(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        return 2 * ((scores > y).astype(scores.dtype) - self.level)

    def objective(self, library: str) -> dict[str, Any]:
        objectives: dict[str, dict[str, Any]] = {
            "lightgbm": {"objective": "quantile", "alpha": self.level},
            "xgboost": {"objective": "reg:quantileerror", "quantile_alpha": self.level},
            "catboost": {"loss_function": f"Quantile:alpha={self.level}"},
        }
        return objectives[library]

    def best_constant(self, y: np.ndarray, weights: np.ndarray | None) -> float:
        return float(np.quantile(y, self.level, weights=weights, method="inverted_cdf"))

    def correction(
        self, y: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None
    ) -> tuple[float, float]:
        # A factor corrects errors that grow with the prediction, and a shift the others.
        options = [
            (float(factor), self.best_constant(y - factor * predicted, weights))
            for factor in np.geomspace(1 / 3, 3, 23)
        ]
        losses = [
            np.average(self.per_row(y, factor * predicted + shift), weights=weights)
            for factor, shift in options
        ]
        return options[int(np.argmin(losses))]


@record("percentage error")
@dataclass(frozen=True)
class PercentageError(Loss):
    is_mean = False

    @property
    def name(self) -> str:
        return "percentage error"

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return np.abs(predicted - y) / np.abs(y)

    def outside(self, y: np.ndarray) -> tuple[np.ndarray, str]:
        return y == 0, "zero"

    def best_constant(self, y: np.ndarray, weights: np.ndarray | None) -> float:
        loss, y, weights = self.simplified(y, weights)
        return loss.best_constant(y, weights)

    def correction(
        self, y: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None
    ) -> tuple[float, float]:
        loss, y, weights = self.simplified(y, weights)
        return loss.correction(y, predicted, weights)

    def simplified(
        self, y: np.ndarray, weights: np.ndarray | None
    ) -> tuple[Loss, np.ndarray, np.ndarray | None]:
        return Pinball(), y, (1 if weights is None else weights) / np.abs(y)


@record("squared log error")
@dataclass(frozen=True)
class SquaredLogError(Loss):
    is_mean = False

    @property
    def name(self) -> str:
        return "squared log error"

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        return np.square(np.log1p(np.maximum(predicted, 1e-9 - 1)) - np.log1p(y))

    def outside(self, y: np.ndarray) -> tuple[np.ndarray, str]:
        return y <= -1, "-1 or less"

    def floor(self, y: np.ndarray) -> float:
        return min(0.0, float(y.min()))

    def best_constant(self, y: np.ndarray, weights: np.ndarray | None) -> float:
        return float(np.expm1(np.average(np.log1p(y), weights=weights)))

    def simplified(
        self, y: np.ndarray, weights: np.ndarray | None
    ) -> tuple[Loss, np.ndarray, np.ndarray | None]:
        return SquaredError(), np.log1p(y), weights

    def restored(self, predicted: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(predicted, 70)) - 1


@record("Tweedie deviance")
@dataclass(frozen=True)
class Tweedie(Loss):
    """The deviance under a log link. `power` is 1 for Poisson, 2 for gamma, or any above 1."""

    power: float = 1.5

    @property
    def name(self) -> str:
        kinds = {1.0: "Poisson deviance", 2.0: "gamma deviance"}
        return kinds.get(self.power, f"Tweedie deviance of power {self.power:g}")

    def per_row(self, y: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        p = self.power
        if p == 1:
            return 2 * (y * (np.log(np.where(y > 0, y, 1)) - np.log(predicted)) - y + predicted)
        if p == 2:
            return 2 * (np.log(predicted / y) + y / predicted - 1)
        own = y ** (2 - p) / ((1 - p) * (2 - p))
        return 2 * (own + predicted ** (1 - p) * (predicted / (2 - p) - y / (1 - p)))

    def gradient(self, y: np.ndarray, scores: np.ndarray) -> np.ndarray:
        mean = np.exp(np.clip(scores, -15, 15))
        return (mean - y) * mean ** (1 - self.power)

    def objective(self, library: str) -> dict[str, Any]:
        # The libraries stop at 2. Every power estimates the same mean, so gamma stands in above it.
        power = min(self.power, 2.0)
        kind = {1.0: "poisson", 2.0: "gamma"}.get(power, "tweedie")
        own = {"tweedie_variance_power": power} if kind == "tweedie" else {}
        between = f"Tweedie:variance_power={min(power, 1.99)}"
        objectives: dict[str, dict[str, Any]] = {
            "lightgbm": {"objective": kind, **own},
            "xgboost": {"objective": "count:poisson" if power == 1 else f"reg:{kind}", **own},
            "catboost": {"loss_function": "Poisson" if power == 1 else between},
        }
        return objectives[library]

    def to_scores(self, predicted: np.ndarray) -> np.ndarray:
        return np.log(predicted)

    def from_scores(self, scores: np.ndarray) -> np.ndarray:
        return np.exp(np.minimum(scores, 70))

    def outside(self, y: np.ndarray) -> tuple[np.ndarray, str]:
        if self.power < 2 and y.any():
            return y < 0, "negative"
        return y <= 0, "zero or negative"

    def floor(self, y: np.ndarray) -> float:
        least = _LEAST_SHARE_OF_MEAN * float(y.mean())
        return min(least, float(y.min())) if y.min() > 0 else least

    def units(self, y: np.ndarray) -> tuple[float, float]:
        return 0.0, float(y.mean()) or 1.0

    def correction(
        self, y: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None
    ) -> tuple[float, float]:
        """Shrink predictions towards the mean, since one near zero can have an unbounded loss."""
        mean = self.best_constant(y, weights)
        if mean <= 0:
            return 1.0, 0.0
        level = mean / max(float(np.average(predicted, weights=weights)), 0.1 * mean)
        options = [((1 - pull) * level, pull * mean) for pull in (0, 0.02, 0.05, 0.1, 0.2, 0.4)]
        losses = [
            np.average(self.per_row(y, np.maximum(a * predicted + b, self.floor(y))), 0, weights)
            for a, b in options
        ]
        return options[int(np.argmin(losses))]


def candidate_losses(score: Score, y: np.ndarray) -> list[Loss]:
    """Return each kind of loss, with the level or power that would explain the metric `score`.

    `y` is positive and sorted. The parameters follow from what single errors cost.
    """
    perfect = score(y, y)

    def cost(row: int, factor: float) -> float:
        predicted = y.copy()
        predicted[row] *= factor
        return perfect - score(y, predicted)

    losses: list[Loss] = [SquaredError(), Pinball(), PercentageError(), SquaredLogError()]
    under_largest, over_largest, over_smallest = cost(-1, 0.5), cost(-1, 1.5), cost(0, 1.5)
    if under_largest > 0 and over_largest > 0:
        level = round(under_largest / (under_largest + over_largest), 6)
        losses.append(Pinball(float(np.clip(level, 1e-3, 1 - 1e-3))))
    if over_largest > 0 and over_smallest > 0:
        # The deviance of a relative error grows as y ** (2 - power).
        power = round(2 - float(np.log(over_largest / over_smallest) / np.log(y[-1] / y[0])), 6)
        if power >= 1:
            losses.append(Tweedie(power))
    return losses

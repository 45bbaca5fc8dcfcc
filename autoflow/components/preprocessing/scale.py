"""Scalers. Each maps a column by an increasing function of that column alone."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from autoflow import onnx
from autoflow.components.base.component import STEP, choice, component
from autoflow.components.base.ragged import Ragged
from autoflow.components.base.step import NumberStep, sample_rows
from autoflow.manager.profile import Profile
from autoflow.manager.table import DATE, NUMBER, Block, Column
from autoflow.task.target import Target

_SAMPLE = 20_000
_MIN_POWER = 1e-8


def unscaled(kind: str, profile: Profile | None) -> bool:
    """Whether a column needs scaling. One-hot columns and indicators do not."""
    return kind in (NUMBER, DATE)


class _Scaler(NumberStep):
    def _fit_statistics(self, values: np.ndarray) -> None:
        raise NotImplementedError

    def _fit(self, block: Block, target: Target | None, seed: int) -> Iterable[Column]:
        values = block.values[sample_rows(len(block.values), _SAMPLE, seed)].astype(float)
        values[:, np.isnan(values).all(axis=0)] = 0
        self._fit_statistics(values)
        return map(self._changed, block.columns)


class _AffineScaler(_Scaler):
    learnt = {
        "center_": "what is subtracted from each column",
        "scale_": "what it is then divided by",
    }

    def _standardize(self, values: np.ndarray) -> None:
        from sklearn.preprocessing import StandardScaler

        scaler = StandardScaler().fit(values)
        self.center_, self.scale_ = scaler.mean_, scaler.scale_

    def _compute(self, values: np.ndarray) -> np.ndarray:
        return (values - self.center_) / self.scale_


@component("scale.standard", STEP, title="standardise", takes=unscaled, keeps_order=True)
class StandardScaler(_AffineScaler):
    """Scales to mean 0 and variance 1."""

    def _fit_statistics(self, values: np.ndarray) -> None:
        self._standardize(values)


@component("scale.min_max", STEP, title="scale from 0 to 1", takes=unscaled, keeps_order=True)
class MinMaxScaler(_AffineScaler):
    """Scales the training rows to between 0 and 1."""

    def _fit(self, block: Block, target: Target | None, seed: int) -> Iterable[Column]:
        self.center_ = np.nan_to_num(np.fmin.reduce(block.values))
        span = np.fmax.reduce(block.values) - self.center_
        self.scale_ = np.where(span > 0, span, 1)
        return map(self._changed, block.columns)


@component(
    "scale.robust",
    STEP,
    title="scale, damp outliers",
    takes=unscaled,
    keeps_order=True,
    space={"squash": choice(3.0, 6.0, None)},
)
class RobustScaler(_AffineScaler):
    """Scales to median 0 and interquartile range 1, and softly clips outliers to `squash`."""

    squash: float | None = 3.0

    def _fit_statistics(self, values: np.ndarray) -> None:
        minimum, low, self.center_, high, maximum = np.nanquantile(
            values, [0, 0.25, 0.5, 0.75, 1], axis=0
        )
        self.scale_ = np.where(
            high > low, high - low, np.where(maximum > minimum, (maximum - minimum) / 2, 1)
        )

    def _compute(self, values: np.ndarray) -> np.ndarray:
        scaled = super()._compute(values)
        return scaled / np.hypot(1, scaled / self.squash) if self.squash else scaled


@component(
    "scale.quantile",
    STEP,
    title="replace by ranks",
    takes=unscaled,
    keeps_order=True,
    space={"output_distribution": choice("normal", "uniform")},
)
class QuantileScaler(_Scaler):
    """Maps each value's rank among the training rows to a normal or uniform distribution."""

    output_distribution: str = "normal"
    n_quantiles: int = 64

    learnt = {"knots_": "each column's quantiles", "ranks_": "what they are mapped to"}

    def _fit_statistics(self, values: np.ndarray) -> None:
        from scipy import special

        levels = np.linspace(0, 1, self.n_quantiles)
        normal = self.output_distribution == "normal"
        ranks = special.ndtri(np.clip(levels, 0.002, 0.998)) if normal else levels
        curves = []
        for quantiles in np.nanquantile(values, levels, axis=0).T:
            # Tied values share their mean rank.
            knots, tie = np.unique(quantiles, return_inverse=True)
            curves.append((knots, np.bincount(tie, ranks) / np.bincount(tie)))
        self.knots_, self.ranks_ = map(Ragged.of, zip(*curves))

    def _compute(self, values: np.ndarray) -> np.ndarray:
        return onnx.interp(self.knots_.each, self.ranks_.each, values)


@component("scale.signed_log", STEP, title="take logarithms", takes=unscaled, keeps_order=True)
class SignedLogScaler(_AffineScaler):
    """Takes the logarithm of large values, keeps their sign, and scales to mean 0 and variance 1.

    It suits counts and sums, which have long tails and many zeros.
    """

    learnt = {"unit_": "for each column, the size below which it stays about linear"}

    def _fit_statistics(self, values: np.ndarray) -> None:
        sizes = np.ma.masked_where(~(np.abs(values) > 0), np.abs(values))
        self.unit_ = np.ma.median(sizes, axis=0).filled(1.0) / 2
        self._standardize(self._logarithm(values))

    def _logarithm(self, values: np.ndarray) -> np.ndarray:
        return np.sign(values) * np.log1p(np.abs(values) / self.unit_)

    def _compute(self, values: np.ndarray) -> np.ndarray:
        return super()._compute(self._logarithm(values))


@component("scale.power", STEP, title="reduce skew", takes=unscaled, keeps_order=True)
class PowerScaler(_AffineScaler):
    """Applies a Yeo-Johnson transform, then scales to mean 0 and variance 1."""

    learnt = {
        "before_": "the centres and scales before the power",
        "powers_": "each column's power",
    }

    def _fit_statistics(self, values: np.ndarray) -> None:
        from sklearn.preprocessing import PowerTransformer

        self._standardize(values)
        self.before_ = self.center_, self.scale_
        standard = super()._compute(values[:: 1 + len(values) // 2_000])
        self.powers_ = np.clip(PowerTransformer().fit(standard).lambdas_, -4, 4)
        self._standardize(self._yeo_johnson(values))

    def _yeo_johnson(self, values: np.ndarray) -> np.ndarray:
        standard = np.clip((values - self.before_[0]) / self.before_[1], -1e3, 1e3)
        powers = np.where(standard >= 0, self.powers_, 2 - self.powers_)
        # The curve tends to a logarithm as the power tends to 0.
        powers = np.where(np.abs(powers) < _MIN_POWER, _MIN_POWER, powers)
        return np.sign(standard) * np.expm1(powers * np.log1p(np.abs(standard))) / powers

    def _compute(self, values: np.ndarray) -> np.ndarray:
        return super()._compute(self._yeo_johnson(values))

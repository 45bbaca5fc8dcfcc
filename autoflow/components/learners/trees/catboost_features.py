"""The features that CatBoost derives from categories, read from its JSON format.

Besides numeric columns, CatBoost's trees split on one-hot indicators and on target statistics
("CTRs") of combinations of categories. Computing these here lets a model predict without CatBoost
and be exported to ONNX, which CatBoost's own exporter refuses for categorical features.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from autoflow import onnx
from autoflow.components.learners.trees.tree_arrays import compact, in_double_precision
from autoflow.records import record

# Native categories have codes below this. CatBoost is given -1 for a missing value.
N_CODES = 256
# The JSON format lists a combination's statistics only under its hash. That starts at 0, and each
# element `e` turns it into `M * (hash + M * e)` in 64 bits, as in CatBoost's export to Python.
_HASH_MULTIPLIER = 0x4906BA494954CB65
_EMPTY_BUCKET = 2**64 - 1


@record("catboost columns")
@dataclass(frozen=True, eq=False)
class CategoryFeatures:
    """Maps (n_rows, n_features) values to (n_rows, n_indicators + n_statistics) new features."""

    # (n_indicators,): an indicator is 1 if the column `tested` is above `low` and at most `high`.
    # A missing value counts as -inf.
    tested: np.ndarray
    low: np.ndarray
    high: np.ndarray
    # The positions of the categorical columns, and CatBoost's hash of each code from -1 upwards.
    native: np.ndarray
    hashes: np.ndarray
    # (n_combinations, max_length): `elements` indexes the categories' hashes followed by the
    # indicators. A row's key is the combination's index, plus these times `factors`, in 64 bits.
    elements: np.ndarray
    factors: np.ndarray
    # (n_keys,): the known keys, sorted, and each key's rank within its combination, from 1.
    keys: np.ndarray
    places: np.ndarray
    # (n_statistics,): a statistic is `bins[start + place]`, where `place` is the rank of the row's
    # key in `combination`, or 0 if the key is unknown.
    combination: np.ndarray
    start: np.ndarray
    bins: np.ndarray

    def check_saved(self) -> None:
        is_consistent = (
            self.tested.shape == self.low.shape == self.high.shape
            and self.hashes.shape == (N_CODES + 1,)
            and self.elements.ndim == 2
            and self.elements.shape == self.factors.shape
            and self.keys.shape == self.places.shape
            and self.combination.shape == self.start.shape
            and (self.combination < len(self.elements)).all()
            and (self.elements < len(self.native) + len(self.tested)).all()
            and (self.start < len(self.bins)).all()
        )
        if not is_consistent:
            raise ValueError("CatBoost's features are damaged: their arrays do not fit together.")

    def __call__(self, X: Any) -> Any:
        values = np.where(np.isnan(X), -np.inf, X.astype(float))
        tested = values[:, self.tested]
        indicators = ((tested > self.low) | (self.low == -np.inf)) & (tested <= self.high)
        if not len(self.start):
            return indicators.astype(float)
        codes = np.clip(values[:, self.native] + 1, 0, N_CODES).astype(np.int64)
        elements = np.hstack([onnx.take(self.hashes, codes), indicators.astype(np.int64)])
        keys = np.arange(len(self.elements))
        for indices, factors in zip(self.elements.T, self.factors.T):
            keys = keys + elements[:, indices] * factors
        places = self._places_of(keys)[:, self.combination]
        statistics = onnx.take(self.bins, places + self.start.astype(np.int64))
        return np.hstack([indicators.astype(float), statistics.astype(float)])

    def _places_of(self, keys: Any) -> Any:
        if isinstance(keys, onnx.Tensor):
            return onnx.translate(keys, self.keys, self.places.astype(np.int64), 0)
        nearest = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return np.where(self.keys[nearest] == keys, self.places[nearest], 0)


class FeatureReader:
    """Collects the indicators and statistics of a model in CatBoost's JSON format."""

    def __init__(self, model: dict[str, Any], native: list[int], n_features: int) -> None:
        self._info, self._ctr_data = model["features_info"], model.get("ctr_data", {})
        self._native = native
        self._numeric = [column for column in range(n_features) if column not in native]
        # Each indicator's column and bounds, mapped to its index.
        self._indicators: dict[tuple[int, float, float], int] = {}

    def one_hot(self, categorical_index: int, hashed_value: int) -> int:
        """Return the index of the indicator for one value of a categorical column."""
        code = int(np.flatnonzero(self._hashes == np.array(hashed_value).astype(np.int32))[0]) - 1
        low = code - 0.5 if code >= 0 else -np.inf
        return self._indicator(self._native[categorical_index], low, code + 0.5)

    def features(self) -> CategoryFeatures:
        """Read the statistics. The result includes the indicators that `one_hot` has added."""
        statistics = self._info.get("ctrs", ())
        identifiers = {statistic["identifier"] for statistic in statistics}
        tables = {identifier: _counts(self._ctr_data[identifier]) for identifier in identifiers}
        index_of: dict[tuple[int, ...], int] = {}
        keys: dict[int, np.ndarray] = {}
        combination = []
        for statistic in statistics:
            index = index_of.setdefault(tuple(map(self._element, statistic["elements"])), len(keys))
            known, _ = tables[statistic["identifier"]]
            # Row counts may cover the holdout too, and so know more keys than other statistics.
            keys[index] = np.union1d(keys.get(index, known), known)
            combination.append(index)

        bins = []
        for statistic, index in zip(statistics, combination):
            known, counts = tables[statistic["identifier"]]
            by_place = np.zeros((len(keys[index]) + 1, counts.shape[1]), np.float32)
            by_place[keys[index].searchsorted(known) + 1] = counts
            bins.append(_binned(statistic, by_place, self._ctr_data[statistic["identifier"]]))

        elements, factors = _hash_terms(list(index_of))
        all_keys = _concatenate([known + index for index, known in keys.items()])
        places = _concatenate([np.arange(1, len(known) + 1) for known in keys.values()])
        order, sizes = np.argsort(all_keys), np.array(list(map(len, bins)), int)
        tested, low, high = np.array(list(self._indicators), float).reshape(-1, 3).T.copy()
        return CategoryFeatures(
            tested=compact(tested),
            low=low,
            high=high,
            native=compact(np.array(self._native)),
            hashes=self._hashes.astype(np.int64),
            elements=compact(elements),
            factors=factors.view(np.int64),
            keys=all_keys[order],
            places=compact(places[order]),
            combination=compact(np.array(combination, int)),
            start=compact(np.cumsum(sizes) - sizes),
            bins=compact(_concatenate(bins)),
        )

    @cached_property
    def _hashes(self) -> np.ndarray:
        hash_of = {int(pair["value"]): pair["hash"] for pair in self._info["cat_features_hash"]}
        return np.array([hash_of[code] for code in range(-1, N_CODES)]).astype(np.int32)

    def _indicator(self, column: int, low: float, high: float) -> int:
        return self._indicators.setdefault((column, low, high), len(self._indicators))

    def _element(self, element: dict[str, Any]) -> int:
        """Return an element's index among the categorical columns followed by the indicators."""
        match element["combination_element"]:
            case "cat_feature_value":
                return element["cat_feature_index"]
            case "float_feature":
                low = float(in_double_precision(np.array([element["border"]], np.float32))[0])
                index = self._indicator(self._numeric[element["float_feature_index"]], low, np.inf)
            case _:
                index = self.one_hot(element["cat_feature_index"], element["value"])
        return len(self._native) + index


def _hash_terms(combinations: list[tuple[int, ...]]) -> tuple[np.ndarray, np.ndarray]:
    """Expand each combination's hash into a sum of its elements times powers of the multiplier."""
    max_length = max(map(len, combinations), default=0)
    elements, factors = np.zeros((2, len(combinations), max_length), np.uint64)
    for index, combination in enumerate(combinations):
        length = len(combination)
        powers = [pow(_HASH_MULTIPLIER, power, 2**64) for power in range(length + 1, 1, -1)]
        elements[index, :length], factors[index, :length] = combination, np.array(powers, np.uint64)
    return elements, factors


def _concatenate(arrays: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(arrays) if arrays else np.zeros(0, np.int64)


def _counts(data: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """Return a combination's known keys, and their counts of shape (n_keys, n_counters)."""
    cells, stride = data["hash_map"], data["hash_stride"]
    keys = np.array([int(key) for key in cells[::stride]], np.uint64)
    counts = np.array([cells[offset::stride] for offset in range(1, stride)], np.float32).T
    used = keys != _EMPTY_BUCKET
    return keys[used].view(np.int64), counts[used]


def _binned(statistic: dict[str, Any], counts: np.ndarray, data: dict[str, Any]) -> np.ndarray:
    """Return, for each key, how many borders its statistic exceeds, in CatBoost's precision."""
    border, total = statistic["target_border_idx"], counts.sum(axis=1)
    match statistic["ctr_type"]:
        case "Borders":
            part = counts[:, border + 1 :].sum(axis=1)
        case "Buckets":
            part = counts[:, border]
        case _:
            part, total = total, (total > 0) * np.float32(data["counter_denominator"])
    share = (part + statistic["prior_numerator"]) / (total + statistic["prior_denomerator"])
    value = (share + statistic["shift"]) * statistic["scale"]
    return np.array(statistic["borders"], np.float32).searchsorted(value)

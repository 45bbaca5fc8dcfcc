"""The learner that CatBoost grows, and the reading of its trees and its statistics."""

from __future__ import annotations

import json
import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from autoflow import onnx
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
from autoflow.components.learners.trees.tree_arrays import (
    Nodes,
    Trees,
    compact,
    in_double_precision,
)
from autoflow.records import record
from autoflow.task.losses import Pinball

# Native categories have codes below this. CatBoost is given -1 for a gap.
_CODES = 256
# CatBoost's key for a combination takes in each element `e` as `M * (key + M * e)`, in 64 bits.
_M = 0x4906BA494954CB65
_MANY_CLASSES = 30
_EMPTY_BUCKET = 2**64 - 1


@component(
    "catboost",
    LEARNER,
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

    def learn(self, train: Rows, holdout: Rows | None, effort: FitBudget) -> None:
        import catboost

        class Deadline:
            def after_iteration(self, _: Any) -> bool:
                return not clock.is_up()

        def pool(rows: Rows) -> Any:
            y, weights = self.link_.labels(rows.target), relative_weights(rows.target)
            return _pool(rows.X, list(train.native), label=y, weight=weights)

        train = self._prepared(train, effort)
        settings = self.get_params() | train.target.task.objective("catboost")
        settings |= {
            "iterations": self.iterations or MAX_ROUNDS,
            "random_seed": effort.seed,
            "thread_count": effort.threads,
            "allow_writing_files": False,
            "logging_level": "Silent",
        }
        if train.target.n_outputs > _MANY_CLASSES:
            # Its usual round has a statistic for each class and a matrix of all their pairs, and
            # can take minutes that no deadline could interrupt.
            settings |= {"one_hot_max_size": _CODES - 1, "leaf_estimation_method": "Gradient"}
            settings |= {"leaf_estimation_iterations": 1, "border_count": 32}
        if train.monotone:
            # A combination could hold a split on a constrained column, and exact leaves are free.
            settings |= {"monotone_constraints": directions(train), "max_ctr_complexity": 1}
            if isinstance(train.target.task.loss, Pinball):
                settings["leaf_estimation_method"] = "Gradient"
        data, watched = pool(train), pool(holdout) if holdout else None
        model, clock = catboost.CatBoost(settings), Clock(effort)
        wait = patience(self.learning_rate) if holdout else None
        model.fit(data, eval_set=watched, early_stopping_rounds=wait, callbacks=[Deadline()])
        self.rounds_ = model.tree_count_
        self.trees_, self.derived_ = read_catboost(model)

    def infer(self, X: np.ndarray) -> np.ndarray:
        return super().infer(X if self.derived_ is None else np.hstack([X, self.derived_(X)]))


@record("catboost columns")
@dataclass(frozen=True, eq=False)
class Derived:
    """Tests of single columns, and the target's statistics for combinations of categories."""

    # A test holds if its column is above `low` and at most `high`. Gaps count as -inf.
    tested: np.ndarray
    low: np.ndarray
    high: np.ndarray
    # The elements of combinations: for each of `native` its code's hash, and then the tests.
    native: np.ndarray
    hashes: np.ndarray
    # A combination's key is its number, plus its `elements` times their `factors`, in 64 bits.
    elements: np.ndarray
    factors: np.ndarray
    # The known keys in order, and for each its place among its combination's, counted from 1.
    keys: np.ndarray
    places: np.ndarray
    # A statistic is `bins[start + place]` for the place of its `combination`, or 0 if unknown.
    combination: np.ndarray
    start: np.ndarray
    bins: np.ndarray

    def check_saved(self) -> None:
        sound = (
            self.tested.shape == self.low.shape == self.high.shape
            and self.hashes.shape == (_CODES + 1,)
            and self.elements.ndim == 2
            and self.elements.shape == self.factors.shape
            and self.keys.shape == self.places.shape
            and self.combination.shape == self.start.shape
            and (self.combination < len(self.elements)).all()
            and (self.elements < len(self.native) + len(self.tested)).all()
            and (self.start < len(self.bins)).all()
        )
        if not sound:
            raise ValueError("CatBoost's columns are damaged: their arrays do not fit together.")

    def __call__(self, X: Any) -> Any:
        values = np.where(np.isnan(X), -np.inf, X.astype(float))
        tested = values[:, self.tested]
        tests = ((tested > self.low) | (self.low == -np.inf)) & (tested <= self.high)
        if not len(self.start):
            return tests.astype(float)
        codes = np.clip(values[:, self.native] + 1, 0, _CODES).astype(np.int64)
        elements = np.hstack([onnx.take(self.hashes, codes), tests.astype(np.int64)])
        keys = np.arange(len(self.elements))
        for own, factors in zip(self.elements.T, self.factors.T):
            keys = keys + elements[:, own] * factors
        places = self._places_of(keys)[:, self.combination]
        found = onnx.take(self.bins, places + self.start.astype(np.int64))
        return np.hstack([tests.astype(float), found.astype(float)])

    def _places_of(self, keys: Any) -> Any:
        if isinstance(keys, onnx.Tensor):
            return onnx.translate(keys, self.keys, self.places.astype(np.int64), 0)
        at = np.minimum(self.keys.searchsorted(keys), len(self.keys) - 1)
        return np.where(self.keys[at] == keys, self.places[at], 0)


def _pool(X: np.ndarray, native: list[int], **columns: Any) -> Any:
    import catboost
    import pandas as pd

    frame = pd.DataFrame(X)
    if native:
        frame[native] = np.nan_to_num(X[:, native], nan=-1).astype(int)
    return catboost.Pool(frame, cat_features=native, thread_count=1, **columns)


def read_catboost(model: Any) -> tuple[Trees, Derived | None]:
    """The raw scores of a fitted `catboost.CatBoost`, from its JSON format."""
    native, width = model.get_cat_feature_indices(), len(model.feature_names_)
    every_code = np.repeat(np.arange(-1.0, _CODES)[:, None], width, axis=1)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "model.json"
        model.save_model(str(path), "json", pool=_pool(every_code, native) if native else None)
        return _Reader(json.loads(path.read_bytes()), native, width).read()


class _Reader:
    def __init__(self, model: dict[str, Any], native: list[int], width: int) -> None:
        self.model, self.native, self.width = model, native, width
        self.info = model["features_info"]
        self.numbers = [at for at in range(width) if at not in native]
        self.tests: dict[tuple[int, float, float], int] = {}

    @cached_property
    def hashes(self) -> np.ndarray:
        known = {int(pair["value"]): pair["hash"] for pair in self.info["cat_features_hash"]}
        return np.array([known[code] for code in range(-1, _CODES)]).astype(np.int32)

    def read(self) -> tuple[Trees, Derived | None]:
        # Splits are numbered: numbers' borders, then categories' values, then statistics' borders.
        splits = [
            (feature["flat_feature_index"], border)
            for feature in self.info.get("float_features", ())
            for border in feature["borders"] or ()
        ]
        splits += [
            (self.width + self._is_value(feature["feature_index"], value), 0.5)
            for feature in self.info.get("categorical_features", ())
            for value in feature.get("values") or ()
        ]
        derived, statistics = self._derived() if self.native else None, self.info.get("ctrs", ())
        first = self.width + len(self.tests)
        splits += [
            (first + at, rank + 0.5)
            for at, statistic in enumerate(statistics)
            for rank in range(len(statistic["borders"]))
        ]
        trees = self._trees(splits, first + len(statistics))
        return trees, derived if trees.n_features > self.width else None

    def _trees(self, splits: list[tuple[int, float]], n_features: int) -> Trees:
        scale, base = self.model["scale_and_bias"]
        grown = self.model["oblivious_trees"]
        values = np.concatenate([tree["leaf_values"] for tree in grown]) * scale
        outputs = len(grown[0]["leaf_values"]) >> len(grown[0]["splits"] or ())
        values = values.astype(np.float32).reshape(-1, outputs)
        features, borders = np.array([*splits, (0, 0)]).T
        parts, first = [], 0
        for tree in grown:
            # All nodes of a level share a split, and the last split is a leaf's highest bit.
            own = [split["split_index"] for split in reversed(tree["splits"] or ())]
            split = np.repeat([*own, -1], 2 ** np.arange(len(own) + 1))
            at, inner = np.arange(len(split)), len(split) // 2
            leaf = first + np.maximum(at - inner, 0)
            left = np.where(at < inner, 2 * at + 1, -1)
            threshold, value = borders[split].astype(np.float32), values[leaf, 0]
            value = value if outputs == 1 else leaf
            parts.append(Nodes(at[:1], left, left + 1, features[split], threshold, at >= 0, value))
            first += inner + 1
        base = np.broadcast_to(base or 0, outputs).copy()
        vectors = None if outputs == 1 else values
        return Trees.of(Nodes.joined(parts), n_features, base, vectors=vectors)

    def _test(self, column: int, low: float, high: float) -> int:
        return self.tests.setdefault((column, low, high), len(self.tests))

    def _is_value(self, category: int, hashed: int) -> int:
        code = int(np.flatnonzero(self.hashes == np.array(hashed).astype(np.int32))[0]) - 1
        return self._test(self.native[category], code - 0.5 if code >= 0 else -np.inf, code + 0.5)

    def _element(self, element: dict[str, Any]) -> int:
        match element["combination_element"]:
            case "cat_feature_value":
                return element["cat_feature_index"]
            case "float_feature":
                low = float(in_double_precision(np.array([element["border"]], np.float32))[0])
                test = self._test(self.numbers[element["float_feature_index"]], low, np.inf)
            case _:
                test = self._is_value(element["cat_feature_index"], element["value"])
        return len(self.native) + test

    def _derived(self) -> Derived:
        statistics = self.info.get("ctrs", ())
        numbers: dict[tuple[int, ...], int] = {}
        keys: list[np.ndarray] = []
        combination, bins = [], []
        tables: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        for statistic in statistics:
            data = self.model["ctr_data"][statistic["identifier"]]
            if statistic["identifier"] not in tables:
                tables[statistic["identifier"]] = _counts(data)
            known, counts = tables[statistic["identifier"]]
            number = numbers.setdefault(
                tuple(map(self._element, statistic["elements"])), len(numbers)
            )
            if number == len(keys):
                keys.append(known)
            # Counts of rows may cover the holdout too, and so know more keys than the others.
            keys[number] = np.union1d(keys[number], known)
            combination.append(number)
        for statistic, number in zip(statistics, combination):
            known, counts = tables[statistic["identifier"]]
            spread = np.zeros((len(keys[number]) + 1, counts.shape[1]), np.float32)
            spread[keys[number].searchsorted(known) + 1] = counts
            bins.append(_bins(statistic, spread, self.model["ctr_data"][statistic["identifier"]]))
        longest = max(map(len, numbers), default=0)
        elements, factors = np.zeros((2, len(numbers), longest), np.uint64)
        for at, own in enumerate(numbers):
            elements[at, : len(own)] = own
            powers = range(len(own) + 1, 1, -1)
            factors[at, : len(own)] = np.array([pow(_M, n, 2**64) for n in powers], np.uint64)
        none = [np.zeros(0, np.int64)]
        every_key = np.concatenate(none + [own + at for at, own in enumerate(keys)])
        places = np.concatenate(none + [np.arange(len(own)) + 1 for own in keys])
        order, sizes = np.argsort(every_key), np.array([len(own) for own in bins], int)
        tested, low, high = np.array(list(self.tests), float).reshape(-1, 3).T.copy()
        return Derived(
            *(compact(tested), low, high),
            *(compact(np.array(self.native)), self.hashes.astype(np.int64)),
            *(compact(elements), factors.view(np.int64)),
            *(every_key[order], compact(places[order])),
            compact(np.array(combination, int)),
            compact(np.cumsum(sizes) - sizes),
            compact(np.concatenate(none + bins)),
        )


def _counts(data: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
    """A combination's known keys, and the counts for each."""
    cells, stride = data["hash_map"], data["hash_stride"]
    keys = np.array([int(key) for key in cells[::stride]], np.uint64)
    counts = np.array([cells[at::stride] for at in range(1, stride)], np.float32).T
    used = keys != _EMPTY_BUCKET
    return keys[used].view(np.int64), counts[used]


def _bins(statistic: dict[str, Any], counts: np.ndarray, data: dict[str, Any]) -> np.ndarray:
    """How many of its borders a statistic is above, in CatBoost's own precision."""
    at, total = statistic["target_border_idx"], counts.sum(axis=1)
    match statistic["ctr_type"]:
        case "Borders":
            part = counts[:, at + 1 :].sum(axis=1)
        case "Buckets":
            part = counts[:, at]
        case _:
            part, total = total, (total > 0) * np.float32(data["counter_denominator"])
    share = (part + statistic["prior_numerator"]) / (total + statistic["prior_denomerator"])
    value = (share + statistic["shift"]) * statistic["scale"]
    return np.array(statistic["borders"], np.float32).searchsorted(value)

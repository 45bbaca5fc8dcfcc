"""The one kind of tree arrays that forests and boosters become, and its ONNX form."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from autoflow import onnx
from autoflow.records import record

# ONNX Runtime builds a tree by recursion.
MAX_DEPTH = 1_000
_BRANCH_LEQ, _BRANCH_MEMBER = 0, 6
_LEAF_CELLS_A_ROW = 2_048
_NONE: np.ndarray = np.zeros(0, np.uint8)


class Nodes(NamedTuple):
    """Trees as libraries hold them: in any order, and linked. Leaves have a negative `left`."""

    roots: np.ndarray
    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    gap_left: np.ndarray
    value: np.ndarray
    set_size: np.ndarray | None = None
    members: np.ndarray = _NONE

    @classmethod
    def joined(cls, parts: list[Nodes]) -> Nodes:
        sizes = [len(part.left) for part in parts]
        starts = np.cumsum(sizes) - sizes
        fields = (None if own[0] is None else np.concatenate(own) for own in zip(*parts))
        nodes = cls(*fields)  # type: ignore[arg-type]
        shift = np.repeat(starts, sizes)
        return nodes._replace(
            roots=nodes.roots + np.repeat(starts, [len(part.roots) for part in parts]),
            left=np.where(nodes.left < 0, -1, nodes.left + shift),
            right=nodes.right + shift,
        )

    def with_leaves(self, values: np.ndarray) -> Nodes:
        """With these values for the leaves, in their order."""
        value = np.zeros(len(self.left), values.dtype)
        value[self.left < 0] = values
        return self._replace(value=value)


@record("trees")
@dataclass(frozen=True, eq=False)
class Trees:
    """A sum of trees. Called with a matrix, it gives a column of scores for each output.

    Nodes stand level by level, all trees' roots first. With `n` trees, the children of the `k`th
    split are the nodes `n + 2k` (left) and `n + 2k + 1`. So no links are kept, and none can be bad.
    """

    n_features: int
    # For each output: its score before any tree.
    base: np.ndarray
    # For each tree: the output that it adds to.
    output: np.ndarray
    # For each node.
    is_split: np.ndarray
    # For each split. A value goes left if it is at most `threshold`, once rounded to that dtype.
    feature: np.ndarray
    threshold: np.ndarray
    gap_left: np.ndarray
    # Where this is above 0, a value goes left if it is among that many of the next `members`.
    set_size: np.ndarray
    members: np.ndarray
    # For each leaf: what it adds, or with `vectors` the row of those that it adds to all outputs.
    value: np.ndarray
    vectors: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        nodes: Nodes,
        n_features: int,
        base: np.ndarray,
        output: np.ndarray | None = None,
        vectors: np.ndarray | None = None,
    ) -> Trees:
        levels, seen = [nodes.roots], 0
        while len(splits := levels[-1][nodes.left[levels[-1]] >= 0]):
            if (seen := seen + len(splits)) > len(nodes.left):
                raise ValueError("The nodes do not form trees.")
            levels.append(np.column_stack([nodes.left[splits], nodes.right[splits]]).ravel())
        order = np.concatenate(levels)
        is_split = nodes.left[order] >= 0
        splits, value = order[is_split], nodes.value[order[~is_split]]
        sizes, members = np.zeros(len(splits), int), nodes.members
        if nodes.set_size is not None:
            sizes, ends = nodes.set_size[splits], np.cumsum(nodes.set_size)[splits]
            members = members[np.repeat(ends - np.cumsum(sizes), sizes) + np.arange(sizes.sum())]
        return cls(
            n_features,
            np.asarray(base, float),
            compact(np.zeros(len(nodes.roots), int) if output is None else output),
            is_split,
            compact(nodes.feature[splits]),
            nodes.threshold[splits],
            nodes.gap_left[splits].astype(bool),
            compact(sizes),
            compact(members),
            value if vectors is None else compact(value),
            vectors,
        )

    @classmethod
    def from_lightgbm(cls, text: str, leaf_type: type = np.float32) -> Trees:
        """The raw scores of a model in LightGBM's text format."""
        found: dict[str, list[str]] = {}
        for key, line in _LIGHTGBM_LINE.findall(text, 0, text.index("end of trees")):
            found.setdefault(key, []).append(line)

        def read(key: str, dtype: type = int) -> np.ndarray:
            return np.fromstring(" ".join(filter(None, found.get(key, ()))), dtype, sep=" ")

        # All trees' splits come first, and then all their leaves.
        leaves = read("num_leaves")
        splits, n_leaves = leaves - 1, int(leaves.sum())
        first_split, first_leaf = np.cumsum(splits) - splits, np.cumsum(leaves) - leaves
        first_leaf += splits.sum()
        tree = np.repeat(np.arange(len(leaves)), splits)
        left, right = (
            np.where(child < 0, first_leaf[tree] + ~child, first_split[tree] + child)
            for child in (read("left_child"), read("right_child"))
        )
        threshold, kind = read("threshold", float), read("decision_type")
        is_set, saw_gaps = kind & 1 > 0, kind >> 2 == 2
        gap_left = ~is_set & np.where(saw_gaps, kind & 2 > 0, threshold >= 0)
        set_size, members = np.zeros(len(kind) + n_leaves, int), np.zeros(0, int)
        if is_set.any():
            # Each tree counts its sets' 32-bit words from 0, and a set's threshold is its number.
            words = np.diff(read("cat_boundaries"))
            words, counts = words[words > 0], read("num_cat")
            packed = read("cat_threshold", np.int64).astype("<u4").view(np.uint8)
            bits = np.flatnonzero(np.unpackbits(packed, bitorder="little"))
            owner = np.repeat(np.arange(len(words)), words)[bits // 32]
            number = (np.cumsum(counts) - counts)[tree[is_set]] + threshold[is_set].astype(int)
            if not np.array_equal(number, np.arange(len(words))):
                raise ValueError("The sets of categories are not in the order of their splits.")
            members = bits - 32 * (np.cumsum(words) - words)[owner]
            set_size[np.flatnonzero(is_set)] = np.bincount(owner, minlength=len(words))
        nodes = Nodes(
            np.where(splits > 0, first_split, first_leaf),
            np.append(left, np.full(n_leaves, -1)),
            right,
            read("split_feature"),
            np.where(is_set, -np.inf, threshold),
            gap_left,
            np.append(np.zeros(len(kind)), read("leaf_value", float)).astype(leaf_type),
            set_size,
            members,
        )
        outputs, width = int(read("num_tree_per_iteration")[0]), int(read("max_feature_idx")[0]) + 1
        return cls.of(nodes, width, np.zeros(outputs), np.arange(len(leaves)) % outputs)

    def check_saved(self) -> None:
        kinds = {"base": "f", "is_split": "b", "threshold": "f", "gap_left": "b"}
        kinds |= dict.fromkeys(("output", "feature", "set_size", "members"), "u")
        for name, kind in (kinds | {"value": "f" if self.vectors is None else "u"}).items():
            array = getattr(self, name)
            _require(isinstance(array, np.ndarray) and array.ndim == 1, f"{name} is no vector")
            _require(array.dtype.kind == kind, f"{name} has the wrong type")
            _require(array.itemsize <= (4 if kind == "u" else 8), f"{name} has the wrong type")
        trees, splits = len(self.output), np.flatnonzero(self.is_split)
        _require(trees > 0 and len(self.is_split) == trees + 2 * len(splits), "nodes are missing")
        for name in ("feature", "threshold", "gap_left", "set_size"):
            _require(len(getattr(self, name)) == len(splits), f"{name} does not match the splits")
        _require(len(self.value) == trees + len(splits), "value does not match the leaves")
        _require(self.set_size.sum() == len(self.members), "members does not match the sets")
        _require(
            (splits < trees + 2 * np.arange(len(splits))).all(), "a node comes before its parent"
        )
        _require(len(self._levels()) <= MAX_DEPTH + 1, "a tree is too deep")
        _require(type(self.n_features) is int, "n_features is no whole number")
        _require((self.feature < self.n_features).all(), "a split reads an unknown column")
        _require(self.output.max() < len(self.base), "a tree adds to an unknown output")
        if (vectors := self.vectors) is not None:
            _require(isinstance(vectors, np.ndarray) and vectors.dtype.kind == "f", "bad vectors")
            _require(vectors.shape[1:] == self.base.shape, "vectors do not match the outputs")
            _require(self.value.max() < len(vectors), "a leaf names an unknown vector")

    def __call__(self, X: Any) -> Any:
        if X.shape[1] != self.n_features:
            raise ValueError(f"The trees read {self.n_features} columns, and got {X.shape[1]}.")
        return self._compiled(X.astype(float, copy=False))

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_compiled"}

    @cached_property
    def _compiled(self) -> onnx.Compiled:
        # A copy does the tracing, or the session would wait in a cycle for the garbage collector.
        return onnx.Compiled(Trees(**self.__getstate__())._trace)

    def _trace(self, X: onnx.Tensor) -> onnx.Tensor:
        if self.vectors is None:
            scores = self._ensemble(X, self.output, len(self.base))
            return scores + self.base if self.base.any() else scores
        # A leaf of the operator holds one number, so each tree answers with its vector's position.
        trees, vectors = len(self.output), self.vectors.astype(np.float32)
        found = self._ensemble(X, np.arange(trees), trees).astype(np.int64)
        scores, step = self.base, max(8, _LEAF_CELLS_A_ROW // len(self.base))
        for at in range(0, trees, step):
            scores = scores + onnx.take(vectors, found[:, at : at + step]).sum(axis=1, dtype=float)
        return scores

    def _ensemble(self, X: onnx.Tensor, targets: np.ndarray, n_targets: int) -> Any:
        """Add a `TreeEnsemble` operator in which tree `t` adds to the column `targets[t]`."""
        n_trees, is_leaf = len(self.output), ~self.is_split
        tree_of_level = [np.arange(n_trees)]
        for level in self._levels()[:-1]:
            tree_of_level.append(np.repeat(tree_of_level[-1][self.is_split[level]], 2))
        leaf_targets = targets[np.concatenate(tree_of_level)[is_leaf]]
        # The operator numbers splits and leaves separately.
        number = np.where(is_leaf, np.cumsum(is_leaf), np.cumsum(self.is_split)) - 1
        left, right = slice(n_trees, None, 2), slice(n_trees + 1, None, 2)

        # Every root must be a split, so a tree of one leaf gets a dummy split between that leaf
        # and a copy of it. With one leaf on both sides, ONNX Runtime 1.23 to 1.29 would read the
        # value of another tree.
        single = np.flatnonzero(is_leaf[:n_trees])
        originals, copies = number[single], len(self.value) + np.arange(len(single))
        roots = number[:n_trees].copy()
        roots[single] = len(self.feature) + np.arange(len(single))

        def with_dummies(values: np.ndarray, dtype: type, fill: int = 0) -> np.ndarray:
            return np.append(values, np.full(len(single), fill, values.dtype)).astype(dtype)

        optional: dict[str, Any] = {}
        if self.gap_left.any():
            missing_left = with_dummies(self.gap_left, int)
            optional["nodes_missing_value_tracks_true"] = onnx.Ints(missing_left)
        if len(self.members):
            ends = np.cumsum(self.set_size[self.set_size > 0], dtype=int)
            optional["membership_values"] = np.insert(self.members.astype(float), ends, np.nan)
        modes = np.where(self.set_size > 0, _BRANCH_MEMBER, _BRANCH_LEQ)
        return onnx.node(
            "TreeEnsemble",
            [X],
            float,
            (None, n_targets),
            n_targets=n_targets,
            tree_roots=onnx.Ints(roots),
            nodes_featureids=onnx.Ints(with_dummies(self.feature, int)),
            nodes_splits=with_dummies(in_double_precision(self.threshold), float),
            nodes_modes=with_dummies(modes, np.uint8),
            nodes_truenodeids=onnx.Ints(np.append(number[left], originals)),
            nodes_trueleafs=onnx.Ints(with_dummies(is_leaf[left], int, fill=1)),
            nodes_falsenodeids=onnx.Ints(np.append(number[right], copies)),
            nodes_falseleafs=onnx.Ints(with_dummies(is_leaf[right], int, fill=1)),
            leaf_targetids=onnx.Ints(np.append(leaf_targets, leaf_targets[originals])),
            leaf_weights=np.append(self.value, self.value[originals]).astype(float),
            **optional,
        )

    def _levels(self) -> list[slice]:
        """The nodes at each depth, up to one level more than is allowed."""
        levels = [slice(0, len(self.output))]
        while len(levels) < MAX_DEPTH + 2 and (splits := int(self.is_split[levels[-1]].sum())):
            levels.append(slice(levels[-1].stop, levels[-1].stop + 2 * splits))
        return levels


_LIGHTGBM_LINE = re.compile(
    r"\n(num_tree_per_iteration|max_feature_idx|num_leaves|num_cat|split_feature|threshold"
    r"|decision_type|left_child|right_child|leaf_value|cat_boundaries|cat_threshold)=(.*)"
)


def compact(values: np.ndarray) -> np.ndarray:
    """Whole numbers that are not negative, in the smallest type that holds them."""
    return values.astype(np.min_scalar_type(int(values.max(initial=0))))


def in_double_precision(threshold: np.ndarray) -> np.ndarray:
    """For each threshold, the largest double that rounds to no more than it."""
    if threshold.dtype == float:
        return threshold
    with np.errstate(over="ignore"):
        middle = (threshold.astype(float) + np.nextafter(threshold, np.inf)) / 2
        return np.where(
            middle.astype(threshold.dtype) > threshold, np.nextafter(middle, -np.inf), middle
        )


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(f"The trees are damaged: {fault}.")

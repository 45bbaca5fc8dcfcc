"""The arrays that every forest and booster is converted to, and their ONNX form."""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from autoflow import onnx
from autoflow.records import record

# ONNX Runtime builds a tree by recursion, so its depth must be limited.
MAX_DEPTH = 1_000
_BRANCH_LEQ, _BRANCH_MEMBER = 0, 6
# Leaf vectors are gathered for a few trees at a time, so that a row needs about this many values.
_MAX_GATHERED_PER_ROW = 2_048


class Nodes(NamedTuple):
    """Trees as libraries hold them: nodes in any order, linked to their children by index.

    `roots` has an entry for each tree, and `members` is as in `Trees`. The other arrays have an
    entry for each node. A leaf has a negative `left`.
    """

    roots: np.ndarray
    left: np.ndarray
    right: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    value: np.ndarray
    set_size: np.ndarray | None = None
    members: np.ndarray = np.zeros(0, np.uint8)

    @classmethod
    def joined(cls, parts: list[Nodes]) -> Nodes:
        """Concatenate several sets of trees, and shift their links to match."""
        sizes = [len(part.left) for part in parts]
        starts = np.cumsum(sizes) - sizes
        fields = (None if arrays[0] is None else np.concatenate(arrays) for arrays in zip(*parts))
        nodes = cls(*fields)  # type: ignore[arg-type]
        shift = np.repeat(starts, sizes)
        return nodes._replace(
            roots=nodes.roots + np.repeat(starts, [len(part.roots) for part in parts]),
            left=np.where(nodes.left < 0, -1, nodes.left + shift),
            right=nodes.right + shift,
        )

    def with_leaves(self, values: np.ndarray) -> Nodes:
        """Return a copy whose leaves, in their order, have these values."""
        value = np.zeros(len(self.left), values.dtype)
        value[self.left < 0] = values
        return self._replace(value=value)

    def breadth_first(self) -> np.ndarray:
        """Return the nodes' indices level by level, starting with the roots of all trees."""
        levels, n_visited = [], 0
        level = self.roots
        while len(level):
            levels.append(level)
            n_visited += len(level)
            if n_visited > len(self.left):
                raise ValueError("The nodes do not form trees.")
            splits = level[self.left[level] >= 0]
            level = np.column_stack([self.left[splits], self.right[splits]]).ravel()
        return np.concatenate(levels)


@record("trees")
@dataclass(frozen=True, eq=False)
class Trees:
    """A sum of trees, which maps (n_rows, n_features) values to (n_rows, n_outputs) raw scores.

    Nodes are stored level by level, starting with the roots of all trees. With `n` trees, the
    children of the `k`th split are the nodes `n + 2k` (left) and `n + 2k + 1` (right). So no links
    are stored, and a damaged file cannot hold a bad one.
    """

    n_features: int
    # (n_outputs,): the score before any tree is added.
    base: np.ndarray
    # (n_trees,): the output that each tree adds to.
    output: np.ndarray
    # (n_nodes,)
    is_split: np.ndarray
    # (n_splits,): a value goes left if, rounded to the dtype of `threshold`, it is at most that.
    feature: np.ndarray
    threshold: np.ndarray
    # (n_splits,): whether a missing value goes left.
    gap_left: np.ndarray
    # (n_splits,): if above 0, the split is categorical, and a value goes left if it is in the
    # split's set. `members` holds all sets, one after another.
    set_size: np.ndarray
    members: np.ndarray
    # (n_leaves,): what the leaf adds. With `vectors`, it is the row there that the leaf adds.
    value: np.ndarray
    # (n_distinct_leaves, n_outputs)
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
        """Convert linked nodes. By default, every tree adds to the first output."""
        order = nodes.breadth_first()
        is_split = nodes.left[order] >= 0
        splits, value = order[is_split], nodes.value[order[~is_split]]
        sizes, members = np.zeros(len(splits), int), nodes.members
        if nodes.set_size is not None:
            # Each set moves with its split.
            sizes = nodes.set_size[splits]
            shift = np.cumsum(nodes.set_size)[splits] - np.cumsum(sizes)
            members = members[np.arange(sizes.sum()) + np.repeat(shift, sizes)]
        return cls(
            n_features,
            np.asarray(base, float),
            compact(np.zeros(len(nodes.roots), int) if output is None else output),
            is_split,
            compact(nodes.feature[splits]),
            nodes.threshold[splits],
            nodes.missing_left[splits].astype(bool),
            compact(sizes),
            compact(members),
            value if vectors is None else compact(value),
            vectors,
        )

    @classmethod
    def from_lightgbm(cls, text: str, leaf_type: type = np.float32) -> Trees:
        """Read a model in LightGBM's text format. The trees give its raw scores."""
        model = _LightGBMText(text)
        nodes = model.nodes(leaf_type)
        n_outputs = int(model.read("num_tree_per_iteration")[0])
        n_features = int(model.read("max_feature_idx")[0]) + 1
        output = np.arange(len(nodes.roots)) % n_outputs
        return cls.of(nodes, n_features, np.zeros(n_outputs), output)

    def check_saved(self) -> None:
        kinds = {"base": "f", "is_split": "b", "threshold": "f", "gap_left": "b"}
        kinds |= dict.fromkeys(("output", "feature", "set_size", "members"), "u")
        kinds["value"] = "f" if self.vectors is None else "u"
        for name, kind in kinds.items():
            array = getattr(self, name)
            _require(isinstance(array, np.ndarray) and array.ndim == 1, f"{name} is not a vector")
            _require(array.dtype.kind == kind, f"{name} has the wrong type")
            _require(array.itemsize <= (4 if kind == "u" else 8), f"{name} has the wrong type")
        splits = np.flatnonzero(self.is_split)
        n_trees, n_splits = len(self.output), len(splits)
        _require(n_trees > 0 and len(self.is_split) == n_trees + 2 * n_splits, "nodes are missing")
        for name in ("feature", "threshold", "gap_left", "set_size"):
            _require(len(getattr(self, name)) == n_splits, f"{name} does not match the splits")
        _require(len(self.value) == n_trees + n_splits, "value does not match the leaves")
        _require(self.set_size.sum() == len(self.members), "members does not match the sets")
        left_children = n_trees + 2 * np.arange(n_splits)
        _require((splits < left_children).all(), "a node comes before its parent")
        _require(len(self._levels()) <= MAX_DEPTH + 1, "a tree is too deep")
        _require(type(self.n_features) is int, "n_features is not an integer")
        _require((self.feature < self.n_features).all(), "a split reads an unknown column")
        _require(self.output.max() < len(self.base), "a tree adds to an unknown output")
        if (vectors := self.vectors) is not None:
            is_float = isinstance(vectors, np.ndarray) and vectors.dtype.kind == "f"
            _require(is_float, "vectors has the wrong type")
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
        # A copy is traced. Otherwise a reference cycle would keep the session's memory alive.
        return onnx.Compiled(Trees(**self.__getstate__())._trace)

    def _trace(self, X: onnx.Tensor) -> onnx.Tensor:
        n_trees, n_outputs = len(self.output), len(self.base)
        if self.vectors is None:
            scores = self._ensemble(X, self.output, n_outputs)
            return scores + self.base if self.base.any() else scores
        # A leaf of the operator holds one number, so each tree gives the index of its vector.
        indices = self._ensemble(X, np.arange(n_trees), n_trees).astype(np.int64)
        scores, vectors = self.base, self.vectors.astype(np.float32)
        batch = max(8, _MAX_GATHERED_PER_ROW // n_outputs)
        for start in range(0, n_trees, batch):
            leaves = onnx.take(vectors, indices[:, start : start + batch])
            scores = scores + leaves.sum(axis=1, dtype=float)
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

        # Every root must be a split, so a tree of one leaf gets a dummy with it on both sides.
        single = np.flatnonzero(is_leaf[:n_trees])
        roots = number[:n_trees].copy()
        roots[single] = len(self.feature) + np.arange(len(single))

        def with_dummies(values: np.ndarray, dtype: type, fill: int = 0) -> np.ndarray:
            return np.append(values, np.full(len(single), fill, values.dtype)).astype(dtype)

        # Both have the shape (2, splits): a row for the left children, and one for the right.
        children = np.array([np.append(number[side], number[single]) for side in (left, right)])
        to_leaf = np.array([with_dummies(is_leaf[side], int, fill=1) for side in (left, right)])

        # Older versions of ONNX Runtime take a root for a leaf, and add another tree's value, if
        # its children have the same number, even where one is a leaf and the other a split.
        # So the leaf of such a root is replaced by a copy, whose number no other node has.
        misread = roots[children[0, roots] == children[1, roots]]
        originals = children[0, misread]
        children[to_leaf[1, misread], misread] = len(self.value) + np.arange(len(misread))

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
            nodes_truenodeids=onnx.Ints(children[0]),
            nodes_trueleafs=onnx.Ints(to_leaf[0]),
            nodes_falsenodeids=onnx.Ints(children[1]),
            nodes_falseleafs=onnx.Ints(to_leaf[1]),
            leaf_targetids=onnx.Ints(np.append(leaf_targets, leaf_targets[originals])),
            leaf_weights=np.append(self.value, self.value[originals]).astype(float),
            **optional,
        )

    def _levels(self) -> list[slice]:
        """Return the range of nodes at each depth. It stops one level past `MAX_DEPTH`."""
        levels = [slice(0, len(self.output))]
        while len(levels) < MAX_DEPTH + 2 and (n_splits := int(self.is_split[levels[-1]].sum())):
            levels.append(slice(levels[-1].stop, levels[-1].stop + 2 * n_splits))
        return levels


class _LightGBMText:
    """Reads LightGBM's text format for all trees at once, which is far quicker than its JSON."""

    _LINE = re.compile(
        r"\n(num_tree_per_iteration|max_feature_idx|num_leaves|num_cat|split_feature|threshold"
        r"|decision_type|left_child|right_child|leaf_value|cat_boundaries|cat_threshold)=(.*)"
    )

    def __init__(self, text: str) -> None:
        self._lines: dict[str, list[str]] = {}
        for key, line in self._LINE.findall(text, 0, text.index("end of trees")):
            self._lines.setdefault(key, []).append(line)

    def read(self, key: str, dtype: type = int) -> np.ndarray:
        """Return the numbers that all trees have under `key`, concatenated."""
        return np.fromstring(" ".join(filter(None, self._lines.get(key, ()))), dtype, sep=" ")

    def nodes(self, leaf_type: type) -> Nodes:
        """Return the splits of all trees, followed by the leaves of all trees."""
        leaf_counts = self.read("num_leaves")
        split_counts = leaf_counts - 1
        n_leaves, n_splits = int(leaf_counts.sum()), int(split_counts.sum())
        first_split = np.cumsum(split_counts) - split_counts
        first_leaf = n_splits + np.cumsum(leaf_counts) - leaf_counts
        tree = np.repeat(np.arange(len(leaf_counts)), split_counts)
        # A negative child is the bitwise complement of a leaf's number.
        left, right = (
            np.where(child < 0, first_leaf[tree] + ~child, first_split[tree] + child)
            for child in (self.read("left_child"), self.read("right_child"))
        )
        threshold, flags = self.read("threshold", float), self.read("decision_type")
        is_set, default_left, saw_missing = (flags & 1) > 0, (flags & 2) > 0, (flags >> 2) == 2
        # If a column had no missing values in training, LightGBM reads one as zero.
        missing_left = ~is_set & np.where(saw_missing, default_left, threshold >= 0)
        set_size, members = np.zeros(n_splits + n_leaves, int), np.zeros(0, int)
        if is_set.any():
            sizes, members = self._category_sets(tree[is_set], threshold[is_set].astype(int))
            set_size[np.flatnonzero(is_set)] = sizes
        return Nodes(
            np.where(split_counts > 0, first_split, first_leaf),
            np.append(left, np.full(n_leaves, -1)),
            right,
            self.read("split_feature"),
            np.where(is_set, -np.inf, threshold),
            missing_left,
            np.append(np.zeros(n_splits), self.read("leaf_value", float)).astype(leaf_type),
            set_size,
            members,
        )

    def _category_sets(self, tree: np.ndarray, number: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the sets' sizes and members, given each set's tree and its number in that tree."""
        # A set is a bitset of 32-bit words. Each tree's boundaries start again from 0.
        word_counts = np.diff(self.read("cat_boundaries"))
        word_counts = word_counts[word_counts > 0]
        n_sets, sets_per_tree = len(word_counts), self.read("num_cat")
        first_set = np.cumsum(sets_per_tree) - sets_per_tree
        if not np.array_equal(first_set[tree] + number, np.arange(n_sets)):
            raise ValueError("The sets of categories are not in the order of their splits.")
        packed = self.read("cat_threshold", np.int64).astype("<u4").view(np.uint8)
        bits = np.flatnonzero(np.unpackbits(packed, bitorder="little"))
        set_of_bit = np.repeat(np.arange(n_sets), word_counts)[bits // 32]
        first_word = np.cumsum(word_counts) - word_counts
        return np.bincount(set_of_bit, minlength=n_sets), bits - 32 * first_word[set_of_bit]


def compact(values: np.ndarray) -> np.ndarray:
    """Cast non-negative integers to the smallest dtype that holds them."""
    return values.astype(np.min_scalar_type(int(values.max(initial=0))))


def in_double_precision(threshold: np.ndarray) -> np.ndarray:
    """Return, for each threshold, the largest double that rounds to no more than it."""
    if threshold.dtype == float:
        return threshold
    with np.errstate(over="ignore"):
        midpoint = (threshold.astype(float) + np.nextafter(threshold, np.inf)) / 2
        rounds_up = midpoint.astype(threshold.dtype) > threshold
        return np.where(rounds_up, np.nextafter(midpoint, -np.inf), midpoint)


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(f"The trees are damaged: {fault}.")

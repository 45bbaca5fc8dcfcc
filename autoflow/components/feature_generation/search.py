"""Generates hundreds of features, screens them on a base model's residuals, and keeps a few."""

from __future__ import annotations

import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from autoflow.components.base.category_step import NumberCoder
from autoflow.components.base.component import STEP, choice, component, loguniform
from autoflow.components.base.ragged import Ragged
from autoflow.components.base.step import MAX_CELLS, TableStep, own_numbers
from autoflow.components.feature_generation.generators import (
    PRODUCT,
    RATIO,
    SUM,
    Crosses,
    Formulas,
    Groups,
    Term,
    group_means,
)
from autoflow.components.feature_generation.like_columns import MAX_COLUMNS, like_named
from autoflow.components.feature_generation.screening import (
    Screen,
    binned,
    inner_folds,
    is_dense,
    target_columns,
    weighted_targets,
)
from autoflow.manager.profile import Profile
from autoflow.manager.table import NUMBER, NUMERIC, STRING, Block, Column, Selection, Table, merge
from autoflow.task.target import Target

Candidate = TypeVar("Candidate")
Formula = tuple[int, tuple[Term, ...]]

_BEAM_WIDTH = 8
# The greedy selection looks at this many times as many candidates as it keeps.
_SHORT_LIST = 4
_MAX_KEYS = 12
_MAX_GROUPED = 8
_MAX_LIKE_SETS = 4
# So many of the best sums take further columns, each of which must raise the gain by this factor.
_GROWN_SUMS, _GAIN_OF_A_TERM = 2, 1.1
# Gains are z-scores. A feature of categories must gain more, since it stores a look-up table.
_MIN_GAIN = 1.0
_MIN_LOOKUP_GAIN = 2.0


@component(
    "feature.search",
    STEP,
    title="searched combinations",
    takes=is_dense,
    emits=NUMBER,
    reads_target=True,
    space={
        "max_arithmetic": loguniform(4, 64),
        "max_crosses": loguniform(2, 24),
        "order": choice(3, 2),
        "first_rounds": loguniform(6, 100),
    },
)
class FeatureSearch(TableStep):
    """Replaces its input by the best of many arithmetic, crossed and grouped features."""

    max_arithmetic: int = 24
    max_crosses: int = 8
    max_grouped: int = 4
    order: int = 3
    max_columns: int = 14
    first_rounds: int = 12

    learnt = {
        "numbers_": "the numbers that its features read, in the form of `taken_`",
        "strings_": "the categories that they read",
        "codes_": "the whole numbers that they read as categories",
        "coder_": "the known values of those",
        "sizes_": "for each of the categories and then of those, the code of unknown levels",
        "formulas_": "the arithmetic features",
        "groups_": "the grouped features",
        "crosses_": "the crossed features",
        "columns_": "the columns that it makes, in that order",
    }

    def check(self) -> None:
        if self.order not in (2, 3):
            raise ValueError(f"order is 2 or 3, the most columns in a cross, not {self.order!r}.")

    def _learn(self, table: Table, target: Target | None, seed: int) -> Sequence[Block]:
        assert target is not None
        # Half of the time is left for the learner.
        self._until = (time.monotonic() + self.deadline) / 2
        screen = Screen.of(table, target, self.first_rounds, seed)
        number_columns, key_columns = self._choose_columns(table, screen)
        numbers, codes = self._numbers(table), self._codes(table)
        sums = weighted_targets(target_columns(target), target)
        most = MAX_CELLS // 16 // table.rows
        self.formulas_ = self.groups_ = self.crosses_ = None
        columns: list[Column] = []
        if formulas := self._best_formulas(numbers, screen, min(self.max_arithmetic, most)):
            self.formulas_ = Formulas.of(formulas)
            columns += [self._formula_column(*formula, number_columns) for formula in formulas]
        if grouped := self._best_groups(numbers, codes, screen):
            means = Ragged.of([group_means(numbers[:, n], codes[:, k]) for n, k, _ in grouped])
            number_at, key_at, kinds = map(np.array, zip(*grouped))
            self.groups_ = Groups(number_at, key_at, kinds, means)
            for n, k, is_distance in grouped:
                number, key = number_columns[n], key_columns[k]
                what = "above_mean" if is_distance else "mean"
                columns.append(self._made(f"{number.name}_{what}_by_{key.name}", number, key))
        parts = self._computed(numbers, codes)
        outputs = sums.shape[1] - 1
        most = min(math.ceil(2 * self.max_crosses / (outputs + 1)), most // outputs)
        if crosses := self._best_crosses(codes, screen, most):
            folds = list(inner_folds(target, seed))
            self.crosses_, crossed = Crosses.learn(crosses, codes, sums, folds)
            parts.append(crossed)
            for parents in ([key_columns[at] for at in cross] for cross in crosses):
                name = "&".join(parent.name for parent in parents)
                columns += [self._made(f"{name}_target{at}", *parents) for at in range(outputs)]
        self.columns_ = tuple(columns)
        if not (grouped or crosses):
            self._forget_categories()
        return [Block(NUMBER, self.columns_, np.hstack(parts))] if parts else []

    def _apply(self, table: Table) -> Sequence[Block]:
        parts = self._computed(self._numbers(table), self._codes(table))
        return [Block(NUMBER, self.columns_, np.hstack(parts))] if parts else []

    def _computed(self, numbers: Any, codes: Any) -> list[Any]:
        parts = [self.formulas_(numbers)] if self.formulas_ else []
        parts += [self.groups_(numbers, codes)] if self.groups_ else []
        return parts + ([self.crosses_(codes)] if self.crosses_ else [])

    def _choose_columns(self, table: Table, screen: Screen) -> tuple[list[Column], list[Column]]:
        """Pick the numbers and the categories that matter most to the base model.

        A category is credited with the importance of its encodings.
        """
        importance_of: dict[str, float] = {}
        for column, gain in zip(table.columns, screen.importance):
            for source in column.sources:
                importance_of[source] = importance_of.get(source, 0) + gain / len(column.sources)

        def importance(columns: Iterable[Column]) -> float:
            return sum(importance_of[source] for column in columns for source in column.sources)

        def columns_that(keep: Callable[[str, Any], bool]) -> list[Column]:
            return table.select(table.where(lambda b, c: keep(b.kind, c.profile))).columns

        def best(count: int, columns: list[Column]) -> set[str]:
            return {c.lineage for c in sorted(columns, key=lambda c: -importance([c]))[:count]}

        every = columns_that(own_numbers)
        like = [[every[at] for at in own] for own in like_named([c.name for c in every])]
        like = sorted(like, key=lambda columns: -importance(columns))[:_MAX_LIKE_SETS]
        leading = best(self.max_columns, every)
        read = leading.union(column.lineage for columns in like for column in columns)
        self.numbers_ = table.where(
            lambda b, c: own_numbers(b.kind, c.profile) and c.lineage in read
        )
        numbers = table.select(self.numbers_).columns
        position = {column.lineage: at for at, column in enumerate(numbers)}
        self._leading = sorted(position[lineage] for lineage in leading)
        self._like = [[position[column.lineage] for column in columns] for columns in like]
        keys = best(_MAX_KEYS, columns_that(_is_key))

        def is_key(block: Block, column: Column) -> bool:
            return _is_key(block.kind, column.profile) and column.lineage in keys

        self.strings_: Selection = table.where(lambda b, c: b.kind == STRING and is_key(b, c))
        self.codes_: Selection = table.where(lambda b, c: b.kind in NUMERIC and is_key(b, c))
        strings, codes = table.select(self.strings_), table.select(self.codes_)
        self.coder_ = NumberCoder.of(merge(codes.blocks)) if self.codes_ else None
        self.sizes_ = np.zeros(0, int)
        if self.strings_ or self.codes_:
            self.sizes_ = self._coded(table).max(axis=0) + 1
        return numbers, strings.columns + codes.columns

    @property
    def _beam_width(self) -> int:
        """How many of the best pairs are extended by a third column."""
        return _BEAM_WIDTH if self.order > 2 else 0

    def _forget_categories(self) -> None:
        self.strings_, self.codes_, self.coder_, self.sizes_ = (), (), None, np.zeros(0, int)

    def _numbers(self, table: Table) -> Any:
        return merge(table.select(self.numbers_).blocks).values if self.numbers_ else None

    def _codes(self, table: Table) -> Any:
        return np.minimum(self._coded(table), self.sizes_) if len(self.sizes_) else None

    def _coded(self, table: Table) -> Any:
        """Return the categories' codes, shifted so that 0 stands for a missing value."""
        blocks = list(table.select(self.strings_).blocks)
        if self.coder_:
            blocks.append(self.coder_(merge(table.select(self.codes_).blocks)))
        return merge(blocks).values.astype(np.int64) + 1

    def _best_formulas(self, numbers: Any, screen: Screen, most: int) -> list[Formula]:
        if numbers is None or not most:
            return []
        columns = np.ascontiguousarray(numbers[screen.rows].T, float)
        spreads = list(map(_spread, columns))

        def value_of(formula: Formula) -> np.ndarray:
            value = columns[formula[0]]
            for term in formula[1]:
                value = term(value, columns[term.column])
            return value

        def extensions(formula: Formula, others: Iterable[int]) -> Iterator[Formula]:
            first, terms = formula
            spread = _spread(value_of(formula))
            for at in others:
                # Columns of like size may share a unit. Others are weighed by their spread.
                factor = spread / spreads[at]
                factor = 1.0 if 1 / 4 < factor < 4 else float(f"{factor:.3g}")
                options = (SUM, factor), (SUM, -factor), (PRODUCT, 0.0), (RATIO, 0.0)
                yield from ((first, (*terms, Term(op, at, by))) for op, by in options)

        def groups_of(formula: Formula) -> np.ndarray:
            return binned(value_of(formula))

        def grown(total: Formula, gain: float) -> dict[Formula, float]:
            """Add columns to a sum, one by one, for as long as each raises its gain."""
            first, terms = total
            if len(terms) + 1 >= MAX_COLUMNS:
                return {total: gain}
            unused = set(range(len(columns))) - {first, *(term.column for term in terms)}
            longer = ((first, (*terms, Term(SUM, at, 1.0))) for at in sorted(unused))
            tried = self._screened(longer, groups_of, screen)
            best = max(tried, key=tried.__getitem__, default=None)
            if best is None or tried[best] < _GAIN_OF_A_TERM * max(gain, _MIN_GAIN):
                return {total: gain}
            return grown(best, tried[best])

        leading = self._leading
        totals = ((first, tuple(Term(SUM, at, 1.0) for at in rest)) for first, *rest in self._like)
        pairs = (f for n, at in enumerate(leading) for f in extensions((at, ()), leading[:n]))
        with np.errstate(all="ignore"):
            gains_of_totals = self._screened(totals, groups_of, screen)
            gains = self._screened(pairs, groups_of, screen)
            for pair in _select_greedily(gains, groups_of, screen, self._beam_width, _MIN_GAIN):
                others = (at for at in leading if at not in (pair[0], pair[1][0].column))
                gains |= self._screened(extensions(pair, others), groups_of, screen)
            sums = sorted(filter(_is_plain_sum, gains), key=gains.__getitem__, reverse=True)
            for total in sums[: _GROWN_SUMS if self.order > 2 else 0]:
                gains |= grown(total, gains[total])
            gains |= gains_of_totals
            return _select_greedily(gains, groups_of, screen, most, _MIN_GAIN)

    def _best_groups(self, numbers: Any, codes: Any, screen: Screen) -> list[tuple[int, int, bool]]:
        if numbers is None or codes is None or not self.max_grouped:
            return []
        numbers, codes = (
            np.asfortranarray(numbers[screen.rows]),
            np.asfortranarray(codes[screen.rows]),
        )

        def groups_of(feature: tuple[int, int, bool]) -> np.ndarray:
            values, keys = numbers[:, feature[0]], codes[:, feature[1]]
            means = group_means(values, keys)[keys]
            return binned(values - means if feature[2] else means)

        keys = np.argsort(-self.sizes_, kind="stable")[:_MAX_GROUPED].tolist()
        features = itertools.product(self._leading, keys, (True, False))
        gains = self._screened(features, groups_of, screen)
        return _select_greedily(gains, groups_of, screen, self.max_grouped, _MIN_LOOKUP_GAIN)

    def _best_crosses(self, codes: Any, screen: Screen, most: int) -> list[tuple[int, ...]]:
        if codes is None or not most:
            return []
        columns, sizes = np.ascontiguousarray(codes[screen.rows].T), self.sizes_ + 1

        def groups_of(cross: tuple[int, ...]) -> np.ndarray:
            keys = np.ravel_multi_index(tuple(columns[list(cross)]), sizes[list(cross)])
            return keys if keys.max() < len(keys) else pd.factorize(keys)[0]

        every = range(len(columns))
        crosses = itertools.chain(*(itertools.combinations(every, order) for order in (1, 2)))
        gains = self._screened(crosses, groups_of, screen)
        pairs = {cross: gain for cross, gain in gains.items() if len(cross) == 2}
        beam = _select_greedily(pairs, groups_of, screen, self._beam_width, _MIN_LOOKUP_GAIN)
        triples = {tuple(sorted((*pair, at))) for pair in beam for at in every if at not in pair}
        # Keys are compared in double precision.
        exact = (own for own in sorted(triples) if sizes[list(own)].prod(dtype=float) < 2**52)
        gains |= self._screened(exact, groups_of, screen)
        return _select_greedily(gains, groups_of, screen, most, _MIN_LOOKUP_GAIN)

    def _screened(
        self,
        candidates: Iterable[Candidate],
        groups_of: Callable[[Candidate], np.ndarray],
        screen: Screen,
    ) -> dict[Candidate, float]:
        in_time = itertools.takewhile(lambda _: time.monotonic() < self._until, candidates)
        return {candidate: screen.gain(groups_of(candidate)) for candidate in in_time}

    def _formula_column(self, first: int, terms: Sequence[Term], columns: list[Column]) -> Column:
        name = columns[first].name
        for at, term in enumerate(terms):
            is_clear = not at or terms[at - 1].operation == term.operation == SUM
            name = term.as_text(name if is_clear else f"({name})", columns[term.column].name)
        return self._made(name, columns[first], *(columns[term.column] for term in terms))


def _select_greedily(
    gains: dict[Candidate, float],
    groups_of: Callable[[Candidate], np.ndarray],
    screen: Screen,
    most: int,
    min_gain: float,
) -> list[Candidate]:
    """Pick candidates one by one, each for what the earlier ones leave unexplained."""
    best = sorted(gains, key=gains.__getitem__, reverse=True)[: _SHORT_LIST * most]
    waiting = {own: gains[own] for own in best if gains[own] > min_gain}
    groups = {own: groups_of(own) for own in waiting}
    kept: list[Candidate] = []
    while waiting and len(kept) < most:
        # Gains seldom grow, so only the leader's gain is recomputed.
        leader = max(waiting, key=waiting.__getitem__)
        gain = waiting[leader] = screen.gain(groups[leader])
        if gain >= max(waiting.values()):
            kept.append(leader)
            del waiting[leader]
            screen = screen.without(groups[leader])
    return kept


def _is_plain_sum(formula: Formula) -> bool:
    return all(term.operation == SUM and term.factor == 1 for term in formula[1])


def _is_key(kind: str, profile: Profile | None) -> bool:
    if kind == STRING:
        return profile is None or profile.cardinality <= profile.rows / 2
    return (
        kind == NUMBER
        and profile is not None
        and (profile.may_be_codes or profile.cardinality == 2)
    )


def _spread(values: np.ndarray) -> float:
    known = values[:2_000][np.isfinite(values[:2_000])]
    return float(np.abs(known - known.mean()).mean() or 1) if len(known) else 1.0

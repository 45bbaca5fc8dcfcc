"""Scores the ensemble in each situation, with a spread and a baseline."""

from __future__ import annotations

import math
import warnings
from collections.abc import Hashable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from autoflow.exceptions import AutoFlowWarning, LeakWarning
from autoflow.manager.problem import Problem
from autoflow.model.situations import Situation
from autoflow.task.metric import Metric
from autoflow.task.situations import LATER, LIKE_THESE, NEW_ENTITY
from autoflow.task.target import Target
from autoflow.task.validation import Validation
from autoflow.training.structure import Structure

_BLOCKS = 20
_ROWS_IN_ALL_BLOCKS = 10_000
# An entity's own class shares are drawn towards those of all rows as if by this many rows.
_SMOOTHING = 2.0
_MOST_CLASSES_TO_TRY = 2
# Two situations differ much if the error is this many times larger, and beyond both spreads.
_TIMES_THE_ERROR = 1.2
_SPREADS = 1.5
_HIGH_CORRELATION = 0.6


class Validated(NamedTuple):
    """The ensemble's predictions for rows that it had not seen. No row is here twice."""

    rows: np.ndarray
    # Of shape (rows, outputs).
    predicted: np.ndarray
    # Each row's position in the classes, as the model would decide it.
    decided: np.ndarray
    # For each row, the place in `trained_on` of the rows that its models had seen.
    folds: np.ndarray
    trained_on: tuple[np.ndarray, ...]

    def where(self, mask: np.ndarray) -> Validated:
        rows, predicted, decided, folds = (array[mask] for array in self[:4])
        return Validated(rows, predicted, decided, folds, self.trained_on)


def score_situations(
    validated: Mapping[str, Validated | None],
    metric: Metric,
    problem: Problem,
    structure: Structure,
) -> tuple[Situation, ...]:
    """Score each kind of situation. None stands for one that there was no time to measure."""
    entity = structure.entity.label if structure.entity else problem.named.get("groups", "group")
    situations = {}
    for kind in (LIKE_THESE, LATER, NEW_ENTITY):
        if kind not in validated:
            continue
        name, found = f"new {entity}" if kind == NEW_ENTITY else kind, validated[kind]
        if found is None:
            situations[kind] = Situation(name, math.nan, math.nan, math.nan, 0)
            continue
        is_forward = kind == LATER or metric.target.times is not None
        baseline = _baseline(found, metric, is_forward)
        spread = _spread(found, metric, is_forward)
        situations[kind] = Situation(name, _score(found, metric), spread, baseline, len(found.rows))
    _warn_of_differences(situations, metric, problem, structure, entity)
    return tuple(situations.values())


def _score(found: Validated, metric: Metric) -> float:
    if metric.counts_labels:
        return metric(np.eye(found.predicted.shape[1])[found.decided], found.rows)
    return metric(found.predicted, found.rows)


def _spread(found: Validated, metric: Metric, is_forward: bool) -> float:
    """Return the standard deviation of the difference to the score on as many other rows.

    For later rows, it is at least the standard deviation between periods.
    """
    validation = metric.target.validation.take(found.rows)
    units = np.arange(len(found.rows)) if validation.clusters is None else validation.clusters
    units = np.unique(units, return_inverse=True)[1]
    # This is a jackknife over blocks of units. Of many rows, only a share is in any block.
    share = min(1.0, max(_ROWS_IN_ALL_BLOCKS / len(units), 10 * _BLOCKS / (units.max() + 1)))
    blocks = np.random.default_rng(0).permutation(units.max() + 1)[units] % round(_BLOCKS / share)
    some, blocks = found.where(blocks < _BLOCKS), blocks[blocks < _BLOCKS]
    scores = _finite(_score(some.where(blocks != at), metric) for at in np.unique(blocks))
    if len(scores) < 2:
        return math.nan
    spread = math.sqrt(2 * share * (len(scores) - 1) * scores.var())
    if is_forward:
        times = validation.dates if validation.times is None else validation.times
        periods = Validation(times).units(len(units))
        scores = _finite(_score(found.where(periods == at), metric) for at in np.unique(periods))
        spread = max(spread, scores.std(ddof=1) if len(scores) > 1 else 0)
    return float(spread)


def _finite(scores: Iterator[float]) -> np.ndarray:
    return np.array([score for score in scores if math.isfinite(score)])


def _baseline(found: Validated, metric: Metric, is_forward: bool) -> float:
    """Return the score of the best naive rule, which knows only what the fold's models knew."""
    target = metric.target
    trained = [target.take(rows) for rows in found.trained_on]
    # Constants that differ from fold to fold would pass for a ranking, so one serves all folds.
    constant = (trained[found.folds.min()] if is_forward else target).best_constant()
    guesses = [np.tile(constant, (len(found.rows), 1))]
    if is_forward and not target.n_classes:
        guesses[0] = np.array([known.best_constant() for known in trained])[found.folds]
    if metric.counts_labels and target.n_classes <= _MOST_CLASSES_TO_TRY:
        guesses.append(guesses[0][:, ::-1] + 1e-9 * (np.arange(2) != constant.argmax()))
    entities = target.validation.entities
    codes = target.validation.groups if entities is None else entities
    if codes is not None:
        own = np.repeat(guesses[0][None], 1 + (is_forward and not target.n_classes), axis=0)
        for fold in np.unique(found.folds):
            here, known = found.folds == fold, codes[found.trained_on[fold]]
            for guess, table in zip(own, _by_entity(trained[fold], known, codes.max() + 1)):
                values = table[codes[found.rows[here]]]
                guess[here] = np.where(np.isnan(values), guess[here], values)
        guesses += list(own)
    scores = _finite(metric(target.task.bounded(guess), found.rows) for guess in guesses)
    return float(scores.max()) if len(scores) else math.nan


def _by_entity(known: Target, codes: np.ndarray, size: int) -> Iterator[np.ndarray]:
    """Yield each entity's mean target, and then its last, as (size, outputs). NaN if it is new."""
    counts = np.bincount(codes, minlength=size)[:, None]
    sums = np.column_stack([np.bincount(codes, column, size) for column in known.as_matrix().T])
    smoothing = _SMOOTHING if known.n_classes else 0
    totals = np.where(counts > 0, counts + smoothing, np.nan)
    yield (sums + smoothing * known.best_constant()) / totals
    order = np.argsort(known.validation.dates if known.times is None else known.times)  # type: ignore[arg-type]
    last = np.full((size, 1), np.nan)
    last[codes[order], 0] = known.values[order]
    yield last


def _warn_of_differences(
    situations: Mapping[str, Situation],
    metric: Metric,
    problem: Problem,
    structure: Structure,
    entity: Hashable,
) -> None:
    """Raise one warning at most."""
    scored = {kind: found for kind, found in situations.items() if math.isfinite(found.score)}
    if not scored:
        return
    best = max(scored.values(), key=lambda found: found.score)
    # Whoever passes groups has asked for the score on new ones.
    worse = [
        kind
        for kind, found in scored.items()
        if _is_much_worse(found, best) and (kind != NEW_ENTITY or problem.groups is None)
    ]
    is_shuffled = problem.target.times is None
    if is_shuffled and structure.entity and structure.entity.correlation >= _HIGH_CORRELATION:
        # A few new entities may be too few to show it, but knowing one is most of the answer.
        worse.append(NEW_ENTITY)
    if not worse and not structure.has_unnamed_overlap:
        return
    places = {LIKE_THESE: LIKE_THESE, LATER: LATER, NEW_ENTITY: f"a new {entity!r}"}
    figures = ", ".join(f"{found.score:.4g} for {places[kind]}" for kind, found in scored.items())
    sentences = [f"The {metric.name} is {figures} (see validation_)."]
    if structure.has_unnamed_overlap:
        sentences.insert(
            0,
            f"The rows of one {entity!r} share their outcomes from one {structure.date_column!r} "
            f"to the next, which would flatter the score. So each {entity!r} was kept in one fold.",
        )
    else:
        sentences.insert(0, "The model may be much better on some rows than on others.")
    if is_shuffled and (LATER in worse or structure.has_unnamed_overlap):
        sentences.append(f"If it is for later rows, pass time_column={structure.date_column!r}.")
    if NEW_ENTITY in worse and not structure.has_unnamed_overlap:
        sentences.append(f"If it is only for new ones, pass groups={entity!r}.")
    is_leak = is_shuffled and (NEW_ENTITY in worse or structure.has_unnamed_overlap)
    warnings.warn(" ".join(sentences), LeakWarning if is_leak else AutoFlowWarning, stacklevel=2)


def _is_much_worse(found: Situation, best: Situation) -> bool:
    """A score is an error with a minus sign, or else a figure that is 1 at best."""
    if not best.score - found.score > _SPREADS * math.hypot(best.std, found.std):
        return False
    if best.score <= 0:
        return found.score < _TIMES_THE_ERROR * best.score
    has_more_error = 1 - found.score > _TIMES_THE_ERROR * max(1 - best.score, 0.05)
    return has_more_error or _TIMES_THE_ERROR * found.score < best.score

"""The target and the sample weights: checked once, then held as plain arrays."""

from __future__ import annotations

import warnings
from dataclasses import replace
from unicodedata import normalize

import numpy as np
import pandas as pd

from autoflow.exceptions import DataWarning
from autoflow.io.limits import MAX_CLASSES
from autoflow.io.numbers import MISSING_MARKS
from autoflow.manager.cells import to_numbers
from autoflow.manager.codebook import Codebook, count_values, spellings
from autoflow.manager.missing_codes import find_missing_codes, name_codes
from autoflow.manager.numbers import NumberStyle
from autoflow.manager.profiling import profile_column
from autoflow.manager.table import LARGEST
from autoflow.task.target import Target
from autoflow.task.task import CLASSIFICATION, REGRESSION, Task
from autoflow.warning_filters import silenced

# Whole numbers with more distinct values than this are taken for a quantity.
MAX_INFERRED_CLASSES = 20
_MARKS = MISSING_MARKS | {"N/a", "n.a.", "N.A.", "#NA", "Null", "#DIV/0!", "#VALUE!", "#REF!"}


def infer_task(y: pd.Series) -> str:
    with silenced():
        profile = profile_column(y, "target")
    may_be_labels = profile.whole or (
        isinstance(profile.style, NumberStyle) and profile.style.limits
    )
    are_few_labels = may_be_labels and profile.cardinality <= MAX_INFERRED_CLASSES
    return CLASSIFICATION if profile.kind != "num" or are_few_labels else REGRESSION


def find_missing_marks(y: pd.Series, task: str | None) -> tuple[int, str]:
    """Return how many rows hold a mark or a code of a missing value, and which those are."""
    is_marked, names = marked_as_missing(y, task)
    return int(is_marked.sum()), names


def marked_as_missing(y: pd.Series, task: str | None) -> tuple[np.ndarray, str]:
    """Return a mask of the rows that hold a mark or a code of a missing value, and their names."""
    values = count_values(y)[0] if y.dtype.kind in "OU" else []
    if y.dtype.kind in "iuf":
        numbers = y.to_numpy(float, na_value=np.nan)
    elif y.dtype.kind in "OU":
        numbers = to_numbers(y, NumberStyle())[0]
    else:
        numbers = np.full(len(y), np.nan)
    # Among classes, 99 or 999 usually means "other".
    codes = tuple(code for code in find_missing_codes(numbers) if code < 0 or task == REGRESSION)
    marks = [value for value in values if isinstance(value, str) and value.strip() in _MARKS]
    names = filter(None, [*map(repr, marks), name_codes(codes)])
    is_mark = y.isin(marks).to_numpy() if marks else False
    return np.isin(numbers, codes) | is_mark, " and ".join(names)


def read_target(y: pd.Series, task: str, weights: pd.Series | None = None) -> Target:
    if y.dtype.kind == "c":
        raise ValueError("Complex data not supported in the target.")
    marked, marks = find_missing_marks(y, task)
    if marked:
        raise ValueError(
            f"The target has {marked + y.isna().sum():,} missing values, written as {marks}. Drop "
            "those rows or fill them in. If that is a real value, rename it or change its unit."
        )
    target = _read_labels(y) if task == CLASSIFICATION else Target(_read_numbers(y, "target"))
    return target if weights is None else replace(target, weights=read_weights(weights))


def read_target_as(y: pd.Series, classes: np.ndarray | None) -> Target:
    """Read the target of new rows, in the classes that a model was fitted on."""
    if classes is None:
        return read_target(y, REGRESSION)
    positions = pd.Index(classes, dtype=object).get_indexer(pd.Index(y, dtype=object))
    if (positions < 0).any():
        # In a file the class 1 is the text "1", or "1.0".
        codebook = Codebook(spellings(classes.tolist()), of_numbers=classes.dtype.kind in "iuf")
        codes = codebook.read(y)[0]
        positions = np.where((positions < 0) & (codes < len(classes)), codes, positions)
    if (positions < 0).any():
        _refuse_missing(int(y.isna().sum()), "target")
        raise ValueError(
            f"{y.iloc[positions.argmin()]!r} is none of the model's classes: "
            f"{classes.tolist()[:20]}."
        )
    return Target(positions, Task.of_classes(classes))


def check_learnable(target: Target) -> None:
    """Refuse a target that nothing can be learnt from, and warn of doubtful classes."""
    if target.classes is None:
        return
    if target.n_classes < 2:
        raise ValueError(
            f"The target has only one class, {target.classes.tolist()[0]!r}. "
            "A classifier needs rows of at least two."
        )
    if alike := _spelled_alike(target.classes.tolist()):
        warnings.warn(
            f"The target's classes {alike[:10]} differ only in spelling, and count as different "
            "classes. If they are one, spell it one way.",
            DataWarning,
            stacklevel=2,
        )
    if rare := target.classes[np.bincount(target.values) == 1].tolist():
        warnings.warn(
            f"These rare classes have only one row each: {rare[:10]}. "
            "They are learnt from, but cannot be validated.",
            DataWarning,
            stacklevel=2,
        )


def _spelled_alike(classes: list[object]) -> list[str]:
    """Return the first labels that are equal but for case, width, spaces or a closing period."""
    by_word: dict[str, list[str]] = {}
    for label in classes:
        if isinstance(label, str):
            word = " ".join(normalize("NFKC", label).split()).removesuffix(".")
            # A single letter's case is meant, as in a table of handwriting.
            by_word.setdefault(word.casefold() if word[1:] else word, []).append(label)
    return next((labels for labels in by_word.values() if labels[1:]), [])


def _read_labels(y: pd.Series) -> Target:
    codes, uniques = pd.factorize(y)
    labels = uniques.tolist()
    _refuse_missing(int((codes < 0).sum()), "target")
    if any(isinstance(label, float) and not label.is_integer() for label in labels):
        raise ValueError(
            "Unknown label type: the target is continuous. Use AutoFlowRegressor, "
            "or turn the numbers into classes."
        )
    if len(labels) > MAX_CLASSES:
        raise ValueError(
            f"The target has {len(labels):,} classes; the limit is {MAX_CLASSES:,}. "
            "If it is a quantity, use AutoFlowRegressor; otherwise merge the rare classes."
        )
    found = pd.Series(labels, dtype=y.dtype if isinstance(y.dtype, np.dtype) else None)
    try:
        classes, order = np.unique(found.infer_objects().to_numpy(), return_inverse=True)
    except TypeError:
        raise ValueError("The target mixes strings and numbers. Give it one type.") from None
    return Target(order[codes], Task.of_classes(classes))


def _read_numbers(y: pd.Series, role: str) -> np.ndarray:
    with silenced(".* cannot be read so"):  # Here an odd cell is an error.
        style = profile_column(y, role, "num").style if y.dtype.kind == "O" else None
    numbers, unread = to_numbers(y, style or NumberStyle())
    if unread:
        remedy = " For labels, use AutoFlowClassifier." if role == "target" else ""
        raise ValueError(f"The {role} must be numbers, but holds {unread[0]!r}.{remedy}")
    _refuse_missing(int(np.isnan(numbers).sum()), role)
    if (np.abs(numbers) >= LARGEST).any():
        raise ValueError(f"The {role} holds values of {LARGEST:g} or more. Scale it down.")
    return numbers


def read_weights(weights: pd.Series) -> np.ndarray:
    numbers = _read_numbers(weights, "sample_weight")
    if (numbers < 0).any():
        raise ValueError(f"sample_weight has {(numbers < 0).sum()} negative values.")
    if not numbers.any():
        raise ValueError("Every sample weight is zero. At least one must be above zero.")
    return numbers


def _refuse_missing(count: int, role: str) -> None:
    if count:
        raise ValueError(
            f"The {role} has {count:,} missing values (NaN, blank, NA or infinity). "
            "Drop those rows or fill them in."
        )

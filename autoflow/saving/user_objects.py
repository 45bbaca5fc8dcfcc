"""Pickles and unpickles users' objects, which are the only part of a file that is not data."""

from __future__ import annotations

import io
import pickle
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from types import CodeType
from typing import Any

import cloudpickle

from autoflow.records import record
from autoflow.saving.document import Unreadable

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"
NEEDS_TRUST = "It is code. If you trust where the file came from, load it with trusted=True."


@record("unloaded object")
@dataclass(frozen=True, repr=False)
class Unloaded:
    """A setting, such as a metric, that stays a pickle. Saving the model writes it back whole."""

    data: bytes
    step: str
    python: str | None
    # Why it was not unpickled, and the remedy.
    reason: str

    def __repr__(self) -> str:
        return f"<{self.step}, not loaded>"


class _Pickler(cloudpickle.Pickler):
    holds_code = False

    def reducer_override(self, value: Any) -> Any:
        self.holds_code |= isinstance(value, CodeType)
        return super().reducer_override(value)


def pickled(value: Any, step: str) -> tuple[bytes, str | None]:
    """Return the pickle, and Python's version if it holds bytecode, as that of a lambda does."""
    pickler = _Pickler(file := io.BytesIO(), protocol=5)
    try:
        pickler.dump(value)
    except (pickle.PicklingError, TypeError) as error:
        raise ValueError(
            f"{step} cannot be pickled ({error}). Keep no open file, lock or connection in it."
        ) from error
    return file.getvalue(), PYTHON if pickler.holds_code else None


def unpickled(data: bytes, step: str, python: str | None) -> Any:
    check_python(python, step)
    try:
        return pickle.loads(data)
    except Exception as error:
        raise cannot_unpickle(step, error) from error


def check_python(python: str | None, step: str) -> None:
    """Refuse the bytecode of another version of Python, which would crash the interpreter."""
    if python not in (None, PYTHON):
        raise Unreadable(
            f"The code of {step} was saved under Python {python}, and cannot run under {PYTHON}. "
            f"Load it under Python {python}. To move between versions, define it in a module "
            "that can be imported, not in a script, a notebook or a lambda."
        )


def cannot_unpickle(step: str, error: Exception) -> Unreadable:
    return Unreadable(
        f"{step} cannot be unpickled ({type(error).__name__}: {error}). "
        "Install the libraries, and define the classes, that it was saved with."
    )


def not_trusted(steps: Iterable[str]) -> Unreadable:
    return Unreadable(
        f"It holds pickles, which run code, for: {', '.join(dict.fromkeys(steps))}. "
        "If you trust where it came from, load it with trusted=True."
    )

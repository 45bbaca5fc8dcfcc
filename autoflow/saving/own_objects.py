"""Users' own objects, which are the only pickles."""

from __future__ import annotations

import io
import pickle
import sys
from collections.abc import Iterable
from types import CodeType
from typing import Any

import cloudpickle

from autoflow.saving.document import Unreadable

PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


class _Pickler(cloudpickle.Pickler):
    holds_code = False

    def reducer_override(self, value: Any) -> Any:
        self.holds_code |= isinstance(value, CodeType)
        return super().reducer_override(value)


def pickled(value: Any, step: str) -> tuple[bytes, str | None]:
    """The pickle and, if it holds bytecode (a lambda, a notebook's class), the Python for it."""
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
    """Another version's bytecode would crash the interpreter."""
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

"""Limits a pickle to what the built-in components saved, so that it can run no code of its own."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import numpy as np

from autoflow.saving.document import Unreadable

_NAMES_IN = {
    "_codecs": "encode",
    "catboost.core": "CatBoostClassifier CatBoostRegressor",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "numpy": " ".join(["dtype", "ndarray", *(kind.__name__ for kind in np.sctypeDict.values())]),
    "numpy._core.multiarray": "_reconstruct scalar",
    "numpy._core.numeric": "_frombuffer",
    "numpy.core.multiarray": "_reconstruct scalar",
    "numpy.core.numeric": "_frombuffer",
    "numpy.random._mt19937": "MT19937",
    "numpy.random._pcg64": "PCG64",
    "numpy.random._pickle": "__bit_generator_ctor __generator_ctor __randomstate_ctor",
    "numpy.random.bit_generator": "SeedSequence __pyx_unpickle_SeedSequence",
    "pandas._libs.tslibs.timestamps": "_unpickle_timestamp",
    "xgboost.core": "Booster",
}
_PLAIN = {f"{module}.{name}" for module, names in _NAMES_IN.items() for name in names.split()}
_is_trusted: ContextVar[bool] = ContextVar("format 1 is trusted", default=True)


@contextmanager
def only_if(trusted: bool) -> Iterator[None]:
    """Unless `trusted`, let pickles name only plain classes inside the block."""
    token = _is_trusted.set(trusted)
    try:
        yield
    finally:
        _is_trusted.reset(token)


def is_trusted() -> bool:
    return _is_trusted.get()


def check_may_import(name: str) -> None:
    if not is_trusted() and name not in _PLAIN:
        raise Unreadable(
            f"It would run {name}, which is done only for a space with objects of your own."
        )

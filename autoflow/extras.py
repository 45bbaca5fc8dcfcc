"""Optional libraries, reported on use."""

from __future__ import annotations

from importlib.util import find_spec

MODULES = {
    "catboost": "catboost",
    "dask": "distributed",
    "text": "tokenizers",
    "xgboost": "xgboost",
}


def is_installed(extra: str) -> bool:
    try:
        return find_spec(MODULES[extra]) is not None
    except ImportError:
        return False


def install_hint(extra: str) -> str:
    return (
        f"needs the extra autoflow-tabular[{extra}]. "
        f'In a clone of AutoFlow, run: pip install ".[{extra}]"'
    )

"""Optional libraries, reported on use."""

from __future__ import annotations

import re
from importlib import metadata
from importlib.util import find_spec

MODULES = {
    "catboost": "catboost",
    "chronos": "chronos",
    "dask": "distributed",
    "text": "tokenizers",
    "xgboost": "xgboost",
}
# Many other packages bring older releases of these along, which do not make the extra.
_MIN_MAJOR_VERSIONS = {"text": {"tokenizers": 1, "huggingface-hub": 1}}


def is_installed(extra: str) -> bool:
    try:
        return find_spec(MODULES[extra]) is not None and all(
            int(metadata.version(name).partition(".")[0]) >= major
            for name, major in _MIN_MAJOR_VERSIONS.get(extra, {}).items()
        )
    except ImportError:
        return False


def brought_by(extra: str) -> list[str]:
    """Name the other installed packages that need the extra's library.

    pip does not record which extras were chosen. If there is such a package, this one may not be.
    """
    needs_it = re.compile(rf"(?i){MODULES[extra]}(?![\w.-])(?!.*\bextra\b)")
    packages = metadata.distributions()
    return sorted({each.name for each in packages if any(map(needs_it.match, each.requires or ()))})


def install_hint(extra: str) -> str:
    return (
        f"needs the extra autoflow-tabular[{extra}]. "
        f'In a clone of AutoFlow, run: pip install ".[{extra}]"'
    )

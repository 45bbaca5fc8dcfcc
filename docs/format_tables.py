"""The tables of format-reference.md, from the code that writes the format. make.py saves them."""

import importlib
import inspect
import pkgutil
import re
from collections.abc import Iterable, Iterator

import autoflow
from autoflow.components.catalogue import BUILT_IN
from autoflow.records import RECORDS, Layout
from autoflow.saving.values import KINDS

HEAD = """\
# Saved files: reference

Generated from the code by `docs/make.py`. [Saved files](format.md) says how these are written.
"""
SECTIONS = {
    "The model": ("autoflow.outcome", "autoflow.model", "autoflow.ensemble", "autoflow.workflow"),
    "A forecaster": ("autoflow.forecasting",),
    "The task": ("autoflow.task",),
    "The table": ("autoflow.manager", "autoflow.diagnostics"),
    "The space and the search": ("hdl", "autoflow.hdl", "autoflow.search"),
    "What components hold": ("autoflow",),
}


def reference() -> str:
    for module in pkgutil.walk_packages(autoflow.__path__, "autoflow."):
        if not module.name.endswith(("__main__", ".cluster")):
            importlib.import_module(module.name)
    records = {title: [] for title in SECTIONS}
    for name, layout in sorted(RECORDS.items()):
        title = next(t for t, held in SECTIONS.items() if layout.cls.__module__.startswith(held))
        records[title].append((f"`{name}`", _about(layout.cls), "<br>".join(_fields(layout))))
    kinds = ((f"`{tag}`", kind.meaning) for tag, kind in KINDS.items())
    return "\n".join(
        [
            HEAD,
            _table("## Tagged values", ("tag", "parts"), kinds),
            _table("## What components learn", ("attribute", "meaning", "components"), _learnt()),
            "## Records\n",
            *(
                _table(f"### {t}", ("record", "about", "fields"), rows)
                for t, rows in records.items()
            ),
        ]
    )


def _learnt() -> Iterator[tuple[str, str, str]]:
    holders = {}
    for name, about in sorted(BUILT_IN.items()):
        for pair in about.factory.all_learnt().items():
            holders.setdefault(pair, []).append(name)
    steps = sorted(name for name, about in BUILT_IN.items() if about.role == "step")
    for (attribute, meaning), names in holders.items():
        listed = "every step" if names == steps else ", ".join(f"`{name}`" for name in names)
        yield f"`{attribute}`", meaning, listed


def _about(cls: type) -> str:
    text = " ".join((vars(cls).get("__doc__") or "").split("Parameters\n")[0].split())
    # A dataclass with no docstring is given its signature.
    return "" if text.startswith(f"{cls.__name__}(") else text


def _fields(layout: Layout) -> Iterator[str]:
    """Each with its type, and the comment that stands above it in the source."""
    own = (cls for cls in layout.cls.__mro__ if cls.__module__.startswith(("autoflow", "hdl")))
    source = "".join(map(inspect.getsource, own))
    for field, attribute in layout.attributes.items():
        found = re.search(rf"^((?:    # .*\n)*)    {attribute}: ([^=\n]*)", source, re.MULTILINE)
        comment = " ".join(found[1].replace("# ", "").split()) if found else ""
        yield (
            f"`{field}`"
            + (f": {_in_words(found[2])}" if found else "")
            + (comment and f". {comment}")
        )


def _in_words(annotation: str) -> str:
    names = {layout.cls.__name__: f"`{name}`" for name, layout in RECORDS.items()}
    names |= {"np.ndarray": "array", "None": "null", "Any": "any", "Hashable": "label"}
    names |= {"Mapping": "dict", "Sequence": "list"}
    text = re.sub(r"[\w.]+", lambda word: names.get(word[0], word[0]), annotation.strip())
    return text.replace(" | ", " or ")


def _table(title: str, header: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [" | ".join(cell.replace("|", "\\|") for cell in row) for row in (header, *rows)]
    first, *others = (f"| {line} |\n" for line in lines)
    return f"{title}\n\n{first}|{'---|' * len(header)}\n{''.join(others)}"

"""Writes the two generated references: python docs/make.py [--pictures]

With --pictures it also fits a model, and draws the manual's pictures again.
"""

import sys
from pathlib import Path
from typing import Any

from autoflow import AutoFlowClassifier, DataManager, HDL_Constructor
from autoflow.components.base.component import LEARNER, Component
from autoflow.components.catalogue import BUILT_IN

DOCS = Path(__file__).parent
HEAD = """\
# Components

These are the built-in steps and learners, by the names that a [search space](hdl.md) uses. A
parameter such as `num_leaves=24` (3 to 200, log) has the default 24, and is searched in that range
on a log scale. One with no brackets is not searched. You can [override](hdl.md#candidates) any of
them. `docs/make.py` generates this page from the code.

| note | meaning |
|---|---|
| reads the target | it learns from the target, and so is fitted inside each fold |
| keeps order | it can be used with [`monotonic_cst`](recipes.md#constraints) |
| needs time | it works only with a [`time_column`](recipes.md#later-rows) |
| holds rows | it [keeps training rows](format.md#what-a-model-tells-of-its-training-rows) |
| no ONNX form | `to_onnx` refuses it, and `"portable"` leaves it out |
| extra | it needs that [extra](first-model.md#install). Without it, `"auto"` leaves it out |
| kind | the kind of learner, for [`_for`](hdl.md#candidates) |
"""
FAMILIES = {
    "operate": "Moving columns",
    "impute": "Missing values",
    "encode": "Categories, strings and dates",
    "scale": "Numbers",
    "expand": "Numbers",
    "reduce": "Numbers",
    "feature": "New features",
    "formula": "New features",
    "aggregate": "Related tables",
    "series": "Time series",
    "target": "The target",
    LEARNER: "Learners",
}


def reference() -> str:
    sections: dict[str, list[str]] = {title: [] for title in FAMILIES.values()}
    for name, about in sorted(BUILT_IN.items()):
        family = LEARNER if about.role == LEARNER else name.partition(".")[0]
        sections[FAMILIES[family]].append(_row(about))
    header = "| name | in pictures | what it does | notes | parameters |\n|---|---|---|---|---|\n"
    return HEAD + "".join(
        f"\n## {title}\n\n{header}{''.join(rows)}" for title, rows in sections.items()
    )


def _row(about: Component) -> str:
    notes = {
        f"kind `{about.family}`": about.family,
        "reads the target": about.reads_target,
        "keeps order": about.keeps_order,
        "needs time": about.needs_time,
        "holds rows": about.holds_rows,
        "no ONNX form": not about.portable,
        f"extra `{about.extra}`": about.extra,
    }
    defaults = about.factory().get_params()
    parameters = [_searched(name, space) for name, space in about.space.items()]
    parameters += [f"`{k}={v!r}`" for k, v in defaults.items() if k not in about.space]
    does, noted = " ".join(about.factory.__doc__.split()), ", ".join(filter(notes.get, notes))
    return f"| `{about.name}` | {about.title} | {does} | {noted} | {', '.join(parameters)} |\n"


def _searched(name: str, space: dict[str, Any]) -> str:
    values = (", " if space["_type"] == "choice" else " to ").join(map(str, space["_value"]))
    return f"`{name}={space['_default']!r}` ({values}{', log' if 'log' in space['_type'] else ''})"


def draw_pictures() -> None:
    table, columns = DOCS.parent / "examples/data/titanic.csv", {"ignore": ["boat", "body"]}
    space = HDL_Constructor().build(DataManager(table, "survived", columns))
    space.draw().save(DOCS / "images/auto.svg")
    model = AutoFlowClassifier(time_limit=None, max_trials=8, n_jobs=1)
    model.fit(table, "survived", column_descriptions=columns)
    model.best_workflow_.draw().save(DOCS / "images/workflow.svg")


if __name__ == "__main__":
    import format_tables

    (DOCS / "components.md").write_text(reference(), encoding="utf-8")
    (DOCS / "format-reference.md").write_text(format_tables.reference(), encoding="utf-8")
    if "--pictures" in sys.argv:
        draw_pictures()

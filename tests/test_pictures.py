"""Pictures put plain words beside HDL names, and agree with the report on a column's group."""

import re

import numpy as np
from support import numbers, quick

from autoflow.components.catalogue import BUILT_IN
from autoflow.diagnostics.report.tables import column_table


def test_every_component_has_a_short_title():
    assert [name for name, about in BUILT_IN.items() if not 0 < len(about.title) <= 30] == []


def test_the_report_and_the_pictures_agree_on_forty_levels():
    X, y = numbers(400)
    X = X.assign(branch=[f"b{n % 40}" for n in range(400)], kind=np.where(X.c > 0, "x", "y"))
    model = quick({"_extends": "auto", "num,extra->target": "linear"}, regression=True)
    model.fit(X, X.a + X.b + y)
    groups = column_table(model._record).set_index("column").groups
    workflow = model.best_workflow_.draw().source
    for column, group in [("branch", "many levels (highC_cat)"), ("kind", "few levels (lowR_cat)")]:
        assert groups[column].endswith(group)
        assert re.search(rf'{re.escape(group)}\\n{column}\\n"', workflow)
    for picture in (workflow, model.workflow_space_.draw().source, model.draw().source):
        assert "linear model (linear)" in picture and "Categories (cat)" in picture
        assert "category's mean target" in picture

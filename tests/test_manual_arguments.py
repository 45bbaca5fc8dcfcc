"""Runs every argument value that the manual lists. The values are read from its pages."""

import inspect
import re

import numpy as np
import pandas as pd
import pytest
import typer
from sklearn.model_selection import KFold
from support import ROOT, numbers, quick

from autoflow import AutoFlowClassifier
from autoflow.cli import app
from autoflow.search.limits import Limits
from autoflow.task.metric import Metric
from autoflow.task.target import Target
from autoflow.task.task import Task

LINEAR = {"num->target": "linear"}
PAGES = {
    path.name: path.read_text(encoding="utf-8")
    for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
}
MANUAL = "\n".join(PAGES.values())
COMMANDS = typer.main.get_command(app).commands


def table_rows(page, header):
    """Return the cells of the page's table whose header starts so."""
    lines = PAGES[page].partition(f"\n| {header}")[2].partition("\n\n")[0].splitlines()[2:]
    assert lines, f"{page} has no table with the header {header}"
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]


def code_in(text):
    return [word.strip('"') for word in re.findall(r"`([^`]+)`", text)]


ARGUMENTS = {
    name: (default, meaning)
    for names, default, meaning in table_rows("first-model.md", "argument")
    for name in code_in(names)
}


def test_the_table_of_arguments_is_the_constructors():
    parameters = inspect.signature(AutoFlowClassifier).parameters
    assert ARGUMENTS.keys() == parameters.keys()
    for name, (default, _) in ARGUMENTS.items():
        if re.fullmatch(r'`None`|`"\w+"`|-?[\d.]+', default):
            assert eval(default.strip("`")) == parameters[name].default, name


def test_the_short_metric_names_are_scikit_learns_scorers():
    X, y = numbers(60)
    found = {}
    for name in code_in(ARGUMENTS["metric"][1]):
        target = y if name == "auc" else X.a + X.b**2
        model = quick(LINEAR, name != "auc", metric=name, cv=2).fit(X, target)
        found[name] = model.evaluate(X, target).index[0]
    assert found == {
        "rmse": "neg_root_mean_squared_error",
        "mse": "neg_mean_squared_error",
        "mae": "neg_mean_absolute_error",
        "mape": "neg_mean_absolute_percentage_error",
        "auc": "roc_auc",
    }


def test_every_metric_that_is_named_prefers_right_predictions():
    names = set(re.findall(r'metric="(\w+)"|--metric ([a-z]\w+)', MANUAL))
    names = {"".join(groups) for groups in names}
    names.update(re.findall(r'`"(neg_\w+|r2|f1|precision|recall|jaccard|\w*accuracy)"`', MANUAL))
    for _, scores in table_rows("trust.md", "task"):
        names.update(code_in(scores))
    names -= {"threshold_", "pos_label", "costs", "neg_cost", "rmsse", "mase"}
    assert len(names) > 18
    classes, rows = np.arange(60) % 2, np.arange(60)
    for name in names:
        if re.search("error|deviance|^r2$|^r?mse$|^mae$", name):
            target, right = Target(1.0 + rows), 1.0 + rows[:, None]
        else:
            target, right = Target(classes, Task.of_classes(np.arange(2))), np.eye(2)[classes] + 0.1
            right /= 1.2
        metric = Metric(name, target, pd.DataFrame(index=rows))
        assert metric(right, rows) > metric(right[::-1], rows), name


@pytest.mark.parametrize("preset", [code_in(row[0])[0] for row in table_rows("hdl.md", "preset")])
def test_every_preset_fits(preset):
    X, y = numbers(60)
    assert quick(preset, cv=2).fit(X, y).score(X, y) > 0.8


def test_every_form_of_cv_gives_its_folds():
    X, y = numbers(60)
    forms = {
        "a count": (2, 2),
        "a splitter": (KFold(3), 3),
        "a list of index pairs": ([(np.arange(40), np.arange(40, 60))], 1),
    }
    for form in re.split(", or |, ", ARGUMENTS["cv"][1]):
        cv, n_folds = forms[form]
        assert quick(LINEAR, cv=cv).fit(X, y).leaderboard_.folds[0] == n_folds


def test_every_form_of_memory_limit_is_read():
    sizes = set(re.findall(r'(?:memory_limit="|--memory-limit |or as `")(\d+ ?\w+)', MANUAL))
    assert sizes
    for size in sizes:
        megabytes = float(size[:-2]) * {"MB": 1, "GB": 1_000}[size[-2:]]
        as_text, as_number = (
            Limits.read(1, None, None, m, 1).worker_bytes for m in (size, megabytes)
        )
        assert as_text == pytest.approx(as_number, rel=0.03)
        assert as_text == pytest.approx(megabytes * 1e6, rel=0.08)


def flags_of(command):
    parameters = COMMANDS[command].params
    return {flag for p in parameters for flag in p.opts + p.secondary_opts if flag[:2] == "--"}


def test_the_manual_lists_exactly_the_commands_and_flags_that_exist():
    def flags_in(text):
        return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", text))

    rows = table_rows("command-line.md", "command")
    listed = {code_in(usage)[0].split()[0]: flags_in(flags) for usage, _, flags in rows}
    listed["fit"] = flags_in(" ".join(row[0] for row in table_rows("command-line.md", "flag | in")))
    assert listed.keys() == COMMANDS.keys()
    for command, flags in listed.items():
        assert flags <= flags_of(command), command
    existing = set().union(*map(flags_of, COMMANDS))
    assert flags_in(PAGES["command-line.md"]) - {"--help", "--version"} <= existing
    assert existing - {"--untrusted"} <= flags_in(MANUAL)


def test_every_flag_stands_in_a_test_that_runs_commands():
    sources = (path.read_text("utf-8") for path in (ROOT / "tests").glob("test_*.py"))
    running = " ".join(source for source in sources if re.search("Cli[R]unner|test_[c]li", source))
    used = set(re.findall(r"--[a-z][a-z-]*", running))
    assert set().union(*map(flags_of, COMMANDS)) <= used

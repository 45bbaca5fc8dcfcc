import doctest
import re
import runpy
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from support import ROOT
from typer.testing import CliRunner

from autoflow import pipeline
from autoflow.cli import app
from autoflow.components import catalogue
from autoflow.hdl import hdl_constructor
from autoflow.manager import data_manager
from autoflow.related import features, links, ranges, statistics, windows
from autoflow.search.evaluation import folds
from autoflow.search.limits import Limits

ONE_TRIAL, TWO_TRIALS = (Limits.read(None, trials, None, None, 1) for trials in (1, 2))
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


@pytest.fixture(autouse=True)
def a_clone_with_short_searches(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(catalogue, "_registered", {})
    monkeypatch.setattr(Limits, "read", lambda *_: ONE_TRIAL)
    monkeypatch.setattr(folds, "_shuffled_counts", lambda *_: (2, 2))


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_the_manuals_code_runs(page):
    if page.name == "text.md":
        pytest.importorskip("tokenizers")
    exec("\n".join(blocks(page, "python")), {"__name__": "__main__"})


@pytest.mark.parametrize("name", ["command-line.md", "credit.md"])
def test_the_manuals_commands_run(name):
    script = "".join(blocks(ROOT / "docs" / name, "sh")).replace("\\\n", "")
    for line in filter(None, script.splitlines()):
        if not line.startswith("autoflow "):
            subprocess.run(line, shell=True, check=True)
            continue
        command, _, redirected = line.partition(" > ")
        result = CliRunner().invoke(app, shlex.split(command)[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        if redirected:
            Path(redirected).write_text(result.stdout)


@pytest.mark.parametrize(
    ("name", "printed"),
    [
        ("titanic", "Test ROC AUC: 0.8"),
        ("own_encoder", "name has Miss."),
        ("formula", "pipeline = Pipeline("),
        ("dirty_strings", "encode.target"),
        ("sentences", "Test accuracy: 0."),
        ("related_tables", "With orders and products: ROC AUC 0."),
        ("later_rows", "its 90% intervals"),
        ("own_loss", "pinball at 0.9"),
        ("constraints", "Constrained: falls with weight for 0 "),
        ("decisions", "Refer above 0.50"),
        ("credit", "ONNX Runtime gives the same decisions: True"),
    ],
)
def test_the_examples_run(name, printed, capsys, monkeypatch):
    if name == "dirty_strings":  # it compares trials
        monkeypatch.setattr(Limits, "read", lambda *_: TWO_TRIALS)
    runpy.run_path(f"examples/{name}.py", run_name="__main__")
    assert printed in capsys.readouterr().out


@pytest.mark.parametrize(
    "module",
    [
        catalogue,
        data_manager,
        hdl_constructor,
        pipeline,
        features,
        links,
        ranges,
        statistics,
        windows,
    ],
)
def test_docstring_examples(module):
    failed, attempted = doctest.testmod(module)
    assert attempted and not failed


def test_the_reference_is_up_to_date():
    written = (ROOT / "docs" / "components.md").read_text(encoding="utf-8")
    assert runpy.run_path(ROOT / "docs" / "make.py")["reference"]() == written, "run docs/make.py"


def test_links_lead_somewhere():
    for page in PAGES:
        for path, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text("utf-8")):
            linked = page.parent / path if path else page
            assert linked.exists(), (page.name, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.MULTILINE)
                assert anchor in [
                    re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in headings
                ]

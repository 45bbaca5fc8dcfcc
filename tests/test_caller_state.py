"""Constructing, fitting and loading leave the caller's process as it was."""

import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import ROOT, numbers, output_of, python, quick

from autoflow import load
from autoflow.warning_filters import preserved, recorded, silenced


def test_only_the_silenced_thread_is_silent():
    entered, may_leave = threading.Event(), threading.Event()

    def silently():
        with silenced():
            entered.set()
            may_leave.wait()
            warnings.warn("from the silenced thread", stacklevel=1)

    with warnings.catch_warnings(record=True, action="always") as shown:
        (thread := threading.Thread(target=silently)).start()
        entered.wait()
        warnings.warn("from the caller", stacklevel=1)
        may_leave.set()
        thread.join()
    assert [str(warning.message) for warning in shown] == ["from the caller"]


@pytest.mark.filterwarnings("error")
def test_blocks_nest_and_a_pattern_lets_other_warnings_through():
    with recorded() as caught:
        with silenced():
            warnings.warn("all are silenced", stacklevel=1)
        with silenced("known .* noise"):
            warnings.warn("known harmless noise", stacklevel=1)
            warnings.warn("news", FutureWarning, stacklevel=1)
    assert [(str(w.message), w.category) for w in caught] == [("news", FutureWarning)]
    with pytest.raises(UserWarning), preserved():
        warnings.warn("the caller's filters still apply", stacklevel=1)


def test_blocks_that_overlap_leave_nothing_behind():
    before = list(warnings.filters), warnings.showwarning
    ours = [preserved(), preserved()]
    libraries = [warnings.catch_warnings(action="ignore") for _ in range(2)]
    for block in (*ours, *libraries):
        block.__enter__()
    for block in (*libraries, *ours):
        block.__exit__(None, None, None)
    assert (warnings.filters, warnings.showwarning) == before


def test_fits_and_loads_in_threads_leave_the_filters_unchanged(tmp_path):
    def fit_and_load(number):
        quick({"num->target": "linear"}).fit(*numbers()).save(tmp_path / str(number))
        return [load(tmp_path / str(number)) for _ in range(2)]

    fit_and_load(0)  # Libraries add filters when they are first imported.
    before = list(warnings.filters), warnings.showwarning
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(fit_and_load, range(4)))
    assert (warnings.filters, warnings.showwarning) == before


def test_only_an_old_file_imports_the_migrations(tmp_path):
    code = """
import copy, pickle, sys, autoflow, support
from autoflow.pipeline import component

autoflow.AutoFlowClassifier(), autoflow.AutoFlowRegressor(), component("encode.label")
model = support.quick({"num->target": "linear"}, store=sys.argv[1] + "/store")
model.fit(*support.numbers()).fit(*support.numbers()).save(sys.argv[1] + "/model")
pickle.loads(pickle.dumps(copy.deepcopy(autoflow.load(sys.argv[1] + "/model"))))
print([name for name in sys.modules if name.startswith("autoflow.migrations")])
print([hook for hook in sys.meta_path if hook.__module__.startswith("autoflow")])
"""
    assert output_of(python(code, tmp_path)).split() == ["[]", "[]"]


def test_the_library_never_swaps_the_filters_of_the_process():
    swapping = {
        path.relative_to(ROOT).as_posix()
        for package in ("autoflow", "hdl")
        for path in (ROOT / package).rglob("*.py")
        if "catch_warnings(" in path.read_text(encoding="utf-8")
    }
    # A command has its process to itself.
    assert swapping == {"autoflow/warning_filters.py", "autoflow/cli/terminal.py"}

"""Constructing, fitting and loading leave the caller's process as it was."""

import threading
import warnings

import pytest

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

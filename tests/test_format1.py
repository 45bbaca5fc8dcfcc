"""The files of release 95a88aa open whole, and predict what they did."""

import numpy as np
import pytest
from golden import cases

from autoflow.saving import codec
from autoflow.saving.format1 import converting

FOLDER = cases.HERE / "format1"
WORKFLOWS = cases.archive(FOLDER / "workflows.tar.xz")


def named(files, ending):
    return [name.removesuffix(ending) for name in files if name.endswith(ending)]


def assert_predicts(model, X, expected):
    np.testing.assert_allclose(cases.predictions(model, X), cases.array(expected), 1e-4, 1e-4)


@pytest.mark.parametrize("name", named(WORKFLOWS, ".pkl"))
def test_every_component(name):
    workflow = converting.loads(WORKFLOWS[f"{name}.pkl"])
    assert_predicts(workflow, cases.rows()[2], WORKFLOWS[f"{name}.npy"])
    fitted = [each for steps in workflow.steps_.values() for each in np.ravel([steps])]
    for step in fitted:
        codec.loads(codec.dumps(step))

import os

import pytest
from hypothesis import HealthCheck, settings
from support import mixed_table, quick
from tiny_encoder import put_in_cache

from autoflow.components.learners.trees import boosting
from autoflow.search.evaluation import folds

# The manual logs a model to a local MLflow, which would otherwise report its use.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def real_environment(tmp_path_factory):
    """No test needs the network: a tiny encoder has the default's place in the hub's cache."""
    before, cache = dict(os.environ), tmp_path_factory.mktemp("hub")
    put_in_cache(cache)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HF_HUB_CACHE", str(cache))
        patch.setenv("HF_HUB_OFFLINE", "1")
        yield before


@pytest.fixture(scope="session")
def table():
    return mixed_table()


@pytest.fixture(scope="session")
def classifier(table):
    X, y = table
    return quick(max_trials=12).fit(X, (y > 0).map({True: "yes", False: "no"}))


@pytest.fixture(scope="session")
def regressor(table):
    return quick(regression=True, max_trials=12).fit(*table)


@pytest.fixture
def few_rounds(monkeypatch):
    """On the tests' easy tables, early stopping would let boosting run for thousands of rounds."""
    monkeypatch.setattr(boosting, "MAX_ROUNDS", 150)


@pytest.fixture
def two_folds(monkeypatch):
    monkeypatch.setattr(folds, "_shuffled_counts", lambda *_: (2, 2))

import pytest
from hypothesis import HealthCheck, settings
from support import mixed_table, quick

settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("quick")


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

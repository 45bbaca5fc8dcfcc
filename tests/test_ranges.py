import numpy as np
import pandas as pd
import pytest

from autoflow.related.ranges import Ranges, SortedRows
from autoflow.related.statistics import RangeStatistics


def plain_statistics(rows):
    rows = rows.dropna().sort_values(["time", "value"])
    values, times = rows.value, rows.time - rows.time.min()
    return {
        "count": len(rows),
        "sum": values.sum(),
        "mean": values.mean(),
        "min": values.min(),
        "max": values.max(),
        "std": (values - values.min()).std(),
        "first": values.iloc[0] if len(rows) else np.nan,
        "last": values.iloc[-1] if len(rows) else np.nan,
        "first_time": rows.time.min(),
        "last_time": rows.time.max(),
        "distinct_times": times.nunique(),
        "slope": times.cov(values) / times.var() if times.nunique() > 1 else np.nan,
    }


@pytest.mark.parametrize(("n_rows", "window"), [(0, 5), (60, 300), (40_000, np.inf), (40_000, 700)])
def test_statistics_equal_those_of_a_plain_filter(n_rows, window):
    random = np.random.default_rng(0)
    child = pd.DataFrame(
        {
            "key": random.integers(-1, 3, n_rows),
            "time": 1.7e9 + random.integers(0, 2_000, n_rows),
            "value": np.where(random.random(n_rows) < 0.1, np.nan, 1e6 + random.random(n_rows)),
        }
    )
    keys, cutoffs = random.integers(-1, 4, 2_000), 1.7e9 + random.integers(0, 2_000, 2_000)
    cutoffs[0] = np.nan
    rows = SortedRows.of(child.key.to_numpy(), child.time.to_numpy())
    ordered = child.iloc[rows.order]
    ranges = rows.ranges(keys, cutoffs, window)
    statistics = RangeStatistics(ordered.value.to_numpy(), ranges, ordered.time.to_numpy())
    expected = pd.DataFrame(
        plain_statistics(
            child[(child.key == key) & (key >= 0) & child.time.between(at - window, at, "left")]
        )
        for key, at in zip(keys[:20], cutoffs)
    )
    for name, values in expected.items():
        found = getattr(statistics, name)()[:20]
        np.testing.assert_allclose(found, values, rtol=1e-7, atol=1e-11, err_msg=name)


@pytest.mark.parametrize("step", [1, 0.5, 1e15])
def test_rows_are_sorted_by_key_and_time_and_else_stay_in_order(step):
    keys, times = np.random.default_rng(0).integers(0, 50, (2, 20_000))
    times = step * (times - 20.0)
    np.testing.assert_array_equal(SortedRows.of(keys, times).order, np.lexsort([times, keys]))


@pytest.mark.parametrize("outlier", [1e30, np.inf])
def test_a_huge_value_changes_only_the_ranges_that_hold_it(outlier):
    values = np.random.default_rng(0).random(5_000)
    ranges = Ranges(np.arange(101, 1_101), np.arange(3_000, 4_000))
    spoilt = values.copy()
    spoilt[[100, 3_999]] = outlier
    for name in ("sum", "std", "max", "slope"):
        with np.errstate(invalid="ignore"):
            found = getattr(RangeStatistics(spoilt, ranges), name)()
        np.testing.assert_array_equal(found, getattr(RangeStatistics(values, ranges), name)())

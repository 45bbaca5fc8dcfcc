"""Scalers, reducers and generated features give the values that scikit-learn or pandas do."""

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn import preprocessing
from sklearn.decomposition import PCA
from sklearn.pipeline import make_pipeline

from autoflow.pipeline import component


def numbers(rows, seed):
    random = np.random.default_rng(seed)
    skewed = random.lognormal(size=rows)
    return pd.DataFrame(
        {"a": skewed, "b": random.normal(50, 9, rows), "c": skewed + random.normal(size=rows)}
    )


TRAIN, NEW = numbers(400, 0), numbers(60, 1)


@pytest.mark.parametrize(
    ("name", "parameters", "reference"),
    [
        ("scale.standard", {}, preprocessing.StandardScaler()),
        ("scale.min_max", {}, preprocessing.MinMaxScaler()),
        ("scale.robust", {"squash": None}, preprocessing.RobustScaler()),
        (
            "scale.quantile",
            {"output_distribution": "uniform"},
            preprocessing.QuantileTransformer(n_quantiles=64),
        ),
        (
            "scale.power",
            {},
            make_pipeline(preprocessing.StandardScaler(), preprocessing.PowerTransformer()),
        ),
    ],
)
def test_scalers(name, parameters, reference):
    train, new = (table.mask(table > 65) for table in (TRAIN, NEW))
    found = component(name, **parameters).fit(train).transform(new)
    assert new.isna().any(axis=None)
    # Releases of scikit-learn differ in how they interpolate a quantile between two rows.
    atol = 0.01 if name == "scale.quantile" else 1e-4
    np.testing.assert_allclose(found[list(new)], reference.fit(train).transform(new), atol=atol)


def test_the_robust_scaler_clips_outliers_softly():
    new = NEW.assign(a=np.geomspace(0.1, 1e6, len(NEW)))
    z = preprocessing.RobustScaler().fit(TRAIN).transform(new)
    found = component("scale.robust", squash=3.0).fit(TRAIN).transform(new)
    np.testing.assert_allclose(found, z / np.sqrt(1 + (z / 3) ** 2), atol=1e-5)


def test_the_quantile_scaler_maps_quantiles_to_those_of_a_normal_distribution():
    levels = [0.1, 0.25, 0.5, 0.9]
    found = component("scale.quantile", n_quantiles=21).fit(TRAIN).transform(TRAIN.quantile(levels))
    np.testing.assert_allclose(found, np.tile(norm.ppf(levels)[:, None], 3), atol=1e-4)


@pytest.mark.parametrize("whiten", [False, True])
def test_principal_components(whiten):
    reference = make_pipeline(preprocessing.StandardScaler(), PCA(2, whiten=whiten)).fit(TRAIN)
    found = component("reduce.pca", n_components=2, whiten=whiten).fit(TRAIN).transform(NEW)
    np.testing.assert_allclose(found, reference.transform(NEW), atol=1e-4)


def test_selection_keeps_the_column_that_the_target_depends_on():
    step = component("reduce.select", fraction=0.34).fit(TRAIN, np.abs(TRAIN.b - 50))
    pd.testing.assert_frame_equal(step.transform(NEW), NEW[["b"]], check_dtype=False)


def test_arithmetic_features_are_what_their_names_say():
    found = component("feature.arithmetic").fit(TRAIN, TRAIN.a).transform(NEW)
    assert list(found) == ["a", "b", "c", "a/b", "a/c", "b/c", "a-b", "a-c", "b-c"]
    for name in found:
        np.testing.assert_allclose(found[name], NEW.eval(name), rtol=1e-4)


def test_searched_arithmetic_features_are_what_their_names_say():
    step = component("feature.search").fit(TRAIN, np.sin(TRAIN.a - TRAIN.c) + TRAIN.a / TRAIN.b)
    found = step.transform(NEW)
    assert found.shape[1] > 3
    for name in found:
        np.testing.assert_allclose(found[name], NEW.eval(name), rtol=1e-4, atol=1e-5)


def test_aggregates_are_means_by_category_smoothed_by_one_average_row():
    train = pd.DataFrame({"shop": ["x"] * 9 + ["y"] * 3, "price": np.arange(12.0) ** 2})
    new = pd.DataFrame({"shop": ["x", "y", "unseen"], "price": [1.0, 2.0, 3.0]})
    overall = train.price.mean()
    means = [(204 + overall) / 10, (302 + overall) / 4, overall]
    found = component("feature.aggregate").fit(train).transform(new)
    np.testing.assert_allclose(found["price_mean_by_shop"], means, rtol=1e-5)
    np.testing.assert_allclose(found["price_above_mean_by_shop"], new.price - means, rtol=1e-5)


def test_pairs_give_each_combination_a_category_and_unseen_ones_another():
    train = pd.DataFrame({"p": list("aabbaabb"), "q": list("xyxxxyxx")})
    new = pd.DataFrame({"p": list("aababz"), "q": list("xyxxyx")})
    pair = component("feature.pairs").fit(train).transform(new).iloc[:, -1]
    assert pd.factorize(pair)[0].tolist() == [0, 1, 2, 0, 3, 3]


def test_codes_repeat_whole_numbers_as_categories():
    train = pd.DataFrame({"code": [7, 12, 30, 7] * 10})
    found = component("feature.codes").fit(train).transform({"code": [30, 7, 99]})
    assert found.code.tolist() == [30, 7, 99]
    assert found.code_code.tolist() == ["30", "7", "<unseen>"]


def test_counts_leave_a_training_row_out_of_its_own():
    step = component("encode.count")
    assert step.fit_transform({"x": list("aaabb")}).x_count.tolist() == [2, 2, 2, 1, 1]
    assert step.transform({"x": list("abz")}).x_count.tolist() == [3, 2, 0]

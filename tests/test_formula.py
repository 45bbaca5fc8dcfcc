import formulaic
import numpy as np
import pandas as pd
import pytest
from support import quick, run_onnx

from autoflow.components.feature_generation.formula_expressions import Expression
from autoflow.components.feature_generation.formula_terms import Factor
from autoflow.pipeline import component
from autoflow.saving import codec

FORMULAS = [
    "a * b * C(c)",
    "0 + b:e + 2:a",
    "bs(a, df=5) + bs(c, df=6, include_intercept=True) + bs(a, knots=[-1/2, 0], degree=1)",
    "cr(a, df=4, constraints='center'):b + cc(a, df=4)",
    "poly(a, 3) + poly(a, 2, raw=True) + scale(`x y`) + log10(`x y`) + {a // 2 % 3}",
    "I(b == 'x') + C(a > 0) + I((a > 0) & (c < 2)) + np.maximum(a, 0) + center(np.sqrt(c))",
    "C(b, levels=['z', 'y', 'x']) + C(e, [[1, 2], [3, 5]])",
]


def rows(count=80, seed=0):
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "a": random.normal(size=count),
            "b": pd.Series(random.choice(list("xyz"), count), dtype=object),
            "c": random.integers(1, 4, count).astype(float),
            "e": pd.Series(random.choice(list("pq"), count), dtype=object),
            "x y": random.random(count) + 0.1,
        }
    )


@pytest.mark.parametrize("formula", FORMULAS)
def test_the_terms_are_formulaics(formula):
    expected = formulaic.model_matrix(formula, rows()).drop(columns="Intercept", errors="ignore")
    step = codec.loads(codec.dumps(component("formula", formula=formula).fit(rows())), False)
    made = step.transform(rows())
    assert list(made) == list(expected)
    np.testing.assert_allclose(made, expected.astype(float), atol=1e-10)


def test_a_spline_holds_its_end_beyond_the_training_range():
    X = rows()[["a"]]
    step = component("formula", formula="bs(a, df=4)").fit(X)
    ends = step.transform({"a": [X.a.min(), X.a.max()]})
    np.testing.assert_allclose(step.transform({"a": [-50.0, 50.0]}), ends)


@pytest.mark.parametrize("term", ["center(a)", "scale(a)", "poly(a, 2)", "bs(a)", "cr(a, df=3)"])
def test_a_gap_spoils_only_its_own_row(term):
    whole = rows()[["a"]]
    made = component("formula", formula=term).fit_transform(whole.reindex(range(81))).to_numpy()
    np.testing.assert_allclose(made[:-1], component("formula", formula=term).fit_transform(whole))
    assert np.isnan(made[-1]).all()


def test_onnx_agrees_on_new_ranges_levels_and_gaps(tmp_path):
    formula = " + ".join(FORMULAS[2:]) + " + a:b + C(c)"
    space = {"cat,num->terms": {"_name": "formula", "formula": formula}, "terms->target": "linear"}
    X, new = rows(), rows(20, seed=1)
    model = quick(space, regression=True, cv=2).fit(X, X.a**2 + (X.b == "x"))
    new.loc[0], new.loc[1] = None, [40.0, "w", 7.0, "r", -1.0]
    model.to_onnx(tmp_path / "model.onnx")
    np.testing.assert_allclose(
        run_onnx(tmp_path / "model.onnx", new)[0], model.predict(new), atol=1e-6
    )


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("a + cc", "'cc' does not reach it"),
        ("log(b)", "strings as if they were numbers"),
        ("bs(a, df=c)", "settings are constants"),
        ("bs(a, width=3)", "width"),
        ("I(a.real)", "not allowed"),
    ],
)
def test_a_mistake_is_named(formula, message):
    with pytest.raises(ValueError, match=message):
        component("formula", formula=formula).fit(rows())


def test_a_file_cannot_make_a_formula_run_code(tmp_path):
    step = component("formula", formula="log(c)").fit(rows())
    step.formula = f"I(open({str(tmp_path / 'ran')!r}, 'w'))"
    loaded = codec.loads(codec.dumps(step), trusted=False)
    np.testing.assert_allclose(loaded.transform(rows()).iloc[:, 0], np.log(rows().c))
    assert not (tmp_path / "ran").exists()
    step.factors_ = (Factor(Expression("eval")),)
    with pytest.raises(ValueError, match="unknown operator"):
        codec.loads(codec.dumps(step), trusted=False)

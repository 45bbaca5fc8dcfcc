import numpy as np
import pytest
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from support import (
    mixed_table,
    numbers,
    output_of,
    pipeline_of,
    python,
    quick,
    random_workflow,
    workflow_for,
)

from hdl.limits import MAX_EDGES

pytestmark = pytest.mark.usefixtures("few_rounds")


@pytest.mark.parametrize("seed", range(16))
def test_code_predicts_as_a_random_workflow_does(seed):
    X, y = mixed_table(100)
    X = X.rename(columns={"colour": "it's \"\n{x}"})
    regression = seed % 2
    y = y if regression else np.digitize(y, [-1, 1])
    workflow = random_workflow(X, y, seed, time_column="day" if seed % 4 > 1 else None)
    workflow.fit(X[:80], y[:80])
    pipeline = clone(pipeline_of(workflow.to_code())).fit(X[:80], y[:80])
    method = "predict" if regression else "predict_proba"
    np.testing.assert_allclose(
        getattr(pipeline, method)(X[80:]), getattr(workflow, method)(X[80:]), rtol=1e-6, atol=1e-8
    )


def test_the_best_workflow_is_fitted_on_all_rows_and_its_code_needs_no_optuna(regressor, table):
    code = regressor.best_workflow_.to_code()
    np.testing.assert_allclose(
        pipeline_of(code).fit(*table).predict(table[0]),
        regressor.best_workflow_.predict(table[0]),
        rtol=1e-6,
    )
    assert output_of(python(code + "import sys; print('optuna' in sys.modules)")) == "False\n"


def test_a_workflow_can_be_passed_back(classifier, table):
    chosen = classifier.best_workflow_.to_dict()
    again = quick(chosen, max_trials=5).fit(table[0], table[1] > 0)
    assert len(again.leaderboard_) == 1
    assert again.best_workflow_.to_dict() == chosen


def test_trace_steps_and_encoded_values(table):
    X = table[0].set_axis(table[0].index[::-1])
    workflow = quick("seed").fit(X, table[1] > 0).best_workflow_
    trace = workflow.trace(X)
    assert trace["data"]["nan", "age"].isna().any()
    assert not trace["num_nan->num"]["num", "age"].isna().any()
    assert trace["data"].index.equals(X.index)
    assert list(workflow.encoded(X, "colour")) == ["colour=blue", "colour=green", "colour=red"]
    assert workflow.steps_["lowR_cat->num"].categories_["colour"] == ["blue", "green", "red"]
    assert "encode.one_hot" in workflow.draw().source


class Lengths(TransformerMixin, BaseEstimator):
    def fit(self, X, y=None):
        self.seen_ = list(X.columns), len(X)
        return self

    def transform(self, X):
        return X.map(lambda value: len(str(value)))


def test_a_users_step_gets_its_own_columns_inside_the_fold(table):
    X, y = table
    space = {
        "_extends": "seed",
        "mine->num": Lengths(),
        "num->num": StandardScaler(),
        "num->target": LogisticRegression(),
    }
    model = quick(space).fit(X, y > 0, column_descriptions={"mine": ["colour", "city"]})
    assert model.best_workflow_.steps_["mine->num"].seen_ == (["colour", "city"], 240)
    steps = [node.step.estimator for node in model._fitted.model.members[0].folds[0].nodes]
    assert [step.seen_[1] for step in steps if isinstance(step, Lengths)] == [160]
    assert "Lengths" in model.best_workflow_.draw().source
    assert model.score(X, y > 0) > 0.9


def test_a_column_that_arrives_twice_is_kept_once(table):
    space = {"num->extra": "operate.keep_going", "num,extra->target": "linear"}
    workflow = (
        quick(space, regression=True).fit(table[0][["size", "code"]], table[1]).best_workflow_
    )
    assert workflow.steps_["num,extra->target"].coef_.shape == (1, 2)


def test_a_picture_leaves_out_what_is_turned_off(table):
    X, y = table
    edges = {"highR_nan->nan": "operate.drop", "num,extra->target": "extra_trees"}
    workflow = workflow_for({"_extends": "auto", **edges}, X[:60], y[:60]).fit(X[:60], y[:60])
    remarks = {edge.key: "a remark" for edge in workflow.workflow.edges}
    for picture in (workflow.draw(), workflow._draw(remarks)):
        # The one drop that is left takes a whole group away.
        assert picture.source.count("operate.drop") == 1
        assert "\textra [" not in picture.source


def test_a_chain_of_as_many_edges_as_are_allowed_fits_and_predicts():
    X, y = numbers(40)
    chain = {f"g{n}->g{n + 1}": "scale.standard" for n in range(MAX_EDGES - 3)}
    # The user's step runs outside ONNX Runtime, and so does the whole chain that leads to it.
    ends = {f"g{MAX_EDGES - 3}->last": StandardScaler(), "last->target": "linear"}
    space = {"num->g0": "scale.standard", **chain, **ends}
    assert len(space) == MAX_EDGES
    short = {"num->last": StandardScaler(), "last->target": "linear"}
    long, short = (quick(one, cv=2).fit(X, y).predict_proba(X) for one in (space, short))
    np.testing.assert_allclose(long, short, atol=1e-4)


def test_forks_and_joins_do_not_multiply_the_columns():
    X, y = numbers(40)
    space = {"num->g0": "operate.keep_going", "g60->target": "linear"}
    for n in range(60):
        edges = (f"g{n}->a{n}", f"g{n}->b{n}", f"a{n},b{n}->g{n + 1}")
        space |= dict.fromkeys(edges, "operate.keep_going")
    assert workflow_for(space, X, y).fit(X, y).steps_["g60->target"].coef_.shape == (1, 3)

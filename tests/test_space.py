from dataclasses import replace

import networkx as nx
import pytest
from sklearn.svm import SVC, SVR
from support import quick

import hdl
from autoflow import DataManager, HDL_Constructor, extras, register
from autoflow.components.base.component import BUILT_IN
from autoflow.hdl import hdl_constructor
from hdl.walk import defaults

WAITS_FOR_Q = {"_type": "choice", "_value": [1], "_when": {"q": [1]}}


@pytest.fixture(scope="module")
def manager(table):
    return DataManager(table[0], table[1] > 0)


def build(manager, description):
    return HDL_Constructor(description).build(manager)


def test_seed_graph_and_picture(manager, tmp_path):
    space = build(manager, "seed")
    assert nx.is_directed_acyclic_graph(space.graph)
    labels = set(nx.get_edge_attributes(space.graph, "label").values())
    assert {
        "data_manager: cat",
        "operate.split.cat_num: cat_nan",
        "impute.fill_cat",
        "{lightgbm, random_forest}",
    } <= labels
    for name, start in (("a.svg", b"<?xml"), ("a.png", b"\x89PNG"), ("a.dot", b"digraph")):
        space.draw().save(tmp_path / name)
        assert (tmp_path / name).read_bytes().startswith(start)
    assert "<svg" in space._repr_mimebundle_()["image/svg+xml"]


@pytest.mark.parametrize("preset", ["seed", "auto"])
def test_to_dict_gives_the_same_search(table, tmp_path, preset):
    X, y = table
    first = quick(preset, max_trials=4, cv=2).fit(X, y > 0)
    first.workflow_space_.save(tmp_path / "space.yaml")
    second = quick(tmp_path / "space.yaml", max_trials=4, cv=2).fit(X, y > 0)
    assert second.workflow_space_.to_dict() == first.workflow_space_.to_dict()
    assert (second.predict_proba(X) == first.predict_proba(X)).all()


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        ({"num->target": "lightgmb"}, "Edge 'num->target'.*Did you mean 'lightgbm'"),
        ({"num->target": {"_name": "lightgbm", "num_leafs": 3}}, "Did you mean 'num_leaves'"),
        ({"highC_cat->nun": "encode.label"}, "'nun'.*no way to 'target'.*'num'"),
        ({"highC_cat->num": "operate.keep_going"}, "unencoded strings"),
        ({"lowR_cat->num": "encode.native"}, "random_forest cannot run"),
        ({"lowR_cat->num": {"_name": "encode.label", "_for": ["lightgbm"]}}, "no candidate for it"),
        ({"lowR_cat->num": {"_name": "encode.label", "_for": ["lightbm"]}}, "is no learner"),
        ({"lowR_cat->num": "lightgbm"}, "belongs last"),
        ({"num->target": {"_name": "linear", "C": WAITS_FOR_Q}}, "'q', which is not set"),
        ({"num->target": SVR()}, "for regression"),
        (
            {"lowR_cat->num": {"_name": "encode.rare", "min_count": 1, "min_pct": 0.1}},
            "Give only one",
        ),
        (
            {"num->num": {"_name": "formula", "formula": "I(__import__('os').getcwd())"}},
            "not allowed",
        ),
    ],
)
def test_a_mistake_fails_before_any_trial(manager, edges, message):
    with pytest.raises(ValueError, match=message):
        build(manager, {"_extends": "seed", **edges})


def test_each_learner_has_its_own_defaults(manager):
    def encoder(learner):
        workflow = build(manager, {"_extends": "auto", "num,extra->target": learner})._pick(
            defaults
        )
        return {edge.key: edge.candidates[0].name for edge in workflow.edges}["lowR_cat->num"]

    assert list(map(encoder, ["lightgbm", "random_forest", "linear"])) == [
        "encode.native",
        "encode.label",
        "encode.one_hot",
    ]


def test_a_missing_extra_drops_out_of_auto_and_is_explained_by_name(manager, monkeypatch):
    monkeypatch.setattr(extras, "is_installed", lambda extra: False)
    assert "catboost" not in str(build(manager, "auto").to_dict()["num,extra->target"])
    with pytest.raises(ValueError, match=r'pip install ".\[catboost\]"'):
        build(manager, {"_extends": "seed", "num->target": "catboost"})


def test_an_instance_is_written_by_its_registered_name(manager, tmp_path):
    class Machine(SVC):
        pass

    space = build(manager, {"_extends": "seed", "num->target": Machine(C=3)})
    with pytest.raises(ValueError, match="register"):
        space.save(tmp_path / "a.json")
    register("machine", Machine)
    space.save(tmp_path / "a.json")
    assert hdl.read(tmp_path / "a.json")["num->target"] == {
        "_name": "machine",
        "_vanilla": True,
        "C": 3,
    }


def test_portable_is_auto_without_what_has_no_onnx_form(manager, monkeypatch):
    monkeypatch.setitem(BUILT_IN, "kernel", replace(BUILT_IN["kernel"], portable=False))
    monkeypatch.setattr(hdl_constructor, "presets", hdl_constructor.presets.__wrapped__)

    def names(description):
        edges = build(manager, description)._space.edges
        return {step.name for edge in edges for c in edge.candidates for step in c.steps}

    kept = {name for name in names("auto") if BUILT_IN[name].portable}
    assert names("portable") == kept < names("auto")
    native = {"_extends": "portable", "lowR_cat->num": "encode.native"}
    assert "lightgbm" in names(native) and "linear" not in names(native)


def test_sparse_counts_reach_only_a_learner_that_takes_them(manager):
    counted = {"_extends": "auto", "text->num": "encode.ngrams"}
    assert [c.name for c in build(manager, counted)._space.learner_edge.candidates] == ["linear"]
    with pytest.raises(ValueError, match=r"\['note'\] .* as sparse counts, which only linear"):
        build(manager, counted | {"num,extra->target": "lightgbm"})


def test_a_parameter_with_no_effect_is_not_drawn(table):
    def asked(*columns):
        questions = []
        manager = DataManager(table[0][list(columns)], table[1])
        space = {
            "cat,nan,num->target": "impute.fill_num|encode.native|lightgbm",
        }
        build(manager, space)._pick(lambda q: questions.append(q.key) or defaults(q))
        return set(questions)

    plain = asked("size")
    assert "num_leaves" in plain and not plain & {"cat_smooth", "strategy"}
    assert asked("size", "age", "colour") >= {"cat_smooth", "strategy"}

import json
from xml.etree import ElementTree

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hdl
from hdl.files import to_yaml
from hdl.picture import Picture

names = st.from_regex(r"[a-z]{1,5}(\.[a-z]{1,5})?", fullmatch=True)
constants = (
    st.none() | st.booleans() | st.integers(-9, 9) | st.floats(-1e9, 1e9) | st.text(max_size=5)
)
ranges = st.builds(
    lambda kind, low, width: {"_type": kind, "_value": [low, low + width, *[1] * ("qu" in kind)]},
    st.sampled_from(
        ["uniform", "loguniform", "quniform", "int_uniform", "int_loguniform", "int_quniform"]
    ),
    st.integers(1, 50),
    st.integers(0, 50),
)
choices = st.lists(constants, min_size=1, max_size=3).map(
    lambda v: {"_type": "choice", "_value": v}
)
steps = names | st.builds(
    lambda n, p: {"_name": n, **p},
    names,
    st.dictionaries(names, constants | ranges | choices, max_size=3),
)
candidates = steps | st.lists(steps, min_size=2, max_size=3).map(lambda chain: {"_chain": chain})
carried = st.lists(candidates, min_size=1, max_size=3)
links = st.tuples(st.integers(0, 4), st.integers(0, 4)).map(
    lambda pair: "g{}->g{}".format(*sorted(pair))
)
spaces = st.builds(
    lambda edges, last: {**edges, "g4->target": last},
    st.dictionaries(links, carried, max_size=6),
    carried,
)
keys = st.sampled_from(
    [
        "a->b",
        "b->target",
        "a,b->target",
        "->",
        "_extends",
        "_name",
        "_chain",
        "_type",
        "_value",
        "_when",
        "_for",
        "x",
    ]
)
junk = st.recursive(
    constants | names,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3),
)


@given(spaces, st.sampled_from(["json", "yaml"]))
def test_a_space_comes_back_from_its_file(tmp_path_factory, description, suffix):
    space, path = hdl.parse(description), tmp_path_factory.getbasetemp() / f"space.{suffix}"
    hdl.write(space.to_dict(), path)
    assert hdl.parse(hdl.read(path)) == space


@given(spaces, st.randoms())
def test_order_is_topological_and_never_the_dicts(description, random):
    edges = hdl.parse(description).edges
    assert (
        hdl.parse(dict(random.sample(list(description.items()), len(description)))).edges == edges
    )
    for at, edge in enumerate(edges):
        assert not any(set(later.heads) & set(edge.tails) for later in edges[at + 1 :])


@given(junk)
def test_anything_parses_or_is_an_hdl_error(value):
    try:
        space = hdl.parse({"num->target": value})
    except hdl.HDLError as error:
        assert "target" in str(error)
    else:
        assert space.learner_edge.candidates


def parameter(**written):
    return {"num->target": {"_name": "x", "p": written}}


@pytest.mark.parametrize(
    ("description", "message"),
    [
        ({"a->b": "x", "b->a": "x", "b->target": "x"}, "form a cycle"),
        ({"num->taget": "x"}, "'taget' meant to be 'target'"),
        ({"a->target": "x", "b->target": "x"}, "Exactly one edge"),
        ({"num-target": "x"}, "tail->head"),
        ({"num->target": []}, "empty"),
        ({"_extend": "auto"}, "Did you mean '_extends'"),
        (parameter(_type="uniforn", _value=[0, 1]), "Edge 'num->target'.*Did you mean 'uniform'"),
        (parameter(_type="uniform", _value=[2, 1]), "low must not be above high"),
        (parameter(_type="loguniform", _value=[-3, 1]), "above 0"),
        (parameter(_type="uniform", _value=[0, 1], _default=2), "not within"),
        ({f"g{n}->g{n + 1}": "x" for n in range(300)}, "limit is 200"),
    ],
)
def test_a_mistake_is_named(description, message):
    with pytest.raises(ValueError, match=message):
        hdl.parse(description)


def test_extends_replaces_by_tails_and_removes_by_none():
    preset = {
        "cat->a,b": "s",
        "a->num": "x",
        "b->num": "x",
        "num->num": "x",
        "date->num": "x",
        "num->target": "x",
    }
    space = hdl.parse(
        {"_extends": "p", "cat->num": "y", "date->num": None, "num->target": "z"}, {"p": preset}
    )
    assert space.to_dict() == {
        "cat->num": "y",
        "a->num": "x",
        "b->num": "x",
        "num->num": "x",
        "num->target": "z",
    }


BOMB = "a: &a [x, x, x, x, x, x, x, x]\n" + "".join(
    f"{b}: &{b} [{f'*{a}, ' * 8}]\n" for a, b in zip("abcdefghi", "bcdefghij")
)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "num->target: !!python/object/apply:os.getcwd []", "cannot be read"),
        ("a.yaml", "num->target: a\nnum->target: b", "written twice"),
        ("a.yaml", BOMB, "100,000 values"),
        ("a.yaml", "a: " + "[" * 50_000, "levels deep|nesting depth"),
        ("a.json", "[" * 50_000, "levels deep"),
        ("a.json", json.dumps("x" * 1_100_000), "over the limit"),
    ],
    ids=["code", "twice", "aliases", "deep yaml", "deep json", "large"],
)
def test_a_bad_file_is_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text)
    with pytest.raises(ValueError, match=message):
        hdl.read(tmp_path / name)


def test_yaml_reads_exponents_as_numbers(tmp_path):
    (tmp_path / "a.yaml").write_text("num->target: {_name: x, alpha: 1e-3}")
    assert hdl.read(tmp_path / "a.yaml")["num->target"]["alpha"] == 0.001
    assert "'1e-3'" in to_yaml({"a->b": "1e-3"})


@pytest.mark.parametrize(
    "text", ['a"->b', "<script>", "<<b>>", "a:b", "back\\", "\\N &amp; größe €"]
)
def test_text_in_a_picture_stays_text(text):
    picture = Picture()
    picture.box(text, [text])
    picture.box("end", ["end"])
    picture.arrow(text, "end", [text])
    shown = [
        node.text for node in ElementTree.fromstring(picture.pipe("svg")).findall(".//{*}text")
    ]
    assert sorted(shown) == sorted([text, text, "end"])

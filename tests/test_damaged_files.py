"""A file that is cut, edited or claims too much gets a ValueError, and crashes nothing."""

import json
import struct
import zipfile
from contextlib import suppress
from hashlib import sha256

import numpy as np
import pytest
from golden import cases
from hypothesis import given, settings
from hypothesis import strategies as st
from support import rewrite

from autoflow import load
from autoflow.saving.decoding import decode
from autoflow.saving.document import Document

X, Y, NEW_ROWS = cases.rows()
TEXTS = st.sampled_from(["fitted.json"] * 3 + ["record.json"])
ODD_VALUES = st.sampled_from(
    [None, True, -1, 0, 1, 3, 2**31 - 1, 10**30, 0.5, "", "x", [], [0], {}, {"float": "nan"}]
    + [{"object": n} for n in (0, 7, 40, 10**6)]
)


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """The bytes of a small model with look-ups, trees and kept rows, and what it predicts."""
    model = cases.models()["stack"][0].fit(X, Y)
    model.save(path := tmp_path_factory.mktemp("damaged") / "model")
    return path.read_bytes(), model.predict(NEW_ROWS), path


def edited(sound, name, change):
    """As by someone who knows the format, and mends the checksum."""
    data, _, path = sound
    path.write_bytes(data)
    with zipfile.ZipFile(path) as archive:
        entry, manifest = change(archive.read(name)), json.loads(archive.read("manifest.json"))
    manifest["entries"][name] = {"bytes": len(entry), "sha256": sha256(entry).hexdigest()}
    rewrite(path, {name: lambda _: entry, "manifest.json": lambda _: json.dumps(manifest)})
    return path


def assert_is_refused_or_runs(path):
    with np.errstate(all="ignore"):
        try:
            model = load(path, trusted=False)
        except ValueError as error:
            assert str(path) in str(error)
            return
        with suppress(ValueError):
            assert len(model.predict(NEW_ROWS)) == len(NEW_ROWS)


def places(value):
    """Each list or dict within a JSON value, with each of its keys."""
    keys = range(len(value)) if isinstance(value, list) else value if type(value) is dict else ()
    return [place for key in keys for place in [(value, key), *places(value[key])]]


@given(st.floats(0, 1, exclude_max=True))
def test_a_file_that_is_cut_short_is_refused(sound, share):
    data, _, path = sound
    path.write_bytes(data[: int(share * len(data))])
    with pytest.raises(ValueError, match="cut short"):
        load(path, trusted=False)


@given(st.randoms(use_true_random=True), st.sampled_from([60, 400, None]))
def test_a_changed_byte_is_refused_or_changes_nothing(sound, random, from_an_end):
    data, expected, path = sound
    changed, reach = bytearray(data), from_an_end or len(data)
    changed[random.randrange(-reach, reach)] ^= 1 << random.randrange(8)
    path.write_bytes(changed)
    with suppress(ValueError):
        np.testing.assert_array_equal(load(path, trusted=False).predict(NEW_ROWS), expected)


@pytest.mark.parametrize("name", ["record.json", "fitted.json", "fitted.bin"])
def test_an_edited_entry_fails_its_checksum(sound, name):
    data, _, path = sound
    path.write_bytes(data)
    rewrite(path, {name: lambda entry: entry.replace(b"1", b"2", 1)})
    with pytest.raises(ValueError, match=f"damaged.*{name}.*checksum"):
        load(path)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=30)
@given(
    TEXTS,
    st.randoms(use_true_random=True),
    ODD_VALUES,
)
def test_any_value_may_be_replaced(sound, name, random, value):
    def change(text):
        whole = json.loads(text)
        holder, key = random.choice(places(random.choice(whole["objects"])))
        holder[key] = value
        return json.dumps(whole).encode()

    assert_is_refused_or_runs(edited(sound, name, change))


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=20)
@given(st.randoms(use_true_random=True), st.sampled_from([-1, 0, 1, 100, 2**31 - 1]))
def test_any_index_may_point_anywhere(sound, random, index):
    sound[2].write_bytes(sound[0])
    objects = json.loads(zipfile.ZipFile(sound[2]).read("fitted.json"))["objects"]
    entry = random.choice([o for o in objects if o.get("array", "")[1:2] in ("i", "u")])

    def change(data):
        changed = bytearray(data)
        array = np.ndarray(entry["shape"], entry["array"], changed, entry["offset"]).reshape(-1)
        array[random.randrange(array.size or 1) :][:3] = np.array(index).astype(array.dtype)
        return bytes(changed)

    assert_is_refused_or_runs(edited(sound, "fitted.bin", change))


def test_an_entry_that_claims_to_be_huge_is_not_unpacked(sound):
    path = edited(sound, "fitted.bin", lambda data: data + bytes(60_000_000))
    with pytest.raises(ValueError, match=r"fitted\.bin claims 60,"):
        load(path, trusted=False)
    # The directory of the zip file now understates it.
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.rindex(b"PK\1\2") + 24, 1000)
    path.write_bytes(data)
    with pytest.raises(ValueError, match="size"):
        load(path, trusted=False)


DOUBLING = [{"array": "object", "shape": [2], "items": [{"object": n}] * 2} for n in range(50)]
BYTES = {"bytes": 8, "offset": 0}


@pytest.mark.parametrize(
    ("objects", "cause"),
    [
        ([{"array": "<f8", "shape": [10**6, 10**6], "offset": 0}], "claims 8,000,000,000,000"),
        ([{"array": "<f8", "shape": [-1], "offset": 0}], "shape"),
        ([{"array": "<f8", "shape": [1], "offset": -8}], "not there"),
        ([{"array": "|O", "shape": [1], "offset": 0}], "items"),
        ([{"array": "str", "shape": [20_001], "items": ["a" * 10**4] + [""] * 20_000}], "memory"),
        ([{"array": "<f8", "shape": [10**9, 0], "offset": 0}], "shape"),
        ([{"bytes": 10**6, "offset": 0}] * 100, "memory"),
        ([BYTES, *DOUBLING], "nested"),
        ([{"record": "task", "fields": {"classes": {"object": 0}}}], "before it"),
        ([{"record": "os.system", "fields": {}}], "no record"),
        ([{"record": "task", "fields": {"__class__": 1}}], "no field"),
        ([{"component": "linear", "parameters": {}, "learnt": {"infer": 1}}], "learns no"),
        ([{"record": "task", "fields": {"loss": {"scorer": ["get_scorer", 1, 1, 1]}}}], "metric"),
        ([{"record": "task", "fields": {"loss": {"splitter": ["GridSearchCV", 1]}}}], "splitter"),
        ([{"record": "task", "fields": {"loss": {"scalar": ["U999999999", 1]}}}], "no type"),
        ([{"pickle": 0, "step": "mine", "python": None}], "mine.*trusted=True"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_a_document_may_not_claim(objects, cause):
    text = json.dumps({"objects": objects, "value": None}).encode()
    with pytest.raises(ValueError, match=cause):
        decode(Document(text, bytes(10**6), []), trusted=False)


def test_deep_json_is_refused():
    with pytest.raises(ValueError, match="Recursion"):
        decode(Document(b"[" * 10**6, b"", []), trusted=False)

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from support import output_of, python, quick
from tiny_encoder import COMMIT, DEFAULT, WIDTH, put_in_cache, write_encoder

import autoflow
from autoflow import DataManager, HDL_Constructor, extras
from autoflow.components.text import embedding_cache, pretrained
from autoflow.exceptions import SearchWarning
from autoflow.hdl.preparing import prepare, setup_seconds
from autoflow.pipeline import component
from hdl.walk import defaults

pytestmark = pytest.mark.skipif(not extras.is_installed("text"), reason="needs the extra text")


def reviews(colours, rows=60):
    X = pd.DataFrame({"text": [f"a {colours[n % 3]} car of model {n}" for n in range(rows)]})
    return X, np.arange(rows) % 3


def space(**parameters):
    return {
        "text->num": {"_name": "encode.sentence", **parameters},
        "num->target": {"_name": "linear", "C": 100.0},
    }


TRAINING, SYNONYMS = reviews(["red", "green", "blue"]), reviews(["crimson", "emerald", "azure"])


@pytest.fixture
def embedded_rows(monkeypatch):
    sizes, run = [], pretrained.Network.__call__
    monkeypatch.setattr(
        pretrained.Network,
        "__call__",
        lambda self, rows: sizes.append(len(rows)) or run(self, rows),
    )
    return sizes


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """An empty cache of the hub's."""
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    return tmp_path / "hub"


@pytest.mark.parametrize("n_components", [None, 2])
def test_words_that_were_never_seen_are_understood(n_components):
    model = quick(space(n_components=n_components)).fit(*TRAINING)
    assert model.score(*SYNONYMS) == 1
    width = model.best_workflow_.steps_["num->target"].coef_.shape[1]
    assert width == (n_components or WIDTH)


def test_a_saved_model_keeps_to_its_revision(cache, tmp_path):
    put_in_cache(cache)
    model = quick(space()).fit(*TRAINING)
    model.save(tmp_path / "model.autoflow")
    put_in_cache(cache, commit="f" * 40, seed=1)
    loaded = autoflow.load(tmp_path / "model.autoflow", trusted=False)
    assert loaded.best_workflow_.steps_["text->num"].revision_ == COMMIT
    np.testing.assert_array_equal(
        loaded.predict_proba(SYNONYMS[0]), model.predict_proba(SYNONYMS[0])
    )
    assert component("encode.sentence").fit(TRAINING[0]).revision_ == "f" * 40


def test_a_folder_that_has_changed_is_refused(tmp_path):
    folder = write_encoder(tmp_path / "encoder")
    quick(space(model=str(folder))).fit(*TRAINING).save(tmp_path / "model.autoflow")
    write_encoder(folder, seed=1)
    with pytest.raises(ValueError, match="has changed"):
        autoflow.load(tmp_path / "model.autoflow").predict(SYNONYMS[0])


def test_long_texts_are_cut_and_gaps_are_zero():
    texts = {"text": ["red old " + "blue " * 5_000, "red old", "red", None]}
    vectors = component("encode.sentence", max_tokens=2).fit_transform(texts).to_numpy()
    np.testing.assert_array_equal(vectors[0], vectors[1])
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), [1, 1, 1, 0], atol=1e-6)


def test_a_search_embeds_each_text_once(embedded_rows):
    searched = space(scale={"_type": "uniform", "_value": [1.0, 2.0]})
    model = quick(searched, max_trials=3).fit(*TRAINING)
    assert len(model.leaderboard_) == 3
    assert sum(rows for rows in embedded_rows if rows > 1) == len(TRAINING[0])


def test_workers_share_their_vectors_and_outlive_a_dead_one(embedded_rows):
    network, texts = pretrained.network(pretrained.find(DEFAULT), 16), list(TRAINING[0].text)

    def work(folder, texts, network=network):
        with embedding_cache.using(folder):
            return embedding_cache.embedded(network, texts)

    class Dies:
        key, batches, __call__ = network.key, network.batches, None

    with embedding_cache.kept() as folder, ThreadPoolExecutor(1) as other:
        other.submit(work, folder, texts[:40]).result()
        with pytest.raises(TypeError):
            work(folder, texts[40:50], Dies())
        shared = work(folder, texts)
    assert sum(embedded_rows) == len(texts)
    np.testing.assert_array_equal(shared, work(None, texts))
    assert not Path(folder).exists()


def test_a_download_is_announced_first_and_made_once(cache, monkeypatch, capsys):
    said = []

    def download(name, file, revision):
        said.append(capsys.readouterr().err)
        return put_in_cache(cache) / file

    files = [SimpleNamespace(rfilename=name) for name in ("onnx/model.onnx", "tokenizer.json")]
    monkeypatch.setattr(
        "huggingface_hub.model_info", lambda *_, **__: SimpleNamespace(siblings=files)
    )
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    prepare(HDL_Constructor("auto").build(DataManager(pd.DataFrame({"a": [1.0, 2, 4]}))))
    assert not said
    for _ in range(2):
        prepare(HDL_Constructor("auto").build(DataManager(*TRAINING)))
    assert len(said) == len(files)
    assert f"Downloading the sentence encoder {DEFAULT}" in said[0]


def test_offline_it_leaves_auto_but_not_a_users_space(cache):
    with pytest.warns(SearchWarning, match="encode.sentence is left out") as caught:
        left = prepare(HDL_Constructor("auto").build(DataManager(*TRAINING)))
    assert len(caught) == 1
    assert "encode.sentence" not in str(left.to_dict())
    with pytest.raises(ValueError, match="could not be downloaded"):
        quick(space()).fit(*TRAINING)


def test_its_cost_grows_with_the_text_that_it_reads():
    def seconds(words):
        X = pd.DataFrame({"text": [f"Note {n} has " + "word " * words for n in range(200)]})
        built = HDL_Constructor(space()).build(DataManager(X))
        return setup_seconds(built._pick(defaults), built._schema)["encode.sentence"]

    assert seconds(10) < seconds(50) < seconds(500) == seconds(1_000)


def test_the_real_encoder_knows_what_is_alike(real_environment, monkeypatch):
    for name in ("HF_HUB_CACHE", "HF_HUB_OFFLINE"):
        monkeypatch.delenv(name)
        if name in real_environment:
            monkeypatch.setenv(name, real_environment[name])
    process = python(
        f"""
from autoflow.components import embeddings, pretrained
try:
    network = pretrained.network(pretrained.find({DEFAULT!r}), 128)
except pretrained.Unavailable:
    raise SystemExit(print("offline"))
texts = ["My card was stolen.", "Someone took my credit card!", "It will rain. " * 900]
first, *others = embeddings.embedded(network, texts)
print(*(first @ other for other in others))
"""
    )
    printed = output_of(process)
    if "offline" in printed:
        pytest.skip("the hub cannot be reached")
    alike, unlike = map(float, printed.split())
    assert alike > 0.6 > 0.2 > unlike

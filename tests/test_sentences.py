import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import pandas as pd
import pytest
from support import output_of, python, quick
from tiny_encoder import COMMIT, DEFAULT, WIDTH, put_in_cache, write_encoder

import autoflow
from autoflow import DataManager, HDL_Constructor, downloads, extras
from autoflow.components.text import embedding_cache, encoder_files, pretrained
from autoflow.components.text.recipe import Recipe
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
    monkeypatch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", tmp_path / "assets")
    return tmp_path / "hub"


@pytest.fixture
def hub(cache, tmp_path, monkeypatch):
    """Stands in for the hub. It serves the files of `hub.folder`, and lists what it was asked."""

    def model_info(name, revision, timeout):
        hub.asked.append((name, revision))
        files = [path.relative_to(hub.folder).as_posix() for path in hub.folder.rglob("*.*")]
        return SimpleNamespace(siblings=[SimpleNamespace(rfilename=file) for file in files])

    def download(name, file, revision):
        hub.asked.append((name, revision, file))
        path = cache / f"models--{name.replace('/', '--')}" / "snapshots" / revision / file
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(hub.folder / file, path)

    hub = SimpleNamespace(folder=write_encoder(tmp_path / "remote"), asked=[])
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.model_info", model_info)
    return hub


def write_settings(folder, file, settings):
    (folder / file).parent.mkdir(exist_ok=True)
    (folder / file).write_text(json.dumps(settings))


def vectors_of(texts, model, **parameters):
    step = component("encode.sentence", model=str(model), **parameters)
    return step.fit_transform({"text": texts}).to_numpy()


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
    assert component("encode.sentence").fit(TRAINING[0]).revision_ == COMMIT
    assert component("encode.sentence", revision="main").fit(TRAINING[0]).revision_ == "f" * 40


def test_a_folder_that_has_changed_is_refused(tmp_path):
    folder = write_encoder(tmp_path / "encoder")
    quick(space(model=str(folder))).fit(*TRAINING).save(tmp_path / "model.autoflow")
    write_encoder(folder, seed=1)
    with pytest.raises(ValueError, match="has changed"):
        autoflow.load(tmp_path / "model.autoflow").predict(SYNONYMS[0])


def test_long_texts_are_cut_and_missing_values_are_zero():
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
    network = pretrained.network(encoder_files.find(DEFAULT), Recipe(16, ("mean",)))
    texts = list(TRAINING[0].text)

    def work(folder, texts, network=network):
        with embedding_cache.using(folder):
            return embedding_cache.embed(network, texts)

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


@pytest.mark.parametrize(
    ("settings", "pool"),
    [
        ({"pooling_mode": "cls"}, lambda tokens: tokens[0]),
        ({"pooling_mode_cls_token": True}, lambda tokens: tokens[0]),
        ({"pooling_mode_lasttoken": True}, lambda tokens: tokens[2]),
        ({"pooling_mode": "weightedmean"}, lambda tokens: np.array([1, 2, 3]) @ tokens),
        (
            {"pooling_mode": ["max", "mean_sqrt_len_tokens"]},
            lambda tokens: np.append(tokens.max(axis=0), tokens.sum(axis=0) / 3**0.5),
        ),
    ],
)
def test_tokens_are_pooled_as_the_models_settings_say(settings, pool, tmp_path):
    folder = write_encoder(tmp_path)
    table = onnx.numpy_helper.to_array(onnx.load(folder / "onnx/model.onnx").graph.initializer[0])
    expected = pool(table[[1, 3, 5]])
    write_settings(folder, "1_Pooling/config.json", settings)
    found = vectors_of(["red green blue"], folder)[0]
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-6)


def test_a_step_of_format_2_keeps_the_mean_that_it_was_fitted_with(tmp_path):
    texts = {"text": ["red green blue"]}
    step = component("encode.sentence", model=write_encoder(tmp_path))
    expected = step.fit_transform(texts).to_numpy()
    del step.recipe_, step._network
    write_settings(tmp_path, "1_Pooling/config.json", {"pooling_mode": "cls"})
    np.testing.assert_array_equal(step.transform(texts), expected)


def test_the_prompt_the_case_and_the_length_follow_the_settings(tmp_path):
    folder = write_encoder(tmp_path)
    expected = vectors_of(["old red green"], folder)
    prompts = {"prompts": {"query": "old "}, "default_prompt_name": "query"}
    write_settings(folder, "config_sentence_transformers.json", prompts)
    limits = {"do_lower_case": True, "max_seq_length": 3}
    write_settings(folder, "sentence_bert_config.json", limits)
    np.testing.assert_array_equal(vectors_of(["RED Green blue"], folder), expected)


@pytest.mark.parametrize(("kind", "words"), [("bert", "x red"), ("xlm-roberta", "crimson green")])
def test_positions_count_as_the_architecture_does(kind, words, tmp_path):
    expected = vectors_of([words], write_encoder(tmp_path / "by token"))
    folder = write_encoder(tmp_path / "by position")
    # This network looks up each position where the other looks up a token's id.
    network = onnx.load(folder / "onnx/model.onnx")
    network.graph.input[2].name = network.graph.node[0].input[1] = "position_ids"
    onnx.save(network, folder / "onnx/model.onnx")
    write_settings(folder, "config.json", {"model_type": kind, "pad_token_id": 1})
    np.testing.assert_array_equal(vectors_of(["old old"], folder), expected)


@pytest.mark.parametrize(
    ("file", "settings", "message"),
    [
        ("1_Pooling/config.json", {"pooling_mode": "median"}, "pooling is"),
        ("modules.json", [{"type": "models.Dense", "path": "2_Dense"}], "module Dense"),
        ("modules.json", [{"type": "models.Pooling", "path": "1_Pooling"}], "lacks its file"),
    ],
)
def test_an_encoder_that_would_give_other_vectors_is_refused(file, settings, message, tmp_path):
    write_settings(write_encoder(tmp_path), file, settings)
    with pytest.raises(ValueError, match=message):
        vectors_of(["red"], tmp_path)


def with_external_weights(folder):
    path = folder / "onnx/model.onnx"
    options = {"save_as_external_data": True, "location": "model.onnx_data", "size_threshold": 0}
    onnx.save(onnx.load(path), path, **options)
    return folder / "onnx/model.onnx_data"


def test_a_folders_revision_covers_its_external_weights(tmp_path):
    weights = with_external_weights(write_encoder(tmp_path))
    revision = component("encode.sentence", model=tmp_path).fit(TRAINING[0]).revision_
    weights.write_bytes(bytes(weights.stat().st_size))
    with pytest.raises(ValueError, match="has changed"):
        vectors_of(["red"], tmp_path, revision=revision)


def test_a_download_is_pinned_announced_and_made_once(hub, capsys):
    prepare(HDL_Constructor("auto").build(DataManager(pd.DataFrame({"a": [1.0, 2, 4]}))))
    assert not hub.asked
    for _ in range(2):
        prepare(HDL_Constructor("auto").build(DataManager(*TRAINING)))
    assert {request[:2] for request in hub.asked} == {(DEFAULT, COMMIT)}
    assert len(hub.asked) == len(set(hub.asked))
    assert capsys.readouterr().err.count(f"Downloading the pretrained model {DEFAULT}") == 1


def test_a_half_filled_cache_is_completed(hub, cache):
    write_settings(hub.folder, "1_Pooling/config.json", {"pooling_mode": "cls"})
    with_external_weights(hub.folder)
    put_in_cache(cache, "some/encoder")
    with downloads.only_if(False), pytest.raises(ValueError, match="nor complete"):
        vectors_of(["red green"], "some/encoder")
    expected = vectors_of(["red green"], hub.folder)
    np.testing.assert_array_equal(vectors_of(["red green"], "some/encoder"), expected)
    weights = next(cache.rglob("model.onnx_data"))
    weights.unlink()
    vectors_of(["red green"], "some/encoder")
    assert weights.exists()


def test_an_untrusted_file_downloads_nothing(hub, cache, tmp_path):
    model = quick(space(model="some/encoder", revision=COMMIT)).fit(*TRAINING)
    model.save(tmp_path / "model.autoflow")
    assert len(hub.asked) == len(set(hub.asked))
    shutil.rmtree(cache)
    hub.asked.clear()
    untrusted = autoflow.load(tmp_path / "model.autoflow")
    for use in (untrusted.score, untrusted.refit, untrusted.fit, untrusted.best_workflow_.fit):
        with pytest.raises(ValueError, match="trusted=True"):
            use(*TRAINING)
    assert not hub.asked
    assert autoflow.load(tmp_path / "model.autoflow", trusted=True).score(*SYNONYMS) == 1


def test_a_folders_name_never_goes_to_the_hub(hub, tmp_path, monkeypatch):
    write_encoder(tmp_path / "secret/project")
    monkeypatch.chdir(tmp_path)
    quick(space(model="secret/project")).fit(*TRAINING).save(tmp_path / "model.autoflow")
    monkeypatch.chdir(hub.folder)
    loaded = autoflow.load(tmp_path / "model.autoflow", trusted=True)
    for use in (loaded.score, loaded.refit, loaded.fit):
        with pytest.raises(ValueError, match="neither a folder"):
            use(*TRAINING)
    assert not hub.asked


def test_nor_does_a_folders_name_from_format_2(hub, tmp_path):
    step = component("encode.sentence", model=hub.folder).fit(TRAINING[0])
    del step.recipe_, step._network
    step.model, step.revision_ = "secret/project", "0" * 40
    with pytest.raises(ValueError, match="neither a folder"):
        step.transform(TRAINING[0])
    assert not hub.asked


def test_auto_downloads_nothing_if_another_package_brought_tokenizers(hub, monkeypatch):
    other = SimpleNamespace(name="chatter", requires=["tokenizers>=1"])
    monkeypatch.setattr("importlib.metadata.distributions", lambda: [other])
    with pytest.warns(SearchWarning, match="chatter"):
        prepare(HDL_Constructor("auto").build(DataManager(*TRAINING)))
    assert not hub.asked
    prepare(HDL_Constructor(space()).build(DataManager(*TRAINING)))
    assert "encode.sentence" in str(
        prepare(HDL_Constructor("auto").build(DataManager(*TRAINING))).to_dict()
    )


def test_an_older_tokenizers_is_not_the_extra(hub, monkeypatch):
    monkeypatch.setattr("importlib.metadata.version", lambda name: "0.22.0")
    space = prepare(HDL_Constructor("auto").build(DataManager(*TRAINING)))
    assert "encode.sentence" not in str(space.to_dict()) and not hub.asked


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
        """
from autoflow.components.base.hub import Unavailable
from autoflow.pipeline import component
texts = ["My card was stolen.", "Someone took my credit card!", "It will rain. " * 900]
try:
    first, *others = component("encode.sentence").fit_transform({"text": texts}).to_numpy()
except Unavailable:
    raise SystemExit(print("offline"))
print(*(first @ other for other in others))
"""
    )
    printed = output_of(process)
    if "offline" in printed:
        pytest.skip("the hub cannot be reached")
    alike, unlike = map(float, printed.split())
    assert alike > 0.6 > 0.2 > unlike

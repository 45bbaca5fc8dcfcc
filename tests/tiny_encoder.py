"""A sentence encoder of a few words, which stands in for the pretrained one."""

import json

import numpy as np

from autoflow.components.text.encoder_files import DEFAULT_COMMIT as COMMIT
from autoflow.components.text.encoder_files import DEFAULT_MODEL as DEFAULT

# Words of one meaning have nearly the same vector.
MEANINGS = [["red", "crimson"], ["green", "emerald"], ["blue", "azure"], ["tall"], ["old"], ["new"]]
WIDTH = 8


def write_encoder(folder, seed=0):
    from onnx import TensorProto, helper, numpy_helper

    words = ["[UNK]", *(word for meaning in MEANINGS for word in meaning)]
    meaning = [0, *(at for at, own in enumerate(MEANINGS, 1) for _ in own)]
    vectors = np.eye(WIDTH)[meaning] + np.random.default_rng(seed).normal(
        0, 0.02, (len(words), WIDTH)
    )
    network = helper.make_graph(
        [helper.make_node("Gather", ["vectors", "input_ids"], ["last_hidden_state"])],
        "tiny",
        [
            helper.make_tensor_value_info(name, TensorProto.INT64, [None, None])
            for name in ("input_ids", "attention_mask", "token_type_ids")
        ],
        [
            helper.make_tensor_value_info(
                "last_hidden_state", TensorProto.FLOAT, [None, None, WIDTH]
            )
        ],
        [numpy_helper.from_array(vectors.astype(np.float32), "vectors")],
    )
    model = helper.make_model(network, ir_version=10, opset_imports=[helper.make_opsetid("", 20)])
    vocabulary = {word: at for at, word in enumerate(words)}
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "model": {"type": "WordLevel", "vocab": vocabulary, "unk_token": "[UNK]"},
    }
    (folder / "onnx").mkdir(parents=True, exist_ok=True)
    (folder / "onnx" / "model.onnx").write_bytes(model.SerializeToString())
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return folder


def put_in_cache(cache, name=DEFAULT, commit=COMMIT, seed=0):
    """As Hugging Face's client lays out the branch `main` of a model."""
    repository = cache / f"models--{name.replace('/', '--')}"
    (repository / "refs").mkdir(parents=True, exist_ok=True)
    (repository / "refs" / "main").write_text(commit)
    return write_encoder(repository / "snapshots" / commit, seed)

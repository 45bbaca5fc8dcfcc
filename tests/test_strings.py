import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from support import WORDS, quick, run_onnx

from autoflow import onnx
from autoflow.components.text import encoders
from autoflow.components.text.ngrams import CHAR_WB, PADDED, WORD, Vocabulary, WordCut
from autoflow.components.text.vectorizers import Similarity, Tfidf
from autoflow.pipeline import component
from autoflow.saving import codec

KNOWN = [
    "Police Officer II",
    "bus-operator, 2nd",
    "Größe İstanbul ΟΔΟΣ",
    "图书馆员很好",
    "a b a b_c",
]
ODD = ["POLICE\tofficer\n\n iii", "?!", "x", "é" * 90 + " bus", "bus " * 600, "馆员 [^\\] οδος 😀"]
STEPS = [
    ("encode.min_hash", {}),
    ("encode.gap", {}),
    ("encode.similarity", {}),
    ("encode.string", {}),
    ("encode.tfidf", {}),
    ("encode.tfidf", {"analyzer": "char"}),
]


@pytest.mark.parametrize(
    ("analyzer", "sizes", "options"),
    [(WORD, (1, 2), {"token_pattern": r"\w+"}), (CHAR_WB, (2, 4), {})],
)
def test_tfidf_is_scikit_learns(analyzer, sizes, options):
    texts = [text for text in KNOWN + ODD[:3] if "İ" not in text]
    theirs = TfidfVectorizer(analyzer=analyzer, ngram_range=sizes, sublinear_tf=True, **options)
    expected = theirs.fit_transform(texts).toarray()
    vocabulary = Vocabulary(WordCut(50, 50), analyzer, *sizes).learn(texts, 10_000)
    assert list(vocabulary.terms) == list(theirs.get_feature_names_out())
    ours = Tfidf.of(vocabulary, vocabulary.counts(texts))
    np.testing.assert_allclose(ours(texts).toarray(), expected, atol=1e-6)


def test_similarity_is_the_share_of_common_ngrams():
    vocabulary = Vocabulary(WordCut(9, 9), PADDED, 2, 2).learn(["aaab"], 99)
    # " a", "aa" and "b " are common; "aa", "ab", "ac" and "cb" are not.
    found = Similarity(vocabulary, ("aaab",))(["AAAB", "aacb", "xy"])
    np.testing.assert_allclose(found[:, 0], [1, 3 / 7, 0])


@pytest.mark.parametrize(("name", "parameters"), STEPS)
def test_onnx_reads_odd_strings_as_python_does(name, parameters):
    step = component(name, n_components=5, **parameters).fit({"job": KNOWN})
    encoder = codec.loads(codec.dumps(step), trusted=False).encoders_[0]
    expected, compiled = step.encoders_[0](KNOWN + ODD), onnx.Compiled(encoder)
    assert len(np.unique(expected.round(4), axis=0)) > 3
    np.testing.assert_allclose(compiled(np.array(KNOWN + ODD, object)), expected, atol=1e-9)
    assert compiled(np.array([], object)).shape == (0, encoder.width)


@pytest.mark.parametrize(("name", "parameters"), STEPS)
def test_a_string_has_one_vector_whether_remembered_alone_or_in_a_batch(name, parameters):
    step = component(name, **parameters).fit({"job": KNOWN * 2})
    batch = step.transform({"job": KNOWN + ODD}).to_numpy()
    respelled = step.transform({"job": [KNOWN[0].upper()]}).to_numpy()
    np.testing.assert_array_equal(respelled, batch[:1])
    np.testing.assert_array_equal(step.transform({"job": ODD[:1]}), batch[len(KNOWN) :][:1])


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("encode.tfidf", {"analyzer": "words"}, "analyzer is"),
        ("encode.string", {"n_components": 0}, "n_components must be"),
        ("encode.ngrams", {"max_terms": 0.5}, "max_terms must be"),
    ],
)
def test_parameters_that_cannot_work(name, parameters, message):
    with pytest.raises(ValueError, match=message):
        component(name, **parameters).fit({"job": KNOWN})


def tickets(rows, seed):
    """The class is told by which of two words comes first, and by one of 200 rare words."""
    random = np.random.default_rng(seed)
    order, rare = random.integers(2, size=rows), random.integers(200, size=rows)
    texts = [
        f"{['not good', 'good not'][o]} w{r} {' '.join(random.choice(WORDS, 4))}"
        for o, r in zip(order, rare)
    ]
    return pd.DataFrame({"text": texts, "size": random.normal(size=rows)}), 2 * order + rare % 2


def test_ngrams_keep_rare_words_and_pairs_and_export(tmp_path):
    space = {
        "text->num": {"_name": "encode.ngrams", "analyzer": "both"},
        "num->target": {"_name": "linear", "C": 30.0},
    }
    model, (X, y) = quick(space, cv=2).fit(*tickets(2_000, 0)), tickets(100, 1)
    assert model.score(X, y) > 0.9
    X.loc[: len(ODD), "text"] = [*ODD, None]
    model.to_onnx(tmp_path / "model.onnx")
    np.testing.assert_allclose(
        run_onnx(tmp_path / "model.onnx", X)[0], model.predict_proba(X), atol=1e-5
    )


def test_ngrams_stay_within_their_bounds(monkeypatch):
    X, y = tickets(200, 0)
    assert component("encode.ngrams", max_terms=30).fit_transform(X[["text"]]).shape == (200, 30)
    monkeypatch.setattr(encoders, "_MAX_WEIGHTS", 80)
    assert component("encode.ngrams").fit_transform(X[["text"]], y.astype(str)).shape[1] == 80 // 4
    monkeypatch.setattr(encoders, "_MAX_COUNTS", 2 * 200 * encoders._COUNTS_PER_WORD)
    words = component("encode.ngrams", analyzer="word").fit(X[["text"]]).encoders_[0][0]
    assert set(words.vocabulary.terms) == {"good", "not", "good not", "not good"}

"""Converts the string encoders, which held skrub's objects, and formulas and linear models."""

from __future__ import annotations

import ast
from typing import Any

import numpy as np

from autoflow.components.feature_generation.formula import Term
from autoflow.components.feature_generation.formula_expressions import COLUMN, Expression
from autoflow.components.feature_generation.formula_terms import Factor, ParsedFactor
from autoflow.components.text.encoders import Remembered
from autoflow.components.text.ngrams import CHAR, PADDED, Vocabulary
from autoflow.components.text.vectorizers import Projection, Similarity, Tfidf, Topics
from autoflow.migrations.format1.converting import as_component, converter
from autoflow.migrations.format1.old import Old, fields_of, name_of
from autoflow.migrations.old_records import ByteMinHash, CharacterCut
from autoflow.task.task import Task


def _vocabulary(vectorizer: Any, length: int, analyzer: str = "") -> Vocabulary:
    terms = tuple(map(str, sorted(vectorizer.vocabulary_, key=vectorizer.vocabulary_.get)))
    analyzer = analyzer or vectorizer.analyzer
    shortest, longest = vectorizer.ngram_range
    cut: Any = CharacterCut(length)
    return Vocabulary(cut, analyzer, shortest, longest, terms)


def _tfidf(vectorizer: Any, length: int) -> Tfidf:
    return Tfidf(_vocabulary(vectorizer, length), vectorizer._tfidf.idf_, vectorizer.sublinear_tf)


def _terms_and_axes(encoder: Any) -> Projection:
    vectorizer, axes = encoder
    return Projection(_tfidf(vectorizer, 2_000), axes)


def _string(encoder: Any) -> Projection:
    tfidf = _tfidf(encoder.vectorizer_, 200)
    reduced = "tsvd_" in fields_of(encoder)
    axes = encoder.tsvd_.components_.T if reduced else np.eye(len(tfidf.idf), encoder.n_components_)
    return Projection(tfidf, np.ascontiguousarray(axes / encoder.scaling_factor_, np.float32))


def _min_hash(encoder: Any) -> ByteMinHash:
    """skrub drew each output's factors from NumPy's frozen generator, seeded by its position."""
    most = np.iinfo(np.int32).max

    def factors(size: int) -> np.ndarray:
        seeded = map(np.random.RandomState, range(encoder.n_components))
        return np.array([each.randint(-most, most, size, np.int32) for each in seeded])

    return ByteMinHash(200, tuple(map(factors, (2, 3, 4))))


def _gap(encoder: Any) -> Topics:
    vocabulary, shares = _vocabulary(encoder.ngrams_count_, 100, CHAR), encoder.W_.T.copy()
    return Topics(vocabulary, shares, float(encoder.scaling_factor_), rounds=100, tolerance=1e-3)


def _similarity(encoder: Any) -> Similarity:
    vocabulary = _vocabulary(encoder.vectorizers_[0], 100, PADDED)
    return Similarity(vocabulary, tuple(map(str, encoder.categories_[0])))


_ENCODERS = {
    "autoflow.components.strings.GapEncoder": ("encode.gap", _gap),
    "autoflow.components.strings.MinHashEncoder": ("encode.min_hash", _min_hash),
    "autoflow.components.strings.SimilarityEncoder": ("encode.similarity", _similarity),
    "autoflow.components.strings.StringEncoder": ("encode.string", _string),
    "autoflow.components.strings.TfidfEncoder": ("encode.tfidf", _terms_and_axes),
}


@converter(*_ENCODERS)
def _string_encoder(old: Any) -> Any:
    name, of_column = _ENCODERS[name_of(old)]
    if "encoders_" not in fields_of(old):
        return as_component(old, name)
    return as_component(
        old,
        name,
        encoders_=list(map(of_column, old.encoders_)),
        remembered_=[Remembered(*known) for known in old.remembered_],
        grid_=0.0,
    )


@converter("autoflow.components.linear.Linear")
def _linear(old: Any) -> Any:
    if "coef_" not in fields_of(old):
        return as_component(old, "linear")
    return as_component(
        old,
        "linear",
        task_=Task.of_classes(np.arange(old.n_classes_)) if old.n_classes_ else Task(),
        intercept_=np.atleast_1d(old.intercept_),
        term_coef_=np.zeros((0, len(old.coef_)), np.float16),
        term_unit_=1.0,
    )


@converter("autoflow.components.formula.Formula")
def _formula(old: Any) -> Any:
    if "spec_" not in fields_of(old):
        return as_component(old, "formula")
    factors: dict[str, Factor] = {}
    terms = []
    for encoded in old.spec_.structure:
        for scoped in encoded.recipe.args[1]:
            used = []
            for each in _slots(scoped)["factors"]:
                factor = _slots(each.factor.factor)
                text = factor["expr"]
                made = factors.setdefault(text, _factor(text, factor, old.spec_))
                first = int(each.reduced and made.contrasts is None)
                used.append((list(factors).index(text), first))
            if used:
                terms.append(Term(tuple(used), float(_slots(scoped)["scale"])))
    return as_component(old, "formula", factors_=tuple(factors.values()), terms_=tuple(terms))


def _factor(text: str, factor: dict[str, Any], spec: Any) -> Factor:
    expression, contrasts = Expression(COLUMN, (), {"name": text}), None
    if factor["_eval_method"].recipe.args[0] == "python":
        code = ParsedFactor(text)
        states = spec.transform_state
        expression = code.expression(
            lambda call, *_: states[ast.unparse(call).replace('"', '\\\\"')]
        )
        contrasts = code.options.get("contrasts")
    levels = spec.encoder_state.get(text, (None, {}))[1].get("categories")
    return Factor(
        expression,
        None if levels is None else tuple(np.array(levels).tolist()),
        None if contrasts is None else np.array(contrasts, float),
    )


def _slots(old: Old) -> dict[str, Any]:
    state = old.recipe.state  # type: ignore[attr-defined]
    return state[1] if isinstance(state, tuple) else state

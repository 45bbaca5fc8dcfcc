from autoflow.components.text.encoders import (
    GapEncoder,
    MinHashEncoder,
    NgramEncoder,
    SimilarityEncoder,
    StringEncoder,
    TfidfEncoder,
)

__all__ = [
    "GapEncoder",
    "MinHashEncoder",
    "NgramEncoder",
    "SimilarityEncoder",
    "StringEncoder",
    "TfidfEncoder",
]

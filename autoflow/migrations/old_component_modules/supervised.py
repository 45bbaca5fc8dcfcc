from autoflow.components.encoders.supervised import EmbeddingEncoder, TargetEncoder

__all__ = ["EmbeddingEncoder", "TargetEncoder"]

from autoflow.components.text.sentence import SentenceEncoder

__all__ = ["SentenceEncoder"]

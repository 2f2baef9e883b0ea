"""Drop-in classes for code written against transformers or tiktoken. Neither is imported."""

from lexel.compat import tiktoken
from lexel.compat.auto import AutoTokenizer
from lexel.compat.batch_encoding import BatchEncoding
from lexel.compat.vocabulary import AddedToken

__all__ = ["AddedToken", "AutoTokenizer", "BatchEncoding", "tiktoken"]

"""Drop-in classes for code written against transformers or tiktoken. Neither is imported here."""

from lexel._support.renamed import keep_old_modules
from lexel.compat import tiktoken, transformers
from lexel.compat.auto import AutoTokenizer
from lexel.compat.batch_encoding import BatchEncoding
from lexel.compat.editable_vocabulary import AddedToken

__all__ = ["AddedToken", "AutoTokenizer", "BatchEncoding", "tiktoken", "transformers"]

keep_old_modules(__name__, {"vocabulary": "editable_vocabulary"})

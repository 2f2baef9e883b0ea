"""Choosing the documents that are most like a benchmark."""

from lexel._support.lazy import lazy_names

# Released pickles look for their classes here.
__getattr__ = lazy_names("lexel.corpus", {"Selection": "selection.ranking"})

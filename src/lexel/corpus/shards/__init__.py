"""Writing shards, in a run that can be stopped and resumed."""

from lexel._support.lazy import lazy_names

# Released pickles look for their classes here.
__getattr__ = lazy_names("lexel.corpus", dict.fromkeys(["Shards", "Windows"], "load.dataset"))

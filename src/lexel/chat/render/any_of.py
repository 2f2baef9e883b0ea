"""A regex for any of many fixed texts, such as a vocabulary's markers."""

import re
from collections.abc import Iterable
from itertools import groupby


def any_of(texts: Iterable[str]) -> str:
    """A regex for the longest of `texts`, shaped as a trie: `re` tries alternatives in turn."""
    texts = sorted(set(texts))
    if not texts:
        return "(?!)"  # never matches
    first, last = texts[0], texts[-1]
    shared = next((first[:n] for n in range(len(first)) if first[n] != last[n]), first)
    rests = [text[len(shared) :] for text in texts if text != shared]
    branches = [any_of(group) for _, group in groupby(rests, key=lambda rest: rest[0])]
    optional = "?" if len(rests) < len(texts) else ""
    return re.escape(shared) + (f"(?:{'|'.join(branches)}){optional}" if rests else "")

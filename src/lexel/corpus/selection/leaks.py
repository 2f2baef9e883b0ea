"""Finding a benchmark's items inside documents, whatever their case, spacing and punctuation."""

import re
import unicodedata
from collections.abc import Iterable

_HEAD = 24  # items are looked up by this many of their first characters, which few share
_PLAIN = str.maketrans("–—−", "---", "‘’“”'\"`?!,:;。、$>")
_FULL_STOP = re.compile(r"\.(?!\d)")  # a decimal point stays


class Leaks:
    """A benchmark's items, indexed so that one pass over a document looks for them all."""

    def __init__(self, items: Iterable[str]) -> None:
        self._by_head: dict[str, list[str]] = {}
        for item in filter(None, set(map(_folded, items))):
            self._by_head.setdefault(item[:_HEAD], []).append(item)
        self._widths = sorted({len(head) for head in self._by_head})

    def found_in(self, document: str) -> bool:
        text, by_head = _folded(document), self._by_head
        return any(
            text.startswith(item, start)
            for width in self._widths
            for start in range(len(text) - width + 1)
            for item in by_head.get(text[start : start + width], ())
        )


def _folded(text: str) -> str:
    text = _FULL_STOP.sub("", unicodedata.normalize("NFKC", text).casefold())
    return "".join(text.translate(_PLAIN).split())

"""Finding test material in other text, whatever its letter case, spacing and punctuation."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import chain
from statistics import fmean
from typing import Any

_HEAD = 32  # bytes; items are searched for by their start, which keeps the automaton small
_FRAGMENT = 48  # characters, or about ten words: too many to be the same by chance
_DASHES = re.compile("[–—−]")
_IGNORED = re.compile(r"[‘’“”。、\x85\u1680\u2028\u2029]")
_IGNORED_BYTES = b"'\"`?!,:;$> \t\n\v\f\r\x1c\x1d\x1e\x1f"
_FULL_STOP = re.compile(rb"\.(?![0-9])")  # a decimal point stays
_SENTENCE_END = re.compile(r"(?:[?!？！。]|\.(?![0-9]))+")


class Leaks:
    """Finds items in a text, in one pass."""

    def __init__(self, items: Iterable[str]) -> None:
        self._by_head: dict[bytes, set[bytes]] = {}
        for item in filter(None, map(folded, items)):
            self._by_head.setdefault(item[:_HEAD], set()).add(item)
        self._heads = list(self._by_head)

    def __getstate__(self) -> dict[str, Any]:
        return {"_by_head": self._by_head, "_heads": self._heads}

    def found_in(self, document: str) -> set[bytes]:
        """The items that it holds, folded."""
        text = folded(document)
        heads = self._automaton.find_matches_as_indexes(text, overlapping=True)
        return {
            item
            for head, start, _ in heads
            for item in self._by_head[self._heads[head]]
            if text.startswith(item, start)
        }

    @cached_property
    def _automaton(self) -> Any:
        import ahocorasick_rs

        return ahocorasick_rs.BytesAhoCorasick(self._heads)


def shares_found(items: Sequence[str], texts: Iterable[str]) -> dict[str, float]:
    """How much of each item stands in `texts`, together or in parts.

    A short item must end its sentences there too, or "Is 1 + 1?" would be found in "Is 1 + 12?".
    """
    parts = {item: _fragments(item) for item in items}
    short = {item: folded(item) for item in items if len(parts[item]) == 1}
    leaks, found = Leaks(chain(*parts.values())), set[bytes]()
    whole: set[str] = set()
    for text in texts:
        found |= (here := leaks.found_in(text))
        if suspects := [item for item, key in short.items() if key in here]:
            sentences = _with_sentence_ends(text)
            whole |= {item for item in suspects if _with_sentence_ends(item) in sentences}
    shares = {item: fmean(folded(one) in found for one in some) for item, some in parts.items()}
    return shares | {item: float(item in whole) for item in short}


def folded(text: str) -> bytes:
    if not text.isascii():
        text = _IGNORED.sub("", _DASHES.sub("-", unicodedata.normalize("NFKC", text).casefold()))
    data = text.encode(errors="replace").lower()
    return _FULL_STOP.sub(b"", data).translate(None, _IGNORED_BYTES)


def _fragments(item: str) -> list[str]:
    """Stretches that cover the item, and overlap by half."""
    step, text = _FRAGMENT // 2, re.sub(r"\s+", " ", item)
    starts = range(0, max(1, len(text) - step), step)
    return [text[max(0, min(start, len(text) - _FRAGMENT)) :][:_FRAGMENT] for start in starts]


def _with_sentence_ends(text: str) -> bytes:
    return folded(_SENTENCE_END.sub("\0", text))

"""SentencePiece's compiled table of replacements, and the two ways in which it is applied."""

import base64
from collections.abc import Iterator
from functools import lru_cache

from lexel._support.regex import matches
from lexel.definition import SentencePieceNormalizer
from lexel.errors import FormatError
from lexel.models.spelling import SPACE_MARK, as_bytes
from lexel.pipeline import unicode
from lexel.pipeline.alignment import Aligned, sources_of

_SHORT_GRAPHEME = 5  # bytes


class Charsmap:
    """A trie in the layout of the darts-clone library, and then replacements that end in NUL."""

    def __init__(self, data: bytes) -> None:
        size = int.from_bytes(data[:4], "little")
        if data and (size % 4 or not 4 <= size <= len(data) - 4):
            raise FormatError("the precompiled charsmap is damaged")
        self.trie, self.replacements = data[4 : 4 + size], data[4 + size :]
        self._units = memoryview(self.trie).cast("I")
        if as_bytes(self.replacements.decode(errors="ignore")) != self.replacements:
            raise FormatError("the precompiled charsmap's replacements are not UTF-8")

    def keys_at(self, text: str, start: int = 0) -> Iterator[tuple[int, str]]:
        """The length and the replacement of each key that is at `start`, shortest first."""
        node = self._children(0)
        for end in range(start + 1, len(text) + 1):
            for byte in as_bytes(text[end - 1]):
                node ^= byte
                if not byte or self._unit(node) & 0x800000FF != byte:
                    return
                is_key, node = self._unit(node) & 0x100, self._children(node)
            if is_key:
                offset = self._unit(node) & 0x7FFFFFFF
                stop = self.replacements.find(b"\0", offset)
                yield end - start, self.replacements[offset : max(stop, 0)].decode(errors="ignore")

    def starts_a_key(self, text: str) -> bool:
        return self._node_after(as_bytes(text)) is not None

    def single_characters(self) -> dict[int, str]:
        """The keys of one character, by its code point."""
        found: dict[int, str] = {}
        waiting = [bytes([lead]) for lead in (*range(0x80), *range(0xC2, 0xF5))]
        while waiting:
            if self._node_after(start := waiting.pop()) is None:
                continue
            if character := start.decode(errors="ignore"):
                found |= {ord(character): new for _, new in self.keys_at(character)}
            elif len(start) < 4:
                waiting += (start + bytes([byte]) for byte in range(0x80, 0xC0))
        return found

    def _node_after(self, data: bytes) -> int | None:
        node = self._children(0)
        for byte in data:
            if not byte or self._unit(node ^ byte) & 0x800000FF != byte:
                return None
            node = self._children(node ^ byte)
        return node

    def _unit(self, node: int) -> int:
        return self._units[node] if node < len(self._units) else 0x80000000

    def _children(self, node: int) -> int:
        unit = self._unit(node)
        return node ^ (unit >> 10 << (8 if unit & 0x200 else 0))


@lru_cache(maxsize=8)
def charsmap_of(encoded: str) -> Charsmap:
    try:
        data = base64.b64decode(encoded, validate=True)
    except ValueError:
        raise FormatError("the precompiled charsmap is not base64") from None
    return Charsmap(data)


def by_graphemes(charsmap: Charsmap, aligned: Aligned) -> Aligned:
    """The reference's way: the shortest key that starts a short grapheme replaces all of it."""
    text, origins = aligned
    result: list[str] = []
    uses: list[int] = []
    for start, end in matches(unicode.grapheme_pattern(), text):
        grapheme = text[start:end]
        is_whole = len(as_bytes(grapheme)) <= _SHORT_GRAPHEME and any(charsmap.keys_at(grapheme))
        for old in [grapheme] if is_whole else grapheme:
            _, new = next(charsmap.keys_at(old), (1, old))
            result.append(new)
            uses += [int(n < len(old)) for n in range(len(new))]
            # What is removed from the very start is never used up, which shifts every origin.
            if uses and len(new) < len(old):
                uses[-1] += len(old) - len(new)
    return "".join(result), origins and [origins[source] for source in sources_of(uses)]


def as_sentencepiece(step: SentencePieceNormalizer, aligned: Aligned) -> Aligned:
    text, origins = aligned
    parts: list[tuple[str, int]] = []  # each replacement, and where in the text it is from
    charsmap, at = charsmap_of(step.charsmap), 0
    while at < len(text):
        kept = [(len(symbol), symbol) for symbol in step.protected if text.startswith(symbol, at)]
        size, new = max(kept or charsmap.keys_at(text, at), default=(1, text[at]))
        if parts or new != " " or not step.remove_extra_spaces:
            parts.append((new, at))
        at += size
    if not parts:
        return "", ()
    result = [(SPACE_MARK, parts[0][1])] if step.dummy_space == "prefix" else []
    after_space = True
    for new, source in parts:
        if new := new.lstrip(" ") if after_space and step.remove_extra_spaces else new:
            result += [(character, source) for character in new.replace(" ", SPACE_MARK)]
            after_space = new.endswith(" ")
    while step.remove_extra_spaces and result and result[-1][0] == SPACE_MARK:
        result.pop()
    if step.dummy_space == "suffix":
        result.append((SPACE_MARK, len(text) - 1))
    return "".join(c for c, _ in result), origins and [origins[source] for _, source in result]

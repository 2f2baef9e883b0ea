"""Finding added tokens in text."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache

from lexel.definition import AddedToken, Rules, SentencePieceNormalizer
from lexel.models.spelling import SPACE_MARK
from lexel.pipeline import unicode
from lexel.pipeline.normalizers import normalize


def by_phase(rules: Rules, *, plain: bool = False) -> list[dict[str, AddedToken]]:
    """The tokens to find in the raw text and in the normalized text, each by its text there."""
    tokens = [token for token in rules.added if not (plain and token.is_marker)]
    raw = {token.content: token for token in tokens if not token.normalized}
    late = {as_normalized(rules, token.content): token for token in tokens if token.normalized}
    return [raw, late]


def as_normalized(rules: Rules, content: str) -> str:
    """The text by which a token is found in normalized text."""
    if any(isinstance(step, SentencePieceNormalizer) for step in rules.normalizers):
        return content.replace(" ", SPACE_MARK)  # that library puts no space before its symbols
    return normalize(rules.normalizers, (content, ()))[0]


class AddedMatcher:
    """Matches leftmost, then longest. A match that `single_word` rejects hides those inside it."""

    def __init__(self, tokens: Mapping[str, AddedToken]) -> None:
        self._tokens = tokens
        # One alternation of every token would be tried branch by branch, and there can be 100,000.
        lengths = defaultdict(set)
        for text in tokens:
            lengths[text[:2]].add(len(text))
        self._lengths = {head: sorted(found, reverse=True) for head, found in lengths.items()}
        firsts = unicode.character_class(head[0] for head in lengths)
        seconds = unicode.character_class(head[1] for head in lengths if len(head) == 2)
        singles = unicode.character_class(head for head in lengths if len(head) == 1)
        self._candidate = re.compile(f"{firsts}(?:{seconds}|(?<={singles}))")

    def cut(self, text: str) -> Iterator[tuple[AddedToken | None, slice]]:
        """Each token with the text that it takes, and the stretches between with None."""
        done = spaces_end = 0
        for token, start, end in self._matches(text) if self._tokens else ():
            neighbours = text[start - 1 : start] + text[end : end + 1]
            if token.single_word and not _word_characters().isdisjoint(neighbours):
                continue
            if token.lstrip:
                start = done + len(text[done:start].rstrip(unicode.characters("whitespace")))
            if token.rstrip:
                # A token of whitespace can match again inside the run that was just taken.
                end = spaces_end = _after_spaces(text, max(end, spaces_end))
            if done < start:
                yield None, slice(done, start)
            if start < end:
                yield token, slice(start, end)
            done = end
        if done < len(text):
            yield None, slice(done, None)

    def _matches(self, text: str) -> Iterator[tuple[AddedToken, int, int]]:
        position = 0
        while candidate := self._candidate.search(text, position):
            start = candidate.start()
            position = start + 1
            for length in (*self._lengths.get(text[start : start + 2], ()), 1):
                if token := self._tokens.get(found := text[start : start + length]):
                    position = start + len(found)
                    yield token, start, position
                    break


@cache
def _word_characters() -> frozenset[str]:
    return frozenset(unicode.characters("word"))


def _after_spaces(text: str, position: int) -> int:
    whitespace = unicode.characters("whitespace")
    while position < len(text) and text[position] in whitespace:
        position += 1
    return position

"""Where tokens lie in the text, as the reference reckons it."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import accumulate, pairwise

from lexel.definition import Definition, Frame, Model, spell
from lexel.text import unicode
from lexel.text.spans import Span, Traced, as_bytes, as_characters


def place(
    model: Model, ids: Iterable[int], symbols: Iterator[tuple[int, int]], word: Traced
) -> list[tuple[int, int, int]]:
    """Each of a word's ids with its first and last origin, from the symbols that merged into them.

    The reference only adds up widths, so a character that the model drops shifts those after it.
    """
    origins = [origin for c, origin in zip(*word, strict=True) for _ in as_bytes(c)]
    placed = []
    end = 0
    for id in ids:
        start, unspelled = end, len(model.tokens[id] or "")
        for symbol, width in symbols:
            end += width
            unspelled -= len(model.tokens[symbol] or "")
            if unspelled <= 0:
                break
        placed.append((id, origins[start], origins[end - 1]))
    return placed


def trim(
    definition: Definition, ids: list[int], spans: list[Span], taken: Mapping[int, str]
) -> list[Span]:
    """The spans without as many characters as their tokens have spaces at each end.

    `taken` has the text that each added token took, by its index in `ids`.
    """
    tokens = definition.model.tokens
    keeps_prefix_space = definition.rules.frame.trim_keeps_prefix_space
    spaces = unicode.characters("whitespace") + spell(b" ")
    trimmed = spans.copy()
    for index, id in enumerate(ids):
        token = taken[index] if index in taken else tokens[id] or ""
        if token[:1] not in spaces and token[-1] not in spaces:
            continue
        start, end = spans[index]
        leading = len(token) - len(token.lstrip(spaces))
        trailing = len(token) - len(token.rstrip(spaces))
        if not (keeps_prefix_space and leading == 1 and (start == 0 or index == 0)):
            start = min(start + leading, end)
        trimmed[index] = start, max(end - trailing, start) if end >= trailing > 0 else end
    return trimmed


def framed(frame: Frame, ids: list[int], spans: list[Span]) -> tuple[list[int], list[Span]]:
    before, after = [(0, 0)] * len(frame.prefix), [(0, 0)] * len(frame.suffix)
    return [*frame.prefix, *ids, *frame.suffix], [*before, *spans, *after]


def in_bytes(definition: Definition, data: bytes, ids: list[int], spans: list[Span]) -> list[Span]:
    """Spans of characters as spans of `data`: to the byte, if the tokens side by side are it."""
    tokens = [definition.token_bytes[id] or b"" for id in ids]
    if not definition.rules.frame.trim_offsets and b"".join(tokens) == data:
        return list(pairwise(accumulate(map(len, tokens), initial=0)))
    starts = [0, *accumulate(len(as_bytes(character)) for character in as_characters(data))]
    return [(starts[start], starts[end]) for start, end in spans]

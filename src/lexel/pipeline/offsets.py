"""Offsets: the span of the input that each token came from, as the reference reckons it.

The model says which bytes of a piece each token covers, and the piece's alignment leads from those
back to the input. This serves the general path, and specifies native/encode/offsets.cpp.
"""

from collections.abc import Callable
from functools import cache
from itertools import accumulate

from lexel.definition import Definition, PostProcessor
from lexel.models.model import Span, side_by_side
from lexel.models.spelling import as_bytes, spell
from lexel.models.unigram import Unigram
from lexel.pipeline import unicode
from lexel.pipeline.alignment import as_characters, span_of
from lexel.pipeline.pieces import Pipeline

# The ids, their spans, and the number of each one's word: its piece, or the added token that it is.
Tokens = tuple[list[int], list[Span], list[int]]


def encode_with_offsets(
    definition: Definition,
    pipeline: Pipeline,
    encode_piece: Callable[[bytes], list[int]],
    text: str | bytes,
    plain: bool,
) -> Tokens:
    """Without BOS or EOS."""
    model, spellings = definition.model, definition.marker_spellings if plain else {}

    @cache
    def measure(piece: str) -> list[tuple[int, int, int, str]]:
        """Each id, the first and the last character of `piece` that it covers, and its token."""
        word, sources = pipeline.word_of((piece, range(len(piece))))
        of_byte = [source for c, source in zip(word, sources, strict=True) for _ in as_bytes(c)]
        ids = encode_piece(pipeline.bytes_of(piece))
        found = []
        for id, (start, end) in zip(ids, model.spans(word, ids), strict=True):
            for part, (first, last) in spellings.get(id, [(id, (0, end - start))]):
                token = model.tokens[part] or ""
                if isinstance(model, Unigram) and id == model.unk_id:  # it keeps its own text
                    token = as_characters(as_bytes(word)[start:end])
                ends = min(start + first, end - 1), min(start + last, end) - 1
                found.append((part, of_byte[ends[0]], of_byte[ends[1]], token))
        return found

    characters = as_characters(text)
    ids: list[int] = []
    spans: list[Span] = []
    words: list[int] = []
    names: list[str] = []
    for word, (token, (piece, origins)) in enumerate(pipeline.aligned_pieces(characters, plain)):
        for id, first, last, name in [(token.id, 0, -1, piece)] if token else measure(piece):
            names.append(name)
            ids.append(id)
            spans.append(span_of(origins[first], origins[last]))
            words.append(word)
    if definition.rules.post_processor.trim_offsets:
        spans = _trimmed(definition.rules.post_processor, names, spans)
    if isinstance(text, bytes):
        spans = _in_bytes(definition, text, ids, spans)
    return ids, spans, words


def with_special_tokens(post_processor: PostProcessor, tokens: Tokens) -> Tokens:
    (ids, spans, words), prefix, suffix = tokens, post_processor.prefix, post_processor.suffix
    spans = [(0, 0)] * len(prefix) + spans + [(0, 0)] * len(suffix)
    return [*prefix, *ids, *suffix], spans, [0] * len(prefix) + words + [0] * len(suffix)


def outer_spaces(token: str) -> tuple[int, int]:
    """How many spaces, real or spelled, `token` has at its start and at its end."""
    spaces = unicode.characters("whitespace") + spell(b" ")
    return len(token) - len(token.lstrip(spaces)), len(token) - len(token.rstrip(spaces))


def _trimmed(post_processor: PostProcessor, tokens: list[str], spans: list[Span]) -> list[Span]:
    """The spans without as many characters as their tokens have spaces at each end."""
    keeps_prefix_space = post_processor.trim_keeps_prefix_space
    trimmed = []
    for index, (token, (start, end)) in enumerate(zip(tokens, spans, strict=True)):
        leading, trailing = outer_spaces(token)
        if not (keeps_prefix_space and leading == 1 and (start == 0 or index == 0)):
            start = min(start + leading, end)
        trimmed.append((start, max(end - trailing, start) if end >= trailing > 0 else end))
    return trimmed


def _in_bytes(definition: Definition, data: bytes, ids: list[int], spans: list[Span]) -> list[Span]:
    """Spans of characters as spans of `data`; exact to the byte where the tokens spell it."""
    tokens = [definition.token_bytes[id] or b"" for id in ids]
    if not definition.rules.post_processor.trim_offsets and b"".join(tokens) == data:
        return side_by_side(map(len, tokens))
    starts = [0, *accumulate(len(as_bytes(character)) for character in as_characters(data))]
    return [(starts[start], starts[end]) for start, end in spans]

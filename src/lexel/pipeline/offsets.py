"""Offsets: the span of the input that each token came from, as the reference reckons it.

The pipeline cuts the input into aligned segments. A `Measure` says which characters of a segment
each of its tokens covers, and the alignment leads from those characters back to the input.
"""

from collections.abc import Callable, Mapping
from functools import cache
from itertools import accumulate, pairwise

from lexel.definition import Definition, PostProcessor
from lexel.models import Model
from lexel.models.spelling import as_bytes, spell
from lexel.pipeline import unicode
from lexel.pipeline.alignment import Span, as_characters
from lexel.pipeline.pieces import Pipeline

Tokens = tuple[list[int], list[Span]]
# A segment's ids, their spans, and the position that those spans give to its first character.
Measured = tuple[list[int], list[Span], int]
Measure = Callable[[str, int], Measured]  # takes a segment, and the number of ids before it


def encode_with_offsets(
    pipeline: Pipeline,
    measure: Measure,
    definition: Callable[[], Definition],
    text: str | bytes,
    plain: bool,
) -> Tokens:
    """The ids of `text` and their spans. `definition` is slow to read, and seldom needed."""
    characters = as_characters(text)
    ids: list[int] = []
    spans: list[Span] = []
    taken: dict[int, str] = {}
    for token, (segment, origins) in pipeline.aligned_pieces(characters, plain):
        if token:
            taken[len(ids)] = segment
            ids.append(token.id)
            spans.append((origins[0], origins[-1] + 1))
            continue
        new, own, base = measure(segment, len(ids))
        if origins != range(base, base + len(segment)):
            own = [(origins[start - base], origins[end - base - 1] + 1) for start, end in own]
        ids += new
        spans += own
    if pipeline.rules.post_processor.trim_offsets:
        spans = _trimmed(definition(), ids, spans, taken)
    if isinstance(text, bytes) and len(text) != len(characters):
        spans = _in_bytes(definition(), text, ids, spans)
    return ids, spans


def by_piece(pipeline: Pipeline, model: Model, encode: Callable[[bytes], list[int]]) -> Measure:
    """Measures one piece at a time by asking the model, which works for any vocabulary.

    The reference only adds up widths, so a character that the model drops shifts those after it.
    """

    @cache
    def measure(piece: str) -> Measured:
        ids = encode(pipeline.bytes_of(piece))
        word, sources = pipeline.word_of((piece, range(len(piece))))
        of_byte = [source for c, source in zip(word, sources, strict=True) for _ in as_bytes(c)]
        edges = pairwise(accumulate(model.widths(word, ids), initial=0))
        return ids, [(of_byte[start], of_byte[end - 1] + 1) for start, end in edges], 0

    return lambda piece, _: measure(piece)


def with_special_tokens(post_processor: PostProcessor, tokens: Tokens) -> Tokens:
    (ids, spans), prefix, suffix = tokens, post_processor.prefix, post_processor.suffix
    return [*prefix, *ids, *suffix], [(0, 0)] * len(prefix) + spans + [(0, 0)] * len(suffix)


def _trimmed(
    definition: Definition, ids: list[int], spans: list[Span], taken: Mapping[int, str]
) -> list[Span]:
    """The spans without as many characters as their tokens have spaces at each end.

    `taken` has the text that each added token took, by its index in `ids`.
    """
    tokens = definition.model.tokens
    keeps_prefix_space = definition.rules.post_processor.trim_keeps_prefix_space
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


def _in_bytes(definition: Definition, data: bytes, ids: list[int], spans: list[Span]) -> list[Span]:
    """Spans of characters as spans of `data`; exact to the byte where the tokens spell it."""
    tokens = [definition.token_bytes[id] or b"" for id in ids]
    if not definition.rules.post_processor.trim_offsets and b"".join(tokens) == data:
        return list(pairwise(accumulate(map(len, tokens), initial=0)))
    starts = [0, *accumulate(len(as_bytes(character)) for character in as_characters(data))]
    return [(starts[start], starts[end]) for start, end in spans]

"""Offsets: the span of the input that each token came from, as the reference reckons it.

The pipeline cuts the input into aligned segments. A `Measure` says which characters of a segment
each of its tokens covers, and the alignment leads from those characters back to the input.
"""

import re
from bisect import bisect_right
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from itertools import accumulate, pairwise
from operator import itemgetter

from lexel._kernel import NO_LIMIT, Kernel
from lexel.definition import ByteLevel, Definition, Metaspace, PostProcessor, PreTokenizer
from lexel.models import Model
from lexel.models.spelling import SPACE_MARK, as_bytes, spell
from lexel.pipeline import unicode
from lexel.pipeline.alignment import Span, as_characters
from lexel.pipeline.pieces import Pipeline

Tokens = tuple[list[int], list[Span]]
# A segment's ids, their spans, and the position that those spans give to its first character.
Measured = tuple[list[int], list[Span], int]
Measure = Callable[[str, int], Measured]  # takes a segment, and the number of ids before it

_SPACE = re.compile(r"\s")
_CHARACTERS_PER_ID = 8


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


class _NotSpelledError(Exception):
    """A segment's tokens do not spell it, as when the vocabulary lacks one of its bytes."""


class KernelOffsets:
    """Offsets at the kernel's speed.

    Once a segment is normalized and has its leading space, its tokens nearly always spell it. The
    kernel can then measure the whole segment by their lengths, and Python need not cut it up.
    """

    def __init__(
        self, kernel: Kernel, pipeline: Pipeline, definition: Callable[[], Definition]
    ) -> None:
        self._kernel, self._pipeline, self._definition = kernel, pipeline, definition

    def encode(self, text: str | bytes, plain: bool, max_tokens: int) -> Tokens:
        """At least the first `max_tokens` ids with their spans, without BOS or EOS."""
        if self._kernel.is_native and isinstance(text, str):
            if max_tokens < len(text):
                text = self._enough_of(text, plain, max_tokens)
            ids, spans = self._kernel.encode_with_offsets(text, False, plain, NO_LIMIT)
            with suppress(_NotSpelledError):
                measure = self._by_segment(ids, spans)
                found = encode_with_offsets(self._uncut, measure, self._definition, text, plain)
                if found[0] == ids:
                    return found
        model = self._definition().model
        measure = by_piece(self._pipeline, model, lambda piece: self.encode_piece(piece, plain))
        return encode_with_offsets(self._pipeline, measure, self._definition, text, plain)

    def encode_piece(self, piece: bytes, plain: bool = False) -> list[int]:
        # The native SentencePiece tables hold a space in place of its mark.
        if self._kernel.is_native and not self._pipeline.rules.byte_level:
            piece = piece.replace(SPACE_MARK.encode(), b" ")
        return self._kernel.encode_pieces([piece], plain)

    def _by_segment(self, ids: list[int], spans: list[Span]) -> Measure:
        """`spans` are those of all the text's `ids`, laid side by side."""
        byte_level = self._pipeline.rules.byte_level

        def measure(segment: str, first: int) -> Measured:
            base = spans[first - 1][1] if 0 < first <= len(ids) else 0
            last = bisect_right(spans, base + len(segment), first, key=itemgetter(1))
            wanted = segment if byte_level else segment.replace(SPACE_MARK, " ")
            if self._kernel.decode(ids[first:last], False, False, False) != wanted.encode():
                raise _NotSpelledError
            return ids[first:last], spans[first:last], base

        return measure

    def _enough_of(self, text: str, plain: bool, count: int) -> str:
        """A start of `text` with the same first `count` ids, and one more to end their spans."""
        wanted = self._kernel.encode(text, False, plain, count + 1, 1, True)
        size = _CHARACTERS_PER_ID * (count + 1)
        while space := _SPACE.search(text, size):  # no normalization reaches across one
            opening, size = text[: space.start()], 2 * space.start()
            ids = self._kernel.encode(opening, False, plain, count + 1, 1, True)
            if len(ids) > count and ids == wanted:
                return opening
        return text

    @cached_property
    def _uncut(self) -> Pipeline:
        """The pipeline that still adds and marks spaces, but leaves each segment whole."""
        steps: tuple[PreTokenizer, ...] = ()
        match self._pipeline.rules.pre_tokenizers[-1:]:
            case (ByteLevel() as last,):
                steps = (replace(last, use_regex=False),)
            case (Metaspace() as last,):
                steps = (replace(last, split=False),)
        return Pipeline(replace(self._pipeline.rules, pre_tokenizers=steps))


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

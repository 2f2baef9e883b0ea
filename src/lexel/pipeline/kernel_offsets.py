"""Offsets at the kernel's speed.

Once a segment is normalized and has its leading space, its tokens nearly always spell it exactly.
The kernel can then measure the whole segment by their lengths, and Python need not cut it up.
"""

import re
from bisect import bisect_right
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from operator import itemgetter

from lexel._kernel import NO_LIMIT, Kernel
from lexel.definition import ByteLevel, Definition, Metaspace, PreTokenizer
from lexel.models.spelling import SPACE_MARK
from lexel.pipeline.offsets import Measure, Measured, Tokens, by_piece, encode_with_offsets
from lexel.pipeline.pieces import Pipeline

_SPACE = re.compile(r"\s")
_CHARACTERS_PER_ID = 8


class _NotSpelledError(Exception):
    """A segment's tokens do not spell it, as when the vocabulary lacks one of its bytes."""


class KernelOffsets:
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

    def _by_segment(self, ids: list[int], spans: list[tuple[int, int]]) -> Measure:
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

"""Offsets for a vocabulary whose tokens side by side may not be the text.

They nearly always are the text once it is normalized and has its leading spaces. Then the kernel
measures the tokens and only whole stretches are traced. Otherwise `reference.py` traces each piece.
"""

import re
from bisect import bisect_right
from dataclasses import dataclass, replace
from operator import itemgetter

from lexel import reference
from lexel._kernel import NO_LIMIT, Kernel
from lexel._lazy import lazy
from lexel.definition import SPACE_MARK, ByteLevel, Metaspace, Rules
from lexel.formats.binary import Image
from lexel.text import offsets
from lexel.text.spans import Span, as_characters

Placed = tuple[list[int], list[Span]]

_SPACE = re.compile(r"\s")
_CHARACTERS_PER_ID = 8


@dataclass(frozen=True)
class Tracer:
    kernel: Kernel
    image: Image

    def encode(self, text: str | bytes, framed: bool, plain: bool, max_tokens: int) -> Placed:
        placed = None
        try:
            if self.kernel.is_native and isinstance(text, str):
                if max_tokens < len(text):
                    text = self._opening(text, plain, max_tokens)
                placed = self._measured(as_characters(text), plain)
            ids, spans = placed or self._traced(text, plain)
        except IndexError:
            raise self.image.damaged("its tables contradict its definition") from None
        if framed:
            ids, spans = offsets.framed(self.image.rules.frame, ids, spans)
        return ids[:max_tokens], spans[:max_tokens]

    def encode_piece(self, piece: bytes) -> list[int]:
        # The native SentencePiece tables hold a space in place of its mark.
        if self.kernel.is_native and not self.image.rules.byte_level:
            piece = piece.replace(SPACE_MARK.encode(), b" ")
        return self.kernel.encode_pieces([piece], False)

    def _opening(self, text: str, plain: bool, count: int) -> str:
        """A start of `text` with the same first `count` ids, and one more to end their spans."""
        wanted = self.kernel.encode(text, False, plain, count + 1, 1, True)
        size = _CHARACTERS_PER_ID * (count + 1)
        while space := _SPACE.search(text, size):  # no normalization reaches across one
            opening, size = text[: space.start()], 2 * space.start()
            ids = self.kernel.encode(opening, False, plain, count + 1, 1, True)
            if len(ids) > count and ids == wanted:
                return opening
        return text

    def _measured(self, text: str, plain: bool) -> Placed | None:
        """None if the tokens do not spell a stretch, as when the vocabulary lacks a byte of it."""
        kernel, rules = self.kernel, self._uncut_rules
        ids, spelled = kernel.encode_with_offsets(text, False, plain, NO_LIMIT)
        spans: list[Span] = []
        taken: dict[int, str] = {}
        for token, (stretch, origins) in reference.traced_pieces(rules, text, plain):
            first = len(spans)
            if token:
                taken[first] = stretch
                spans.append((origins[0], origins[-1] + 1))
                continue
            base = spelled[first - 1][1] if 0 < first <= len(ids) else 0
            last = bisect_right(spelled, base + len(stretch), first, key=itemgetter(1))
            wanted = stretch if rules.byte_level else stretch.replace(SPACE_MARK, " ")
            if kernel.decode(ids[first:last], False, False, False) != wanted.encode():
                return None
            own = spelled[first:last]
            if origins != range(base, base + len(stretch)):
                own = [(origins[start - base], origins[end - base - 1] + 1) for start, end in own]
            spans += own
        if len(spans) != len(ids):
            return None
        if rules.frame.trim_offsets:
            spans = offsets.trim(self.image.definition, ids, spans, taken)
        return ids, spans

    def _traced(self, text: str | bytes, plain: bool) -> Placed:
        return reference.encode_with_offsets(
            self.image.definition,
            text,
            add_special_tokens=False,
            plain=plain,
            encode_piece=self.encode_piece,
        )

    @lazy
    def _uncut_rules(self) -> Rules:
        """Native rules that still add and mark spaces, but leave the cutting to the kernel."""
        rules = self.image.rules
        match rules.splitters[-1:]:
            case (ByteLevel() as last,):
                return replace(rules, splitters=(replace(last, use_regex=False),))
            case (Metaspace() as last,):
                return replace(rules, splitters=(replace(last, split=False),))
        return replace(rules, splitters=())

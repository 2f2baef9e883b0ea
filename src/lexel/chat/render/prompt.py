"""From a template's text to ids and masks."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from functools import reduce
from itertools import accumulate
from operator import iadd
from typing import TYPE_CHECKING

from lexel.chat.render.markers import Markers
from lexel.chat.render.notes import SHIELD, SLOT, owner_of
from lexel.chat.shapes import UNSCORED
from lexel.definition import AddedToken
from lexel.models.model import Span
from lexel.tokenizer import runtime_of

# Unicode's White_Space, which markers strip. Python's `strip()` takes four more characters.
_WHITE_SPACE = "\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000"
_WHITE_SPACE += "".join(map(chr, range(0x2000, 0x200B)))
_MAX_HEADER = 200  # characters


@dataclass(frozen=True)
class Prompt:
    """A conversation's ids, with masks of the same length that hold 0 or 1."""

    ids: list[int]
    assistant_mask: list[int]  # what the assistant produces, with its end-of-turn tokens
    sampled_mask: list[int]  # the ids that came through `Conversation.append_sampled`

    @property
    def labels(self) -> list[int]:
        """The ids, with -100 outside the assistant's mask, as a trainer takes them."""
        pairs = zip(self.ids, self.assistant_mask, strict=True)
        return [id if bit else UNSCORED for id, bit in pairs]

    # The masks of a `joined` prompt are made on first use, since few callers read them. These
    # methods hide that from `vars`, `copy` and `pickle`.
    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name not in ("assistant_mask", "sampled_mask"):
                raise AttributeError(f"'Prompt' object has no attribute {name!r}")
            mask = _chain(getattr(part, name) for part in self._parts)
            object.__setattr__(self, name, mask)
            return mask

        def __getstate__(self):
            return {one.name: getattr(self, one.name) for one in fields(self)}

        def __setstate__(self, state):
            self.__init__(**state)

        __dict__ = property(__getstate__)


def joined(parts: Sequence[Prompt]) -> Prompt:
    """One prompt, with lists of its own. The `parts` must never change."""
    prompt = object.__new__(Prompt)
    object.__setattr__(prompt, "ids", _chain(part.ids for part in parts))
    object.__setattr__(prompt, "_parts", parts)
    return prompt


def _chain(lists: Iterable[list[int]]) -> list[int]:
    return reduce(iadd, lists, [])


@dataclass(frozen=True)
class Draft:
    """A prompt before it is encoded: text with shields, and a slot for each of `samples`."""

    text: str
    spans: Sequence[Span] = ()  # what the assistant wrote
    spans_inferred: bool = False  # they were found by Lexel, not marked by `{% generation %}`
    samples: Sequence[list[int]] = ()
    keys: Sequence[str] = ()  # of the marks, which say where each message is
    positions: Sequence[int] = ()

    def places_of(self, messages: range) -> list[int]:
        marks = zip(self.keys, self.positions, strict=True)
        return [position for key, position in marks if owner_of(key) in messages]

    def tail(self, cut: int) -> "Draft":
        """What follows `cut`, where a marker or a slot starts."""
        spans = [(max(start - cut, 0), end - cut) for start, end in self.spans if end > cut]
        samples = self.samples[self.text.count(SLOT, 0, cut) :]
        return Draft(self.text[cut:], spans, self.spans_inferred, samples)


class PromptEncoder(dict[str, list[int]]):
    """Encodes drafts, and remembers the ids of each stretch of text between two markers."""

    def __init__(self, markers: Markers) -> None:
        self._tokenizer = markers.tokenizer
        self._markers = markers
        self._first: tuple[str, list[int]] = ("", [])  # a text's start can be encoded otherwise
        self._offsets: dict[str, list[Span]] = {}
        self._characters = 0

    def __missing__(self, part: str) -> list[int]:
        token = self._marker_in(part)
        ids = self[part] = [token.id] if token else self._encode(part, at_start=False)
        self._characters += len(part)
        return ids

    def fork(self) -> "PromptEncoder":
        other = PromptEncoder(self._markers)
        other.update(self)
        other._first = self._first
        other._characters = self._characters
        other._offsets = dict(self._offsets)
        return other

    def forget_all_but(self, draft: Draft) -> None:
        """Keep the memory in proportion to `draft`, where a template rewrites what it wrote."""
        if self._characters > 4 * len(draft.text) + 100_000:
            parts = set(self._parts(draft.text))
            for part in self.keys() - parts:
                del self[part]
            self._offsets = {part: self._offsets[part] for part in self._offsets.keys() & parts}
            self._characters = sum(map(len, [*self, *self._offsets]))

    def prompt(self, draft: Draft) -> Prompt:
        parts = self._parts(draft.text)
        slots = [n for n, part in enumerate(parts) if part == SLOT] if draft.samples else []
        self[""] = self[SLOT] = []
        pieces = [self._start(parts[0]), *map(self.__getitem__, parts[1:])]
        for slot, sample in zip(slots, draft.samples, strict=True):
            pieces[slot] = sample
        ids = _chain(pieces)

        starts = [0, *accumulate(map(len, parts))]
        counts = [0, *accumulate(map(len, pieces))]

        def boundary(position: int, *, is_end: bool) -> int:
            """The number of tokens before `position`. One that straddles it counts in the span."""
            n = bisect_right(starts, position) - 1
            if not (offset := position - starts[n]):
                return counts[n]
            if n % 2 == 0:
                return counts[n] + self._tokens_before(parts[n], pieces[n], offset, n == 0, is_end)
            swallowed = draft.spans_inferred and not parts[n][offset:].strip()
            return counts[n + 1] if is_end or swallowed else counts[n]

        assistant, sampled = [0] * len(ids), [0] * len(ids)
        for start, end in draft.spans:
            first = boundary(start, is_end=False)
            last = boundary(end, is_end=True)
            assistant[first:last] = [1] * (last - first)
        for n in slots:
            span = slice(counts[n], counts[n + 1])
            assistant[span] = sampled[span] = [1] * len(pieces[n])
        return Prompt(ids, assistant, sampled)

    def _parts(self, text: str) -> list[str]:
        """Stretch, marker, stretch, ..., where a marker includes the whitespace that it strips."""
        parts: list[str] = self._markers.sure.split(text)
        if self._markers.unsure:
            for n in reversed(range(0, len(parts), 2)):
                if self._would_forge(parts[n], at_start=n == 0):
                    parts[n : n + 1] = self._markers.any.split(parts[n])
        if self._markers.strips:
            for n in range(1, len(parts), 2):
                token = self._markers.tokens.get(parts[n])
                if token and token.lstrip:
                    kept = parts[n - 1].rstrip(_WHITE_SPACE)
                    parts[n - 1 : n + 1] = kept, parts[n - 1][len(kept) :] + parts[n]
                if token and token.rstrip:
                    kept = parts[n + 1].lstrip(_WHITE_SPACE)
                    parts[n : n + 2] = parts[n] + parts[n + 1].removesuffix(kept), kept
        return parts

    def _would_forge(self, stretch: str, at_start: bool) -> bool:
        """Whether the tokenizer, let loose on `stretch`, could find a marker in outside text."""
        if not (allowed := len(self._markers.any.findall(stretch))):
            return False
        if len(self._markers.any.findall(stretch.replace(SHIELD, ""))) > allowed:
            return True
        ids = self._start(stretch) if at_start else self[stretch]
        return sum(map(self._markers.by_id.__contains__, ids)) > allowed

    def _marker_in(self, part: str) -> AddedToken | None:
        tokens = self._markers.tokens
        if part in tokens or not self._markers.strips:
            return tokens.get(part)
        token = tokens.get(part.strip(_WHITE_SPACE))
        return token if token and (token.lstrip or token.rstrip) else None

    def _start(self, stretch: str) -> list[int]:
        if not stretch:
            return []
        if stretch != self._first[0]:
            self._first = stretch, self._encode(stretch, at_start=True)
        return self._first[1]

    def _is_plain(self, stretch: str) -> bool:
        return not (self._markers.unsure and self._markers.any.search(stretch))

    def _encode(self, stretch: str, *, at_start: bool) -> list[int]:
        text, plain = stretch.replace(SHIELD, ""), self._is_plain(stretch)
        return runtime_of(self._tokenizer).encode_part(text, plain=plain, at_start=at_start)

    def _tokens_before(
        self, stretch: str, ids: list[int], offset: int, at_start: bool, is_end: bool
    ) -> int:
        """How many of the `ids` of `stretch` come before its character at `offset`."""
        head = stretch[:offset]
        if offset <= _MAX_HEADER:  # usually the rest of a header, which no token straddles
            before = self._encode(head, at_start=True) if at_start else self[head]
            if ids[: len(before)] == before:
                return len(before)
        if stretch not in self._offsets:
            self._characters += len(stretch)
            self._offsets[stretch] = self._tokenizer.encode_with_offsets(
                stretch.replace(SHIELD, ""), add_special_tokens=False, plain=self._is_plain(stretch)
            )[1]
        spans = self._offsets[stretch]
        offset = offset - len(SHIELD) * head.count(SHIELD)
        if is_end:
            count = bisect_left(spans, offset, key=lambda span: span[0])
        else:
            count = bisect_right(spans, offset, key=lambda span: span[1])
        # From the end, because a text on its own can start otherwise than one after a marker.
        return max(0, len(ids) - (len(spans) - count))

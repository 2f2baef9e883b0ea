"""The whole algorithm in plain Python: the kernel's specification, and the oracle of its tests.

1. Added tokens are cut out of the text; what is left is normalized and searched again.
2. The splitters cut the rest into pieces.
3. Each piece starts as one symbol a character (or byte), and the symbols merge by rank.
"""

import heapq
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import pairwise
from typing import TypeVar

from lexel.definition import (
    AddedToken,
    ByteLevel,
    Definition,
    Metaspace,
    Model,
    Rules,
    byte_token,
    spell,
    unspell,
)
from lexel.errors import InputError
from lexel.text import offsets
from lexel.text.added import AddedMatcher
from lexel.text.normalizers import normalize
from lexel.text.spans import Span, Traced, as_bytes, as_characters, part
from lexel.text.splitters import Step, spelled, splitting_steps

Ranks = dict[tuple[int, int], tuple[int, int]]  # a pair of ids -> its rank, and the id it makes
PieceEncoder = Callable[[bytes], list[int]]
Record = TypeVar("Record")
Derived = TypeVar("Derived")


def encode(
    definition: Definition,
    text: str | bytes,
    *,
    add_special_tokens: bool = True,
    plain: bool = False,
) -> list[int]:
    merged = cache(_guarded(definition, partial(merge, definition), plain))
    ids: list[int] = []
    for piece in pieces(definition.rules, text, plain=plain):
        ids += [piece] if isinstance(piece, int) else merged(piece)
    frame = definition.rules.frame
    return [*frame.prefix, *ids, *frame.suffix] if add_special_tokens else ids


def pieces(
    rules: Rules, text: str | bytes, *, plain: bool = False, at_start: bool = True
) -> Iterator[int | bytes]:
    """Each added token's id, and between them the bytes of each piece.

    `plain` takes the markers out of the added tokens. Text that is not `at_start` follows one.
    """
    plan, characters = _plan(rules), as_characters(text)
    first = 0 if at_start else 1
    origins = range(first, first + len(characters)) if plan.needs_origins else ()
    for token, whole, where in _stretches(rules, (characters, origins), plain):
        if token:
            yield token.id
        else:
            yield from (plan.to_bytes(piece) for piece, _ in plan.split(part(whole, where)))


def merge(definition: Definition, piece: bytes) -> list[int]:
    """Join the lowest-ranked adjacent pair, leftmost first, until none is left."""
    model, ranks = definition.model, _ranks(definition.model)
    word = spell(piece) if definition.rules.byte_level else as_characters(piece)
    if model.ignore_merges and word in model.ids:
        return [model.ids[word]]
    gone = -1  # a symbol that has joined the one before it; also the guard at both ends
    ids = [gone, *(id for id, _ in symbols(model, word)), gone]
    before, after = list(range(-1, len(ids))), list(range(1, len(ids) + 1))
    queue = [(ranks[pair], left) for left, pair in enumerate(pairwise(ids)) if pair in ranks]
    heapq.heapify(queue)
    while queue:
        entry, left = heapq.heappop(queue)
        right = after[left]
        if ranks.get((ids[left], ids[right])) != entry:
            continue  # one of the two has merged since
        ids[left], ids[right] = entry[1], gone
        after[left], before[after[right]] = after[right], left
        for position in (before[left], left):
            if found := ranks.get((ids[position], ids[after[position]])):
                heapq.heappush(queue, (found, position))
    return [id for id in ids if id != gone]


def decode_bytes(
    definition: Definition, ids: Iterable[int], *, skip_special_tokens: bool = False
) -> bytes:
    tokens = definition.token_bytes
    skipped = {t.id for t in definition.rules.added if t.special and skip_special_tokens}
    data = bytearray()
    for id in ids:
        if not 0 <= id < len(tokens) or (token := tokens[id]) is None:
            raise InputError(f"the id {id} is not in the vocabulary")
        if id not in skipped:
            data += token
    return bytes(data.removeprefix(b" ") if definition.rules.decoding.strip_first_space else data)


def encode_with_offsets(
    definition: Definition,
    text: str | bytes,
    *,
    add_special_tokens: bool = True,
    plain: bool = False,
    encode_piece: PieceEncoder | None = None,
) -> tuple[list[int], list[Span]]:
    """The ids, and the span of `text` that each came from. `encode_piece` replaces `merge`."""
    model, rules, plan = definition.model, definition.rules, _plan(definition.rules)
    merged = _guarded(definition, encode_piece or partial(merge, definition), plain)

    @cache
    def placed(piece: str) -> list[tuple[int, int, int]]:
        """Each id of a piece, with the index of its first and last character."""
        ids, traced = merged(plan.to_bytes(piece)), (piece, range(len(piece)))
        word, sources = spelled(traced) if plan.spells_last else traced
        if model.ignore_merges and ids == [model.ids.get(word)]:
            return [(ids[0], 0, len(piece) - 1)]
        return offsets.place(model, ids, symbols(model, word), (word, sources))

    characters = as_characters(text)
    ids: list[int] = []
    spans: list[Span] = []
    taken: dict[int, str] = {}
    for token, (piece, origins) in traced_pieces(rules, characters, plain):
        if token:
            taken[len(ids)] = piece
        for id, first, last in [(token.id, 0, -1)] if token else placed(piece):
            ids.append(id)
            spans.append((origins[first], origins[last] + 1))
    if rules.frame.trim_offsets:
        spans = offsets.trim(definition, ids, spans, taken)
    if isinstance(text, bytes) and len(text) != len(characters):
        spans = offsets.in_bytes(definition, text, ids, spans)
    return offsets.framed(rules.frame, ids, spans) if add_special_tokens else (ids, spans)


def traced_pieces(
    rules: Rules, characters: str, plain: bool
) -> Iterator[tuple[AddedToken | None, Traced]]:
    """Each added token with the text that it takes, and between them each piece with None."""
    for token, whole, where in _stretches(rules, (characters, range(len(characters))), plain):
        stretch = part(whole, where)
        for piece in [stretch] if token else _plan(rules).split(stretch):
            yield token, piece


def _guarded(definition: Definition, merged: PieceEncoder, plain: bool) -> PieceEncoder:
    """Plain text gives no marker: one that merging makes is taken apart into its characters."""
    if not plain:
        return merged
    spellings = marker_spellings(definition)
    return lambda piece: [new for id in merged(piece) for new in spellings.get(id, (id,))]


def _stretches(
    rules: Rules, text: Traced, plain: bool
) -> Iterator[tuple[AddedToken | None, Traced, slice]]:
    """The added tokens and the normalized text between them, each as a slice of some text."""
    raw, normalized = _plan(rules).matchers[plain]
    for token, where in raw.cut(text[0]):
        if token:
            yield token, text, where
        else:
            rest = normalize(rules.normalizers, part(text, where))
            yield from ((token, rest, where) for token, where in normalized.cut(rest[0]))


def symbols(model: Model, word: str) -> Iterator[tuple[int, int]]:
    """The ids that a word starts as, each with the number of its UTF-8 bytes that it covers."""
    unknown: tuple[int, int] | None = None  # held back, since the next one may fuse with it
    for character in word:
        data = as_bytes(character)
        if character in model.ids:
            if unknown:
                yield unknown
            yield model.ids[character], len(data)
            unknown = None
        elif model.byte_fallback and all(byte_token(byte) in model.ids for byte in data):
            # As in the reference, these overtake an unknown token that is held back.
            yield from ((model.ids[byte_token(byte)], 1) for byte in data)
        elif model.unk_id is not None:
            if unknown and not model.fuse_unk:
                yield unknown
            unknown = model.unk_id, len(data) + (unknown[1] if unknown and model.fuse_unk else 0)
    if unknown:
        yield unknown


@dataclass(frozen=True)
class _Plan:
    """`Rules`, ready to run."""

    matchers: Sequence[tuple[AddedMatcher, AddedMatcher]]  # by `plain`: for raw and normalized text
    steps: Sequence[Step]
    needs_origins: bool
    spells_last: bool  # the pieces that the steps give are yet to be spelled
    to_bytes: Callable[[str], bytes]

    def split(self, stretch: Traced) -> Iterable[Traced]:
        found: Iterable[Traced] = [stretch]
        for step in self.steps:
            found = step(found)
        return found


def _once_each(derive: Callable[[Record], Derived]) -> Callable[[Record], Derived]:
    """Cache by identity for as long as the record lives: hashing one would cost too much."""
    results: dict[int, Derived] = {}

    def cached(record: Record) -> Derived:
        if id(record) not in results:
            results[id(record)] = derive(record)
            weakref.finalize(record, results.pop, id(record), None)
        return results[id(record)]

    return cached


@_once_each
def _plan(rules: Rules) -> _Plan:
    def matchers(tokens: Sequence[AddedToken]) -> tuple[AddedMatcher, AddedMatcher]:
        raw = {token.content: token for token in tokens if not token.normalized}
        rest = {normalize(rules.normalizers, (t.content, ()))[0]: t for t in tokens if t.normalized}
        return AddedMatcher(raw), AddedMatcher(rest)

    spells_last = rules.byte_level and isinstance(rules.splitters[-1], ByteLevel)
    spells_early = rules.byte_level and not spells_last
    return _Plan(
        matchers=(matchers(rules.added), matchers([t for t in rules.added if not t.is_marker])),
        steps=splitting_steps(rules.splitters),
        needs_origins=any(type(s) is Metaspace and s.prepend == "first" for s in rules.splitters),
        spells_last=spells_last,
        to_bytes=(lambda piece: unspell(piece) or b"") if spells_early else as_bytes,
    )


@_once_each
def marker_spellings(definition: Definition) -> dict[int, list[int]]:
    """The ids of the characters of each marker that is a token of the model too."""
    model = definition.model
    stand_ins = {model.unk_id, *(model.ids.get(byte_token(byte)) for byte in range(256))}
    markers = {token.id for token in definition.rules.added if token.is_marker} - stand_ins
    tokens = {id: model.tokens[id] for id in markers if id < len(model.tokens)}
    return {id: [new for new, _ in symbols(model, text)] for id, text in tokens.items() if text}


@_once_each
def _ranks(model: Model) -> Ranks:
    tokens = model.tokens
    return {
        (left, right): (rank, model.ids[f"{tokens[left]}{tokens[right]}"])
        for rank, (left, right) in enumerate(model.merges)
    }

"""What `lexel diff` finds: where two tokenizers first part on a text, and the step to blame."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Literal

from lexel.healing.prefixes import common_length
from lexel.models.bpe import Bpe
from lexel.models.model import Span
from lexel.models.spelling import SPACE_MARK, as_bytes
from lexel.pipeline.alignment import span_of
from lexel.pipeline.normalizers import normalize
from lexel.tokenizer import Tokenizer, runtime_of

Cause = Literal["added token", "normalizer", "pattern", "merge", "model", "ids", "post-processor"]
SHOWN_TOKENS = 6


@dataclass(frozen=True)
class Difference:
    """Each list has an item for each of the two tokenizers."""

    cause: Cause
    offset: int  # in characters
    ids: list[list[int]]  # a few, from the first that differs
    tokens: list[list[bytes]]  # of those ids
    seen: list[list[bytes]]  # what the step to blame made of the text there


def first_difference(
    tokenizers: Sequence[Tokenizer], texts: Iterable[tuple[str, str]], plain: bool = False
) -> tuple[str, str, Difference] | None:
    """The first of the named `texts` whose tokens differ, with its name and the difference.

    Other ids for the same tokens, or other ones around a text, count only if nothing else differs,
    since they would hide all the rest.
    """
    vocabularies = [tokenizer.vocabulary() for tokenizer in tokenizers]
    are_numbered_alike, lesser = vocabularies[0] == vocabularies[1], None
    for name, text in texts:
        sides = [_Side(tokenizer, text, plain) for tokenizer in tokenizers]
        rows = [side.ids for side in sides]
        if not (are_numbered_alike and rows[0] == rows[1]):
            tokens = [[own[id] for id in row] for own, row in zip(vocabularies, rows, strict=True)]
            if tokens[0] != tokens[1]:
                return name, text, _explained(sides, common_length(tokens))
        if not lesser and (found := _in_ids_alone(sides)):
            lesser = name, text, found
    return lesser


class _Side:
    """One tokenizer's work on a text."""

    def __init__(self, tokenizer: Tokenizer, text: str, plain: bool) -> None:
        self.tokenizer, self._text, self._plain = tokenizer, text, plain
        self.runtime = runtime_of(tokenizer)
        self.ids = tokenizer.encode(text, add_special_tokens=False, plain=plain)

    def start_of(self, index: int) -> int:
        return self._traced[1][index][0] if index < len(self.ids) else len(self._text)

    def piece_at(self, index: int) -> tuple[bytes, Span]:
        """The piece or added token that the id at `index` is from, and its place in the text."""
        if index >= len(self.ids):
            return b"", (len(self._text), len(self._text))
        pipeline = self.runtime.pipeline
        pieces = pipeline.aligned_pieces(self._text, self._plain)
        token, (piece, origins) = next(islice(pieces, self._traced[2][index], None))
        data = as_bytes(piece) if token else pipeline.bytes_of(piece)
        return _with_spaces(data), span_of(origins[0], origins[-1])

    def tokens_of_piece(self, index: int) -> list[bytes]:
        ids, _, pieces = self._traced
        wanted = pieces[index] if index < len(pieces) else None
        return self.spelled(id for id, piece in zip(ids, pieces, strict=True) if piece == wanted)

    def added_near(self, start: int, end: int) -> list[bytes]:
        """The text that each added token takes there. One that only touches `end` ends a piece."""
        pieces = self.runtime.pipeline.aligned_pieces(self._text, self._plain)
        spans = (span_of(origins[0], origins[-1]) for token, (_, origins) in pieces if token)
        return [as_bytes(self._text[a:b]) for a, b in spans if a <= end and b > start]

    def normalized(self, start: int, end: int) -> bytes:
        aligned = self._text, range(len(self._text))
        pairs = zip(*normalize(self.runtime.rules.normalizers, aligned), strict=True)
        return _with_spaces(as_bytes("".join(c for c, origin in pairs if start <= origin < end)))

    def spelled(self, ids: Iterable[int]) -> list[bytes]:
        return [self.tokenizer.id_to_token(id) or b"" for id in ids]

    @cached_property
    def _traced(self) -> tuple[list[int], list[Span], list[int]]:
        encode = self.runtime.encoder.encode_with_offsets
        return encode(self._text, False, self._plain, len(self.ids), True)


def _explained(sides: Sequence[_Side], index: int) -> Difference:
    """Blames the first step whose results differ around the id at `index`."""
    pieces, spans = zip(*(side.piece_at(index) for side in sides), strict=True)
    start, end = min(span[0] for span in spans), max(span[1] for span in spans)
    # The same piece ends alike, so an added token after it is not to blame.
    reach = end - (pieces[0] == pieces[1])
    are_bpe = all(isinstance(side.runtime.definition.model, Bpe) for side in sides)
    if not are_bpe and spans[0][1] == spans[1][1] and pieces[0].lstrip() == pieces[1].lstrip():
        pieces = (pieces[0],) * 2  # each kind of model has its own way to mark a word's start
    steps: dict[Cause, list[list[bytes]]] = {
        "added token": [side.added_near(start, reach) for side in sides],
        "normalizer": [[side.normalized(start, end)] for side in sides],
        "pattern": [[piece] for piece in pieces],
    }
    last: Cause = "merge" if are_bpe else "model"
    steps[last] = [side.tokens_of_piece(index) for side in sides]
    cause = next((cause for cause, (a, b) in steps.items() if a != b), last)
    return _difference(sides, index, cause, steps[cause])


def _in_ids_alone(sides: Sequence[_Side]) -> Difference | None:
    """The difference between two that cut a text into the same tokens."""
    if sides[0].ids != sides[1].ids:
        index = common_length([side.ids for side in sides])
        return _difference(sides, index, "ids", [side.spelled([side.ids[index]]) for side in sides])
    around = [side.runtime.rules.post_processor for side in sides]
    if (around[0].prefix, around[0].suffix) == (around[1].prefix, around[1].suffix):
        return None
    ids = [[*one.prefix, *one.suffix] for one in around]
    tokens = [side.spelled(own) for side, own in zip(sides, ids, strict=True)]
    return Difference("post-processor", 0, ids, tokens, seen=tokens)


def _difference(
    sides: Sequence[_Side], index: int, cause: Cause, seen: list[list[bytes]]
) -> Difference:
    ids = [side.ids[index : index + SHOWN_TOKENS] for side in sides]
    tokens = [side.spelled(own) for side, own in zip(sides, ids, strict=True)]
    return Difference(cause, min(side.start_of(index) for side in sides), ids, tokens, seen)


def _with_spaces(data: bytes) -> bytes:
    return data.replace(SPACE_MARK.encode(), b" ")

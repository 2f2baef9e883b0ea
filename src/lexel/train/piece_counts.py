"""Pieces of text and how often they occur, kept flat so that millions cost little memory."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lexel import _trainer
from lexel.definition import ByteLevel
from lexel.tokenizer import Tokenizer, runtime_of

Ends = NDArray[np.uint32]

# A counter that is given this much memory forgets nothing: its inputs are bounded already.
UNBOUNDED = 0xFFFF0000


@dataclass(frozen=True)
class Counts:
    """Piece i is `data[ends[i - 1]:ends[i]]`, and it occurs `counts[i]` times."""

    data: bytes
    ends: Ends
    counts: NDArray[np.int64]

    @staticmethod
    def of(pieces: Sequence[bytes], counts: Sequence[int] | NDArray[np.int64]) -> "Counts":
        return Counts(b"".join(pieces), ends_of(pieces), np.asarray(counts, np.int64))

    def pieces(self) -> list[bytes]:
        return split_at(self.data, self.ends)

    def with_counts(self, counts: NDArray[np.number]) -> "Counts":
        return Counts(self.data, self.ends, np.rint(counts).astype(np.int64))


def total(parts: Iterable[Counts]) -> Counts:
    """The sum, with the pieces in the order first seen."""
    counter = _trainer.Counter(UNBOUNDED)
    for part in parts:
        counter.add(part.data, part.ends, part.counts)
    return Counts(*counter.pieces())


def ends_of(pieces: Sequence[bytes]) -> Ends:
    return np.cumsum([len(piece) for piece in pieces], dtype=np.uint32)


def split_at(data: bytes, ends: Ends) -> list[bytes]:
    return [data[start:end] for start, end in pairwise([0, *ends.tolist()])]


class Cutter:
    """Cuts text into pieces as a tokenizer does."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        rules = runtime_of(tokenizer).rules
        changes_text = rules.normalizers or ByteLevel(True, True) in rules.pre_tokenizers
        all_markers = all(token.is_marker for token in rules.added)
        self.is_native = runtime_of(tokenizer).kernel.is_native and all_markers and not changes_text

    def cut(self, text: bytes) -> tuple[bytes, Ends]:
        """The text as the model sees it, and where its pieces end."""
        if self.is_native:
            return text, np.frombuffer(
                runtime_of(self._tokenizer).kernel.piece_ends(text), np.uint32
            )
        found = runtime_of(self._tokenizer).pipeline.pieces(text, plain=True)
        pieces = [piece for piece in found if isinstance(piece, bytes)]
        return b"".join(pieces), ends_of(pieces)

    def is_piece(self, text: bytes) -> bool:
        data, ends = self.cut(text)
        return len(ends) == 1 and data == text

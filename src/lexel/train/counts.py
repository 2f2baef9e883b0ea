"""Stage 1: one pass over a corpus counts its pieces and draws a sample of its text.

A piece is what the pre-tokenizer cuts text into, such as " word". No merge joins two pieces.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lexel import _trainer
from lexel.corpus.engines import Engine
from lexel.corpus.read.inputs import Source
from lexel.definition import ByteLevel
from lexel.tokenizer import Tokenizer, runtime_of
from lexel.train.documents import Document, map_documents
from lexel.train.recipe import Corpus

# A source is a value of the corpus's `source_field`: a book, site or project.
MAX_SOURCES = 1024  # past this many, new sources are dealt into as many groups again
COUNTER_BYTES = 128 << 20  # a counter that grows past this forgets its rarest pieces
NAMED_COUNTER_BYTES = 16 << 20  # the same limit where each source has its own counter
CORPUS_BYTES = 512 << 20  # the limit for all of those together
UNBOUNDED = 0xFFFF0000  # the limit for input that is bounded already, so nothing is forgotten
EXCERPT_BYTES = 2048
WINDOW = 8192  # a piece's count can be capped within each run of this many pieces
_STRETCH_BYTES = 1 << 18  # this much text is cut at a time, to stay in the processor's cache
_GROUPS = 16  # without a `source_field`, the sample's documents are dealt into so many sources

Ends = NDArray[np.uint32]
# Some text, as (its hash, its source, the text). The sample is the excerpts of lowest hash, so it
# depends neither on the order of the documents nor on which worker read them.
Excerpt = tuple[int, bytes, bytes]


@dataclass(frozen=True)
class Counts:
    """Piece i is `data[ends[i - 1]:ends[i]]` and occurs `counts[i]` times. Flat, to save memory."""

    data: bytes
    ends: Ends
    counts: NDArray[np.int64]

    @classmethod
    def of(cls, pieces: Sequence[bytes], counts: NDArray[np.int64]) -> "Counts":
        return cls(b"".join(pieces), ends_of(pieces), counts)

    def pieces(self) -> list[bytes]:
        return [self.data[start:end] for start, end in pairwise([0, *self.ends.tolist()])]

    def with_counts(self, counts: NDArray[np.number]) -> "Counts":
        return Counts(self.data, self.ends, np.rint(counts).astype(np.int64))


@dataclass(frozen=True)
class Tally:
    """All that the later stages know of a corpus."""

    by_source: list[Counts]
    sample: list[Excerpt]

    @property
    def size(self) -> int:
        return sum(int(part.counts.sum()) for part in self.by_source)


@dataclass(frozen=True)
class Counting:
    """What a tally is to hold."""

    sample_bytes: int = 0
    cap: int = WINDOW  # a piece counts at most so many times in each `WINDOW` of a document
    in_groups: bool = False  # whether to count by the sample's sources if there are no real ones


class Cutter:
    """Cuts text into pieces as a tokenizer does."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer  # not its runtime, which could not be sent to Ray's workers
        rules = runtime_of(tokenizer).rules
        changes_text = rules.normalizers or ByteLevel(True, True) in rules.pre_tokenizers
        all_markers = all(token.is_marker for token in rules.added)
        self.is_native = (
            runtime_of(tokenizer).kernel.has_scanner and all_markers and not changes_text
        )

    def cut(self, text: bytes) -> tuple[bytes, Ends]:
        """The text once it is normalized, and where its pieces end."""
        runtime = runtime_of(self._tokenizer)
        if self.is_native:
            return text, np.frombuffer(runtime.kernel.piece_ends(text), np.uint32)
        found = runtime.pipeline.pieces(text, plain=True)
        pieces = [piece for piece in found if isinstance(piece, bytes)]
        return b"".join(pieces), ends_of(pieces)

    def is_piece(self, text: bytes) -> bool:
        data, ends = self.cut(text)
        return len(ends) == 1 and data == text


def ends_of(pieces: Sequence[bytes]) -> Ends:
    return np.cumsum([len(piece) for piece in pieces], dtype=np.uint32)


def total(parts: Iterable[Counts]) -> Counts:
    """The sum of `parts`, with the pieces in the order in which they first appear."""
    counter = _trainer.Counter(UNBOUNDED)
    for part in parts:
        counter.add(part.data, part.ends, part.counts)
    return Counts(*counter.pieces())


def tally(
    cutter: Cutter, corpus: Corpus, files: list[Source], engine: Engine, counting: Counting
) -> Tally:
    sample_bytes = counting.sample_bytes
    limit = NAMED_COUNTER_BYTES if corpus.source_field or counting.in_groups else COUNTER_BYTES
    counters: dict[bytes, _trainer.Counter] = defaultdict(lambda: _trainer.Counter(limit))
    # Workers send back only this share of the text: a few times what the sample needs.
    rate = 4 * sample_bytes / max(1, sum(file.size for file in files))
    work = partial(_tally_unit, cutter, counting, rate)
    sample: list[Excerpt] = []

    def kept_as(source: bytes) -> bytes:
        has_place = source in counters or len(counters) < MAX_SOURCES
        return source if has_place else b"group %d" % (zlib.crc32(source) % MAX_SOURCES)

    for parts, excerpts in map_documents(work, files, engine, corpus.field, corpus.source_field):
        for source, part in parts.items():
            counters[kept_as(source)].add(part.data, part.ends, part.counts)
        while sum(counter.memory for counter in counters.values()) > CORPUS_BYTES:
            max(counters.values(), key=lambda counter: counter.memory).forget_rarest()
        if excerpts:
            sample = sorted(sample + [(hash, kept_as(name), text) for hash, name, text in excerpts])
            ends = np.cumsum([len(text) for _, _, text in sample])
            del sample[np.searchsorted(ends, sample_bytes) + 1 :]
    by_source = [Counts(*counters.pop(source).pieces()) for source in sorted(counters)]
    _trainer.release_freed_memory()
    return Tally(by_source, sample)


def _tally_unit(
    cutter: Cutter, counting: Counting, rate: float, documents: Iterable[Document]
) -> tuple[dict[bytes, Counts], list[Excerpt]]:
    counters: dict[bytes, _trainer.Counter] = defaultdict(lambda: _trainer.Counter(UNBOUNDED))
    excerpts = []
    for source, text in documents:
        is_dealt = not source and (rate or counting.in_groups)
        group = b"%d" % (zlib.crc32(text) % _GROUPS) if is_dealt else source
        counter = counters[group if counting.in_groups else source]
        for stretch in _stretches(text, _STRETCH_BYTES):
            counter.count(*cutter.cut(stretch), counting.cap, WINDOW)
        if rate:
            hashed = ((zlib.crc32(one), group, one) for one in _stretches(text, EXCERPT_BYTES))
            excerpts += [excerpt for excerpt in hashed if excerpt[0] < rate * 2**32]
    return {source: Counts(*counter.pieces()) for source, counter in counters.items()}, excerpts


def _stretches(text: bytes, size: int) -> Iterator[bytes]:
    """`text` in stretches of up to `size` bytes, cut after a line if that is possible."""
    start = 0
    while start < len(text):
        end = text.find(b"\n", start + size // 2, start + size) + 1
        yield text[start : (start := end or start + size)]

"""Stage 1: one pass over a corpus counts its pieces and draws a sample of its text."""

import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from lexel import _trainer
from lexel.corpus.engines import Engine
from lexel.corpus.read.inputs import Source
from lexel.errors import InputError
from lexel.train.documents import Document, map_documents
from lexel.train.piece_counts import UNBOUNDED, Counts, Cutter
from lexel.train.recipe import Corpus

MAX_SOURCES = 64
COUNTER_BYTES = 128 << 20  # past this, the rarest pieces are forgotten
NAMED_COUNTER_BYTES = 16 << 20  # the same for each of a corpus's named sources
EXCERPT_BYTES = 2048
WINDOW = 8192  # pieces of one document
_STRETCH_BYTES = 1 << 18  # cut at a time, so that the work stays in the cache
_GROUPS = 16  # documents of no named source are dealt into so many

# A hash of the text, the source or group, and the text. Those of lowest hash are the sample,
# so it depends neither on the order of the documents nor on who read them.
Excerpt = tuple[int, bytes, bytes]


@dataclass(frozen=True)
class Method:
    """How a corpus is counted."""

    sample_bytes: int = 0
    most_in_window: int = WINDOW  # a low limit keeps one file's own names from looking common


@dataclass(frozen=True)
class Tally:
    """What is kept of a corpus."""

    by_source: Sequence[Counts]
    sample: Sequence[Excerpt]

    @property
    def size(self) -> int:
        return sum(int(part.counts.sum()) for part in self.by_source)


def tally(
    cutter: Cutter, corpus: Corpus, files: Sequence[Source], engine: Engine, method: Method
) -> Tally:
    limit = NAMED_COUNTER_BYTES if corpus.source_field else COUNTER_BYTES
    counters: dict[bytes, _trainer.Counter] = defaultdict(lambda: _trainer.Counter(limit))
    # Workers send a few times what is needed, rather than everything.
    rate = 4 * method.sample_bytes / max(1, sum(file.size for file in files))
    work = partial(_tally_unit, cutter, method, rate)
    sample: list[Excerpt] = []
    for parts, excerpts in map_documents(work, files, engine, corpus.field, corpus.source_field):
        for source, part in parts.items():
            counters[source].add(part.data, part.ends, part.counts)
        if len(counters) > MAX_SOURCES:
            raise _too_many_sources()
        if excerpts:
            sample = _lowest(sample + excerpts, method.sample_bytes)
    by_source = [Counts(*counters.pop(source).pieces()) for source in sorted(counters)]
    _trainer.release_freed_memory()
    return Tally(by_source, sample)


def _tally_unit(
    cutter: Cutter, method: Method, rate: float, documents: Iterator[Document]
) -> tuple[dict[bytes, Counts], list[Excerpt]]:
    counters: dict[bytes, _trainer.Counter] = defaultdict(lambda: _trainer.Counter(UNBOUNDED))
    excerpts = []
    for source, text in documents:
        for stretch in _stretches(text, _STRETCH_BYTES):
            counters[source].count(*cutter.cut(stretch), method.most_in_window, WINDOW)
        if len(counters) > MAX_SOURCES:
            raise _too_many_sources()
        if rate:
            group = source or b"%d" % (zlib.crc32(text) % _GROUPS)
            hashed = ((zlib.crc32(one), group, one) for one in _stretches(text, EXCERPT_BYTES))
            excerpts += [excerpt for excerpt in hashed if excerpt[0] < rate * 2**32]
    return {source: Counts(*counter.pieces()) for source, counter in counters.items()}, excerpts


def _too_many_sources() -> InputError:
    return InputError(f"source_field has more than {MAX_SOURCES} values; name a coarser field")


def _stretches(text: bytes, size: int) -> Iterator[bytes]:
    """`text` in stretches of up to `size` bytes, cut after a line if that is possible."""
    start = 0
    while start < len(text):
        end = text.find(b"\n", start + size // 2, start + size) + 1
        yield text[start : (start := end or start + size)]


def _lowest(excerpts: list[Excerpt], size: int) -> list[Excerpt]:
    excerpts.sort()
    ends = np.cumsum([len(text) for _, _, text in excerpts])
    return excerpts[: np.searchsorted(ends, size) + 1]

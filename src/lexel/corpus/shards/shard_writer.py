"""Packing documents into shards, in files that can be taken up again at any `State`.

The writer either appends the ids to the open shard, or only notes which spills hold them. A shard
of the second kind has no files until a worker has assembled it.
"""

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from lexel._support.files import explained
from lexel.corpus.read.scanning import Position, Scanned
from lexel.corpus.read.source import Count, Source
from lexel.corpus.shards.dedup import DIGEST, Seen
from lexel.corpus.shards.encoder import Encoded
from lexel.corpus.shards.manifest import Contents, Shard, blocks, contents_of, damaged
from lexel.corpus.shards.shard_files import series_of
from lexel.corpus.shards.spills import Spills

SKIPPED = "skipped.jsonl"
EXCERPTS = "excerpts"
_DIGESTS = "digests"
_SHARES = "shares"


class _Share(msgspec.Struct, array_like=True):
    """What one source gave to one unit."""

    source: int
    documents: int
    tokens: int
    shapes: list[str]


class Excerpt(msgspec.Struct, array_like=True):
    """The documents of one spill that go into one shard."""

    shard: int
    spill: str
    dropped: list[int]  # the duplicates; `first` and `last` count only the others
    first: int
    last: int


@dataclass(frozen=True)
class State:
    """How far a run has come. This is what a checkpoint stores."""

    unit_bytes: Count  # the position counts parts of this size
    position: Position
    bytes_done: Count
    documents: Count
    tokens: Count
    duplicates: Count
    skipped: Count
    shards: tuple[Shard, ...]  # the closed ones
    tapes: Mapping[str, Contents]  # the append-only files that still grow, by name

    @classmethod
    def at_start(cls, unit_bytes: int) -> "State":
        return cls(unit_bytes, Position(0, 0, 0), 0, 0, 0, 0, 0, (), {})


def lengths_file(number: int) -> str:
    """Where the lengths of an open shard's documents wait until its index is written."""
    return f"lengths-{number:05}"


def counted(sources: Sequence[Source], folder: Path, state: State) -> tuple[Source, ...]:
    """`sources` with what each gave, unless a release that did not count began the run."""
    documents, tokens, shapes = [0] * len(sources), [0] * len(sources), defaultdict(set)
    with suppress(OSError, IndexError, msgspec.DecodeError), (folder / _SHARES).open("rb") as file:
        for share in map(msgspec.json.Decoder(_Share).decode, file):
            documents[share.source] += share.documents
            tokens[share.source] += share.tokens
            shapes[share.source].update(share.shapes)
    is_whole = (sum(documents), sum(tokens)) == (state.documents, state.tokens)
    return tuple(
        Source(
            *(one.path, one.kind, one.size, one.version),
            *((documents[n], tokens[n], tuple(sorted(shapes[n])) or None) if is_whole else ()),
        )
        for n, one in enumerate(sources)
    )


def _shares_of(unit: Scanned[Encoded], dropped: list[int]) -> Iterator[bytes]:
    added = np.ones((2, len(unit.result.offsets)), np.int64)  # documents and tokens, one by one
    added[1, 1:] = np.diff(unit.result.offsets)
    added[:, 1:][:, dropped] = 0
    bounds = np.cumsum([0, *(share.documents for share in unit.shares)])
    sums = np.diff(added.cumsum(axis=1)[:, bounds]).T.tolist()
    for (source, _, shapes), (documents, tokens) in zip(unit.shares, sums, strict=True):
        if documents:
            yield msgspec.json.encode(_Share(source, documents, tokens, sorted(shapes))) + b"\n"


class AppendOnlyFile:
    """A file that only grows, so that a stopped run can cut it back to its last checkpoint."""

    def __init__(self, path: Path, kept: Contents | None = None, header: bytes = b"") -> None:
        """Start `path` afresh with `header`, or go back to when it held `kept`."""
        self.path = path
        self._hash = xxhash.xxh3_64()
        self._size = 0
        if kept and not path.exists():
            raise damaged(path)
        with explained(path, "write"), path.open("r+b" if kept else "wb") as file:
            file.write(header)
            file.truncate(kept.size if kept else len(header))
        for block in blocks(path):
            self._count(block)
        if kept and self.contents != kept:
            raise damaged(path)

    @property
    def contents(self) -> Contents:
        return Contents(self._size, self._hash.hexdigest())

    def append(self, data: Any) -> None:
        """Add the bytes of the buffer `data`."""
        with explained(self.path, "write"), self.path.open("ab") as file:
            file.write(data)
        self._count(data)

    def _count(self, data: Any) -> None:
        self._hash.update(data)
        self._size += memoryview(data).nbytes


class Writer:
    """Writes into `folder`. Its `state` moves on only once a whole unit is in the files."""

    def __init__(self, folder: Path, spills: Spills, state: State) -> None:
        self.state = state
        self._folder, self._spills, self._settings = folder, spills, spills.settings
        self._shards = list(state.shards)
        self._skipped, self._digests = self._open(SKIPPED), self._open(_DIGESTS)
        self._shares = self._open(_SHARES)
        self._excerpts = [self._open(EXCERPTS)] if spills.always else []
        self._seen = Seen()
        for block in blocks(self._digests.path):
            self._seen.admit(np.frombuffer(block, DIGEST))
        self._open_shard()
        # These two count what is in the open shard.
        self._documents = state.documents - sum(shard.documents for shard in state.shards)
        self._tokens = state.tokens - sum(shard.tokens for shard in state.shards)

    def add(self, unit: Scanned[Encoded]) -> None:
        encoded, state = unit.result, self.state
        if unit.bad:
            self._skipped.append("".join(json.dumps(asdict(b)) + "\n" for b in unit.bad).encode())
        dropped: list[int] = []
        if encoded.digests is not None:
            first = self._seen.admit(encoded.digests)
            self._digests.append(encoded.digests[first].tobytes())
            dropped = np.flatnonzero(~first).tolist()
        self._shares.append(b"".join(_shares_of(unit, dropped)))
        spill = encoded.spill
        if spill and self._appended:
            encoded = self._spills.load(spill)
        self._pack(encoded := encoded.without(dropped), spill, dropped)
        if spill and not self._spills.always:
            self._spills.folder.remove([spill])
        growing = (self._skipped, self._digests, self._shares, *self._excerpts, *self._appended)
        self.state = State(
            state.unit_bytes,
            unit.position,
            unit.bytes_done,
            state.documents + len(encoded.offsets) - 1,
            state.tokens + int(encoded.offsets[-1]),
            state.duplicates + len(dropped),
            state.skipped + len(unit.bad),
            tuple(self._shards),
            {file.path.name: file.contents for file in growing},
        )

    def close(self) -> None:
        """Close the last shard. A run that resumes from the state after this reads no more."""
        if self._documents:
            self._close_shard()
        end = Position(self.state.position.source + 1, 0, 0)
        needed = (self._skipped, self._shares, *self._excerpts)
        tapes = {file.path.name: file.contents for file in needed}
        self.state = replace(self.state, position=end, shards=tuple(self._shards), tapes=tapes)

    def unassembled(self) -> Iterator[tuple[int, list[Excerpt]]]:
        """The number of each shard that has no files, and what goes into it."""
        with explained(path := self._folder / EXCERPTS), path.open("rb") as file:
            excerpts = map(msgspec.json.Decoder(Excerpt).decode, file)
            for number, some in groupby(excerpts, lambda excerpt: excerpt.shard):
                if not self._shards[number].files:
                    yield number, list(some)

    def record(self, number: int, files: Mapping[str, Contents]) -> None:
        """Note the files that a worker has assembled."""
        self._shards[number] = replace(self._shards[number], files=files)
        self.state = replace(self.state, shards=tuple(self._shards))

    def _pack(self, encoded: Encoded, spill: str, dropped: list[int]) -> None:
        """Append whole documents, closing each shard when the next one does not fit."""
        offsets, first = encoded.offsets, 0
        while first < len(offsets) - 1:
            room = max(0, self._settings.shard_tokens - self._tokens)
            last = int(offsets.searchsorted(offsets[first] + room, "right")) - 1
            if last == first and self._tokens:
                self._close_shard()
                self._open_shard()
                continue
            last = max(last, first + 1)  # a document too long for any shard gets its own
            if self._appended:
                some = encoded.between(first, last)
                lengths = np.diff(some.offsets).astype("<i4")
                for file, values in zip(self._appended, (*some.series, lengths), strict=True):
                    file.append(values)
            else:
                excerpt = Excerpt(len(self._shards), spill, dropped, first, last)
                self._excerpts[0].append(msgspec.json.encode(excerpt) + b"\n")
            self._documents += last - first
            self._tokens += int(offsets[last] - offsets[first])
            first = last

    def _open(self, name: str, header: bytes = b"") -> AppendOnlyFile:
        return AppendOnlyFile(self._folder / name, self.state.tapes.get(name), header)

    def _open_shard(self) -> None:
        self._series = series_of(self._settings, len(self._shards))
        self._appended: list[AppendOnlyFile] = []  # each series, and then the lengths
        # A shard that an earlier run began to append to is ended in the same way.
        if not self._spills.always or self._series[0].data in self.state.tapes:
            self._appended = [self._open(one.data, one.header(0)) for one in self._series]
            self._appended.append(self._open(lengths_file(len(self._shards))))
        self._documents = self._tokens = 0

    def _close_shard(self) -> None:
        files = {}
        for series, values in zip(self._series, self._appended, strict=False):
            files[series.data] = values.contents
            if header := series.header(self._tokens):
                with explained(values.path, "write"), values.path.open("r+b") as file:
                    file.write(header)
                files[series.data] = contents_of(values.path)
            index = self._open(series.index)
            for piece in series.index_bytes(self._documents, self._read_lengths):
                index.append(piece)
            files[series.index] = index.contents
        self._shards.append(Shard(self._documents, self._tokens, files))

    def _read_lengths(self) -> Iterator[NDArray[Any]]:
        return (np.frombuffer(block, "<i4") for block in blocks(self._appended[-1].path))

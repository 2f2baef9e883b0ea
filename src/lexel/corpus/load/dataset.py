"""Reading a finished folder of shards."""

import mmap
import operator
import os
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from lexel._support.files import explained
from lexel.corpus.load.verification import check_contents, check_index, check_sizes, check_values
from lexel.corpus.shards.append_only import damaged
from lexel.corpus.shards.manifest import MANIFEST, UNFINISHED, Manifest, read_manifest
from lexel.corpus.shards.shard_files import series_of
from lexel.errors import InputError, NotFoundError
from lexel.loading import load
from lexel.tokenizer import Tokenizer

_MAPPED_SHARDS = 32  # a mapping holds a file descriptor
_IDS, _MASK = 0, 1


def open_shards(
    folder: str | os.PathLike[str], *, tokenizer: Tokenizer | str | os.PathLike[str] | None = None
) -> "Shards":
    """The documents that `shard` wrote. A `tokenizer` must be the one that they were made with."""
    path = Path(folder)
    if not (path / MANIFEST).is_file():
        if (path / UNFINISHED).exists():
            raise InputError(f"{path} is unfinished; repeat its lexel shard command to resume")
        raise NotFoundError(f"{path}: not a folder of shards (there is no {MANIFEST})")
    manifest = read_manifest(path / MANIFEST)
    if tokenizer is not None:
        given = tokenizer if isinstance(tokenizer, Tokenizer) else load(os.fspath(tokenizer))
        if given.fingerprint != manifest.fingerprint:
            raise InputError(
                f"{path} was made with another tokenizer "
                f"(fingerprint {manifest.fingerprint}, not {given.fingerprint})"
            )
    for number, shard in enumerate(manifest.shards):
        check_sizes(path, series_of(manifest.settings, number), shard)
    return Shards(path.absolute(), manifest)


@dataclass(frozen=True)
class _Mapped:
    series: list[NDArray[Any]]
    starts: NDArray[np.int64]
    unit: int  # of the starts, in a token


class Shards(Sequence[NDArray[Any]]):
    """A sequence of documents, each a read-only view of a mapped file. `open_shards` makes one."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self._first_documents = [0, *accumulate(shard.documents for shard in manifest.shards)]
        self._first_tokens = [0, *accumulate(shard.tokens for shard in manifest.shards)]
        self._sound_indexes: set[int] = set()
        self._mapped: dict[int, _Mapped] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Shards, (self.folder, self.manifest)

    def __repr__(self) -> str:
        return f"<Shards: {len(self):,} documents, {self.manifest.tokens:,} tokens, {self.folder}>"

    def __len__(self) -> int:
        return self.manifest.documents

    @overload
    def __getitem__(self, index: int) -> NDArray[Any]: ...
    @overload
    def __getitem__(self, index: slice) -> list[NDArray[Any]]: ...
    def __getitem__(self, index: int | slice) -> NDArray[Any] | list[NDArray[Any]]:
        if isinstance(index, slice):
            return [self[number] for number in range(len(self))[index]]
        return self._document(index, _IDS)

    def mask(self, index: int) -> NDArray[np.uint8]:
        """1 for each token of conversation `index` that the assistant produced, else 0."""
        self._require_masks()
        return self._document(index, _MASK)

    def windows(self, length: int, *, stride: int | None = None, masks: bool = False) -> "Windows":
        """All the tokens end to end, as windows of `length` that start `stride` apart."""
        stride = length if stride is None else stride
        if min(operator.index(length), operator.index(stride)) < 1:
            raise InputError(f"length and stride must be positive, not {length} and {stride}")
        if masks:
            self._require_masks()
        return Windows(self, length, stride, masks)

    def verify(self) -> None:
        """Read every byte, and raise an error that names the first file that is not as written."""
        for number, shard in enumerate(self.manifest.shards):
            for name in shard.files:
                check_contents(self.folder, name, shard)
            mapped = self._map(number)
            limits = (self.manifest.vocab_size, 2)
            for series, limit in zip(
                series_of(self.manifest.settings, number), limits, strict=False
            ):
                check_index(self.folder, series, shard, mapped.starts, mapped.unit)
                check_values(self.folder, series, shard, limit)

    def _describe(self) -> dict[str, object]:
        """The facts that `lexel inspect` shows."""
        manifest = self.manifest
        counts = ("documents", "tokens", "duplicates", "skipped", "fingerprint", "vocab_size")
        files = [contents for shard in manifest.shards for contents in shard.files.values()]
        return {
            **{name: getattr(manifest, name) for name in counts},
            **asdict(manifest.settings),
            "inputs": len(manifest.inputs),
            "input_bytes": sum(source.size for source in manifest.inputs),
            "shards": len(manifest.shards),
            "shard_bytes": sum(contents.size for contents in files),
        }

    def _require_masks(self) -> None:
        if not self.manifest.settings.chat:
            raise InputError(f"{self.folder} has no masks; they are written with --chat")

    def _document(self, index: int, series: int) -> NDArray[Any]:
        index = _within(index, len(self), "document")
        number = bisect_right(self._first_documents, index) - 1
        mapped, place = self._map(number), index - self._first_documents[number]
        values = mapped.series[series]
        bounds = [*(mapped.starts[place : place + 2] // mapped.unit).tolist(), len(values)]
        if not 0 <= bounds[0] <= bounds[1] <= len(values):
            raise damaged(self.folder / series_of(self.manifest.settings, number)[_IDS].index)
        return values[bounds[0] : bounds[1]]

    def _tokens(self, start: int, length: int, series: int) -> NDArray[np.int64]:
        pieces, end = [], start + length
        while start < end:
            number = bisect_right(self._first_tokens, start) - 1
            first = self._first_tokens[number]
            pieces.append(self._map(number).series[series][start - first : end - first])
            start += len(pieces[-1])
        return np.concatenate(pieces, dtype=np.int64)

    def _map(self, number: int) -> _Mapped:
        if mapped := self._mapped.get(number):
            return mapped
        shard, series = self.manifest.shards[number], series_of(self.manifest.settings, number)
        check_sizes(self.folder, series, shard)
        if number not in self._sound_indexes:
            check_contents(self.folder, series[_IDS].index, shard)
            self._sound_indexes.add(number)
        values = [
            np.frombuffer(_view(self.folder / s.data), s.dtype, shard.tokens, len(s.header(0)))
            for s in series
        ]
        index = _view(self.folder / series[_IDS].index)
        if len(self._mapped) >= _MAPPED_SHARDS:
            self._mapped = dict(list(self._mapped.items())[1:])
        mapped = self._mapped[number] = _Mapped(
            values, *series[_IDS].starts(index, shard.documents)
        )
        return mapped


@dataclass(frozen=True)
class Windows:
    """A data set for a torch `DataLoader`: int64 arrays, or with `masks` pairs of ids and mask."""

    shards: Shards
    length: int
    stride: int
    masks: bool

    def __len__(self) -> int:
        return max(0, (self.shards.manifest.tokens - self.length) // self.stride + 1)

    def __getitem__(self, index: int) -> Any:
        start = _within(index, len(self), "window") * self.stride
        ids = self.shards._tokens(start, self.length, _IDS)
        return (ids, self.shards._tokens(start, self.length, _MASK)) if self.masks else ids


def _within(index: int, length: int, what: str) -> int:
    index = operator.index(index)
    if not -length <= index < length:
        raise IndexError(f"no {what} {index}; there are {length:,}")
    return index % length


def _view(path: Path) -> mmap.mmap:
    with explained(path), path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

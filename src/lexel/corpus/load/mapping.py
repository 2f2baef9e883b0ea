"""The files of a folder of shards, mapped into memory as they are needed."""

import mmap
from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexel._support.files import explained
from lexel.corpus.load.verification import check_contents, check_index, check_values
from lexel.corpus.shards.append_only import damaged
from lexel.corpus.shards.manifest import Manifest
from lexel.corpus.shards.shard_files import check_sizes, series_of

IDS, MASK = 0, 1  # the places of a shard's two series in `series_of`

_MAPPED_SHARDS = 32  # at a time, as each mapping holds a file descriptor


@dataclass(frozen=True)
class _Shard:
    series: list[NDArray[Any]]
    starts: NDArray[np.int64]  # of the documents
    unit: int  # what to divide a start by to get a count of tokens


class MappedShards:
    """Documents and tokens by their number in the whole folder, which the caller has checked."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self._folder, self._manifest = folder, manifest
        self._first_documents = [0, *accumulate(shard.documents for shard in manifest.shards)]
        self._first_tokens = [0, *accumulate(shard.tokens for shard in manifest.shards)]
        self._sound_indexes: set[int] = set()
        self._mapped: dict[int, _Shard] = {}

    def document(self, index: int, series: int) -> NDArray[Any]:
        number = bisect_right(self._first_documents, index) - 1
        mapped, place = self._map(number), index - self._first_documents[number]
        values = mapped.series[series]
        bounds = [*(mapped.starts[place : place + 2] // mapped.unit).tolist(), len(values)]
        if not 0 <= bounds[0] <= bounds[1] <= len(values):
            raise damaged(self._folder / series_of(self._manifest.settings, number)[IDS].index)
        return values[bounds[0] : bounds[1]]

    def tokens(self, start: int, length: int, series: int) -> NDArray[np.int64]:
        pieces, end = [], start + length
        while start < end:
            number = bisect_right(self._first_tokens, start) - 1
            first = self._first_tokens[number]
            pieces.append(self._map(number).series[series][start - first : end - first])
            start += len(pieces[-1])
        return np.concatenate(pieces, dtype=np.int64)

    def verify(self) -> None:
        folder, manifest = self._folder, self._manifest
        limits = {IDS: manifest.vocab_size, MASK: 2}
        for number, shard in enumerate(manifest.shards):
            for name in shard.files:
                check_contents(folder, name, shard)
            mapped = self._map(number)
            for place, series in enumerate(series_of(manifest.settings, number)):
                check_index(folder, series, shard, mapped.starts, mapped.unit)
                check_values(folder, series, shard, limits[place])

    def _map(self, number: int) -> _Shard:
        if mapped := self._mapped.get(number):
            return mapped
        folder, manifest = self._folder, self._manifest
        shard, series = manifest.shards[number], series_of(manifest.settings, number)
        check_sizes(folder, manifest, number)
        if number not in self._sound_indexes:
            check_contents(folder, series[IDS].index, shard)
            self._sound_indexes.add(number)
        values = [
            np.frombuffer(_view(folder / one.data), one.dtype, shard.tokens, len(one.header(0)))
            for one in series
        ]
        starts, unit = series[IDS].starts(_view(folder / series[IDS].index), shard.documents)
        if len(self._mapped) >= _MAPPED_SHARDS:
            self._mapped = dict(list(self._mapped.items())[1:])
        mapped = self._mapped[number] = _Shard(values, starts, unit)
        return mapped


def _view(path: Path) -> mmap.mmap:
    with explained(path), path.open("rb") as file:
        return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

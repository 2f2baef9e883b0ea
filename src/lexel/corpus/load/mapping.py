"""The files of a folder of shards, mapped into memory as they are needed, and checked."""

import operator
from bisect import bisect_right
from collections.abc import Iterator
from functools import cache, cached_property, partial
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from lexel._support.files import explained
from lexel.corpus.shards.manifest import Manifest, blocks, contents_of, damaged
from lexel.corpus.shards.shard_files import Series, check_sizes, series_of

IDS, MASK = 0, 1  # the places of a shard's two series in `series_of`

_STEP = 1 << 20


def within(index: int, length: int, what: str) -> int:
    """`index`, which may count from the end."""
    index = operator.index(index)
    if not -length <= index < length:
        raise IndexError(f"no {what} {index}; there are {length:,}")
    return index % length


class MappedShards:
    """Documents and tokens by their number in the whole folder, which the caller has checked."""

    def __init__(self, folder: Path, manifest: Manifest) -> None:
        self.folder, self.manifest = folder, manifest
        self._first_documents = [0, *accumulate(shard.documents for shard in manifest.shards)]
        self._first_tokens = [0, *accumulate(shard.tokens for shard in manifest.shards)]
        self.shard = cache(partial(_MappedShard, folder, manifest))

    def __reduce__(self) -> tuple[Any, ...]:
        return MappedShards, (self.folder, self.manifest)

    def document(self, index: int, series: int) -> NDArray[Any]:
        number = bisect_right(self._first_documents, index) - 1
        return self.shard(number).document(index - self._first_documents[number], series)

    def tokens(self, start: int, length: int, series: int) -> NDArray[np.int64]:
        pieces, end = [], start + length
        while start < end:
            number = bisect_right(self._first_tokens, start) - 1
            first = self._first_tokens[number]
            pieces.append(self.shard(number).values[series][start - first : end - first])
            start += len(pieces[-1])
        return np.concatenate(pieces, dtype=np.int64)


class _MappedShard:
    def __init__(self, folder: Path, manifest: Manifest, number: int) -> None:
        self._folder, self._entry = folder, manifest.shards[number]
        self._series = series_of(manifest.settings, number)
        check_sizes(folder, manifest, number)
        self.values = [
            np.frombuffer(
                _view(folder / one.data), one.dtype, self._entry.tokens, len(one.header(0))
            )
            for one in self._series
        ]

    @cached_property
    def _index(self) -> tuple[NDArray[np.int64], int]:
        """Read only for documents: windows need no index."""
        ids = self._series[IDS]
        self._check_contents(ids.index)
        return ids.starts(_view(self._folder / ids.index), self._entry.documents)

    def document(self, index: int, series: int) -> NDArray[Any]:
        values, (starts, unit) = self.values[series], self._index
        bounds = [*(starts[index : index + 2] // unit).tolist(), len(values)]
        if not 0 <= bounds[0] <= bounds[1] <= len(values):
            raise damaged(self._folder / self._series[IDS].index)
        return values[bounds[0] : bounds[1]]

    def verify(self, vocab_size: int) -> None:
        for name in self._entry.files:
            self._check_contents(name)
        for series, limit in zip(self._series, (vocab_size, 2), strict=False):
            self._check_index(series)
            self._check_values(series, limit)

    def _check_contents(self, name: str) -> None:
        if contents_of(self._folder / name) != self._entry.files[name]:
            raise damaged(self._folder / name)

    def _check_index(self, series: Series) -> None:
        """Write the index again from the documents' starts, and require the same checksum."""
        expected = xxhash.xxh3_64()
        for piece in series.index_bytes(self._entry.documents, self.lengths):
            expected.update(piece)
        if expected.hexdigest() != self._entry.files[series.index].xxh3:
            raise damaged(self._folder / series.index)

    def lengths(self) -> Iterator[NDArray[Any]]:
        """Those of the documents, in arrays of a bounded size."""
        all_starts, unit = self._index
        for first in range(0, len(all_starts), _STEP):
            starts = all_starts[first : first + _STEP + 1] // unit
            lengths = np.diff(starts, append=self._entry.tokens)[:_STEP]
            if all_starts[0] or lengths.min() < 0:
                raise damaged(self._folder / self._series[IDS].index)
            yield lengths

    def _check_values(self, series: Series, limit: int) -> None:
        """The header must be right, and every value below `limit`."""
        header, unsigned = series.header(self._entry.tokens), f"<u{series.dtype.itemsize}"
        for block in blocks(self._folder / series.data):
            values = np.frombuffer(block, unsigned, offset=len(header))
            if not block.startswith(header) or values.max() >= limit:
                raise damaged(self._folder / series.data)
            header = b""


def _view(path: Path) -> memoryview:
    """Arrow's mapping outlives its file, whereas Python's would hold a descriptor for each."""
    import pyarrow as pa

    with explained(path), pa.memory_map(str(path)) as file:
        return memoryview(file.read_buffer())

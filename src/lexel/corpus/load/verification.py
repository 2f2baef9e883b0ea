"""Comparing a shard's files with what the manifest says of them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from lexel.corpus.shards.append_only import blocks, contents_of, damaged
from lexel.corpus.shards.manifest import Shard
from lexel.corpus.shards.shard_files import Series

_STEP = 1 << 20


def check_contents(folder: Path, name: str, shard: Shard) -> None:
    if contents_of(folder / name) != shard.files[name]:
        raise damaged(folder / name)


def check_index(
    folder: Path, series: Series, shard: Shard, starts: NDArray[np.int64], unit: int
) -> None:
    """Write the index again from its own `starts`, and require the same checksum."""

    def lengths() -> Iterator[NDArray[Any]]:
        for first in range(0, len(starts), _STEP):
            bounds = np.append(starts[first : first + _STEP + 1] // unit, shard.tokens)
            some = np.diff(bounds)[:_STEP]
            if starts[0] or some.min() < 0:
                raise damaged(folder / series.index)
            yield some

    expected = xxhash.xxh3_64()
    for piece in series.index_bytes(shard.documents, lengths):
        expected.update(piece)
    if expected.hexdigest() != shard.files[series.index].xxh3:
        raise damaged(folder / series.index)


def check_values(folder: Path, series: Series, shard: Shard, limit: int) -> None:
    """The header must be right, and every value below `limit`."""
    header, unsigned = series.header(shard.tokens), f"<u{series.dtype.itemsize}"
    for block in blocks(folder / series.data):
        values = np.frombuffer(block, unsigned, offset=len(header))
        if not block.startswith(header) or values.max() >= limit:
            raise damaged(folder / series.data)
        header = b""

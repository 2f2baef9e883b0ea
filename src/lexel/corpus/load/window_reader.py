"""Reading a folder's windows with plain reads. A mapping would keep every page it had touched."""

import os
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from itertools import accumulate, groupby
from operator import itemgetter

from lexel._support.files import explained
from lexel.corpus.load.dataset import open_shards
from lexel.corpus.load.mapping import IDS
from lexel.corpus.shards.manifest import damaged
from lexel.corpus.shards.shard_files import series_of
from lexel.errors import InputError


class WindowReader:
    def __init__(self, name: str | os.PathLike[str], length: int) -> None:
        shards = open_shards(name)
        manifest = shards.manifest
        self.path = shards.folder
        self.fingerprint, self.windows = manifest.fingerprint, manifest.tokens // length
        if not self.windows:
            raise InputError(
                f"{name} has {manifest.tokens:,} tokens, too few for a window of {length:,}"
            )
        series = [series_of(manifest.settings, n)[IDS] for n in range(len(manifest.shards))]
        self._files = [str(self.path / one.data) for one in series]
        self.dtype, self._header = series[0].dtype, len(series[0].header(0))
        size = self.dtype.itemsize
        self._window_bytes = length * size
        self._starts = [0, *accumulate(shard.tokens * size for shard in manifest.shards)]

    def read(self, wanted: Iterable[tuple[int, memoryview]]) -> None:
        """Put each numbered window at the start of its buffer. In order, each file opens once."""
        for shard, pieces in groupby(self._pieces(wanted), itemgetter(0)):
            with explained(path := self._files[shard]), open(path, "rb", buffering=0) as file:
                for _, offset, part in pieces:
                    file.seek(self._header + offset)
                    if file.readinto(part) != len(part):
                        raise damaged(path)

    def _pieces(
        self, wanted: Iterable[tuple[int, memoryview]]
    ) -> Iterator[tuple[int, int, memoryview]]:
        """The shard and offset of each stretch, since a window may run on into the next shard."""
        for number, buffer in wanted:
            start, rest = number * self._window_bytes, buffer[: self._window_bytes]
            while rest:
                shard = bisect_right(self._starts, start) - 1
                room = self._starts[shard + 1] - start
                yield shard, start - self._starts[shard], rest[:room]
                start, rest = start + room, rest[room:]

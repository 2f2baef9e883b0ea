"""Reading a folder's windows with plain reads. A mapping would keep every page it had touched."""

import os
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby

import numpy as np
from numpy.typing import NDArray

from lexel._support.files import explained
from lexel.corpus.load.dataset import open_shards
from lexel.corpus.load.mapping import IDS
from lexel.corpus.shards.manifest import damaged
from lexel.corpus.shards.shard_files import series_of
from lexel.errors import InputError

Window = NDArray[np.int64]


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
        self._dtype, self._header = series[0].dtype, len(series[0].header(0))
        self._starts = [0, *accumulate(shard.tokens for shard in manifest.shards)]

    def read(self, wanted: Sequence[tuple[int, Window]]) -> None:
        """Fill each array with the window of its number. In order, each file is opened once."""
        stored = np.empty(len(wanted[0][1]), self._dtype)
        view, size = stored.view(np.uint8).data, stored.itemsize
        pieces = (piece for n, window in wanted for piece in self._pieces(n * len(window), window))
        for shard, some in groupby(pieces, lambda piece: piece[0]):
            with explained(path := self._files[shard]), open(path, "rb", buffering=0) as file:
                for _, offset, part in some:
                    file.seek(self._header + offset * size)
                    if file.readinto(view[: len(part) * size]) != len(part) * size:
                        raise damaged(path)
                    part[:] = stored[: len(part)]

    def _pieces(self, start: int, window: Window) -> Iterator[tuple[int, int, Window]]:
        """The shard and offset of each stretch of a window, which may run on into the next."""
        while len(window):
            shard = bisect_right(self._starts, start) - 1
            room = self._starts[shard + 1] - start
            yield shard, start - self._starts[shard], window[:room]
            start, window = start + room, window[room:]

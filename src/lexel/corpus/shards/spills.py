"""A spill is the ids of one unit, in a file of its own until their place in a shard is known.

It is named for its unit and ends in a checksum. So a resumed run can take up whatever the workers
had done ahead of the last checkpoint.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import msgspec
import numpy as np
import xxhash

from lexel.corpus.shards.dedup import DIGEST
from lexel.corpus.shards.encoder import Encoded
from lexel.corpus.shards.manifest import UNFINISHED, Settings, damaged
from lexel.corpus.shards.output_folder import Folder
from lexel.corpus.shards.shard_files import series_of

_CHECKSUM_BYTES = 8


@dataclass(frozen=True)
class Spills:
    folder: Folder
    settings: Settings
    run: str  # differs between runs whose spills must not be mixed
    always: bool  # whether every unit is spilled, and workers assemble the shards

    def keep(self, unit: str, is_early: bool, encode: Callable[[], Encoded]) -> Encoded:
        """A worker's result for `unit`. If it is in a spill, the ids themselves are left out."""
        name = f"{UNFINISHED}/spill-{self.run}-{unit}"
        if not (encoded := self._read(name)):
            encoded = encode()
            if not is_early and not self.always:
                return encoded
            self._write(name, encoded)
        return replace(encoded, series=(), spill=name)

    def load(self, name: str) -> Encoded:
        if not (encoded := self._read(name)):
            raise damaged(self.folder.place(name))
        return encoded

    def _write(self, name: str, encoded: Encoded) -> None:
        digests = b"" if encoded.digests is None else encoded.digests.tobytes()
        arrays = [values.data for values in (encoded.offsets, *encoded.series)]
        msgspec.msgpack.Encoder().encode_into([digests, *arrays], data := bytearray())
        data += xxhash.xxh3_64_digest(data)
        # Only with `always` does a checkpoint count on the file.
        self.folder.write(name, data, durable=self.always)

    def _read(self, name: str) -> Encoded | None:
        data = memoryview(self.folder.read(name) or b"")
        if xxhash.xxh3_64_digest(body := data[:-_CHECKSUM_BYTES]) != data[-_CHECKSUM_BYTES:]:
            return None
        digests, offsets, *values = msgspec.msgpack.decode(body, type=list[memoryview])
        dtypes = [series.dtype for series in series_of(self.settings, 0)]
        return Encoded(
            tuple(map(np.frombuffer, values, dtypes)),
            np.frombuffer(offsets, np.int64).copy(),  # a view would keep the ids in memory
            np.frombuffer(digests, DIGEST).copy() if self.settings.dedup else None,
        )

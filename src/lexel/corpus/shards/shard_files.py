"""The files of a shard, in Megatron's format and in NumPy's. See docs/shard-format.md."""

import io
import re
import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lexel._support.files import explained
from lexel.corpus.shards.manifest import MANIFEST, Manifest, Settings, damaged
from lexel.errors import FormatError

# Gives the documents' lengths afresh on each call, in arrays of a bounded size.
Lengths = Callable[[], Iterator[NDArray[Any]]]

SHARD_FILE = re.compile(r"(shard|mask|offsets)-\d{5,}\.(bin|idx|npy)")
_MEGATRON_HEADER = struct.Struct("<9sQBQQ")
_MEGATRON_CODES = {"uint8": 1, "int32": 4, "uint16": 8}
_NPY_HEADER_BYTES = 128


@dataclass(frozen=True)
class Series:
    """A series has one value for each token of a shard: either its id or its mask."""

    data: str  # the file of values
    index: str  # the file that says where each document starts
    dtype: np.dtype[Any]
    megatron: bool

    def header(self, tokens: int) -> bytes:
        """What precedes the values. Its size is fixed, so it can be written last."""
        return b"" if self.megatron else _npy_header(self.dtype, tokens)

    def index_bytes(self, documents: int, lengths: Lengths) -> Iterator[bytes]:
        if not self.megatron:
            yield _npy_header(np.dtype("<i8"), documents + 1) + bytes(8)
            yield from (ends.tobytes() for _, ends in _with_ends(lengths))
            return
        code = _MEGATRON_CODES[self.dtype.name]
        yield _MEGATRON_HEADER.pack(b"MMIDIDX", 1, code, documents, documents + 1)
        yield from (some.astype("<i4").tobytes() for some in lengths())
        for some, ends in _with_ends(lengths):
            yield ((ends - some) * self.dtype.itemsize).tobytes()
        # Megatron groups sequences into documents; here each is a document of its own.
        for first in range(0, documents + 1, 1 << 20):
            yield np.arange(first, min(first + (1 << 20), documents + 1), dtype="<i8").tobytes()

    def sizes(self, documents: int, tokens: int) -> dict[str, int]:
        index = _NPY_HEADER_BYTES + 8 * (documents + 1)
        if self.megatron:
            index = _MEGATRON_HEADER.size + 20 * documents + 8
        return {self.data: len(self.header(0)) + tokens * self.dtype.itemsize, self.index: index}

    def starts(self, index: Any, documents: int) -> tuple[NDArray[np.int64], int]:
        """Each document's start, read from `index`, and what to divide it by to count tokens."""
        if self.megatron:
            offset = _MEGATRON_HEADER.size + 4 * documents
            return np.frombuffer(index, "<i8", documents, offset), self.dtype.itemsize
        return np.frombuffer(index, "<i8", documents, _NPY_HEADER_BYTES), 1


def series_of(settings: Settings, number: int) -> list[Series]:
    """The ids of shard `number` and, if it holds conversations, the masks."""
    dtypes = {"shard": settings.dtype} | ({"mask": "uint8"} if settings.chat else {})
    megatron, found = settings.format == "megatron", []
    for stem, dtype in dtypes.items():
        name = f"{stem}-{number:05}"
        data = f"{name}.bin" if megatron else f"{name}.npy"
        index = f"{name}.idx" if megatron else f"offsets-{number:05}.npy"
        found.append(Series(data, index, np.dtype(dtype).newbyteorder("<"), megatron))
    return found


def check_sizes(folder: Path, manifest: Manifest, number: int) -> None:
    """The files of shard `number` must have the sizes that its counts imply."""
    shard, series = manifest.shards[number], series_of(manifest.settings, number)
    sizes: dict[str, int] = {}
    for one in series:
        sizes |= one.sizes(shard.documents, shard.tokens)
    listed = {name: contents.size for name, contents in shard.files.items()}
    if listed != sizes or not shard.documents or not shard.tokens:
        raise FormatError(f"{folder / MANIFEST}: damaged (its entry for {series[0].data} is wrong)")
    for name, size in sizes.items():
        with explained(folder / name):
            if (folder / name).stat().st_size != size:
                raise damaged(folder / name)


def _with_ends(lengths: Lengths) -> Iterator[tuple[NDArray[Any], NDArray[np.int64]]]:
    total = 0
    for some in lengths():
        ends = total + np.cumsum(some, dtype="<i8")
        total = int(ends[-1])
        yield some, ends


def _npy_header(dtype: np.dtype[Any], length: int) -> bytes:
    header = io.BytesIO()
    facts = {"descr": dtype.str, "fortran_order": False, "shape": (length,)}
    np.lib.format.write_array_header_1_0(header, facts)  # type: ignore[no-untyped-call, unused-ignore]
    assert header.tell() == _NPY_HEADER_BYTES
    return header.getvalue()

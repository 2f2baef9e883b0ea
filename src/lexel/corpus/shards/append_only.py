"""Files that only grow, so that a stopped run can cut them back to its last checkpoint."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import xxhash

from lexel._support.files import explained
from lexel.corpus.shards.manifest import Contents
from lexel.errors import FormatError

_BLOCK_BYTES = 1 << 20


class AppendOnlyFile:
    """A file that is appended to, with its running checksum."""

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


def blocks(path: Path) -> Iterator[bytes]:
    with explained(path), path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            yield block


def contents_of(path: Path) -> Contents:
    checksum, size = xxhash.xxh3_64(), 0
    for block in blocks(path):
        checksum.update(block)
        size += len(block)
    return Contents(size, checksum.hexdigest())


def damaged(path: Path) -> FormatError:
    return FormatError(f"{path}: lost or changed since it was written")

"""The keys and values at the head of a GGUF file. The weights behind them are never touched."""

import hashlib
import mmap
import os
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lexel._support.files import MAX_FILE_BYTES, explained
from lexel.errors import FormatError, UnsupportedError

MAX_KEYS = 65_536
MAX_ARRAY_ITEMS = 6_000_000  # in all arrays together

Metadata = dict[str, Any]

_HEADER_BYTES = 24
_STRING, _ARRAY = 8, 9
_NUMBERS = dict(enumerate("BbHhIif?")) | {10: "Q", 11: "q", 12: "d"}


def read_metadata(path: Path) -> Metadata:
    """Every key of a GGUF file, with a number, bool, string or list as its value."""
    with _opened(path) as cursor:
        return cursor.entries(keep_arrays=True)


def metadata_digest(path: Path) -> str:
    """A hash of the metadata alone, so that its cost does not depend on the model's size."""
    with _opened(path) as cursor:
        cursor.entries(keep_arrays=False)
        return hashlib.sha256(cursor.data[: cursor.at]).hexdigest()


@contextmanager
def _opened(path: Path) -> Iterator["_Cursor"]:
    with explained(path), open(path, "rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size < _HEADER_BYTES or file.read(4) != b"GGUF":
            raise FormatError(
                f"{path}: not a GGUF file (it has no GGUF header); "
                "if it is a Git LFS pointer or a failed download, fetch it again"
            )
        with mmap.mmap(file.fileno(), min(size, MAX_FILE_BYTES), access=mmap.ACCESS_READ) as data:
            try:
                yield _Cursor(data, path)
            except (EOFError, struct.error, OverflowError):
                if size > MAX_FILE_BYTES:
                    cause = f"is damaged or larger than the limit of {MAX_FILE_BYTES:,} bytes"
                else:
                    cause = "runs past the end of the file, which is cut short or damaged"
                raise FormatError(f"{path}: the GGUF metadata {cause}") from None


class _Cursor:
    """A position in the metadata. Reading past the end raises EOFError or struct's errors."""

    def __init__(self, data: mmap.mmap, path: Path) -> None:
        self.data = data
        self.path = path
        self.at = 4
        self.items_left = MAX_ARRAY_ITEMS
        # The version is a small number, so its place shows the byte order.
        self.order = "<" if data[4] else ">"

    def entries(self, *, keep_arrays: bool) -> Metadata:
        version, _tensors, count = self.numbers("IQQ")
        if version not in (2, 3):
            raise UnsupportedError(f"{self.path}: GGUF version {version}; Lexel reads 2 and 3")
        if count > MAX_KEYS:
            raise FormatError(f"{self.path}: {count:,} keys, past the limit of {MAX_KEYS:,}")
        found: Metadata = {}
        for _ in range(count):
            (key,) = self.strings(1, "replace")
            if key in found:
                raise FormatError(f"{self.path}: the key {key[:80]!r} appears twice")
            try:
                found[key] = self.value(key, keep_arrays)
            except UnicodeDecodeError:
                raise FormatError(f"{self.path}: {key[:80]!r} is not UTF-8 text") from None
        return found

    def value(self, key: str, keep_arrays: bool) -> Any:
        (kind,) = self.numbers("I")
        if kind != _ARRAY:
            return self.items(key, kind, 1)[0]
        kind, count = self.numbers("IQ")
        self.items_left -= count
        if self.items_left < 0:
            raise FormatError(
                f"{self.path}: with {key[:80]!r} the arrays pass the limit of "
                f"{MAX_ARRAY_ITEMS:,} items"
            )
        if keep_arrays:
            return self.items(key, kind, count)
        if kind == _STRING:
            length_at, at = struct.Struct(self.order + "Q").unpack_from, self.at
            for _ in range(count):
                at += length_at(self.data, at)[0] + 8
        else:
            at = self.at + count * struct.calcsize(self.order + self.code(key, kind))
        if at > len(self.data):
            raise EOFError
        self.at = at
        return None

    def items(self, key: str, kind: int, count: int) -> list[Any]:
        if kind == _STRING:
            # A stray byte in a model's description must not keep its tokenizer from loading.
            return self.strings(count, "strict" if key.startswith("tokenizer.") else "replace")
        return list(self.numbers(f"{count}{self.code(key, kind)}"))

    def code(self, key: str, kind: int) -> str:
        if kind not in _NUMBERS:
            what = "nested arrays" if kind == _ARRAY else f"the unknown type {kind}"
            raise FormatError(f"{self.path}: the key {key[:80]!r} has {what}")
        return _NUMBERS[kind]

    def numbers(self, codes: str) -> tuple[Any, ...]:
        layout = struct.Struct(self.order + codes)
        values = layout.unpack_from(self.data, self.at)
        self.at += layout.size
        return values

    def strings(self, count: int, errors: str) -> list[str]:
        length_at = struct.Struct(self.order + "Q").unpack_from
        data, at, end = self.data, self.at, len(self.data)
        found = []
        for _ in range(count):
            start = at + 8
            at = start + length_at(data, at)[0]
            if at > end:
                raise EOFError
            found.append(data[start:at].decode("utf-8", errors))
        self.at = at
        return found

"""A file as a stream of UTF-8, however it was compressed and encoded."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import pyarrow as pa

from lexel._support.text_decoding import BOM_BYTES, Transcoder
from lexel.corpus.read.inputs import Source
from lexel.corpus.read.parts import MAX_RECORD_BYTES
from lexel.errors import FormatError

_STEP = 1 << 16


class Stream:
    """Reads a file as UTF-8 with no byte order mark. Each record's bytes are checked later."""

    def __init__(self, source: Source, file: BinaryIO) -> None:
        self._source, self._file = source, file
        self._raw = pa.CompressedInputStream(file, source.codec) if source.codec else file
        self._transcoder = Transcoder(self._read_raw(BOM_BYTES), source.name)
        self._held = self._transcoder.head

    @property
    def position(self) -> int:
        """How much of the stored file has been read."""
        return self._file.tell()

    def read(self, size: int) -> bytes:
        """The next `size` bytes; fewer only at the end."""
        pieces, total = [self._held], len(self._held)
        while total < size:
            raw = self._read_raw(size - total)
            pieces.append(self._transcoder.convert(raw))
            total += len(pieces[-1])
            if not raw:
                break
        data = b"".join(pieces)
        self._held = data[size:]
        return data[:size]

    def unread(self, data: bytes) -> None:
        """Put `data` back, to be read again."""
        self._held = data + self._held

    def read_lines(self, size: int) -> bytes | None:
        """Whole lines, about `size` bytes of them. None means that a line was too long."""
        data = self.read(size)
        last_line = data.rfind(b"\n") + 1
        pieces, length = [data], len(data) - last_line
        if 0 < last_line < len(data) == size:
            self.unread(data[last_line:])
            return data[:last_line]
        # Read on to the end of the last line. One that is too long is passed, but not kept.
        while length and (more := self.read(_STEP)):
            end = more.find(b"\n") + 1
            self.unread(more[end or len(more) :])
            length += end or len(more)
            pieces.append(more[: end or len(more)])
            if length > MAX_RECORD_BYTES:
                pieces.clear()
            if end:
                break
        return None if length > MAX_RECORD_BYTES else b"".join(pieces)

    def _read_raw(self, size: int) -> bytes:
        try:
            data: bytes = self._raw.read(size)
        except OSError as error:
            if not self._source.codec or error.errno:
                raise
            problem = f"cut short, damaged or not {self._source.codec} ({error})"
            raise FormatError(f"{self._source.name}: {problem}") from None
        return data


@contextmanager
def open_stream(source: Source) -> Iterator[Stream]:
    with source.open() as file:
        yield Stream(source, file)

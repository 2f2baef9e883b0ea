"""Reading a file as lines of UTF-8, however it was compressed and encoded."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa

from lexel._support.text_decoding import BOM_BYTES, Transcoder, is_utf8
from lexel.corpus.read.compression import decompressed, decompressing
from lexel.corpus.read.parts import Part, Records, without_documents
from lexel.corpus.read.records import MAX_RECORD_BYTES, TOO_LONG, Field
from lexel.corpus.read.source import Source
from lexel.errors import FormatError, StorageError

Parse = Callable[[bytes | memoryview, Field], Records]

_STEP = 1 << 16


class Stream:
    """Reads a file as UTF-8 with no byte order mark. Each record's bytes are checked later."""

    def __init__(self, source: Source, file: BinaryIO) -> None:
        self._source, self._file = source, file
        self._raw = decompressed(source, file)
        head = self._read_raw(self._raw.read, BOM_BYTES)
        self._transcoder, self.is_utf8 = Transcoder(head, source.name), is_utf8(head)
        self._held = self._transcoder.head

    @property
    def position(self) -> int:
        """How much of the stored file has been read."""
        return self._file.tell()

    def read(self, size: int) -> bytes:
        """The next `size` bytes; fewer only at the end."""
        pieces, total = [self._held], len(self._held)
        while total < size:
            raw = self._read_raw(self._raw.read, size - total)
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

    def read_lines(self, size: int) -> bytes | pa.Buffer | None:
        """Whole lines, about `size` bytes of them. None means that a line was too long."""
        view = memoryview(data := self._read_pooled(size)).cast("B")
        last_line = _last_line(view)
        pieces, length = [data], len(data) - last_line
        if last_line and (not length or len(data) == size):
            self.unread(bytes(view[last_line:]))
            return data[:last_line]
        # Read on to the end of the last line. One that is too long is passed, but not kept.
        while length and (more := self.read(_STEP)):
            rest, newline, following = more.partition(b"\n")
            self.unread(following)
            pieces.append(rest + newline)
            length += len(pieces[-1])
            if length > MAX_RECORD_BYTES:
                pieces.clear()
            if newline:
                break
        return None if length > MAX_RECORD_BYTES else b"".join(pieces)

    def _read_pooled(self, size: int) -> bytes | pa.Buffer:
        """What `read` gives, but with no copy, and in memory that Arrow uses again."""
        if not self.is_utf8 or (filled := len(self._held)) >= size:
            return self.read(size)
        view = memoryview(data := pa.allocate_buffer(size)).cast("B")
        view[:filled], self._held = self._held, b""
        while filled < size and (more := self._read_raw(self._raw.readinto, view[filled:])):
            filled += more
        # A unit can hold hundreds of small files, and none of them may keep a whole buffer.
        return data[:filled] if filled == size else bytes(view[:filled])

    def _read_raw(self, read: Callable[[Any], Any], argument: int | memoryview) -> Any:
        with decompressing(self._source):
            return read(argument)


def _last_line(data: memoryview) -> int:
    """The offset just past the last newline, or 0."""
    for start in reversed(range(0, len(data), _STEP)):
        if (found := bytes(data[start : start + _STEP]).rfind(b"\n")) >= 0:
            return start + found + 1
    return 0


@contextmanager
def open_stream(source: Source) -> Iterator[Stream]:
    with source.open() as file:
        yield Stream(source, file)


def line_parts(parse: Parse, source: Source, field: Field, size: int) -> Iterator[Part]:
    """Parts of about `size` bytes of whole lines, each to be read with `parse`."""
    if is_one_part(source, size):
        yield Part(partial(_read_whole, parse, source), source.size, source.size)
        return
    with open_stream(source) as stream:
        yield from parts_of(parse, source, stream, size)


def is_one_part(source: Source, size: int) -> bool:
    return 0 < source.size <= size and not source.codec


def parts_of(parse: Parse, source: Source, stream: Stream, size: int) -> Iterator[Part]:
    """As `line_parts`, for a longer file that is open at its start."""
    if stream.is_utf8 and source.size and source.seekable and not source.codec:
        for start in range(0, source.size, size):  # each worker can read its own span
            end = min(start + size, source.size)
            yield Part(partial(_read_span, parse, source, start, end), end - start, end)
        return
    while (data := stream.read_lines(size)) is None or len(data):
        read = without_documents(1, FormatError(TOO_LONG)) if data is None else partial(parse, data)
        yield Part(read, len(data or b""), stream.position)


def _read_whole(parse: Parse, source: Source, field: Field) -> Records:
    with open_stream(source) as stream:
        return parse(stream.read(2 * source.size), field)  # room for UTF-16 to grow as UTF-8


def _read_span(parse: Parse, source: Source, start: int, end: int, field: Field) -> Records:
    """The lines whose first byte is at or after `start`, and before `end`."""
    with source.open() as file:
        start = start and _line_end(file, start - 1, end)
        if start >= end:
            return parse(b"", field)
        stop = _line_end(file, end - 1, min(source.size, end + MAX_RECORD_BYTES))
        too_long = stop - end >= MAX_RECORD_BYTES
        # Arrow reuses freed memory. Fresh pages from the system would cost more than the parsing.
        data = memoryview(pa.allocate_buffer((end if too_long else stop) - start)).cast("B")
        file.seek(start)
        if file.readinto(data) != len(data):  # type: ignore[attr-defined]
            raise StorageError(f"{source.name}: the file changed while it was read")
    if not too_long:
        return parse(data, field)
    found = parse(data[: bytes(data).rfind(b"\n") + 1], field)
    faults = [*found.faults, (found.lines, FormatError(TOO_LONG))]
    return Records(found.documents, found.lines + 1, faults)


def _line_end(file: BinaryIO, offset: int, limit: int) -> int:
    """The offset just past the first newline from `offset` on, or else `limit`."""
    for start in range(offset, limit, _STEP):
        file.seek(start)
        if (found := file.read(min(_STEP, limit - start)).find(b"\n")) >= 0:
            return start + found + 1
    return limit

"""Plain text: a document for each file, or for each line."""

import logging
import re
from collections.abc import Iterator
from functools import partial

from lexel._support.text_decoding import checked_utf8, without_bom
from lexel.corpus.read.lines import Stream, open_stream
from lexel.corpus.read.parts import Part, Records, one_by_one
from lexel.corpus.read.records import Field
from lexel.corpus.read.source import Source
from lexel.errors import InputError

MAX_DOCUMENT_BYTES = 16 << 20
PIECE_BYTES = 4 << 20  # a longer file becomes documents of up to this size

# CRLF with any CRs before it, so that text which is put back and read again does not change.
_CRLF = re.compile(rb"\r(?<!\r\r)\r*+\n")
_log = logging.getLogger(__name__)


def parse_lines(data: bytes | memoryview, field: Field) -> Records:
    lines = without_bom(bytes(data)).splitlines()
    filled = ((number, line) for number, line in enumerate(lines) if line.strip())
    return one_by_one(filled, _text, len(lines))


def text_parts(source: Source, field: Field, size: int) -> Iterator[Part]:
    """One part for each document: the file, or a piece of a file that is too long to be one."""
    if 0 < source.size <= MAX_DOCUMENT_BYTES // 2 and not source.codec:
        yield Part(partial(_read_whole, source), source.size, source.size)
        return
    with open_stream(source) as stream:
        data = _read(stream, MAX_DOCUMENT_BYTES + 1)
        if len(data) > MAX_DOCUMENT_BYTES:
            message = (
                '%r becomes several documents, being over %d MiB; it can also be read as "lines"'
            )
            _log.warning(message, source.name, MAX_DOCUMENT_BYTES >> 20)
            stream.unread(data)
            while len(data := _read(stream, PIECE_BYTES + 1)) > PIECE_BYTES:
                end = _break_in(data)
                stream.unread(data[end:])
                yield Part(partial(_parse_document, data[:end]), end, stream.position)
        yield Part(partial(_parse_document, data), len(data), stream.position)


def _read_whole(source: Source, field: Field) -> Records:
    with open_stream(source) as stream:
        return _parse_document(_read(stream, 2 * source.size), field)


def _read(stream: Stream, size: int) -> bytes:
    """About `size` bytes, counted with LF for CRLF so that both kinds of file are cut alike."""
    data = b""
    while len(data) < size and (more := stream.read(size - len(data))):
        if more.endswith(b"\r"):
            more += stream.read(1)
        data += _CRLF.sub(b"\n", more) if b"\r" in more else more
    return data


def _break_in(data: bytes) -> int:
    """The last end of a paragraph, or else of a line, a word or a character."""
    for gap in (b"\n\n", b"\n", b" "):
        if (found := data.rfind(gap, PIECE_BYTES // 2, PIECE_BYTES)) >= 0:
            return found + len(gap)
    ends = range(PIECE_BYTES, PIECE_BYTES - 4, -1)
    return next((end for end in ends if data[end] & 0xC0 != 0x80), PIECE_BYTES)


def _parse_document(data: bytes, field: Field) -> Records:
    lines = data.count(b"\n")
    try:
        return Records([_text(data)] if data else [], lines)
    except InputError:
        return Records([], lines, parse_lines(data, field).faults[:1])  # to name the line


def _text(data: bytes) -> bytes:
    if b"\0" in data:
        raise InputError("a NUL byte: the file is binary, or UTF-16 without a byte order mark")
    return checked_utf8(data)

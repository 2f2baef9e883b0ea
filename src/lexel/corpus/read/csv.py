"""CSV or TSV with a header row.

`pyarrow.csv` parses the records. On its own it would read a stray quote without complaint, and it
cannot name a bad record's line. So regular expressions first cut the file into runs of sound
records, and PyArrow sees only those.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import pyarrow as pa

from lexel._support.text_decoding import checked_utf8, decode_record
from lexel.corpus.read import parts
from lexel.corpus.read.arrow import as_text
from lexel.corpus.read.csv_header import HEAD_BYTES, Layout, find_header, find_whole_header
from lexel.corpus.read.lines import Stream, open_stream
from lexel.corpus.read.parts import Part, Records
from lexel.corpus.read.quoting import SAMPLE_BYTES, are_cells_quoted
from lexel.corpus.read.records import MAX_RECORD_BYTES, TOO_LONG, Field
from lexel.corpus.read.source import Source
from lexel.errors import FormatError

_ONE_COLUMN = "\x1f"  # in the place of a delimiter, so that a comma is text
_EITHER_WAY = (
    "a quote opens on one line and closes on a later one, which is either one cell or several "
    'rows; read the file as "quoted" for one cell, or as "unquoted" if its quotes are text'
)


def csv_parts(source: Source, field: Field, size: int) -> Iterator[Part]:
    with open_stream(source) as stream:
        stream.unread(head := stream.read(HEAD_BYTES))
        more_lines = partial(_more, stream, source, line_end := _line_end(head))
        data = more_lines(HEAD_BYTES)
        if not data.strip():
            return
        layout, start = (
            find_header(data, source, field)
            if isinstance(field, str)
            else find_whole_header(data, source)
        )
        layout = replace(layout, has_quoting=source.kind != "unquoted")
        is_tsv = layout.delimiter == "\t"
        if layout.width == 1 and not is_tsv:
            layout = replace(layout, delimiter=_ONE_COLUMN)
        # Any other CSV quotes its cells, and so does a file that quotes its header.
        header = data[data.rfind(b"\n", 0, start - 1) + 1 : start]
        in_doubt = source.kind == "csv" and (is_tsv or layout.width == 1) and b'"' not in header
        yield Part(parts.without_documents(data.count(b"\n", 0, start)), 0, 0)
        # Take sound rows, or else blank ones, or else read more, or else report one bad record.
        while True:
            if in_doubt and (quote := data.find(b'"', start)) >= 0:
                lines = data[data.rfind(b"\n", 0, quote) + 1 :]
                layout, in_doubt = _with_quoting(layout, lines, stream, line_end, source), False
            read: Callable[[Field], Records]
            held = len(data) - start
            if (end := _end(layout.rows, data, start)) > start:
                read = partial(_parse, layout, data[start:end])
            elif (end := _end(layout.blanks, data, start)) > start:
                read = parts.without_documents(data.count(b"\n", start, end))
            elif (not held or (held <= MAX_RECORD_BYTES and layout.is_unclosed(data, start))) and (
                more := more_lines(max(size, held // 2))
            ):
                data, start = data[start:] + more, 0
                continue
            elif held:
                end, error = _fault(layout, data, start)
                read = parts.without_documents(data.count(b"\n", start, end), error)
            else:
                return
            yield Part(read, end - start, stream.position)
            start = end


def _with_quoting(
    layout: Layout, lines: bytes, stream: Stream, line_end: bytes, source: Source
) -> Layout:
    """`layout`, as `lines` and those after them show it. The stream stays where it is."""
    stream.unread(following := stream.read(2 * SAMPLE_BYTES))  # a CRLF will be one byte
    sample = lines + following.replace(line_end, b"\n") + b"\n"
    sample = sample[: sample.find(b"\n", SAMPLE_BYTES) + 1 or None]
    found = are_cells_quoted(sample, layout.delimiter.encode(), layout.width)
    if found is None:
        raise FormatError(_EITHER_WAY, place=source.name, option="read_as", suggestion="unquoted")
    return replace(layout, has_quoting=found)


def _end(pattern: re.Pattern[bytes], data: bytes, start: int) -> int:
    match = pattern.match(data, start)
    return match.end() if match else start


def _line_end(head: bytes) -> bytes:
    """The file's line end, which is turned into LF. If it is LF, a CR in a cell is text."""
    unquoted = b"".join(head.split(b'"')[::2])
    if b"\r" in unquoted and b"\n" not in unquoted:
        return b"\r"
    return b"\r\n" if head.count(b"\r\n") == head.count(b"\n") else b"\n"


def _more(stream: Stream, source: Source, line_end: bytes, size: int) -> bytes:
    """The next lines, each ending in LF."""
    if (data := stream.read_lines(size)) is None:
        raise FormatError(f"{source.name}: a line is {TOO_LONG}")
    data = bytes(data)
    if line_end != b"\n":
        data = data.replace(line_end, b"\n")
    return data if not data or data.endswith(b"\n") else data + b"\n"


def _fault(layout: Layout, data: bytes, start: int) -> tuple[int, FormatError]:
    """Where the bad record at `start` ends, and what is wrong with it."""
    end = _end(layout.pattern(rb"(?:CELL SEP)*+ CELL \r?\n"), data, start)
    if end == start:
        error = FormatError("not valid CSV (a stray or unclosed quote, or a CR)")
        end = data.index(b"\n", start) + 1
        if layout.has_quoting and b'"' in data[start:end]:
            error = FormatError(error.cause, option="read_as", suggestion="unquoted")
        return end, error
    cells = len(layout.pattern(rb"CELL (?:SEP|\r?\n)").findall(data, start, end))
    return end, FormatError(f"the header has {layout.width} fields, but this record has {cells}")


def _parse(layout: Layout, data: bytes, field: Field) -> Records:
    from pyarrow import csv as arrow

    lines = data.count(b"\n")
    names = [str(number) for number in range(layout.width)]
    wanted = [names[layout.column]] if isinstance(field, str) else names
    table = arrow.read_csv(
        pa.BufferReader(b"\n" + data),  # it would drop a U+FEFF at the very start
        arrow.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 2),
        arrow.ParseOptions(
            delimiter=layout.delimiter,
            quote_char=layout.has_quoting and '"',
            newlines_in_values=True,
        ),
        arrow.ConvertOptions(
            include_columns=wanted, column_types=dict.fromkeys(wanted, pa.large_binary())
        ),
    )
    if isinstance(field, str) and (documents := as_text(table[0])) is not None:
        return Records(documents, lines)

    def document(cells: tuple[bytes, ...]) -> object:
        if isinstance(field, str):
            return checked_utf8(cells[0])
        return field(dict(zip(layout.names, map(decode_record, cells), strict=True)))

    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return parts.one_by_one(zip(_first_lines(layout, data), rows, strict=True), document, lines)


def _first_lines(layout: Layout, data: bytes) -> Iterator[int]:
    """The line on which each record starts."""
    line = 0
    for row in layout.pattern(rb"\r?\n|ROW").findall(data):
        if row.strip():
            yield line
        line += row.count(b"\n")

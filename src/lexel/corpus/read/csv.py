"""CSV with a header row.

`pyarrow.csv` parses the records. On its own it would read a stray quote without complaint, and it
cannot name a bad record's line. So regular expressions first cut the file into runs of sound
records, and PyArrow sees only those.
"""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import pyarrow as pa

from lexel._support.text_decoding import checked_utf8, decode_record
from lexel.chat.shapes import has_shape
from lexel.corpus.read import parts
from lexel.corpus.read.arrow import as_text
from lexel.corpus.read.lines import Stream, open_stream
from lexel.corpus.read.parts import Part, Records
from lexel.corpus.read.records import MAX_RECORD_BYTES, TOO_LONG, Field, no_field
from lexel.corpus.read.source import Source
from lexel.errors import FormatError, located

_DELIMITERS = ",\t;|"
_QUOTED_TEXT = rb'[^"]*+(?:""[^"]*+)*+'
_HEAD_BYTES = 1 << 16
_SPACED = "a space follows each separator, and would start each text"


@dataclass(frozen=True)
class Layout:
    """What a file's header says of its records."""

    delimiter: str
    names: tuple[str, ...]
    column: int = 0  # which of them holds the text, unless whole records are read

    @property
    def width(self) -> int:
        return len(self.names)

    def pattern(self, template: bytes) -> re.Pattern[bytes]:
        """Compile `template`, which may use the words ROW, BLANK (row), CELL and SEP(arator)."""
        for name, meaning in (
            (b"ROW", rb"(?:CELL SEP){%d} CELL \r?\n" % (self.width - 1)),
            (b"BLANK", rb"[\ \t\rSEP]*+\n"),
            (b"CELL", rb'(?>"%s"|[^"SEP\r\n][^SEP\r\n]*+|)' % _QUOTED_TEXT),
            (b"SEP", rb"\x%02x" % ord(self.delimiter)),
        ):
            template = template.replace(name, meaning)
        return re.compile(template, re.VERBOSE)


def csv_parts(source: Source, field: Field, size: int) -> Iterator[Part]:
    with open_stream(source) as stream:
        stream.unread(head := stream.read(_HEAD_BYTES))
        more_lines = partial(_more, stream, source, _line_end(head))
        data = more_lines(_HEAD_BYTES)
        if not data.strip():
            return
        layout, start = (
            _header(data, source, field) if isinstance(field, str) else _whole_header(data, source)
        )
        yield Part(parts.without_documents(data.count(b"\n", 0, start)), 0, 0)
        rows, blanks = layout.pattern(rb"(?:\r?\n|(?!BLANK)ROW)*+"), layout.pattern(rb"(?:BLANK)*+")
        unclosed = layout.pattern(rb'(?:CELL SEP)*+ "%s \Z' % _QUOTED_TEXT)
        # Take sound rows, or else blank ones, or else read more, or else report one bad record.
        while True:
            read: Callable[[Field], Records]
            held = len(data) - start
            if (end := _end(rows, data, start)) > start:
                read = partial(_parse, layout, data[start:end])
            elif (end := _end(blanks, data, start)) > start:
                read = parts.without_documents(data.count(b"\n", start, end))
            elif (not held or (held <= MAX_RECORD_BYTES and unclosed.match(data, start))) and (
                more := more_lines(max(size, held // 2))
            ):
                data, start = data[start:] + more, 0
                continue
            elif held:
                end, reason = _fault(layout, data, start)
                read = parts.without_documents(data.count(b"\n", start, end), reason)
            else:
                return
            yield Part(read, end - start, stream.position)
            start = end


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


def _first_rows(head: bytes, source: Source) -> Iterator[tuple[list[tuple[str, list[str]]], int]]:
    """Each early line's cells by each delimiter, the likeliest first, and where the line ends."""
    delimiters = sorted(_DELIMITERS, key=lambda d: d != "\t" or ".tsv" not in source.path.lower())
    end = 0
    for line in head[:_HEAD_BYTES].split(b"\n")[:20]:
        end = min(end + len(line) + 1, len(head))
        text = line.decode(errors="replace").replace("\r", "")
        readings = [(d, next(csv.reader([text], delimiter=d), [])) for d in delimiters]
        yield sorted(readings, key=lambda reading: -len(reading[1])), end


def _folded(cells: list[str]) -> tuple[str, ...]:
    return tuple(cell.strip().lower() for cell in cells)


def _are_spaced(cells: list[str]) -> bool:
    """As in `id, text`."""
    return len(cells) > 1 and all(cell == " " + cell.strip() for cell in cells[1:])


def _is_header(cells: list[str]) -> bool:
    """Whether a row is full, and no title such as `Reviews, March 2024`."""
    is_prose = _are_spaced(cells) and any(" " in cell.strip() for cell in cells)
    return len(cells) > 1 and all(cell.strip() for cell in cells) and not is_prose


def _whole_header(head: bytes, source: Source) -> tuple[Layout, int]:
    """As `_header`, when no field's name is known: a row that names a shape, or the first full."""
    others = []
    for readings, start in _first_rows(head, source):
        for delimiter, cells in readings:
            if has_shape(names := _folded(cells)):
                if _are_spaced(cells):
                    raise FormatError(f"{source.name}: {_SPACED}; remove those spaces")
                return Layout(delimiter, names), start
        delimiter, cells = readings[0]
        if any(map(str.strip, cells)):
            others.append((Layout(delimiter, tuple(map(str.strip, cells))), start))
        if _is_header(cells if len(cells) < 3 else cells[1:]):  # pandas leaves one name out
            return others[-1]
    if not others:
        raise FormatError("no header in its first lines", place=source.name)
    return others[0]


def _header(head: bytes, source: Source, field: str) -> tuple[Layout, int]:
    """The layout, and where the records start. Titles may stand above the header."""
    first = None
    for readings, start in _first_rows(head, source):
        for delimiter, names in readings:
            columns = [n for n, name in enumerate(names) if name == field] or [
                n for n, name in enumerate(names) if name.strip().lower() == field.lower()
            ]
            if len(columns) > 1:
                raise FormatError(f'{source.name}: two columns are named "{field}"')
            if columns and columns[0] and field not in names and _are_spaced(names):
                raise FormatError(
                    f"{source.name}: {_SPACED}; "
                    f'remove those spaces, or keep them with --field "{names[columns[0]]}"'
                )
            if columns and (len(names) > 1 or not first):
                return Layout(delimiter, tuple(names), columns[0]), start
        filled = [name for name in readings[0][1] if name.strip()]
        first = filled if len(filled) > 1 else first or filled
        if _is_header(readings[0][1]) or has_shape(_folded(filled)):
            break
    header = _folded(first or [])
    error = no_field(field, dict.fromkeys(header if has_shape(header) else first or []))
    raise located(parts.as_file_error(error), source.name)


def _fault(layout: Layout, data: bytes, start: int) -> tuple[int, str]:
    """Where the bad record at `start` ends, and what is wrong with it."""
    end = _end(layout.pattern(rb"(?:CELL SEP)*+ CELL \r?\n"), data, start)
    if end == start:
        return data.index(b"\n", start) + 1, "not valid CSV (a stray or unclosed quote, or a CR)"
    cells = len(layout.pattern(rb"CELL (?:SEP|\r?\n)").findall(data, start, end))
    return end, f"the header has {layout.width} fields, but this record has {cells}"


def _parse(layout: Layout, data: bytes, field: Field) -> Records:
    from pyarrow import csv as arrow

    lines = data.count(b"\n")
    names = [str(number) for number in range(layout.width)]
    wanted = [names[layout.column]] if isinstance(field, str) else names
    table = arrow.read_csv(
        pa.BufferReader(b"\n" + data),  # it would drop a U+FEFF at the very start
        arrow.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 2),
        arrow.ParseOptions(delimiter=layout.delimiter, newlines_in_values=True),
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

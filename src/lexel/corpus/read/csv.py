"""CSV or TSV with a header row.

`pyarrow.csv` parses the records. On its own it would read a stray quote without complaint, and it
cannot name a bad record's line. So regular expressions first cut the file into runs of sound
records, and PyArrow sees only those.
"""

import csv
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial

import pyarrow as pa

from lexel._support.text_decoding import checked_utf8, decode_record
from lexel.chat.shapes import has_shape
from lexel.corpus.read import parts
from lexel.corpus.read.arrow import as_text
from lexel.corpus.read.lines import Stream, open_stream
from lexel.corpus.read.parts import Part, Records
from lexel.corpus.read.quoting import QUOTED_TEXT, SAMPLE_BYTES, are_cells_quoted
from lexel.corpus.read.records import MAX_RECORD_BYTES, TOO_LONG, Field, no_field
from lexel.corpus.read.source import Source
from lexel.errors import FormatError, located

_DELIMITERS = ",\t;|"
_ONE_COLUMN = "\x1f"  # in the place of a delimiter, so that a comma is text
_HEAD_BYTES = 1 << 16
_SPACED = "a space follows each separator, and would start each text"
_EITHER_WAY = (
    "a quote opens on one line and closes on a later one, which is either one cell or several "
    'rows; read the file as "quoted" for one cell, or as "unquoted" if its quotes are text'
)


@dataclass(frozen=True)
class Layout:
    """What a file's header says of its records."""

    delimiter: str
    names: tuple[str, ...]
    column: int = 0  # which of them holds the text, unless whole records are read
    has_quoting: bool = True  # or else a quote is text like any other

    @property
    def width(self) -> int:
        return len(self.names)

    def pattern(self, template: bytes) -> re.Pattern[bytes]:
        """Compile `template`, which may use the words ROW, BLANK (row), CELL and SEP(arator)."""
        quoted = rb'(?>"%s"|[^"SEP\r\n][^SEP\r\n]*+|)' % QUOTED_TEXT
        for name, meaning in (
            (b"ROW", rb"(?:CELL SEP){%d} CELL \r?\n" % (self.width - 1)),
            (b"BLANK", rb"[\ \t\rSEP]*+\n"),
            (b"CELL", quoted if self.has_quoting else rb"[^SEP\r\n]*+"),
            (b"SEP", rb"\x%02x" % ord(self.delimiter)),
        ):
            template = template.replace(name, meaning)
        return re.compile(template, re.VERBOSE)

    @cached_property
    def rows(self) -> re.Pattern[bytes]:
        return self.pattern(rb"(?:\r?\n|(?!BLANK)ROW)*+")

    @cached_property
    def blanks(self) -> re.Pattern[bytes]:
        return self.pattern(rb"(?:BLANK)*+")

    def is_unclosed(self, data: bytes, start: int) -> bool:
        """Whether the record at `start` has a quoted cell that goes on past `data`."""
        unclosed = self.pattern(rb'(?:CELL SEP)*+ "%s \Z' % QUOTED_TEXT)
        return self.has_quoting and bool(unclosed.match(data, start))


def csv_parts(source: Source, field: Field, size: int) -> Iterator[Part]:
    with open_stream(source) as stream:
        stream.unread(head := stream.read(_HEAD_BYTES))
        more_lines = partial(_more, stream, source, line_end := _line_end(head))
        data = more_lines(_HEAD_BYTES)
        if not data.strip():
            return
        layout, start = (
            _header(data, source, field) if isinstance(field, str) else _whole_header(data, source)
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


def _first_rows(head: bytes, source: Source) -> Iterator[tuple[list[tuple[str, list[str]]], int]]:
    """Each early line's cells by each delimiter, the likeliest first, and where the line ends."""
    delimiters = sorted(_DELIMITERS, key=lambda d: d != "\t" or not _is_named_tsv(source))
    end = 0
    for line in head[:_HEAD_BYTES].split(b"\n")[:20]:
        end = min(end + len(line) + 1, len(head))
        text = line.decode(errors="replace").replace("\r", "")
        readings = [(d, next(csv.reader([text], delimiter=d), [])) for d in delimiters]
        yield sorted(readings, key=lambda reading: -len(reading[1])), end


def _is_named_tsv(source: Source) -> bool:
    return ".tsv" in source.path.lower()


def _folded(cells: list[str]) -> tuple[str, ...]:
    return tuple(cell.strip().lower() for cell in cells)


def _are_spaced(cells: list[str]) -> bool:
    """As in `id, text`."""
    return len(cells) > 1 and all(cell == " " + cell.strip() for cell in cells[1:])


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell.strip()]


def _is_prose(cells: list[str]) -> bool:
    """As in `Reviews, March 2024` or `Reviews, 2024`."""
    return _are_spaced(cells) and any(re.search(r"\s|^\d", cell.strip()) for cell in cells)


def _is_title(cells: list[str]) -> bool:
    filled = _filled(cells)
    is_phrase = len(filled) == 1 and re.search(r"\S \S|^sep=", filled[0])
    is_dated = 0 < len(filled) <= 2 and re.search(r"\b\d{4}\b", filled[-1])
    return bool(is_phrase or is_dated) or _is_prose(filled)


def _is_header(cells: list[str]) -> bool:
    """Whether a row is full, and no title."""
    return len(cells) > 1 and cells == _filled(cells) and not _is_title(cells)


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
    above: list[str] = []  # the filled cells of the row that would otherwise be the header
    found, is_below_title = None, True
    for readings, start in _first_rows(head, source):
        for delimiter, names in readings:
            columns = [n for n, name in enumerate(names) if name == field] or [
                n for n, name in enumerate(names) if name.strip().lower() == field.lower()
            ]
            is_wide = len(_filled(names)) > 1 and not _is_prose(names)
            if not columns or (found and (not is_wide or _are_spaced(names))):
                continue
            if len(names) <= len(above) and not is_below_title:  # it is a record
                continue
            if len(columns) > 1:
                raise FormatError(f'{source.name}: two columns are named "{field}"')
            if columns[0] and field not in names and _are_spaced(names):
                cause = f"{_SPACED}; remove those spaces, or keep them"
                kept = f'"{names[columns[0]]}"'
                raise FormatError(f"{cause} with the field {kept}", place=source.name)
            found = Layout(delimiter, tuple(names), columns[0]), start
            if is_wide:  # or else it may be a title that starts with the field's name
                return found
        filled = _filled(cells := readings[0][1])
        if filled and _is_header(above):  # only the row next to a likely header can overrule it
            break
        if has_shape(_folded(filled)) or (found and _is_header(cells)):
            above = filled
            break
        if filled and (is_below_title or _is_header(cells)):
            above, is_below_title = filled, _is_title(cells)
        elif not filled and len(above) == 1:
            is_below_title = True
    if found:
        return found
    header = _folded(above)
    error = no_field(field, dict.fromkeys(header if has_shape(header) else above))
    raise located(parts.as_file_error(error), source.name)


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

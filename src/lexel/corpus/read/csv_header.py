"""Finding the header of a CSV or TSV file, which titles may stand above, and its delimiter."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from lexel.chat.shapes import has_shape
from lexel.corpus.read import parts
from lexel.corpus.read.quoting import QUOTED_TEXT
from lexel.corpus.read.records import no_field
from lexel.corpus.read.source import Source
from lexel.errors import FormatError, located

HEAD_BYTES = 1 << 16
_DELIMITERS = ",\t;|"
_SPACED = "a space follows each separator, and would start each text"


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


def _first_rows(head: bytes, source: Source) -> Iterator[tuple[list[tuple[str, list[str]]], int]]:
    """Each early line's cells by each delimiter, the likeliest first, and where the line ends."""
    delimiters = sorted(_DELIMITERS, key=lambda d: d != "\t" or not _is_named_tsv(source))
    end = 0
    for line in head[:HEAD_BYTES].split(b"\n")[:20]:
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


def find_whole_header(head: bytes, source: Source) -> tuple[Layout, int]:
    """As `find_header`, with no field's name: a row that names a shape, or the first full one."""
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


def find_header(head: bytes, source: Source, field: str) -> tuple[Layout, int]:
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

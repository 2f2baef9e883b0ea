"""Reading a corpus on many workers.

Each file is cut into parts. Consecutive parts, of one file or of many small ones, make a unit,
which is what a worker takes at a time.
"""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, islice
from typing import Any, Generic, NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from lexel.chat.shapes import announce
from lexel.corpus.engines import Engine, Lane, LocalEngine, Result
from lexel.corpus.read.arrow import arrow_parts
from lexel.corpus.read.csv import csv_parts
from lexel.corpus.read.gaps import Gaps
from lexel.corpus.read.json_files import json_parts, value_parts
from lexel.corpus.read.lines import line_parts
from lexel.corpus.read.parquet import parquet_parts
from lexel.corpus.read.parts import Fault, Part, as_array
from lexel.corpus.read.plain_text import parse_lines, text_parts
from lexel.corpus.read.records import Blank, Field, Shaped
from lexel.corpus.read.source import CSV_KINDS, Count, Source, kind_by_name, shown
from lexel.corpus.read.spooling import NAME
from lexel.errors import InputError, located

UNIT_BYTES = 4 << 20
_MAX_UNIT_PARTS = 256

_PARTS: dict[str, Callable[[Source, Field, int], Iterator[Part]]] = {
    "jsonl": json_parts,
    "json": value_parts,
    "lines": partial(line_parts, parse_lines),
    "text": text_parts,
    "parquet": parquet_parts,
    "arrow": arrow_parts,
    **dict.fromkeys(CSV_KINDS, csv_parts),
}


@dataclass(frozen=True)
class Position:
    """A place between two parts of a corpus."""

    source: Count  # its number among the sources
    parts: Count  # how many of that source's parts lie behind
    lines: Count  # and how many of its lines


@dataclass(frozen=True)
class BadRecord:
    file: str
    line: int  # from 1; in Parquet and Arrow, the row
    reason: str

    def __str__(self) -> str:
        return f"{_place(self.file, self.line)}: {self.reason}"


class Share(NamedTuple):
    """Consecutive documents of a unit that came from one source."""

    source: int
    documents: int
    shapes: frozenset[str]


@dataclass(frozen=True)
class Scanned(Generic[Result]):
    """What came of one unit."""

    result: Result
    bad: tuple[BadRecord, ...]  # empty unless they are skipped
    position: Position  # where the next unit starts
    bytes_done: int  # of all the sources, as they are stored
    size: int  # roughly how many bytes it held, once decompressed
    shares: tuple[Share, ...]


# Each part of a unit comes after its source's number, and its own number in that source.
Unit = list[tuple[int, int, Part]]
# What a worker says of a part: its share, its number, `Part.end`, its lines and faults, whether
# it held no record at all, and how many of its documents have no text.
_Report = tuple[Share, int, int, int, Sequence[Fault], bool, int]
# Decides where a unit's result waits. It gets a name for the unit, whether the result is early
# (see `Engine.map_lanes`), and the call that makes the result.
Keep = Callable[[str, bool, Callable[[], Result]], Result]


def peek(source: Source, field: Field, size: int) -> None:
    """Raise whatever error the first `size` bytes of `source` would."""
    with closing(scan(len, [source], field=field, unit_bytes=size, quiet=True)) as units:
        next(units, None)


def scan(
    function: Callable[[Any], Result],
    sources: Sequence[Source],
    *,
    field: Field = "text",
    engine: Engine | None = None,
    skip_bad: bool = False,
    start: Position | None = None,
    unit_bytes: int = UNIT_BYTES,
    keep: Keep[Result] | None = None,
    sift: Callable[[Any], Any] | None = None,
    quiet: bool = False,
) -> Generator[Scanned[Result], None, None]:
    """Apply `function` to the documents of each unit, on the engine's workers, in input order.

    It gets a `pa.ChunkedArray` of texts or, if `field` is a function, a list of what that made.
    The units depend only on the sources, `unit_bytes` and `start`, and one may have no document.
    `start` is the position that an earlier scan with the same `unit_bytes` had reached.
    With `keep`, the workers read several files at once. Without, this thread cuts each in turn.
    `sift` is given the documents of each part, and returns those that are wanted.
    Unless it is `quiet`, the log gets the shapes of the records, and what gave no text.
    """
    position = start or Position(0, 0, 0)
    for source in sources:
        if not isinstance(field, str) and not source.has_fields:
            raise InputError(f"{source.name}: plain text has no records, and so no conversations")
    bytes_before = [0, *accumulate(source.size for source in sources)]
    engine, work = engine or LocalEngine(1), partial(_work, function, field, keep, sift)
    units = _units(sources, 0, field, unit_bytes, position)
    # A field that is a function does its work while reading, so no result that is kept saves it.
    if keep and isinstance(field, str):
        outcomes = engine.map_lanes(work, list(_lanes(sources, field, unit_bytes, position)))
    else:
        outcomes = engine.map(work, units)
    # A resumed scan cannot tell what its first source gave before.
    empty = set(range(position.source + bool(position.parts), len(sources)))
    announced: set[str] = set()
    gaps = Gaps()
    with closing(units), closing(outcomes):
        for result, size, reports in outcomes:
            bad = []
            for (index, _, shapes), number, end, lines, faults, was_empty, blanks in reports:
                path = sources[index].path
                if not was_empty:
                    empty.discard(index)
                if blanks:
                    gaps.records[sources[index].name] += blanks
                for shape in sorted(shapes - announced) if not quiet else ():
                    announce(shape, repr(sources[index].name))
                    announced.add(shape)
                lines_before = position.lines if index == position.source else 0
                for offset, error in faults:
                    line = lines_before + offset + 1
                    if not skip_bad:
                        raise located(error, _place(path, line))
                    bad.append(BadRecord(path, line, str(error)))
                position = Position(index, number + 1, lines_before + lines)
                bytes_done = bytes_before[index] + end
            shares = tuple(report[0] for report in reports)
            yield Scanned(result, tuple(bad), position, bytes_done, size, shares)
    if not quiet:
        gaps.files = [sources[index].name for index in sorted(empty)]
        gaps.report()


def _place(path: str, line: int) -> str:
    word = "row" if kind_by_name(path) in ("parquet", "arrow") or path == NAME else "line"
    return f"{shown(path)} {word} {line}"


def _lanes(sources: Sequence[Source], field: Field, size: int, start: Position) -> Iterator[Lane]:
    """A lane for each large file, and for each run of small ones, wherever the scan starts."""
    total = max(1, sum(source.size for source in sources[start.source :]))
    first = filled = 0
    for end, source in enumerate(sources, 1):
        filled += source.size
        if end == len(sources) or filled + sources[end].size > size:
            if end > start.source:
                units = partial(_units, sources[first:end], first, field, size, start)
                yield Lane(units, min(1, filled / total))
            first, filled = end, 0


def _units(
    sources: Sequence[Source], first: int, field: Field, size: int, start: Position
) -> Generator[Unit, None, None]:
    """The units from `start` on. `sources` are numbered from `first`."""
    unit: Unit = []
    filled = 0
    for index, source in islice(enumerate(sources, first), max(0, start.source - first), None):
        parts = enumerate(_PARTS[source.kind](source, field, size))
        for number, part in islice(parts, start.parts if index == start.source else 0, None):
            if unit and (filled + part.size > size or len(unit) == _MAX_UNIT_PARTS):
                yield unit
                unit, filled = [], 0
            unit.append((index, number, part))
            filled += part.size
    if unit:
        yield unit


def _work(
    function: Callable[[Any], Result],
    field: Field,
    keep: Keep[Result] | None,
    sift: Callable[[Any], Any] | None,
    unit: Unit,
    is_early: bool = False,
) -> tuple[Result, int, list[_Report]]:
    by_part, reports = [], []
    for index, number, part in unit:
        records = part.read(field)
        documents, shapes, blanks = records.documents, frozenset[str](), 0
        if isinstance(field, str):
            documents = as_array(documents)
            blanks = _count_blanks(documents)
        elif documents and isinstance(documents[0], Shaped):
            shapes = frozenset(one.shape for one in documents if one.shape)
            blanks = sum(isinstance(one, Blank) for one in documents)
            documents = [one.document for one in documents]
        by_part.append(sift(documents) if sift else documents)
        is_empty = not len(documents) and not records.faults
        share = Share(index, len(by_part[-1]), shapes)
        reports.append((share, number, part.end, records.lines, records.faults, is_empty, blanks))
    if isinstance(field, str):
        documents = pa.chunked_array(by_part, pa.large_string())
    else:
        documents = [document for some in by_part for document in some]
    name = "-".join(map(str, unit[0][:2] + unit[-1][:2]))
    result = keep(name, is_early, partial(function, documents)) if keep else function(documents)
    return result, sum(part.size for _, _, part in unit), reports


def _count_blanks(texts: pa.Array) -> int:
    empty = pc.binary_length(texts).cast(pa.bool_()).false_count
    return int(empty + pc.utf8_is_space(texts).true_count)

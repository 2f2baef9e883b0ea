"""Reading a corpus: its files are cut into units of work, and each unit gives documents."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Generic

import pyarrow as pa

from lexel.corpus.engines import Engine, LocalEngine, Result
from lexel.corpus.read.csv import csv_parts
from lexel.corpus.read.inputs import Inputs, Source, find_sources, shown
from lexel.corpus.read.jsonl import parse_jsonl
from lexel.corpus.read.lines import line_parts
from lexel.corpus.read.parquet import parquet_parts
from lexel.corpus.read.plain_text import parse_lines, text_parts
from lexel.corpus.read.records import Field, Part, type_of
from lexel.errors import FormatError, InputError

UNIT_BYTES = 4 << 20
_MAX_UNIT_PARTS = 256

_PARTS: dict[str, Callable[[Source, Field, int], Iterator[Part]]] = {
    "jsonl": partial(line_parts, parse_jsonl),
    "lines": partial(line_parts, parse_lines),
    "text": text_parts,
    "parquet": parquet_parts,
    "csv": csv_parts,
}


@dataclass(frozen=True)
class Position:
    """A place between two parts of a corpus."""

    source: int = 0
    parts: int = 0  # how many of that source's parts lie behind
    lines: int = 0  # and how many of its lines


@dataclass(frozen=True)
class BadRecord:
    file: str
    line: int  # from 1; in Parquet, the row
    reason: str

    def __str__(self) -> str:
        unit = "row" if self.file.lower().endswith((".parquet", ".pq")) else "line"
        return f"{shown(self.file)} {unit} {self.line}: {self.reason}"


@dataclass(frozen=True)
class Scanned(Generic[Result]):
    """What came of one unit."""

    result: Result
    bad: tuple[BadRecord, ...]  # empty unless they are skipped
    position: Position  # where the next unit starts
    bytes_done: int  # of all the sources, as they are stored
    size: int  # roughly how many bytes it held, once decompressed


Unit = list[tuple[int, int, Part]]  # (source, number in the source, part)
_Report = tuple[int, int, int, int, Sequence[tuple[int, str]]]  # source, number, end, lines, bad


def read_documents(inputs: Inputs, *, field: str = "text") -> Iterator[pa.ChunkedArray]:
    """Every document of `inputs`, in order, in arrays of a few megabytes."""
    for unit in scan(lambda documents: documents, find_sources(inputs), field=field):
        yield unit.result


def scan(
    function: Callable[[pa.ChunkedArray], Result],
    sources: Sequence[Source],
    *,
    field: Field = "text",
    engine: Engine | None = None,
    skip_bad: bool = False,
    start: Position | None = None,
    unit_bytes: int = UNIT_BYTES,
) -> Generator[Scanned[Result], None, None]:
    """Apply `function` to the documents of each unit, on the engine's workers, in input order.

    The units depend only on the sources, `unit_bytes` and `start`, and one may have no document.
    `start` is the position that an earlier scan with the same `unit_bytes` had reached.
    """
    position = start or Position()
    for source in sources:
        if not isinstance(field, str) and source.kind not in ("jsonl", "parquet"):
            raise InputError(f"{source.name}: only JSONL and Parquet can hold conversations")
    before = [0]
    for source in sources:
        before.append(before[-1] + source.size)
    units = _units(sources, field, unit_bytes, position)
    work = partial(_work, function, field)
    with closing(units), closing((engine or LocalEngine(1)).map(work, units)) as outcomes:
        for result, size, reports in outcomes:
            bad = []
            for index, number, end, lines, faults in reports:
                first = position.lines if index == position.source else 0
                bad += [BadRecord(sources[index].path, first + n + 1, why) for n, why in faults]
                position, done = Position(index, number + 1, first + lines), before[index] + end
            if bad and not skip_bad:
                raise FormatError(str(bad[0]))
            yield Scanned(result, tuple(bad), position, done, size)


def _units(
    sources: Sequence[Source], field: Field, size: int, start: Position
) -> Generator[Unit, None, None]:
    unit: Unit = []
    filled = 0
    for index in range(start.source, len(sources)):
        parts = enumerate(_PARTS[sources[index].kind](sources[index], field, size))
        for number, part in islice(parts, start.parts if index == start.source else 0, None):
            if unit and (filled + part.size > size or len(unit) == _MAX_UNIT_PARTS):
                yield unit
                unit, filled = [], 0
            unit.append((index, number, part))
            filled += part.size
    if unit:
        yield unit


def _work(
    function: Callable[[pa.ChunkedArray], Result], field: Field, unit: Unit
) -> tuple[Result, int, list[_Report]]:
    arrays, reports = [], []
    for index, number, part in unit:
        records = part.read(field)
        arrays.append(records.documents)
        reports.append((index, number, part.end, records.lines, records.bad))
    size = sum(part.size for _, _, part in unit)
    return function(pa.chunked_array(arrays, type_of(field))), size, reports

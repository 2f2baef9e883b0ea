"""The records of one input, each with its place, for commands that show them one by one."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from lexel._support.text_decoding import to_utf8
from lexel.chat.request import ChatRequest, read_request
from lexel.corpus.read.compression import unpacked, utf8_blocks
from lexel.corpus.read.json_values import json_records
from lexel.corpus.read.source import Source
from lexel.errors import FormatError, InputError


def conversations_in(text: str, name: str) -> Iterator[tuple[str, ChatRequest]]:
    """Each conversation in the JSON or JSONL `text`, after its place in the input called `name`."""
    return conversations_of(_placed([to_utf8(text)], name), name)


def conversations_of(
    records: Iterable[tuple[str, Any]], name: str, field: str | None = None
) -> Iterator[tuple[str, ChatRequest]]:
    place = None
    for place, record in records:
        try:
            yield place, read_request(record, field)
        except InputError as error:
            raise FormatError(error.cause, place=place) from None
    if place is None:
        raise FormatError("holds no conversation", place=name)


def placed_records(source: Source) -> Iterator[tuple[str, Any]]:
    """A table's are numbered by row. A file that is no table is taken for JSON."""
    if source.kind in ("parquet", "arrow") or source.is_csv:
        from lexel.corpus.read.scanning import scan  # JSON needs no PyArrow

        rows = chain.from_iterable(unit.result for unit in scan(list, [source], field=dict))
        yield from ((f"{source.name} row {number}", row) for number, row in enumerate(rows, 1))
        return
    with unpacked(source) as (content, _):
        yield from _placed(utf8_blocks(content, source.name), source.name)


def _placed(blocks: Iterable[bytes], name: str) -> Iterator[tuple[str, Any]]:
    records = json_records(blocks, name)
    first = list(islice(records, 2))
    for record in chain(first, records):
        line = f" line {record.line}" if len(first) > 1 else ""
        yield name + (f" item {record.item}" if record.item else line), record.value

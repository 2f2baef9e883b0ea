"""Files of JSON. JSON Lines can be cut anywhere; other layouts are read from start to end."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from lexel._support.arguments import kind_of
from lexel.corpus.read.json_values import Value, json_records
from lexel.corpus.read.jsonl import parse_jsonl
from lexel.corpus.read.lines import Stream, is_one_part, line_parts, open_stream, parts_of
from lexel.corpus.read.parts import Part, Records, one_by_one
from lexel.corpus.read.records import Field, as_record, document_of
from lexel.corpus.read.sniffing import HEAD_BYTES, is_json_lines
from lexel.corpus.read.source import Source
from lexel.errors import InputError, located

_BLOCK_BYTES = 1 << 16


def json_parts(source: Source, field: Field, size: int) -> Iterator[Part]:
    """The layout is told from bytes that are read in any case, as a corpus may have many files."""
    if is_one_part(source, size):
        yield from line_parts(partial(_parse_whole, source.name), source, field, size)
        return
    with open_stream(source) as stream:
        stream.unread(head := stream.read(HEAD_BYTES))
        if is_json_lines(head):
            yield from parts_of(parse_jsonl, source, stream, size)
        else:
            yield from _value_parts(stream, source.name, field, size)


def value_parts(source: Source, field: Field, size: int) -> Iterator[Part]:
    with open_stream(source) as stream:
        yield from _value_parts(stream, source.name, field, size)


def _value_parts(stream: Stream, name: str, field: Field, size: int) -> Iterator[Part]:
    held: list[Value] = []
    line, filled = 1, 0
    for value in _values(iter(partial(stream.read, _BLOCK_BYTES), b""), name, field):
        if filled >= size:
            yield Part(partial(_parse, held, line, value.line), filled, stream.position)
            held, line, filled = [], value.line, 0
        held.append(value)
        filled += value.size
    if held:
        yield Part(partial(_parse, held, line, held[-1].line + 1), filled, stream.position)


def _parse_whole(name: str, data: bytes | memoryview, field: Field) -> Records:
    if is_json_lines(bytes(data[:HEAD_BYTES])):
        return parse_jsonl(data, field)
    values = list(_values([bytes(data)], name, field))
    return _parse(values, 1, values[-1].line + 1 if values else 1, field)


def _values(blocks: Iterable[bytes], name: str, field: Field) -> Iterator[Value]:
    return json_records(blocks, name, field if isinstance(field, str) else "text")


def _parse(values: list[Value], first: int, end: int, field: Field) -> Records:
    numbered = ((value.line - first, value) for value in values)
    return one_by_one(numbered, partial(_document, field), end - first)


def _document(field: Field, found: Value) -> Any:
    record = as_record(found.value)
    try:
        if not isinstance(record, dict):
            raise InputError(f"holds {kind_of(record)}, not a JSON object")
        return document_of(record, field)
    except InputError as error:  # a whole array may be on one line
        raise located(error, f"item {found.item}") if found.item else error from None

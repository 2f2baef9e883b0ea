"""Files of JSON. JSON Lines can be cut anywhere; other layouts are read from start to end."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from lexel._support.arguments import kind_of
from lexel.corpus.read.compression import unpacked, utf8_blocks
from lexel.corpus.read.json_values import Value, json_records
from lexel.corpus.read.jsonl import parse_jsonl
from lexel.corpus.read.lines import line_parts
from lexel.corpus.read.parts import Part, Records, one_by_one
from lexel.corpus.read.records import Field, as_record, document_of
from lexel.corpus.read.sniffing import has_a_value_on_each_line
from lexel.corpus.read.source import Source, file_name, is_remote
from lexel.errors import InputError, located


def json_parts(source: Source, field: Field, size: int) -> Iterator[Part]:
    # A look at a remote file costs a request, so there a name that says JSON Lines is believed.
    is_believed = is_remote(source.path) and ".json" not in file_name(source.path).suffixes
    if is_believed or has_a_value_on_each_line(source):
        return line_parts(parse_jsonl, source, field, size)
    return value_parts(source, field, size)


def value_parts(source: Source, field: Field, size: int) -> Iterator[Part]:
    with unpacked(source) as (content, file):
        held: list[Value] = []
        line, filled = 1, 0
        name = field if isinstance(field, str) else "text"
        for value in json_records(utf8_blocks(content, source.name), source.name, name):
            if filled >= size:
                yield Part(partial(_parse, held, line, value.line), filled, file.tell())
                held, line, filled = [], value.line, 0
            held.append(value)
            filled += value.size
        if held:
            yield Part(partial(_parse, held, line, held[-1].line + 1), filled, file.tell())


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

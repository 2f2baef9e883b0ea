"""The text of a corpus, whether its records hold text or conversations."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby
from typing import Any

from lexel.corpus.engines import Engine, Result
from lexel.corpus.read import scanning
from lexel.corpus.read.inputs import Source
from lexel.corpus.read.records import Field, Record, text_of
from lexel.errors import FormatError, InputError

MAX_SOURCE_NAME_BYTES = 200
_UNIT_BYTES = 2 << 20
_PEEK_BYTES = 1 << 12

Document = tuple[bytes, bytes]  # the name of its source, which may be empty, and its text


def map_documents(
    function: Callable[[Iterable[Document]], Result],
    files: Sequence[Source],
    engine: Engine | None,
    field: str = "text",
    source_field: str | None = None,
    unit_bytes: int | None = None,
) -> Iterator[Result]:
    """`function` of each few megabytes of documents, in order."""
    for is_plain, run in groupby(files, lambda file: _is_plain(file, field, source_field)):
        reader: Field = field if is_plain else partial(_with_source, field, source_field)
        work = partial(_on_texts, function) if is_plain else function
        size = unit_bytes or _UNIT_BYTES
        units = scanning.scan(work, list(run), field=reader, engine=engine, unit_bytes=size)
        with closing(units):
            yield from (unit.result for unit in units)


def peek(file: Source, field: str, source_field: str | None) -> None:
    """Raise whatever error the start of `file` would."""
    for _ in map_documents(list, [file], None, field, source_field, _PEEK_BYTES):
        break


def _is_plain(file: Source, field: str, source_field: str | None) -> bool:
    """Whether the file can go through the fast reader, which gives one string of each record."""
    if not file.has_fields:
        if source_field:
            raise InputError(f"{file.name}: only JSONL and Parquet can have a source_field")
        return True
    if source_field:
        return False
    try:
        scanning.peek(file, field, _PEEK_BYTES)
    except FormatError:  # conversations, or else a fault that the slow reader will name
        return False
    return True


def _with_source(field: str, source_field: str | None, record: Record) -> Document:
    if source_field and source_field not in record:
        raise InputError(f'no field "{source_field}"')
    source = repr(record[source_field]).encode()[:MAX_SOURCE_NAME_BYTES] if source_field else b""
    return source, text_of(record, field)


def _on_texts(function: Callable[[Iterable[Document]], Result], texts: Any) -> Result:
    return function((b"", text.as_buffer().to_pybytes()) for text in texts)

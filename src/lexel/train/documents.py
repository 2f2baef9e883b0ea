"""The text of a corpus, whether its records hold text or conversations."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby
from typing import Any

from lexel.chat.shapes import Record
from lexel.corpus.engines import Engine, Result
from lexel.corpus.read import scanning
from lexel.corpus.read.inputs import Source
from lexel.corpus.read.records import Field, Shaped, text_of
from lexel.corpus.read.texts import PEEK_BYTES, is_plain
from lexel.errors import InputError

MAX_SOURCE_NAME_BYTES = 200
_UNIT_BYTES = 2 << 20


Document = tuple[bytes, bytes]  # the name of its source, which may be empty, and its text


def map_documents(
    function: Callable[[Iterable[Document]], Result],
    files: Sequence[Source],
    engine: Engine | None,
    field: str = "text",
    source_field: str | None = None,
) -> Iterator[Result]:
    """`function` of each few megabytes of documents, in order."""
    for is_fast, run in groupby(files, lambda file: _is_plain(file, field, source_field)):
        reader = _reader(field, source_field, is_fast)
        work = partial(_on_texts, function) if is_fast else function
        units = scanning.scan(work, list(run), field=reader, engine=engine, unit_bytes=_UNIT_BYTES)
        with closing(units):
            yield from (unit.result for unit in units)


def peek(file: Source, field: str, source_field: str | None) -> None:
    """Raise whatever error the start of `file` would."""
    scanning.peek(
        file, _reader(field, source_field, _is_plain(file, field, source_field)), PEEK_BYTES
    )


def _is_plain(file: Source, field: str, source_field: str | None) -> bool:
    if source_field and not file.has_fields:
        raise InputError(f"{file.name}: plain text has no fields, and so no source_field")
    return not source_field and is_plain(file, field)


def _reader(field: str, source_field: str | None, is_fast: bool) -> Field:
    return field if is_fast else partial(_with_source, field, source_field)


def _with_source(field: str, source_field: str | None, record: Record) -> Shaped:
    if source_field and source_field not in record:
        raise InputError(f'no field "{source_field}"')
    source = repr(record[source_field]).encode()[:MAX_SOURCE_NAME_BYTES] if source_field else b""
    found = text_of(record, field)
    return found._replace(document=(source, found.document))


def _on_texts(function: Callable[[Iterable[Document]], Result], texts: Any) -> Result:
    return function((b"", text.as_buffer().to_pybytes()) for text in texts)

"""The text of a corpus, whether its records hold text or conversations."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby
from typing import Any

import pyarrow as pa

from lexel.corpus.engines import Engine, Result
from lexel.corpus.read.inputs import Source
from lexel.corpus.read.records import Field, document_of
from lexel.corpus.read.scanning import scan
from lexel.errors import FormatError, InputError

MAX_SOURCE_NAME_BYTES = 200
_UNIT_BYTES = 2 << 20
_PEEK_BYTES = 1 << 12

Document = tuple[bytes, bytes]  # the name of its source, which may be empty, and its text


def map_documents(
    function: Callable[[Iterator[Document]], Result],
    files: Sequence[Source],
    engine: Engine | None,
    field: str = "text",
    source_field: str | None = None,
    unit_bytes: int | None = None,
) -> Iterator[Result]:
    """`function` of each few megabytes of documents, in order."""
    for is_plain, run in groupby(files, lambda file: _is_plain(file, field, source_field)):
        reader: Field = field if is_plain else partial(_labelled, field, source_field)
        work = partial(_apply, function, is_plain)
        size = unit_bytes or _UNIT_BYTES
        units = scan(work, list(run), field=reader, engine=engine, unit_bytes=size)
        with closing(units):
            yield from (unit.result for unit in units)


def peek(file: Source, field: str, source_field: str | None) -> None:
    """Raise whatever error the start of `file` would."""
    for _ in map_documents(list, [file], None, field, source_field, _PEEK_BYTES):
        break


def _is_plain(file: Source, field: str, source_field: str | None) -> bool:
    """Whether the file can go through the fast reader, which gives one field."""
    if file.kind not in ("jsonl", "parquet"):
        if source_field:
            raise InputError(f"{file.name}: only JSONL and Parquet can have a source_field")
        return True
    if source_field:
        return False
    try:
        with closing(scan(len, [file], field=field, unit_bytes=_PEEK_BYTES)) as units:
            next(units, None)
    except FormatError:  # conversations, or else a fault that the slow reader will name
        return False
    return True


def _labelled(field: str, source_field: str | None, record: Mapping[str, Any]) -> bytes:
    if source_field and source_field not in record:
        raise InputError(f'no field "{source_field}"')
    source = repr(record[source_field]).encode()[:MAX_SOURCE_NAME_BYTES] if source_field else b""
    turns = record.get(field, record.get("messages"))
    if isinstance(turns, list) and all(isinstance(turn, dict) for turn in turns):
        return source + b"\0" + b"\n\n".join(text for turn in turns for text in _said_in(turn))
    return source + b"\0" + document_of(record, field)


def _said_in(turn: Mapping[str, Any]) -> list[bytes]:
    """A turn's content is text, or a list of parts of which some hold text."""
    content = turn.get("content")
    parts = content if isinstance(content, list) else [{"text": content}]
    with_text = (one for one in parts if isinstance(one, dict) and isinstance(one.get("text"), str))
    return [document_of(part, "text") for part in with_text]


def _apply(
    function: Callable[[Iterator[Document]], Result], is_plain: bool, documents: pa.ChunkedArray
) -> Result:
    texts = (value.as_buffer().to_pybytes() for value in documents)
    return function((b"", text) if is_plain else _unlabelled(text) for text in texts)


def _unlabelled(document: bytes) -> Document:
    source, _, text = document.partition(b"\0")
    return source, text

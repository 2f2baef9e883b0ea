"""Arrow's files, as `save_to_disk` writes them, and the rows of any Arrow table."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import chain, islice
from typing import Any

import pyarrow as pa

from lexel.corpus.read.compression import head_of, unpacked
from lexel.corpus.read.parts import Part, Records, as_file_error, one_by_one
from lexel.corpus.read.records import Field, document_of, no_field
from lexel.corpus.read.source import Source
from lexel.errors import FormatError, InputError, LexelError, located

_FILE_MAGIC = b"ARROW1\0\0"  # of the format with a footer, which `datasets` does not use


def arrow_parts(source: Source, field: Field, size: int) -> Iterator[Part]:
    """The file's batches in order, each cut into parts of about `size` bytes."""
    has_footer = head_of(source, len(_FILE_MAGIC)) == _FILE_MAGIC
    with unpacked(source) as (content, file), sound(source, "Arrow"):
        if has_footer:
            reader = pa.ipc.open_file(content)
            batches: Iterator[Any] = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = iter(reader := pa.ipc.open_stream(content))
        first = list(islice(batches, 1))
        names = columns_to_read(reader.schema.names, first, source, field)
        for batch in chain(first, batches):
            batch = batch.select(names)
            _check_offsets(batch)
            step = max(1, len(batch) * size // max(batch.nbytes, 1))
            for start in range(0, len(batch), step):
                rows = batch if step >= len(batch) else _copied(batch.slice(start, step))
                yield Part(partial(parse_rows, rows), rows.nbytes, min(file.tell(), source.size))


def _check_offsets(batch: pa.RecordBatch) -> None:
    """Arrow trusts a file's offsets, so that damage to them would crash the process."""
    for column in batch.columns:
        # As bytes, since a text that is not UTF-8 is one bad record, and not a bad file.
        is_text = pa.types.is_string(column.type)
        (column.view(pa.binary()) if is_text else column).validate(full=True)


def _copied(rows: pa.RecordBatch) -> pa.RecordBatch:
    """A slice would take its whole batch along to a worker."""
    columns = [pa.concat_arrays([column]) for column in rows.columns]
    return pa.RecordBatch.from_arrays(columns, schema=rows.schema)


@contextmanager
def sound(source: Source, format: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeDecodeError, MemoryError) as error:
        if isinstance(error, LexelError) or getattr(error, "errno", None):
            raise
        cause = " ".join(str(error).split()) or "it asks for more memory than there is"
        raise FormatError(f"{source.name}: not sound {format} ({cause})") from None


def columns_to_read(
    names: list[str], batches: Iterable[pa.RecordBatch], source: Source, field: Field
) -> list[str]:
    if not isinstance(field, str):
        return names
    if field not in names:
        first = next(filter(len, batches), None)
        record = first.slice(0, 1).to_pylist()[0] if first else dict.fromkeys(names)
        raise located(as_file_error(no_field(field, record)), source.name)
    if names.count(field) > 1:
        raise FormatError(f'{source.name}: two columns are named "{field}"')
    return [field]


def parse_rows(rows: pa.Table | pa.RecordBatch, field: Field) -> Records:
    if isinstance(field, str):
        if (documents := as_text(rows.column(field))) is not None:
            return Records(documents, len(rows))
        if pa.types.is_string(rows.column(field).type):  # as bytes, a bad row can be named
            rows = rows.cast(pa.schema([(field, pa.binary())]))
    kinds = dict(zip(rows.schema.names, rows.schema.types, strict=True))

    def document(row: dict[str, Any]) -> Any:
        return document_of({name: _as_saved(row[name], kinds[name]) for name in row}, field)

    return one_by_one(enumerate(rows.to_pylist()), document, len(rows))


def _as_saved(value: Any, kind: pa.DataType) -> Any:
    """`value` as it was before it went into a column of this `kind`.

    Arrow gives each object the keys of all others in its column, with null for their value. To
    avoid that, `datasets` stores objects that differ as JSON text.
    """
    if isinstance(value, dict) and pa.types.is_struct(kind):
        filled = ((key, item) for key, item in value.items() if item is not None)
        return {key: _as_saved(item, kind.field(key).type) for key, item in filled}
    if isinstance(value, list) and hasattr(kind, "value_type"):
        return [_as_saved(item, kind.value_type) for item in value]
    if isinstance(value, str) and getattr(kind, "extension_name", "") == "arrow.json":
        try:
            return json.loads(value)
        except (ValueError, RecursionError):
            raise InputError("a column of JSON holds text that is not valid JSON") from None
    return value


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array | None:
    """`column` as one array of strings, or None unless every row is sound text."""
    kind = getattr(column.type, "value_type", column.type)
    if column.null_count or not str(kind).removeprefix("large_").startswith(("string", "binary")):
        return None
    try:
        column = column.cast(pa.large_string())
        column.validate(full=True)
    except pa.ArrowException:
        return None
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column

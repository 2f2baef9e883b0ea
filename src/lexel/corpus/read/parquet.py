"""Parquet, a row group or a batch of rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import pyarrow as pa

from lexel.corpus.read.inputs import Source
from lexel.corpus.read.parts import Part, Records, as_file_error, one_by_one
from lexel.corpus.read.records import Field, document_of, no_field
from lexel.errors import FormatError, LexelError, located

# Parquet can store a repeated text once and refer to it. Rows smaller than this may be such
# references, so their stored size says nothing of the memory that they need.
_LEAST_ROW_BYTES = 64
_FIRST_BATCH_ROWS = 16


def parquet_parts(source: Source, field: Field, size: int) -> Iterator[Part]:
    """A small row group is one part. A large one is read here in batches, to bound the memory."""
    with _open(source) as file:
        columns = _columns(file, source, field)
        footer = file.metadata  # passed on, as parsing it for each group would be quadratic
        rows_done, total = 0, footer.num_rows
        for index in range(file.num_row_groups):
            group = footer.row_group(index)
            stored = _stored_bytes(group, columns)
            if group.num_rows * _LEAST_ROW_BYTES <= stored <= 2 * size:
                rows_done += group.num_rows
                read = partial(_read_group, source, footer, index, columns)
                yield Part(read, stored, source.size * rows_done // max(total, 1))
                continue
            for batch in _batches(file, index, columns, size, stored / max(group.num_rows, 1)):
                rows_done += batch.num_rows
                end = source.size * rows_done // total
                yield Part(partial(parse_rows, batch), batch.nbytes, end)


@contextmanager
def _open(source: Source, footer: Any = None) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile

    with source.open() as file:
        try:
            yield ParquetFile(file, metadata=footer, buffer_size=1 << 20, pre_buffer=False)
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            if isinstance(error, LexelError) or getattr(error, "errno", None):
                raise
            cause = " ".join(str(error).split())
            raise FormatError(f"{source.name}: not sound Parquet ({cause})") from None


def _columns(file: Any, source: Source, field: Field) -> list[str]:
    names: list[str] = file.schema_arrow.names
    if not isinstance(field, str):
        return names
    if field not in names:
        first = next(file.iter_batches(1, use_threads=False), None)
        record = first.to_pylist()[0] if first else dict.fromkeys(names)
        raise located(as_file_error(no_field(field, record)), source.name)
    if names.count(field) > 1:
        raise FormatError(f'{source.name}: two columns are named "{field}"')
    return [field]


def _stored_bytes(group: Any, columns: list[str]) -> int:
    chunks = map(group.column, range(group.num_columns))
    return sum(
        chunk.total_uncompressed_size
        for chunk in chunks
        if chunk.path_in_schema in columns or chunk.path_in_schema.partition(".")[0] in columns
    )


def _batches(file: Any, group: int, columns: list[str], size: int, row_bytes: float) -> Any:
    """A row group in batches of about `size` bytes, judging by its first rows."""
    read = partial(file.iter_batches, row_groups=[group], columns=columns, use_threads=False)
    for sample in read(_FIRST_BATCH_ROWS):
        row_bytes = max(row_bytes, sample.nbytes / sample.num_rows, 1)
        return read(max(1, int(size / row_bytes)))
    return ()


def _read_group(
    source: Source, footer: Any, group: int, columns: list[str], field: Field
) -> Records:
    with _open(source, footer) as file:
        return parse_rows(file.read_row_group(group, columns, use_threads=False), field)


def parse_rows(rows: pa.Table | pa.RecordBatch, field: Field) -> Records:
    if isinstance(field, str):
        if (documents := as_text(rows.column(field))) is not None:
            return Records(documents, len(rows))
        if pa.types.is_string(rows.column(field).type):  # as bytes, a bad row can be named
            rows = rows.cast(pa.schema([(field, pa.binary())]))
    records = (
        {name: _without_padding(value) for name, value in row.items()} for row in rows.to_pylist()
    )
    return one_by_one(enumerate(records), partial(document_of, field=field), len(rows))


def _without_padding(value: Any) -> Any:
    """Parquet gives each object the keys of all others in its column, with null for their value."""
    if isinstance(value, dict):
        return {key: _without_padding(item) for key, item in value.items() if item is not None}
    return list(map(_without_padding, value)) if isinstance(value, list) else value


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

"""Parquet, a row group or a batch of rows at a time."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from shutil import copyfileobj
from tempfile import TemporaryFile
from typing import Any, BinaryIO

from lexel.corpus.read.arrow import columns_to_read, parse_rows, sound
from lexel.corpus.read.parts import Part, Records
from lexel.corpus.read.records import Field
from lexel.corpus.read.source import Source

# Parquet can store a repeated text once and refer to it. Rows smaller than this may be such
# references, so their stored size says nothing of the memory that they need.
_LEAST_ROW_BYTES = 64
_FIRST_BATCH_ROWS = 16


def parquet_parts(source: Source, field: Field, size: int) -> Iterator[Part]:
    """A small row group is one part. A large one is read here in batches, to bound the memory."""
    with _open(source) as file:
        first = file.iter_batches(1, use_threads=False)
        columns = columns_to_read(file.schema_arrow.names, first, source, field)
        footer = file.metadata  # passed on, as parsing it for each group would be quadratic
        rows_done, total = 0, footer.num_rows
        for index in range(file.num_row_groups):
            group = footer.row_group(index)
            stored = _stored_bytes(group, columns)
            if group.num_rows * _LEAST_ROW_BYTES <= stored <= 2 * size and not source.is_zipped:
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

    with _seekable(source) as file, sound(source, "Parquet"):
        yield ParquetFile(file, metadata=footer, buffer_size=1 << 20, pre_buffer=False)


@contextmanager
def _seekable(source: Source) -> Iterator[BinaryIO]:
    """Parquet is read out of order, so a file from a zip archive is unpacked first."""
    with source.open() as file:
        if not source.is_zipped:
            yield file
            return
        with TemporaryFile() as unpacked:
            copyfileobj(file, unpacked)
            yield unpacked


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

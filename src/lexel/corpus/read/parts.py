"""What the reader of each kind of file gives: the parts of a file, and the records in each."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lexel.corpus.read.records import Field
from lexel.errors import DetailedError, FormatError, InputError

# A bad record: its line, counted from 0 within the part, and what is wrong with it.
Fault = tuple[int, FormatError]


@dataclass(frozen=True)
class Records:
    """The contents of one part."""

    documents: pa.Array | list[Any]  # one for each good record
    lines: int  # how many lines or rows the part spans
    faults: Sequence[Fault] = ()


@dataclass(frozen=True)
class Part:
    """A stretch of one file that any worker can read.

    A checkpoint counts the parts that are done, so a reader must never change where it cuts.
    """

    read: Callable[[Field], Records]  # picklable
    size: int  # roughly how many bytes of text it holds
    end: int  # roughly how far into the stored file it reaches


def without_documents(lines: int, fault: FormatError | None = None) -> Callable[[Field], Records]:
    """A `Part.read` for `lines` that hold no record or, given a `fault`, one bad record."""
    return partial(_already_read, Records([], lines, [(0, fault)] if fault else []))


def _already_read(records: Records, field: Field) -> Records:
    return records


def one_by_one(
    records: Iterable[tuple[int, Any]], make: Callable[[Any], Any], lines: int
) -> Records:
    """Make a document of each (line, record). An `InputError` marks that record as bad."""
    documents, faults = [], []
    for line, record in records:
        try:
            documents.append(make(record))
        except InputError as error:
            faults.append((line, as_file_error(error)))
    return Records(documents, lines, faults)


def as_file_error(error: DetailedError) -> FormatError:
    """`error` as a `FormatError`, less its traceback, which would keep the part in memory."""
    copy = FormatError(str(error))
    vars(copy).update(vars(error))
    return copy


def as_array(strings: pa.Array | list[bytes], kind: pa.DataType | None = None) -> pa.Array:
    """`strings` as an Arrow array, by default of text. The caller has checked their UTF-8."""
    if not isinstance(strings, list):
        return strings
    # pa.array would import pandas, which takes longer than sharding 100 MB.
    offsets = np.cumsum([0, *map(len, strings)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(strings))]
    return pa.Array.from_buffers(kind or pa.large_string(), len(strings), buffers)

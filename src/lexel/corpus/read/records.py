"""What every reader gives: parts of a file, and the documents and bad records in each."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from lexel._support.text_decoding import decode_record, to_utf8
from lexel.errors import InputError

MAX_RECORD_BYTES = 128 << 20
TOO_LONG = f"longer than the limit of {MAX_RECORD_BYTES >> 20} MiB for one record"

# The name of the text's field, or a function that makes a document of a whole record.
Field = str | Callable[[Mapping[str, Any]], bytes]


@dataclass(frozen=True)
class Records:
    """The contents of one part."""

    documents: pa.Array  # of `type_of(field)`
    lines: int  # how many lines or rows the part spans
    bad: Sequence[tuple[int, str]] = ()  # (line, counted from 0 in the part; what is wrong)


@dataclass(frozen=True)
class Part:
    """A stretch of one file that any worker can read."""

    read: Callable[[Field], Records]  # picklable
    size: int  # roughly how many bytes of text it holds
    end: int  # roughly how far into the stored file it reaches


def type_of(field: Field) -> pa.DataType:
    return pa.large_string() if isinstance(field, str) else pa.large_binary()


def array_of(documents: Sequence[bytes], kind: pa.DataType) -> pa.Array:
    """`documents`, which the caller has checked, as an array."""
    # pa.array would import pandas, which takes longer than sharding 100 MB.
    offsets = np.cumsum([0, *map(len, documents)], dtype=np.int64)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(documents))]
    return pa.Array.from_buffers(kind, len(documents), buffers)


def one_bad(reason: str, lines: int, field: Field) -> Records:
    return Records(array_of([], type_of(field)), lines, [(0, reason)])


def one_by_one(
    records: Iterable[tuple[int, Any]], make: Callable[[Any], bytes], lines: int, field: Field
) -> Records:
    """Make a document of each (line, record); an `InputError` marks that record as bad."""
    documents, bad = [], []
    for line, record in records:
        try:
            documents.append(make(record))
        except InputError as error:
            bad.append((line, str(error)))
    return Records(array_of(documents, type_of(field)), lines, bad)


def checked(data: bytes) -> bytes:
    decode_record(data)
    return data


def document_of(record: Mapping[str, Any], field: Field) -> bytes:
    if not isinstance(field, str):
        return field(record)
    if field not in record:
        raise InputError(no_field(field, record))
    value = record[field]
    if isinstance(value, bytes):
        return checked(value)
    if not isinstance(value, str):
        hint = "; for conversations, try --chat" if isinstance(value, list) else ""
        raise InputError(f'field "{field}" holds {_described(value)}, not text{hint}')
    return to_utf8(value)


def no_field(field: str, record: Mapping[str, Any]) -> str:
    """The complaint that `record` lacks `field`, with the likeliest cure."""
    if not record:
        return f'no field "{field}" (the record is empty)'
    names = [f'"{name[:40]}"' for name in list(record)[:8]] + ["more"] * (len(record) > 8)
    listed = f"the only field is {names[0]}"
    if len(names) > 1:
        listed = f"the fields are {', '.join(names[:-1])} and {names[-1]}"
    texts = [name for name, value in record.items() if isinstance(value, str)]
    if "messages" in record:
        listed += "; try --chat"
    elif texts and field != "messages":
        listed += f"; try --field {max(texts, key=lambda name: len(record[name]))[:40]}"
    return f'no field "{field}" ({listed})'


def _described(value: object) -> str:
    names = {type(None): "null", bool: "true or false", list: "a list", dict: "an object"}
    return names.get(type(value), "a number" if isinstance(value, int | float) else "another type")

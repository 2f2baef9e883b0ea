"""JSON Lines. The kernel reads ordinary lines; `json` judges every line that it passes over."""

import json

import pyarrow as pa

from lexel import _jsonl
from lexel._support.text_decoding import decode_record, without_bom
from lexel.corpus.read.records import (
    Field,
    Records,
    array_of,
    document_of,
    one_by_one,
    type_of,
)
from lexel.errors import InputError


def parse_jsonl(data: bytes | memoryview, field: Field) -> Records:
    if not isinstance(field, str):
        return parse_slowly(data, field)
    text = pa.allocate_buffer(len(data) + _jsonl.SLACK)
    name = field.encode(errors="surrogatepass")
    offsets, lines, passed_over = _jsonl.extract(data, name, memoryview(text).cast("B"))
    buffers = [None, pa.py_buffer(offsets), text]
    ordinary = pa.Array.from_buffers(pa.large_string(), len(offsets) // 8 - 1, buffers)
    pieces, bad, taken = [], [], 0
    for line, documents_before, start, end in passed_over:
        try:
            documents = [_document(record, field) for _, record in _filled(data[start:end])]
        except InputError as error:
            bad.append((line, str(error)))
        else:
            pieces += [ordinary[taken:documents_before], array_of(documents, type_of(field))]
            taken = documents_before
    return Records(
        pa.concat_arrays([*pieces, ordinary[taken:]]) if pieces else ordinary, lines, bad
    )


def parse_slowly(data: bytes | memoryview, field: Field) -> Records:
    """What `parse_jsonl` must give, without the kernel."""
    data = bytes(data)
    lines = data.count(b"\n") + (data[-1:] not in b"\n")
    return one_by_one(_filled(data), lambda line: _document(line, field), lines, field)


def _filled(data: bytes | memoryview) -> list[tuple[int, bytes]]:
    """The lines that are not blank. Any may start with a BOM, as files get joined with `cat`."""
    lines = map(without_bom, bytes(data).split(b"\n"))
    return [(number, line) for number, line in enumerate(lines) if line.strip()]


def _document(line: bytes, field: Field) -> bytes:
    text = decode_record(line)
    try:
        record = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"not valid JSON ({_diagnosis(line, error)})") from None
    except (RecursionError, ValueError):
        raise InputError("the JSON is nested too deeply or has a huge number") from None
    if not isinstance(record, dict):
        raise InputError("not a JSON object; JSON Lines has one object on each line")
    return document_of(record, field)


def _diagnosis(line: bytes, error: json.JSONDecodeError) -> str:
    if b"\0" in line[:2]:
        return "perhaps UTF-16 without a byte order mark; save the file as UTF-8"
    if line.strip() in (b"[", b"{") or error.msg == "Extra data":
        return "JSON Lines has one whole object on each line"
    return f"{error.msg.removesuffix(' at')} at column {error.colno}"

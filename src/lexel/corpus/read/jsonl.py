"""JSON Lines.

`lexel._jsonl`, in C++, copies the text out of every ordinary line. It passes over the others, and
Python's `json` then reads them or says what is wrong with them.
"""

import json
from typing import Any

import pyarrow as pa

from lexel import _jsonl
from lexel._support.text_decoding import decode_record, without_bom
from lexel.corpus.read.parts import Fault, Records, as_array, one_by_one
from lexel.corpus.read.records import Field, as_record, document_of
from lexel.errors import InputError


def parse_jsonl(data: bytes | memoryview, field: Field) -> Records:
    if not isinstance(field, str):
        return parse_slowly(data, field)
    text = pa.allocate_buffer(len(data) + _jsonl.SLACK)
    name = field.encode(errors="surrogatepass")
    offsets, lines, passed_over = _jsonl.extract(data, name, memoryview(text).cast("B"))
    buffers = [None, pa.py_buffer(offsets), text]
    ordinary = pa.Array.from_buffers(pa.large_string(), len(offsets) // 8 - 1, buffers)
    pieces, taken = [], 0
    faults: list[Fault] = []
    for line, documents_before, start, end in passed_over:
        found = parse_slowly(data[start:end], field)
        faults += [(line, error) for _, error in found.faults]
        if found.documents:
            pieces += [ordinary[taken:documents_before], as_array(found.documents)]
            taken = documents_before
    documents = pa.concat_arrays([*pieces, ordinary[taken:]]) if pieces else ordinary
    return Records(documents, lines, faults)


def parse_slowly(data: bytes | memoryview, field: Field) -> Records:
    """What `parse_jsonl` must give, in plain Python."""
    # Any line may start with a byte order mark, as files get joined with `cat`.
    lines = bytes(data).split(b"\n")
    filled = ((n, line) for n, line in enumerate(map(without_bom, lines)) if line.strip())
    count = len(lines) if lines[-1] else len(lines) - 1
    return one_by_one(filled, lambda line: _document(line, field), count)


def _document(line: bytes, field: Field) -> Any:
    text = decode_record(line)
    try:
        record = as_record(json.loads(text))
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
    if b"}\r{" in line:
        return "its lines end in CR alone; save the file with LF or CRLF"
    if line.strip() in (b"[", b"{") or error.msg == "Extra data":
        return "JSON Lines has one whole object on each line"
    return f"{error.msg.removesuffix(' at')} at column {error.colno}"

"""Telling what a file is from its first bytes."""

import re

from lexel._support.text_decoding import BOM_BYTES, Transcoder
from lexel.corpus.read.compression import head_of
from lexel.corpus.read.source import Source

HEAD_BYTES = 1 << 12
_KIND_OF_MAGIC = {b"PAR1": "parquet", b"ARROW1": "arrow", b"\xff\xff\xff\xff": "arrow"}
_RECORDS = re.compile(rb'[\s\[]*\{\s*"[^"\n]*"\s*:')
# Two or more names and nothing else on the first line, and the same separator on the next.
_HEADER = re.compile(
    rb'(?:"?(?:[A-Za-z_][\w.-]*)?"?)([,\t;|])(?:"?[A-Za-z_][\w.-]*+"?\1?)++\r?\n[^\n]*?(?:\1|")'
)
# An array, unless it is only the first of several lines; or an object that is spread over lines.
_SPREAD = re.compile(
    rb'\s*+(?:\[(?![^\n]*\]\s*\n\s*\S)|\{[^\n]*+(?:(?<=[{\[,])|(?<=[{\[,]\r))\n[ \t"])'
)


def kind_by_content(source: Source) -> str:
    """The kind of a file of records, or "" for anything else."""
    head = head_of(source, HEAD_BYTES)
    for magic, kind in _KIND_OF_MAGIC.items():
        if head.startswith(magic) and b"\0" in head:
            return kind
    transcoder = Transcoder(head[:BOM_BYTES], source.name)
    head = transcoder.head + transcoder.convert(head[BOM_BYTES:])
    return "jsonl" if _RECORDS.match(head) else "csv" if _HEADER.match(head) else ""


def is_json_lines(head: bytes) -> bool:
    """Whether JSON that starts with these bytes of UTF-8 has a value on each line."""
    return not _SPREAD.match(head)

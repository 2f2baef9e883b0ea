"""Telling what a file is from its first bytes."""

import re

from lexel._support.text_decoding import BOM_BYTES, Transcoder
from lexel.corpus.read.compression import head_of
from lexel.corpus.read.source import Source

_HEAD_BYTES = 1 << 12
_KIND_OF_MAGIC = {b"PAR1": "parquet", b"ARROW1": "arrow", b"\xff\xff\xff\xff": "arrow"}
_RECORDS = re.compile(rb'[\s\[]*\{\s*"[^"\n]*"\s*:')
# An array, unless it is only the first of several lines; or an object that is spread over lines.
_SPREAD = re.compile(rb'\s*+(?:\[(?![^\n]*\]\s*\n\s*\S)|\{[^\n]*(?:[{\[,]|(?<=\{))\r?\n[ \t"])')


def kind_by_content(source: Source) -> str:
    """The kind of a file of records, or "" for anything else."""
    head = head_of(source, _HEAD_BYTES)
    for magic, kind in _KIND_OF_MAGIC.items():
        if head.startswith(magic) and b"\0" in head:
            return kind
    return "jsonl" if _RECORDS.match(_as_utf8(head, source)) else ""


def has_a_value_on_each_line(source: Source) -> bool:
    """Whether a file of JSON is JSON Lines."""
    return not _SPREAD.match(_as_utf8(head_of(source, _HEAD_BYTES), source))


def _as_utf8(head: bytes, source: Source) -> bytes:
    transcoder = Transcoder(head[:BOM_BYTES], source.name)
    return transcoder.head + transcoder.convert(head[BOM_BYTES:])

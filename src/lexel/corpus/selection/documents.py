"""Reading what selection needs: whole records with their text, and a benchmark's items."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

from lexel.chat.shapes import Record
from lexel.corpus.engines import Engine, Result
from lexel.corpus.read.inputs import Source
from lexel.corpus.read.records import Field, Shaped, text_of
from lexel.corpus.read.scanning import scan
from lexel.corpus.read.texts import is_plain
from lexel.errors import InputError

MAX_ITEMS = 1_000_000
UNIT_BYTES = 1 << 20
SMALL_UNIT_BYTES = 16 << 10

_ITEM_FIELDS = ("question", "problem", "prompt", "text")

Document = tuple[str, dict[str, Any]]  # the text, and the whole record


def read_items(sources: Sequence[Source], field: str | None) -> list[str]:
    """The benchmark's distinct items. In a plain text file, each line is one."""
    items: dict[str, None] = {}
    for source in sources:
        lined = [replace(source, kind="lines") if source.kind == "text" else source]
        for documents, _ in map_records(list, lined, field or _item_field(lined), None, UNIT_BYTES):
            items |= {text: None for text, _ in documents if text.strip()}
            if len(items) > MAX_ITEMS:
                raise InputError(f"the benchmark is past the limit of {MAX_ITEMS:,} items")
    if not items:
        raise InputError(f"{sources[0].name}: the benchmark has no items")
    return list(items)


def _item_field(sources: Sequence[Source]) -> str:
    """The first of the usual fields that any record has."""
    for field in _ITEM_FIELDS:
        units = scan(
            len, sources, field=field, skip_bad=True, unit_bytes=SMALL_UNIT_BYTES, quiet=True
        )
        try:
            with closing(units):
                if any(unit.result for unit in units):
                    return field
        except ValueError:  # a table without that column
            continue
    return "text"  # which a conversation has too


def map_records(
    function: Callable[[list[Document]], Result],
    sources: Sequence[Source],
    field: str,
    engine: Engine | None,
    unit_bytes: int,
    quiet: bool = False,
) -> Generator[tuple[Result, int], None, None]:
    """For each unit, `function` of its documents, and how many bytes have been read so far."""
    before = 0
    for has_fields, group in groupby(sources, partial(_is_kept_whole, field)):
        files = list(group)
        reader: Field = partial(_with_record, field) if has_fields else field
        work = function if has_fields else partial(_on_texts, function, field)
        units = scan(work, files, field=reader, engine=engine, unit_bytes=unit_bytes, quiet=quiet)
        with closing(units):
            yield from ((unit.result, before + unit.bytes_done) for unit in units)
        before += sum(file.size for file in files)


def _is_kept_whole(field: str, source: Source) -> bool:
    """Of a CSV file only the text is kept, unless its columns make a conversation."""
    return source.has_fields and not (source.is_csv and is_plain(source, field))


def _with_record(field: str, record: Record) -> Shaped:
    """A conversation's text is added to its record, so that the output can be sharded as text."""
    found = text_of(record, field)
    text = found.document.decode()
    whole = dict(record) if field in record else {field: text, **record}
    return found._replace(document=(text, whole))


def _on_texts(function: Callable[[list[Document]], Result], field: str, texts: Any) -> Result:
    return function([(text, {field: text}) for text in texts.to_pylist()])

"""The text of each record, whether that is a string in a field or a conversation."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from itertools import groupby
from typing import Any

import pyarrow as pa

from lexel.corpus.engines import Engine, Result
from lexel.corpus.read.parts import as_array
from lexel.corpus.read.records import Field, text_of
from lexel.corpus.read.scanning import peek, scan
from lexel.corpus.read.source import Source
from lexel.errors import FormatError

PEEK_BYTES = 1 << 12


def is_plain(source: Source, field: str) -> bool:
    """Whether the file can go through the fast reader, which gives one string of each record."""
    if not source.has_fields:
        return True
    try:
        peek(source, field, PEEK_BYTES)
    except FormatError as error:  # conversations, or else a fault that either reader will name
        return source.is_csv and error.option != "chat"
    return True


def map_texts(
    function: Callable[[pa.ChunkedArray], Result],
    sources: Sequence[Source],
    field: str = "text",
    engine: Engine | None = None,
) -> Generator[tuple[Result, list[tuple[int, int]]], None, None]:
    """`function` of each few megabytes of texts, in order.

    With it comes, for each stretch of those texts, the number of its source and how many it has.
    """
    first = 0
    for is_fast, run in groupby(sources, partial(is_plain, field=field)):
        files = list(run)
        reader: Field = field if is_fast else partial(text_of, field=field)
        work = function if is_fast else partial(_on_list, function)
        units = scan(work, files, field=reader, engine=engine)
        with closing(units):
            for unit in units:
                yield unit.result, [(first + one.source, one.documents) for one in unit.shares]
        first += len(files)


def _on_list(function: Callable[[Any], Result], texts: list[bytes]) -> Result:
    return function(pa.chunked_array([as_array(texts)]))

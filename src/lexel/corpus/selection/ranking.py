"""`select`: ranking a corpus by likeness to a benchmark's items, and writing the best of it."""

import heapq
import json
import os
import tempfile
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import IO, Any

import numpy as np

from lexel._support.arguments import whole_number
from lexel._support.extras import require
from lexel._support.files import writing
from lexel._support.hardware import on_gpu
from lexel.chat.shapes import Record
from lexel.corpus.engines import Engine, LocalEngine, Result, open_engine
from lexel.corpus.read.inputs import Inputs, Source, find_sources
from lexel.corpus.read.records import Field, Shaped, text_of
from lexel.corpus.read.scanning import scan
from lexel.corpus.read.spooling import taking_records
from lexel.corpus.read.texts import is_plain
from lexel.corpus.selection.scoring import Leaks, Vectors, best_cosines, embed, torch_threads
from lexel.errors import FormatError, InputError, with_option_names
from lexel.tokenizer import Tokenizer, load

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MAX_ITEMS = 1_000_000

_ITEM_FIELDS = ("question", "problem", "prompt", "text")
_CPU_UNIT_BYTES = 16 << 10  # small, because Ctrl-C waits for the current unit
_GPU_UNIT_BYTES = 1 << 20
_ITEMS_AT_ONCE = 64

Document = tuple[str, dict[str, Any]]  # the text, and the whole record
Candidate = tuple[float, int, bytes]  # the similarity, the tokens, and the line to write


@dataclass(frozen=True)
class Selection:
    """What `select` chose."""

    documents: int
    tokens: int
    least_similarity: float
    considered: int  # all documents that are not blank, the leaked ones included
    leaked: int  # those left out for holding a benchmark item


@taking_records
def select(
    inputs: Inputs,
    out: str | os.PathLike[str],
    *,
    like: Inputs,
    tokens: int,
    tokenizer: Tokenizer | str | os.PathLike[str] = "lexel-52k",
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    field: str = "text",
    like_field: str | None = None,
    read_as: str | None = None,
    engine: str = "local",
    threads: int | None = None,
    address: str | None = None,
    progress: Callable[[str, int, int], object] = lambda stage, done, total: None,
) -> Selection:
    """Write the documents most `like` a benchmark to `out`, best first, until they hold `tokens`.

    The options are those of `lexel select`, which docs/adapting.md explains. `progress` is given
    "benchmark" with counts of items, and then "corpus" with counts of bytes.
    """
    budget, path, model = whole_number("tokens", tokens, 1), Path(out), os.fspath(model)
    require("adapt", "sentence_transformers")
    benchmark = find_sources(like)
    sources = find_sources(inputs, read_as=read_as, ignore=partial(_is_same, path))
    _check_out(out, [*sources, *benchmark])
    try:
        items = _read_items(benchmark, like_field)
    except FormatError as error:  # the readers' advice is about the corpus's option
        raise with_option_names(error, field="--like-field {}") from None
    next(_documents(len, sources, field, None, _CPU_UNIT_BYTES, True), None)  # fail now, if at all
    if not isinstance(tokenizer, Tokenizer):
        tokenizer = load(os.fspath(tokenizer))
    model = os.path.abspath(model) if os.path.isdir(model) else model  # for Ray's workers
    with (
        open_engine(engine, threads=threads, address=address) as workers,
        torch_threads(threads),
        writing(path) as file,
        tempfile.TemporaryFile(dir=path.parent) as spool,
    ):
        if engine == "local":
            workers = LocalEngine(1)  # torch has threads of its own
        unit_bytes = _GPU_UNIT_BYTES if engine == "local" and on_gpu() else _CPU_UNIT_BYTES
        vectors = _embed_items(model, items, workers, progress)
        score = partial(_score, model, vectors, Leaks(items), tokenizer)
        best, considered, leaked = _Best(budget, spool), 0, 0
        total = sum(source.size for source in sources)
        with closing(_documents(score, sources, field, workers, unit_bytes)) as units:
            for (candidates, leaks), done in units:
                considered, leaked = considered + len(candidates) + leaks, leaked + leaks
                for candidate in candidates:
                    best.offer(*candidate)
                progress("corpus", done, total)
        if not best.tokens:
            cause = "every document holds a benchmark item" if leaked else "the corpus is empty"
            raise InputError(f"nothing to select: {cause}")
        file.writelines(best.lines())
    return Selection(len(best.heap), best.tokens, best.heap[0][0], considered, leaked)


def _score(
    model: str, items: Vectors, leaks: Leaks, tokenizer: Tokenizer, documents: list[Document]
) -> tuple[list[Candidate], int]:
    """The candidates, and how many documents hold an item. Blank ones are passed over."""
    filled = [(text, record) for text, record in documents if text.strip()]
    clean = [(text, record) for text, record in filled if not leaks.found_in(text)]
    cosines = best_cosines(model, [text for text, _ in clean], items)
    candidates = []
    for (text, record), cosine in zip(clean, cosines, strict=True):
        line = json.dumps(record | {"similarity": cosine}, ensure_ascii=False, default=_as_text)
        count = tokenizer.count(text, add_special_tokens=False, plain=True)
        candidates.append((cosine, count, line.encode(errors="backslashreplace") + b"\n"))
    return candidates, len(filled) - len(clean)


class _Best:
    """The best documents so far that just meet the budget. Their lines wait in the file `spool`."""

    def __init__(self, budget: int, spool: IO[bytes]) -> None:
        self.tokens = 0
        self.heap: list[tuple[float, int, int]] = []  # similarity, -offset in the spool, tokens
        self._budget, self._spool = budget, spool

    def offer(self, similarity: float, tokens: int, line: bytes) -> None:
        if self.tokens >= self._budget and similarity <= self.heap[0][0]:
            return
        heapq.heappush(self.heap, (similarity, -self._spool.tell(), tokens))
        self._spool.write(line)
        self.tokens += tokens
        while self.tokens - self.heap[0][2] >= self._budget:
            self.tokens -= heapq.heappop(self.heap)[2]

    def lines(self) -> Iterator[bytes]:
        """Best first; of equals, the earlier in the corpus."""
        for _, offset, _ in sorted(self.heap, reverse=True):
            self._spool.seek(-offset)
            yield self._spool.readline()


def _read_items(sources: Sequence[Source], field: str | None) -> list[str]:
    """The benchmark's distinct items. In a plain text file, each line is one."""
    items: dict[str, None] = {}
    for source in sources:
        lined = [replace(source, kind="lines") if source.kind == "text" else source]
        for documents, _ in _documents(list, lined, field or _item_field(lined), None, 1 << 20):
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
            len, sources, field=field, skip_bad=True, unit_bytes=_CPU_UNIT_BYTES, quiet=True
        )
        try:
            with closing(units):
                if any(unit.result for unit in units):
                    return field
        except ValueError:  # a table without that column
            continue
    return "text"  # which a conversation has too


def _embed_items(
    model: str, items: list[str], engine: Engine, progress: Callable[[str, int, int], object]
) -> Vectors:
    items = sorted(items, key=len)  # so that a batch needs less padding
    batches = (items[n : n + _ITEMS_AT_ONCE] for n in range(0, len(items), _ITEMS_AT_ONCE))
    found: list[Vectors] = []
    with closing(engine.map(partial(embed, model), batches)) as results:
        for vectors in results:
            found.append(vectors)
            progress("benchmark", min(len(found) * _ITEMS_AT_ONCE, len(items)), len(items))
    return np.concatenate(found)


def _documents(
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
    return source.has_fields and not (source.kind == "csv" and is_plain(source, field))


def _with_record(field: str, record: Record) -> Shaped:
    """A conversation's text is added to its record, so that the output can be sharded as text."""
    data, shape = text_of(record, field)
    text = data.decode()
    return Shaped((text, dict(record) if field in record else {field: text, **record}), shape)


def _as_text(value: object) -> str:
    """For what Parquet has and JSON lacks, such as bytes and dates."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _on_texts(function: Callable[[list[Document]], Result], field: str, texts: Any) -> Result:
    return function([(text, {field: text}) for text in texts.to_pylist()])


def _check_out(out: str | os.PathLike[str], sources: Sequence[Source]) -> None:
    path = Path(out)
    if "://" in os.fspath(out) or path.is_dir() or path.suffix.lower() not in (".jsonl", ".ndjson"):
        raise InputError(f"cannot write {out}: name a local file that ends in .jsonl")
    if any(_is_same(path, Path(source.path)) for source in sources):
        raise InputError(f"{out} is an input; name another file to write")


def _is_same(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)

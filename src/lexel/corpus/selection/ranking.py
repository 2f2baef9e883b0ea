"""`select`: ranking a corpus by likeness to a benchmark's items, and writing the best of it."""

import json
import os
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from lexel._support.arguments import whole_number
from lexel._support.extras import require
from lexel._support.files import writing
from lexel._support.hardware import on_gpu
from lexel.corpus.engines import Engine, LocalEngine, open_engine
from lexel.corpus.read.inputs import Inputs, Source, find_sources
from lexel.corpus.read.spooling import taking_records
from lexel.corpus.read.urls import without_password
from lexel.corpus.selection import scoring
from lexel.corpus.selection.documents import (
    SMALL_UNIT_BYTES,
    UNIT_BYTES,
    Document,
    map_records,
    read_items,
)
from lexel.corpus.selection.leaks import Leaks
from lexel.corpus.selection.scoring import Vectors, best_cosines, passages_of
from lexel.corpus.selection.shortlist import Candidate, Shortlist, best
from lexel.corpus.selection.static import distil
from lexel.errors import FormatError, InputError, with_option_names
from lexel.tokenizer import Tokenizer, as_tokenizer

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

_SMALL_CORPUS = 1500  # passages; up to here, preparing a first pass would cost more than it saves
_SAMPLED_PASSAGES, _SAMPLED_FILES = 16_000, 64
_SHORTLIST_BUDGETS, _SHORTLIST_TOKENS = 50, 5_000_000  # its size is the larger of these

Embed = Callable[[Sequence[str]], Vectors]
Progress = Callable[[str, int, int], object]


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
    tokenizer: Tokenizer | str | os.PathLike[str] | object = "lexel-52k",
    model: str | os.PathLike[str] = DEFAULT_MODEL,
    field: str = "text",
    like_field: str | None = None,
    read_as: str | None = None,
    engine: str = "local",
    threads: int | None = None,
    address: str | None = None,
    exhaustive: bool = False,
    progress: Progress = lambda stage, done, total: None,
) -> Selection:
    """Write the documents most `like` a benchmark to `out`, best first, until they hold `tokens`.

    The options are those of `lexel select`, which docs/selecting.md explains. `progress` is given
    "benchmark" with counts of items and "corpus" with counts of bytes. For a large corpus it is
    also given "sample" and "shortlist", with counts of texts.
    """
    budget, model = whole_number("tokens", tokens, 1), os.fspath(model)
    path = Path(out).expanduser()
    require("adapt", "sentence_transformers", "ahocorasick_rs")
    benchmark = find_sources(like)
    sources = find_sources(inputs, read_as=read_as, ignore=partial(_is_same, path))
    _check_out(out, [*sources, *benchmark])
    try:
        items = read_items(benchmark, like_field)
    except FormatError as error:  # the readers' advice is about the corpus's option
        raise with_option_names(error, field="--like-field {}") from None
    sample = _sample(sources, field)  # a file that cannot be read fails before the model loads
    tokenizer = as_tokenizer(tokenizer, path_as_name=True)
    model = os.path.abspath(model) if os.path.isdir(model) else model  # for Ray's workers
    with (
        open_engine(engine, threads=threads, address=address) as workers,
        scoring.torch_threads(threads),
        writing(path) as file,
        tempfile.TemporaryFile(dir=path.parent) as spool,
    ):
        if engine == "local":
            workers = LocalEngine(1)  # torch has threads of its own
        embed = partial(_embed, model, workers, progress)
        vectors = embed("benchmark", items)
        estimate: Embed = partial(scoring.embed, model)
        is_direct = exhaustive or len(sample) <= _SMALL_CORPUS
        if not is_direct:
            fitted = min(max(budget // 1000, 256), 2048)
            estimate = distil(partial(embed, "sample"), tokenizer, sample, fitted, items, vectors)
        room = budget if is_direct else max(budget * _SHORTLIST_BUDGETS, _SHORTLIST_TOKENS)
        shortlist, considered, leaked = Shortlist(room, spool), 0, 0
        score = partial(_candidates, estimate, vectors, Leaks(items), tokenizer)
        # Ctrl-C waits for the current unit.
        unit_bytes = SMALL_UNIT_BYTES if is_direct and not on_gpu() else UNIT_BYTES
        total = sum(source.size for source in sources)
        with closing(map_records(score, sources, field, workers, unit_bytes)) as units:
            for (candidates, leaks), done in units:
                considered, leaked = considered + len(candidates) + leaks, leaked + leaks
                for candidate in candidates:
                    shortlist.offer(candidate)
                progress("corpus", done, total)
        if not shortlist.entries:
            cause = "every document holds a benchmark item" if leaked else "the corpus is empty"
            raise InputError(f"nothing to select: {cause}")

        def rescore(passages: Sequence[str]) -> list[float]:
            return best_cosines(embed("shortlist", passages), vectors)

        picks = (
            best(shortlist.entries, budget) if is_direct else shortlist.rescored(rescore, budget)
        )
        for pick in picks:
            record = shortlist.read(pick)[1] | {"similarity": pick.score}
            line = json.dumps(record, ensure_ascii=False) + "\n"
            file.write(line.encode(errors="backslashreplace"))
    chosen = sum(pick.tokens for pick in picks)
    return Selection(len(picks), chosen, picks[-1].score, considered, leaked)


def _candidates(
    embed: Embed, items: Vectors, leaks: Leaks, tokenizer: Tokenizer, documents: list[Document]
) -> tuple[list[Candidate], int]:
    """The candidates, and how many documents hold an item. Blank ones are passed over."""
    filled = [(text, record) for text, record in documents if text.strip()]
    clean = [(text, record) for text, record in filled if not leaks.found_in(text)]
    passages = [passages_of(text) for text, _ in clean]
    flat = [passage for some in passages for passage in some]
    scores = iter(best_cosines(embed(flat), items) if flat else ())
    candidates = [
        Candidate(
            [next(scores) for _ in some],
            tokenizer.count(text, add_special_tokens=False, plain=True),
            json.dumps([some, record], default=_as_text).encode() + b"\n",
        )
        for (text, record), some in zip(clean, passages, strict=True)
    ]
    return candidates, len(filled) - len(clean)


def _sample(sources: Sequence[Source], field: str) -> list[str]:
    """Passages from the start of the files. Only a small corpus gives few."""
    stride = -(-len(sources) // _SAMPLED_FILES)
    sample: list[str] = []
    for number, source in enumerate(one for n in range(stride) for one in sources[n::stride]):
        if number >= _SAMPLED_FILES and len(sample) > _SMALL_CORPUS:
            break
        most = len(sample) + max(_SAMPLED_PASSAGES // len(sources), _SMALL_CORPUS + 1)
        with closing(map_records(list, [source], field, None, UNIT_BYTES, quiet=True)) as units:
            for documents, _ in units:
                sample += [
                    one for text, _ in documents if text.strip() for one in passages_of(text)
                ]
                if len(sample) >= most:
                    break
    return sample


def _embed(
    model: str, engine: Engine, progress: Progress, stage: str, texts: Sequence[str]
) -> Vectors:
    size = UNIT_BYTES if on_gpu() else SMALL_UNIT_BYTES
    batches, places = scoring.by_length(texts, lambda text: len(text) + 10, size)
    found: list[Vectors] = []
    done = 0
    with closing(engine.map(partial(scoring.embed, model), batches)) as results:
        for vectors in results:
            found.append(vectors)
            progress(stage, done := done + len(vectors), len(texts))
    return np.concatenate(found)[places]


def _as_text(value: object) -> str:
    """For what Parquet has and JSON lacks, such as bytes and dates."""
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _check_out(out: str | os.PathLike[str], sources: Sequence[Source]) -> None:
    path = Path(out).expanduser()
    if "://" in os.fspath(out) or path.is_dir() or path.suffix.lower() not in (".jsonl", ".ndjson"):
        raise InputError(f"cannot write {without_password(str(out))}: name a local .jsonl file")
    if any(_is_same(path, Path(source.path)) for source in sources):
        raise InputError(f"{out} is an input; name another file to write")


def _is_same(one: Path, other: Path) -> bool:
    return os.path.realpath(one) == os.path.realpath(other)

"""The calls that train, extend and shrink: from checking their inputs to a saved tokenizer."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from lexel._support.arguments import integer
from lexel._support.extras import require
from lexel._support.files import json_bytes
from lexel.corpus.engines import open_engine
from lexel.corpus.read.gaps import one_warning
from lexel.corpus.read.inputs import Inputs, Source, find_sources
from lexel.corpus.read.spooling import taking_records
from lexel.definition import MAX_VOCAB_SIZE, Definition
from lexel.errors import (
    DetailedError,
    InputError,
    UnsupportedError,
    located,
    switch_error,
    with_option_names,
)
from lexel.formats.hf.folder import CONFIG, TEMPLATE, TOKEN_MAP
from lexel.formats.hf.saving import save
from lexel.models.bpe import require_bpe
from lexel.runs.journal import FOLDER, Journal, Progress, open_journal
from lexel.runs.recipe_file import Files
from lexel.tokenizer import Tokenizer, from_definition, runtime_of
from lexel.train import bare, id_layout, learning, shrinking
from lexel.train.counts import Cutter
from lexel.train.documents import peek
from lexel.train.merges import add_range
from lexel.train.recipe import Corpus, read_recipe, recipe_for
from lexel.train.weights import expected
from lexel.train.word_counts import tally_of

ID_MAP = "id_map.json"
_SAVED = ("tokenizer.bin", "tokenizer.json", CONFIG, TOKEN_MAP, TEMPLATE, ID_MAP)


@taking_records
def train(
    inputs: Inputs,
    out: str | os.PathLike[str],
    *,
    plain: bool = False,
    vocab_size: int | None = None,
    special_tokens: Iterable[str] = (),
    field: str | None = None,
    read_as: str | None = None,
    engine: str = "local",
    threads: int | None = None,
    address: str | None = None,
    progress: Progress | None = None,
) -> Tokenizer:
    """Train a vocabulary and save it in the folder `out`.

    `inputs` is a `.toml` recipe, or else the files of one corpus. For those, `plain` learns only
    merges. The result has the 52K layout, unless `plain` comes with a `vocab_size` or
    `special_tokens`: then it has just those tokens, the bytes and the merges.
    `progress` is told the name of each stage.
    """
    names, folder = _names(inputs), Path(out).expanduser()
    special_tokens = bare.checked_special_tokens(special_tokens)
    is_bare = vocab_size is not None or bool(special_tokens)
    if is_bare and not plain:
        raise switch_error(
            "without a recipe, a size or special tokens are for plain BPE", "--plain"
        )
    size = bare.checked_size(vocab_size, special_tokens)
    if not _has_recipe(names, read_as):
        corpus = Corpus("english", names, field=field or "text", read_as=read_as)
        recipe, found = recipe_for(corpus, plain), [(corpus, _files_of(corpus, folder))]
    elif len(names) > 1 or plain or field:
        raise InputError("a recipe names its own files and settings; give it alone")
    else:
        recipe = read_recipe(path := Path(names[0]).expanduser())
        found = [
            (corpus, _tried_files(corpus, folder, f"{path}: corpus[{number}]"))
            for number, corpus in enumerate(recipe.corpora, 1)
        ]
    if recipe.morphemes.strength:
        require("train", "morfessor")
    definition = bare.BYTES if is_bare else id_layout.foundation(recipe)
    cutter = Cutter(from_definition(definition))
    workers = open_engine(engine, threads=threads, address=address)
    with _journal_in(folder, progress) as journal:
        if is_bare:
            (counted,), key = learning.count(journal, cutter, "bare", found, workers)
            definition = learning.bare_bpe(journal, cutter, counted, key, size, special_tokens)
            return _saved(definition, journal)
        by_recipe = learning.jointly if recipe.joint else learning.by_range
        learn = learning.plain_in_layout if plain else by_recipe
        return _saved(learn(journal, definition, cutter, recipe, found, workers), journal)


def train_from_counts(
    counts: Mapping[str, int],
    out: str | os.PathLike[str],
    *,
    vocab_size: int | None = None,
    special_tokens: Iterable[str] = (),
    progress: Progress | None = None,
) -> Tokenizer:
    """As `train` with `plain` and a `vocab_size`, from how often each word occurs."""
    if not isinstance(counts, Mapping):
        raise TypeError(f"counts must map each word to a number, not be a {type(counts).__name__}")
    special_tokens = bare.checked_special_tokens(special_tokens)
    size, cutter = (
        bare.checked_size(vocab_size, special_tokens),
        Cutter(from_definition(bare.BYTES)),
    )
    counted = tally_of(cutter, counts)
    key = learning.digest(counted.by_source[0])
    with _journal_in(Path(out).expanduser(), progress) as journal:
        return _saved(
            learning.bare_bpe(journal, cutter, counted, key, size, special_tokens), journal
        )


@taking_records
def extend(
    tokenizer: Tokenizer,
    inputs: Inputs,
    out: str | os.PathLike[str],
    *,
    add: int,
    field: str | None = None,
    read_as: str | None = None,
    engine: str = "local",
    threads: int | None = None,
    address: str | None = None,
    progress: Progress | None = None,
) -> Tokenizer:
    """Give `tokenizer` the `add` tokens that best shorten `inputs`, and save it in `out`.

    The new tokens come after its last id, and no id moves.
    """
    if not isinstance(tokenizer, Tokenizer):
        raise TypeError(f"extend takes what lexel.load gives, not a {type(tokenizer).__name__}")
    add, names = integer("add", add), _names(inputs)
    if _has_recipe(names, read_as):
        raise InputError("a recipe cannot extend a vocabulary; name the corpus's files instead")
    if not (room := MAX_VOCAB_SIZE - tokenizer.vocab_size) >= add >= 1:
        raise InputError(f"the number of tokens to add must be from 1 to {room:,}, not {add:,}")
    base = runtime_of(tokenizer).definition
    if not base.rules.byte_level:
        raise UnsupportedError("only a byte-level vocabulary can be extended, and this is not one")
    require_bpe(base.model, "Extending")
    corpus = Corpus("new", names, field=field or "text", read_as=read_as)
    workers = open_engine(engine, threads=threads, address=address)
    folder, cutter = Path(out).expanduser(), Cutter(tokenizer)
    found = [(corpus, _files_of(corpus, folder))]
    with _journal_in(folder, progress) as journal:
        (counted,), key = learning.count(journal, cutter, tokenizer.fingerprint, found, workers)
        whole = int(add * learning.WHOLE_SHARE) if base.model.takes_whole_words else 0
        make = partial(add_range, base, cutter, expected([(counted, 1)]), add, whole)
        definition = learning.learned(journal, "new range", (key, add), base, make)
        if (added := definition.vocab_size - base.vocab_size) < add:
            message = f"the corpus is too small: it gave {added:,} of the {add:,} new tokens"
            learning.warn_short(message)
        if added and base.settings.domains:
            domains = (*base.settings.domains, (base.vocab_size, "text"))
            definition = replace(definition, settings=replace(base.settings, domains=domains))
        return _saved(definition, journal)


@taking_records
def shrink(
    tokenizer: Tokenizer,
    inputs: Inputs,
    out: str | os.PathLike[str],
    *,
    keep: int,
    field: str | None = None,
    read_as: str | None = None,
    engine: str = "local",
    threads: int | None = None,
    address: str | None = None,
    progress: Progress | None = None,
) -> Tokenizer:
    """Cut `tokenizer` down to the `keep` tokens that `inputs` need most, and save it in `out`.

    The ids keep their order. `out` also gets `id_map.json`, from each old id to its new one.
    """
    if not isinstance(tokenizer, Tokenizer):
        raise TypeError(f"shrink takes what lexel.load gives, not a {type(tokenizer).__name__}")
    keep, names = integer("keep", keep), _names(inputs)
    if _has_recipe(names, read_as):
        raise InputError("a recipe cannot shrink a vocabulary; name the corpus's files instead")
    base, folder = runtime_of(tokenizer).definition, Path(out).expanduser()
    shrinking.required_ids(base, keep)  # before any counting
    corpus = Corpus("kept", names, field=field or "text", read_as=read_as)
    files = _files_of(corpus, folder)

    @one_warning()
    def count() -> list[int]:
        with open_engine(engine, threads=threads, address=address) as workers:
            return shrinking.count_uses(tokenizer, files, workers, corpus.field)

    with _journal_in(folder, progress) as journal:
        key = (tokenizer.fingerprint, tokenizer.vocab_size, files, corpus.field)
        kept = shrinking.most_used(base, journal.cached("uses", key, count, list[int]), keep)
        id_map = json_bytes({old: new for new, old in enumerate(kept)})
        return _saved(shrinking.renumbered(base, kept), journal, id_map)


def _journal_in(folder: Path, progress: Progress | None) -> AbstractContextManager[Journal]:
    return open_journal(folder, "", progress or (lambda _: None))


def _names(inputs: Inputs) -> Files:
    names = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    return Files(os.fspath(name) for name in names)


def _has_recipe(names: Files, read_as: str | None) -> bool:
    return not read_as and any(name.lower().endswith(".toml") for name in names)


def _files_of(corpus: Corpus, out: Path) -> list[Source]:
    """The corpus's files. `out` may lie among them, so what training writes there is left out."""
    results = out.resolve()

    def is_result(path: Path) -> bool:
        folder = path.resolve().parent
        is_saved = folder == results and path.name in _SAVED
        return is_saved or folder.is_relative_to(results / FOLDER)

    return find_sources(corpus.files, read_as=corpus.read_as, ignore=is_result)


def _tried_files(corpus: Corpus, out: Path, table: str) -> list[Source]:
    """As `_files_of`, but the fields are tried now, as earlier corpora may take hours to count."""
    with _blamed_on(f"{table}.files"):
        files = _files_of(corpus, out)
    with _blamed_on(f"{table}.field"):
        peek(files[0], corpus.field, None)
    with _blamed_on(f"{table}.source_field"):
        peek(files[0], corpus.field, corpus.source_field)
    return files


@contextmanager
def _blamed_on(key: str) -> Iterator[None]:
    """Make an error name the recipe's `key`, and advise in TOML rather than with options."""
    try:
        yield
    except DetailedError as error:
        named = with_option_names(error, field='field = "{}"', read_as='read_as = "{}"')
        raise located(named, key) from None


def _saved(definition: Definition, journal: Journal, id_map: bytes | None = None) -> Tokenizer:
    journal.progress("saving")
    runtime = runtime_of(tokenizer := from_definition(definition))
    save(runtime.definition, runtime.compiled.data[:], journal.out, {ID_MAP: id_map})
    return tokenizer

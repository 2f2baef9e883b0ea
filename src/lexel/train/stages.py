"""The stages of training, in order: from corpora to a saved tokenizer."""

import hashlib
import os
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from lexel._support.arguments import integer
from lexel._support.extras import require
from lexel.corpus.engines import Engine, open_engine
from lexel.corpus.read.inputs import Inputs, Source, find_sources
from lexel.definition import MAX_VOCAB_SIZE, Definition
from lexel.errors import DetailedError, InputError, UnsupportedError, located, with_option_names
from lexel.formats.hf.folder import CONFIG, TEMPLATE, TOKEN_MAP
from lexel.tokenizer import Tokenizer, from_definition, runtime_of
from lexel.train import id_layout
from lexel.train.counts import WINDOW, Method, Tally, tally
from lexel.train.documents import peek
from lexel.train.journal import FOLDER, Journal, Progress, open_journal
from lexel.train.merges import MorphemeRule, add_range, damped
from lexel.train.morphs import Cuts, segment
from lexel.train.phrases import choose_phrases
from lexel.train.piece_counts import Counts, Cutter
from lexel.train.recipe import DOMAINS, Corpus, Morphemes, Recipe, read_recipe, recipe_for
from lexel.train.stage_cache import JSON, TALLY, cached, key_of
from lexel.train.weights import by_domain, expected, with_shared_words

SAMPLE_BYTES = 12 << 20  # of each corpus, for choosing the f-grams
_MOST_IN_WINDOW = 8
_WHOLE_SHARE = 0.4  # of a domain's range
_SAVED = ("tokenizer.bin", "tokenizer.json", CONFIG, TOKEN_MAP, TEMPLATE)
_GUARD_SHARE = 0.25  # of the morpheme rule's strength that still holds in the domains' ranges


class ShortRangeWarning(UserWarning):
    """The corpus was too small to fill a range of the vocabulary."""


def train(
    inputs: Inputs,
    out: str | os.PathLike[str],
    *,
    plain: bool = False,
    field: str | None = None,
    read_as: str | None = None,
    engine: str = "local",
    threads: int | None = None,
    address: str | None = None,
    progress: Progress | None = None,
) -> Tokenizer:
    """Train a vocabulary in the 52K layout and save it in the folder `out`.

    `inputs` is a `.toml` recipe, or else the files of one corpus. For those, `plain` leaves out
    the morpheme rule, whole words and f-grams. `progress` is told the name of each stage.
    """
    recipe = _recipe_of(_names(inputs), plain, field, read_as)
    if recipe.morphemes.strength:
        require("train", "morfessor")
    definition = id_layout.foundation(recipe)
    workers = open_engine(engine, threads=threads, address=address)
    folder = Path(out).expanduser()
    files = {corpus: _files_of(corpus, folder) for corpus in recipe.corpora}
    with open_journal(folder, "", progress or (lambda _: None)) as journal:
        return _saved(_trained(journal, definition, recipe, files, workers), journal)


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
    corpus = Corpus("new", names, field=field or "text", read_as=read_as)
    workers = open_engine(engine, threads=threads, address=address)
    folder, cutter = Path(out).expanduser(), Cutter(tokenizer)
    files = {corpus: _files_of(corpus, folder)}
    with open_journal(folder, "", progress or (lambda _: None)) as journal:
        (counted,), key = _count(journal, cutter, tokenizer.fingerprint, files, Method(), workers)
        whole = int(add * _WHOLE_SHARE) if base.model.takes_whole_words else 0
        make = partial(add_range, base, cutter, expected([(counted, 1)]), add, whole)
        definition = _learned(journal, "new range", key_of((key, add)), base, make)
        return _saved(_with_new_range(definition, base, add), journal)


def _with_new_range(definition: Definition, base: Definition, add: int) -> Definition:
    if (found := definition.vocab_size - base.vocab_size) < add:
        message = f"the corpus is too small: it gave {found:,} of the {add:,} new tokens"
        warnings.warn(message, ShortRangeWarning, stacklevel=3)
    if found and base.settings.domains:
        domains = (*base.settings.domains, (base.vocab_size, "text"))
        definition = replace(definition, settings=replace(base.settings, domains=domains))
    return definition


def _trained(
    journal: Journal,
    definition: Definition,
    recipe: Recipe,
    files: Mapping[Corpus, list[Source]],
    workers: AbstractContextManager[Engine],
) -> Definition:
    """`definition`, which has the fixed tokens, with every learned range."""
    cutter = Cutter(from_definition(definition))
    method = Method(
        SAMPLE_BYTES if recipe.budgets["fgram"] else 0,
        _MOST_IN_WINDOW if recipe.morphemes.exempt else WINDOW,
    )
    tallies, key = _count(journal, cutter, None, files, method, workers)
    samples = [(one.sample, c.weight) for one, c in zip(tallies, recipe.corpora, strict=True)]
    counts = by_domain(recipe.corpora, tallies)
    del tallies
    cuts = _morphemes(journal, counts["english"], recipe.morphemes)
    counts["english"] = with_shared_words(counts, recipe.corpora)

    key = key_of((key, recipe.morphemes, recipe.operators, recipe.budgets["special"]))
    ranges = id_layout.ranges(recipe)
    for domain in filter(ranges.get, DOMAINS):
        key = key_of((key, domain, ranges[domain]))
        make = partial(_with_domain, definition, cutter, recipe, counts, cuts, domain)
        definition = _learned(journal, f"{domain} range", key, definition, make)
        definition = _filled(definition, domain, ranges[domain])
    if size := recipe.budgets["fgram"]:
        choose = partial(choose_phrases, definition, cutter, samples, size)
        phrases = cached(journal, "fgram range", (key, size, recipe.named_specials), choose, JSON)
        definition = _filled(id_layout.with_phrases(definition, phrases), "fgram", ranges["fgram"])
    return definition


def _names(inputs: Inputs) -> tuple[str, ...]:
    names = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    return tuple(os.fspath(name) for name in names)


def _has_recipe(names: tuple[str, ...], read_as: str | None) -> bool:
    return not read_as and any(name.lower().endswith(".toml") for name in names)


def _recipe_of(
    names: tuple[str, ...], plain: bool, field: str | None, read_as: str | None
) -> Recipe:
    if not _has_recipe(names, read_as):
        return recipe_for(Corpus("english", names, 1, field or "text", None, read_as), plain)
    if len(names) > 1 or plain or field:
        raise InputError("a recipe names its own files and settings; give it alone")
    return read_recipe(Path(names[0]).expanduser())


def _count(
    journal: Journal,
    cutter: Cutter,
    cutter_key: str | None,
    files: Mapping[Corpus, list[Source]],
    method: Method,
    workers: AbstractContextManager[Engine],
) -> tuple[list[Tally], str]:
    """Each corpus's tally, and a key that changes when any of them does."""
    tallies, keys = [], []
    with workers as engine:
        for number, (corpus, found) in enumerate(files.items(), 1):
            inputs = (cutter_key, found, corpus.field, corpus.source_field, method)
            make = partial(tally, cutter, corpus, found, engine, method)
            tallies.append(cached(journal, f"counts {number} {corpus.domain}", inputs, make, TALLY))
            keys.append((inputs, corpus.domain, corpus.weight))
            if not tallies[-1].size:
                raise InputError(f"{found[0].name}: the corpus has no text to train on")
    return tallies, key_of(keys)


def _files_of(corpus: Corpus, out: Path) -> list[Source]:
    results = out.resolve()

    def is_result(path: Path) -> bool:
        folder = path.resolve().parent
        return folder.is_relative_to(results / FOLDER) or (
            folder == results and path.name in _SAVED
        )

    with _blamed_on(corpus, "files"):
        files = find_sources(corpus.files, read_as=corpus.read_as, ignore=is_result)
    if corpus.place:  # a recipe's earlier corpora may take hours to count, so try its fields now
        with _blamed_on(corpus, "field"):
            peek(files[0], corpus.field, None)
        with _blamed_on(corpus, "source_field"):
            peek(files[0], corpus.field, corpus.source_field)
    return files


@contextmanager
def _blamed_on(corpus: Corpus, key: str) -> Iterator[None]:
    """Name the recipe's key in an error, and its keys in place of the command's options."""
    try:
        yield
    except DetailedError as error:
        if not corpus.place:
            raise
        named = with_option_names(error, field='field = "{}"', read_as='read_as = "{}"')
        raise located(named, corpus.place + key) from None


def _morphemes(journal: Journal, english: Counts, setting: Morphemes) -> Cuts:
    if not setting.strength:
        return {}
    digest = hashlib.sha256(english.data + english.counts.tobytes()).hexdigest()
    make = partial(segment, english, setting.words)
    cuts: Cuts = cached(journal, "morphemes", (digest, setting.words), make, JSON)
    return cuts


def _with_domain(
    base: Definition,
    cutter: Cutter,
    recipe: Recipe,
    counts: Mapping[str, Counts],
    cuts: Cuts,
    domain: str,
) -> Definition:
    size = id_layout.ranges(recipe)[domain].stop - base.vocab_size
    whole, strength = min(recipe.morphemes.exempt, size), recipe.morphemes.strength
    if domain != "english":
        whole, strength = int(size * _WHOLE_SHARE), strength * _GUARD_SHARE
    rule = None
    if strength:
        words = damped(counts["english"], recipe.morphemes.exempt)
        rule = MorphemeRule(cuts, words.with_counts(words.counts * strength))
    return add_range(base, cutter, counts[domain], size, whole, rule)


def _learned(
    journal: Journal, name: str, key: str, base: Definition, make: Callable[[], Definition]
) -> Definition:
    def additions() -> object:
        model = id_layout.bpe_of(make())
        return model.tokens[base.vocab_size :], model.merges[len(id_layout.bpe_of(base).merges) :]

    tokens, merges = cached(journal, name, key, additions, JSON)
    return id_layout.grown(base, tokens, ((left, right) for left, right in merges))


def _filled(definition: Definition, name: str, ids: range) -> Definition:
    if definition.vocab_size < ids.stop:
        message = (
            f"the corpus is too small to fill the {name} range: it gave "
            f"{definition.vocab_size - ids.start:,} of {len(ids):,} tokens, and the rest are unused"
        )
        warnings.warn(message, ShortRangeWarning, stacklevel=4)
    return id_layout.padded(definition, ids.stop)


def _saved(definition: Definition, journal: Journal) -> Tokenizer:
    journal.progress("saving")
    tokenizer = from_definition(definition)
    tokenizer.save_pretrained(journal.out)
    return tokenizer

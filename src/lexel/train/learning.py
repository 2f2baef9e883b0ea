"""The ways to learn a vocabulary from its corpora. The journal keeps what each stage makes."""

import hashlib
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from functools import partial
from inspect import currentframe
from itertools import takewhile
from traceback import walk_stack

from lexel.corpus.engines import Engine
from lexel.corpus.read.gaps import one_warning
from lexel.corpus.read.inputs import Source
from lexel.definition import Definition
from lexel.errors import (
    InputError,
)
from lexel.models.spelling import spell
from lexel.runs.journal import Journal
from lexel.train import bare, id_layout, joint
from lexel.train.counts import WINDOW, Counting, Counts, Cutter, Tally, tally
from lexel.train.merges import MorphemeRule, add_merges, add_range, damped
from lexel.train.morphs import Cuts, segment
from lexel.train.phrases import Ranked, choose_phrases, rank_phrases
from lexel.train.placement import placed
from lexel.train.recipe import (
    DOMAINS,
    MAX_PHRASES,
    Corpus,
    Morphemes,
    Recipe,
)
from lexel.train.spread import uses_of
from lexel.train.weights import by_domain, expected, with_shared_words

SAMPLE_BYTES = 12 << 20  # of each corpus, for choosing the f-grams
JOINT_SAMPLE_BYTES = 48 << 20  # the same where a third of the ids may be phrases
_ONLY_COUNTS = Counting()
_CAP = 8  # on a piece's count in each window, so that one file's own names do not look common
WHOLE_SHARE = 0.4  # the share of a domain's range that is whole pieces rather than merges
_RULE_SHARE = 0.25  # the morpheme rule's strength in the other domains, beside that in English

_Found = Sequence[tuple[Corpus, list[Source]]]  # each corpus with its files
_Additions = tuple[Sequence[str | None], Sequence[tuple[int, int]]]  # tokens and merges


class ShortRangeWarning(UserWarning):
    """The corpus was too small to fill a range of the vocabulary."""


def bare_bpe(
    journal: Journal, cutter: Cutter, counted: Tally, key: object, size: int, specials: list[str]
) -> Definition:
    ids = range(bare.BYTES.vocab_size, size - len(specials))
    make = partial(bare.learn_merges, cutter, expected([(counted, 1)]), ids.stop, specials)
    definition = learned(journal, "merges", (key, size, specials), bare.BYTES, make)
    return bare.with_special_tokens(_filled(definition, "merge", ids), specials)


def plain_in_layout(
    journal: Journal,
    base: Definition,
    cutter: Cutter,
    recipe: Recipe,
    found: _Found,
    workers: AbstractContextManager[Engine],
) -> Definition:
    """`base`, with only merges in its English range."""
    (counted,), key = count(journal, cutter, None, found, workers)
    ids = id_layout.ranges(recipe)["english"]
    make = partial(add_merges, base, cutter, expected([(counted, 1)]), ids.stop - base.vocab_size)
    return _filled(learned(journal, "english range", (key, ids), base, make), "english", ids)


def jointly(
    journal: Journal,
    base: Definition,
    cutter: Cutter,
    recipe: Recipe,
    found: _Found,
    workers: AbstractContextManager[Engine],
) -> Definition:
    """Choose all the learned tokens at once, and then give each a place in a range."""
    counting = Counting(JOINT_SAMPLE_BYTES, in_groups=True)
    tallies, key = count(journal, cutter, None, found, workers, counting)
    ranges = id_layout.ranges(recipe)
    size = ranges["fgram"].stop - base.vocab_size
    samples = [(one.sample, c.weight) for one, c in zip(tallies, recipe.corpora, strict=True)]
    key = (key, size, recipe.operators, recipe.named_specials, ranges["special"])
    rank = partial(rank_phrases, base, cutter, samples, min(size // 2, MAX_PHRASES))
    ranked = journal.cached("phrases", key, rank, list[Ranked])
    uses = uses_of(recipe.corpora, tallies)
    del tallies, samples, rank
    cuts = _morphemes(journal, joint.english_words(uses), recipe.morphemes)
    choose = partial(
        joint.select, base, cutter, uses, ranked, cuts, recipe.morphemes.strength, size
    )
    chosen = journal.cached("selection", (key, recipe.morphemes), choose, joint.Chosen)
    phrases, definition = ranked[: chosen.phrases], base
    for name, tokens in placed(recipe, base, cutter, uses, chosen, phrases).items():
        definition = _filled(id_layout.grown(definition, map(spell, tokens)), name, ranges[name])
    definition = id_layout.with_merges(definition, chosen.merges)
    return id_layout.with_pattern(definition, [phrase.text for phrase in phrases])


def by_range(
    journal: Journal,
    definition: Definition,
    cutter: Cutter,
    recipe: Recipe,
    found: _Found,
    workers: AbstractContextManager[Engine],
) -> Definition:
    """Add every learned range to `definition`, which has the fixed tokens."""
    ranges = id_layout.ranges(recipe)
    sample_bytes = SAMPLE_BYTES if ranges["fgram"] else 0
    counting = Counting(sample_bytes, _CAP if recipe.whole_words else WINDOW)
    tallies, key = count(journal, cutter, None, found, workers, counting)
    samples = [(one.sample, c.weight) for one, c in zip(tallies, recipe.corpora, strict=True)]
    counts = by_domain(recipe.corpora, tallies)
    del tallies
    cuts = _morphemes(journal, counts["english"], recipe.morphemes)
    counts["english"] = with_shared_words(counts, recipe.corpora)

    # A stage's key holds all that it depends on, so each key includes the one before.
    key = (key, recipe.morphemes, recipe.whole_words, recipe.operators, ranges["special"])
    for domain in filter(ranges.get, DOMAINS):
        key = (key, domain, ranges[domain])
        make = partial(_with_domain, definition, cutter, recipe, counts, cuts, domain)
        definition = learned(journal, f"{domain} range", key, definition, make)
        definition = _filled(definition, domain, ranges[domain])
    if size := len(ranges["fgram"]):
        choose = partial(choose_phrases, definition, cutter, samples, size)
        key = (key, size, recipe.named_specials)
        phrases = journal.cached("fgram range", key, choose, list[str])
        definition = _filled(id_layout.with_phrases(definition, phrases), "fgram", ranges["fgram"])
    return definition


@one_warning()
def count(
    journal: Journal,
    cutter: Cutter,
    cutter_key: str | None,
    found: _Found,
    workers: AbstractContextManager[Engine],
    counting: Counting = _ONLY_COUNTS,
) -> tuple[list[Tally], object]:
    """Each corpus's tally, and a key that changes when any of them does."""
    tallies, keys = [], []
    with workers as engine:
        for number, (corpus, files) in enumerate(found, 1):
            key = (cutter_key, files, corpus.field, corpus.source_field, counting)
            make = partial(tally, cutter, corpus, files, engine, counting)
            tallies.append(journal.cached(f"counts {number} {corpus.domain}", key, make, Tally))
            keys.append((key, corpus.domain, corpus.weight))
            if not tallies[-1].size:
                raise InputError(f"{files[0].name}: the corpus has no text to train on")
    return tallies, keys


def _morphemes(journal: Journal, english: Counts, setting: Morphemes) -> Cuts:
    if not setting.strength:
        return {}
    key = (digest(english), setting.words)
    return journal.cached("morphemes", key, partial(segment, english, setting.words), Cuts)


def digest(counts: Counts) -> str:
    return hashlib.sha256(counts.data + counts.ends.tobytes() + counts.counts.tobytes()).hexdigest()


def _with_domain(
    base: Definition,
    cutter: Cutter,
    recipe: Recipe,
    counts: Mapping[str, Counts],
    cuts: Cuts,
    domain: str,
) -> Definition:
    size = id_layout.ranges(recipe)[domain].stop - base.vocab_size
    whole, strength = min(recipe.whole_words, size), recipe.morphemes.strength
    if domain != "english":
        whole, strength = int(size * WHOLE_SHARE), strength * _RULE_SHARE
    rule = None
    if strength:
        words = damped(counts["english"], recipe.whole_words)
        rule = MorphemeRule.of(cuts, words.with_counts(words.counts * strength), counts[domain])
    return add_range(base, cutter, counts[domain], size, whole, rule)


def learned(
    journal: Journal, name: str, key: object, base: Definition, make: Callable[[], Definition]
) -> Definition:
    """What `make` gives, through the cache, which keeps only what it adds to `base`."""

    def additions() -> _Additions:
        model = id_layout.bpe_of(make())
        return model.tokens[base.vocab_size :], model.merges[len(id_layout.bpe_of(base).merges) :]

    return id_layout.grown(base, *journal.cached(name, key, additions, _Additions))


def warn_short(message: str) -> None:
    """The warning points at the line that called Lexel, however deep in it this is."""
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(currentframe()))
    depth = len(list(takewhile(lambda name: name.startswith("lexel."), modules)))
    warnings.warn(message, ShortRangeWarning, stacklevel=depth + 1)


def _filled(definition: Definition, name: str, ids: range) -> Definition:
    if definition.vocab_size < ids.stop:
        message = (
            f"the corpus is too small to fill the {name} range: it gave "
            f"{definition.vocab_size - ids.start:,} of {len(ids):,} tokens, and the rest are unused"
        )
        warn_short(message)
    return id_layout.padded(definition, ids.stop)

"""Shrinking a BPE vocabulary to the tokens that a corpus uses most, and their parts."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from itertools import pairwise

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from lexel.compiler.scanners import Scanner, scanner_for
from lexel.corpus.engines import Engine
from lexel.corpus.read.inputs import Source
from lexel.corpus.read.texts import map_texts
from lexel.definition import Definition, PreTokenizer, Split
from lexel.errors import InputError
from lexel.models.bpe import Bpe, require_bpe
from lexel.pipeline import patterns
from lexel.tokenizer import Tokenizer

Pair = tuple[int, int]


def required_ids(definition: Definition, keep: int) -> set[int]:
    """The bytes, the markers and the ids with a role, once it is sure that `keep` has room."""
    model, rules, settings = _bpe_of(definition), definition.rules, definition.settings
    ids = {id for id, data in enumerate(definition.token_bytes) if data and len(data) == 1}
    if model.missing_bytes(rules.byte_level):  # then nothing else could spell a character
        ids |= {id for token, id in model.ids.items() if len(token) == 1}
    ids |= model.stand_ins | {token.id for token in rules.added if token.is_marker}
    ids |= {*rules.post_processor.ids, *settings.named_ids.values(), *settings.stop_ids}
    most = len(ids.union(id for id, data in enumerate(definition.token_bytes) if data))
    if not len(ids) <= keep <= most:
        raise InputError(
            f"the number of tokens to keep must be from {len(ids):,} (the bytes and the markers) "
            f"to {most:,}, not {keep:,}"
        )
    return ids


def count_uses(
    tokenizer: Tokenizer, files: Sequence[Source], engine: Engine, field: str
) -> list[int]:
    uses = np.zeros(tokenizer.vocab_size, np.int64)
    for found, _ in map_texts(partial(_uses_in, tokenizer), files, field, engine):
        uses += found
    if not uses.any():
        raise InputError(f"{files[0].name}: the corpus has no text to train on")
    return list(uses.tolist())


def _uses_in(tokenizer: Tokenizer, texts: pa.ChunkedArray) -> NDArray[np.intp]:
    batch = tokenizer.encode_batch(texts, threads=1, add_special_tokens=False)
    return np.bincount(batch.ids, minlength=tokenizer.vocab_size)


def most_used(definition: Definition, uses: Sequence[int], keep: int) -> list[int]:
    """`keep` ids, rising. Of tokens that the corpus uses alike, the earlier ids stay."""
    kept, parts_of = required_ids(definition, keep), _Parts(definition).of
    ids = [id for id, data in enumerate(definition.token_bytes) if data]
    # A use of a token is a use of its parts too. Parts are shorter, so they are counted later.
    totals = list(uses)
    for id in sorted(ids, key=lambda id: -len(definition.spellings[id] or "")):
        for part in parts_of(id) if totals[id] else ():
            totals[part] += totals[id]

    def missing(id: int) -> set[int]:
        found, waiting = set(), [id]
        while waiting:
            if (id := waiting.pop()) not in kept and id not in found:
                found.add(id)
                waiting += parts_of(id)
        return found

    for id in sorted(ids, key=lambda id: -totals[id]):
        if len(kept) == keep:
            break
        if len(kept) + len(new := missing(id)) <= keep:
            kept |= new
    return sorted(kept)


def renumbered(definition: Definition, kept: Sequence[int]) -> Definition:
    """`definition` with only the `kept` ids, which are numbered anew in their order."""
    model, rules, settings = _bpe_of(definition), definition.rules, definition.settings
    new = {old: id for id, old in enumerate(kept)}

    def mapped(ids: Iterable[int]) -> tuple[int, ...]:
        return tuple(new[id] for id in ids)

    merges = (pair for pair in model.merges if new.keys() >= {*pair, model.joined(*pair)})
    model = replace(
        model,
        tokens=tuple(model.tokens[id] for id in kept if id < len(model.tokens)),
        merges=tuple((new[left], new[right]) for left, right in merges),
        unk_id=None if model.unk_id is None else new[model.unk_id],
    )
    around = rules.post_processor
    pair = tuple((new[one] if isinstance(one, int) else one, kind) for one, kind in around.pair)
    rules = replace(
        rules,
        added=tuple(replace(token, id=new[token.id]) for token in rules.added if token.id in new),
        pre_tokenizers=tuple(_for_kept(step, definition, new) for step in rules.pre_tokenizers),
        post_processor=replace(
            around, prefix=mapped(around.prefix), suffix=mapped(around.suffix), pair=pair
        ),
    )
    domains = {bisect_left(kept, first): name for first, name in settings.domains}
    settings = replace(
        settings,
        named_ids={role: new[id] for role, id in settings.named_ids.items()},
        stop_ids=mapped(settings.stop_ids),
        domains=tuple((first, name) for first, name in domains.items() if first < len(kept)),
    )
    return Definition(model.without(set()), rules, settings)


class _Parts:
    """What each token is made of: the two sides of its last merge, or a phrase's pieces."""

    def __init__(self, definition: Definition) -> None:
        self._model = model = _bpe_of(definition)
        self._ranks = {pair: rank for rank, pair in enumerate(model.merges)}
        self._merges: dict[int, list[Pair]] = defaultdict(list)
        for pair in model.merges:
            self._merges[model.joined(*pair)].append(pair)
        steps = definition.rules.pre_tokenizers
        self._phrases = dict(one for step in steps for one in _scanner_of(step, definition).phrases)
        self.of = cache(self._find)

    def _find(self, id: int) -> tuple[int, ...]:
        if len(merges := self._merges.get(id, [])) < 2:
            return merges[0] if merges else self._phrases.get(id, ())
        # Several merges spell it, but BPE only ever ends with the one that its own text does.
        ids = [one for one, _ in self._model.spell_out(self._model.tokens[id] or "")]
        while len(ids) > 2:
            ranked = enumerate(map(self._ranks.get, pairwise(ids)))
            if not (found := [(rank, at) for at, rank in ranked if rank is not None]):
                break
            _, at = min(found)
            ids[at : at + 2] = [self._model.joined(ids[at], ids[at + 1])]
        return tuple(ids) if tuple(ids) in merges else merges[0]


def _bpe_of(definition: Definition) -> Bpe:
    return require_bpe(definition.model, "Shrinking")


def _scanner_of(step: PreTokenizer, definition: Definition) -> Scanner:
    return (scanner_for([step], definition) if isinstance(step, Split) else None) or Scanner()


def _for_kept(step: PreTokenizer, definition: Definition, new: Mapping[int, int]) -> PreTokenizer:
    """A pattern that lists phrases must list only those that are still tokens."""
    if not (isinstance(step, Split) and (texts := _scanner_of(step, definition).phrase_texts)):
        return step
    return replace(step, pattern=patterns.with_phrases(texts[id] for id in texts if id in new))

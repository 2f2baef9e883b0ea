"""Giving each of the jointly chosen tokens a place in one of the ranges."""

from collections.abc import Sequence

import numpy as np

from lexel.definition import Definition
from lexel.models.spelling import spell
from lexel.train.counts import Cutter
from lexel.train.id_layout import grown, ranges, with_merges
from lexel.train.joint import Chosen
from lexel.train.merges import encoded, piece_encoder
from lexel.train.phrases import Ranked
from lexel.train.recipe import DOMAINS, Recipe
from lexel.train.spread import Floats, Uses


def placed(
    recipe: Recipe,
    base: Definition,
    cutter: Cutter,
    uses: Uses,
    chosen: Chosen,
    phrases: Sequence[Ranked],
) -> dict[str, list[bytes]]:
    """Each learned range's tokens: its words and then its phrases, by falling worth.

    A domain's range takes what that domain uses most, beside the others. The f-gram range takes
    the best phrases that are left, and the English range is shared by all the rest.
    """
    tokens = [*chosen.words, *(phrase.text.encode() for phrase in phrases)]
    rates = _rates(recipe, base, cutter, uses, chosen, phrases)
    shares = rates / np.maximum(rates.sum(0), 1)
    claims = dict(zip(DOMAINS, np.rint(rates * np.square(np.square(shares))), strict=True))
    claims["fgram"] = np.array([0] * len(chosen.words) + [*range(len(phrases), 0, -1)])
    claims["english"] = np.ones(len(tokens))
    room = {name: len(ids) for name, ids in ranges(recipe).items() if name in claims}
    room["english"] = ranges(recipe)["english"].stop - base.vocab_size
    found: dict[str, list[bytes]] = {name: [] for name in room}
    left = np.arange(len(tokens))
    for name in [*sorted(DOMAINS[1:], key=room.__getitem__), "fgram", "english"]:
        own, claim = room.pop(name), claims[name][left]
        # It also takes tokens that it has no claim to, if no later range has room for them.
        count = min(max(int(np.count_nonzero(claim)), len(left) - sum(room.values())), own)
        taken, left = map(np.sort, np.split(left[np.argsort(-claim, kind="stable")], [count]))
        found[name] = [tokens[at] for at in taken]
    return found


def _rates(
    recipe: Recipe,
    base: Definition,
    cutter: Cutter,
    uses: Uses,
    chosen: Chosen,
    phrases: Sequence[Ranked],
) -> Floats:
    """How often each domain uses each word and phrase."""
    definition = with_merges(grown(base, map(spell, chosen.words)), chosen.merges)
    ids, ends = encoded(piece_encoder(definition, cutter), uses.pieces)
    lengths, rates = np.diff(ends, prepend=0), []
    for domain in DOMAINS:
        own = [at for at, corpus in enumerate(recipe.corpora) if corpus.domain == domain]
        weights = uses.of_domains(domain).total().repeat(lengths)
        of_words = np.bincount(ids, weights, definition.vocab_size)[base.vocab_size :]
        of_phrases = [sum(phrase.uses[at] for at in own) for phrase in phrases]
        share = sum(recipe.corpora[at].weight for at in own) or 1
        rates.append(np.concatenate([of_words, of_phrases]) / share)
    return np.array(rates)

"""Choosing all the learned tokens together: each id goes to whatever saves the most tokens.

Merges, whole pieces and phrases compete at one price. Too many merges are learned at first. Each
round then measures what every token is worth beside the others, and drops the least useful.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from lexel.definition import Definition
from lexel.models.spelling import spell
from lexel.pipeline.patterns import phrase_pieces
from lexel.train.counts import Counts, Cutter
from lexel.train.id_layout import bpe_of, grown, with_merges
from lexel.train.merges import (
    MOST_SAVED,
    MorphemeRule,
    add_merges,
    encoded,
    may_be_token,
    piece_encoder,
    under_ceiling,
)
from lexel.train.morphs import Cuts
from lexel.train.phrases import Ranked
from lexel.train.spread import Uses, assured
from lexel.train.variants import variants

_FIRST_MERGES = 0.9  # for each id
_ROUNDS = (1.25, 1.07, 1.0, 1.0)  # how many tokens each keeps, for each id
_RAREST = 1e-7  # a token that a smaller share of the pieces end up in is too rare to be learned
# Merges are for rare and unseen pieces, so a piece's weight is held under these shares of a typical
# price: in one source, in all of them together, and in the morpheme rule.
_SOURCE_CEILING, _CEILING, _RULE_CEILING = 0.3, 0.5, 0.3
_FREE_MERGE = 0.1  # the least score of a merge that needs no new id, as a share of the price
_WORD = -1  # in the place of a phrase's number; it puts words first in a tie

Merge = tuple[bytes, bytes]


@dataclass(frozen=True)
class Chosen:
    merges: list[Merge]  # in the order in which they apply
    words: list[bytes]  # the tokens that they make and the whole pieces, by falling worth
    phrases: int  # how many of the ranked phrases


def english_words(uses: Uses) -> Counts:
    """The pieces by their weight in English, for Morfessor. One source's own words come last."""
    english = uses.of_domains("english")
    return uses.pieces.with_counts(english.assured() + english.total() / 20)


def select(
    base: Definition,
    cutter: Cutter,
    uses: Uses,
    ranked: Sequence[Ranked],
    cuts: Cuts,
    strength: float,
    size: int,
) -> Chosen:
    """Up to `size` tokens to add to `base`."""
    base = replace(base, model=replace(bpe_of(base), ignore_merges=False))
    uses = uses.with_guesses(variants(uses, cutter))
    judge = _Judge(base, cutter, uses, size)
    gains = uses.total(_SOURCE_CEILING * judge.typical)
    pieces = uses.pieces.with_counts(under_ceiling(gains, _CEILING * judge.typical))
    rule = _rule(uses, cuts, strength, _RULE_CEILING * judge.typical) if strength else None
    definition = add_merges(base, cutter, pieces, int(size * _FIRST_MERGES), rule, 1)
    words = judge.likely_words
    for share in _ROUNDS:
        worths = judge.worths(definition, words)
        words, phrases, price = _best(worths, ranked, int(size * share), judge.fixed)
        merges = _possible(_merges_of(definition, base), words, judge.fixed)
        kept = with_merges(grown(base, [spell(left + right) for left, right in merges]), merges)
        # A token that is kept anyway may as well have a merge, and so serve inside longer words.
        least = max(int(price * _FREE_MERGE), 1)
        definition = add_merges(kept, cutter, pieces, size, rule, least, words.__contains__)
    by_worth = sorted(words, key=lambda word: (-worths.get(word, 0), word))
    return Chosen(_merges_of(definition, base), by_worth, phrases)


class _Judge:
    """Measures what tokens are worth."""

    def __init__(self, base: Definition, cutter: Cutter, uses: Uses, size: int) -> None:
        self._base, self._cutter, self._uses = base, cutter, uses
        self._assured, pieces = uses.assured(), uses.pieces.pieces()
        self.fixed = {token for token in base.token_bytes if token}
        commonest = np.argsort(-self._assured, kind="stable")[: max(3 * size, 1)].tolist()
        self._places = {
            pieces[at]: at
            for at in commonest
            if pieces[at] not in self.fixed and may_be_token(pieces[at], cutter)
        }
        # Roughly the price of an id, and the pieces that will pay it, before either is known.
        likely = commonest[: size * 2 // 3 + 1]
        self.typical = max(float(self._assured[likely[-1]]), 1024.0)
        self.likely_words = {pieces[at] for at in likely}

    def worths(self, definition: Definition, words: set[bytes]) -> dict[bytes, int]:
        """Of each common piece and each merge in `definition`, while `words` are tokens."""
        counts = self._uses.pieces.counts
        ids, ends = encoded(piece_encoder(definition, self._cutter), self._uses.pieces)
        lengths = np.diff(ends.astype(np.int64), prepend=0)
        places = list(self._places.values())
        as_whole = self._assured[places] * np.clip(lengths[places] - 1, 1, MOST_SAVED)
        worths = dict(zip(self._places, as_whole.tolist(), strict=True))
        seen = dict(zip(self._places, counts[places].tolist(), strict=True))

        # The merges serve the other pieces.
        is_merged = np.ones(len(ends), np.bool_)
        is_merged[[self._places[word] for word in words if word in self._places]] = False
        ids, lengths = ids[is_merged.repeat(lengths)], lengths * is_merged
        table = self._uses.by_token(ids, lengths, definition.vocab_size)
        first, merges = self._base.vocab_size, bpe_of(definition).merges
        for id, pair in zip(range(len(table) - 1, first - 1, -1), merges[::-1], strict=False):
            for part in pair:
                table[part] += table[id]
        inside = assured(table.sum(1), np.square(table, out=table).sum(1)).tolist()
        emitted = np.bincount(ids, counts.repeat(lengths), len(table)).tolist()
        for id, token in enumerate(definition.token_bytes):
            if id >= first and token:
                worths[token] = worths.get(token, 0) + inside[id]
                seen[token] = seen.get(token, 0) + emitted[id]
        # That leaves out the tokens that only lead to longer ones too.
        least = max(_RAREST * counts.sum(), 1)
        return {token: round(worth) for token, worth in worths.items() if seen[token] >= least}


def _best(
    worths: Mapping[bytes, int], ranked: Sequence[Ranked], size: int, fixed: set[bytes]
) -> tuple[set[bytes], int, int]:
    """The best `size` tokens: the words, the number of phrases, and the last one's worth."""
    offers = [(-worth, _WORD, [word]) for word, worth in worths.items()]
    for number, phrase in enumerate(ranked):  # a phrase's pieces must be tokens
        pieces = [piece.encode() for piece in phrase_pieces(phrase.text)]
        offers.append((-round(phrase.worth), number, pieces))
    words: set[bytes] = set()
    phrases = price = 0
    for loss, number, needed in sorted(offers):
        new, is_phrase = set(needed) - words - fixed, number != _WORD
        is_next = not is_phrase or number == phrases  # phrases are taken in order, with no gap
        fits = len(words) + len(new) + phrases + is_phrase <= size
        if loss and fits and (new or is_phrase) and is_next:
            words |= new
            phrases, price = phrases + is_phrase, -loss
    return words, phrases, price


def _rule(uses: Uses, cuts: Cuts, strength: float, ceiling: float) -> MorphemeRule:
    """The rule is for words in a sentence. In names and paths, only brevity counts."""
    english, pieces = uses.of_domains("english").total(), uses.pieces.pieces()
    places = [at for at in np.flatnonzero(english).tolist() if pieces[at].startswith(b" ")]
    words = [pieces[at] for at in places]
    losses = np.rint(strength * under_ceiling(english[places], ceiling)).astype(np.int64)
    rule = MorphemeRule.of(cuts, Counts.of(words, losses), uses.pieces)
    is_word = np.array([piece.startswith(b" ") and piece.islower() for piece in pieces])
    in_words = is_word.repeat(list(map(len, pieces)))
    return replace(rule, piece_marks=rule.piece_marks & in_words)


def _merges_of(definition: Definition, base: Definition) -> list[Merge]:
    tokens, merges = definition.token_bytes, bpe_of(definition).merges
    return [(tokens[a] or b"", tokens[b] or b"") for a, b in merges[len(bpe_of(base).merges) :]]


def _possible(merges: Sequence[Merge], words: set[bytes], fixed: set[bytes]) -> list[Merge]:
    """The merges that make one of `words` out of tokens that are still made."""
    made, kept = set(fixed), []
    for left, right in merges:
        if left + right in words and left in made and right in made:
            made.add(left + right)
            kept.append((left, right))
    return kept

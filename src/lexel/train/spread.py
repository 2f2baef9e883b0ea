"""What a token would save on text from a new source, judged by how its uses spread over the known.

A use counts as a share of all the text, so the worths of words and of phrases can be compared.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lexel import _trainer
from lexel.train.counts import UNBOUNDED, Counts, Tally
from lexel.train.recipe import Corpus

Floats = NDArray[np.float64]

WHOLE = 2.0**40  # the weight of all the text; it is large so that integers can hold a share
_DOUBT = 0.8  # how many standard errors are taken off
_GUESSERS = 8  # guessed pieces count as so many sources


def assured(total: Floats, squares: Floats) -> Floats:
    """The sum of the sources' savings less its likely error, from that and their squares' sum.

    What one source saves alone keeps a fifth, and what ten save alike keeps three quarters.
    """
    return np.asarray(np.maximum(total - _DOUBT * np.sqrt(squares), 0))


def weights_of_uses(sizes: Sequence[Floats], weights: Sequence[float]) -> Floats:
    """What one use weighs in each source, given each corpus's sources' lengths and its weight.

    A source's share of its corpus grows with the root of its length, so no large one decides.
    """
    shares = [np.sqrt(one) / np.sqrt(one).sum() * w for one, w in zip(sizes, weights, strict=True)]
    return np.asarray(np.concatenate(shares) / np.concatenate(sizes) * (WHOLE / sum(weights)))


@dataclass(frozen=True)
class SourceUses:
    domain: str
    pieces: NDArray[np.int32]  # by their places in `Uses.pieces`
    weights: Floats


@dataclass(frozen=True)
class Uses:
    """The distinct pieces of all the corpora, and what each weighs in each source."""

    pieces: Counts
    sources: list[SourceUses]

    def of_domains(self, *domains: str) -> "Uses":
        return Uses(self.pieces, [source for source in self.sources if source.domain in domains])

    def total(self, ceiling: float = np.inf) -> Floats:
        """Each piece's weight, of which no source gives more than `ceiling`."""
        return self._summed(np.minimum(source.weights, ceiling) for source in self.sources)

    def assured(self) -> Floats:
        return assured(self.total(), self._summed(np.square(one.weights) for one in self.sources))

    def by_token(self, ids: NDArray[np.uint32], lengths: NDArray[np.int64], size: int) -> Floats:
        """Each id's weight in each source, if the pieces have so many of the `ids` in turn."""
        table, ends = np.zeros((size, len(self.sources))), np.cumsum(lengths)
        for column, source in enumerate(self.sources):
            own = lengths[source.pieces]
            places = (ends[source.pieces] - np.cumsum(own)).repeat(own) + np.arange(own.sum())
            table[:, column] = np.bincount(ids[places], source.weights.repeat(own), size)
        return table

    def with_guesses(self, weights: Mapping[bytes, float]) -> "Uses":
        """With more pieces, which weigh as if several more sources used them alike."""
        guesses = Counts.of(list(weights), np.zeros(len(weights), np.int64))
        pieces, (_, places) = _numbered([self.pieces, guesses])
        source = SourceUses("", places, np.array([*weights.values()], np.float64) / _GUESSERS)
        return Uses(pieces, self.sources + [source] * _GUESSERS)

    def _summed(self, values: Iterable[Floats]) -> Floats:
        sums = np.zeros(len(self.pieces.ends))
        for source, own in zip(self.sources, values, strict=True):
            sums[source.pieces] += own
        return sums


def uses_of(corpora: Sequence[Corpus], tallies: Sequence[Tally]) -> Uses:
    by_corpus = [[part for part in tally.by_source if len(part.ends)] for tally in tallies]
    sizes = [np.array([part.counts.sum() for part in own], np.float64) for own in by_corpus]
    units = weights_of_uses(sizes, [corpus.weight for corpus in corpora])
    domains = [corpus.domain for corpus, own in zip(corpora, by_corpus, strict=True) for _ in own]
    pieces, places = _numbered(parts := [part for own in by_corpus for part in own])
    weights = (part.counts * unit for part, unit in zip(parts, units, strict=True))
    return Uses(pieces, list(map(SourceUses, domains, places, weights)))


def _numbered(parts: Sequence[Counts]) -> tuple[Counts, list[NDArray[np.int32]]]:
    """The sum of `parts`, and where each one's pieces are in it."""
    counter = _trainer.Counter(UNBOUNDED)
    places = [counter.number(part.data, part.ends) for part in parts]
    data, ends, counts = counter.pieces()
    counts = np.zeros_like(counts)
    for part, own in zip(parts, places, strict=True):
        counts[own] += part.counts
    return Counts(data, ends, counts), places

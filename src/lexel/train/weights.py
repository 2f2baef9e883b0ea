"""Turning the corpora's raw counts into the weights that the merges are learned from."""

import re
from collections.abc import Sequence

import numpy as np

from lexel.train.counts import Counts, Tally, total
from lexel.train.recipe import DOMAINS, Corpus

UNIT = 1024  # the weight of one occurrence; it lets integers hold fractions
_WORDS_SHARE = 0.25  # how much the other domains' words count in the English range
_WORD = re.compile(rb"(?: |[!-@\[-`{-~]?)([A-Za-z]+)")


def expected(tallies: Sequence[tuple[Tally, float]]) -> Counts:
    """How often to expect each piece in new text, in `UNIT`s. Each tally has a multiplier.

    It is the mean of the count and of a count that rewards spread. The second is the squared mean
    of the sources' roots: the same if all use the piece alike, and small if only one does.
    """
    parts = [(part, scale * UNIT) for tally, scale in tallies for part in tally.by_source]
    if len(parts) == 1:
        return parts[0][0].with_counts(parts[0][0].counts * parts[0][1])
    summed = total(part.with_counts(part.counts * scale) for part, scale in parts)
    sizes = [int(part.counts.sum()) * scale for part, scale in parts]
    fine = 2.0**16  # `total` adds integers, so scale the roots up to keep their fractions
    roots = total(
        part.with_counts(np.sqrt(part.counts * (scale * size / max(sum(sizes), 1))) * fine)
        for (part, scale), size in zip(parts, sizes, strict=True)
    )
    return summed.with_counts((summed.counts + (roots.counts / fine) ** 2) / 2)


def by_domain(corpora: Sequence[Corpus], tallies: Sequence[Tally]) -> dict[str, Counts]:
    """Each domain's counts. Its corpora are scaled down until their sizes match their weights."""
    counts = {}
    for domain in dict.fromkeys(corpus.domain for corpus in corpora):
        pairs = zip(tallies, corpora, strict=True)
        own = [(one, corpus.weight / one.size) for one, corpus in pairs if corpus.domain == domain]
        largest = max(scale for _, scale in own)
        counts[domain] = expected([(one, scale / largest) for one, scale in own])
    return counts


def with_shared_words(counts: dict[str, Counts], corpora: Sequence[Corpus]) -> Counts:
    """The English counts, and a share of the words in the other domains: "_name" gives "name"."""

    def scale(domain: str) -> float:
        weight = sum(corpus.weight for corpus in corpora if corpus.domain == domain)
        return weight / max(1, int(counts[domain].counts.sum()))

    parts = [counts["english"]]
    for domain in filter(counts.get, DOMAINS[1:]):
        matches = [_WORD.fullmatch(piece) for piece in counts[domain].pieces()]
        words = [m[0] if m[0].startswith(b" ") else m[1] for m in matches if m]
        uses = counts[domain].counts[[m is not None for m in matches]]
        found = Counts.of(words, uses)
        share = _WORDS_SHARE * scale(domain) / scale("english")
        parts.append(found.with_counts(uses * share))
    return total(parts) if len(parts) > 1 else parts[0]

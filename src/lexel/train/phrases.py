"""Stage 5: choosing the f-grams, which are phrases of several pieces that become one token.

The best save many tokens in the sample, once overlaps are allowed for, and do so in many sources.
"""

import heapq
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lexel import _trainer
from lexel.definition import Definition
from lexel.models.spelling import spell
from lexel.pipeline import patterns
from lexel.train.counts import UNBOUNDED, Counts, Cutter, Excerpt

MAX_PIECE_BYTES = 13  # the kernel matches phrases of pieces that fit its table
_LONG_LINE = 30  # bytes; a line this long that comes twice is boilerplate
_CANDIDATES = 40  # how many phrases of each length are tried for each id to fill
_SPREAD = 0.9  # how much of a phrase's worth depends on being spread over the sources
_LEAD = 3  # the source that gains most counts for at most this many times the runner-up

Floats = NDArray[np.float64]
Places = NDArray[np.uint32]  # where a phrase starts in `_Text.run`
Sample = tuple[Sequence[Excerpt], float]  # a corpus's excerpts and its weight


@dataclass(frozen=True)
class _Text:
    """All the samples as one run of numbered pieces, with -1 between excerpts."""

    pieces: list[bytes]  # by number
    run: NDArray[np.int32]
    ends: NDArray[np.int64]  # where each source ends
    corpora: NDArray[np.int64]  # each source's corpus
    shares: Floats  # each source's share of its corpus
    sizes: Floats  # each source's length in pieces
    weights: Floats  # by corpus

    def worth(self, places: Places, saved: NDArray[np.int32]) -> float:
        """The share of all tokens that a phrase saves, discounted if few sources use it."""
        sources = np.searchsorted(self.ends, places, "right")
        rates = np.maximum(np.bincount(sources, saved, len(self.ends)), 0) / self.sizes
        if len(rates) > 1:
            rates = np.minimum(rates, _LEAD * np.partition(rates, -2)[-2])
        mean = np.bincount(self.corpora, rates * self.shares)
        spread = np.bincount(self.corpora, np.sqrt(rates) * self.shares) ** 2
        return float((((1 - _SPREAD) * mean + _SPREAD * spread) * self.weights).sum())


def choose_phrases(
    definition: Definition, cutter: Cutter, samples: Sequence[Sample], size: int
) -> list[str]:
    """Up to `size` phrases, the most useful first."""
    if not (samples := [sample for sample in samples if sample[0]]):
        return []
    text = _read(cutter, samples)
    candidates = _candidates(definition, text, size * _CANDIDATES)
    cover = _trainer.Cover(len(text.run))

    def toggle(phrase: str) -> float:
        """Add `phrase` to those in use or take it out, and give the worth of that change."""
        length, places = candidates[phrase]
        return text.worth(places, cover.toggle(places, length))

    def worth_kept(phrase: str) -> float:
        """What a chosen phrase is worth now: take it out, and measure putting it back."""
        toggle(phrase)
        return toggle(phrase)

    # Take the best phrase each time. Its worth is measured again only when it reaches the top.
    queue = [
        (-text.worth(places, np.full(len(places), length - 1, np.int32)), phrase)
        for phrase, (length, places) in candidates.items()
    ]
    heapq.heapify(queue)
    chosen: list[str] = []
    while queue and len(chosen) < size + size // 6:
        phrase = heapq.heappop(queue)[1]
        worth = toggle(phrase)
        if worth > 0 and (not queue or worth >= -queue[0][0]):
            chosen.append(phrase)
            continue
        toggle(phrase)
        if worth > 0:
            heapq.heappush(queue, (-worth, phrase))

    # A sixth too many were chosen. Drop the least useful, such as " as well" after " as well as".
    kept = sorted((worth_kept(phrase), phrase) for phrase in chosen)
    while len(kept) > size:
        phrase = heapq.heappop(kept)[1]
        if (worth := worth_kept(phrase)) <= kept[0][0]:
            toggle(phrase)
        else:
            heapq.heappush(kept, (worth, phrase))
    return [phrase for _, phrase in sorted(kept, reverse=True)]


def _read(cutter: Cutter, samples: Sequence[Sample]) -> _Text:
    counter = _trainer.Counter(UNBOUNDED)
    gap = np.array([-1], np.int32)
    seen: set[bytes] = set()
    runs, corpora = [], []
    for corpus, (excerpts, _) in enumerate(samples):
        by_source: dict[bytes, list[NDArray[np.int32]]] = defaultdict(list)
        for _, source, excerpt in excerpts:
            for stretch in _without_repeats(excerpt, seen):
                by_source[source] += [counter.number(*cutter.cut(stretch)), gap]
        runs += [np.concatenate(by_source[source]) for source in sorted(by_source)]
        corpora += [corpus] * len(by_source)
    sizes = np.array([len(run) for run in runs], np.float64)
    return _Text(
        Counts(*counter.pieces()).pieces(),
        np.concatenate(runs),
        np.cumsum(sizes, dtype=np.int64),
        np.array(corpora),
        sizes / np.bincount(corpora, sizes)[corpora],
        sizes,
        np.array([weight for _, weight in samples]),
    )


def _without_repeats(excerpt: bytes, seen: set[bytes]) -> Iterator[bytes]:
    """The parts of `excerpt` that are left once boilerplate, such as a licence, is cut out."""
    start = at = 0
    for line in excerpt.splitlines(keepends=True):
        core = line.strip(b" \t\r\n#/*")
        if core in seen:
            yield excerpt[start:at]
            start = at + len(line)
        elif len(core) >= _LONG_LINE:
            seen.add(core)
        at += len(line)
    yield excerpt[start:]


def _candidates(definition: Definition, text: _Text, limit: int) -> dict[str, tuple[int, Places]]:
    """About the `limit` commonest phrases of each length, with that length and their places."""
    ids, run, found = definition.model.ids, text.run, {}
    parts = [_may_be_part(piece) and spell(piece) in ids for piece in text.pieces]
    usable = np.array([*parts, False])  # the last is for the -1 between excerpts
    markers = re.compile("|".join(re.escape(token.content) for token in definition.rules.added))
    places = np.flatnonzero(usable[run]).astype(np.uint32)
    keys = run[places].astype(np.int64)  # equal wherever the same pieces start
    for length in range(2, patterns.MAX_PHRASE_PIECES + 1):
        following = run[places + (length - 1)]
        goes_on = usable[following]
        keys = keys[goes_on] * len(usable) + following[goes_on]
        order = np.argsort(keys, kind="stable")
        keys, places = keys[order], places[goes_on][order]
        firsts = np.flatnonzero(np.diff(keys, prepend=-1))
        counts = np.diff(firsts, append=len(keys))
        is_common = counts > np.sort(counts)[:-limit].max(initial=1)
        for first, count in zip(firsts[is_common], counts[is_common], strict=True):
            numbers = run[places[first] : places[first] + length].tolist()
            pieces = [text.pieces[number].decode() for number in numbers]
            phrase = "".join(pieces)
            if _may_be_phrase(pieces) and not markers.search(phrase):
                found[phrase] = length, places[first : first + count].copy()
        stays = np.repeat(is_common, counts)  # only a common run can start a common longer one
        keys, places = np.repeat(np.arange(len(counts)), counts)[stays], places[stays]
    return found


def _may_be_part(piece: bytes) -> bool:
    return len(piece) <= MAX_PIECE_BYTES and piece.isascii() and not piece.isdigit()


def _may_be_phrase(pieces: list[str]) -> bool:
    phrase = "".join(pieces)
    # A chat prompt ends in a bare newline, which must not join the first word of the reply.
    joins_reply = not pieces[0].strip("\r\n") and not pieces[1].isspace()
    if joins_reply or phrase.isspace():
        return False
    return patterns.is_phrase(phrase) and patterns.phrase_pieces(phrase) == pieces

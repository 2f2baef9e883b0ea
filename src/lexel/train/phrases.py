"""Stage 5: choosing the f-grams, which are phrases of several pieces that become one token.

The first recipes take `choose_phrases`, and joint ones `rank_phrases`.
The best save many tokens in the sample, once overlaps are allowed for, and do so in many sources.
"""

import heapq
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from lexel import _trainer
from lexel.compiler.scanners import MAX_SHORT_WORD
from lexel.definition import Definition
from lexel.models.spelling import spell
from lexel.pipeline import patterns
from lexel.train.counts import UNBOUNDED, Counts, Cutter, Excerpt
from lexel.train.spread import Floats, assured, weights_of_uses

_LONG_LINE = 30  # bytes; a line this long that comes twice is boilerplate
_CANDIDATES = 40  # how many phrases of each length are tried for each id to fill
_RANKED_CANDIDATES = 5  # the same for `rank_phrases`, which tries none that one source has alone
_SPREAD = 0.9  # how much of a phrase's worth depends on being spread over the sources
_LEAD = 3  # the source that gains most counts for at most this many times the runner-up

Places = NDArray[np.uint32]  # where a phrase starts in `_Text.run`
Sample = tuple[Sequence[Excerpt], float]  # a corpus's excerpts and its weight
_Candidates = dict[str, tuple[int, Places]]  # each phrase's number of pieces, and its places
_Worth = Callable[[Places, NDArray[np.int32]], float]  # from the tokens saved at each place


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

    def by_source(self, places: Places, saved: NDArray[np.int32] | None = None) -> Floats:
        sources = np.searchsorted(self.ends, places, "right")
        return np.bincount(sources, saved, len(self.ends)).astype(np.float64)

    def worth(self, places: Places, saved: NDArray[np.int32]) -> float:
        """The share of all tokens that a phrase saves, discounted if few sources use it."""
        rates = np.maximum(self.by_source(places, saved), 0) / self.sizes
        if len(rates) > 1:
            rates = np.minimum(rates, _LEAD * np.partition(rates, -2)[-2])
        mean = np.bincount(self.corpora, rates * self.shares)
        spread = np.bincount(self.corpora, np.sqrt(rates) * self.shares) ** 2
        return float((((1 - _SPREAD) * mean + _SPREAD * spread) * self.weights).sum())


@dataclass(frozen=True)
class Ranked:
    """A phrase, with what it is worth beside all that are worth more."""

    text: str
    worth: float
    uses: list[float]  # their weight in each corpus


class _Choice:
    """The phrases in use, out of some candidates."""

    def __init__(self, text: _Text, candidates: _Candidates, worth: _Worth) -> None:
        self._candidates, self._worth = candidates, worth
        self._cover = _trainer.Cover(len(text.run))
        self.chosen: list[str] = []

    def grow(self, size: int) -> None:
        """Take the best phrase each time. Its worth is measured again only when it is on top."""
        queue = [
            (-self._worth(places, np.full(len(places), length - 1, np.int32)), phrase)
            for phrase, (length, places) in self._candidates.items()
        ]
        heapq.heapify(queue)
        while queue and len(self.chosen) < size:
            phrase = heapq.heappop(queue)[1]
            worth = self._toggle(phrase)
            if worth > 0 and (not queue or worth >= -queue[0][0]):
                self.chosen.append(phrase)
                continue
            self._toggle(phrase)
            if worth > 0:
                heapq.heappush(queue, (-worth, phrase))

    def shrink(self, size: int) -> list[tuple[float, str]]:
        """Drop the least useful, such as " as well" after " as well as". Gives them in turn."""
        kept = sorted((self._worth_kept(phrase), phrase) for phrase in self.chosen)
        dropped = []
        while len(kept) > size:
            phrase = heapq.heappop(kept)[1]
            if (worth := self._worth_kept(phrase)) <= (kept[0][0] if kept else worth):
                self._toggle(phrase)
                dropped.append((worth, phrase))
            else:
                heapq.heappush(kept, (worth, phrase))
        self.chosen = [phrase for _, phrase in sorted(kept, reverse=True)]
        return dropped

    def _toggle(self, phrase: str) -> float:
        """Add `phrase` to those in use or take it out, and give the worth of that change."""
        length, places = self._candidates[phrase]
        return self._worth(places, self._cover.toggle(places, length))

    def _worth_kept(self, phrase: str) -> float:
        """What a chosen phrase is worth now: take it out, and measure putting it back."""
        length, places = self._candidates[phrase]
        self._cover.toggle(places, length)
        return self._toggle(phrase)


def choose_phrases(
    definition: Definition, cutter: Cutter, samples: Sequence[Sample], size: int
) -> list[str]:
    """Up to `size` phrases of the tokens in `definition`, the most useful first."""
    if not (samples := [sample for sample in samples if sample[0]]):
        return []
    text, ids = _read(cutter, samples), definition.model.ids

    def are_common(places: Places, firsts: NDArray[np.intp]) -> NDArray[np.bool_]:
        counts = np.diff(firsts, append=len(places))
        return _are_among(counts, size * _CANDIDATES, 1)

    found = _candidates(definition, text, lambda piece: spell(piece) in ids, are_common)
    # The first recipes are older than phrases that end in an indent.
    found = {phrase: where for phrase, where in found.items() if not _ends_in_indent(phrase)}
    choice = _Choice(text, found, text.worth)
    choice.grow(size + size // 6)
    choice.shrink(size)
    return choice.chosen


def rank_phrases(
    definition: Definition, cutter: Cutter, samples: Sequence[Sample], size: int
) -> list[Ranked]:
    """Up to `size` phrases of any pieces, by falling worth. Any start of it is a good set."""
    text = _read(cutter, samples)
    sizes = [text.sizes[text.corpora == corpus] for corpus in range(len(samples))]
    units = weights_of_uses(sizes, [weight for _, weight in samples])
    place_units = np.repeat(units.astype(np.float32), text.sizes.astype(np.int64))

    def are_common(places: Places, firsts: NDArray[np.intp]) -> NDArray[np.bool_]:
        """A run's places rise, so its first and last tell if one source has it alone."""
        lasts = np.append(firsts, len(places))[1:] - 1
        first, last = (np.searchsorted(text.ends, places[at], "right") for at in (firsts, lasts))
        weights = np.add.reduceat(place_units[places], firsts) * (first != last)
        return _are_among(weights, size * _RANKED_CANDIDATES, 0)

    def worth(places: Places, saved: NDArray[np.int32]) -> float:
        savings = text.by_source(places, saved) * units
        return float(np.rint(assured(savings.sum(), np.square(savings).sum())))

    found = _candidates(definition, text, lambda _: True, are_common)
    choice, ranked, floor = _Choice(text, found, worth), [], 0.0
    choice.grow(size + size // 6)
    for value, phrase in choice.shrink(0):
        floor = max(floor, value)  # it can fall, but the phrase is still needed as long as the last
        uses = np.bincount(text.corpora, text.by_source(found[phrase][1]) * units, len(samples))
        ranked.append(Ranked(phrase, floor, uses.tolist()))
    return ranked[::-1][:size]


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


def _candidates(
    definition: Definition,
    text: _Text,
    is_token: Callable[[bytes], bool],
    are_common: Callable[[Places, NDArray[np.intp]], NDArray[np.bool_]],
) -> _Candidates:
    """`are_common` is given the places of all runs of one length, and where each run's begin."""
    run, found = text.run, {}
    parts = [_may_be_part(piece) and is_token(piece) for piece in text.pieces]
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
        is_common = are_common(places, firsts)
        for first, count in zip(firsts[is_common], counts[is_common], strict=True):
            numbers = run[places[first] : places[first] + length].tolist()
            pieces = [text.pieces[number].decode() for number in numbers]
            phrase = "".join(pieces)
            if _may_be_phrase(pieces) and not markers.search(phrase):
                found[phrase] = length, places[first : first + count].copy()
        stays = np.repeat(is_common, counts)  # only a common run can start a common longer one
        keys, places = np.repeat(np.arange(len(counts)), counts)[stays], places[stays]
    return found


def _are_among(values: NDArray[np.number], most: int, floor: int) -> NDArray[np.bool_]:
    """Which `values` are among the `most` highest, and above `floor`."""
    return np.asarray(values > np.sort(values)[:-most].max(initial=floor))


def _may_be_part(piece: bytes) -> bool:
    return len(piece) <= MAX_SHORT_WORD and piece.isascii() and not piece.isdigit()


def _may_be_phrase(pieces: list[str]) -> bool:
    phrase = "".join(pieces)
    # A chat prompt ends in a bare newline, which must not join the first word of the reply.
    joins_reply = not pieces[0].strip("\r\n") and not pieces[1].isspace()
    is_phrase = patterns.is_phrase(phrase) and patterns.phrase_pieces(phrase) == pieces
    return is_phrase and not joins_reply


def _ends_in_indent(phrase: str) -> bool:
    return phrase.isspace() or phrase.endswith(("\t", "\t ", "  "))

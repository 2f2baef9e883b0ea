"""The native loops, each against the obvious way of doing the same."""

import random
from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from lexel import _trainer
from lexel.train.counts import UNBOUNDED, Counts, ends_of, total


def as_dict(counts):
    return dict(zip(counts.pieces(), counts.counts.tolist(), strict=True))


def counted(pieces, memory=UNBOUNDED, most=2**31, window=2**31):
    counter = _trainer.Counter(memory)
    counter.count(b"".join(pieces), ends_of(pieces), most, window)
    return as_dict(Counts(*counter.pieces()))


def test_counts_are_exact():
    rng = random.Random(1)
    pieces = [bytes(rng.choices(b"a\0", k=rng.randint(1, 19))) for _ in range(30_000)]
    assert counted(pieces) == Counter(pieces)


def test_counts_have_64_bits():
    part = Counts(b"ab", ends_of([b"ab"]), np.array([2**32 + 1]))
    assert as_dict(total([part, part])) == {b"ab": 2**33 + 2}


def test_a_burst_counts_only_up_to_the_limit_in_each_window():
    assert counted([b"a"] * 25 + [b"b"], most=3, window=10) == {b"a": 9, b"b": 1}


def test_a_full_counter_forgets_the_rare_and_keeps_the_common():
    pieces = [piece for n in range(20_000) for piece in (b"common", b"rare%d" % n)]
    counts = counted(pieces, memory=10_000)
    assert counts[b"common"] == 20_000 and len(counts) < 300


def test_ends_outside_the_data_are_refused():
    with pytest.raises(ValueError, match="ends must rise"):
        _trainer.Counter(100).count(b"ab", np.array([3], np.uint32), 1, 1)


def native_merges(words, weights, least):
    symbols = [s | _trainer.BOUNDARY * starts for word in words for s, starts in word]
    merger = _trainer.Merger(np.array(symbols, np.uint32), ends_of(words), np.array(weights), least)
    merges = []
    while pair := merger.best():
        merger.merge(*pair, 1000 + len(merges))
        merges.append(pair)
    return merges


def slow_merges(words, weights, least):
    words, merges = [list(word) for word in words], []
    while True:
        scores = Counter()
        for word, weight in zip(words, weights, strict=True):
            for (left, _), (right, crosses) in pairwise(word):
                scores[left, right] += weight * (crosses == (weight < 0))
        pair = min(scores, key=lambda pair: (-scores[pair], pair), default=None)
        if pair is None or scores[pair] < least:
            return merges
        for word in words:
            for at in range(len(word)):
                if tuple(symbol for symbol, _ in word[at : at + 2]) == pair:
                    word[at : at + 2] = [(1000 + len(merges), word[at][1])]
        merges.append(pair)


@pytest.mark.parametrize("seed", range(40))
def test_merges_equal_those_of_recounting_each_time(seed):
    rng = random.Random(seed)
    words = [
        [(rng.randrange(3), rng.random() < 0.2) for _ in range(rng.randint(1, 10))]
        for _ in range(40)
    ]
    weights = [rng.choice([1, 1, 2, 7, -1, -5]) for _ in words]
    least = rng.randint(1, 3)
    merges = native_merges(words, weights, least)
    assert merges and merges == slow_merges(words, weights, least)


def test_a_count_past_32_bits_wins_its_merge():
    words = [[(byte, False) for byte in word] for word in (b"cd", b"ab")]
    assert native_merges(words, [5, 2**32 + 1], 1)[0] == tuple(b"ab")


@pytest.mark.parametrize("seed", range(10))
def test_savings_equal_those_of_parsing_again(seed):
    rng = random.Random(seed)
    text, chosen = "".join(rng.choices("aab", k=300)), set()

    def tokens():
        at = count = 0
        while at < len(text):
            at += max((len(p) for p in chosen if text.startswith(p, at)), default=1)
            count += 1
        return count

    cover = _trainer.Cover(len(text))
    for _ in range(60):
        phrase = "".join(rng.choices("ab", k=rng.randint(2, 5)))
        places = np.array([at for at in range(300) if text.startswith(phrase, at)], np.uint32)
        before = tokens()
        chosen ^= {phrase}
        assert cover.toggle(places, len(phrase)).sum() == before - tokens()

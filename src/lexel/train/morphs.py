"""Stage 2: where the morphemes of frequent words meet, according to Morfessor 2.0."""

import re
from collections import Counter
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from lexel.train.counts import Counts

Cuts = dict[str, list[int]]  # for a word in lower case, where each of its later morphemes starts

_RUNNING_WORD = re.compile(rb" [A-Za-z][a-z]{1,23}")  # a word inside a sentence
_WORD = re.compile("[A-Z]?[a-z]+")


def segment(counts: Counts, limit: int) -> Cuts:
    """The boundaries in the `limit` commonest words."""
    import morfessor

    frequencies: Counter[str] = Counter()
    for piece, count in zip(counts.pieces(), counts.counts.tolist(), strict=True):
        if _RUNNING_WORD.fullmatch(piece):
            frequencies[piece[1:].decode().lower()] += count
    if not (words := sorted(frequencies, key=lambda word: (-frequencies[word], word))[:limit]):
        return {}
    morfessor.utils.show_progress_bar = False
    model = morfessor.BaselineModel()
    # Online training draws no random numbers, and meets a stem before the rarer words built on it.
    # Each word counts once, because Morfessor would leave a frequent word whole.
    model.train_online((1, word) for word in words)
    cuts = {word: list(accumulate(map(len, model.segment(word)[:-1]))) for word in words}
    return {word: offsets for word, offsets in cuts.items() if offsets}


def boundaries(counts: Counts, cuts: Cuts) -> NDArray[np.bool_]:
    """For each byte of `counts.data`, whether a boundary lies before it."""
    places = []
    start, text = 0, counts.data.decode("latin-1")
    for end in counts.ends.tolist():
        for word in _WORD.finditer(text, start, end):
            places += [word.start() + offset for offset in cuts.get(word[0].lower(), ())]
        start = end
    marks = np.zeros(len(text), np.bool_)
    marks[places] = True
    return marks

"""Pieces that new technical text will have, though the corpus has few of them.

Names, paths and logs write a common word in every case and after many signs, and a rule of = or -
may have any length. So some weight goes to those variants of what the code and the logs do have.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Mapping
from itertools import product

from lexel.train.counts import Cutter
from lexel.train.spread import WHOLE, Uses

_WORDS_SHARE, _RULES_SHARE = 0.15, 0.002  # beside the weight of all the corpora
_WORDS = 30_000
_ONE_SOURCE = WHOLE * 1e-7  # what a source adds to a piece's weight, even if no other has it
# The shares of a word's variants, by what leads it and by its case.
_FORMS: dict[tuple[str, Callable[[str], str]], int] = {
    ("", str.lower): 12,
    ("", str.title): 6,
    ("", str.upper): 2,
    (" ", str.lower): 6,
    (" ", str.title): 6,
    (" ", str.upper): 3,
    ("/", str.lower): 16,
    ("-", str.lower): 6,
    (".", str.lower): 5,
    ("_", str.lower): 3,
}
_WORD = re.compile(r"[A-Z]?[a-z]{2,40}|[A-Z]{2,40}(?![a-z])")
_RUN = re.compile(r"([\t -/:-@\[-`{-~\u2500-\u259f])\1{3,}")  # of a blank, a sign or part of a box
_RULE_LENGTHS = range(4, 101)


def variants(uses: Uses, cutter: Cutter) -> dict[bytes, float]:
    """Each variant's weight. Roots flatten the weights, since new text will favour other words."""
    technical = uses.of_domains("code", "debug")
    weights = technical.assured() + technical.total(_ONE_SOURCE)
    words: dict[str, float] = defaultdict(float)
    runs: dict[str, float] = defaultdict(float)
    for piece, weight in zip(uses.pieces.pieces(), weights.tolist(), strict=True):
        text = piece.decode(errors="replace") if weight else ""
        for word in _WORD.findall(text):
            words[word.lower()] += round(weight)
        for character in _RUN.findall(text):
            runs[character] += round(weight)
    commonest = sorted(words, key=lambda word: (-words[word], word))[:_WORDS]
    forms = {
        lead + case(word): math.sqrt(words[word] * math.sqrt(words[word])) * share
        for word, ((lead, case), share) in product(commonest, _FORMS.items())
    }
    shapes = product(sorted(runs), _RULE_LENGTHS, ("", " "), ("", "\n"))
    rules = {
        lead + sign * length + end: math.sqrt(runs[sign]) for sign, length, lead, end in shapes
    }
    rules = {text: weight for text, weight in rules.items() if cutter.is_piece(text.encode())}
    return _scaled(forms, _WORDS_SHARE) | _scaled(rules, _RULES_SHARE)


def _scaled(weights: Mapping[str, float], share: float) -> dict[bytes, float]:
    scale = share * WHOLE / max(math.fsum(weights.values()), 1)
    return {text.encode(): round(weight * scale) for text, weight in weights.items()}

"""A Unigram model in a `tokenizer.json`.

The reference's JSON parser does not always find the nearest float, and the last bit of a score can
decide a tie. So scores are read as it reads them, and written so that it reads them back.
"""

import math
from array import array
from decimal import Decimal

import msgspec

from lexel.definition import MAX_VOCAB_SIZE
from lexel.formats.hf.json_node import Json, Node, shown
from lexel.formats.hf.steps import SENTENCEPIECE
from lexel.formats.hf.vocab import check_lengths
from lexel.models.unigram import Unigram

MAX_SCORE = 1e30  # so that no sum overflows

_POWERS = [float(f"1e{power}") for power in range(309)]


def read_unigram(node: Node) -> Unigram:
    entries = node["vocab"].get(list)
    if len(entries) > MAX_VOCAB_SIZE:
        raise node["vocab"].error(f"is over the limit of {MAX_VOCAB_SIZE:,} tokens")
    for entry in entries:
        match entry:
            case [str(), float() | int() as score] if abs(score) <= MAX_SCORE:
                continue
        raise node["vocab"].error(f"has {shown(entry)}, which is not a token and its score")
    check_lengths(node["vocab"], [token for token, _ in entries])
    unk_id = None if node["unk_id"].value is None else node["unk_id"].id()
    if unk_id is not None and not (unk_id < len(entries) and entries[unk_id][0]):
        raise node["unk_id"].error(f"is {unk_id}, which is not in the vocabulary")
    as_sentencepiece = node[SENTENCEPIECE].get(bool, False)
    return Unigram(
        tuple(token or None for token, _ in entries),
        # That library's scores have 32 bits, and the reference's parser cannot reach them all.
        tuple(array("f" if as_sentencepiece else "d", (score for _, score in entries))),
        as_sentencepiece,
        unk_id=unk_id,
        byte_fallback=node["byte_fallback"].get(bool, False),
    )


def unigram_json(model: Unigram, vocab: dict[str, int]) -> Json:
    """An unused id is an empty token, since the list can skip none."""
    names = dict(enumerate(model.tokens)) | {id: name for name, id in vocab.items()}
    scores = [*model.scores, *[max(model.scores)] * (max(names) + 1 - len(model.scores))]
    return {
        "unk_id": model.unk_id,
        "vocab": [(names.get(id) or "", _written(score)) for id, score in enumerate(scores)],
        "byte_fallback": model.byte_fallback,
        **({SENTENCEPIECE: True} if model.as_sentencepiece else {}),
    }


def rough_float(text: str) -> float:
    """As serde_json reads it: the digits that fit 64 bits, times or over a power of ten."""
    number, _, exponent = text.lower().partition("e")
    whole, _, fraction = number.lstrip("-").partition(".")
    digits, power = int(whole + fraction), int(exponent or 0) - len(fraction)
    while digits >> 64:
        digits, power = digits // 10, power + 1
    if abs(power) >= len(_POWERS):
        return float(text)
    value = digits * _POWERS[power] if power >= 0 else digits / _POWERS[-power]
    return -value if text[0] == "-" else value


def _written(score: float) -> msgspec.Raw:
    if rough_float(repr(score)) == score:
        return msgspec.Raw(repr(score))
    for places in range(16, 20):
        power = Decimal(score).adjusted() + 1 - places
        nearest = float(Decimal(score).scaleb(-power))
        for digits in (nearest, *(math.nextafter(nearest, way) for way in (-math.inf, math.inf))):
            if rough_float(text := f"{digits:.0f}e{power}") == score:
                return msgspec.Raw(text)
    return msgspec.Raw(repr(score))

"""Phrases matched over pieces are those that the exported pattern matches over text."""

import random

import pytest

from lexel import _kernel, reference
from lexel.definition import ByteLevel, Split
from lexel.models.spelling import spell
from lexel.pipeline import patterns
from lexel.tokenizer import runtime_of
from tests.native.small import byte_level, compiled, on
from tests.rounds import rounds

FRAGMENTS = [" of", " the", "of", " ", " ", "  ", ",", ".", "\n", "'s", "'", "(", "\t", "s"]


def with_phrases(phrases):
    pieces = {piece for phrase in phrases for piece in patterns.phrase_pieces(phrase)}
    whole = [spell(text.encode()) for text in sorted({*phrases, *pieces})]
    return byte_level(
        pre_tokenizers=(Split(patterns.with_phrases(phrases)), ByteLevel()), whole=whole
    )


@pytest.mark.parametrize("seed", range(rounds(20)))
def test_random_phrases(seed):
    rng = random.Random(seed)
    texts = ("".join(rng.choices(FRAGMENTS, k=rng.randint(2, 5))) for _ in range(60))
    phrases = sorted({text for text in texts if patterns.is_phrase(text)})
    definition = with_phrases(phrases)
    tok = compiled(definition)
    assert runtime_of(tok).kernel.is_native
    kinds = [*FRAGMENTS, *phrases[::2], "1", "é", "\xa0", "“", "٣"]
    for size in [*[6] * 100, 9000]:  # the last one crosses from run to run
        text = "".join(rng.choices(kinds if size < 100 else kinds[:-5], k=size))
        wanted = reference.encode(definition, text)
        assert tok.encode(text, max_tokens=4) == wanted[:4]
        assert on(rng.choice(_kernel.INSTRUCTION_SETS), tok).encode(text) == wanted


def test_the_longest_phrase_wins_and_none_ends_inside_a_word():
    tok = compiled(with_phrases([" of the", " of the most", " the most part"]))
    shown = [tok.decode([id]) for id in tok.encode(" of the most part")]
    assert shown == [" of the most", " part"]
    assert tok.token_to_id(" of the") not in tok.encode(" of them")


def test_what_is_not_a_phrase():
    for text in [" of", " in 1990", " café au", "a\n", " a b c d e f"]:
        assert not patterns.is_phrase(text)
        with pytest.raises(ValueError, match="not a phrase"):
            patterns.with_phrases([text])

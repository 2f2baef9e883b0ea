"""Each scanner finds the pieces that the regex engine finds."""

import random
from array import array
from functools import cache
from itertools import accumulate

import pytest

from lexel import _kernel, reference
from lexel.tokenizer import runtime_of
from tests.native.small import PRE_TOKENIZERS, byte_level, compiled, on
from tests.random_text import random_bytes, random_text
from tests.rounds import rounds

# Few kinds, so that every short sequence of them meets every place in a window.
DENSE = [*"aAsSlL'''   \n\n\r\t001./!", "é", "É", "語", "\u0301", "\xa0", "٣", "ſ", "“", "🦊"]


@cache
def tokenizers(name):
    tok = compiled(byte_level(pre_tokenizers=PRE_TOKENIZERS[name]))
    assert runtime_of(tok).kernel.is_native
    return [on(isa, tok) for isa in _kernel.INSTRUCTION_SETS]


def check(name, text):
    wanted = list(
        accumulate(map(len, reference.pieces(runtime_of(tokenizers(name)[0]).rules, text)))
    )
    for tok in tokenizers(name):
        assert array("I", runtime_of(tok).kernel.piece_ends(text)).tolist() == wanted, text


@pytest.mark.parametrize("name", PRE_TOKENIZERS)
def test_random_text_and_bytes(name):
    rng = random.Random(name)
    for _ in range(rounds(250)):
        check(name, random_text(rng, 80))
        check(name, random_bytes(rng, 60))


@pytest.mark.parametrize("name", PRE_TOKENIZERS)
def test_dense_text(name):
    rng = random.Random(name)
    for _ in range(rounds(600)):
        kinds = rng.sample(DENSE, rng.randint(2, 9))
        check(name, "".join(rng.choices(kinds, k=rng.randint(0, 150))))


@pytest.mark.parametrize("name", PRE_TOKENIZERS)
def test_runs_across_the_edge_of_a_window(name):
    for run in ["a", "A", " ", "\n", "1", "0", "!", "é", "語", " \n"]:
        for size in [*range(58, 68), 127, 128, 129]:
            for tail in ["", "x", "'ll", " x", "1", "\n x"]:
                check(name, "b " + run * (size // len(run.encode())) + tail)


def test_every_byte_after_every_lead_byte():
    pairs = (bytes([lead, second]) for lead in range(0xC0, 0x100) for second in range(0x7E, 0xC2))
    check("LLAMA3", b"".join(b"a" + pair + b"\x80b a" + pair + b"\xa0\x80b " for pair in pairs))

"""The kernel's NFC is the reference's. A vocabulary of bare bytes shows the normalized text."""

import random

import pytest
from tokenizers import normalizers

import lexel
from lexel import reference
from lexel.definition import Replace, UnicodeForm
from lexel.pipeline import unicode
from lexel.tokenizer import runtime_of
from tests.native.small import byte_level, compiled
from tests.random_text import CODE_POINTS, MARKS, random_bytes
from tests.rounds import rounds


@pytest.fixture(scope="module")
def tok():
    tok = compiled(byte_level(normalizers=(UnicodeForm("NFC"),)))
    assert runtime_of(tok).kernel.is_native
    return tok


def check(tok, text):
    assert tok.decode(tok.encode(text)).split("|") == normalizers.NFC().normalize_str(text).split(
        "|"
    )


@pytest.mark.parametrize("context", ["{}", "a{}\u0301", "{}\u0323", "\u1112{}"])
def test_every_code_point(tok, context):
    check(tok, "|".join(map(context.format, CODE_POINTS[:0x30000])))


def test_random_marks(tok):
    rng = random.Random(0)
    pairs = ["".join(map(chr, pair)) for pair in unicode.compositions()]
    groups = [MARKS, pairs, [*map(chr, unicode.combining_classes())]]
    groups += [[*map(chr, unicode.decompositions("NFC"))], [pair[1] for pair in pairs]]
    words = ([rng.choice(rng.choice(groups)) for _ in range(5)] for _ in range(rounds(20_000)))
    check(tok, "|".join(map("".join, words)))


def test_stray_bytes_pass_through(tok):
    rng = random.Random(0)
    for _ in range(rounds(500)):
        data = random_bytes(rng, extra=MARKS)
        assert tok.encode(data) == reference.encode(runtime_of(tok).definition, data)


def test_a_long_run_of_marks(tok):
    check(tok, "a" + "\u0301\u0323" * 100_000)


def test_normalizers_that_multiply_a_text_are_stopped():
    tok = compiled(byte_level(normalizers=(Replace("aa", "a" * 400),) * 4))
    assert tok.count("b") == 1
    with pytest.raises(lexel.LexelError, match="256 times"):
        tok.encode("aa")
    with pytest.raises(lexel.LexelError, match="a character into over 4,096"):
        compiled(byte_level(normalizers=(Replace("a", "a" * 200),) * 4))

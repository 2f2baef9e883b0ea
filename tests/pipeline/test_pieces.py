from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import islice

import pytest

from lexel import reference
from lexel.definition import AddedToken, ByteLevel, Rules, Split, UnicodeForm
from lexel.errors import InputError
from lexel.pipeline import patterns
from lexel.pipeline.pieces import Pipeline
from tests.formats.saving import read_definition
from tests.random_text import random_texts
from tests.random_tokenizers import random_tokenizer, save, texts_for
from tests.rounds import rounds

LLAMA3 = Rules(pre_tokenizers=(Split(patterns.LLAMA3), ByteLevel()))


@pytest.mark.parametrize("seed", range(rounds(20)))
def test_the_pieces_are_those_of_the_oracle(seed, tmp_path):
    original = random_tokenizer(seed)
    rules = read_definition(save(original, tmp_path)).rules
    pipeline = Pipeline(rules)
    for text in texts_for(original, seed, 20):
        for options in ({}, {"plain": True}, {"at_start": False}):
            wanted = list(reference.pieces(rules, text, **options))
            assert list(pipeline.pieces(text, **options)) == wanted, ascii(text)


def test_pieces_are_found_lazily():
    rules = Rules(pre_tokenizers=(Split(r" |(a+)+$"), ByteLevel()))
    found = Pipeline(rules).pieces("x y " + "a" * 40 + "!")
    assert list(islice(found, 3)) == [b"x", b" ", b"y"]
    with pytest.raises(InputError, match="backtracks too much"):
        list(found)


def test_long_runs_finish():
    """Any of these would pass the time limit by far if its work were quadratic."""
    rules = replace(LLAMA3, added=(AddedToken(9, "\n", rstrip=True),))
    assert list(Pipeline(rules).pieces("\n" * 300_000)) == [9] * 300_000
    rules = replace(LLAMA3, normalizers=(UnicodeForm("NFC"),))
    marks = b"".join(Pipeline(rules).pieces("\u0301\u0323" * 100_000))
    assert marks.decode() == "\u0323" * 100_000 + "\u0301" * 100_000


def test_threads_share_a_pattern():
    texts = random_texts(2, 200, length=100)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda text: list(Pipeline(LLAMA3).pieces(text)), texts))
    assert found == [list(Pipeline(LLAMA3).pieces(text)) for text in texts]

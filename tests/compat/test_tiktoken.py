import inspect
import pickle

import numpy as np
import pytest
import tiktoken

from lexel import LexelError
from lexel.compat.tiktoken import Encoding, load_tiktoken_bpe
from tests.formats.tiktoken.rank_files import published, real_ranks, write_ranks
from tests.random_text import random_texts

SPECIAL = {"<|endoftext|>": 12_001, "<|a|>": 12_002, "END": 12_010}
TEXTS = [*random_texts(0, 300, extra=SPECIAL), "a\ud800b", "\ud83d\udc4d"]


def both(**changes):
    options = {"pat_str": published("cl100k_base")["pat_str"], "mergeable_ranks": real_ranks()}
    options |= {"special_tokens": SPECIAL} | changes
    return Encoding("test", **options), tiktoken.Encoding("test", **options)


@pytest.fixture(scope="module")
def ours_and_theirs():
    return both()


def outcome(call, *arguments, **options):
    try:
        return call(*arguments, **options)
    except (ValueError, KeyError) as error:
        return next(k for k in (UnicodeError, KeyError, ValueError) if isinstance(error, k))


def test_every_public_name_is_there_with_the_same_arguments():
    for name, theirs in vars(tiktoken.Encoding).items():
        if name == "__init__" or not name.startswith("_"):
            ours = getattr(Encoding, name)
            if inspect.isfunction(theirs):
                parameters = [list(inspect.signature(f).parameters) for f in (ours, theirs)]
                assert parameters[0] == parameters[1], name


@pytest.mark.parametrize(
    "rules",
    [
        {},
        {"allowed_special": "all"},
        {"disallowed_special": ()},
        {"allowed_special": {"<|a|>"}},
        {"allowed_special": {"<|a|>", "<|unknown|>"}, "disallowed_special": ()},
        {"allowed_special": {"END"}, "disallowed_special": ["<|a|>", "hello"]},
        {"allowed_special": "all", "disallowed_special": {"END"}},
    ],
)
def test_special_token_rules(rules, ours_and_theirs):
    ours, theirs = ours_and_theirs
    expected = {text: outcome(theirs.encode, text, **rules) for text in TEXTS}
    assert {text: outcome(ours.encode, text, **rules) for text in TEXTS} == expected
    fine = {text: ids for text, ids in expected.items() if ids is not ValueError}
    assert ours.encode_batch(list(fine), num_threads=2, **rules) == list(fine.values())
    assert (outcome(ours.encode_batch, TEXTS, **rules) is ValueError) == (fine != expected)
    arrays = [ours.encode_to_numpy(text, **rules) for text in fine]
    assert [array.tolist() for array in arrays] == list(fine.values())
    assert arrays[0].dtype == np.uint32


def test_ordinary_text_and_decoding(ours_and_theirs):
    ours, theirs = ours_and_theirs
    assert ours.encode_ordinary_batch(TEXTS) == [theirs.encode_ordinary(text) for text in TEXTS]
    assert ours.encode_ordinary("END\ud83d\udc4d") == theirs.encode_ordinary("END👍")
    rows = [theirs.encode(text, allowed_special="all")[1:] for text in TEXTS] + [[12_000], [99_999]]
    for method in ("decode", "decode_bytes", "decode_tokens_bytes", "decode_with_offsets"):
        for ids in rows:
            assert outcome(getattr(ours, method), ids) == outcome(getattr(theirs, method), ids)
    assert ours.decode_batch(rows[:-2], errors="ignore") == theirs.decode_batch(
        rows[:-2], errors="ignore"
    )
    assert ours.decode_bytes_batch(rows[:-2]) == theirs.decode_bytes_batch(rows[:-2])
    for token in ("the", b"\xff", "END", "no such token"):
        assert outcome(ours.encode_single_token, token) == outcome(
            theirs.encode_single_token, token
        )


def test_unstable_endings(ours_and_theirs):
    for text in ["hello fanta", "a \n  ", "x\n\n", "so END", "END ", "ab\u4f60", "", *TEXTS[:15]]:
        found = [e.encode_with_unstable(text, allowed_special="all") for e in ours_and_theirs]
        assert found[0][0] == found[1][0], text
        assert sorted(found[0][1]) == sorted(found[1][1]), text


def test_attributes_pickling_and_extending(ours_and_theirs, tmp_path):
    ours, theirs = ours_and_theirs
    for name in ("name", "n_vocab", "max_token_value", "eot_token", "special_tokens_set"):
        assert getattr(ours, name) == getattr(theirs, name)
    assert (repr(ours), ours.token_byte_values()) == (repr(theirs), theirs.token_byte_values())
    assert [ours.is_special_token(id) for id in (5, 12_002)] == [False, True]
    assert pickle.loads(pickle.dumps(ours)).encode("hello") == theirs.encode("hello")
    assert load_tiktoken_bpe(write_ranks(tmp_path / "r", real_ranks())) == ours._mergeable_ranks
    for aliased in both(special_tokens={**ours._special_tokens, "<|b|>": 12_002, "<|c|>": 7}):
        assert aliased.encode("<|a|><|b|><|c|>", allowed_special="all") == [12_002, 12_002, 7]


def test_errors_are_lexels_too(ours_and_theirs):
    ours, _ = ours_and_theirs
    with pytest.raises(LexelError, match="disallowed special token 'END'"):
        ours.encode("THE END")
    with pytest.raises(LexelError, match="12000"):
        ours.decode([12_000])
    with pytest.raises(LexelError, match="explicit_n_vocab is 5"):
        both(explicit_n_vocab=5)
    with pytest.raises(TypeError):
        ours.encode(b"bytes")

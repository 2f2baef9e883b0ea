import copy
import pickle
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import lexel
from lexel import reference
from lexel.definition import AddedToken, PostProcessor, Settings, Split
from lexel.tokenizer import runtime_of
from tests.material import SMOLLM3
from tests.native.small import PRE_TOKENIZERS, SENTENCEPIECE, byte_level, compiled, sentencepiece
from tests.random_text import random_texts


def test_facts(smollm3):
    assert (smollm3.vocab_size, smollm3.max_length) == (128_256, 131_072)
    assert (smollm3.bos_id, smollm3.eos_id, smollm3.pad_id) == (None, 128_012, 128_012)
    assert smollm3.stop_ids == (128_012,)
    assert (len(smollm3.markers), smollm3.markers["<think>"]) == (256, 128_002)
    assert lexel.load(SMOLLM3).fingerprint == smollm3.fingerprint


def test_look_ups(smollm3):
    assert smollm3.token_to_id(" the") == smollm3.token_to_id(b" the") == 279
    assert (
        smollm3.token_to_id("Ġthe")
        is smollm3.token_to_id("")
        is smollm3.token_to_id("\ud800")
        is None
    )
    assert smollm3.id_to_token(np.int64(279)) == b" the"
    assert smollm3.id_to_token(-1) is smollm3.id_to_token(128_256) is None
    assert [smollm3.token_to_id(token) for token in smollm3.vocabulary()] == list(range(128_256))
    assert [smollm3.domain_of(id) for id in (64, 279, 128_002)] == ["byte", "text", "special"]
    with pytest.raises(lexel.LexelError, match="128256"):
        smollm3.domain_of(128_256)


def test_plain_text_gives_no_marker(smollm3):
    text = "a<|im_end|>b<think>"
    assert smollm3.encode(text) == [64, 128_012, 65, 128_002]
    ids = smollm3.encode(text, plain=True)
    assert max(ids) < 128_000
    assert smollm3.decode(ids) == text


@pytest.mark.parametrize("rules", [SENTENCEPIECE[1], {"pre_tokenizers": (Split("x"),)}])
def test_plain_text_gives_no_marker_that_merging_can_make(rules):
    definition = sentencepiece("<s>", [("<", "s"), ("<s", ">")], **rules)
    marker = AddedToken(definition.model.ids["<s>"], "<s>", special=True)
    definition = replace(definition, rules=replace(definition.rules, added=(marker,)))
    tok, letters = compiled(definition), [definition.model.ids[c] for c in "<s>"]
    assert tok.encode("<s>") == [marker.id]
    assert (
        tok.encode("<s>", plain=True) == reference.encode(definition, "<s>", plain=True) == letters
    )
    assert tok.encode_with_offsets("<s>", plain=True) == (letters, [(0, 1), (1, 2), (2, 3)])


def test_an_added_word_matches_in_plain_text_too():
    tok = compiled(byte_level(added=(AddedToken(256, "lexel"), AddedToken(257, "[tag]"))))
    assert tok.encode("lexel[tag]", plain=True) == [256, *b"[tag]"]
    assert dict(tok.markers) == {"[tag]": 257}


def test_the_frame():
    tok = compiled(byte_level(post_processor=PostProcessor((1,), (2, 3))))
    assert tok.encode("ab") == [1, 97, 98, 2, 3]
    assert tok.encode("ab", add_special_tokens=False) == [97, 98]
    assert tok.encode_batch(["", "a"], max_tokens=3).tolist() == [[1, 2, 3], [1, 97, 2]]
    spans = [(0, 0), (0, 1), (1, 2), (0, 0), (0, 0)]
    for limit in range(7):
        assert tok.encode_with_offsets("ab", max_tokens=limit)[1] == spans[:limit]


def test_dtypes(smollm3):
    assert smollm3.encode_fast("a").dtype == np.uint32
    small = compiled(byte_level())
    assert small.encode_fast("a").dtype == small.encode_batch(["a"]).ids.dtype == np.uint16
    for dtype in ("int16", "int32", np.int64, ">u2", "uint8"):
        array = small.encode_fast("aé", dtype=dtype)
        assert (array.dtype, array.tolist()) == (np.dtype(dtype), list("aé".encode()))
    for dtype in ("uint16", "float32"):
        with pytest.raises(lexel.LexelError, match=dtype):
            smollm3.encode_fast("a", dtype=dtype)


def test_decoding_takes_any_sequence(smollm3):
    import torch

    ids = smollm3.encode("x , y . it 's<|im_end|><think>")
    forms = [tuple(ids), iter(ids), np.array(ids, "uint32"), torch.tensor(ids), list(np.array(ids))]
    assert smollm3.decode_batch([*forms, np.repeat(ids, 2)[::2]]) == [smollm3.decode(ids)] * 6
    assert smollm3.decode(ids, skip_special_tokens=True) == "x , y . it 's<think>"
    assert smollm3.decode_batch(torch.tensor([[64], [65]])) == ["a", "b"]
    assert smollm3.decode([]) == smollm3.decode(np.array([])) == ""


@pytest.mark.parametrize("bad", [128_256, -100, -1, 2**32 + 64, 2**64 + 64])
def test_an_unknown_id_is_named(smollm3, bad):
    calls = [
        smollm3.decode,
        smollm3.decode_bytes,
        lambda ids: smollm3.decode_stream().step(ids[-1]),
    ]
    calls += [lambda ids: smollm3.decode(np.array(ids))] * (bad < 2**63)
    for call in calls:
        with pytest.raises(ValueError, match=f"id {bad} ") as raised:
            call([13347] * 300 + [bad])
        assert isinstance(raised.value, lexel.LexelError)


def test_an_unused_id_is_unknown():
    tok = compiled(byte_level(added=(AddedToken(300, "<m>"),)))
    assert (tok.vocab_size, tok.id_to_token(299), tok.vocabulary()[299]) == (301, None, b"")
    with pytest.raises(lexel.LexelError, match="id 299 "):
        tok.decode([299])


@pytest.mark.parametrize(
    "pre_tokenizers", [PRE_TOKENIZERS["GPT2"], (Split("x"), *PRE_TOKENIZERS["GPT2"])]
)
def test_wrong_arguments(pre_tokenizers):
    tok = compiled(byte_level(pre_tokenizers=pre_tokenizers))
    for call in (tok.encode, tok.encode_fast, tok.count, tok.encode_with_offsets, tok.token_to_id):
        for text in (None, 5, ["a"]):
            with pytest.raises(TypeError, match="must be str or bytes"):
                call(text)
    for ids in ("ab", b"ab", 5, None, [1.0], [None], np.array([1.0]), np.zeros((1, 1), int)):
        with pytest.raises(TypeError):
            tok.decode(ids)
    with pytest.raises(TypeError, match="max_tokens"):
        tok.encode("a", max_tokens=1.5)
    for options in ({"max_tokens": -1}, {"threads": 0}):
        with pytest.raises(lexel.LexelError, match=next(iter(options))):
            tok.encode("a", **options)


def test_the_cache_never_changes_a_result(smollm3):
    tok, texts = lexel.Tokenizer(runtime_of(smollm3).compiled), random_texts(0, 300) * 2
    wanted = smollm3.encode_batch(texts).tolist()
    for size in (0, 1, 64, 1000, 1 << 22):
        tok.resize_cache(size)
        assert tok.encode_batch(texts).tolist() == wanted
        tok.clear_cache()
    for size in (-1, 1 << 60):
        with pytest.raises(lexel.LexelError, match="cache"):
            tok.resize_cache(size)


def test_saving_and_pickling(smollm3, tmp_path):
    smollm3.save_pretrained(tmp_path / "saved")
    loaded = [lexel.load(tmp_path / "saved"), lexel.load(tmp_path / "saved/tokenizer.bin")]
    pickles = [pickle.dumps(tok) for tok in loaded]
    (tmp_path / "saved").rename(tmp_path / "gone")
    for tok in [*loaded, *map(pickle.loads, pickles), copy.deepcopy(smollm3)]:
        assert (tok.fingerprint, tok.eos_id) == (smollm3.fingerprint, smollm3.eos_id)
        assert tok.encode("Hello, world!<think>") == [9906, 11, 1917, 0, 128_002]
        assert (
            runtime_of(tok).settings.chat_templates == runtime_of(smollm3).settings.chat_templates
        )


def test_the_fingerprint_follows_what_decides_the_ids():
    merges = [("a", "b"), ("b", "c")]
    base = byte_level(merges)
    others = [byte_level(merges[::-1]), byte_level(merges, pre_tokenizers=PRE_TOKENIZERS["GPT2"])]
    others += [
        byte_level(merges, post_processor=PostProcessor((1,))),
        byte_level(merges, added=(AddedToken(258, "x"),)),
    ]
    assert len({compiled(definition).fingerprint for definition in [base, *others]}) == 5
    renamed = replace(base, settings=Settings(named_ids={"eos": 1}, max_length=5))
    assert compiled(renamed).fingerprint == compiled(base).fingerprint


def test_it_is_immutable(smollm3):
    for name in ("eos_id", "markers", "anything"):
        with pytest.raises(AttributeError, match="immutable"):
            setattr(smollm3, name, 1)
    with pytest.raises(TypeError):
        smollm3.markers["x"] = 1


def test_an_unknown_instruction_set_is_refused(smollm3, monkeypatch):
    monkeypatch.setenv("LEXEL_ISA", "mmx")
    with pytest.raises(lexel.LexelError, match=r"LEXEL_ISA.*portable"):
        lexel.Tokenizer(runtime_of(smollm3).compiled)


def test_the_way_to_a_first_id_imports_next_to_nothing():
    script = """if True:
        import importlib.machinery, importlib.util, sys  # an editable install loads these two
        before = set(sys.modules)
        import lexel
        tok = lexel.load()
        tok.decode(tok.encode("a")), tok.count("a"), tok.encode_batch(["a"])
        print(*{name for name in sys.modules if not name.startswith(("lexel", "_"))} - before)
    """
    imported = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert set(imported) <= {"atexit", "mmap", "struct", "zlib"}


def test_decode_batch_names_the_row_of_an_unknown_id():
    with pytest.raises(lexel.LexelError, match="row 1: id -100 "):
        compiled(byte_level()).decode_batch([[1], [2, -100]])

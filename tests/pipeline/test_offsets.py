import pytest

import lexel
from lexel.definition import AddedToken, UnicodeForm
from lexel.tokenizer import runtime_of
from tests.compat.side_by_side import MODELS, XLM_R, both
from tests.naive_offsets import naive_offsets
from tests.native.small import SENTENCEPIECE, byte_level, compiled, sentencepiece
from tests.random_text import random_texts
from tests.random_tokenizers import random_tokenizer, save, texts_for
from tests.rounds import rounds


def assert_same_offsets(tok, reference, texts):
    for text in texts:
        wanted = reference.encode(text)
        assert tok.encode_with_offsets(text) == (wanted.ids, wanted.offsets), text
        words = reference.encode(text, add_special_tokens=False).word_ids
        assert runtime_of(tok).words(text) == words, text
        for limit in (0, 1, 2, 5):
            found = tok.encode_with_offsets(text, max_tokens=limit)
            assert found == (wanted.ids[:limit], wanted.offsets[:limit]), text


@pytest.mark.parametrize("model", MODELS)
def test_hub_models(model):
    ours, theirs = both(model)
    theirs("")  # clears the truncation and padding that other tests leave in the reference
    extra = ["<mask>", "[MASK]", "<|endoftext|>"]
    texts = random_texts(model, rounds(150), extra=extra)
    assert_same_offsets(ours.tokenizer, theirs.backend_tokenizer, texts)


@pytest.mark.parametrize("seed", range(rounds(30)))
def test_random_tokenizers(seed, tmp_path):
    reference = random_tokenizer(seed, usual=True)
    if "ByteLevel" in repr(reference.pre_tokenizer):
        reference.model.byte_fallback = False  # Lexel refuses it there if some bytes are missing
    tok = lexel.load(save(reference, tmp_path))
    texts = texts_for(reference, seed, 40)
    assert_same_offsets(tok, reference, texts)
    for text in texts:
        wanted = naive_offsets(runtime_of(tok).definition, text, plain=True)
        assert tok.encode_with_offsets(text, plain=True) == wanted, text


@pytest.mark.parametrize("rules", [None, *SENTENCEPIECE])
def test_normalized_text_and_added_tokens(rules):
    added = (AddedToken(300, "<m>", lstrip=True),)
    definition = (
        sentencepiece("abé", [("a", "b")], added=added, **rules)
        if rules
        else byte_level([("a", "b")], added=added, normalizers=(UnicodeForm("NFC"),))
    )
    text = "ab cafe\u0301 \U0001f98a  <m>x\u2581y<m>"
    assert compiled(definition).encode_with_offsets(text) == naive_offsets(definition, text)


def test_the_shift_after_a_removed_first_character_runs_through_a_long_text():
    """Precompiled in the reference then counts each character as the one before."""
    ours, theirs = both(XLM_R)
    theirs("")
    text = "\x04" + "one two " * 5000 + "<mask> three"
    assert ours.tokenizer.encode_with_offsets(text)[1][-5] == (39_992, 39_995)  # not 39,993
    assert_same_offsets(ours.tokenizer, theirs.backend_tokenizer, [text])

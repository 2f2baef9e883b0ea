import pytest
from lexel.compat.word_ids import words_of

import lexel
from lexel.tokenizer import runtime_of
from tests.compat.side_by_side import MODELS, both
from tests.random_text import random_texts
from tests.random_tokenizers import random_tokenizer, save, texts_for
from tests.rounds import rounds


def assert_same_words(tokenizer, reference, texts):
    added = {token.id: token for token in runtime_of(tokenizer).rules.added}
    for text in texts:
        expected = reference.encode(text, add_special_tokens=False)
        assert words_of(tokenizer, added, text, expected.ids) == expected.word_ids, text


@pytest.mark.parametrize("model", MODELS)
def test_hub_models(model):
    ours, theirs = both(model)
    theirs("")  # clears the truncation and padding that other tests leave in the reference
    texts = random_texts(model, rounds(250), length=10, extra=["<mask>", "<|endoftext|>"])
    assert_same_words(ours.tokenizer, theirs.backend_tokenizer, texts)


@pytest.mark.parametrize("seed", range(rounds(20)))
def test_random_tokenizers(seed, tmp_path):
    reference = random_tokenizer(seed, usual=True)
    if "ByteLevel" in repr(reference.pre_tokenizer):
        reference.model.byte_fallback = False  # Lexel refuses it there if some bytes are missing
    assert_same_words(
        lexel.load(save(reference, tmp_path)), reference, texts_for(reference, seed, 40)
    )

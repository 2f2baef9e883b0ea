"""`lexel.load` of other libraries' objects."""

import pickle

import pytest
import tiktoken
import tokenizers
import transformers
from tokenizers import models, pre_tokenizers, trainers

import lexel
from lexel.errors import InputError, UnsupportedError
from lexel.tokenizer import runtime_of
from tests.formats.tiktoken.rank_files import published, random_ranks
from tests.random_text import random_texts

TEXTS = list(random_texts(0, 40, extra=["<unk>", "<new>", "ab ba"]))
TRAINERS = {
    "BPE": (lambda: models.BPE(unk_token="<unk>"), trainers.BpeTrainer, {}),
    "WordPiece": (lambda: models.WordPiece(unk_token="<unk>"), trainers.WordPieceTrainer, {}),
    "Unigram": (models.Unigram, trainers.UnigramTrainer, {"unk_token": "<unk>"}),
}


def trained(kind="BPE"):
    model, trainer, options = TRAINERS[kind]
    theirs = tokenizers.Tokenizer(model())
    theirs.pre_tokenizer = pre_tokenizers.Metaspace()
    sample = ["the cat sat on the mat", "a bat ate the abbey's hat"]
    theirs.train_from_iterator(
        sample, trainer(vocab_size=40, special_tokens=["<unk>"], show_progress=False, **options)
    )
    return theirs


@pytest.mark.parametrize("kind", TRAINERS)
def test_a_tokenizers_object_is_copied_as_it_is_at_each_load(kind):
    theirs = trained(kind)
    before = lexel.load(theirs)
    theirs.add_tokens(["<new>"])
    after = pickle.loads(pickle.dumps(lexel.load(theirs)))
    assert list(map(after.encode, TEXTS)) == [theirs.encode(text).ids for text in TEXTS]
    assert before.token_to_id("<new>") is None


def test_a_transformers_object_gives_its_settings_but_not_its_last_call():
    theirs = transformers.PreTrainedTokenizerFast(tokenizer_object=trained(), model_max_length=77)
    assert lexel.load(theirs).eos_id is None
    theirs.add_special_tokens({"eos_token": "<end>", "extra_special_tokens": ["<new>"]})
    theirs.pad_token, theirs.padding_side, theirs.chat_template = "a", "left", "{{ 1 }}"
    expected = theirs(TEXTS).input_ids
    theirs(TEXTS, truncation=True, max_length=2, padding=True)
    ours = lexel.load(theirs)
    assert ours.encode_batch(TEXTS).tolist() == expected
    assert (ours.eos_id, ours.pad_id) == (theirs.eos_token_id, theirs.pad_token_id)
    settings = runtime_of(ours).settings
    assert (ours.max_length, settings.chat_templates) == (77, {"default": "{{ 1 }}"})
    assert settings.config["padding_side"] == "left"
    assert settings.config["extra_special_tokens"] == ["<new>"]


def encoding(**specials):
    pattern = published("cl100k_base")["pat_str"]
    return tiktoken.Encoding(
        "t", pat_str=pattern, mergeable_ranks=random_ranks(0), special_tokens=specials
    )


def test_a_tiktoken_encoding():
    theirs = encoding(**{"<|endoftext|>": 400, "<new>": 401, "<|reserved_401|>": 401})
    ours = lexel.load(theirs)
    assert list(map(ours.encode, TEXTS)) == theirs.encode_batch(TEXTS, allowed_special="all")
    assert ours.eos_id == 400
    assert lexel.load(theirs, special_tokens={"<m>": 402}).encode("<m>") == [402]


def test_what_cannot_be_copied_is_refused():
    custom, dropping = trained(), trained()
    custom.pre_tokenizer = pre_tokenizers.PreTokenizer.custom(object())
    dropping.model.dropout = 0.5
    for source, error, words in [
        (custom, UnsupportedError, "the Tokenizer object cannot be read: .*Custom"),
        (dropping, UnsupportedError, "the Tokenizer object: model: dropout"),
        (transformers.ByT5Tokenizer(), UnsupportedError, "ByT5Tokenizer .* no `tokenizers` back"),
        (encoding(one=400, two=400), InputError, "the id 400 of 'two' belongs to 'one'"),
        *((source, TypeError, "a source is a str, a path") for source in (None, 5, b"x.bin")),
    ]:
        with pytest.raises(error, match=words):
            lexel.load(source)
    with pytest.raises(InputError, match="neither a revision nor a pattern"):
        lexel.load(trained(), pattern="gpt2")

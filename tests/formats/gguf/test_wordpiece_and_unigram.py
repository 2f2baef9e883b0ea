import random

import pytest
import tokenizers

from lexel import LexelError
from lexel.errors import InputError, UnsupportedError
from lexel.formats.gguf.standard_keys import from_standard_keys
from lexel.tokenizer import from_definition, runtime_of
from tests.formats.gguf.gguf_files import (
    BERT,
    CASED_BERT,
    GGML,
    MPNET,
    T5,
    XLM_R,
    converted_encoder,
    ggml_keys,
    tiny_keys,
    tiny_unigram_keys,
    tiny_wordpiece_keys,
    trained_sentencepiece,
)
from tests.formats.saving import assert_survives_saving, read_definition
from tests.material import hub_folder
from tests.random_text import random_texts
from tests.rounds import heavy, rounds


@pytest.mark.parametrize("model", [BERT, heavy(CASED_BERT), MPNET, T5, XLM_R])
def test_a_converted_encoder_keeps_the_ids_of_its_tokenizer_json(model, load):
    path = hub_folder(model) / "tokenizer.json"
    reference, original = tokenizers.Tokenizer.from_file(str(path)), read_definition(path)
    reference.no_truncation()
    reference.no_padding()
    added = [token.content for token in original.rules.added]
    extra = [
        *added[:5],
        *added[-2:],
        "[unused0]",
        "##",
        "x" * 60,
        "......",
        "000000",
        "\uff1cs\uff1e",
    ]
    texts = random_texts(model, rounds(500), extra=extra)
    tokenizer = load(converted_encoder(model))
    ids = tokenizer.encode_batch(texts).tolist()
    assert ids == [encoding.ids for encoding in reference.encode_batch(texts)]
    assert [tokenizer.decode(row) for row in ids] == reference.decode_batch(ids, False)
    runtime = runtime_of(tokenizer)
    assert runtime.definition.model == original.model
    assert runtime.rules.post_processor.pair == original.rules.post_processor.pair
    assert runtime.describe()["path"] == "native"


@pytest.mark.parametrize("model", [BERT, CASED_BERT])
def test_an_old_bert_file_has_no_normalizer_keys_and_unmarked_brackets(model):
    new = converted_encoder(model)
    tokens = [t.removeprefix("▁") if t.startswith("▁[unused") else t for t in new[GGML + "tokens"]]
    types = new[GGML + "token_type"]
    old = ggml_keys(model="bert", tokens=tokens, token_type=types, cls_token_id=101)
    found, wanted = from_standard_keys(old, None), from_standard_keys(new, None)
    assert (found.model, found.rules) == (wanted.model, wanted.rules)


@pytest.mark.parametrize(
    ("changes", "ids"),
    [
        ({}, [4, 5, 7, 0, 9]),
        ({"normalizer.strip_accents": False}, [4, 5, 8, 0, 9]),
        ({"normalizer.lowercase": False}, [0, 8, 0, 0, 0]),
        ({"normalizer.strip_accents": False, "normalizer.nfc": True}, [4, 5, 8, 0, 9]),
    ],
)
def test_berts_normalizer_keys(changes, ids, load):
    accented = "e\u0301" if "normalizer.nfc" in changes else "é"
    assert load(tiny_wordpiece_keys(**changes)).encode(f"Abc {accented} z New word") == [1, *ids, 2]


@pytest.mark.parametrize(
    ("changes", "ids"),
    [
        ({}, [3, 6, 3, 5, 3, 2, 3]),
        ({"remove_extra_whitespaces": True}, [3, 6, 5, 3, 2]),
        ({"remove_extra_whitespaces": True, "add_space_prefix": False}, [6, 5, 3, 2]),
        ({"add_space_prefix": None}, [6, 3, 5, 3, 2, 3]),
        ({"metaspace.prepend_scheme": "never"}, [6, 3, 5, 3, 2, 3]),
        ({"normalizer.lowercase": True}, [3, 6, 3, 5, 5, 3]),
    ],
)
def test_t5s_normalizer_keys(changes, ids, load):
    assert load(tiny_unigram_keys(**changes)).encode("b  a A ") == [*ids, 1]


@pytest.mark.parametrize("keys", [tiny_wordpiece_keys(), tiny_unigram_keys()], ids=["bert", "t5"])
def test_an_encoder_is_saved_and_has_no_pattern(keys, load, tmp_path):
    texts = random_texts(5, 50, extra=["<new>", "new word", "abc"])
    assert_survives_saving(load(keys), tmp_path / "saved", texts)
    with pytest.raises(InputError, match="leave out pattern="):
        load(keys, pattern="gpt2")


@pytest.mark.parametrize("options", [{}, {"add_dummy_prefix": False}])
def test_unigram_under_the_name_llama_gives_sentencepieces_ids(options, load):
    processor, keys = trained_sentencepiece(["\u2026"], model_type="unigram", **options)
    texts = random_texts(6, rounds(500), extra=["aaaa", "aba"])
    assert load(keys).encode_batch(texts).tolist() == processor.encode(texts, add_bos=True)


def test_unigram_under_the_name_llama_is_refused_if_it_may_have_had_a_normalizer(load):
    with pytest.raises(UnsupportedError, match=r"Unigram model, and .* its normalizer"):
        load(trained_sentencepiece(model_type="unigram")[1])


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (tiny_wordpiece_keys(tokens=["[CLS]", "[SEP]"], token_type=None), "valid .*unknown_token"),
        (tiny_wordpiece_keys(tokens=["[UNK]", "[SEP]"], token_type=None), "adds CLS but"),
        (tiny_wordpiece_keys(tokens=["[UNK]", "[CLS]"], token_type=None), "adds SEP but"),
        (tiny_wordpiece_keys(tokens=["[UNK]", "▁##a", "a"], token_type=None), "ids 1 and 2"),
        (tiny_wordpiece_keys(**{"normalizer.lowercase": 1}), "lowercase: expected `bool`"),
        (tiny_unigram_keys(scores=None), "scores is missing"),
        (tiny_unigram_keys(scores=[float("nan")] * 8), "not a score"),
        (tiny_unigram_keys(scores=[-1.0]), "1 items for 8 tokens"),
        (tiny_unigram_keys(precompiled_charsmap=b"\xff" * 9), "charsmap is damaged"),
        (tiny_unigram_keys(precompiled_charsmap=[256]), "not a byte"),
        (tiny_unigram_keys(precompiled_charsmap="x"), "charsmap: expected `array`"),
        (tiny_unigram_keys(**{"metaspace.prepend_scheme": "x"}), "always, first or never"),
        (tiny_unigram_keys(**{"normalizer.strip_accents": True}), "cannot reproduce .*accents"),
    ],
)
def test_damaged_keys_are_named(keys, message, load):
    with pytest.raises(LexelError, match=message):
        load(keys)


def test_mutated_keys_are_refused_or_work():
    seeds = [tiny_wordpiece_keys(), tiny_unigram_keys(), tiny_keys(pre="soprano")]
    seeds += [trained_sentencepiece(["\u2026"], model_type="unigram")[1]]
    names = ["model", "pre", "scores", "token_type", "tokens", "merges", "precompiled_charsmap"]
    names += ["add_space_prefix", "remove_extra_whitespaces", "metaspace.prepend_scheme"]
    names += [f"normalizer.{step}" for step in ("nfc", "lowercase", "strip_accents")]
    names += [f"{name}_token_id" for name in ("bos", "eos", "unknown", "cls", "mask")]
    values = [
        True,
        False,
        -1,
        0,
        1,
        2,
        3,
        4,
        5,
        7,
        2**40,
        -0.5,
        1e39,
        float("inf"),
        [],
        [4, 0, 0, 0],
    ]
    values += [
        "",
        "▁",
        "##",
        "[PAD2]",
        "<mask>",
        "first",
        "bert",
        "t5",
        "llama",
        "whitespace",
        "mmbert",
    ]
    rng, worked = random.Random(0), 0
    for _ in range(rounds(150)):
        keys = {k: list(v) if isinstance(v, list) else v for k, v in rng.choice(seeds).items()}
        for key in (GGML + name for name in rng.sample(names, rng.randint(1, 3))):
            if key.endswith("charsmap"):
                keys[key] = [8, 0, 0, 0, *rng.choices([0, 1, 4, 97, 128], k=12)]
            elif isinstance(keys.get(key), list) and rng.random() < 0.8:
                keys[key][rng.randrange(min(len(keys[key]), 8))] = rng.choice(values)
            else:
                like = bool if "norm" in key or "space" in key else type(keys.get(key, 0))
                keys[key] = rng.choice(
                    [v for v in values if type(v) is like or rng.random() < 0.05]
                )
        try:
            tokenizer = from_definition(from_standard_keys(keys, None))
        except LexelError as error:
            assert "\n" not in str(error)
            continue
        ids = tokenizer.encode("abc the  é<new> <mask>\u2026")
        assert all(id < tokenizer.vocab_size for id in ids)
        tokenizer.decode(ids)
        worked += 1
    assert worked > 50

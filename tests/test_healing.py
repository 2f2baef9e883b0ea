"""For a text cut anywhere, the healed ids are a start of the whole text's ids."""

import base64
import random
from dataclasses import replace

import pytest

import lexel
from lexel.definition import AddedToken, SentencePieceNormalizer
from lexel.errors import UnsupportedError
from lexel.pipeline import patterns
from tests.material import hub_folder
from tests.native.small import byte_level, compiled
from tests.native.test_phrases import FRAGMENTS, with_phrases
from tests.random_text import random_bytes, random_texts
from tests.random_tokenizers import MODELS, ODD_RULES, charsmap, random_tokenizer, save, texts_for
from tests.rounds import rounds


def check(tok, text, cuts=None, encode=None, **options):
    whole = encode(text) if encode else tok.encode(text, **options)
    for cut in range(len(text) + 1) if cuts is None else cuts:
        ids = tok.heal(text[:cut], **options).ids
        assert ids == whole[: len(ids)], (text[:cut], text[cut:])


@pytest.mark.parametrize(
    "seed",
    [*range(rounds(1)), *(pytest.param(n, marks=pytest.mark.heavy) for n in range(100, 120))],
)
@pytest.mark.parametrize("usual", [True, False])
@pytest.mark.parametrize("model", MODELS)
def test_random_tokenizers(model, usual, seed, tmp_path):
    theirs = random_tokenizer(seed, usual=usual, model=model)
    try:
        tok = lexel.load(save(theirs, tmp_path))
    except UnsupportedError as error:
        pytest.skip(str(error))
    texts = texts_for(theirs, seed, 40)
    for text in texts[:8]:
        check(tok, text, encode=lambda text: theirs.encode(text).ids)
    for text in texts[8:11]:
        check(tok, text, plain=True, add_special_tokens=False)
    long = "".join(texts) * 2
    check(tok, long, random.Random(seed).sample(range(len(long)), 10))


@pytest.mark.parametrize("seed", range(rounds(1)))
def test_random_phrases(seed):
    rng = random.Random(seed)
    texts = ("".join(rng.choices(FRAGMENTS, k=rng.randint(2, 5))) for _ in range(60))
    phrases = sorted({text for text in texts if patterns.is_phrase(text)})
    tok = compiled(with_phrases(phrases))
    for _ in range(60):
        check(tok, "".join(rng.choices([*FRAGMENTS, *phrases[::2], "1", "é", "\xa0"], k=5)))


@pytest.mark.parametrize("seed", range(rounds(4)))
def test_the_sentencepiece_normalizer(seed):
    rng = random.Random(seed)
    table = base64.b64encode(charsmap((*ODD_RULES,))).decode()
    place = ["prefix", "suffix", "none"][seed % 3]
    step = SentencePieceNormalizer(table, place, rng.random() < 0.5, ("then", "a b"))
    definition = byte_level()
    tok = compiled(replace(definition, rules=replace(definition.rules, normalizers=(step,))))
    for text in random_texts(seed, 10, 12, ["then", "a b", "ab", "the", "e\u0301"]):
        check(tok, text)


def test_the_leftover_bytes_complete_the_text_and_lead_to_its_next_token(smollm3):
    rng = random.Random(0)
    for _ in range(rounds(6)):
        data = random_bytes(rng, 12, ["<|im_end|>", "<think>"])
        whole = smollm3.encode(data)
        for cut in range(len(data)):
            healed = smollm3.heal(data[:cut])
            assert smollm3.decode_bytes(healed.ids) + healed.prefix == data[:cut]
            assert healed.ids == whole[: len(healed.ids)]
            if healed.prefix:
                assert whole[len(healed.ids)] in smollm3.continuations(healed.prefix)


@pytest.mark.parametrize(
    ("text", "prefix"),
    [
        ("", b""),
        ("Hello wor", b" wor"),
        ("Hello world ", b" "),
        ("in 202", b""),
        ("in 20", b"20"),
        ("a <|im_", b" <|im_"),
        ("Hi<|im_end|>", b""),
        ("if x:\n    ", b"    "),
        ("a 🦊".encode()[:-1], " 🦊".encode()[:-1]),
    ],
)
def test_little_is_held_back(smollm3, text, prefix):
    assert smollm3.heal(text).prefix == prefix


def test_a_token_of_whitespace_that_strips_may_still_grow():
    definition = byte_level()
    added = AddedToken(300, "\n", rstrip=True), AddedToken(301, "\n\n", lstrip=True)
    check(compiled(replace(definition, rules=replace(definition.rules, added=added))), "a\n\nb")


def test_a_long_word_is_not_held_back_whole(smollm3):
    assert len(smollm3.heal("今天天气很好我们一起去公园散步吧" * 20).prefix) < 20


def test_the_start_of_a_phrase_is_held_back():
    tok = lexel.load("lexel-52k")
    healed = tok.heal("It is one of")
    assert healed.prefix == b" one of"
    assert tok.token_to_id(" one of the") in tok.continuations(healed.prefix)


def test_continuations_are_those_of_a_search_through_every_token():
    tok = compiled(byte_level(whole=["ab", "abc", "abÿ", "abÿÿ", "aĀ", "bb"]))
    tokens = list(enumerate(tok.vocabulary()))
    for prefix in [b"", b"a", b"ab", b"abcd", b"ab\xff", b"a\0", b"a\0\0", b"\xff", b"bab"]:
        wanted = [id for id, t in tokens if t and (t.startswith(prefix) or prefix.startswith(t))]
        assert tok.continuations(prefix) == wanted
    assert tok.continuations("ab") == tok.continuations(b"ab")


@pytest.mark.parametrize("call", ["heal", "continuations"])
def test_only_text_is_taken(smollm3, call):
    with pytest.raises(TypeError, match="list"):
        getattr(smollm3, call)([1, 2])


def test_the_texts_own_ids_spell_the_prefix_though_one_is_unknown():
    tok = lexel.load(hub_folder("google-bert/bert-base-uncased"))
    healed = tok.heal("I like 🦊", add_special_tokens=False)
    rest = healed.prefix
    for id in tok.encode("I like 🦊", add_special_tokens=False)[len(healed.ids) :]:
        assert id in tok.continuations(rest)
        rest = rest.removeprefix(tok.id_to_token(id))
    assert healed.prefix and not rest

"""The plain-Python algorithm, and the loaded tokenizer, against `tokenizers`."""

import random
from dataclasses import replace
from functools import cache

import pytest
import tokenizers

import lexel
from lexel import reference
from lexel.definition import AddedToken, ByteLevel, Metaspace, Rules, Split, UnicodeForm
from lexel.errors import InputError, UnsupportedError
from lexel.models.spelling import spell
from lexel.pipeline import patterns
from tests.formats.saving import read_definition
from tests.material import SMOLLM2, SMOLLM3, corpus_texts, hub_folder
from tests.naive_offsets import naive_offsets
from tests.native.small import SENTENCEPIECE, compiled, sentencepiece
from tests.random_text import random_bytes, random_texts, with_lone_bytes
from tests.random_tokenizers import (
    MODELS,
    random_tokenizer,
    save,
    texts_for,
    without_markers,
)
from tests.rounds import heavy, rounds

HUB_MODELS = [SMOLLM3, SMOLLM2, "openai-community/gpt2", "FacebookAI/roberta-base"]
HUB_MODELS += ["EleutherAI/pythia-70m", "answerdotai/ModernBERT-base", "openai/whisper-tiny"]
HUB_MODELS += ["google-bert/bert-base-uncased", "google-t5/t5-small", "albert/albert-base-v2"]
HUB_MODELS += [heavy("google-bert/bert-base-multilingual-cased")]
HUB_MODELS += [heavy("FacebookAI/xlm-roberta-base")]
DOMAINS = ["code", "debug", "english", "finance", "math", "multilingual"]
LLAMA3 = Rules(pre_tokenizers=(Split(patterns.LLAMA3), ByteLevel()))


@cache
def hub_model(name):
    folder = hub_folder(name)
    return read_definition(folder), tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))


def check_python(definition, expected, text):
    encoding = expected.encode(text)
    assert reference.encode(definition, text) == encoding.ids, ascii(text)
    found = naive_offsets(definition, text)
    assert found == (encoding.ids, encoding.offsets), ascii(text)
    return encoding.ids


def check_loaded(tokenizer, expected, text):
    encoding = expected.encode(text)
    assert tokenizer.encode(text) == encoding.ids, ascii(text)
    assert tokenizer.encode_with_offsets(text) == (encoding.ids, encoding.offsets), ascii(text)
    return encoding.ids


def check_hub_model(name, texts):
    definition, expected = hub_model(name)
    tokenizer = lexel.load(hub_folder(name))
    for text in texts:
        ids = check_python(definition, expected, text)
        check_loaded(tokenizer, expected, text)
        for skip in (False, True):
            decoded = expected.decode(ids, skip_special_tokens=skip)
            data = reference.decode_bytes(definition, ids, skip_special_tokens=skip)
            assert data.decode(errors="replace") == decoded
            assert tokenizer.decode(ids, skip_special_tokens=skip) == decoded


@pytest.mark.parametrize("name", HUB_MODELS)
def test_hub_model_on_random_text(name):
    added = [token.content for token in hub_model(name)[0].rules.added]
    check_hub_model(name, random_texts(name, 300, extra=added[:8] + added[-8:]))


@pytest.mark.parametrize("name", HUB_MODELS)
def test_hub_model_on_samples_of_the_corpus(name):
    texts = [text[:1500] for domain in DOMAINS for text in corpus_texts(domain)[::40][:4]]
    check_hub_model(name, texts)


@pytest.mark.heavy
@pytest.mark.parametrize("name", HUB_MODELS)
def test_hub_model_on_the_corpus(name):
    check_hub_model(name, [text for domain in DOMAINS for text in corpus_texts(domain)])


def random_cases(folder, count):
    for seed in range(rounds(count)):
        expected = random_tokenizer(
            seed, usual=seed % 2 == 0, model=[*MODELS, "BPE", "BPE"][seed % 7]
        )
        definition = read_definition(save(expected, folder))
        markers = {token.content for token in definition.rules.added if token.is_marker}
        print("seed", seed)
        yield (
            definition,
            expected,
            without_markers(expected, markers),
            texts_for(expected, seed, 15),
        )


def test_random_tokenizers_in_python(tmp_path):
    for definition, expected, plain, texts in random_cases(tmp_path, 70):
        # A marker of one character that the model knows has no other spelling.
        markers = {t.id for t in definition.rules.added if t.is_marker and len(t.content) > 1}
        for text in texts:
            check_python(definition, expected, text)
            bare = plain.encode(text, add_special_tokens=False)
            options = {"add_special_tokens": False, "plain": True}
            ids, spans = naive_offsets(definition, text, **options)
            assert reference.encode(definition, text, **options) == ids
            assert markers.isdisjoint(ids)
            if definition.marker_spellings.keys().isdisjoint(bare.ids):
                assert (ids, spans) == (bare.ids, bare.offsets)


def test_random_tokenizers_once_loaded(tmp_path):
    rng = random.Random(0)
    for definition, expected, _, texts in random_cases(tmp_path, 56):
        lacks_bytes = not set(spell(bytes(range(256)))) <= definition.model.ids.keys()
        if definition.rules.byte_level and definition.model.byte_fallback and lacks_bytes:
            with pytest.raises(UnsupportedError, match="byte_fallback in a byte-level"):
                lexel.load(tmp_path)
            continue
        tokenizer = lexel.load(tmp_path)
        for text in texts:
            ids = check_loaded(tokenizer, expected, text)
            for limit in range(1, len(ids), 3):  # each cuts the text somewhere else
                assert tokenizer.encode(text, max_tokens=limit) == ids[:limit], ascii(text)
            plain = naive_offsets(definition, text, plain=True)
            assert tokenizer.encode(text, plain=True) == plain[0], ascii(text)
            assert tokenizer.encode_with_offsets(text, plain=True) == plain, ascii(text)
            assert tokenizer.decode_bytes(ids) == reference.decode_bytes(definition, ids)
            data = with_lone_bytes(rng, extra=[token.content for token in definition.rules.added])
            ids, spans = naive_offsets(definition, data)
            assert tokenizer.encode(data) == ids, data
            assert tokenizer.encode_with_offsets(data) == (ids, spans), data


def test_random_tokenizers_decode_as_the_reference_but_for_its_faults(tmp_path):
    compared = 0
    for definition, expected, _, texts in random_cases(tmp_path, 80):
        # It reads an added token as if it were spelled bytes, and in its normalized form.
        misread = {t.id for t in definition.rules.added if t.normalized or not t.content.isascii()}
        drops_marks = "Metaspace" in str(expected.decoder)  # every one in the first token
        for text in texts:
            ids = [id for id in expected.encode(text).ids if id not in misread]
            first = expected.id_to_token(ids[0]) if ids else ""
            if not ids or (
                drops_marks and ("\u2581" in first[1:] or first.startswith((" ", "<0x")))
            ):
                continue
            decoded = reference.decode_bytes(definition, ids).decode(errors="replace")
            wanted = expected.decode(ids, skip_special_tokens=False)
            assert decoded == wanted, ascii(text)
            compared += 1
    assert compared > 1000


def test_a_word_added_to_llama_2_decodes_with_the_space_that_it_took(tmp_path):
    added = (AddedToken(258, "my word", normalized=True),)
    tok = compiled(sentencepiece("a", [], added=added, **SENTENCEPIECE[0]))
    tok.save_pretrained(tmp_path)
    expected = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    ids = tok.encode("a my word a")
    assert ids == expected.encode("a my word a").ids == [256, 257, 258, 256, 257]
    assert tok.decode(ids) == expected.decode(ids) == " a my word a"
    assert tok.token_to_id("my word") == 258


def test_ids_outside_the_vocabulary_are_named():
    for id in (-100, 128256):
        with pytest.raises(InputError, match=str(id)):
            reference.decode_bytes(hub_model(SMOLLM3)[0], [13347, id])


def test_a_declared_normalizer_is_applied():
    definition = hub_model(SMOLLM3)[0]
    composing = replace(
        definition, rules=replace(definition.rules, normalizers=(UnicodeForm("NFC"),))
    )
    assert reference.encode(composing, "cafe\u0301") == [936, 59958]


def test_strips_take_the_whitespace_around_a_token():
    rules = replace(LLAMA3, added=(AddedToken(9, "<m>", lstrip=True, rstrip=True),))
    assert list(reference.pieces(rules, "a \t<m>\n b")) == [b"a", 9, b"b"]
    assert list(reference.pieces(rules, "a <m>", plain=True)) == [b"a", b" <", b"m", b">"]


def test_each_surrogate_is_a_replacement_character():
    definition = hub_model(SMOLLM3)[0]
    assert reference.encode(definition, "a\ud800b") == [64, 5809, 65]
    assert b"".join(reference.pieces(LLAMA3, "\ud83e\udd8a\udc80")) == "\ufffd".encode() * 3


def test_a_stray_byte_is_no_letter_number_space_or_word_character():
    rules = replace(LLAMA3, added=(AddedToken(9, "w", single_word=True),))
    found = reference.pieces(rules, b"a\xe9\xe9 1\xb2  \x85\xa0\xe9w\xe9")
    assert list(found) == [
        b"a",
        b"\xe9\xe9",
        b" ",
        b"1",
        b"\xb2",
        b" ",
        b" \x85\xa0\xe9",
        9,
        b"\xe9",
    ]


def test_any_bytes_round_trip_and_their_spans_cover_them():
    definition, rng = hub_model(SMOLLM3)[0], random.Random(1)
    for _ in range(200):
        data = random_bytes(rng)
        ids, spans = naive_offsets(definition, data)
        assert ids == reference.encode(definition, data)
        assert reference.decode_bytes(definition, ids) == data
        for id, (start, end) in zip(ids, spans, strict=True):
            assert definition.token_bytes[id] == data[start:end]


def test_spans_of_normalized_bytes_cover_whole_characters():
    definition = hub_model("EleutherAI/pythia-70m")[0]
    assert naive_offsets(definition, "\u212b!".encode())[1][-2:] == [(0, 3), (3, 4)]


def test_only_the_start_of_a_text_gets_the_first_space_mark():
    rules = Rules(added=(AddedToken(9, "<s>"),), pre_tokenizers=(Metaspace("_", "first"),))
    assert list(reference.pieces(rules, "a b<s>c")) == [b"_a", b"_b", 9, b"c"]
    assert list(reference.pieces(rules, "a b", at_start=False)) == [b"a", b"_b"]

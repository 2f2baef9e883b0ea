import base64
import json
import random

import pytest
from mistral_common.tokens.tokenizers.tekken import Tekkenizer

import lexel
from lexel import LexelError
from lexel.errors import FormatError
from lexel.formats.tekken import read
from lexel.pipeline.patterns import TEKKEN
from lexel.tokenizer import from_definition, runtime_of
from tests.formats.saving import assert_survives_saving, mutated, put
from tests.material import mistral_file
from tests.random_text import random_texts
from tests.rounds import rounds

SPECIAL = ["<unk>", "<s>", "</s>", "[THINK]"]


def small(special=SPECIAL, **config):
    tokens = [*(bytes([byte]) for byte in range(256)), b"ab", b" ab", b"ba"]
    sizes = {"default_vocab_size": 264, "default_num_special_tokens": 6}
    return {
        "special_tokens": special and [{"rank": n, "token_str": t} for n, t in enumerate(special)],
        "config": {"pattern": TEKKEN, "version": "v13", **sizes, **config},
        "vocab": [
            {"rank": rank, "token_bytes": base64.b64encode(token).decode(), "token_str": None}
            for rank, token in enumerate(tokens)
        ],
    }


def assert_same_ids(path, texts):
    tokenizer, theirs = lexel.load(path), Tekkenizer.from_file(path)
    expected = [theirs.encode(text, bos=True, eos=False) for text in texts]
    assert tokenizer.encode_batch(texts, plain=True).tolist() == expected
    ids = range(theirs.num_special_tokens)
    assert tokenizer.encode("".join(map(theirs.id_to_piece, ids))) == [theirs.bos_id, *ids]
    assert (tokenizer.vocab_size, tokenizer.eos_id) == (theirs.n_words, theirs.eos_id)
    return tokenizer


def test_the_published_file_gives_mistral_commons_ids():
    texts = random_texts(0, rounds(1000), extra=["<s>", "[INST]", "<SPECIAL_20>"])
    assert assert_same_ids(mistral_file("tekken_240911.json"), texts).pad_id == 11


def test_a_file_may_list_its_special_tokens(tmp_path):
    put(tmp_path, tekken=small())
    texts = ["ab ab ba[THINK]", *random_texts(0, 50)]
    tokenizer = assert_same_ids(tmp_path / "tekken.json", texts)
    assert_survives_saving(tokenizer, tmp_path / "saved", texts)
    (tmp_path / "chat_template.jinja").write_text("chat")
    assert runtime_of(lexel.load(tmp_path)).settings.chat_templates == {"default": "chat"}


@pytest.mark.parametrize("codec", ["utf-8-sig", "utf-16"])
def test_it_is_known_under_any_name_as_any_editor_saves_it(codec, tmp_path):
    text = json.dumps(small(), indent=2, sort_keys=True).replace("\n", "\r\n")
    (tmp_path / "tokenizer.json").write_bytes(text.encode(codec))
    assert lexel.load(tmp_path).encode("ab</s>") == [1, 262, 2]


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (small(None), "special_tokens is missing"),
        (small(["<s>", "<s>"]), "special_tokens should be at most 6 different"),
        (small(None, version="v3"), "special_tokens should be at most 6"),
        (small() | {"special_tokens": [{"rank": 1}]}, r"special_tokens\[0\].rank should be 0"),
        (small(default_vocab_size=300), "259 tokens, which cannot give 300 ids"),
        (small(default_num_special_tokens=10**9), "should be an id from 0 to 999,999"),
        (small(pattern=None), "config.pattern is missing"),
        (small() | {"vocab": small()["vocab"][1:]}, "not a new token of rank 0"),
    ],
)
def test_damage_is_named(file, message, tmp_path):
    put(tmp_path, tekken=file)
    with pytest.raises(FormatError, match=f"tekken.json: .*{message}"):
        lexel.load(tmp_path)


def test_mutated_files_are_refused_or_work(tmp_path):
    path, rng, worked = tmp_path / "tekken.json", random.Random(0), 0
    data = json.dumps(small(pattern=r"\S+|\s")).encode()
    for _ in range(rounds(150)):
        cut = rng.choice([300, len(data)])
        path.write_bytes(mutated(data[:cut], rng, [b"9", b"-", b"A", b"null"]) + data[cut:])
        try:
            tokenizer = from_definition(read(path))
        except LexelError as error:
            assert "\n" not in str(error)
            continue
        tokenizer.decode(tokenizer.encode("abba ab \xe9"))
        worked += 1
    assert worked > 5

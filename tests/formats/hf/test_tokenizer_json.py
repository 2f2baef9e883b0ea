"""Reading `tokenizer.json`: what is understood, what is refused, and what is damaged."""

import copy
import json
import random
import subprocess
import sys
from contextlib import suppress

import pytest
import tokenizers

from lexel import reference
from lexel.definition import MAX_TOKEN_BYTES, MAX_VOCAB_SIZE, Decoding, Metaspace
from lexel.errors import FormatError, LexelError, UnsupportedError
from tests.formats.saving import read_definition
from tests.naive_offsets import naive_offsets
from tests.random_tokenizers import random_tokenizer, texts_for
from tests.rounds import rounds

BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True}
VOCAB = {"a": 0, "b": 1, "c": 2, "ab": 3, "bc": 4}


def added(content, id=0, **flags):
    names = ["single_word", "lstrip", "rstrip", "normalized", "special"]
    return {"id": id, "content": content, **dict.fromkeys(names, False), **flags}


def replacing(pattern, content):
    return {"type": "Replace", "pattern": pattern, "content": content}


def write(folder, model=(), **parts):
    model = {"type": "BPE", "vocab": VOCAB, "merges": ["a b"], **dict(model)}
    path = folder / "tokenizer.json"
    path.write_text(json.dumps({"version": "1.0", "added_tokens": [], "model": model, **parts}))
    return path


def encode_both(path, text):
    ids = reference.encode(read_definition(path), text)
    assert ids == tokenizers.Tokenizer.from_file(str(path)).encode(text).ids
    return ids


def test_of_two_equal_merges_the_later_counts(tmp_path):
    path = write(tmp_path, {"merges": ["#version: 0.2", "a b", "b c", "a b"]})
    assert encode_both(path, "abc") == [0, 4]


def test_added_tokens_are_numbered_in_turn_whatever_ids_they_state(tmp_path):
    tokens = [added("x", 70), added("", 5), added("bc", 9), added("y", 3), added("x", lstrip=True)]
    assert encode_both(write(tmp_path, added_tokens=tokens), "y xbc") == [6, 5, 4]


def test_an_added_token_fills_the_id_after_the_count_of_tokens(tmp_path):
    path = write(tmp_path, {"vocab": {"a": 0, "b": 9}, "merges": []}, added_tokens=[added("x", 10)])
    assert encode_both(path, "bx") == [9, 2]


def test_saved_call_options_do_not_cut_or_pad(tmp_path):
    tokenizer = tokenizers.Tokenizer.from_file(str(write(tmp_path)))
    tokenizer.enable_truncation(2)
    tokenizer.enable_padding(length=9)
    tokenizer.save(str(tmp_path / "any name.json"))
    assert reference.encode(read_definition(tmp_path / "any name.json"), "cccc") == [2] * 4


def test_an_older_metaspace_and_a_missing_decoder(tmp_path):
    metaspace = {"type": "Metaspace", "replacement": "c", "add_prefix_space": True}
    rules = read_definition(write(tmp_path, pre_tokenizer=metaspace)).rules
    assert rules.pre_tokenizers == (Metaspace("c", "always", split=True),)
    assert rules.decoding == Decoding(byte_level=False, space_mark="c")


def test_an_unknown_token_that_is_never_needed_may_be_missing(tmp_path):
    vocab = {c: id for id, c in enumerate(sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()))}
    model = {"vocab": vocab, "merges": [], "unk_token": "<unk>"}
    assert len(encode_both(write(tmp_path, model, pre_tokenizer=BYTE_LEVEL), "\xe9")) == 2


UNSUPPORTED = {
    "'Novel'": {"model": {"type": "Novel"}},
    "prefix or suffix": {"model": {"end_of_word_suffix": "</w>", "byte_fallback": True}},
    "matches nothing at the start": {
        "normalizer": {
            "type": "Sequence",
            "normalizers": [replacing({"Regex": "^"}, "_"), {"type": "NFC"}],
        }
    },
    "dropout": {"model": {"dropout": 0.1}},
    "unknown or byte-fallback token": {"model": {"unk_token": "a"}},
    "share the id 2": {
        "model": {"vocab": {"a": 0, "b": 2}, "merges": []},
        "added_tokens": [added("x", 1)],
    },
    "alike": {
        "normalizer": {"type": "Lowercase"},
        "added_tokens": [added("X", normalized=True), added("x", normalized=True)],
    },
    "leaving nothing": {
        "normalizer": replacing({"String": "x"}, ""),
        "added_tokens": [added("x", normalized=True)],
    },
    "ByteLevel after ByteLevel": {
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [BYTE_LEVEL] * 2}
    },
    "Sideways": {"pre_tokenizer": {"type": "Punctuation", "behavior": "Sideways"}},
    "twice": {"post_processor": {"type": "Sequence", "processors": [BYTE_LEVEL] * 2}},
    "2.0": {"version": "2.0"},
    "novelty": {"novelty": {}},
}
DAMAGED = {
    "not a token and its score": {"model": {"type": "Unigram", "vocab": [["a", "high"]]}},
    "unk_id is 1": {"model": {"type": "Unigram", "vocab": [["a", 0]], "unk_id": 1}},
    "not base64": {"normalizer": {"type": "Precompiled", "precompiled_charsmap": "?"}},
    "charsmap is damaged": {"normalizer": {"type": "Precompiled", "precompiled_charsmap": "AAAB"}},
    "from 1 to 100,000": {"pre_tokenizer": {"type": "FixedLength", "length": 0}},
    "model.vocab should be an object": {"model": {"vocab": 3}},
    "model.vocab.a should be an integer": {"model": {"vocab": {"a": True}}},
    "should be an id from 0 to 999,999": {"model": {"vocab": {"a": MAX_VOCAB_SIZE}}},
    "both 'a' and 'b'": {"model": {"vocab": {"a": 0, "b": 0}}},
    "limit of 4,096 bytes": {"added_tokens": [added("\xe9" * (MAX_TOKEN_BYTES // 2 + 1))]},
    "surrogate": {"model": {"vocab": {"\ud800": 0}}},
    "'ac' is not in the vocabulary": {"model": {"merges": [["a", "c"]]}},
    "not a pair": {"model": {"merges": ["a b c"]}},
    "unk_token is '<unk>'": {"model": {"unk_token": "<unk>"}},
    "undefined group option": {"normalizer": replacing({"Regex": "(?\x1b"}, "")},
    "1,024 times": {
        "normalizer": {"type": "Sequence", "normalizers": [replacing({"String": "a"}, "aa")] * 11}
    },
    "64 steps": {"normalizer": {"type": "Sequence", "normalizers": [{"type": "NFC"}] * 65}},
    "adds the id 5": {"post_processor": {"type": "BertProcessing", "cls": ["", 0], "sep": ["", 5]}},
}


@pytest.mark.parametrize("words", [*UNSUPPORTED, *DAMAGED])
def test_refusals_name_the_file_and_the_part(tmp_path, words):
    path = write(tmp_path, **(UNSUPPORTED | DAMAGED)[words])
    with pytest.raises(UnsupportedError if words in UNSUPPORTED else FormatError) as caught:
        read_definition(tmp_path)
    assert str(caught.value).startswith(str(path))
    assert words in str(caught.value).removeprefix(str(path))


@pytest.mark.parametrize(
    "model",
    [
        tokenizers.models.WordPiece({"[UNK]": 0}),
        tokenizers.models.Unigram([("a", 0.0)], 0),
        tokenizers.models.WordLevel({"a": 0}, "a"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_model_without_a_type_is_known_by_its_keys(tmp_path, model):
    file = json.loads(tokenizers.Tokenizer(model).to_str())
    kind = file["model"].pop("type")
    (tmp_path / "tokenizer.json").write_text(json.dumps(file))
    assert kind == read_definition(tmp_path).model.KIND


def test_a_file_as_windows_saves_it(tmp_path):
    clean = read_definition(path := write(tmp_path))
    text = json.dumps(json.loads(path.read_text()), indent=1).replace("\n", "\r\n")
    path.unlink()
    for codec in ("utf-8-sig", "utf-16"):
        (tmp_path / "Tokenizer.JSON").write_bytes(text.encode(codec))
        assert read_definition(tmp_path) == clean


@pytest.mark.skipif(sys.platform != "linux", reason="needs a limit on the address space")
def test_a_flood_of_values_is_refused_within_a_gigabyte(tmp_path):
    (tmp_path / "tokenizer.json").write_text('{"model":[' + "[]," * 20_000_000 + "[]]}")
    program = (
        "import pathlib, resource, sys; resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30));"
        "import lexel; lexel.load(sys.argv[1])"
    )
    run = subprocess.run([sys.executable, "-c", program, tmp_path], capture_output=True, text=True)
    assert "over the limit of 8,000,000 JSON values" in run.stderr


ODD_VALUES = [None, True, False, 0, -1, 1, 7, 2**70, 0.5, "", "a", "A", " ", "\ud800", "\x1b[2J\n"]
ODD_VALUES += ["(", "Sequence", "ByteLevel", "first", [], [[]], ["a", "b"], [1, 2], {}, {"a": None}]


def mutate(rng, root):
    """Change, drop, repeat or swap one value, most often near the top of the tree."""
    parent = root
    while True:
        key = rng.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
        child = parent[key]
        if not (child and isinstance(child, dict | list)) or rng.random() < 0.15:
            break
        parent = child
    roll = rng.random()
    if roll < 0.2:
        del parent[key]
    elif roll < 0.3 and isinstance(parent, list):
        parent.insert(rng.randrange(len(parent)), copy.deepcopy(child))
    elif roll < 0.4:
        siblings = list(parent.values()) if isinstance(parent, dict) else parent
        parent[key] = copy.deepcopy(rng.choice(siblings))
    else:
        parent[key] = copy.deepcopy(rng.choice(ODD_VALUES))


def read_or_refuse(folder):
    try:
        return read_definition(folder)
    except LexelError as error:
        assert str(error).isprintable()
        return None


def test_a_mutated_tokenizer_is_refused_or_exact(tmp_path):
    outcomes = set()
    for seed in range(rounds(25)):
        rng, tokenizer = random.Random(seed), random_tokenizer(seed)
        original, texts = tokenizer.to_str(), texts_for(tokenizer, seed, 3)
        for _ in range(30):
            mutate(rng, file := json.loads(original))
            (tmp_path / "tokenizer.json").write_text(json.dumps(file))
            definition, expected = read_or_refuse(tmp_path), None
            with suppress(Exception):  # the reference is stricter about keys that decide nothing
                expected = definition and tokenizers.Tokenizer.from_str(json.dumps(file))
            outcomes.add((bool(definition), bool(expected)))
            for text in texts if definition else ():
                ids, _ = naive_offsets(definition, text)
                assert not expected or ids == expected.encode(text).ids, (seed, text)
    assert outcomes >= {(False, False), (True, True)}


@pytest.mark.parametrize("older", [False, True], ids=["tokenizer.json", "vocab.json"])
def test_mutated_settings_are_refused_or_can_be_saved(tmp_path, older):
    own = {"version": 1, "named_ids": {"pad": 0}, "stop_ids": [1]}
    files = {
        "tokenizer_config.json": {
            "tokenizer_class": "RobertaTokenizer",
            "added_tokens_decoder": {"5": added("<s>", special=True)},
            "additional_special_tokens": ["<s>", added("<x>")],
            "extra_special_tokens": {"image_token": "<s>"},
            "chat_template": [{"name": "default", "template": "x"}],
            "eos_token": added("c"),
            "mask_token": "<mask>",
            "add_prefix_space": True,
            "model_max_length": 8,
            "lexel": own | {"domains": [{"first_id": 0, "name": "byte"}]},
        },
        "special_tokens_map.json": {"bos_token": "<s>", "unk_token": added("a")},
        "generation_config.json": {"eos_token_id": [1, 2]},
        "config.json": {"model_type": "gpt2"},
        "added_tokens.json": {"<y>": 6},
        "vocab.json": VOCAB,
    }
    (tmp_path / "merges.txt").write_text("a b\n")
    if not older:
        write(tmp_path)
    rng, outcomes = random.Random(0), set()
    for _ in range(rounds(300)):
        mutate(rng, changed := copy.deepcopy(files))
        for name in files:
            (tmp_path / name).write_text(json.dumps(changed.get(name, {})))
        definition = read_or_refuse(tmp_path)
        outcomes.add(bool(definition))
        if definition:
            json.dumps(vars(definition.settings), ensure_ascii=False).encode()
            assert all(0 <= id < definition.vocab_size for id in definition.settings.stop_ids)
    assert outcomes == {False, True}

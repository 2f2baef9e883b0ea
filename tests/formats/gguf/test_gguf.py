import json
import os
import random
import struct
from contextlib import suppress
from dataclasses import replace

import gguf as gguf_library
import pytest
import tokenizers

import lexel
from lexel import LexelError
from lexel.definition import AddedToken, ByteLevel, Definition, Rules, Settings, Split
from lexel.errors import FormatError, InputError, UnsupportedError
from lexel.formats.gguf import reader
from lexel.formats.gguf.families import FAMILIES
from lexel.formats.gguf.metadata import metadata_digest, read_metadata
from lexel.formats.gguf.own_keys import RECORD, from_record, tokenizer_metadata
from lexel.formats.gguf.standard_keys import from_standard_keys
from lexel.models.bpe import Bpe
from lexel.pipeline import patterns
from lexel.tokenizer import from_definition, runtime_of
from tests.formats.gguf.gguf_files import (
    GGML,
    converted,
    ggml_keys,
    tiny_keys,
    tiny_unigram_keys,
    tiny_wordpiece_keys,
    trained_sentencepiece,
    write_gguf,
)
from tests.formats.saving import assert_survives_saving, read_definition
from tests.material import ROOT, SMOLLM2, SMOLLM3, hub_folder, shared
from tests.random_text import random_texts
from tests.random_tokenizers import random_tokenizer, save
from tests.rounds import heavy, rounds

SEPARATOR = "\n__ggml_vocab_test__\n"


@pytest.mark.parametrize(
    "name", ["gemma-4", "gpt-2", "llama-bpe", "llama-spm", heavy("qwen2"), "starcoder"]
)
def test_llama_cpps_own_cases(name, tmp_path):
    path = shared(f"vocabularies/ggml-vocab-{name}.gguf")
    inputs = path.with_suffix(".gguf.inp").read_bytes().decode()
    texts = inputs.removesuffix(SEPARATOR).split(SEPARATOR)
    lines = path.with_suffix(".gguf.out").read_text().splitlines()
    tokenizer = lexel.load(path)
    assert len(texts) > 40
    for text, line in zip(texts, lines, strict=True):
        ids = tokenizer.encode(text, add_special_tokens=False)
        assert ids == list(map(int, line.split())), text
        assert tokenizer.decode(ids) == text
    assert tokenizer.encode("") == (
        [tokenizer.bos_id] if name.startswith(("llama", "gemma")) else []
    )
    if name == "gemma-4":
        stops = {tokenizer.decode([id]) for id in tokenizer.stop_ids}
        assert stops == {"<eos>", "<turn|>", "<|tool_response>"}
    if name == "llama-spm":
        assert_survives_saving(tokenizer, tmp_path, texts)


@pytest.mark.parametrize(
    ("model", "values"),
    [
        heavy("openai-community/gpt2", {"pre": "gpt-2"}),
        (SMOLLM2, {"pre": "smollm"}),
        heavy("EleutherAI/pythia-70m", {"pre": "olmo"}),
        ("FacebookAI/roberta-base", {"pre": "roberta-bpe", "bos_token_id": 0, "eos_token_id": 2}),
        (
            "answerdotai/ModernBERT-base",
            {"pre": "modern-bert", "bos_token_id": 50281, "eos_token_id": 50282},
        ),
    ],
)
def test_a_converted_model_keeps_the_ids_of_its_tokenizer_json(model, values, load):
    reference = tokenizers.Tokenizer.from_file(str(hub_folder(model) / "tokenizer.json"))
    added = [token.content for token in reference.get_added_tokens_decoder().values()]
    texts = random_texts(1, 600, extra=[*added[:30], " <mask>", " [MASK]"])
    tokenizer = load(converted(hub_folder(model), **values))
    assert tokenizer.encode_batch(texts).tolist() == [e.ids for e in reference.encode_batch(texts)]
    assert tokenizer.vocab_size == reference.get_vocab_size()


def test_smollm3_is_the_same_under_any_name(smollm3, load):
    keys = converted(hub_folder(SMOLLM3), pre="smaug-bpe", bos_token_id=128000, eos_token_id=128012)
    tokenizer = load(keys)
    assert tokenizer.encode(" việc") == [100769]
    assert tokenizer.fingerprint == smollm3.fingerprint
    assert tokenizer.stop_ids == smollm3.stop_ids
    for name in ("llama-bpe", "smollm"):
        found = from_standard_keys(keys | ggml_keys(pre=name), None)
        assert found.rules == runtime_of(smollm3).rules
        assert found.model.ignore_merges
    assert from_standard_keys(keys, "llama-bpe").rules == runtime_of(smollm3).rules


# One name of each. Jais 2's pattern takes many seconds to compile, which test_llama_cpp.py does.
NAMES = list({family: name for name, family in FAMILIES.items() if name != "jais-2"}.values())


@pytest.mark.parametrize("name", NAMES)
def test_every_family_runs_as_the_reference_runs_its_saved_file(name, load, tmp_path):
    tokenizer = load(tiny_keys(pre=name, bos_token_id=259))
    assert runtime_of(tokenizer).describe()["path"] == "native"
    tokenizer.save_pretrained(tmp_path / "saved")
    reference = tokenizers.Tokenizer.from_file(str(tmp_path / "saved" / "tokenizer.json"))
    texts = random_texts(name, rounds(20), extra=["abc", " ab", "<think>"])
    assert tokenizer.encode_batch(texts).tolist() == [e.ids for e in reference.encode_batch(texts)]


GEMMA = {"add_dummy_prefix": False, "user_defined_symbols": ["<b>", "\n\n", "▁▁", "▁▁▁", "▁▁▁▁"]}


@pytest.mark.parametrize("options", [{}, {"split_by_whitespace": False}, GEMMA])
def test_scores_give_sentencepieces_ids(options, load, tmp_path):
    processor, keys = trained_sentencepiece(**options)
    tokenizer = load(keys)
    # Only SentencePiece takes a mark in the text for a space when it looks for its own symbols.
    texts = [text.replace("▁", " ") for text in random_texts(2, 500, extra=["<b>", "aaaa", "aba"])]
    assert tokenizer.encode_batch(texts).tolist() == processor.encode(texts, add_bos=True)
    assert tokenizer.decode(processor.encode(" the  é🦊")) == " the  é🦊"
    assert_survives_saving(tokenizer, tmp_path / "saved", texts[:50])


def test_scores_that_are_all_equal_are_refused(load):
    keys = trained_sentencepiece()[1]
    with pytest.raises(UnsupportedError, match="neither merges nor scores"):
        load(keys | ggml_keys(scores=[-1000.0] * len(keys[GGML + "tokens"])))


def test_gemma4_lists_merges_over_marked_spaces(load):
    tokens = ["<unk>", "<bos>", "▁", "a", "▁a", "<0x0A>"]
    values = {"tokens": tokens, "token_type": [2, 3, 1, 1, 1, 6], "merges": ["▁ a"]}
    tokenizer = load(ggml_keys(model="gemma4", bos_token_id=1, unknown_token_id=0, **values))
    assert tokenizer.encode("a a\nzz") == [1, 3, 4, 5, 0]


def test_a_prepend_scheme_says_which_texts_get_a_space_in_front(load):
    def ids(scheme):
        return load(keys | ggml_keys(**{"metaspace.prepend_scheme": scheme})).encode("the</s>the")

    processor, keys = trained_sentencepiece()
    spaced, bare = (
        processor.encode("the"),
        load(keys | ggml_keys(add_space_prefix=False)).encode("the")[1:],
    )
    assert spaced != bare
    assert ids("always") == [1, *spaced, 2, *spaced]
    assert ids("first") == [1, *spaced, 2, *bare]


def test_lowercasing_follows_its_key(load):
    assert load(tiny_keys(**{"normalizer.lowercase": True})).encode("ABC") == [257]


@pytest.mark.parametrize(
    ("name", "markers", "stops"),
    [
        ("solar-open", ["<|end|>", "<|flush|>", "<|calls|>"], [1, 2]),
        ("gpt-4o", ["<|end|>", "<|return|>", "<|call|>"], [1, 2]),
        ("gpt-2", ["<|end|>", "<|user|>", "[e~[", "</s>", "<|fim_pad|>"], [0, 2, 3]),
        ("flint", ["<|user|>", "<|observation|>"], [0, 1]),
    ],
)
def test_markers_that_end_a_reply_are_known_by_their_text(name, markers, stops):
    keys = tiny_keys(pre=name)
    keys[GGML + "tokens"] += markers
    keys[GGML + "token_type"] += [3] * len(markers)
    assert from_standard_keys(keys, None).settings.stop_ids == tuple(261 + n for n in stops)


def test_phi3s_markers_swallow_the_spaces_after_them(load):
    keys = trained_sentencepiece()[1]
    for key, value in ggml_keys(tokens="<|user|>", scores=-1000.0, token_type=3).items():
        keys[key].append(value)
    phi3 = load(keys, "phi3")
    assert (
        phi3.encode("<|user|>\nthe")
        == phi3.encode("<|user|>the")
        != load(keys).encode("<|user|>\nthe")
    )


def test_settings_padding_and_kinds_of_token(load, tmp_path):
    keys = tiny_keys(padding_token_id=0xFFFFFFFF, eos_token_id=261, add_eos_token=True)
    keys[GGML + "tokens"] += ["<|endoftext|>", "  ", "[PAD263]"]
    keys[GGML + "token_type"] += [1, 4, 5]
    keys |= {"llama.context_length": 4096, "tokenizer.chat_templates": ["tool_use"]}
    keys |= {"tokenizer.chat_template": "A", "tokenizer.chat_template.tool_use": "B"}
    tokenizer = load(keys)
    assert (tokenizer.vocab_size, tokenizer.max_length, tokenizer.pad_id) == (263, 4096, None)
    assert set(tokenizer.stop_ids) == {259, 261}
    assert runtime_of(tokenizer).settings.chat_templates == {"default": "A", "tool_use": "B"}
    ids = tokenizer.encode("<think>abc  <|im_end|>")
    assert ids == [260, 257, 262, 259, 261]
    assert tokenizer.decode(ids, skip_special_tokens=True) == "<think>abc  "
    assert_survives_saving(tokenizer, tmp_path / "saved", random_texts(3, 30, extra=["<think>"]))


@pytest.mark.parametrize("name", [None, "default", "lexel", "made-up"])
def test_a_missing_or_unknown_name_asks_for_a_pattern(name, load):
    with pytest.raises(UnsupportedError, match=r"model\.gguf: .*pattern="):
        load(tiny_keys(pre=name))
    assert load(tiny_keys(pre=name), pattern="gpt2").encode("abc ab") == [257, 258]


def test_pattern_and_special_tokens_supply_what_is_missing(load):
    keys = tiny_keys(pre=None)
    assert load(keys, pattern=r"\w{1,2}+").encode("abc ab") == [256, 99, 32, 256]
    assert load(keys, pattern="olmo").encode("e\u0301") == [0xC3, 0xA9]
    assert runtime_of(load(keys, pattern="o200k_base")).rules.pre_tokenizers == (
        Split(patterns.O200K),
        ByteLevel(),
    )
    tokenizer = load(tiny_keys(), special_tokens={"<new>": 261, "<think>": 260})
    assert tokenizer.encode("<new><think>") == [261, 260]
    assert tokenizer.decode([261, 260], skip_special_tokens=True) == ""
    with pytest.raises(InputError, match="belongs to 'abc'"):
        load(tiny_keys(), special_tokens={"<new>": 257})


@pytest.mark.parametrize("name", ["gpt-2", "qwen2", "llama-bpe", "modern-bert", "flint"])
@pytest.mark.parametrize("pattern", ["tekken", "olmo", "roberta-bpe", "gpt2", r"\w+"])
def test_pattern_changes_only_the_pattern_of_a_known_family(name, pattern):
    keys = tiny_keys(pre=name, bos_token_id=259)
    own, changed = from_standard_keys(keys, None), from_standard_keys(keys, pattern)
    steps = from_standard_keys(keys | ggml_keys(pre=""), pattern).rules.pre_tokenizers
    assert changed == replace(own, rules=replace(own.rules, pre_tokenizers=steps))


def test_a_familys_name_keeps_what_an_unnamed_file_shows(load):
    keys = tiny_keys(pre=None, tokens=["a", "aa", "aaa", "aaaa"], token_type=None)
    keys |= ggml_keys(merges=["a a", "a aa", "aa a", "a aaa", "aa aa", "aaa a"])
    assert from_standard_keys(keys, "gpt-2") == from_standard_keys(keys, "gpt2")
    assert from_standard_keys(keys, "gpt-2").model.ignore_merges


@pytest.mark.parametrize(("name", "pattern"), [("gemma4", "gpt2"), ("gpt-2", "gemma4")])
def test_pattern_cannot_change_how_tokens_are_spelled(name, pattern, load):
    with pytest.raises(InputError, match="leave out pattern="):
        load(tiny_keys(pre=name), pattern=pattern)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model": "rwkv"}, "model is 'rwkv'; Lexel runs"),
        ({"tokens": None}, "holds no tokenizer"),
        ({"tokens": [1, 2]}, "tokens: .*expected `str`, got `int`"),
        ({"tokens": ["x" * 5000]}, "limit of 4,096"),
        ({"tokens": ["a", "a"], "token_type": None, "merges": ["a a"]}, "does not join"),
        ({"tokens": ["a", "aa", "a"], "token_type": None, "merges": ["a a"]}, "ids 0 and 2"),
        ({"token_type": [1]}, "1 items for 261 tokens"),
        ({"merges": None}, "merges is missing"),
        ({"merges": ["a z"]}, "'a z' does not join"),
        ({"add_bos_token": True}, "no valid tokenizer.ggml.bos_token_id"),
        ({"eos_token_id": "2"}, "eos_token_id: expected `int`"),
        ({"remove_extra_whitespaces": True}, "remove_extra_whitespaces"),
        ({"normalizer.strip_accents": True}, "strip_accents"),
        ({"metaspace.prepend_scheme": "first"}, "prepend_scheme"),
    ],
)
def test_refusals_name_the_cause(changes, message, load):
    with pytest.raises(LexelError, match=message):
        load(tiny_keys(**changes))


def test_metadata_is_read_in_either_byte_order_and_without_the_weights(tmp_path):
    keys = tiny_keys(scores=[0.5, -2.0]) | {"a.flag": True}
    little = write_gguf(tmp_path / "little.gguf", keys)
    big = write_gguf(tmp_path / "big.gguf", keys, endianess=gguf_library.GGUFEndian.BIG)
    assert read_metadata(little) == {"general.architecture": "llama", **keys}
    assert read_metadata(big) == read_metadata(little)
    digest = metadata_digest(little)
    os.truncate(little, 1 << 33)  # sparse, so it takes no room
    assert metadata_digest(little) == digest
    assert lexel.load(little).encode("abc") == [257]
    other = write_gguf(tmp_path / "other.gguf", keys | {"a.flag": False})
    assert metadata_digest(other) != digest


def raw_gguf(body, version=3, keys=1):
    return b"GGUF" + struct.pack("<IQQQ", version, 0, keys, 1) + b"k" + body


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "not a GGUF file"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (raw_gguf(b"", version=1), "version 1"),
        (raw_gguf(b"", keys=1 << 60), "keys, past the limit"),
        (raw_gguf(struct.pack("<IQ", 8, (1 << 64) - 1)), "cut short"),
        (raw_gguf(struct.pack("<IIQ", 9, 8, 1 << 40)), "limit of 6,000,000 items"),
        (raw_gguf(struct.pack("<IIQQ", 9, 8, 2, (1 << 64) - 1)), "cut short"),
        (raw_gguf(struct.pack("<IIQ", 9, 12, 5_000_000)), "cut short"),
        (raw_gguf(struct.pack("<IIQ", 9, 9, 1) * 100), "nested arrays"),
        (raw_gguf(struct.pack("<I", 99)), "unknown type 99"),
    ],
)
def test_hostile_headers(data, message, tmp_path):
    (path := tmp_path / "model.gguf").write_bytes(data)
    for read in (reader.read, metadata_digest):
        with pytest.raises(LexelError, match=message):
            read(path)


def test_a_file_cut_anywhere_is_refused(tmp_path):
    path = write_gguf(tmp_path / "model.gguf", tiny_keys())
    for size in range(path.stat().st_size - 1, 0, -13):
        os.truncate(path, size)
        with pytest.raises(FormatError):
            reader.read(path)


def test_mutated_files_are_refused_or_work(tmp_path):
    path = tmp_path / "model.gguf"
    own = tokenizer_metadata(reader.read(write_gguf(path, tiny_keys())))
    files = [
        tiny_keys(),
        trained_sentencepiece()[1],
        own,
        tiny_wordpiece_keys(),
        tiny_unigram_keys(),
    ]
    seeds = [write_gguf(path, keys).read_bytes() for keys in files]
    rng, worked = random.Random(0), 0
    for _ in range(rounds(200)):
        data = bytearray(rng.choice(seeds))
        for _ in range(rng.randint(1, 2)):
            at = rng.choice([rng.randrange(200), -rng.randrange(1, 900), rng.randrange(len(data))])
            at %= len(data)
            data[at] = rng.choice([0, 1, 3, 255, data[at] ^ 1, *b"09-", rng.randrange(256)])
        path.write_bytes(data)
        try:
            tokenizer = from_definition(reader.read(path))
        except LexelError as error:
            assert "\n" not in str(error)
            continue
        assert all(id < tokenizer.vocab_size for id in tokenizer.encode("abc the é<think>"))
        worked += 1
    assert worked > 20


def test_mutated_records_are_refused_or_work():
    def places(value):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            if isinstance(value[key], dict | list):
                yield from places(value[key])

    keys = tokenizer_metadata(from_standard_keys(tiny_keys(add_eos_token=True), None))
    values = [
        None,
        -1,
        97,
        300,
        2**70,
        "",
        "(",
        "\ud800",
        [],
        {},
        True,
        [[0]],
        [[0, ""]],
        [[97, 98]],
    ]
    rng, worked = random.Random(0), 0
    for _ in range(rounds(300)):
        record = json.loads(keys[RECORD])
        holder, key = rng.choice(list(places(record)))
        holder[key] = rng.choice(values)
        with suppress(LexelError):
            tokenizer = from_definition(from_record(keys | {RECORD: json.dumps(record)}))
            assert max(tokenizer.encode("abc<think>")) < tokenizer.vocab_size
            worked += 1
    assert worked > 10


def through_gguf(definition, tmp_path):
    keys = tokenizer_metadata(definition)
    assert reader.read(write_gguf(tmp_path / "written.gguf", keys)) == definition
    return keys


@pytest.mark.parametrize("seed", range(12))
def test_any_definition_reads_back(seed, tmp_path):

    through_gguf(read_definition(save(random_tokenizer(seed), tmp_path)), tmp_path)


def test_the_built_in_vocabulary_reads_back_under_a_name_that_others_refuse(tmp_path):
    keys = through_gguf(runtime_of(lexel.load()).definition, tmp_path)
    assert (keys[GGML + "model"], keys[GGML + "pre"]) == ("gpt2", "lexel")
    assert len(set(keys[GGML + "tokens"])) == 52_000


@pytest.mark.parametrize(
    ("name", "written"),
    [
        *[("smaug-bpe", "llama-bpe"), ("qwen2", "qwen2"), ("starcoder", "smollm")],
        *[("gpt-4o", "lexel"), ("talkie", "gpt-4o"), ("hunyuan-dense", "deepseek-v3")],
        *[(name, "lexel") for name in ("exaone", "kimi-k2", "minimax-m2", "tiny_aya", "bloom")],
    ],
)
def test_a_written_file_has_a_name_under_which_llama_cpp_agrees(name, written, load, tmp_path):
    keys = through_gguf(runtime_of(load(tiny_keys(pre=name))).definition, tmp_path)
    assert (keys[GGML + "pre"], keys[GGML + "add_bos_token"]) == (written, False)


def test_a_sentencepiece_vocabulary_is_written_with_scores(load, tmp_path):
    processor, keys = trained_sentencepiece()
    keys = through_gguf(runtime_of(load(keys)).definition, tmp_path)
    assert keys[GGML + "model"] == "llama"
    del keys[RECORD], keys[GGML + "merges"]
    texts = random_texts(4, 100, extra=["aaaa", "aba"])
    assert load(keys).encode_batch(texts).tolist() == processor.encode(texts, add_bos=True)


ODD = Definition(
    Bpe(("a", " ", "b", None, "a ", "a b", "?"), ((0, 1), (4, 2)), unk_id=6),
    Rules((AddedToken(8, "<m>", special=True, lstrip=True),), pre_tokenizers=(Split("x"),)),
    Settings({"eos": 8, "cls": 0}, max_length=9, chat_templates={"default": "T", "rag": "R"}),
)


def test_spaces_in_merges_and_unused_ids_read_back(tmp_path):
    through_gguf(ODD, tmp_path)


def test_the_stored_record_of_version_1_opens():
    assert reader.read(ROOT / "tests/stored/record-1.gguf") == ODD


def test_edits_to_a_written_file_are_followed_or_refused(tmp_path):
    def read(changes):
        return reader.read(write_gguf(tmp_path / "edited.gguf", keys | changes))

    keys = tokenizer_metadata(ODD)
    templates = {"default": "new", "rag": "R"}
    edited = read({"tokenizer.chat_template": "new"})
    assert edited.settings == replace(ODD.settings, chat_templates=templates)
    with pytest.raises(FormatError, match="edited"):
        read(ggml_keys(tokens=[*keys[GGML + "tokens"][:-1], "<other>"]))
    with pytest.raises(UnsupportedError, match="upgrade Lexel"):
        read({RECORD: json.dumps({"version": 2})})

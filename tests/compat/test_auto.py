# ruff: noqa: B023 - each lambda is called before its loop goes on
import pickle
import random
import subprocess
import sys

import numpy as np
import pytest
import torch
import transformers

import lexel
from lexel import LexelError
from lexel.compat import AddedToken, AutoTokenizer
from tests.compat.random_calls import MARKERS, OPTIONS, random_call
from tests.compat.side_by_side import (
    GPT2,
    MODELS,
    MODERNBERT,
    ROBERTA,
    T5,
    assert_same,
    both,
    same_or_both_refuse,
)
from tests.formats.gguf.gguf_files import tiny_keys, write_gguf
from tests.material import SMOLLM2, SMOLLM3, hub_folder
from tests.random_text import random_texts
from tests.rounds import rounds


@pytest.mark.filterwarnings("ignore:`max_length` is ignored")
@pytest.mark.parametrize("model", MODELS)
def test_random_calls(model, monkeypatch):
    monkeypatch.setenv("RUST_BACKTRACE", "0")  # the reference panics on a stride that is too long
    rng, answered = random.Random(model), 0
    for side in ("right", "left"):
        tokenizers = both(
            model, truncation_side=side, **{"pad_token_id": 50256} if model == GPT2 else {}
        )
        for _ in range(rounds(80)):
            texts, options = random_call(rng)
            if "return_overflowing_tokens" in options:
                options.pop(
                    "return_token_type_ids", None
                )  # the reference forgets the template there
            note = f"{texts!r} {options} {side}"
            answered += same_or_both_refuse(tokenizers, lambda t: t(*texts, **options), note)
    assert answered > 0.6 * 2 * rounds(80)


@pytest.mark.parametrize("model", MODELS)
def test_attributes_tokens_and_decoding(model):
    ours, theirs = tokenizers = both(model)
    names = [
        f"{n}_token{end}"
        for n in ["bos", "eos", "unk", "sep", "pad", "cls", "mask"]
        for end in ("", "_id")
    ]
    names += ["special_tokens_map", "all_special_tokens", "all_special_ids", "extra_special_tokens"]
    names += ["vocab_size", "model_max_length", "model_input_names", "padding_side", "is_fast"]
    for name in [*names, "added_tokens_encoder", "chat_template", "max_len_sentences_pair"]:
        assert getattr(ours, name) == getattr(theirs, name), name
    assert (len(ours), ours.get_vocab()) == (len(theirs), theirs.get_vocab())
    assert_same(tokenizers, lambda t: [t.num_special_tokens_to_add(pair) for pair in (False, True)])
    assert_same(tokenizers, lambda t: t.convert_tokens_to_ids(["Ġthe", "no such token"]))
    texts = random_texts(model, 60, extra=MARKERS)
    rows = theirs(texts)["input_ids"]
    assert [ours.encode(text) for text in texts] == rows
    for text, ids in zip(texts, rows, strict=True):
        tokens = theirs.tokenize(text)
        assert ours.tokenize(text) == tokens
        assert ours.convert_tokens_to_string(tokens) == theirs.convert_tokens_to_string(tokens)
        for skip in (False, True):
            assert ours.convert_ids_to_tokens(ids, skip) == theirs.convert_ids_to_tokens(ids, skip)
    for skip in (False, True):
        expected = theirs.backend_tokenizer.decode_batch(rows, skip)
        assert ours.batch_decode(rows, skip, clean_up_tokenization_spaces=False) == expected


def test_spaces_are_cleaned_up_where_the_config_asks_and_the_model_is_not_bpe(tmp_path):
    ours, theirs = both(T5)
    ids = ours.encode("x , y . it 's")
    assert ours.decode(ids) == theirs.decode(ids) == "x, y. it's</s>"
    assert ours.tokenizer.decode(ids) == "x , y . it 's</s>"
    ours.save_pretrained(tmp_path)
    assert AutoTokenizer.from_pretrained(tmp_path).decode(ids) == "x, y. it's</s>"


def test_clip_decodes_the_ends_of_words_as_spaces(tmp_path):
    tokens = ["<|startoftext|>", "<|endoftext|>", "a", "b", "a</w>", "b</w>", ",</w>", "ab</w>"]
    vocab = {token: id for id, token in enumerate(tokens)}
    theirs = transformers.CLIPTokenizer(vocab=vocab, merges=[("a", "b</w>")])
    theirs.save_pretrained(tmp_path)
    ours = AutoTokenizer.from_pretrained(tmp_path)
    assert (ids := ours.encode("AB, ba")) == theirs.encode("AB, ba")
    assert ours.decode(ids, True) == theirs.decode(ids, True) == "ab , ba"


def test_decode_takes_every_shape():
    tokenizers = both(ROBERTA)
    grid = [[0, 713, 16], [479, 2, 1]]
    shapes = [713, [], grid[0], grid, np.array(grid), torch.tensor(grid), torch.tensor(713)]
    shapes += [list(torch.tensor(grid)), list(torch.tensor(grid[0])), {"input_ids": grid[0]}]
    for ids in shapes:
        assert_same(tokenizers, lambda t: t.decode(ids, skip_special_tokens=True))
    for ids in ([], grid[0], [[], [5]], torch.tensor(grid)):
        assert_same(tokenizers, lambda t: t.batch_decode(ids, clean_up_tokenization_spaces=True))
    with pytest.raises(LexelError, match="-100"):
        tokenizers[0].decode([5, -100])


@pytest.mark.parametrize("model", [SMOLLM2, ROBERTA, MODERNBERT])
def test_the_ways_back_to_the_text(model):
    def lookups(tokenizer, *texts, **options):
        encoded = tokenizer(*texts, padding=True, **options)
        found = []
        for row, ids in enumerate(encoded["input_ids"]):
            found += [encoded.tokens(row), encoded.word_ids(row), encoded.sequence_ids(row)]
            found += [encoded.token_to_chars(row, n) for n in range(len(ids))]
            found += [encoded.token_to_word(row, n) for n in range(len(ids))]
            for name in ("char_to_token", "char_to_word", "word_to_tokens"):
                found += [getattr(encoded, name)(row, n, len(texts) - 1) for n in range(12)]
        return [*found, encoded.word_to_chars(0), encoded.token_to_sequence(1)]

    texts = ["Tokenizers don't  split 🦊 <mask> [MASK] here", "x y"]
    for arguments, options in [
        ([texts], {}),
        ([texts, texts[::-1]], {"truncation": True, "max_length": 14}),
        ([[text.split() for text in texts]], {"is_split_into_words": True}),
    ]:
        assert_same(both(model), lambda t: lookups(t, *arguments, **options))


def test_targets_and_special_tokens_as_text():
    tokenizers = both(ROBERTA)
    assert_same(tokenizers, lambda t: t(["a b", "c"], text_target=["d", "e f"], padding=True))
    assert_same(tokenizers, lambda t: t.encode("a", "b c d", max_length=6, return_tensors="pt"))
    assert_same(tokenizers, lambda t: t("a</s> <mask>", split_special_tokens=True))
    assert_same(both(SMOLLM3), lambda t: t("<think><|im_end|>", split_special_tokens=True))


@pytest.mark.filterwarnings("ignore:`max_length` is ignored")
def test_pad():
    rng, answered = random.Random(0), 0
    tokenizers = both(ROBERTA)
    names = ["padding", "max_length", "pad_to_multiple_of", "padding_side", "return_tensors"]
    for _ in range(300):
        options = {
            n: rng.choice(OPTIONS[n]) for n in rng.sample([*names, "return_attention_mask"], 2)
        }
        columns = rng.sample(
            ["attention_mask", "token_type_ids", "special_tokens_mask", "labels"], 2
        )
        kind = rng.choice([list, list, np.array, torch.tensor])
        rows = [rng.choices(range(99), k=rng.randint(1, 9)) for _ in range(3)]
        shape = rng.choice(["list", "batch", "single"][: 3 if kind is list else 2])

        def pad(tokenizer, options=options, columns=columns, kind=kind, rows=rows, shape=shape):
            examples = [{n: kind(ids) for n in ["input_ids", *columns]} for ids in rows]
            batch = {name: [example[name] for example in examples] for name in examples[0]}
            given = {"list": examples, "batch": batch, "single": examples[0]}[shape]
            return tokenizer.pad(given, **options)

        answered += same_or_both_refuse(tokenizers, pad, f"{options} {columns} {kind} {shape}")
    assert answered > 150


def test_adding_tokens_and_saving(tmp_path):
    def change(tokenizer, added_token):
        special = {"pad_token": "[PAD]", "additional_special_tokens": ["<a>", added_token("<b>")]}
        counts = [
            tokenizer.add_tokens(
                ["new word", "new word", "the", "", added_token("<m>", lstrip=True)]
            ),
            tokenizer.add_tokens("new word"),
            tokenizer.add_tokens("<s>", special_tokens=True),
            tokenizer.add_special_tokens(special),
            tokenizer.add_special_tokens({"extra_special_tokens": ["<c>"]}, False),
        ]
        tokenizer.padding_side, tokenizer.model_max_length = "left", 77
        tokenizer.chat_template = "{{ messages }}"
        return counts

    def state(tokenizer):
        encoded = tokenizer(["a new words  <m><a>then<s><b><c>", "b"], padding=True)
        flags = [
            (id, t.content, t.special, t.normalized, t.lstrip)
            for id, t in tokenizer.added_tokens_decoder.items()
        ]
        settings = tokenizer.model_max_length, tokenizer.chat_template, tokenizer.all_special_tokens
        return (
            dict(encoded),
            tokenizer.batch_decode(encoded.input_ids, True),
            len(tokenizer),
            sorted(flags),
            settings,
        )

    ours, other = (AutoTokenizer.from_pretrained(hub_folder(GPT2)) for _ in range(2))
    theirs = transformers.AutoTokenizer.from_pretrained(hub_folder(GPT2))
    assert (
        change(ours, AddedToken)
        == change(other, transformers.AddedToken)
        == change(theirs, transformers.AddedToken)
    )
    assert state(ours) == state(other) == state(pickle.loads(pickle.dumps(ours))) == state(theirs)
    assert str(tmp_path / "tokenizer.json") in ours.save_pretrained(tmp_path)
    for loader in (AutoTokenizer, transformers.AutoTokenizer):
        assert state(loader.from_pretrained(tmp_path)) == state(theirs)
    assert lexel.load(tmp_path).fingerprint == ours.tokenizer.fingerprint


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (ROBERTA, {"add_prefix_space": True, "truncation_side": "left", "model_max_length": 6}),
        (GPT2, {"pad_token": "[PAD]", "padding_side": "left", "add_bos_token": True}),
    ],
)
def test_options_at_loading(model, options):
    tokenizers = [
        c.from_pretrained(hub_folder(model), **options)
        for c in (AutoTokenizer, transformers.AutoTokenizer)
    ]
    texts = ["one two three  four five six", "x"]
    call = {"padding": True, "truncation": True, "return_offsets_mapping": True}
    assert_same(tokenizers, lambda t: t(texts, **call))
    assert_same(tokenizers, lambda t: t(texts, texts, **call))


def test_other_sources(tmp_path):
    cached = hub_folder(GPT2) and AutoTokenizer.from_pretrained(GPT2, local_files_only=True)
    assert cached.encode("Hello") == [15496]
    (tmp_path / "inner").mkdir()
    write_gguf(tmp_path / "inner" / "m.gguf", tiny_keys())
    tokenizer = AutoTokenizer.from_pretrained(tmp_path, subfolder="inner", gguf_file="m.gguf")
    assert (tokenizer.tokenize("abc ab"), tokenizer.eos_token) == (["abc", "Ġab"], "<|im_end|>")
    with pytest.raises(OSError, match="nor in the hub's cache"):
        AutoTokenizer.from_pretrained(GPT2, local_files_only=True, cache_dir=tmp_path)


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda t: t("a", made_up=1), TypeError, "made_up"),
        (lambda t: t.encode("a", made_up=1), TypeError, "made_up"),
        (lambda t: t.decode([1], spaces_between_special_tokens=False), TypeError, "spaces_between"),
        (lambda t: t.save_pretrained("x", push_to_hub=True), TypeError, "push_to_hub"),
        (lambda t: t.from_pretrained(hub_folder(GPT2), legacy=False), TypeError, "legacy"),
        (lambda t: t.from_pretrained(hub_folder(GPT2), use_fast=False), LexelError, "use_fast"),
        (lambda t: t(["a", None]), TypeError, "not None"),
        (lambda t: t(b"a"), ValueError, "must be a str"),
        (lambda t: t("a", padding=True), LexelError, "no padding token"),
        (lambda t: t("a", truncation="yes"), LexelError, "truncation must be one of"),
        (lambda t: t("a", return_tensors="tf"), LexelError, "'tf'"),
        (lambda t: t(["a", "a b"], return_tensors="pt"), LexelError, "padding=True"),
        (lambda t: t.add_special_tokens({"odd_token": "x"}), LexelError, "odd_token"),
        (lambda t: t.backend_tokenizer, AttributeError, "backend_tokenizer"),
    ],
)
def test_nothing_is_ignored(call, error, message):
    with pytest.raises(error, match=message):
        call(both(GPT2)[0])


def test_neither_library_is_imported():
    program = f"""
import sys, lexel
tokenizer = lexel.compat.AutoTokenizer.from_pretrained({str(hub_folder(SMOLLM2))!r})
tokenizer.apply_chat_template([dict(role="user", content="Hi")], return_tensors="np")
print(sorted({{"transformers", "tokenizers", "tiktoken", "torch"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_a_sentencepiece_folder_with_names_of_its_own(tmp_path):
    vocabulary = ["<unk>", "<s>", "</s>", *(f"<0x{n:02X}>" for n in range(256)), "▁", "a", "▁a"]
    ids = {token: id for id, token in enumerate(vocabulary)}
    names = {"pad_token": "</s>", "extra_special_tokens": {"image_token": "<image>"}}
    made = transformers.LlamaTokenizer(vocab=ids, merges=[("▁", "a")], add_bos_token=True, **names)
    made.save_pretrained(tmp_path)
    texts = ["a a<image> é", " a"]

    def state(tokenizer):
        rows = tokenizer(texts, padding=True).input_ids
        text = tokenizer.convert_tokens_to_string(tokenizer.tokenize(texts[0]))
        return rows, text, tokenizer.batch_decode(rows, True), tokenizer.image_token_id

    ours = AutoTokenizer.from_pretrained(tmp_path)
    assert state(ours) == state(made)
    ours.save_pretrained(tmp_path / "again")
    assert state(transformers.AutoTokenizer.from_pretrained(tmp_path / "again")) == state(made)

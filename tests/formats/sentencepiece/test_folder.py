import shutil

import pytest
from transformers import AutoTokenizer

import lexel
from lexel import reference
from lexel.errors import UnsupportedError
from lexel.tokenizer import runtime_of
from tests.formats.saving import assert_survives_saving, put, read_definition
from tests.formats.sentencepiece.model_files import library, trained
from tests.material import hub_folder

TEXTS = ["Hello, World!", "The ``Caf\xe9'' of the work (1999).", ""]
LLAMA = {"byte_fallback": True, "normalization_rule_name": "identity"}
LLAMA |= {"remove_extra_whitespaces": False, "user_defined_symbols": ("<u>", "\u2581\u2581")}


def assert_as_in_transformers(folder, texts):
    tokenizer, theirs = lexel.load(folder), AutoTokenizer.from_pretrained(folder)
    assert tokenizer.encode_batch(texts).tolist() == theirs(texts)["input_ids"]
    assert tokenizer.vocab_size == len(theirs)
    assert (tokenizer.eos_id, tokenizer.pad_id) == (theirs.eos_token_id, theirs.pad_token_id)
    assert_survives_saving(tokenizer, folder / "saved", texts)
    return tokenizer


@pytest.mark.parametrize("name", ["google-t5/t5-small", "albert/albert-base-v2"])
def test_a_published_folder_needs_no_tokenizer_json(name, tmp_path):
    others = shutil.ignore_patterns("tokenizer.json")
    shutil.copytree(hub_folder(name), tmp_path, dirs_exist_ok=True, ignore=others)
    assert_as_in_transformers(tmp_path, [*TEXTS, "a <extra_id_0> b<extra_id_99></s> [MASK] c[SEP]"])


@pytest.mark.parametrize(
    "options",
    [{"legacy": True}, {"legacy": False, "add_eos_token": True}, {"add_prefix_space": False}],
)
def test_a_llama_folder_follows_its_config(options, tmp_path):
    (tmp_path / "tokenizer.model").write_bytes(data := trained("bpe", **LLAMA))
    size = library(data).vocab_size()
    listed = {3: {"content": "<u>", "special": True}, size: {"content": "<end>", "special": True}}
    config = {"tokenizer_class": "LlamaTokenizer", "add_bos_token": True, "eos_token": "<end>"}
    config |= {"added_tokens_decoder": listed, "chat_template": "{{ bos_token }}"}
    put(tmp_path, tokenizer_config=config | options)
    tokenizer = assert_as_in_transformers(tmp_path, [*TEXTS, "<s>the<u>work<end>"])
    assert runtime_of(tokenizer).settings.chat_templates == {"default": "{{ bos_token }}"}


@pytest.mark.parametrize(
    ("model_type", "before", "after"),
    [
        ("mistral", ["<s>"], []),
        ("gemma2", ["<bos>"], []),
        ("deberta-v2", ["[CLS]"], ["[SEP]"]),
        ("mt5", [], ["</s>"]),
    ],
)
def test_a_class_puts_its_tokens_around_the_librarys_ids(model_type, before, after, tmp_path):
    data = trained("unigram", control_symbols=("<bos>", "[CLS]", "[SEP]"))
    (tmp_path / "SPM.Model").write_bytes(data)
    put(tmp_path, config={"model_type": model_type})
    theirs = library(data)
    expected = [*theirs.piece_to_id(before), *theirs.encode(TEXTS[1]), *theirs.piece_to_id(after)]
    assert reference.encode(read_definition(tmp_path), TEXTS[1]) == expected


def test_the_file_alone_ignores_the_config_and_the_cache_tells_them_apart(tmp_path):
    (path := tmp_path / "tokenizer.model").write_bytes(trained("bpe", **LLAMA))
    assert read_definition(tmp_path) == read_definition(path)
    ids = lexel.load(tmp_path).encode("a")
    put(tmp_path, tokenizer_config={"add_bos_token": True})
    assert (lexel.load(tmp_path).encode("a"), lexel.load(path).encode("a")) == ([1, *ids], ids)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"tokenizer_class": "XLMRobertaTokenizer"}, "'xlmroberta' may number its tokens"),
        ({"tokenizer_class": "DebertaV2Tokenizer", "split_by_punct": True}, "split_by_punct"),
        ({"tokenizer_class": "T5Tokenizer", "do_lower_case": True}, "do_lower_case"),
        ({"sp_model_kwargs": {"enable_sampling": True}}, "sp_model_kwargs"),
    ],
)
def test_other_classes_and_options_are_refused(config, message, tmp_path):
    (tmp_path / "sentencepiece.bpe.model").write_bytes(trained("bpe", **LLAMA))
    put(tmp_path, tokenizer_config=config)
    with pytest.raises(UnsupportedError, match=message):
        lexel.load(tmp_path)

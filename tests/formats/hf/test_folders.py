"""The files around `tokenizer.json`, older folders, and saving."""

import shutil
from dataclasses import replace

import pytest
import tokenizers

import lexel
from lexel import reference
from lexel.definition import AddedToken, ByteLevel, Decoding, Definition, Rules, Settings
from lexel.errors import FormatError, UnsupportedError
from lexel.formats.hf import saving
from lexel.formats.hf.folder import source_files, tokenizer_files
from lexel.models.bpe import Bpe
from lexel.models.spelling import spell
from tests.formats.saving import put, read_definition
from tests.material import ROOT, SMOLLM2, SMOLLM3, hub_folder
from tests.naive_offsets import naive_offsets
from tests.random_text import random_texts
from tests.random_tokenizers import MODELS, random_tokenizer, save, texts_for
from tests.rounds import rounds

BYTES = tuple(spell(bytes(range(256))))
SMALL = Definition(
    Bpe((*BYTES, "ab"), ((97, 98),)),
    Rules(
        added=(AddedToken(257, "<s>", special=True), AddedToken(258, "<think>")),
        pre_tokenizers=(ByteLevel(use_regex=True),),
    ),
)
SETTINGS = Settings(
    named_ids={"eos": 257, "sep": 258, "pad": 33},  # "!" is no added token, and must not become one
    stop_ids=(258,),
    max_length=99,
    chat_templates={"default": "{{ messages }}\n", "tool_use": "\xe9"},
    domains=((0, "byte"), (256, "english")),
    config={"padding_side": "left"},
)


def auto_tokenizer(folder):
    from transformers import AutoTokenizer

    return AutoTokenizer.from_pretrained(folder)


def write(definition, folder):
    saving.save(definition, b"", folder)  # compiling would only cost time


def check_saved(definition, folder, texts):
    write(definition, folder)
    again = read_definition(folder)
    assert (again.model, again.rules) == (definition.model, definition.rules)
    assert replace(again.settings, config={}) == replace(definition.settings, config={})
    plain, auto = (
        tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")),
        auto_tokenizer(folder),
    )
    for text in texts:
        ids, spans = naive_offsets(definition, text)
        assert (plain.encode(text).ids, plain.encode(text).offsets) == (ids, spans)
        assert auto.encode(text) == ids
    return auto


def test_smollm3_settings():
    settings = read_definition(hub_folder(SMOLLM3)).settings
    assert settings.named_ids == {"eos": 128012, "pad": 128012}
    assert settings.max_length == 131072
    assert "{% generation %}" in settings.chat_templates["default"]


@pytest.mark.parametrize("name", [SMOLLM2, "FacebookAI/roberta-base", "openai/whisper-tiny"])
def test_hub_models_survive_saving(tmp_path, name):
    definition = read_definition(hub_folder(name))
    added = [token.content for token in definition.rules.added[-9:]]
    auto = check_saved(definition, tmp_path, random_texts(0, 30, extra=added))
    assert auto.eos_token_id == definition.settings.named_ids["eos"]


@pytest.mark.parametrize("model", MODELS)
def test_random_tokenizers_survive_saving(model, tmp_path):
    for seed in range(rounds(40 if model == "BPE" else 10)):
        original = random_tokenizer(seed, model=model)
        definition = read_definition(save(original, tmp_path / f"original-{seed}"))
        auto = check_saved(definition, tmp_path / "saved", texts_for(original, seed, 5))
        pair, expected = auto.backend_tokenizer.encode("a b", "c"), original.encode("a b", "c")
        assert (pair.ids, pair.type_ids) == (expected.ids, expected.type_ids)


def test_the_fingerprint_survives_saving(tmp_path):
    tokenizer = lexel.load(save(random_tokenizer(3), tmp_path / "original"))
    tokenizer.save_pretrained(tmp_path / "saved")
    assert lexel.load(tmp_path / "saved" / "tokenizer.json").fingerprint == tokenizer.fingerprint


def test_settings_survive_saving(tmp_path):
    auto = check_saved(replace(SMALL, settings=SETTINGS), tmp_path, ["ab!!<s><think>"])
    assert (auto.eos_token_id, auto.model_max_length, auto.padding_side) == (257, 99, "left")
    assert auto.chat_template == SETTINGS.chat_templates
    assert auto.decode([97, 257, 32, 46], skip_special_tokens=True) == "a ."


def test_the_stored_folder_still_opens():
    definition = read_definition(ROOT / "tests/stored/hf-settings-1")
    assert replace(definition.settings, config={}) == replace(SETTINGS, config={})
    assert reference.encode(definition, "ab<s><far>") == [256, 257, 300]
    assert definition.model == SMALL.model


def test_config_keys_that_would_change_ids_are_not_saved(tmp_path):
    config = {"additional_special_tokens": ["<s>", "b"], "image_token": "a"}
    config |= {"extra_special_tokens": {"audio_token": "!"}, "split_special_tokens": True}
    check_saved(replace(SMALL, settings=Settings(config=config)), tmp_path, ["ab !! <s>"])


def test_added_tokens_keep_their_ids_across_unused_ones(tmp_path):
    model = Bpe((*BYTES, None, None, "ab"), ((97, 98),))
    added = AddedToken(257, "<in>", special=True), AddedToken(300, "<far>"), AddedToken(302, "x y")
    definition = Definition(model, replace(SMALL.rules, added=added))
    check_saved(definition, tmp_path, ["ab<in><far>x y"])


def test_an_added_token_that_no_file_can_hold_is_refused_before_writing(tmp_path):
    definition = replace(SMALL, rules=replace(SMALL.rules, added=(AddedToken(257, "ab"),)))
    with pytest.raises(UnsupportedError, match="'ab'"):
        write(definition, tmp_path)
    with pytest.raises(UnsupportedError, match="cannot name a file"):
        write(replace(SMALL, settings=Settings(chat_templates={"../x": ""})), tmp_path)
    assert not list(tmp_path.iterdir())


def test_a_merge_part_may_hold_a_space(tmp_path):
    model = Bpe(("a", " ", "b", "c", "a ", "a b", "a bc"), ((0, 1), (4, 2), (5, 3)))
    definition = Definition(model, Rules(decoding=Decoding(byte_level=False)))
    assert check_saved(definition, tmp_path, ["a bc"]).encode("a bc") == [6]


def test_saving_again_leaves_nothing_of_the_earlier_tokenizer(tmp_path):
    write(replace(SMALL, settings=SETTINGS), tmp_path)
    put(tmp_path, chat_template={"chat_template": "old"}, added_tokens={"b": 400})
    assert check_saved(SMALL, tmp_path, ["ab"]).chat_template is None


def test_where_templates_are_found(tmp_path):
    def templates():
        return read_definition(tmp_path).settings.chat_templates

    write(SMALL, tmp_path)
    put(tmp_path, chat_template={"chat_template": "processor's"})
    assert templates() == {"default": "processor's"}
    put(tmp_path, tokenizer_config={"chat_template": [{"name": "rag", "template": "listed"}]})
    assert templates() == {"rag": "listed"}
    (tmp_path / "Chat_Template.jinja").write_bytes(b"\xef\xbb\xbfa\r\nfile")
    assert templates() == {"default": "a\nfile"}


def test_where_named_and_stop_ids_are_found(tmp_path):
    write(SMALL, tmp_path)
    config = {"eos_token": "<think>", "pad_token": "<absent>", "model_max_length": int(1e30)}
    put(tmp_path, tokenizer_config=config, special_tokens_map={"eos_token": {"content": "<s>"}})
    put(tmp_path, generation_config={"eos_token_id": [257, 10, 9999]})
    file = tmp_path / "tokenizer.json"
    assert read_definition(file).settings == Settings({"eos": 257}, stop_ids=(10,))
    put(tmp_path, tokenizer_config=config | {"added_tokens_decoder": {}})
    assert read_definition(file).settings == Settings({"eos": 258}, stop_ids=(257, 10))


def test_a_foreign_config_json_is_passed_over(tmp_path):
    write(SMALL, tmp_path)
    put(tmp_path, tokenizer_config={}, config=["of some other program"])
    assert read_definition(tmp_path / "tokenizer.json") == SMALL


def test_source_files_are_all_that_reading_needs(tmp_path):
    write(replace(SMALL, settings=SETTINGS), full := tmp_path / "full")
    put(full, generation_config={"eos_token_id": 10}, unrelated={})
    names = [str(path.relative_to(full)) for path in source_files(full / "tokenizer.json")]
    assert tokenizer_files(names) == sorted(names)
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(full / name, tmp_path / name)
    assert not (tmp_path / "unrelated.json").exists()
    assert read_definition(tmp_path) == read_definition(full)


@pytest.mark.parametrize(
    "name", ["openai-community/gpt2", "FacebookAI/roberta-base", "openai/whisper-tiny"]
)
def test_an_older_folder_gives_the_ids_and_offsets_of_its_tokenizer_json(tmp_path, name):
    shutil.copytree(hub_folder(name), tmp_path, dirs_exist_ok=True)
    expected = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    settings = read_definition(tmp_path).settings
    (tmp_path / "tokenizer.json").unlink()
    definition = read_definition(tmp_path)
    assert definition.settings == settings
    for text in texts_for(expected, 0, 100):
        encoding = expected.encode(text)
        assert naive_offsets(definition, text) == (encoding.ids, encoding.offsets)


@pytest.fixture
def older(tmp_path):
    tokens = [*BYTES, "ab", "##", "12", "<|endoftext|>"]
    put(tmp_path, vocab={token: id for id, token in enumerate(tokens)})
    (tmp_path / "merges.txt").write_bytes(b"\xef\xbb\xbf#version: 0.2\r\na b\r\n\r\n# #\r\n1 2")
    return tmp_path


def test_gpt2_opens_from_its_two_files_alone(tmp_path):
    for name in ("vocab.json", "merges.txt"):
        shutil.copy(hub_folder("openai-community/gpt2") / name, tmp_path)
    assert reference.encode(read_definition(tmp_path), "Hello world<|endoftext|>") == [
        15496,
        995,
        50256,
    ]


def test_an_empty_list_of_merges_is_a_failed_copy(older):
    (older / "merges.txt").write_text("")
    with pytest.raises(FormatError, match="empty"):
        read_definition(older)


def test_two_bare_files_are_gpt2s_format(older):
    for path in (older, older / "vocab.json"):
        definition = read_definition(path)
        assert reference.encode(definition, "ab##<|endoftext|>") == [256, 257, 259]
        assert definition.settings.named_ids["eos"] == 259


@pytest.mark.parametrize(
    "config",
    [
        {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True, "pad_token": "<pad>"},
        {"tokenizer_class": "GPT2Tokenizer", "add_bos_token": True},
        {"tokenizer_class": "Qwen2Tokenizer", "additional_special_tokens": ["<new>", "<pad>"]},
    ],
)
def test_an_older_folder_follows_its_class(older, config):
    (older / "merges.txt").write_text("#version: 0.2\na b\n# #\n1 2\n")
    put(older, tokenizer_config=config, added_tokens={"<new>": 260, "word": 261})
    definition, auto = read_definition(older), auto_tokenizer(older)
    for text in random_texts(0, 50, extra=["<new>", "word", "<pad>", "<|endoftext|>"]):
        assert reference.encode(definition, text) == auto.encode(text)


def test_an_older_folder_of_another_kind_is_refused(older):
    put(older, added_tokens={"<new>": 5})
    with pytest.raises(FormatError, match="disagree on the id of '<new>'"):
        read_definition(older)
    put(older, tokenizer_config={"tokenizer_class": "CLIPTokenizer"})
    with pytest.raises(UnsupportedError, match="'clip'"):
        read_definition(older)
    put(older, tokenizer_config={}, vocab={"\u0120": 0, "a</w>": 1})
    with pytest.raises(UnsupportedError, match="not GPT-2's kind"):
        read_definition(older)

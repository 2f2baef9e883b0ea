"""What a folder's other files change in its `tokenizer.json`, beside transformers."""

import json
import string

import pytest
import tokenizers
import transformers
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors

import lexel
from lexel.compat import AutoTokenizer
from lexel.errors import FormatError
from lexel.pipeline import patterns
from lexel.tokenizer import from_definition, runtime_of

CONFIG, MAP, ADDED = "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json"
TEXTS = ["a <|tool|> b<x> <y>c <old> <img><aud>", "Ab <s>é 中a[MASK]</s> <pad>", " ab", "aB it's"]
GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast"}


def numbered(*tokens):
    return {token: id for id, token in enumerate(tokens)}


def byte_level(*more):
    names = ["<s>", "</s>", "<pad>", "<unk>", "<mask>", "<|endoftext|>", "<|padding|>"]
    vocab = numbered(*sorted(pre_tokenizers.ByteLevel.alphabet()), "Ġa", "aB", *names, *more)
    file = tokenizers.Tokenizer(models.BPE(vocab, [("Ġ", "a"), ("a", "B")]))
    file.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    file.decoder = decoders.ByteLevel()
    file.add_special_tokens(["<s>"])
    file.add_tokens(["<old>"])
    return file


def roberta():
    file = byte_level()
    file.post_processor = processors.RobertaProcessing(("</s>", 259), ("<s>", 258), True, False)
    return file


def bert():
    letters = string.ascii_letters + "é中"
    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    vocab = numbered(*names, *letters, *(f"##{letter}" for letter in letters))
    file = tokenizers.Tokenizer(models.WordPiece(vocab, unk_token="[UNK]"))
    file.normalizer = normalizers.BertNormalizer()
    file.pre_tokenizer, file.decoder = pre_tokenizers.BertPreTokenizer(), decoders.WordPiece()
    file.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return file


def llama():
    vocab = numbered("<unk>", "<s>", "</s>", *(f"<0x{n:02X}>" for n in range(256)), "▁", "a", "▁a")
    file = tokenizers.Tokenizer(models.BPE(vocab, [("▁", "a")], byte_fallback=True))
    file.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    file.decoder = decoders.Sequence([*steps, decoders.Strip(" ", 1)])
    return file


def padded():
    file = byte_level()
    file.enable_padding(direction="left", pad_token="<pad>", pad_id=260)
    file.enable_truncation(500, direction="left")
    return file


def listing(*tokens, first=266):
    return {"added_tokens_decoder": {str(id): token for id, token in enumerate(tokens, first)}}


def of_class(name, **options):
    return {CONFIG: {"tokenizer_class": f"{name}Tokenizer", **options}}


TOOL = {"content": "<|tool|>", "special": True}
STRIPPING = {"content": "<x>", "lstrip": True, "rstrip": True, "normalized": False}
CASES = {
    "only listed": (byte_level, {CONFIG: listing(TOOL, STRIPPING)}),
    "listed past a gap": (byte_level, {CONFIG: listing(TOOL, first=900)}),
    "listed with other flags": (
        byte_level,
        {CONFIG: listing({"content": "<old>", "lstrip": True, "special": True}, first=265)},
    ),
    "listed as not special": (byte_level, {CONFIG: listing({"content": "<s>"}, first=258)}),
    "listed and named": (byte_level, {CONFIG: listing(STRIPPING) | {"eos_token": "<x>"}}),
    "named": (byte_level, {CONFIG: {"pad_token": "<y>", "eos_token": "<x>", "bos_token": "</s>"}}),
    "added and named": (byte_level, {CONFIG: {"eos_token": "<old>"}}),
    "named with flags": (byte_level, {CONFIG: {"eos_token": STRIPPING | {"__type": "AddedToken"}}}),
    "additional": (byte_level, {CONFIG: {"additional_special_tokens": ["<y>", "<old>", "<x>"]}}),
    "extra, not additional": (
        byte_level,
        {CONFIG: {"additional_special_tokens": ["<y>"], "extra_special_tokens": ["<x>"]}},
    ),
    "the model's own names": (
        byte_level,
        {
            CONFIG: {
                "additional_special_tokens": ["<y>"],
                "extra_special_tokens": {"audio_token": "<aud>"},
                "image_token": "<img>",
            }
        },
    ),
    "the map": (
        byte_level,
        {
            MAP: {
                "eos_token": STRIPPING,
                "image_token": "<img>",
                "additional_special_tokens": ["<y>"],
            }
        },
    ),
    "added_tokens.json": (
        byte_level,
        {ADDED: {"<y>": 267, "<x>": 266, "<old>": 265}, CONFIG: {"eos_token": "<y>"}},
    ),
    "older files beside a listing": (
        byte_level,
        {CONFIG: listing(TOOL), ADDED: {"<y>": 267}, MAP: {"additional_special_tokens": []}},
    ),
    "saved padding": (padded, {}),
    "saved padding and a config": (padded, {CONFIG: {"padding_side": "right", "pad_token": "<x>"}}),
    "options that the generic class ignores": (bert, {CONFIG: {"do_lower_case": False}}),
    "add_bos_token": (byte_level, {CONFIG: {"bos_token": "<s>", "add_bos_token": True}}),
    "cased BERT": (bert, of_class("Bert", do_lower_case=False)),
    "BERT's others": (bert, of_class("Bert", strip_accents=False, tokenize_chinese_chars=False)),
    "GPT-2": (byte_level, of_class("GPT2", add_prefix_space=True)),
    "GPT-NeoX": (byte_level, of_class("GPTNeoX", add_prefix_space=True)),
    "RoBERTa": (roberta, of_class("Roberta", add_prefix_space=True)),
    "RoBERTa's offsets": (roberta, of_class("Roberta", trim_offsets=False)),
    "Llama": (llama, of_class("Llama", add_prefix_space=False)),
}


def saved(folder, file, others):
    file.save(str(folder / "tokenizer.json"))
    for name, content in (others | {CONFIG: GENERIC | others.get(CONFIG, {})}).items():
        (folder / name).write_text(json.dumps(content))
    return folder


def assert_as_transformers(folder):
    theirs = transformers.AutoTokenizer.from_pretrained(folder)
    ours, drop_in = lexel.load(folder), AutoTokenizer.from_pretrained(folder)
    expected = theirs(TEXTS).input_ids
    assert list(map(ours.encode, TEXTS)) == drop_in(TEXTS).input_ids == expected
    assert drop_in.get_added_vocab() == theirs.get_added_vocab()
    for name in ("special_tokens_map", "padding_side", "truncation_side"):
        assert getattr(drop_in, name) == getattr(theirs, name), name
    return ours, theirs


@pytest.mark.parametrize("case", CASES)
def test_a_folder_gives_what_transformers_finds(tmp_path, case):
    make, others = CASES[case]
    ours, theirs = assert_as_transformers(saved(tmp_path, make(), others))
    rows = theirs(TEXTS, return_offsets_mapping=True)
    if "RoBERTa" in case:
        assert [ours.encode_with_offsets(text)[1] for text in TEXTS] == rows.offset_mapping
    for ids in rows.input_ids:
        assert ours.decode(ids, skip_special_tokens=True) == theirs.decode(ids, True)
    ours.save_pretrained(tmp_path / "again")
    assert lexel.load(tmp_path / "again").fingerprint == ours.fingerprint


def test_the_file_alone_keeps_the_references_ids(hub, tmp_path):
    file = byte_level()
    saved(tmp_path, file, {CONFIG: listing(TOOL)})
    hub.serve_files({path.name: path.read_bytes() for path in tmp_path.glob("*.json")})
    assert lexel.load("acme/tiny").encode("<|tool|>") == [266]
    assert AutoTokenizer.from_pretrained("acme/tiny").encode("<|tool|>") == [266]
    assert lexel.load(tmp_path / "tokenizer.json").encode("<|tool|>") == file.encode("<|tool|>").ids


def test_a_classs_default_token_never_grows_the_vocabulary(tmp_path):
    file = llama()
    saved(tmp_path, file, of_class("GPT2"))
    assert lexel.load(tmp_path).vocab_size == file.get_vocab_size()


def test_a_name_for_a_token_that_is_not_special_survives_saving(tmp_path):
    saved(tmp_path, byte_level(), {CONFIG: {"eos_token": "<old>"}})
    ours = from_definition(runtime_of(lexel.load(tmp_path / "tokenizer.json")).definition)
    ours.save_pretrained(tmp_path / "again")
    again = lexel.load(tmp_path / "again")
    assert (again.eos_id, again.decode([265], skip_special_tokens=True)) == (265, "<old>")


def test_the_edition_for_this_version_of_transformers_is_read(tmp_path):
    editions = {"tokenizer.4.0.0.json": "<x>", "tokenizer.99.0.json": "<y>"}
    saved(tmp_path, byte_level(), {CONFIG: {"fast_tokenizer_files": list(editions)}})
    for name, token in editions.items():
        file = byte_level()
        file.add_tokens([token])
        file.save(str(tmp_path / name))
    assert assert_as_transformers(tmp_path)[0].encode("<x>") == [266]


def test_a_wrong_listing_is_named(tmp_path):
    saved(tmp_path, byte_level(), {CONFIG: listing({"content": 5})})
    with pytest.raises(FormatError, match=r"added_tokens_decoder.*content should be text"):
        lexel.load(tmp_path)


@pytest.mark.heavy
@pytest.mark.parametrize(("model_type", "count"), [("mistral", 2), ("qwen2", 1)])
def test_mistrals_pattern_is_fixed_on_request(tmp_path, model_type, count):
    file = byte_level(*(f"w{number}" for number in range(100_000)))
    split = pre_tokenizers.Split(tokenizers.Regex(patterns.LLAMA3), "isolated")
    spelling = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    file.pre_tokenizer = pre_tokenizers.Sequence([split, spelling])
    saved(tmp_path, file, {CONFIG: {"fix_mistral_regex": True}})
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path)
    assert lexel.load(tmp_path).encode("aB") == theirs.encode("aB")
    assert len(theirs.encode("aB")) == count

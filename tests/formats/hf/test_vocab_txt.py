import random
import string

import pytest
from transformers import AutoTokenizer

import lexel
from lexel import LexelError, reference
from lexel.errors import FormatError, UnsupportedError
from lexel.tokenizer import from_definition
from tests.formats.saving import assert_survives_saving, mutated, put, read_definition
from tests.material import hub_folder
from tests.random_text import random_texts
from tests.rounds import rounds

LETTERS = [*string.ascii_letters, "\xe9", "\u4f60", "\u597d"]
TOKENS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "the", "<s>", "</s>", "<pad>", "<mask>"]
TOKENS += [*LETTERS, *(f"##{letter}" for letter in LETTERS), "#", "<?>"]
TEXTS = random_texts(0, 150, extra=["[MASK]", " <mask>", "<s>", "[cls]", "NewWord", "<new>", "<?>"])


def write(folder, tokens=TOKENS, name="vocab.txt"):
    (folder / name).write_text("\n".join(tokens) + "\n", "utf-8")
    return folder / name


def assert_as_in_transformers(folder):
    tokenizer, theirs = lexel.load(folder), AutoTokenizer.from_pretrained(folder)
    expected = theirs(TEXTS)["input_ids"]
    assert tokenizer.encode_batch(TEXTS).tolist() == expected
    assert tokenizer.pad_id == theirs.pad_token_id
    ids = tokenizer.encode("Don't, the caf\xe9.")
    assert tokenizer.decode(ids) == theirs.backend_tokenizer.decode(ids, skip_special_tokens=False)
    return tokenizer


def test_a_hub_model_that_has_only_this_file(tmp_path):
    tokenizer = assert_as_in_transformers(hub_folder("dslim/bert-base-NER"))
    assert_survives_saving(tokenizer, tmp_path, TEXTS)


def test_it_gives_what_the_tokenizer_json_beside_it_does():
    folder = hub_folder("google-bert/bert-base-uncased")
    assert read_definition(folder / "vocab.txt") == read_definition(folder)


@pytest.mark.parametrize(
    "config",
    [
        {"tokenizer_class": "BertTokenizer", "do_lower_case": False, "strip_accents": True},
        {"tokenizer_class": "DistilBertTokenizer", "strip_accents": False, "unk_token": "<?>"},
        {"tokenizer_class": "ElectraTokenizer", "tokenize_chinese_chars": False},
        {"tokenizer_class": "MPNetTokenizer", "additional_special_tokens": ["<new>"]},
    ],
)
def test_a_folder_follows_its_config(config, tmp_path):
    write(tmp_path)
    lexel.load(tmp_path)  # what is cached now must not serve below
    put(tmp_path, tokenizer_config=config, added_tokens={"NewWord": len(TOKENS)})
    assert_as_in_transformers(tmp_path)


def test_odd_lines_count_as_in_transformers(tmp_path):
    write(tmp_path, [*TOKENS[:6], "\u2028", "##\u2028", "", "a", "x\x1c", " b", *TOKENS[6:]])
    put(tmp_path, config={"model_type": "bert"})
    assert_survives_saving(assert_as_in_transformers(tmp_path), tmp_path / "saved", TEXTS)


@pytest.mark.parametrize(
    ("codec", "end"), [("utf-8-sig", " \r\n"), ("utf-16", "\r\n"), ("utf-8", "\r")]
)
def test_it_is_known_under_any_name_as_any_editor_saves_it(codec, end, tmp_path):
    (path := tmp_path / "words.MODEL").write_bytes((end.join(TOKENS) + end * 3).encode(codec))
    assert read_definition(path) == read_definition(write(tmp_path, name="Vocab.TXT").parent)
    assert lexel.load(path).encode("THE") == [2, 5, 3]


@pytest.mark.parametrize(
    ("config", "kind", "message"),
    [
        ({"tokenizer_class": "BertJapaneseTokenizer"}, UnsupportedError, "'bertjapanese'"),
        ({"do_basic_tokenize": False}, UnsupportedError, "do_basic_tokenize"),
        ({"never_split": ["a-b"]}, UnsupportedError, "never_split"),
        ({"unk_token": "<unk>"}, FormatError, "no line is '<unk>'"),
        ({"cls_token": None}, FormatError, "cls_token is missing"),
        ({"do_lower_case": "no"}, FormatError, "do_lower_case should be true or false"),
    ],
)
def test_a_config_that_cannot_be_followed_is_named(config, kind, message, tmp_path):
    put(tmp_path, tokenizer_config=config)
    with pytest.raises(kind, match=message):
        lexel.load(write(tmp_path))


@pytest.mark.parametrize(("more", "limit"), [(["a"] * 10**6, "1,000,000"), (["a" * 5000], "4,096")])
def test_limits(more, limit, tmp_path):
    with pytest.raises(FormatError, match=f"limit of {limit}"):
        lexel.load(write(tmp_path, TOKENS + more))


def test_mutated_files_are_refused_or_work(tmp_path):
    path, rng, worked = write(tmp_path), random.Random(0), 0
    data, text = path.read_bytes(), "".join(TEXTS[:5])
    for _ in range(rounds(12)):
        path.write_bytes(mutated(data, rng, [b"\n", b"\r", b" ", b"#", b"\0", b"\n##\n"]))
        try:
            definition = read_definition(path)
        except LexelError as error:
            assert "\n" not in str(error)
            continue
        assert from_definition(definition).encode(text) == reference.encode(definition, text)
        worked += 1
    assert worked > 5

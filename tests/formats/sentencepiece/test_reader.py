import random

import pytest
import tokenizers

import lexel
from lexel import LexelError, reference
from lexel.errors import FormatError, UnsupportedError
from lexel.formats.sentencepiece.reader import read
from lexel.tokenizer import from_definition
from tests.formats.saving import mutated
from tests.formats.sentencepiece.model_files import (
    BYTE,
    CONTROL,
    NORMAL,
    UNKNOWN,
    UNUSED,
    USER_DEFINED,
    library,
    trained,
    written,
)
from tests.material import ROOT, hub_folder, mistral_file
from tests.random_text import random_texts
from tests.rounds import rounds

SYMBOLS = ("the", "he", "\u2581\u2581", "\n", "\ufb01", ".", "..", "\u2581x", "a b", "\xe9\xe9")
EXTRA = ("<s>", "</s>", "<unk>", "<c>", "<0x41>", " x", *SYMBOLS)
KEPT = {"remove_extra_whitespaces": False, "allow_whitespace_only_pieces": True}
OPTIONS = [
    {},
    {"byte_fallback": True, "normalization_rule_name": "identity", **KEPT},
    {"user_defined_symbols": SYMBOLS, "control_symbols": ("<c>", "Q")},
    {"user_defined_symbols": SYMBOLS, "byte_fallback": True, **KEPT},
    {"add_dummy_prefix": False, "normalization_rule_name": "nfkc_cf", "split_by_whitespace": False},
    {"treat_whitespace_as_suffix": True, "normalization_rule_name": "nmt_nfkc_cf"},
    {"treat_whitespace_as_suffix": True, "normalization_rule_name": "nfkc", **KEPT},
]
LETTERS = [("a", -20), ("b", -21), ("\u2581", -22)]


def assert_same_ids(path, texts):
    definition, theirs = read(path), library(path.read_bytes())
    tokenizer, expected = from_definition(definition), theirs.encode(texts)
    for text, ids in zip(texts, expected, strict=True):
        assert tokenizer.encode(text, plain=True) == ids, ascii(text[:300])
    for text, ids in zip(texts[:40], expected, strict=False):
        assert reference.encode(definition, text, plain=True) == ids, ascii(text)
    return tokenizer, theirs


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        *((kind, options) for kind in ("bpe", "unigram") for options in OPTIONS),
        ("char", OPTIONS[2]),
    ],
)
def test_a_trained_model_gives_the_librarys_ids(kind, options, tmp_path):
    (path := tmp_path / "m.model").write_bytes(trained(kind, **options))
    texts = random_texts(kind, rounds(200), extra=EXTRA)
    texts += [f"{' ' * n}a{' ' * n}b{' ' * n}" for n in range(20)] + ["".join(texts) * 8]
    tokenizer, _ = assert_same_ids(path, texts)
    tokenizer.save_pretrained(tmp_path / "saved")
    assert lexel.load(tmp_path / "saved").fingerprint == tokenizer.fingerprint
    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "saved/tokenizer.json"))
    assert theirs.encode("any work").ids == tokenizer.encode("any work")


@pytest.mark.parametrize("name", ["mistral_instruct_tokenizer_241114.model.v7", "spiece.model"])
def test_a_published_model_gives_the_librarys_ids(name):
    path = mistral_file(name) if "mistral" in name else hub_folder("albert/albert-base-v2") / name
    texts = random_texts(name, rounds(500), extra=["<s>", "[INST]", "[CLS]", "<0x41>"])
    # In the last, a Unigram's sum passes 100,000 several times.
    texts += [" " * n + "a" for n in range(70)] + [(ROOT / "LICENSE").read_text() * 20]
    tokenizer, theirs = assert_same_ids(path, texts)
    named = [tokenizer.bos_id, tokenizer.eos_id, tokenizer.pad_id]
    expected = [theirs.bos_id(), theirs.eos_id(), theirs.pad_id()]
    assert named == [None if id < 0 else id for id in expected]
    assert tokenizer.vocab_size == theirs.vocab_size()
    assert tokenizer.decode(tokenizer.encode("the end.")) == "the end."


def test_markers_are_found_unless_the_text_is_plain(tmp_path):
    pieces = [("<s>", 0, CONTROL), ("<u>", 0, USER_DEFINED), *LETTERS]
    (path := tmp_path / "any name.bin").write_bytes(written("BPE", pieces, add_dummy_prefix=False))
    tokenizer = lexel.load(path)
    assert tokenizer.encode("<s>a<u>") == [1, 3, 2]
    assert tokenizer.encode("<s>a<u>", plain=True) == [0, 3, 0]


def random_model(rng):
    """Few letters, scores in no order that training would give, ties, and pieces of every type."""
    words = {"".join(rng.choices("aab\u2581", k=rng.randint(2, 4))) for _ in range(12)}
    words |= {"\u2581" * rng.randint(2, 8) for _ in range(5)} | set("ab\u2581")
    kinds = [NORMAL] * rng.choice([10, 80]) + [USER_DEFINED, USER_DEFINED, UNUSED, CONTROL]
    tie, spread = -rng.randrange(50), rng.choice([8, 50, 50])
    pieces = []
    for word in sorted(words):
        is_tied = not word.strip("\u2581") and rng.random() < 0.95
        score = -rng.randrange(spread) if spread < 50 else -rng.random() * spread
        pieces.append((word, tie if is_tied else score, rng.choice(kinds)))
    rng.shuffle(pieces)
    flags = {name: rng.random() < 0.5 for name in ("add_dummy_prefix", "remove_extra_whitespaces")}
    suffix = {"treat_whitespace_as_suffix": rng.random() < 0.3}
    return written(rng.choice(["BPE", "BPE", "UNIGRAM", "CHAR"]), pieces, suffix, **flags)


def test_random_models_are_exact_or_refused(tmp_path):
    path, rng, exact = tmp_path / "m.model", random.Random(0), 0
    parts = [*"aab  c\u2581", "   ", " " * 7]
    for _ in range(rounds(60)):
        path.write_bytes(random_model(rng))
        try:
            assert_same_ids(path, ["".join(rng.choices(parts, k=n % 25)) for n in range(100)])
            exact += 1
        except UnsupportedError:
            continue
    assert exact > 30


@pytest.mark.parametrize("kind", ["BPE", "UNIGRAM"])
def test_mutated_files_are_exact_or_refused(kind, tmp_path):
    pieces = [("<s>", 0, CONTROL), ("ab", -1), ("\u2581ab", -2), ("bb", 0, USER_DEFINED), *LETTERS]
    path, rng, exact = tmp_path / "m.model", random.Random(kind), 0
    for _ in range(rounds(150)):
        path.write_bytes(mutated(written(kind, pieces), rng))
        try:
            assert_same_ids(path, ["ab abb  ba <s>c", ""])
            exact += 1
        except LexelError as error:
            assert str(error).startswith(str(path)) and "\n" not in str(error)
    assert exact > 10


def test_a_damaged_charsmap_does_no_harm(tmp_path):
    path, rng, texts = tmp_path / "m.model", random.Random(0), random_texts(0, 30)
    (tmp_path / "rule.tsv").write_text("41\t61\n41 42\t62 20\n9\t20\nE9\t\n")
    data = trained("bpe", normalization_rule_tsv=str(tmp_path / "rule.tsv"), vocab_size=300)
    path.write_bytes(data)
    assert_same_ids(path, [*texts, "AB A\t\xe9ABB"])
    for _ in range(rounds(20)):
        path.write_bytes(data[:-1100] + mutated(data[-1100:], rng))
        try:
            from_definition(read(path)).encode_batch(texts)
        except LexelError as error:
            assert "\n" not in str(error)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (written("WORD", LETTERS), "model type WORD"),
        (written("BPE", [*LETTERS, ("ab", -1), ("ba", -1)]), "'ab' and 'ba' have the same score"),
        (written("BPE", [*LETTERS, ("aa", -1), ("aaa", -2), ("aaaa", -2)]), "the same score"),
        (written("BPE", [*LETTERS, ("ab", -1, UNUSED)]), "'ab', an UNUSED piece"),
        (written("BPE", [*LETTERS, ("ac", -1)]), "'c', a character that is no piece"),
        (written("BPE", [("a" * n, 0, USER_DEFINED) for n in range(1, 66)]), "limit of 64"),
        (written("UNIGRAM", [("<0x41>", -1)]), "spelled as a byte"),
        (written("UNIGRAM", [("a", 5), ("b", 0, USER_DEFINED)]), "'b' scores below"),
        (written("UNIGRAM", LETTERS, escape_whitespaces=False), "escape_whitespaces"),
        (written("UNIGRAM", LETTERS) + b"\x2a\x03\x12\x01x", "denormalizer"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_exact_is_named(data, message, tmp_path):
    (tmp_path / "m").write_bytes(data)
    with pytest.raises(UnsupportedError, match=f"m: .*{message}"):
        lexel.load(tmp_path / "m")


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "cut short"),
        (b"not a model", "not a SentencePiece model"),
        (written("BPE", LETTERS)[:16], "cut short"),
        (written("BPE", LETTERS)[:20], "cut short"),
        (written("BPE", LETTERS).replace(b"\n", b"\r\n"), "damaged"),
        (written("BPE", LETTERS * 2), "the ids 1 and 4 are both the piece 'a'"),
        (written("BPE", [("a", float("nan"))]), "piece 1 .* damaged"),
        (written("BPE", [("a\0", 0)]), "holds a NUL"),
        (written("BPE", [("a" * 5000, 0)]), "limit of 4,096"),
        (written("BPE", [("<0x00>", 0, BYTE)]), "256 byte pieces"),
        (written("BPE", [("<?>", 0, UNKNOWN)]), "2 unknown pieces"),
        (written("BPE", LETTERS, precompiled_charsmap=b"12345"), "charsmap is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_damage_is_named(data, message, tmp_path):
    (tmp_path / "m.MODEL").write_bytes(data)
    with pytest.raises(FormatError, match=f"m.MODEL: .*{message}"):
        lexel.load(tmp_path / "m.MODEL")

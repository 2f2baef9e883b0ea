"""Each step against the reference's, on all of Unicode."""

import base64
import random
import unicodedata
from collections import Counter

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

from lexel import definition, reference
from lexel._support.regex import matches
from lexel.pipeline import unicode
from lexel.pipeline.normalizers import normalize
from lexel.tokenizer import runtime_of
from tests.native.small import byte_level, compiled
from tests.random_text import CODE_POINTS
from tests.random_tokenizers import charsmap

# Planes 4 to 13 are empty and 15 and 16 private, so a sample stands for them unless `heavy`.
USED = [
    c for n, c in enumerate(CODE_POINTS) if c < "\U00034000" or ord(c) >> 12 == 0xE0 or n % 997 == 0
]
SCOPES = [
    pytest.param(USED, id="used"),
    pytest.param(CODE_POINTS, id="all", marks=pytest.mark.heavy),
]
FORMS = ["NFC", "NFD", "NFKC", "NFKD"]
NORMALIZERS = {form: (definition.UnicodeForm(form), getattr(normalizers, form)()) for form in FORMS}
NORMALIZERS |= {
    "Lowercase": (definition.Lowercase(), normalizers.Lowercase()),
    "StripAccents": (definition.StripAccents(), normalizers.StripAccents()),
    "Nmt": (definition.Nmt(), normalizers.Nmt()),
    "ByteLevel": (definition.SpellBytes(), normalizers.ByteLevel()),
    "uncased BERT": (definition.BertNormalizer(), normalizers.BertNormalizer()),
    "cased BERT": (
        definition.BertNormalizer(strip_accents=False, lowercase=False),
        normalizers.BertNormalizer(lowercase=False),
    ),
    "Precompiled": (
        definition.Precompiled(base64.b64encode(charsmap("nmt_nfkc")).decode()),
        normalizers.Precompiled(charsmap("nmt_nfkc")),
    ),
}


def check_normalizer(steps, parts, *, in_python=True):
    """In the kernel and in Python. Each byte is a token here, so the ids spell the result."""
    ours, theirs = NORMALIZERS[steps] if isinstance(steps, str) else steps
    tok = compiled(byte_level(normalizers=(ours,)))
    for at in range(0, len(parts), 2000):  # short enough for a readable failure
        text = "".join(parts[at : at + 2000])
        expected = theirs.normalize_str(text)
        assert tok.decode(tok.encode(text)) == expected
        assert not in_python or normalize([ours], (text, ()))[0] == expected


@pytest.mark.parametrize("name", NORMALIZERS)
def test_normalizers(name):
    check_normalizer(name, CODE_POINTS, in_python=name != "Precompiled")


@pytest.mark.parametrize("characters", SCOPES)
def test_graphemes(characters):
    """A key hides the mark after it just where a grapheme starts, so each rule can be seen."""
    keys = ["a", "\xa9", "\u0300", "\u0915", "\u1100", "\u1161", "\u11a8"]
    table = charsmap(tuple((key, "X") for key in keys))
    steps = definition.Precompiled(base64.b64encode(table).decode()), normalizers.Precompiled(table)
    contexts = ["a{0} {0}a\u0301 {0}\u0300\u0301", "\xa9{0}\u200d\xa9\u0301 {0}\u200d\xa9\u0301"]
    contexts += ["\u0915{0}\u0915\u0301 \u0915\u094d{0}\u0915\u0301 {0}\u094d\u0915\u0301"]
    contexts += ["{0}\u1100\u0301 {0}\u1161\u0301 {0}\u11a8\u0301"]
    # Ideographs are many and all alike.
    varied = [
        c for c in characters if characters is not USED or "CJK" not in unicodedata.name(c, "CJK")
    ]
    parts = [" ".join(contexts).format(c) + "\n" for c in varied]
    check_normalizer(steps, parts, in_python=False)
    check_normalizer(steps, parts[::37])


@pytest.mark.parametrize("form", FORMS)
def test_marks_order_and_compose_as_in_the_older_tables_of_the_reference(form):
    marks = unicode.characters("mark")
    check_normalizer(form, [f"a\u0345{mark}\u0334\u0301 " for mark in marks])
    decomposed = [unicodedata.normalize("NFD", c) for c in USED if unicodedata.decomposition(c)]
    check_normalizer(form, [f"{text} {text}\u0323 " for text in decomposed])
    rng = random.Random(form)
    jamo = [chr(code) for code in (*range(0x10FF, 0x1200), 0xAC00, 0xAC01, 0xAC1C, 0xD7A3)]
    check_normalizer(form, rng.choices([*marks, *decomposed], k=10_000))
    check_normalizer(form, rng.choices(jamo, k=20_000))


@pytest.mark.parametrize("characters", SCOPES)
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        (definition.Digits(individual=True), pre_tokenizers.Digits(individual_digits=True)),
        (definition.Punctuation(), pre_tokenizers.Punctuation()),
        (definition.Whitespace(), pre_tokenizers.Whitespace()),
        (definition.WhitespaceSplit(), pre_tokenizers.WhitespaceSplit()),
        (definition.BertPreTokenizer(), pre_tokenizers.BertPreTokenizer()),
        (definition.UnicodeScripts(), pre_tokenizers.UnicodeScripts()),
    ],
    ids=lambda step: type(step).__name__,
)
def test_pre_tokenizers(ours, theirs, characters):
    text = ("" if ours == definition.UnicodeScripts() else "a").join(characters)
    wanted = [piece.encode() for piece, _ in theirs.pre_tokenize_str(text)]
    assert list(reference.pieces(definition.Rules(pre_tokenizers=(ours,)), text)) == wanted
    tok = compiled(byte_level(pre_tokenizers=(ours, definition.ByteLevel())))
    assert list(Counter(runtime_of(tok).words(text)).values()) == list(map(len, wanted))


@pytest.mark.parametrize("characters", SCOPES)
@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("upper", r"[\p{Lu}\p{Lt}]+"),
        ("lower", r"\p{Ll}+"),
        ("caseless", r"[\p{Lm}\p{Lo}]+"),
        ("mark", r"\p{M}+"),
        ("number", r"\p{N}+"),
        ("whitespace", r"\s+"),
    ],
)
def test_the_tables_and_both_regex_engines_agree(name, pattern, characters):
    text = "".join(characters)
    split = pre_tokenizers.Split(Regex(pattern), "removed", invert=True)
    expected = split.pre_tokenize_str(text)
    assert list(matches(pattern, text)) == [span for _, span in expected]
    assert unicode.characters(name) == "".join(piece for piece, _ in expected)


@pytest.mark.parametrize("characters", SCOPES)
def test_word_characters(characters):
    theirs = Tokenizer(models.BPE())
    theirs.add_tokens([AddedToken("<m>", single_word=True)])
    spans = theirs.encode("".join(f"{character}<m> " for character in characters)).offsets
    apart = {characters[start // 5] for start, _ in spans}
    assert set(characters) - apart == set(unicode.characters("word"))


def test_stripping_knows_the_same_whitespace():
    candidates = [c for c in USED if unicodedata.category(c) in ("Zs", "Zl", "Zp", "Cc", "Cf")]
    whitespace = list(unicode.characters("whitespace"))
    assert [c for c in candidates if not normalizers.Strip().normalize_str(c)] == whitespace
    theirs = Tokenizer(models.BPE())
    theirs.add_tokens([AddedToken("<m>", rstrip=True)])
    assert [c for c in candidates if theirs.encode(f"<m>{c}").offsets == [(0, 4)]] == whitespace

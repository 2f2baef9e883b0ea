"""Each step against the reference's, on all of Unicode."""

import random
import unicodedata

import pytest
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers

from lexel import definition, reference
from lexel._support.regex import finder
from lexel.pipeline import unicode
from lexel.pipeline.normalizers import normalize
from tests.random_text import CODE_POINTS

# Planes 4 to 13 are empty and 15 and 16 private, so a sample stands for them unless `heavy`.
USED = [
    c for n, c in enumerate(CODE_POINTS) if c < "\U00034000" or ord(c) >> 12 == 0xE0 or n % 997 == 0
]
SCOPES = [
    pytest.param(USED, id="used"),
    pytest.param(CODE_POINTS, id="all", marks=pytest.mark.heavy),
]
FORMS = ["NFC", "NFD", "NFKC", "NFKD"]
NORMALIZERS = {form: definition.UnicodeForm(form) for form in FORMS}
NORMALIZERS |= {"Lowercase": definition.Lowercase(), "StripAccents": definition.StripAccents()}


def check_normalizer(name, parts):
    for at in range(0, len(parts), 2000):  # short enough for a readable failure
        text = "".join(parts[at : at + 2000])
        expected = getattr(normalizers, name)().normalize_str(text)
        assert normalize([NORMALIZERS[name]], (text, ()))[0] == expected


@pytest.mark.parametrize("name", NORMALIZERS)
def test_normalizers(name):
    check_normalizer(name, CODE_POINTS)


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
    ],
    ids=["Digits", "Punctuation"],
)
def test_pre_tokenizers(ours, theirs, characters):
    text = "a".join(characters)
    found = reference.pieces(definition.Rules(pre_tokenizers=(ours,)), text)
    assert list(found) == [piece.encode() for piece, _ in theirs.pre_tokenize_str(text)]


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
    assert list(finder(pattern)(text)) == [span for _, span in expected]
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

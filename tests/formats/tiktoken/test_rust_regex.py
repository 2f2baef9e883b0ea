import random
from itertools import product

import pytest
import tiktoken

from lexel import LexelError
from lexel._support.regex import matches
from lexel.errors import UnsupportedError
from lexel.formats.tiktoken.rust_regex import _SPELLINGS, translate
from tests.random_text import CODE_POINTS, random_texts
from tests.rounds import rounds

BYTES = {bytes([byte]): byte for byte in range(256)}


def tiktokens_pieces(pattern, texts):
    """With each stretch of each text a token, the ids show where tiktoken splits."""
    stretches = {t[a:b].encode() for t in texts for b in range(len(t) + 1) for a in range(b)}
    ranks = {token: id for id, token in enumerate(stretches | BYTES.keys())}
    encoding = tiktoken.Encoding("", pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    return [[encoding.decode([id]) for id in encoding.encode(text)] for text in texts]


def pieces(regex, texts):
    return [[text[start:end] for start, end in matches(regex, text)] for text in texts]


TEXTS = [*random_texts(0, 120, length=8), "ssß SS ſ K k", "12345\nab\n", "a]b-c^&", "\xe9\x0b{"]


@pytest.mark.parametrize(
    "pattern",
    [
        r"\p{N}{1,3}+|\pL{2}?|\s",
        r"\s+$|^\S|\S+",
        r"(?m)\S+$|^.|(?s:.)",
        r"(?P<word>\w+)|(?<rest>\W)",
        r"\b\S|\S\B\S",
        r"(?i)ss|[k-m]+|[^a-z\s]",
        r"a(?i)b|s|(?-i:k)",
        r"\xe9|\u0301|\x{1F98A}|\v|\{|\ ",
        r"[]a\-^]+|[^]\n]",
        r"[\p{Han}]+|[\p{Lu}\p{Ll}\p{M}&&[^\p{Script=Greek}]]+|[\W\d]",
        r"(?<![a-z])\d+?\d|(?>a|ab)b|\P{L}(?=\s)",
    ],
)
def test_a_translation_splits_as_tiktoken_does(pattern):
    assert pieces(translate(pattern), TEXTS) == tiktokens_pieces(pattern, TEXTS)


@pytest.mark.parametrize("spelling", _SPELLINGS)
def test_a_published_spelling_splits_as_the_native_pattern(spelling):
    texts = TEXTS + ["".join(text) for text in product(" \n\ta'.", repeat=4)]
    assert pieces(_SPELLINGS[spelling], texts) == tiktokens_pieces(spelling, texts)


def test_classes_hold_the_same_code_points():
    text = "".join(CODE_POINTS[:0x32000] + CODE_POINTS[0xDF800:0xDFA00])
    classes = [r"\w", r"\s", r"\d", r"\p{L}", r"\p{Lu}", r"\p{M}", r"\p{N}", r"\p{P}", r"\p{S}"]
    for name in [*classes, r"\p{Han}", "(?i:[a-z])"]:
        pattern = name + "{1,50}"
        theirs = tiktoken.Encoding("", pat_str=pattern, mergeable_ranks=BYTES, special_tokens={})
        assert "".join(pieces(translate(pattern), [text])[0]) == theirs.decode(theirs.encode(text))


@pytest.mark.parametrize(
    "pattern",
    [
        *(r"(a)\1", r"(?x)a b", r"(?U)a+", r"\h", r"\<a", r"a\Z", r"a\K", r"[[:alpha:]]", "a**"),
        *(r"[\w--a]", r"(?i)é", r"(?i)\p{Lu}", r"\p{Punct}", r"\p{InGreek}", "a{,2}", "a{2,1}"),
        *("a*|b", "(a*)+b", "((?i)a)b", "(a", "a)", "[a", "[b-a]", r"\x{D800}", "(" * 99),
    ],
)
def test_what_might_mean_something_else_is_refused(pattern):
    with pytest.raises(UnsupportedError, match="the pattern"):
        translate(pattern)


def test_random_patterns_are_refused_or_agree():
    parts = [*"aabsk.^$||()?+*-]", "[ab]", "[^a]", "[", "&&", "(?:", "(?i)", "(?i:", "(?m)", "(?s)"]
    parts += ["(?=a)", "(?!b)", "(?<=a)", "(?>", "{2}", "{1,2}", "{2,}", r"\b", r"\w", r"\s", r"\n"]
    rng, agreed = random.Random(0), 0
    texts = ["".join(rng.choices("aabbAsSkß \n-]", k=9)) for _ in range(12)]
    for _ in range(rounds(600)):
        pattern = "".join(rng.choices(parts, k=rng.randint(2, 7)))
        try:
            ours = pieces(translate(pattern), texts)
            theirs = tiktokens_pieces(pattern, texts)
        except (LexelError, ValueError):
            continue
        assert ours == theirs, pattern
        agreed += 1
    assert agreed > 50

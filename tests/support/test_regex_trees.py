"""Lexel's own reading of a pattern beside Oniguruma's, and what runs without Oniguruma."""

import random
import sys

import pytest

import lexel
from lexel._support import regex
from lexel._support.regex_trees import python_re, sets
from lexel._support.regex_trees.syntax import Character, NoAutomatonError, parse
from lexel.definition import Split
from lexel.errors import InputError, MissingExtraError
from lexel.pipeline import patterns, unicode
from tests.compiler.automata.test_automata import LETTERS, PUBLISHED, random_pattern, splitter
from tests.native.small import compiled
from tests.random_text import random_text
from tests.rounds import rounds

# Where classes differ from each other, or from what one would guess.
PROBES = (
    "".join(map(chr, range(0x250)))
    + "ẞKÅΩςϑᲀǅ\u0345\u0660\u180e\u200d\u2028\u3000語🦊\ud800\U0010ffff"
)
MEMBERS = [*"abksSzZ09_ -^]&:.éÉµÿ語", "&&", "a-f", "K-T", "!--", "à-ÿ", "z-a", "[", "[^", "]", "-"]
MEMBERS += [f"\\{letter}" for letter in "dDsSwWhHbn-]\\^N0"]
MEMBERS += [r"\x41", r"\xE9", r"\u00e9", r"\x{17F}", r"\x{0}-\x{FF}", r"\x{110000}", "[:", "[ab]"]
MEMBERS += [r"\p{Lu}", r"\P{Ll}", r"\p{^N}", r"\P{^ han}", r"\p{Word}", r"\p{Nope}", "[^a-z]"]
MEMBERS += ["[:upper:]", "[:^alpha:]", "[:punct:]", "[:word:]", "[:nope:]", r"[^\p{L}]"]
STRAYS = [*"()[]{}|?*+\\^-,<>:!=i2٣", "(?", "(?<", "{2}", "{100001}", "(?<n>", "(?<1>", "(?-i)"]


def is_read_alike(pattern, texts):
    """False if Lexel refuses the pattern. If it does not, Oniguruma must agree with it."""
    try:
        tree = parse(pattern)
    except NoAutomatonError:
        return False
    for text in texts:
        try:
            theirs = list(regex.matches(pattern, text))
        except InputError as error:
            assert "backtracks" in str(error), str(error)
            break
        if isinstance(tree, Character):  # `re` is slow to compile a large class
            ours = [(at, at + 1) for at, c in enumerate(text) if sets.has(tree.ranges, c)]
        else:
            ours = list(regex._python_matches(python_re.compiled(pattern), text))
        assert ours == theirs, (pattern, text[:60])
    return True


@pytest.mark.parametrize("seed", range(rounds(3)))
def test_random_classes(seed):
    rng, read = random.Random(seed), 0
    for _ in range(60):
        inside = "".join(rng.choices(MEMBERS, k=rng.randint(1, 4)))
        source = rng.choice(["[{}]", "[{}]", "[^{}]", "{}"]).format(inside)
        read += is_read_alike(rng.choice(["", "", "(?i)"]) + source, [PROBES])
    assert read > 10


@pytest.mark.parametrize("seed", range(rounds(3)))
def test_random_patterns_and_damaged_ones(seed):
    rng, read = random.Random(seed), 0
    for _ in range(40):
        pattern = random_pattern(rng, depth=2)
        if rng.random() < 0.5:
            at = rng.randrange(len(pattern))
            pattern = pattern[:at] + rng.choice(["", *STRAYS]) + pattern[at + rng.randrange(2) :]
        texts = ["".join(rng.choices(LETTERS, k=rng.randrange(12))) for _ in range(10)]
        read += is_read_alike(pattern, texts)
    assert read > 5


def test_published_patterns():
    text = random_text(random.Random(0), 500)
    for pattern in (*PUBLISHED, patterns.O200K, unicode.grapheme_pattern()):
        assert is_read_alike(pattern, [text]), pattern


@pytest.mark.heavy
def test_every_name_and_every_letters_cases():
    everything = "".join(map(chr, range(sets.CODE_POINTS)))
    for name in sets._tables()["names"]:
        source = f"[{name}]" if ":" in name else name if "\\" in name else rf"\p{{{name}}}"
        assert parse(source).ranges == tuple(regex.matches(f"(?:{source})++", everything)), name
        assert is_read_alike(f"[^{source}]", [PROBES])
        is_read_alike(f"(?i){source}", [PROBES])
    cased = "".join(everything[first:stop] for first, stop in sets.named("Cased"))
    for cases in (*sets._tables()["cases"], *cased[::7]):
        others = "\n".join({*cases, *cases.swapcase(), *cases.casefold(), *cases.title(), "a"})
        assert is_read_alike(f"(?i)[^{cases[0]}]", [others])
        is_read_alike(f"(?i){cases[-1]}", [others])


@pytest.fixture
def without_oniguruma(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "onigurumacffi", None)
        regex.has_oniguruma.cache_clear()
        regex.compiled.cache_clear()
        yield
    regex.has_oniguruma.cache_clear()
    regex.compiled.cache_clear()


@pytest.fixture
def slow_ones(tmp_path):
    for name, pattern in {"back": r"(.)\1", "large": "[ab]{20}a"}.items():
        compiled(splitter(Split(pattern))).save_pretrained(tmp_path / name)
    return tmp_path


def test_what_needs_oniguruma_names_the_extra(slow_ones, without_oniguruma):
    with pytest.raises(MissingExtraError, match=r'pre_tokenizer.*back-reference.*"\.\[regex\]"'):
        lexel.load(slow_ones / "back")
    for source in ("large", "back/tokenizer.bin"):
        with pytest.raises(MissingExtraError, match=r"no automaton can run.* the regex extra"):
            lexel.load(slow_ones / source)


def test_the_rest_does_not_need_it(tmp_path, without_oniguruma):
    import tokenizers
    from tokenizers import Regex, decoders, normalizers

    compiled(splitter(Split(PUBLISHED[3]))).save_pretrained(tmp_path)
    theirs = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    theirs.normalizer = normalizers.Replace(Regex(r"\p{Zs}{2,}"), "_")
    theirs.decoder = decoders.Sequence([decoders.ByteLevel(), decoders.Replace(Regex(r"\d+"), "0")])
    theirs.add_tokens(["a  b"])
    ours, text = lexel.load(theirs), random_text(random.Random(0), 200) + "a   b"
    encoding = theirs.encode(text)
    assert ours.encode_with_offsets(text) == (encoding.ids, encoding.offsets)
    assert ours.decode(encoding.ids[:-1]) == theirs.decode(encoding.ids[:-1])

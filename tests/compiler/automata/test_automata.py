"""An automaton finds what Oniguruma finds, for any pattern that it takes."""

import random
from collections import Counter
from itertools import product

import pytest

from lexel import _kernel, reference
from lexel._support.regex import compiled as check_pattern
from lexel.definition import Behavior, ByteLevel, Replace, Split
from lexel.errors import InputError
from lexel.formats.gguf.families import FAMILIES
from lexel.tokenizer import runtime_of
from tests.naive_offsets import naive_tokens
from tests.native.small import byte_level, compiled, on
from tests.random_text import random_bytes, random_text
from tests.rounds import rounds

LETTERS = [*"aabbA 1\n", "é", "語"]
ATOMS = [
    *"aab A1.",
    r"\n",
    r"\s",
    r"\S",
    r"\d",
    r"\w",
    r"\p{L}",
    "[ab]",
    "[^a\n]",
    "é",
    r"\x{8A9E}",
]
ATOMS += [r"[\p{L}&&[^a]]", "[[:upper:]]", r"\P{Han}"]
ANCHORS = ["^", "$", r"\A", r"\z", r"\Z", r"\b", r"\B", "(?<=a)", r"(?<!\s)", "(?<=^|b)", "(?i)"]
GROUPS = ["(", "(?:", "(?:", "(?>", "(?=", "(?!", "(?i:", "(?m:"]
COUNTS = ["?", "*", "+", "+", "??", "*?", "+?", "?+", "*+", "++", "{2}", "{1,3}", "{2,}", "{,2}"]
COUNTS += ["{1,2}?", "{1,2}+", "{2}?"]


def random_pattern(rng, depth=0):
    def part():
        roll = rng.random()
        if roll < 0.12:
            return rng.choice(ANCHORS)
        is_group = roll < 0.35 and depth < 3
        atom = (
            f"{rng.choice(GROUPS)}{random_pattern(rng, depth + 1)})"
            if is_group
            else rng.choice(ATOMS)
        )
        return atom + rng.choice(COUNTS) * (rng.random() < 0.45)

    options = range(rng.choice([1, 1, 2, 3]))
    return "|".join("".join(part() for _ in range(rng.randint(1, 3))) for _ in options)


def splitter(*steps):
    return byte_level(pre_tokenizers=(*steps, ByteLevel()))


def found_by(tok, text):
    """Each byte is a token, so the ids, spans and words show every piece."""
    return runtime_of(tok).encoder.encode_with_offsets(text, False, False, _kernel.NO_LIMIT, True)


def is_native(tok):
    return runtime_of(tok).kernel.is_native


@pytest.mark.parametrize("seed", range(rounds(12)))
def test_random_patterns(seed):
    rng, native = random.Random(seed), 0
    for _ in range(12):
        try:
            check_pattern(pattern := random_pattern(rng))
        except InputError:  # such as a repeat of a look-ahead
            continue
        definition = splitter(Split(pattern, rng.choice(Behavior.__args__), rng.random() < 0.5))
        if rng.random() < 0.25:
            definition = byte_level(normalizers=(Replace(pattern, rng.choice(["", " b"]), True),))
        if not is_native(tok := compiled(definition)):
            continue
        native, rules = native + 1, definition.rules
        for _ in range(25):
            text = "".join(rng.choices(rng.sample(LETTERS, 4), k=rng.randint(0, 24)))
            try:
                wanted, pieces = naive_tokens(definition, text), list(reference.pieces(rules, text))
            except InputError:  # Oniguruma gave up
                break
            assert found_by(tok, text) == wanted, (pattern, text)
            assert list(Counter(wanted[2]).values()) == list(map(len, pieces)), (pattern, text)
            for limit in range(1, len(wanted[0])):  # each limit cuts the text somewhere else
                found = runtime_of(tok).kernel.encode_with_offsets(text, False, False, limit, True)
                assert found == tuple(column[:limit] for column in wanted), (pattern, text)
    assert native >= 2


PUBLISHED = [
    r"\d{1,3}(?=(?:\d{3})*\b)",
    r"(?=(\d{3})+(?!\d))",
    r" ?[^(\s|[.,!?…。，、।۔،])]+",
    r"[\p{Han}]+|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lo}&&[^\p{Han}]]*[\p{Ll}&&[^\p{Han}]]+(?i:'s|'ll)?|\s+",
    r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+",
    r"'(?i:[sdmt]|ll|ve|re)|[^\r\n\p{L}\p{N}]?+\p{L}+|\p{N}{1,2}|\s*[\r\n]|\s+(?!\S)|\s+",
    r"\s{64}(?!\S)|\s{16}(?!\S)|\s{4}(?!\S)|\s{1,2}(?!\S)|\s{1}|\S+",
]
CHAINS = [(Split(pattern), ByteLevel()) for pattern in PUBLISHED]
CHAINS += [FAMILIES[name].pre_tokenizers for name in ("falcon", "deepseek-llm", "deepseek-v3")]


@pytest.mark.parametrize("chain", CHAINS, ids=range(len(CHAINS)))
def test_long_texts_on_every_instruction_set(chain):
    """Long enough for the lanes, and with runs in which a lane's guess stays wrong."""
    definition, rng = byte_level(pre_tokenizers=chain), random.Random(0)
    tok = compiled(definition)
    assert is_native(tok)
    runs = ["7" * 2500, " " * 700 + "\n" + " " * 600, "語" * 900, "A" * 800 + "b"]
    texts = [random_text(rng, 1500) + run + random_text(rng, 400) for run in runs]
    for text in [*texts, *(random_bytes(rng, 200) for _ in range(rounds(10)))]:
        wanted = naive_tokens(definition, text)
        for isa in _kernel.INSTRUCTION_SETS:
            assert found_by(on(isa, tok), text) == wanted


@pytest.mark.parametrize("pattern", [r"\s*[\r\n]+|\S+", r"(\s+)+$x|.", r"\s+(?=x)|\S"])
def test_a_pattern_that_would_backtrack_takes_linear_time(pattern):
    """On Oniguruma each of these would pass the time limit by far."""
    assert compiled(splitter(Split(pattern))).count(" " * 2_000_000) == 2_000_000


@pytest.mark.parametrize(
    ("pattern", "cause"),
    [
        (r"(.)\1", "back-reference"),
        (r"(?<=ab)c", "look-behind of more"),
        (r"(?i)st", "makes into one"),
        (r"(?i)[aß]", "makes into several"),
        (r"(a|)*b", "what may be empty"),
        (r"(?x) a", "kind of group"),
        (r"[ab]{20}a", "too many states"),
        (r"a{30000}", "20,000 parts"),
    ],
)
def test_what_stays_on_oniguruma_is_named_and_still_exact(pattern, cause):
    definition = splitter(Split(pattern))
    tok = compiled(definition)
    facts = runtime_of(tok).describe()
    assert facts["path"] == "general"
    assert cause in facts["scanner"]
    for parts in product(["aa", "abc", "ﬆ", "ss", "b" * 20], repeat=2):
        assert tok.encode("".join(parts)) == reference.encode(definition, "".join(parts))


def test_oniguruma_has_one_budget_for_the_whole_text(monkeypatch):
    """No single match is slow here, nor any piece, but together they are."""
    monkeypatch.setattr("lexel._support.regex.SECONDS_FOR_A_TEXT", 0.05)
    monkeypatch.setattr("lexel._support.regex.SECONDS_FOR_A_CHARACTER", 0)
    tok = compiled(splitter(Split("x"), Split(r"( )\1*\n")))
    assert tok.count(" " * 300) == 300
    with pytest.raises(InputError, match="backtracks too much"):
        tok.count((" " * 300 + "x") * 100_000)

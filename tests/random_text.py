"""Seeded text that is dense in what tokenizers get wrong."""

import random

CODE_POINTS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]

WORDS = ["the", "The", "THE", "then", "hello", "World", "camelCase", "HTTPServer", "a", "b", "ab"]
WORDS += ["'s", "'T", "'re", "'VE", "'m", "'Ll", "'d", "'\u017f", "'", "don't", "x_y"]
NUMBERS = ["0", "7", "12", "007", "1234", "20481", "3.14", "\xb2", "\xbd", "\u0663", "\u2167"]
SPACES = [" ", " ", " ", " ", "  ", "    ", "\t", "\n", "\n\n", "\r\n", "\r", " \n", "\n ", "\x0b"]
SPACES += ["\x85", "\xa0", "\x1c", "\u2003", "\u2028", "\u3000", "\u200b", "\u180e", "\ufeff"]
SIGNS = [*".,!?-/#<>[]_$+", "...", "->", "::", "//", "\xab", "\u2014", "\u3002", "\0", "\x04"]
SIGNS += ["\u2581", "\u2581\u2581", "\u0120", "<0x41>", "\ufffd"]
SCRIPTS = [
    "\xe9",
    "\xc9",
    "\xdf",
    "\u0130",
    "\u039f\u03a3",
    "\u01c5",
    "\u02b0",
    "\u043c\u0438\u0440",
]
SCRIPTS += ["\u4f60\u597d", "\u304c", "\ud55c\uae00", "\u0939\u0948\u0964", "\u0645\u0631\u062d"]
SCRIPTS += ["\U0001f98a", "\U0001f469\u200d\U0001f4bb", "\u2764\ufe0f", "\U00010400", "\U0001d400"]
# Marks that compose, reorder or block; characters that decompose; Hangul in parts.
MARKS = ["\u0301", "e\u0301", "\u0323", "\u0307\u0323", "\u0327", "\u0345", "\u0344", "\u0334"]
MARKS += ["\u212b", "\ufb01", "\u0958", "\u0f73", "\uff76\uff9e", "\u3099", "\u1e69", "\xa8"]
MARKS += ["\u1112", "\u1161", "\u11ab", "\uac00", "\u3131\u314f", "\u0b47", "\u0b3e", "\u1df8"]

_GROUPS = [WORDS, WORDS, NUMBERS, SPACES, SPACES, SIGNS, SCRIPTS, MARKS]


def random_text(rng, length=24, extra=()):
    """Up to `length` fragments; `extra` gives more, such as a vocabulary's added tokens."""
    groups = rng.sample(_GROUPS, rng.randint(2, len(_GROUPS))) + [list(extra)] * bool(extra)
    return "".join(_fragment(rng, rng.choice(groups)) for _ in range(rng.randint(0, length)))


def random_texts(seed, count, length=24, extra=()):
    rng = random.Random(seed)
    return [random_text(rng, length, extra) for _ in range(count)]


def random_bytes(rng, length=24, extra=()):
    """Text with stray, cut and overlong sequences in it."""
    data = bytearray(random_text(rng, length, extra).encode())
    for _ in range(rng.randint(1, 4)):
        at = rng.randint(0, len(data))
        stray = [rng.randbytes(1), b"\xff", b"\x80", b"\xc0\xa0", b"\xed\xa0\x80", b"\xf0\x9f"]
        data[at : at + rng.randint(0, 1)] = rng.choice(stray)
    return bytes(data)


def with_lone_bytes(rng, length=24, extra=()):
    """Text with bytes that join no others into a character, even if what is between is removed."""
    parts = [random_text(rng, length // 3, extra).encode() for _ in range(3)]
    return b"".join(part + rng.choice([b"\xff", b"\xc0", b"\xa0\x80", b""]) for part in parts)


def _fragment(rng, group):
    roll = rng.random()
    if roll < 0.03:
        return CODE_POINTS[rng.randrange(rng.choice([0x250, 0x3100, 0x20000, len(CODE_POINTS)]))]
    fragment = rng.choice(group)
    if roll < 0.06:
        return fragment[: rng.randint(1, len(fragment))]
    return fragment * rng.randint(2, 9) if roll < 0.1 else fragment

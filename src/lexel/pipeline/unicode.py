"""The Unicode tables that the reference uses, which differ from Python's and from each other.

`scripts/unicode_tables.py` writes the tables. Hangul syllables follow a formula and are in none.
"""

import json
from collections.abc import Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal

CharacterSet = Literal[
    "upper",  # Lu and Lt; this and the next five are as regular expressions see them
    "lower",  # Ll
    "caseless",  # Lm and Lo
    "mark",
    "number",
    "whitespace",
    "numeric",  # what Digits splits on
    "punctuation",  # what Punctuation splits on
    "word",  # what may not touch a single_word token
    "accent",  # what StripAccents removes
]


@cache
def _tables() -> Any:
    return json.loads(Path(__file__).with_suffix(".json").read_bytes())


def ranges(name: CharacterSet) -> Sequence[tuple[int, int]]:
    """The code points of a set, as rising pairs of first and last."""
    return [(first, last) for first, last in _tables()[name]]


@cache
def characters(name: CharacterSet) -> str:
    return "".join(chr(code) for first, last in ranges(name) for code in range(first, last + 1))


def character_class(members: Iterable[str]) -> str:
    """The class of Python's `re` that matches `members`."""
    runs: list[list[int]] = []
    for code in sorted(set(map(ord, members))):
        if runs and runs[-1][1] == code - 1:
            runs[-1][1] = code
        else:
            runs.append([code, code])
    inside = "".join(rf"\U{first:08x}-\U{last:08x}" for first, last in runs)
    return f"[{inside}]" if inside else "(?!)"


@cache
def combining_classes() -> dict[int, int]:
    """The non-zero classes of the characters that can be in decomposed text."""
    return {ord(mark): value for mark, value in _tables()["combining"].items()}


@cache
def canonical_decompositions() -> dict[int, tuple[int, ...]]:
    return _mapping("canonical")


@cache
def compatible_decompositions() -> dict[int, tuple[int, ...]]:
    return canonical_decompositions() | _mapping("compatible")


@cache
def compositions() -> dict[tuple[int, int], int]:
    return {(ord(pair[0]), ord(pair[1])): ord(c) for pair, c in _tables()["composed"].items()}


@cache
def lowercase() -> dict[int, str]:
    return {ord(old): new for old, new in _tables()["lowercase"].items()}


def _mapping(name: str) -> dict[int, tuple[int, ...]]:
    return {ord(old): tuple(map(ord, new)) for old, new in _tables()[name].items()}

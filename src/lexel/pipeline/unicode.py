"""Sets of characters, and NFC, NFD, NFKC and NFKD, by the reference's Unicode tables.

Those differ from Python's and from each other. `scripts/unicode_tables.py` writes them.
"""

import json
import re
import unicodedata
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from itertools import groupby
from pathlib import Path
from typing import Any, Literal

from lexel.pipeline.alignment import Aligned, sources_of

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
    "unprintable",  # what BertNormalizer removes
    "ideograph",  # what it puts spaces around
    "nonspacing",  # the accents that it strips
    "grapheme_prepend",  # what joins the character after it in a grapheme
    "grapheme_follower",  # and the one before
]
# A code point, and how many characters of the input it uses up.
_Unit = tuple[int, int]

# Hangul syllables are made of these parts by a formula, which no version of Unicode changes.
_SYLLABLES = range(0xAC00, 0xD7A4)
_LEADS, VOWELS, TAILS = range(0x1100, 0x1113), range(0x1161, 0x1176), range(0x11A8, 0x11C3)
_OPEN_SYLLABLES = _SYLLABLES[:: len(TAILS) + 1]  # those without a tail
_LONGEST_CACHED = 32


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


def members(*names: CharacterSet) -> str:
    """The sets as the inside of a class of Oniguruma's."""
    return "".join(_written(ranges(name)) for name in names)


def scripts() -> list[str]:
    """The `members` of each script, as UnicodeScripts tells them apart."""
    return list(map(_written, _tables()["scripts"]))


@cache
def grapheme_pattern() -> str:
    """Unicode's annex 29, but for flags, which are too long for Precompiled to treat as one."""

    def one(name: str) -> str:
        return f"[{_written(_tables()[f'grapheme_{name}'])}]"

    lead, vowel, tail, picture = one("lead"), one("vowel"), one("tail"), one("picture")
    consonant, linker, inside = one("consonant"), one("linker"), one("in_conjunct")
    syllable = f"[{_written([(_SYLLABLES[0], _SYLLABLES[-1])])}]"
    open_syllable = f"[{_written((code, code) for code in _OPEN_SYLLABLES)}]"
    cores = [
        f"{lead}*+(?:(?:{vowel}|{open_syllable}){vowel}*|{syllable}){tail}*|{lead}+|{tail}+",
        rf"{picture}(?:{one('extend')}*+\x{{200D}}{picture})*",
        f"{consonant}(?:(?:(?!{linker}){inside})*+{linker}{inside}*+{consonant})*",
        rf"(?!{one('control')})[\s\S]",
    ]
    return rf"{one('prepend')}*(?:{'|'.join(cores)}){one('follower')}*|\r\n|[\s\S]"


def _written(ranges: Iterable[tuple[int, int]]) -> str:
    return "".join(rf"\x{{{first:X}}}-\x{{{last:X}}}" for first, last in ranges)


@cache
def combining_classes() -> dict[int, int]:
    """The non-zero classes of the characters that can be in decomposed text."""
    return {ord(mark): value for mark, value in _tables()["combining"].items()}


@cache
def decompositions(form: str) -> dict[int, tuple[int, ...]]:
    table = _tables()["canonical"] | (_tables()["compatible"] if "K" in form else {})
    return {ord(old): tuple(map(ord, new)) for old, new in table.items()}


@cache
def compositions() -> dict[tuple[int, int], int]:
    return {(ord(pair[0]), ord(pair[1])): ord(c) for pair, c in _tables()["composed"].items()}


@cache
def lowercase() -> dict[int, str]:
    return {ord(old): new for old, new in _tables()["lowercase"].items()}


@cache
def nmt() -> dict[int, str]:
    return {ord(old): new for old, new in _tables()["nmt"].items()}


def in_form(form: str, aligned: Aligned) -> Aligned:
    text, origins = aligned
    if text.isascii():
        return aligned
    parts: list[str] = []
    moved: list[int] = []
    done = 0
    for match in _suspects(form).finditer(text):
        start, end = max(match.start() - 1, done), match.end()  # marks join what precedes them
        convert = _convert_cached if end - start <= _LONGEST_CACHED else _convert
        new, sources = convert(form, text[start:end])
        parts += text[done:start], new
        if origins:
            moved += origins[done:start]
            moved += [origins[start + source] for source in sources]
        done = end
    if not parts:
        return aligned
    return "".join(parts) + text[done:], [*moved, *origins[done:]]


@cache
def unstable(form: str) -> set[int]:
    """The characters that `form` changes, and those that it may join to the one before."""
    if form.endswith("D"):
        return {*decompositions(form), *_SYLLABLES}
    changed = (code for code in decompositions(form) if _convert(form, chr(code))[0] != chr(code))
    return {*changed, *(second for _, second in compositions()), *VOWELS, *TAILS}


def joinable() -> set[int]:
    """The characters that may be joined to the one after."""
    return {*(first for first, _ in compositions()), *_LEADS, *_OPEN_SYLLABLES}


@cache
def _suspects(form: str) -> re.Pattern[str]:
    return re.compile(character_class(map(chr, {*unstable(form), *combining_classes()})) + "+")


def _convert(form: str, text: str) -> tuple[str, Sequence[int]]:
    """The text in `form`, and the index in `text` that each new character counts as."""
    units = _decompose(text, decompositions(form))
    if form.endswith("C"):
        units = _compose(units)
    return "".join(chr(code) for code, _ in units), sources_of(uses for _, uses in units)


_convert_cached = lru_cache(1 << 14)(_convert)


def _decompose(text: str, table: dict[int, tuple[int, ...]]) -> list[_Unit]:
    classes = combining_classes()
    units = [
        (part, int(index == 0))
        for code in map(ord, text)
        for index, part in enumerate(table.get(code) or _jamo(code))
    ]
    runs = (run for _, run in groupby(units, lambda unit: unit[0] in classes))
    return [unit for run in runs for unit in sorted(run, key=lambda u: classes.get(u[0], 0))]


def _compose(units: list[_Unit]) -> list[_Unit]:
    classes = combining_classes()
    result: list[_Unit] = []
    starter, last_class = None, -1  # -1: nothing stands between the starter and this unit
    for code, uses in units:
        own_class = classes.get(code, 0)
        if starter is not None and last_class < own_class:
            base, base_uses = result[starter]
            if joined := _join(base, code):
                result[starter] = joined, base_uses + uses
                continue
        starter, last_class = (starter, own_class) if own_class else (len(result), -1)
        result.append((code, uses))
    return result


def _jamo(code: int) -> Iterable[int]:
    return map(ord, unicodedata.normalize("NFD", chr(code))) if code in _SYLLABLES else (code,)


def _join(first: int, second: int) -> int | None:
    if (first in _LEADS and second in VOWELS) or (first in _OPEN_SYLLABLES and second in TAILS):
        return ord(unicodedata.normalize("NFC", chr(first) + chr(second)))
    return compositions().get((first, second))

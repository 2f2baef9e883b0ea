"""NFC, NFD, NFKC and NFKD, with the reference's Unicode tables and its alignment."""

import re
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import groupby

from lexel.pipeline import unicode
from lexel.pipeline.alignment import Aligned

# A code point, and how many characters of the input it uses up.
_Unit = tuple[int, int]

_SYLLABLES = range(0xAC00, 0xD7A4)
_LEADS, _VOWELS, _TAILS = range(0x1100, 0x1113), range(0x1161, 0x1176), range(0x11A8, 0x11C3)
_PER_VOWEL = len(_TAILS) + 1
_LONGEST_CACHED = 32


def normalize(form: str, aligned: Aligned) -> Aligned:
    text, origins = aligned
    if text.isascii():
        return aligned
    parts: list[str] = []
    moved: list[int] = []
    done = 0
    for match in _unstable(form).finditer(text):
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
def _unstable(form: str) -> re.Pattern[str]:
    """Runs of the characters that may change, move or join the one before."""
    codes = {*unicode.combining_classes()}
    if form.endswith("D"):
        codes.update(_decompositions(form), _SYLLABLES)
    else:
        codes.update((second for _, second in unicode.compositions()), _VOWELS, _TAILS)
        codes.update([c for c in _decompositions(form) if _convert(form, chr(c))[0] != chr(c)])
    return re.compile(unicode.character_class(map(chr, codes)) + "+")


def _decompositions(form: str) -> dict[int, tuple[int, ...]]:
    return (
        unicode.compatible_decompositions if "K" in form else unicode.canonical_decompositions
    )()


def _convert(form: str, text: str) -> tuple[str, Sequence[int]]:
    """The text in `form`, and the index in `text` that each new character counts as."""
    units = _decompose(text, _decompositions(form))
    if form.endswith("C"):
        units = _compose(units)
    sources, used = [], 0
    for _, uses in units:
        sources.append(used if uses else used - 1)
        used += uses
    return "".join(chr(code) for code, _ in units), sources


_convert_cached: Callable[[str, str], tuple[str, Sequence[int]]] = lru_cache(1 << 14)(_convert)


def _decompose(text: str, table: dict[int, tuple[int, ...]]) -> list[_Unit]:
    classes = unicode.combining_classes()
    units = [
        (part, int(index == 0))
        for code in map(ord, text)
        for index, part in enumerate(table.get(code) or _jamo(code))
    ]
    runs = (run for _, run in groupby(units, lambda unit: unit[0] in classes))
    return [unit for run in runs for unit in sorted(run, key=lambda u: classes.get(u[0], 0))]


def _compose(units: list[_Unit]) -> list[_Unit]:
    classes = unicode.combining_classes()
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


def _jamo(code: int) -> tuple[int, ...]:
    if code not in _SYLLABLES:
        return (code,)
    rest, tail = divmod(code - _SYLLABLES.start, _PER_VOWEL)
    lead, vowel = divmod(rest, len(_VOWELS))
    return (_LEADS[lead], _VOWELS[vowel], *([_TAILS[tail - 1]] if tail else []))


def _join(first: int, second: int) -> int | None:
    if first in _LEADS and second in _VOWELS:
        return _SYLLABLES[(_LEADS.index(first) * len(_VOWELS) + _VOWELS.index(second)) * _PER_VOWEL]
    if first in _SYLLABLES[::_PER_VOWEL] and second in _TAILS:
        return first + _TAILS.index(second) + 1
    return unicode.compositions().get((first, second))

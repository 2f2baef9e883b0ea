"""The kernel's table of Unicode for the scanners and the added tokens: each character's kind."""

from array import array
from functools import cache

from lexel.compiler.scanners import Scanner, Style
from lexel.pipeline import unicode

# Mirrored in native/tables/characters.hpp.
_OTHER, _UPPER, _LOWER, _CASELESS, _MARK, _NUMBER, _BLANK, _NEWLINE = range(8)
_WORD = 8
_BLOCK, _BLOCKS = 64, 1024


def character_tables(scanner: Scanner) -> dict[str, bytes]:
    marks = _CASELESS if scanner.marks_are_letters else _OTHER
    # `Digits` knows a later Unicode than the regex engine does.
    digits_apart = scanner.style is Style.GPT2 and scanner.digit_group == 1
    index, blocks = _two_level_table(_MARK if scanner.style is Style.CASED else marks, digits_apart)
    return {"characters.index": index, "characters.blocks": blocks}


@cache
def _two_level_table(marks: int, digits_apart: bool) -> tuple[bytes, bytes]:
    traits = bytearray(0x110000)
    kinds: dict[unicode.CharacterSet, int] = {
        "upper": _UPPER,
        "lower": _LOWER,
        "caseless": _CASELESS,
        "mark": marks,
        "numeric" if digits_apart else "number": _NUMBER,
        "whitespace": _BLANK,
    }
    for name, kind in kinds.items():
        for first, last in unicode.ranges(name):
            traits[first : last + 1] = bytes([kind]) * (last + 1 - first)
    traits[ord("\r")] = traits[ord("\n")] = _NEWLINE
    as_word = bytes(value | _WORD for value in range(256))
    for first, last in unicode.ranges("word"):
        traits[first : last + 1] = traits[first : last + 1].translate(as_word)

    numbers: dict[bytes, int] = {}
    blocks = (bytes(traits[first : first + _BLOCK]) for first in range(0, len(traits), _BLOCK))
    index = array("H", (numbers.setdefault(block, len(numbers)) for block in blocks))
    assert len(numbers) <= _BLOCKS
    return index.tobytes(), b"".join(numbers).ljust(_BLOCK * _BLOCKS, b"\0")

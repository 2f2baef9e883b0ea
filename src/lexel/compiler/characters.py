"""The kernel's tables of Unicode: each character's kind and traits, and what NFC does."""

from array import array
from functools import cache

from lexel.compiler.packing import pair_table
from lexel.compiler.scanners import Plan, Style
from lexel.models.spelling import SPACE_MARK
from lexel.pipeline import unicode

# Mirrored in native/tables/characters.hpp and native/text/nfc.hpp.
_OTHER, _UPPER, _LOWER, _CASELESS, _MARK, _NUMBER, _BLANK, _NEWLINE = range(8)
_WORD, _COMBINING, _UNSTABLE = 8, 16, 32
_BLOCK, _BLOCKS = 64, 1024
_CLASS_KEY = 4


def character_tables(plan: Plan) -> dict[str, bytes]:
    marks = _MARK if plan.style is Style.CASED else _CASELESS if plan.marks_are_letters else _OTHER
    # `Digits` knows a later Unicode than the regex engine does.
    digits_apart = plan.style is Style.GPT2 and plan.digit_group == 1
    index, blocks = _two_level_table(marks, digits_apart, plan.nfc)
    compositions, decompositions = _nfc_tables() if plan.nfc else (pair_table({}),) * 2
    return {
        "characters.index": index,
        "characters.blocks": blocks,
        "compositions": compositions,
        "decompositions": decompositions,
    }


@cache
def _two_level_table(marks: int, digits_apart: bool, nfc: bool) -> tuple[bytes, bytes]:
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
    for code in unicode.combining_classes() if nfc else ():
        traits[code] |= _COMBINING
    for code in (ord(SPACE_MARK), *(_unstable_under_nfc() if nfc else ())):
        traits[code] |= _UNSTABLE

    numbers: dict[bytes, int] = {}
    blocks = (bytes(traits[first : first + _BLOCK]) for first in range(0, len(traits), _BLOCK))
    index = array("H", (numbers.setdefault(block, len(numbers)) for block in blocks))
    assert len(numbers) <= _BLOCKS
    return index.tobytes(), b"".join(numbers).ljust(_BLOCK * _BLOCKS, b"\0")


def _unstable_under_nfc() -> set[int]:
    """The characters that NFC never keeps, and those that may compose with one before."""
    compositions = unicode.compositions()
    never_kept = unicode.decompositions("NFC").keys() - compositions.values()
    return {*never_kept, *(second for _, second in compositions), *unicode.VOWELS, *unicode.TAILS}


@cache
def _nfc_tables() -> tuple[bytes, bytes]:
    facts = {(code, _CLASS_KEY): value for code, value in unicode.combining_classes().items()}
    for code, parts in unicode.decompositions("NFC").items():
        facts |= {(code, n): part for n, part in enumerate(parts)}
    return pair_table(unicode.compositions()), pair_table(facts)

"""Python's collections in the kernel's forms."""

from array import array
from collections.abc import Iterable, Mapping
from itertools import chain

from lexel import _kernel

NO_ID = 0xFFFF_FFFF


def numbers(values: Iterable[int]) -> bytes:
    return array("I", values).tobytes()


def pair_table(values: Mapping[tuple[int, int], int]) -> bytes:
    triples = ((left, right, value) for (left, right), value in values.items())
    return _kernel.pair_table(numbers(chain.from_iterable(triples)))


def bit_set(members: Iterable[int]) -> bytes:
    bits = bytearray(1 << 13)
    for member in members:
        bits[member >> 3] |= 1 << (member & 7)
    return bytes(bits)


def byte_pairs(firsts: Iterable[int], seconds: Iterable[int]) -> set[int]:
    """Each of `firsts` followed by each of `seconds`, as members of a `bit_set`."""
    seconds = set(seconds)
    return {first | second << 8 for first in set(firsts) for second in seconds}


def adjacent_bytes(texts: Iterable[bytes]) -> set[int]:
    """The pairs of bytes within `texts`, as members of a `bit_set`."""
    even, odd = bytearray(), bytearray()
    for text in texts:
        even += text[: len(text) & ~1]
        odd += text[1 : (len(text) - 1) | 1]
    return set(array("H", even + odd))

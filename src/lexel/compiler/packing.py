"""Python's collections in the kernel's forms."""

from array import array
from collections.abc import Iterable, Mapping
from itertools import chain

from lexel import _kernel
from lexel.models import Model
from lexel.models.spelling import byte_token

NO_ID = 0xFFFF_FFFF


def numbers(values: Iterable[int]) -> bytes:
    return array("I", values).tobytes()


def stand_in_ids(model: Model) -> list[int]:
    """The token of each byte, and then the unknown one."""
    fallbacks = (model.ids.get(byte_token(byte)) for byte in range(256))
    ids = [*(fallbacks if model.byte_fallback else [None] * 256), model.unk_id]
    return [NO_ID if id is None else id for id in ids]


def bundle(*parts: bytes) -> bytes:
    """Several tables as one: each is its size in 64 bits, and its bytes up to a multiple of 8."""
    return b"".join(
        len(part).to_bytes(8, "little") + part + bytes(-len(part) % 8) for part in parts
    )


def code_table(values: "bytes | bytearray | array[int]", item: str) -> bytes:
    """A value for each code point, in blocks of 64 of which those alike are kept once."""
    size = array(item).itemsize
    data, step = bytes(values).ljust(0x110000 * size, b"\0"), 64 * size
    blocks: dict[bytes, int] = {}
    places = range(0, len(data), step)
    index = array("H", (blocks.setdefault(data[at : at + step], len(blocks)) for at in places))
    return bundle(index.tobytes(), b"".join(blocks))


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

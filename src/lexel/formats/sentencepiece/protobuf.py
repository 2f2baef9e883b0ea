"""As much of the Protocol Buffers wire format as a SentencePiece model needs."""

from collections.abc import Iterator

from lexel.errors import FormatError

VARINT, FIXED64, BYTES, FIXED32 = 0, 1, 2, 5

# A field's number and wire type. As in protobuf, one of an unexpected type is another field.
Key = tuple[int, int]


def fields(message: bytes) -> Iterator[tuple[Key, bytes]]:
    """Each field in turn, with the bytes of its value."""
    at = 0
    while at < len(message):
        tag, start = varint(message, at)
        if (kind := tag & 7) == VARINT:
            _, at = varint(message, start)
        elif kind == BYTES:
            size, start = varint(message, start)
            at = start + size
        elif kind in (FIXED32, FIXED64):
            at = start + (4 if kind == FIXED32 else 8)
        else:
            raise _damaged()
        if at > len(message) or tag < 8:
            raise _damaged()
        yield (tag >> 3, kind), message[start:at]


def varint(data: bytes, at: int = 0) -> tuple[int, int]:
    """The number at `at`, and where it ends."""
    number = 0
    for count, byte in enumerate(data[at : at + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, at + count + 1
    raise _damaged()


def _damaged() -> FormatError:
    return FormatError("not a SentencePiece model, or one that is damaged or cut short")

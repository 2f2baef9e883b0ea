"""How vocabularies write bytes and spaces in their tokens."""

import re

SPACE_MARK = "\u2581"  # how SentencePiece spells a space

_PRINTABLE = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
_SHIFTED = {
    byte: 0x100 + n for n, byte in enumerate(b for b in range(0x100) if b not in _PRINTABLE)
}
# A character outside the alphabet becomes one that Latin-1 refuses.
_UNSHIFTED = dict.fromkeys(_SHIFTED, 0xFFFD) | {code: byte for byte, code in _SHIFTED.items()}
BYTE_TOKEN = re.compile(r"<0x([0-9A-F]{2})>")
BYTE_PLACEHOLDER = re.compile(r"<byte 0x([0-9A-F]{2})>")


def spell(data: bytes) -> str:
    """Bytes as a byte-level vocabulary writes them: b" the" is "Ġthe"."""
    return data.decode("latin-1").translate(_SHIFTED)


def unspell(token: str) -> bytes | None:
    """The inverse of `spell`, or None if no bytes are written so."""
    try:
        return token.translate(_UNSHIFTED).encode("latin-1")
    except UnicodeEncodeError:
        return None


def byte_token(byte: int) -> str:
    """The token that byte fallback uses for `byte`."""
    return f"<0x{byte:02X}>"


def byte_placeholder(byte: int) -> str:
    """A byte-level token that decodes to `byte` and, for its raw space, is never emitted."""
    return f"<byte 0x{byte:02X}>"


def filler(id: int) -> str:
    """A byte-level token that holds an unused id. It decodes to nothing, and is never emitted."""
    return f"<unused {id}>"


def as_bytes(characters: str) -> bytes:
    """UTF-8, in which a surrogate stands for a byte of the input that was not UTF-8."""
    return characters.encode(errors="surrogateescape")
